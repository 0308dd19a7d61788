//! Receives and probes, as the program starts them.

use super::communicator::Gate;
use super::request::{Owner, State};
use super::stored::Arrival;
use super::{CommId, Engine, RequestId};
use crate::matching::{Pattern, Position};
use crate::memory::Sink;
use crate::rail::{Event, Rail};
use crate::{Fault, Peer, Rank, Status, Tag};

/// A message that a probe has taken out of matching, for [`Engine::start_claimed`].
#[derive(Debug, PartialEq, Eq)]
pub struct MessageId(pub(super) usize);

pub(super) struct Claimed {
    pub comm: CommId,
    pub envelope: Pattern,
    pub arrival: Arrival,
}

impl<R: Rail> Engine<R> {
    /// Does a receive without a request, if a whole message for it is the rail's next event and no
    /// earlier receive could want it. It polls for as long as `keep_polling` says, given the polls
    /// so far. After `None` the same receive must be started next, since `into` may hold a front.
    #[inline(always)]
    pub fn try_receive(
        &mut self,
        comm: CommId,
        from: Option<Rank>,
        tag: Option<Tag>,
        into: Sink<'_>,
        keep_polling: impl Fn(u32) -> bool,
    ) -> Option<Status> {
        let pattern = self.pattern(comm, from, tag);
        if self.comm(comm).gate >= Gate::Wary
            || self.has_chores()
            || !self.posted.is_empty()
            || self.unexpected.find(pattern).is_some()
        {
            return None;
        }
        let mut polls = 0;
        let event = loop {
            // SAFETY: it is handled at once.
            match unsafe { self.next_event() } {
                Some(event) => break event,
                None if self.rail.may_have_front() && self.rail.front().is_some() => {
                    return self.receive_in_steps((comm, from?), pattern, into, keep_polling);
                }
                None if keep_polling(polls) => polls += 1,
                None => return None,
            }
        };
        self.receive_from(event, (comm, from), pattern, (into, 0))
    }

    /// Ends a receive that has no request with the event's message, of which `done` bytes are there
    /// already, or else handles the event as usual.
    #[inline(always)]
    pub(super) fn receive_from(
        &mut self,
        event: Event<'_>,
        (comm, from): (CommId, Option<Rank>),
        pattern: Pattern,
        (into, done): (Sink<'_>, usize),
    ) -> Option<Status> {
        let is_wanted = |envelope, len| pattern.accepts(envelope) && len <= into.len();
        if let Some((envelope, len)) = self.try_take(&event, (into, done), is_wanted) {
            let (peer, tag) = envelope.address();
            return Some(match from {
                Some(source) => Status { source, tag, len },
                None => self.status(comm, peer, tag, len),
            });
        }
        self.on_event(event);
        // The event may have told of a death.
        self.settle_deaths();
        None
    }

    /// Starts a receive if there is nothing to do but post it. If not, nothing happened.
    #[inline(always)]
    pub fn try_post(
        &mut self,
        comm: CommId,
        from: Option<Rank>,
        tag: Option<Tag>,
        into: Sink<'static>,
    ) -> Option<RequestId> {
        let pattern = self.pattern(comm, from, tag);
        let state = &mut self.comms[comm.index()];
        if state.gate >= Gate::Wary
            || !state.failed.is_empty()
            || self.unexpected.count() > 0
            || self.requests.len() >= self.config.tuning.most_requests
            || !self.requests.has_room()
            || !self.posted.has_room()
        {
            return None;
        }
        state.uses += 1;
        Some(self.add_posted(comm, Owner::Caller, (pattern, from), into))
    }

    /// The number of receives that wait for a message.
    #[inline]
    pub fn receives_posted(&self) -> usize {
        self.posted.count()
    }

    /// Starts a receive, where `None` accepts any. Any fault is in its outcome.
    pub fn start_receive(
        &mut self,
        comm: CommId,
        from: Option<Rank>,
        tag: Option<Tag>,
        into: Sink<'static>,
    ) -> RequestId {
        let post = |engine: &mut Self, pattern| engine.post(comm, Owner::Caller, pattern, into);
        self.admit_receive(comm, from, tag, post)
    }

    /// Has `post` make the request, unless the receive fails at once.
    #[inline(always)]
    pub(super) fn admit_receive(
        &mut self,
        comm: CommId,
        from: Option<Rank>,
        tag: Option<Tag>,
        post: impl FnOnce(&mut Self, Pattern) -> RequestId,
    ) -> RequestId {
        if let Err(fault) = self.room_for(1) {
            return self.stillborn(comm, fault);
        }
        let pattern = self.pattern(comm, from, tag);
        if self.comm(comm).gate == Gate::Wary
            && let Err(fault) = self.use_source(comm, pattern)
        {
            return self.stillborn(comm, fault);
        }
        self.unless_halted(comm, |engine| post(engine, pattern))
    }

    #[cold]
    pub(super) fn use_source(&mut self, comm: CommId, pattern: Pattern) -> Result<(), Fault> {
        let Some(peer) = pattern.source() else { return Ok(()) };
        let needs_way = self.unexpected.find(pattern).is_none();
        self.use_peer(comm, peer, needs_way)
    }

    /// Why a request that stays under way should not be waited for: it is a wildcard receive, and a
    /// member has died that the program has not acknowledged; or there is no way to its peer, and
    /// the program has asked to be told.
    #[inline]
    pub fn interruption(&mut self, id: RequestId) -> Option<Fault> {
        if self.job.dead.is_empty() & !self.weather.is_anyone_unreachable() {
            return None;
        }
        self.wildcard_interruption(id).or_else(|| self.network_interruption(id))
    }

    #[cold]
    fn wildcard_interruption(&mut self, id: RequestId) -> Option<Fault> {
        let disturbed_by = |engine: &Self| {
            let request = engine.request(id);
            let is_wild = matches!(request.state, State::Posted { source: None, .. });
            is_wild.then(|| engine.comm(request.comm).unacknowledged_sender())?
        };
        disturbed_by(self)?;
        // A message that has reached the rail comes first.
        self.catch_up();
        let peer = disturbed_by(self)?;
        self.report_death(self.request(id).comm, peer);
        Some(Fault::ProcFailedPending(peer))
    }

    /// The envelope of the message that a receive would match now.
    pub fn probe(
        &mut self,
        comm: CommId,
        from: Option<Rank>,
        tag: Option<Tag>,
    ) -> Result<Option<Status>, Fault> {
        Ok(self.look_for(comm, from, tag)?.map(|(_, status)| status))
    }

    /// As [`Self::probe`], and no other receive can match the message.
    pub fn claim(
        &mut self,
        comm: CommId,
        from: Option<Rank>,
        tag: Option<Tag>,
    ) -> Result<Option<(MessageId, Status)>, Fault> {
        Ok(self.look_for(comm, from, tag)?.map(|(position, status)| {
            let (envelope, arrival) = self.unexpected.remove(position);
            self.comm_mut(comm).uses += 1;
            self.comm_mut(comm).holds += 1;
            (MessageId(self.claimed.insert(Claimed { comm, envelope, arrival })), status)
        }))
    }

    /// Whether [`Self::start_claimed`] can follow at once, with a buffer of `capacity` bytes. If
    /// not, the message stays claimed.
    pub fn reserve_claimed(&mut self, message: &MessageId, capacity: usize) -> Result<(), Fault> {
        let Claimed { comm, arrival, .. } = &self.claimed[message.0];
        let len = self.stage_len(*comm, arrival, capacity);
        self.reserve_scratch(len)
    }

    /// Starts to receive a claimed message. It is not refused for the bound on requests, and if
    /// its staging cannot be had, the message goes back into matching.
    pub fn start_claimed(&mut self, message: MessageId, into: Sink<'static>) -> RequestId {
        let Claimed { comm, envelope, arrival } = self.claimed.remove(message.0);
        let id = self.add_request(comm, Owner::Caller, State::Starting);
        self.release_hold(comm);
        let state = self.comm(comm);
        let is_stale = envelope.context() != state.messages.0;
        if let Some(fault) = state.halt().or(is_stale.then_some(Fault::Reset)) {
            self.return_credit(envelope, &arrival);
            self.finish(id, fault.into());
        } else if let Err(fault) = self.reserve_scratch(self.stage_len(comm, &arrival, into.len()))
        {
            self.finish(id, fault.into());
            if let Some(arrival) = self.match_posted(envelope, arrival) {
                self.unexpected.push(envelope, arrival);
            }
        } else {
            self.deliver(id, envelope, arrival, into);
        }
        id
    }

    #[inline]
    pub(super) fn post(
        &mut self,
        comm: CommId,
        owner: Owner,
        pattern: Pattern,
        into: Sink<'static>,
    ) -> RequestId {
        let dead = pattern.source().filter(|&peer| self.job.dead.contains(peer));
        let found = self.unexpected.find(pattern);
        if found.is_none() && dead.is_none() {
            self.comm_mut(comm).uses += 1;
            return self.add_posted(comm, owner, (pattern, None), into);
        }
        let id = self.add_request(comm, owner, State::Starting);
        if let Some(position) = found {
            self.take_unexpected(id, position, into);
        } else if let Some(peer) = dead {
            self.finish(id, Fault::ProcFailed(peer).into());
        }
        id
    }

    /// The caller counts it as a use of the communicator.
    #[inline(always)]
    fn add_posted(
        &mut self,
        comm: CommId,
        owner: Owner,
        (pattern, rank): (Pattern, Option<Rank>),
        into: Sink<'static>,
    ) -> RequestId {
        self.requests.insert(
            comm,
            owner,
            #[inline(always)]
            |id| {
                let ticket = self.posted.push(pattern, id);
                State::Posted { ticket, source: pattern.source(), rank, into }
            },
        )
    }

    #[inline(always)]
    pub(super) fn pattern(&self, comm: CommId, from: Option<Rank>, tag: Option<Tag>) -> Pattern {
        let comm = self.comm(comm);
        Pattern::new(comm.messages.0, from.map(|rank| comm.peers.peer(rank)), tag)
    }

    #[inline]
    pub(super) fn status(&self, comm: CommId, peer: Peer, tag: Tag, len: usize) -> Status {
        // Only the steps of a collective hear from outside `peers`, and no one reads their status.
        Status { source: self.comm(comm).peers.rank_of(peer).unwrap_or_default(), tag, len }
    }

    fn look_for(
        &mut self,
        comm: CommId,
        from: Option<Rank>,
        tag: Option<Tag>,
    ) -> Result<Option<(Position, Status)>, Fault> {
        if self.unexpected.find(self.pattern(comm, from, tag)).is_none() {
            self.catch_up();
        }
        if let Some(fault) = self.comm(comm).halt() {
            return Err(self.explain(fault));
        }
        // A recover may have ended meanwhile.
        let pattern = self.pattern(comm, from, tag);
        if self.comm(comm).gate == Gate::Wary {
            self.use_source(comm, pattern)?;
        }
        if let Some(position) = self.unexpected.find(pattern) {
            let (envelope, arrival) = self.unexpected.get(position);
            let (peer, tag) = envelope.address();
            return Ok(Some((position, self.status(comm, peer, tag, arrival.len()))));
        }
        let dead = match pattern.source() {
            Some(peer) => self.job.dead.contains(peer).then_some(peer),
            None => self.comm(comm).unacknowledged_sender(),
        };
        let Some(peer) = dead else { return Ok(None) };
        self.report_death(comm, peer);
        Err(self.explain(Fault::ProcFailed(peer)))
    }
}
