//! One-sided windows, as the engine's owner sees them.

mod action;
pub(crate) mod locks;
mod portal;
pub(crate) mod update;

pub(crate) use action::room_in;
pub use action::{Action, Data, Room, Transfer};
pub use portal::Portal;
pub(crate) use portal::{Door, Passage};
pub use update::{Kernels, Update, code_of, kernel_of};

pub use crate::engine::{Founding, Synchronising};
use crate::memory::Sink;
use crate::{CommId, Fault, Rank};

/// A window, until it is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WindowId(pub(crate) CommId);

impl WindowId {
    /// A communicator that is the window's alone: it has its members, its deaths and its revoke.
    /// It is not for messages or repairs, and ends with the window.
    #[inline]
    pub fn comm(self) -> CommId {
        self.0
    }
}

/// Where a window's memory comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are the kinds of `Memory`")]
pub enum Flavour {
    Created,
    Allocated,
    Shared,
    Dynamic,
}

/// One member's part of a new window. All give the same kind.
#[derive(Clone, Copy, Debug)]
pub enum Memory {
    /// The program's own, which stays valid until the window is freed.
    Created(Sink<'static>),
    /// So many zeroed bytes, which ranks that talk through shared memory map.
    Allocated(usize),
    /// The same, where all map all, and each rank's bytes follow those of the one before.
    Shared(usize),
    /// What is attached later. Displacements are addresses.
    Dynamic,
}

/// Who may hold a lock at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    /// Any others of this kind.
    Shared,
    /// No one.
    Exclusive,
}

/// A call that opens an epoch, closes one, or completes operations.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Synchronisation {
    /// Completes every member's operations. Unless it `is_last`, it opens an epoch to all.
    Fence { is_last: bool },
    /// Lets these ranks start. A death is left to `Wait`.
    Post(Vec<Rank>),
    /// Opens an epoch to these ranks, once they have posted. A death is left to `Complete`.
    Start(Vec<Rank>),
    /// Closes that epoch, even if it fails.
    Complete,
    /// Ends once those that were posted to have completed or died.
    Wait,
    /// Opens an epoch to one rank. If it `is_unchecked`, the program knows that no lock is needed.
    Lock { target: Rank, kind: LockKind, is_unchecked: bool },
    /// The same with a shared lock, to every rank that is not known to be dead.
    LockAll { is_unchecked: bool },
    /// Closes the epoch of a `Lock`, even if it fails.
    Unlock(Rank),
    /// Closes that of a `LockAll`, even if it fails.
    UnlockAll,
    /// Completes the earlier operations to one locked rank, or to all.
    Flush(Option<Rank>),
    /// The same, only so far that their buffers are free.
    FlushLocal(Option<Rank>),
    /// Frees the window once every living member has called it, or it is revoked.
    Free,
}

/// Why a call on a window failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message explains its variant")]
pub enum WindowError {
    #[error("{0:?}")]
    Fault(Fault),
    #[error("{0}")]
    Epoch(&'static str),
    #[error("the operation reaches outside the target's window")]
    Range,
    #[error("the data does not fit its destination, or is not a whole number of elements")]
    Length,
    #[error("{0}")]
    Attach(&'static str),
    #[error("the window is not of the flavour that this needs, or its members differ in that")]
    Flavour,
    #[error("a member could not allocate its part of the window")]
    Memory,
    #[error("the window's members cannot all map the same memory")]
    Unshared,
}

impl From<Fault> for WindowError {
    fn from(fault: Fault) -> Self {
        if fault == Fault::OutOfWindow { Self::Range } else { Self::Fault(fault) }
    }
}
