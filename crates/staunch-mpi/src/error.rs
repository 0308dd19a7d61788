//! Errors: a class for the program to compare, and a message for a person to read.

use std::any::Any;
use std::cell::RefCell;
use std::fmt::Display;

use staunch_core::Fault;

use crate::abi::*;
use crate::comm::CommRef;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// One word, so that a result fits a register.
pub struct Error(pub Box<Details>);

pub struct Details {
    pub code: c_int,
    pub message: String,
    /// Whose handler to call, where the call's arguments do not say.
    pub comm: Option<CommRef>,
    /// What the call returns after the handler.
    pub returned: c_int,
}

thread_local! {
    /// Calls return bare classes, so the latest error's message is kept for `MPI_Error_string`.
    static LATEST: RefCell<(c_int, String)> = const { RefCell::new((MPI_SUCCESS, String::new())) };
}

/// Returns an error of a class, with a formatted message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $class:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::new($class, format_args!($($message)+)));
        }
    };
}
pub(crate) use ensure;

impl Error {
    #[cold]
    pub fn new(code: c_int, message: impl Display) -> Self {
        Self(Box::new(Details { code, message: message.to_string(), comm: None, returned: code }))
    }

    pub fn unsupported() -> Self {
        Self::new(MPI_ERR_UNSUPPORTED_OPERATION, "Staunch does not support this call")
    }

    #[cold]
    pub fn from_panic(panic: Box<dyn Any + Send>) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        Self::new(MPI_ERR_INTERN, format_args!("internal error: {text}"))
    }

    /// Sends it to the handler of `comm`.
    pub fn on(mut self, comm: &CommRef) -> Self {
        self.0.comm.get_or_insert_with(|| comm.clone());
        self
    }

    pub fn code(&self) -> c_int {
        self.0.code
    }

    /// Keeps the message for [`latest_message`], and gives the code.
    pub fn record(&self, call: &str) -> c_int {
        let latest = (self.code(), format!("{call}: {}", self.0.message));
        // A thread that is exiting has nowhere to keep it.
        _ = LATEST.try_with(|kept| kept.replace(latest));
        self.code()
    }
}

/// The message of this thread's latest error, if that had this code.
pub fn latest_message(code: c_int) -> Option<String> {
    let matching = |(latest, message): &(c_int, String)| {
        (*latest == code && code != MPI_SUCCESS).then(|| message.clone())
    };
    LATEST.try_with(|kept| matching(&kept.borrow())).ok().flatten()
}

impl From<Fault> for Error {
    #[cold]
    fn from(fault: Fault) -> Self {
        let about = |class, peer, what| Self::new(class, format_args!("world rank {peer} {what}"));
        match fault {
            Fault::ProcFailed(peer) => about(MPIX_ERR_PROC_FAILED, peer, "has died"),
            Fault::ProcAborted(peer) => about(MPI_ERR_PROC_ABORTED, peer, "was aborted"),
            Fault::ProcFailedPending(peer) => about(
                MPIX_ERR_PROC_FAILED_PENDING,
                peer,
                "has died, and a receive from any source may have been for it",
            ),
            Fault::Network(peer) => about(MPIX_ERR_NETWORK, peer, "cannot be reached"),
            Fault::NetworkPending(peer) => about(
                MPIX_ERR_NETWORK_PENDING,
                peer,
                "cannot be reached, and the request is still under way",
            ),
            Fault::Revoked => Self::new(MPIX_ERR_REVOKED, "the communicator or window was revoked"),
            Fault::Reset => Self::new(MPIX_ERR_RESET, "the communicator was reset"),
            Fault::Exhausted => {
                Self::new(MPIX_ERR_EXHAUSTED, "too many requests, or too little memory")
            }
            Fault::OutOfSpares => Self::new(
                MPIX_ERR_OUT_OF_SPARES,
                "there are too few spares to replace the dead, and no new process could be started",
            ),
            Fault::Left(peer) => about(
                MPI_ERR_OTHER,
                peer,
                "has called MPI_Finalize or freed the communicator without doing its part",
            ),
            Fault::Truncated => {
                Self::new(MPI_ERR_TRUNCATE, "the message is longer than the buffer")
            }
            Fault::OutOfWindow => {
                Self::new(MPI_ERR_RMA_RANGE, "the operation reaches outside the target's window")
            }
            Fault::Abandoned(peer) => about(MPI_ERR_OTHER, peer, "abandoned a collective"),
            Fault::Mismatched(peer) => about(
                MPI_ERR_TRUNCATE,
                peer,
                "found that the ranks disagree on the lengths of a collective",
            ),
            Fault::Excluded => {
                Self::new(MPIX_ERR_EXCLUDED, "this process has been excluded from the job")
            }
            Fault::Finalized => staunch_runtime::Finalized.into(),
        }
    }
}

impl From<staunch_runtime::Finalized> for Error {
    #[cold]
    fn from(_: staunch_runtime::Finalized) -> Self {
        Self::new(MPI_ERR_OTHER, "MPI_Finalize has been called")
    }
}
