//! Puts off the copy that a channel keeps of a fairly long eager message.
//!
//! The frame goes at once, but its send stays under way, and a replay would read its buffer. The
//! next turn copies what is still unacknowledged, and ends the sends. Only the turns that later
//! sends take do not, so that most messages of a burst are acknowledged first, and never copied.

use super::request::State;
use super::send::Outbound;
use super::{Engine, RequestId};
use crate::rail::{Full, Rail};
use crate::wire::Kind;
use crate::{Outcome, Peer};

impl<R: Rail> Engine<R> {
    /// Sends a plain message with its envelope, on a channel that keeps its frames.
    pub(super) fn send_uncopied(&mut self, id: RequestId, message: Outbound) -> Result<(), Full> {
        let Outbound { peer, data, .. } = message;
        let link = self.links[peer as usize].as_mut().ok_or(Full)?;
        link.channel.send_uncopied(&mut self.rail, message.label(Kind::Eager), data)?;
        link.channel.credit.spend(data.len());
        self.await_late_copy(id, peer);
        Ok(())
    }

    pub(super) fn await_late_copy(&mut self, id: RequestId, peer: Peer) {
        self.link(peer).into_iter().for_each(|link| link.uncopied.push_back(id));
        self.request_mut(id).state = State::Uncopied { peer };
        self.mark_busy(peer);
    }

    /// Ends every such send to `peer`, and says whether there was any.
    pub(super) fn make_late_copies(&mut self, peer: Peer) -> bool {
        let link = self.links[peer as usize].as_mut().filter(|link| !link.uncopied.is_empty());
        let Some(link) = link else { return false };
        link.channel.make_late_copies(link.uncopied.len());
        while let Some(id) =
            self.links[peer as usize].as_mut().and_then(|it| it.uncopied.pop_front())
        {
            self.finish(id, Outcome::DONE);
        }
        true
    }
}
