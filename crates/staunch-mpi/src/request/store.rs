//! The program's requests. The engine's lock guards them, so they cost no atomic operation.

use std::cell::RefCell;
use std::collections::BTreeMap;

use staunch_core::RequestId;
use staunch_runtime::Engine;

use super::Epilogue;
use super::generalized::Callbacks;
use crate::abi::*;
use crate::buffered::{Buffers, Mark};
use crate::comm::{self, CommRef};
use crate::error::Result;
use crate::table::Pool;
use crate::transfer::Transfer;

/// The handle of every send that ended as it started.
pub const SENT: MPI_Request = MPI_Request(0x2000_0000);

pub struct Request {
    /// Whose handler gets its errors, unless [`Extra::comm`] says. It is a bare handle, because a
    /// counted reference would cost two atomic operations, and is good only while it is `Running`.
    pub comm: MPI_Comm,
    pub state: State,
    pub extra: Option<Box<Extra>>,
}

#[derive(Clone, Copy)]
pub enum State {
    /// A persistent request between two uses.
    Inactive,
    /// A send that ended as it started.
    Sent,
    /// One that `MPI_Startall` had no room for, once it had started others.
    Refused,
    /// A receive from `MPI_PROC_NULL`.
    Unsourced,
    /// `room` is the length of a receive's buffer.
    Running {
        id: RequestId,
        room: usize,
    },
    /// A send, with a receive that is absent if it is from `MPI_PROC_NULL`.
    Exchanging {
        send: RequestId,
        receive: Option<RequestId>,
        room: usize,
    },
    Flushing(Mark),
    Generalized {
        is_complete: bool,
        is_freed: bool,
    },
}

/// What a plain send or receive does without. It must be dropped without the lock.
#[derive(Default)]
pub struct Extra {
    pub comm: Option<CommRef>,
    pub epilogue: Option<Box<dyn Epilogue>>,
    pub restart: Option<Restart>,
    pub callbacks: Option<Callbacks>,
    pub is_collective: bool,
}

/// An operation's first state, and its epilogue.
pub type Begun = (State, Option<Box<dyn Epilogue>>);

/// How a persistent request starts.
pub enum Restart {
    Direct(Transfer),
    /// It is called without the lock, and is absent meanwhile.
    Unlocked(Option<Box<dyn FnMut() -> Result<Begun> + Send>>),
}

impl Request {
    /// Like an [`Extra`], the reference must be dropped without the lock.
    pub fn owner(&self) -> Option<CommRef> {
        let kept = self.extra.as_ref().and_then(|extra| extra.comm.as_ref());
        let is_running = matches!(self.state, State::Running { .. });
        kept.or_else(|| is_running.then(|| comm::get(self.comm).ok())?).cloned()
    }
}

impl State {
    /// What it has in the engine: the one whose status counts, then the other.
    #[inline(always)]
    pub fn ids(self) -> [Option<RequestId>; 2] {
        match self {
            Self::Running { id, .. } => [Some(id), None],
            Self::Exchanging { send, receive, .. } => [receive, Some(send)],
            _ => [None, None],
        }
    }
}

impl Extra {
    pub fn on(comm: &CommRef) -> Self {
        Self { comm: Some(comm.clone()), ..Self::default() }
    }
}

pub struct Store {
    pub requests: Pool<MPI_Request, Request>,
    pub buffers: Buffers,
    /// The handles that the engine's requests had when this was last filled.
    handles: BTreeMap<RequestId, MPI_Request>,
    searches: u64,
}

/// So many searches of all the requests cost about as much as to fill [`Store::handles`].
const SEARCHES_PER_FILL: u64 = 64;

impl Store {
    /// Visits the requests that name `comm` by its bare handle, given what the engine has on it.
    /// A program that frees many communicators must not pay for all its requests each time.
    pub fn for_each_on(
        &mut self,
        comm: MPI_Comm,
        ids: &[RequestId],
        mut visit: impl FnMut(&mut Request),
    ) {
        let known: Option<Vec<_>> = ids.iter().map(|id| self.handles.get(id).copied()).collect();
        let handles = known.unwrap_or_else(|| {
            self.searches += 1;
            if self.searches.is_multiple_of(SEARCHES_PER_FILL) {
                let pairs = self.requests.iter().flat_map(|(handle, request)| {
                    request.state.ids().into_iter().flatten().map(move |id| (id, handle))
                });
                self.handles = pairs.collect();
            }
            let on_it = self.requests.iter().filter(|(_, request)| request.comm == comm);
            on_it.map(|(handle, _)| handle).collect()
        });
        for handle in handles {
            self.requests.get(handle).into_iter().filter(|it| it.comm == comm).for_each(&mut visit);
        }
    }

    /// Starts a send or a receive that needs no epilogue, and gives its handle.
    #[inline(always)]
    pub fn issue(
        &mut self,
        comm: MPI_Comm,
        start: impl FnOnce() -> Result<State>,
    ) -> Result<MPI_Request> {
        self.requests.insert_with(
            #[inline(always)]
            || Ok(Request { comm, state: start()?, extra: None }),
        )
    }
}

struct Guarded<T>(RefCell<T>);

// SAFETY: only `with_store` reaches it, while it borrows the process's one engine, which takes
// that engine's lock.
unsafe impl<T: Send> Sync for Guarded<T> {}

static STORE: Guarded<Store> = Guarded(RefCell::new(Store {
    requests: Pool::new(MPI_ERR_REQUEST, "request"),
    buffers: Buffers::NONE,
    handles: BTreeMap::new(),
    searches: 0,
}));

#[inline(always)]
pub fn with_store<T>(engine: &mut Engine, work: impl FnOnce(&mut Engine, &mut Store) -> T) -> T {
    work(engine, &mut STORE.0.borrow_mut())
}
