//! Whole messages that are next on their channel, and have a buffer waiting that they fit.
//!
//! Most frames are of this kind. Each function here either does all that `dispatch` and `arrive`
//! would do with the event, or changes nothing and leaves it to them.

use super::Engine;
use super::link::Link;
use super::request::{Owner, State};
use crate::matching::Pattern;
use crate::memory::{Sink, Source};
use crate::rail::{Event, Rail};
use crate::{Status, Value};

/// The link, the envelope and the data, if the event is a whole message that is next on its channel.
#[inline(always)]
fn next_message<'a, 'b>(
    links: &'a mut [Option<Box<Link>>],
    event: &Event<'b>,
) -> Option<(&'a mut Link, Pattern, Source<'b>)> {
    let &Event::Frame { peer, header, payload } = event else { return None };
    let link = links.get_mut(peer as usize)?.as_deref_mut()?;
    let label = link.channel.as_next_message(header)?;
    Some((link, Pattern::of_message(label.subject, peer, label.tag), payload))
}

impl<R: Rail> Engine<R> {
    /// Ends the program's posted receive that the event is for. Gives the message's length.
    #[inline(always)]
    pub(super) fn try_land(&mut self, event: &Event<'_>) -> Option<usize> {
        let (link, envelope, data) = next_message(&mut self.links, event)?;
        let (position, &id) = self.posted.find(envelope)?;
        let request = &mut self.requests[id];
        let (State::Posted { rank, into, .. }, Owner::Caller) = (&request.state, request.owner)
        else {
            return None;
        };
        let ((peer, tag), into, len) = (envelope.address(), *into, data.len());
        if len > into.len() {
            return None;
        }
        let source = match *rank {
            Some(rank) => rank,
            None => self.comms[request.comm.index()].peers.rank_of(peer)?,
        };
        request.state = State::Done(Value::Message(Status { source, tag, len }).into());
        self.posted.remove_found(position);
        into.fill_from(data);
        if link.channel.consume_next(len) {
            self.mark_busy(peer);
        }
        Some(len)
    }

    /// Copies the event's message into a buffer that has no request, if `is_wanted` says so of its
    /// envelope and its length, which it gives. No posted receive may want it too.
    #[inline(always)]
    pub(super) fn try_take(
        &mut self,
        event: &Event<'_>,
        into: Sink<'_>,
        is_wanted: impl FnOnce(Pattern, usize) -> bool,
    ) -> Option<(Pattern, usize)> {
        let (link, envelope, data) = next_message(&mut self.links, event)?;
        if !is_wanted(envelope, data.len()) {
            return None;
        }
        into.fill_from(data);
        if link.channel.consume_next(data.len()) {
            self.mark_busy(envelope.address().0);
        }
        Some((envelope, data.len()))
    }
}
