//! What happens to an error.

use std::fmt::Display;
use std::io::Write;
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use crate::abi::*;
use crate::comm::{self, CommRef, Holder};
use crate::error::{Error, Result, ensure};
use crate::locked::Locked;
use crate::process::PROCESS;
use crate::settings;
use crate::table::Table;

/// A handler keeps its handle for as long as the program or an object has it.
static HANDLERS: Table<MPI_Errhandler, Entry> = Table::new(MPI_ERR_ERRHANDLER, "error handler");

struct Entry {
    handler: Weak<UserHandler>,
    /// The program's references, counted.
    lent: Locked<Option<(Arc<UserHandler>, usize)>>,
}

#[derive(Clone)]
pub enum Errhandler {
    Fatal,
    Abort,
    Return,
    User(Arc<UserHandler>),
}

pub struct UserHandler {
    handle: MPI_Errhandler,
    function: MPI_Comm_errhandler_function,
    is_for_windows: bool,
}

impl Drop for UserHandler {
    fn drop(&mut self) {
        _ = HANDLERS.remove(self.handle);
    }
}

impl Errhandler {
    /// Gives the program its first reference to a new handler.
    pub fn create<H: Holder>(function: MPI_Comm_errhandler_function) -> Result<MPI_Errhandler> {
        HANDLERS.insert_with(|handle| {
            let handler = Arc::new(UserHandler { handle, function, is_for_windows: H::IS_WINDOW });
            Entry { handler: Arc::downgrade(&handler), lent: Locked::new(Some((handler, 1))) }
        })
    }

    pub fn get(handle: MPI_Errhandler) -> Result<Self> {
        match handle {
            MPI_ERRORS_ARE_FATAL => Ok(Self::Fatal),
            MPI_ERRORS_ABORT => Ok(Self::Abort),
            MPI_ERRORS_RETURN => Ok(Self::Return),
            _ => {
                let handler = HANDLERS.get(handle)?.handler.upgrade();
                handler.map(Self::User).ok_or_else(|| HANDLERS.invalid(handle))
            }
        }
    }

    /// As [`Self::get`], for a handler that an object of this kind is to have.
    pub fn get_for<H: Holder>(handle: MPI_Errhandler) -> Result<Self> {
        let handler = Self::get(handle)?;
        let fits = !matches!(&handler, Self::User(user) if user.is_for_windows != H::IS_WINDOW);
        let other = if H::IS_WINDOW { "communicators" } else { "windows" };
        ensure!(fits, MPI_ERR_ERRHANDLER, "the error handler is for {other}");
        Ok(handler)
    }

    /// Gives the program one more reference.
    pub fn lend(&self) -> Result<MPI_Errhandler> {
        Ok(match self {
            Self::Fatal => MPI_ERRORS_ARE_FATAL,
            Self::Abort => MPI_ERRORS_ABORT,
            Self::Return => MPI_ERRORS_RETURN,
            Self::User(handler) => {
                let mut lent = HANDLERS.get(handler.handle)?.lent.lock();
                lent.get_or_insert_with(|| (handler.clone(), 0)).1 += 1;
                handler.handle
            }
        })
    }

    /// Takes one of the program's references back.
    pub fn take_back(&self) -> Result {
        if let Self::User(handler) = self {
            let mut lent = HANDLERS.get(handler.handle)?.lent.lock();
            let (handler, count) = lent.take().ok_or_else(|| HANDLERS.invalid(handler.handle))?;
            *lent = (count > 1).then(|| (handler, count - 1));
        }
        Ok(())
    }
}

/// What is left to do about an error. It has nothing to drop.
#[derive(Clone, Copy)]
pub struct Verdict {
    pub handler: MPI_Comm_errhandler_function,
    /// Or a window's handle.
    pub comm: MPI_Comm,
    pub code: c_int,
    pub returned: c_int,
}

/// Finds the handler of an error, and ends processes if that is what it does.
///
/// An error with no communicator or window goes to that of `MPI_COMM_SELF`, and while there is none, to the
/// initial handler.
pub fn judge(call: &str, comm: impl Holder, error: Error) -> Verdict {
    let code = error.record(call);
    let comm = error.0.comm.as_ref().or(comm::get(comm).or(comm::get(MPI_COMM_SELF)).ok());
    let handler = match comm.map_or_else(settings::initial_errhandler, |comm| comm.errhandler()) {
        handler @ (Errhandler::Fatal | Errhandler::Abort) => {
            let scope = comm.filter(|_| matches!(handler, Errhandler::Abort));
            let status = if code == MPI_SUCCESS { MPI_ERR_UNKNOWN } else { code };
            end(scope, status, Some(format_args!("{call}: {}", error.0.message)))
        }
        Errhandler::Return => None,
        Errhandler::User(handler) => handler.function,
    };
    let comm = comm.map_or(MPI_COMM_NULL, |it| it.window.map_or(it.handle, |win| MPI_Comm(win.0)));
    Verdict { handler, comm, code, returned: error.0.returned }
}

/// Ends the members of `scope`, or else every process, once the program's output and the `reason`
/// are out.
pub fn end(scope: Option<&CommRef>, status: c_int, reason: Option<impl Display>) -> ! {
    let members = scope.and_then(|comm| comm.shape.get()).map(|shape| shape.id);
    flush_stdio();
    PROCESS.get().inspect(|process| process.stop_callbacks());
    let runtime = PROCESS.get().map(|process| process.runtime);
    if let Some(reason) = reason {
        let rank = runtime.map(|it| it.me().to_string()).or(std::env::var("PMI_RANK").ok());
        // One write, so that the lines of several ranks do not mix.
        let line = format!("staunch: rank {}: {reason}\n", rank.as_deref().unwrap_or("0"));
        _ = std::io::stderr().write_all(line.as_bytes());
    }
    match (runtime, members) {
        (Some(runtime), Some(members)) => runtime.abort_members(members, status),
        (Some(runtime), None) => runtime.abort(status),
        (None, _) => staunch_runtime::exit_now(status),
    }
}

/// A thread that waits for input holds its stream's lock, so the flush may never end.
fn flush_stdio() {
    let (done, wait) = mpsc::channel();
    // SAFETY: a null stream stands for all of them.
    let flush = move || done.send(unsafe { libc::fflush(std::ptr::null_mut()) });
    if std::thread::Builder::new().spawn(flush).is_ok() {
        _ = wait.recv_timeout(Duration::from_secs(1));
    }
}
