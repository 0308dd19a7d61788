//! Whole messages that are next on their channel, and have a buffer waiting that they fit.
//!
//! Most frames are of this kind. Each function here either does all that `dispatch` and `arrive`
//! would do with the event, or changes nothing and leaves it to them.

use slab::Slab;

use super::communicator::Comm;
use super::link::Link;
use super::request::{Owner, Request, State};
use super::table::Table;
use super::{CommId, Engine, RequestId};
use crate::channel::Channel;
use crate::matching::{Pattern, Posted};
use crate::memory::{Sink, Source};
use crate::rail::{Event, Header, Limits, Rail};
use crate::{Peer, Rank, Status, Value};

type Frame<'a> = (Peer, Header, Source<'a>);

#[inline(always)]
fn channel_of(links: &mut [Option<Box<Link>>], peer: Peer) -> Option<&mut Channel> {
    Some(&mut links.get_mut(peer as usize)?.as_deref_mut()?.channel)
}

/// The envelope, if the frame is a whole message that is next on its channel.
#[inline(always)]
fn next_envelope(channel: &Channel, (peer, header, _): Frame<'_>) -> Option<Pattern> {
    let label = channel.as_next_message(header)?;
    Some(Pattern::of_message(label.subject, peer, label.tag))
}

/// Ends the program's posted receive that the frame is for. Says whether an ack is due.
#[inline(always)]
fn land(
    channel: &mut Channel,
    posted: &mut Posted<RequestId>,
    requests: &mut Table,
    comms: &Slab<Comm>,
    frame @ (peer, _, data): Frame<'_>,
) -> Option<bool> {
    let envelope = next_envelope(channel, frame)?;
    let (position, &id) = posted.find(envelope)?;
    let request = &mut requests[id];
    let (&State::Posted { rank, into, .. }, Owner::Caller) = (&request.state, request.owner) else {
        return None;
    };
    let source = match rank {
        Some(rank) => rank,
        None => rank_in(comms, request.comm, peer)?,
    };
    let request = if data.len() <= into.len() {
        into.fill_from(data);
        request
    } else {
        scatter(requests, id, data)?
    };
    let status = Status { source, tag: envelope.address().1, len: data.len() };
    request.state = State::Done(Value::Message(status).into());
    posted.remove_found(position);
    Some(channel.consume_next(data.len()))
}

#[inline(never)]
fn rank_in(comms: &Slab<Comm>, comm: CommId, peer: Peer) -> Option<Rank> {
    comms[comm.index()].peers.rank_of(peer)
}

/// Fills the receive's array, if it has one that the data fits.
#[inline(never)]
fn scatter<'a>(
    requests: &'a mut Table,
    id: RequestId,
    data: Source<'_>,
) -> Option<&'a mut Request> {
    let sink = requests.extra_mut(id)?.sink.as_mut().filter(|sink| data.len() <= sink.left())?;
    sink.unpack_next(data);
    // A receive that has yet to match has nothing else there.
    requests.drop_extra(id);
    Some(&mut requests[id])
}

/// Its arguments are separate, and it is never inlined, so that the compiler knows that no copy
/// reaches them, and keeps their fields in registers.
#[inline(never)]
fn land_burst(
    rail: &mut impl Rail,
    channel: &mut Channel,
    posted: &mut Posted<RequestId>,
    requests: &mut Table,
    comms: &Slab<Comm>,
    (peer, most): (Peer, usize),
) -> usize {
    rail.take_while(
        peer,
        most,
        #[inline(always)]
        |header, data| {
            data.len() <= Limits::MIN_PAYLOAD
                && land(channel, posted, requests, comms, (peer, header, data)).is_some()
        },
    )
}

impl<R: Rail> Engine<R> {
    /// Ends the program's posted receive that the event is for. Gives the sender and the length.
    #[inline(always)]
    pub(super) fn try_land(&mut self, event: &Event<'_>) -> Option<(Peer, usize)> {
        let &Event::Frame { peer, header, payload } = event else { return None };
        let Self { links, posted, requests, comms, .. } = self;
        if land(channel_of(links, peer)?, posted, requests, comms, (peer, header, payload))? {
            self.mark_busy(peer);
        }
        Some((peer, payload.len()))
    }

    /// The same for up to `most` short messages that the rail has from `peer`. Gives how many.
    #[inline(always)]
    pub(super) fn land_more(&mut self, peer: Peer, most: usize) -> usize {
        let Self { rail, links, posted, requests, comms, .. } = self;
        let Some(channel) = channel_of(links, peer) else { return 0 };
        let landed = land_burst(rail, channel, posted, requests, comms, (peer, most));
        if channel.owes_ack() {
            self.mark_busy(peer);
        }
        landed
    }

    /// Copies the event's message into a buffer that has no request, if `is_wanted` says so of its
    /// envelope and its length, which it gives. No posted receive may want it too. The first `done`
    /// bytes are there already.
    #[inline(always)]
    pub(super) fn try_take(
        &mut self,
        event: &Event<'_>,
        (into, done): (Sink<'_>, usize),
        is_wanted: impl FnOnce(Pattern, usize) -> bool,
    ) -> Option<(Pattern, usize)> {
        let &Event::Frame { peer, header, payload } = event else { return None };
        let channel = channel_of(&mut self.links, peer)?;
        let envelope = next_envelope(channel, (peer, header, payload))?;
        if !is_wanted(envelope, payload.len()) {
            return None;
        }
        into.part(done, usize::MAX).fill_from(payload.part(done, usize::MAX));
        if channel.consume_next(payload.len()) {
            self.mark_busy(peer);
        }
        Some((envelope, payload.len()))
    }
}
