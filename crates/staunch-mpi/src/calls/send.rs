//! Sends: each mode, blocking, nonblocking and persistent.
//!
//! A ready send is a standard one, which the standard allows.

use staunch_core::SendMode;

use super::scattered;
use crate::abi::*;
use crate::args::{Number, Out};
use crate::buffer::Outgoing;
use crate::comm::{self, CommRef};
use crate::error::Result;
use crate::plain::Plain;
use crate::request::{self, Extra, Restart, SENT, State, with_store};
use crate::transfer::{self, Address, Transfer};
use crate::{buffered, process};

#[derive(Clone, Copy)]
enum Mode {
    Unbuffered(SendMode),
    Buffered,
}

/// A send whose arguments are good.
struct Checked {
    comm: &'static CommRef,
    to: Address,
    data: Outgoing,
    mode: Mode,
}

impl Checked {
    #[inline(always)]
    unsafe fn new(
        (buf, count, datatype): (*const c_void, impl Number, MPI_Datatype),
        (dest, tag, comm): (c_int, c_int, MPI_Comm),
        mode: Mode,
    ) -> Result<Self> {
        let comm = comm::get(comm)?;
        // SAFETY: the program's buffer.
        let data = unsafe { Outgoing::new(buf, count, datatype) }?;
        Ok(Self { comm, to: Address::new(comm, dest, tag)?, data, mode })
    }

    #[inline(always)]
    fn blocking(self) -> Result {
        #[inline(never)]
        fn finish(mut turn: staunch_runtime::Turn, state: State) -> Result {
            transfer::check(transfer::complete(&mut turn, state))
        }
        let Mode::Unbuffered(mode) = self.mode else {
            let state = buffered::send(self.comm.handle, self.to, &self.data)?;
            return finish(process::enter()?, state);
        };
        let transfer = Transfer::Send(self.to, self.data.source(), mode);
        let mut turn = process::enter()?;
        match transfer.start(&mut turn)? {
            State::Sent => Ok(()),
            state => finish(turn, state),
        }
    }

    #[inline(always)]
    fn nonblocking(self) -> Result<MPI_Request> {
        let Self { comm, to, data, mode } = self;
        let Mode::Unbuffered(mode) = mode else {
            return match buffered::send(comm.handle, to, &data)? {
                State::Sent => Ok(SENT),
                state => request::add(Extra::on(comm), |_| Ok(state)),
            };
        };
        let bytes = data.source();
        let mut turn = process::enter()?;
        if to.try_start_send(&mut turn, bytes, mode) {
            return Ok(SENT);
        }
        if data.is_direct() {
            return with_store(&mut turn, |engine, store| {
                store.issue(comm.handle, || to.start(engine, bytes, mode))
            });
        }
        drop(turn);
        let keep_alive = move |_| {
            drop(data);
            Ok(())
        };
        let extra = Extra { epilogue: Some(Box::new(keep_alive)), ..Extra::on(comm) };
        request::add(extra, |engine| to.start(engine, bytes, mode))
    }

    fn persistent(self) -> Result<MPI_Request> {
        let Self { comm, to, data, mode } = self;
        let handle = comm.handle;
        let restart = match mode {
            Mode::Unbuffered(mode) if data.is_direct() => {
                Restart::Direct(Transfer::Send(to, data.source(), mode))
            }
            Mode::Unbuffered(mode) => Restart::Unlocked(Some(Box::new(move || {
                let transfer = Transfer::Send(to, data.source(), mode);
                Ok((transfer.start(&mut *process::enter()?)?, None))
            }))),
            Mode::Buffered => Restart::Unlocked(Some(Box::new(move || {
                Ok((buffered::send(handle, to, &data)?, None))
            }))),
        };
        request::add(Extra { restart: Some(restart), ..Extra::on(comm) }, |_| Ok(State::Inactive))
    }
}

/// Does a plain send that can end at once.
#[inline(always)]
unsafe fn send_at_once(
    data: (*const c_void, impl Number, MPI_Datatype),
    to: (c_int, c_int, MPI_Comm),
    mode: Mode,
    may_batch: bool,
) -> bool {
    // SAFETY: the program's buffer.
    match (mode, unsafe { Plain::new(data, to) }) {
        (Mode::Unbuffered(SendMode::Standard), Some(plain)) => plain.send(may_batch),
        _ => false,
    }
}

#[inline(never)]
unsafe fn blocking(
    data: (*const c_void, impl Number, MPI_Datatype),
    to: (c_int, c_int, MPI_Comm),
    mode: Mode,
) -> Result {
    // SAFETY: the program's buffer.
    unsafe {
        if let Mode::Unbuffered(mode) = mode
            && let Some(data) = scattered::source(data)
        {
            return scattered::send(data, to, mode);
        }
        Checked::new(data, to, mode)?.blocking()
    }
}

#[inline(never)]
unsafe fn nonblocking(
    data: (*const c_void, impl Number, MPI_Datatype),
    to: (c_int, c_int, MPI_Comm),
    mode: Mode,
    request: *mut MPI_Request,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        if let Mode::Unbuffered(mode) = mode
            && let Some(data) = scattered::source(data)
        {
            return scattered::isend(data, to, mode, request);
        }
        with_request(data, to, mode, request, Checked::nonblocking)
    }
}

#[inline(never)]
unsafe fn with_request(
    data: (*const c_void, impl Number, MPI_Datatype),
    to: (c_int, c_int, MPI_Comm),
    mode: Mode,
    request: *mut MPI_Request,
    form: impl FnOnce(Checked) -> Result<MPI_Request>,
) -> Result {
    // SAFETY: the program's pointers.
    let (send, request) = unsafe { (Checked::new(data, to, mode)?, Out::new(request, "request")?) };
    form(send).map(|handle| request.set(handle))
}

macro_rules! sends {
    ($($mode:expr => $blocking:ident $nonblocking:ident $persistent:ident;)*) => {$(
        #[inline(always)]
        pub unsafe fn $blocking(
            buf: *const c_void, count: impl Number, datatype: MPI_Datatype,
            dest: c_int, tag: c_int, comm: MPI_Comm,
        ) -> Result {
            // SAFETY: the program's buffer.
            unsafe {
                if send_at_once((buf, count, datatype), (dest, tag, comm), $mode, false) {
                    return Ok(());
                }
                blocking((buf, count, datatype), (dest, tag, comm), $mode)
            }
        }

        #[inline(always)]
        pub unsafe fn $nonblocking(
            buf: *const c_void, count: impl Number, datatype: MPI_Datatype,
            dest: c_int, tag: c_int, comm: MPI_Comm, request: *mut MPI_Request,
        ) -> Result {
            let (data, to) = ((buf, count, datatype), (dest, tag, comm));
            // SAFETY: the program's pointers.
            unsafe {
                if !request.is_null() && send_at_once(data, to, $mode, true) {
                    request.write(SENT);
                    return Ok(());
                }
                nonblocking((buf, count, datatype), (dest, tag, comm), $mode, request)
            }
        }

        pub unsafe fn $persistent(
            buf: *const c_void, count: impl Number, datatype: MPI_Datatype,
            dest: c_int, tag: c_int, comm: MPI_Comm, request: *mut MPI_Request,
        ) -> Result {
            let (data, to) = ((buf, count, datatype), (dest, tag, comm));
            // SAFETY: the program's pointers.
            unsafe { with_request(data, to, $mode, request, Checked::persistent) }
        }
    )*};
}

sends! {
    Mode::Unbuffered(SendMode::Standard) => send isend send_init;
    Mode::Unbuffered(SendMode::Standard) => rsend irsend rsend_init;
    Mode::Unbuffered(SendMode::Synchronous) => ssend issend ssend_init;
    Mode::Buffered => bsend ibsend bsend_init;
}
