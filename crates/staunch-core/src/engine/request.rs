//! A request inside the engine: its states, and how it is made and ended.

use std::num::NonZeroU32;

use super::communicator::Gate;
use super::send::Outbound;
use super::staging::Stage;
use super::{CommId, Engine, Piggyback, RequestId};
use crate::datatype::{ScatteredSink, ScatteredSource};
use crate::matching::Ticket;
use crate::memory::{Sink, Source};
use crate::rail::{Rail, ReadId, RemoteKey};
use crate::{Fault, Outcome, Peer, Rank};

pub(super) struct Request {
    pub id: RequestId,
    pub comm: CommId,
    pub owner: Owner,
    pub extra: Option<NonZeroU32>,
    pub state: State,
}

/// What few requests need, in a table of its own.
#[derive(Default)]
pub(super) struct Extra {
    pub piggyback: Piggyback,
    pub stage: Option<Stage>,
    pub source: Option<ScatteredSource>,
    pub sink: Option<ScatteredSink>,
}

impl Extra {
    /// It writes far less than an assignment of the default would.
    #[inline]
    pub fn clear(&mut self) {
        let Self { piggyback, stage, source, sink } = self;
        *piggyback = Piggyback::default();
        *stage = None;
        *source = None;
        *sink = None;
    }
}

/// Who is told when a request ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Caller,
    Announced,
    /// The collective run in this slot.
    Run(u32),
}

#[derive(Clone, Copy)]
pub(super) enum State {
    /// A slot of the table that holds no request.
    Vacant {
        next: usize,
    },
    Done(Outcome),
    /// Made, and about to enter another state within the same call.
    Starting,

    /// A send whose envelope waits in the backlog.
    Queued {
        message: Outbound,
        key: Option<RemoteKey>,
    },
    /// A send whose frame has gone, and would be replayed from its buffer.
    Uncopied {
        peer: Peer,
    },
    /// A send whose envelope has gone, and whose receiver has not answered.
    Offered {
        message: Outbound,
        key: Option<RemoteKey>,
        refused: bool,
        retracting: bool,
    },
    Streaming {
        peer: Peer,
        receive: u64,
        rest: Source<'static>,
        /// The channel replays from the buffer, so the send ends only when the receiver says so.
        is_lent: bool,
    },

    Posted {
        ticket: Ticket,
        source: Option<Peer>,
        /// The source's rank, if the caller knew it.
        rank: Option<Rank>,
        into: Sink<'static>,
    },
    /// Still posted, but it has `done` bytes of its source's next frame, and cannot be cancelled.
    Landing {
        ticket: Ticket,
        peer: Peer,
        into: Sink<'static>,
        done: usize,
    },
    Reading {
        peer: Peer,
        send: u64,
        into: Sink<'static>,
        outcome: Outcome,
    },
    Pulling {
        peer: Peer,
        send: u64,
        /// The sender waits to be told that all has arrived.
        is_lent: bool,
        rest: Sink<'static>,
        outcome: Outcome,
    },
    /// A receive that has its data, and ends when the rail has taken the frame that says so.
    Confirming {
        peer: Peer,
        outcome: Outcome,
    },

    /// A one-sided operation, which only its window ends.
    Transferring {
        peer: Peer,
    },
    Collective {
        run: usize,
    },
    Agreeing {
        number: u64,
    },
}

impl State {
    /// The one process that a send or a receive depends on.
    pub fn peer(&self) -> Option<Peer> {
        match *self {
            Self::Queued { message, .. } | Self::Offered { message, .. } => Some(message.peer),
            Self::Uncopied { peer }
            | Self::Streaming { peer, .. }
            | Self::Landing { peer, .. }
            | Self::Reading { peer, .. }
            | Self::Pulling { peer, .. }
            | Self::Transferring { peer }
            | Self::Confirming { peer, .. } => Some(peer),
            Self::Posted { source, .. } => source,
            _ => None,
        }
    }
}

impl<R: Rail> Engine<R> {
    #[inline(always)]
    pub(super) fn add_request(&mut self, comm: CommId, owner: Owner, state: State) -> RequestId {
        self.comm_mut(comm).uses += 1;
        self.requests.insert(comm, owner, |_| state)
    }

    /// Whether `count` more requests may start, for a call that needs all of them or none.
    #[inline(always)]
    pub fn room_for(&self, count: usize) -> Result<(), Fault> {
        let (needed, most) = (self.requests.len() + count, self.config.tuning.most_requests);
        // Steps come and go as frames arrive, so they must not take room that a call has checked.
        let fits = needed <= most || needed - self.steps_under_way() <= most;
        if fits { Ok(()) } else { Err(Fault::Exhausted) }
    }

    /// For a request that has just been made: takes it if its start was refused, which had no effect.
    #[inline]
    pub fn started(&mut self, id: RequestId) -> Result<RequestId, Fault> {
        if let State::Done(Outcome { fault: Some(Fault::Exhausted), .. }) = self.request(id).state {
            std::hint::cold_path();
            self.take(id);
            return Err(Fault::Exhausted);
        }
        Ok(id)
    }

    /// Makes a request that has failed.
    #[cold]
    pub(super) fn stillborn(&mut self, comm: CommId, fault: Fault) -> RequestId {
        self.setbacks += 1;
        self.add_request(comm, Owner::Caller, State::Done(fault.into()))
    }

    #[inline(always)]
    pub(super) fn extra_mut(&mut self, id: RequestId) -> &mut Extra {
        self.requests.ensure_extra(id)
    }

    /// Starts a send or a receive, unless the communicator is revoked or reset.
    #[inline(always)]
    pub(super) fn unless_halted(
        &mut self,
        comm: CommId,
        start: impl FnOnce(&mut Self) -> RequestId,
    ) -> RequestId {
        let state = self.comm(comm);
        if state.gate == Gate::Shut
            && let Some(fault) = state.halt()
        {
            return self.stillborn(comm, fault);
        }
        start(self)
    }

    #[inline]
    pub(super) fn request(&self, id: RequestId) -> &Request {
        &self.requests[id]
    }

    #[inline]
    pub(super) fn request_mut(&mut self, id: RequestId) -> &mut Request {
        &mut self.requests[id]
    }

    /// The state of a request that a frame or a queue names, unless it has been freed since.
    pub(super) fn state_of(&self, id: RequestId) -> Option<State> {
        self.requests.get(id).map(|found| found.state)
    }

    /// Ends a request whose buffers nothing refers to any more.
    #[inline(always)]
    pub(super) fn finish(&mut self, id: RequestId, outcome: Outcome) {
        if outcome.fault.is_some_and(|fault| fault != Fault::Truncated) {
            self.setbacks += 1;
        }
        let request = self.request_mut(id);
        request.state = State::Done(outcome);
        match request.owner {
            Owner::Caller => {}
            Owner::Announced => self.announced.push_back(id),
            Owner::Run(run) => {
                // A peer's frame may have brought a piggyback.
                self.requests.drop_extra(id);
                let comm = self.requests.remove(id);
                self.release_comm(comm);
                self.on_step_done(run as usize, outcome.fault);
            }
        }
    }

    /// Ends a send or receive early, once no peer or adapter can reach its buffer.
    pub(super) fn interrupt(&mut self, id: RequestId, outcome: Outcome) {
        match self.request(id).state {
            State::Posted { ticket, .. } | State::Landing { ticket, .. } => {
                _ = self.posted.remove(ticket)
            }
            State::Reading { peer, .. } => self.rail.cancel_read(peer, ReadId(id.0)),
            State::Offered { message, key: Some(key), .. } => self.rail.withdraw(message.peer, key),
            State::Queued { message, key: Some(key) } => self.rail.release(message.peer, key),
            State::Streaming { peer, is_lent: true, .. } => {
                self.links[peer as usize].iter_mut().for_each(|link| link.channel.end_loans(id.0));
            }
            // The data is whole, so the fault came too late to matter.
            State::Confirming { outcome, .. } => return self.finish(id, outcome),
            State::Uncopied { peer } => {
                self.make_late_copies(peer);
                return;
            }
            State::Pulling { peer, rest, .. } => {
                let len = self.room_of(id, rest);
                self.links[peer as usize].iter_mut().for_each(|link| _ = link.influx.settle(len));
            }
            State::Queued { .. } | State::Offered { .. } | State::Streaming { .. } => {}
            State::Done(_)
            | State::Vacant { .. }
            | State::Starting
            | State::Transferring { .. }
            | State::Collective { .. }
            | State::Agreeing { .. } => {
                return;
            }
        }
        self.finish(id, outcome);
    }

    /// Ends each send and receive that `affected` picks.
    pub(super) fn interrupt_all(&mut self, fault: Fault, affected: impl Fn(&Request) -> bool) {
        for id in self.find_requests(affected) {
            self.interrupt(id, fault.into());
        }
    }

    pub(super) fn find_requests(&self, wanted: impl Fn(&Request) -> bool) -> Vec<RequestId> {
        self.requests.iter().filter(|request| wanted(request)).map(|request| request.id).collect()
    }
}
