//! Communicators, and making new ones.

use std::fmt;
use std::sync::Arc;

use staunch_core::{CommId, Fault, RequestId, Value};
use staunch_runtime::{Engine, Runtime, Turn};

use crate::error::finalized;
use crate::group::check_rank;
use crate::pending::Output;
use crate::{Error, Group, OwnedRequest, Result};

/// A group of processes, with messages and collectives that no other communicator's can meet.
///
/// A clone is another handle to the same communicator. Dropping the last frees it, which involves
/// no other rank, and lets requests under way finish.
#[derive(Clone)]
pub struct Communicator {
    pub(crate) runtime: &'static Runtime,
    pub(crate) id: CommId,
    pub(crate) members: staunch_core::Group,
    rank: u32,
    _ownership: Option<Arc<Ownership>>,
}

/// Tells a communicator from every other that this process has ever had, as in an
/// [`Event`](crate::Event). It means nothing to another process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CommunicatorId(pub(crate) u64);

struct Ownership(&'static Runtime, CommId);

impl Drop for Ownership {
    fn drop(&mut self) {
        self.0.lock().free(self.1);
    }
}

impl Communicator {
    pub(crate) fn new(runtime: &'static Runtime, engine: &Engine, id: CommId) -> Self {
        let is_predefined = id == CommId::WORLD || id == CommId::SELF;
        let _ownership = (!is_predefined).then(|| Arc::new(Ownership(runtime, id)));
        Self { _ownership, ..Self::unowned(runtime, engine, id) }
    }

    /// A handle that frees nothing.
    pub(crate) fn unowned(runtime: &'static Runtime, engine: &Engine, id: CommId) -> Self {
        let (members, rank) = (engine.peers(id).clone(), engine.rank(id));
        Self { runtime, id, members, rank, _ownership: None }
    }

    /// This process's number, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank as usize
    }

    /// The number of members, dead ones included.
    #[inline]
    pub fn size(&self) -> usize {
        self.members.size() as usize
    }

    /// The members.
    pub fn group(&self) -> Group {
        Group(self.members.clone())
    }

    /// What its clones share, and a recover keeps.
    pub fn id(&self) -> CommunicatorId {
        CommunicatorId(self.runtime.lock().name(self.id))
    }

    /// A new communicator of the same members, blanks and policy. It is a collective.
    pub fn duplicate(&self) -> Result<Self> {
        self.call(|engine| Ok(engine.start_duplicate(self.id)))
    }

    /// Starts [`Self::duplicate`].
    pub fn start_duplicate(&self) -> OwnedRequest<Self> {
        self.start_owned((), false, |engine, ()| Ok(engine.start_duplicate(self.id)))
    }

    /// A new communicator for each `colour`, ordered by `key` and then by old rank. A member with
    /// no colour gets none. It is a collective.
    ///
    /// ```
    /// let job = staunch::init()?;
    /// let world = job.world();
    /// let row = world.split(Some(world.rank() as u32 / 4), 0)?.expect("it has a colour");
    /// assert_eq!(row.rank(), world.rank() % 4);
    /// # Ok::<(), staunch::Error>(())
    /// ```
    pub fn split(&self, colour: Option<u32>, key: i64) -> Result<Option<Self>> {
        self.call(|engine| Ok(engine.start_split(self.id, colour, key)))
    }

    /// A new communicator of `group`, for its members. It is a collective of this communicator, to
    /// which members may bring different groups if those do not overlap.
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        if let Some(stranger) = group.0.difference(&self.members).peers().next() {
            let problem = format_args!("rank {stranger} of the job is not in the communicator");
            return Err(Error::invalid(problem));
        }
        let rank = group.0.rank_of(self.runtime.me());
        self.split(rank.and(group.0.peers().next()), rank.map_or(0, i64::from))
    }

    #[inline(always)]
    pub(crate) fn check_rank(&self, rank: usize) -> Result<u32> {
        check_rank(rank, self.members.size())
    }

    #[inline(always)]
    pub(crate) fn enter(&self) -> Result<Turn> {
        self.runtime.enter().map_err(finalized)
    }

    /// Starts a request that the caller will wait for. One that is refused takes up no room.
    #[inline(always)]
    pub(crate) fn start(
        &self,
        start: impl FnOnce(&mut Engine) -> Result<RequestId>,
    ) -> Result<RequestId> {
        let mut turn = self.enter()?;
        let request = start(&mut turn)?;
        turn.started(request).map_err(|fault| self.error(fault))
    }

    #[inline(always)]
    pub(crate) fn error(&self, fault: Fault) -> Error {
        Error::from_fault(fault, Value::Nothing, &self.members)
    }

    /// Starts a request and waits for it. Once it has started, this does not return, or unwind,
    /// until it has ended.
    #[inline(always)]
    pub(crate) fn call<T: Output>(
        &self,
        start: impl FnOnce(&mut Engine) -> Result<RequestId>,
    ) -> Result<T> {
        let mut turn = self.enter()?;
        let request = start(&mut turn)?;
        self.complete(&mut turn, request)
    }

    #[inline(always)]
    pub(crate) fn complete<T: Output>(&self, turn: &mut Turn, request: RequestId) -> Result<T> {
        let outcome = turn.complete(request);
        T::from_outcome(outcome, &self.members, (self.runtime, turn))
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Communicator")
            .field("rank", &self.rank)
            .field("size", &self.size())
            .finish()
    }
}
