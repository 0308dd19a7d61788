//! Learning of deaths, and getting past them.

use staunch_core::{Group, Outcome, Peer, Value};

use crate::pending::{Context, Output};
use crate::{Communicator, Error, OwnedRequest, Result};

/// What [`Communicator::agree`] decided. It is the same on every survivor.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Agreement {
    /// The bitwise AND of the flags of all survivors, and perhaps of some of the dead.
    pub flag: u32,
    /// [`Error::ProcFailed`] if a member died without giving its flag, and not everyone had
    /// acknowledged that death. [`Error::Left`] if one finalized instead.
    pub fault: Option<Error>,
}

impl Agreement {
    /// The flag, or the fault if there is one.
    pub fn into_result(self) -> Result<u32> {
        self.fault.map_or(Ok(self.flag), Err)
    }
}

impl Output for Agreement {
    fn from_outcome(outcome: Outcome, members: &Group, _: Context<'_>) -> Result<Self> {
        let fault = Error::check(outcome, members).err();
        match outcome.value {
            Value::Flag(flag) => Ok(Self { flag, fault }),
            _ => Err(fault.unwrap_or(Error::Finalized)),
        }
    }
}

/// These calls work whoever has died. All but a recover work on a revoked communicator too.
impl Communicator {
    /// Ends every send, receive and collective on the communicator, now and later, on every member,
    /// with [`Error::Revoked`]. One member calls it, and it does not wait for the others.
    pub fn revoke(&self) {
        if let Ok(mut turn) = self.enter() {
            turn.revoke(self.id);
            turn.catch_up();
        }
    }

    /// As [`Self::revoke`], and on every member also revokes all communicators that were made from
    /// this one, or from those. A shrink starts a new family, and is spared.
    pub fn revoke_with_descendants(&self) {
        if let Ok(mut turn) = self.enter() {
            turn.revoke_with_descendants(self.id);
            turn.catch_up();
        }
    }

    /// Whether a revoke has reached this process.
    pub fn is_revoked(&self) -> bool {
        let mut turn = self.runtime.lock();
        turn.poll();
        turn.is_revoked(self.id)
    }

    /// Whether this process knows that a death has [reset](crate::MessageMode::Reset) the
    /// communicator, and no recover has followed.
    pub fn is_reset(&self) -> bool {
        let mut turn = self.runtime.lock();
        turn.poll();
        turn.is_reset(self.id)
    }

    /// Gives every survivor the same [`Agreement`], however many die while it runs. Every living
    /// member must call it. It fails only if this process has finalized or been excluded.
    ///
    /// ```
    /// let job = staunch::init()?;
    /// let saved = true;
    /// let all_saved = job.world().agree(saved.into())?.into_result() == Ok(1);
    /// assert!(all_saved);
    /// # Ok::<(), staunch::Error>(())
    /// ```
    pub fn agree(&self, flag: u32) -> Result<Agreement> {
        self.call(|engine| Ok(engine.start_agree(self.id, flag)))
    }

    /// Starts [`Self::agree`].
    pub fn start_agree(&self, flag: u32) -> OwnedRequest<Agreement> {
        self.start_owned((), false, |engine, ()| Ok(engine.start_agree(self.id, flag)))
    }

    /// Gives every survivor the same new communicator, in the old order, without any rank that a
    /// member knew to be dead. Every living member must call it. It fails only as
    /// [`Self::agree`] does. A rank that dies while it runs may be a member of the result.
    pub fn shrink(&self) -> Result<Self> {
        self.call(|engine| Ok(engine.start_shrink(self.id)))
    }

    /// Starts [`Self::shrink`].
    pub fn start_shrink(&self) -> OwnedRequest<Self> {
        self.start_owned((), false, |engine, ()| Ok(engine.start_shrink(self.id)))
    }

    /// Gives every survivor the same new communicator of the old size, in which it keeps its rank.
    /// Each member that a [shrink](Self::shrink) would leave out has a replacement: a spare, or else
    /// a new process. There [`init`](crate::init) returns, with the new communicator as the world.
    ///
    /// Every living member must call it, in one order with the agreements. If there are too few
    /// replacements, all get [`Error::OutOfSpares`]. A member or a replacement that dies while it
    /// runs may be a member of the result.
    ///
    /// ```
    /// let job = staunch::init()?;
    /// let mut world = job.world();
    /// let mut step = [0_u64];
    /// if job.replaces().is_none() {
    ///     // Work until a fault, and then:
    ///     world.revoke();
    ///     world = world.rebuild()?;
    /// }
    /// // Survivors and replacements meet here.
    /// world.allreduce_in_place(&mut step, staunch::Op::max())?;
    /// # Ok::<(), staunch::Error>(())
    /// ```
    pub fn rebuild(&self) -> Result<Self> {
        let mut turn = self.enter()?;
        let outcome = turn.rebuild(self.id);
        Self::from_outcome(outcome, &self.members, (self.runtime, &turn))
    }

    /// Repairs the communicator in place. All survivors get the same [blanks](Self::blanks), ranks
    /// keep their numbers, and receives from any source and collectives work again. In
    /// [`MessageMode::Reset`](crate::MessageMode::Reset) it opens a new epoch, in which no earlier
    /// message is ever delivered; otherwise messages among the living are untouched.
    ///
    /// Every living member must call it, in one order with the agreements, and start no collective
    /// or shrink on the communicator until it has ended. A rank that dies while it runs may need
    /// another recover. If a member knew of a revoke, all get [`Error::Revoked`], which only a
    /// shrink gets past.
    ///
    /// ```
    /// let job = staunch::init()?;
    /// let world = job.world();
    /// world.recover()?;
    /// let mut living = [1];
    /// world.allreduce_in_place(&mut living, staunch::Op::sum())?;
    /// assert_eq!(living[0], world.size() - world.blanks().len());
    /// # Ok::<(), staunch::Error>(())
    /// ```
    pub fn recover(&self) -> Result<()> {
        self.call(|engine| Ok(engine.start_recover(self.id)))
    }

    /// Starts [`Self::recover`].
    pub fn start_recover(&self) -> OwnedRequest<()> {
        self.start_owned((), false, |engine, ()| Ok(engine.start_recover(self.id)))
    }

    /// The ranks that the last [`Self::recover`] left empty, in order. They are the same on every
    /// survivor. Collectives go round them, and a call that names one fails.
    pub fn blanks(&self) -> Vec<usize> {
        self.ranks_of(&Vec::from_iter(self.runtime.lock().blanks(self.id)))
    }

    /// The ranks that this process knows to be dead. The list only grows, at its end.
    pub fn failed(&self) -> Vec<usize> {
        self.ranks_of(self.runtime.lock().failed(self.id))
    }

    /// Acknowledges the first `count` ranks of [`Self::failed`], or all of them if there are fewer,
    /// and gives all that have been acknowledged. Their deaths no longer interrupt receives from
    /// any source, nor, once every member has acknowledged them, fault an agreement.
    pub fn acknowledge_failed(&self, count: usize) -> Vec<usize> {
        self.ranks_of(self.runtime.lock().acknowledge(self.id, count))
    }

    fn ranks_of(&self, peers: &[Peer]) -> Vec<usize> {
        peers.iter().filter_map(|&peer| Some(self.members.rank_of(peer)? as usize)).collect()
    }
}
