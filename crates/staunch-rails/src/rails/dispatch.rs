//! Passes each call on to the rail that it concerns.

use std::os::fd::RawFd;
use std::time::Duration;

use staunch_core::Peer;
use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{Declined, Event, Full, Header, Limits, Rail, ReadId, RemoteKey, Urgency};

use super::network::on_network;
use super::{Rails, Route};
use crate::{Driven, Interest};

/// Evaluates an expression for the rail that reaches a peer, borrowed by `&` or `&mut`.
macro_rules! on_route {
    (&$($mut:ident)?, $rails:expr, $peer:expr, $rail:ident => $call:expr) => {
        match ($rails.route($peer), &$($mut)? $rails.network) {
            (Route::Network, Some(network)) => on_network!(network, $rail => $call),
            (Route::Loopback, _) => {
                let $rail = &$($mut)? $rails.loopback;
                $call
            }
            _ => {
                let $rail = &$($mut)? $rails.shm;
                $call
            }
        }
    };
}

impl Rails {
    /// It takes the header in two words, so that the shm path can keep it in registers.
    #[inline(never)]
    fn send_otherwise(
        &mut self,
        peer: Peer,
        first: u64,
        second: u64,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        let header = Header([first, second]);
        if let (Route::Network, Some(network)) = (self.route(peer), &mut self.network) {
            return on_network!(network, rail => rail.send(peer, header, payload, urgency));
        }
        self.loopback.send(peer, header, payload, urgency)?;
        self.stir_loopback();
        if urgency == Urgency::Urgent {
            self.host.ring_own_keeper();
        }
        Ok(())
    }

    /// The loopback has work or room, perhaps for another thread.
    fn stir_loopback(&mut self) {
        self.mixed = true;
        self.host.wake_self();
    }

    /// Asks each rail once, starting after the one that last had something.
    #[inline(never)]
    fn poll_mixed(&mut self) -> Option<Event<'_>> {
        const ORDER: [Route; 3] = [Route::Shm, Route::Loopback, Route::Network];
        for _ in ORDER {
            self.turn = if self.turn + 1 < ORDER.len() { self.turn + 1 } else { 0 };
            let event = match (ORDER[self.turn], &mut self.network) {
                (Route::Shm, _) => self.shm.poll(),
                (Route::Network, Some(network)) => on_network!(network, rail => rail.poll()),
                (Route::Loopback, _) if !self.loopback.is_idle() => {
                    self.host.wake_self();
                    self.loopback.poll()
                }
                _ => None,
            };
            if let Some(event) = event {
                // SAFETY: this only restates the borrow of `self`, which the compiler would
                // otherwise extend over the turns that do not return.
                return Some(unsafe { std::mem::transmute::<Event<'_>, Event<'_>>(event) });
            }
        }
        self.mixed = self.network.is_some() || !self.loopback.is_idle();
        None
    }
}

// SAFETY: every call that names a peer goes to that peer's one rail, and a rail is polled only by
// `poll`, so each rail's promises carry over.
unsafe impl Rail for Rails {
    #[inline]
    fn limits(&self, peer: Peer) -> Limits {
        on_route!(&, self, peer, rail => rail.limits(peer))
    }

    #[inline(always)]
    fn send(
        &mut self,
        peer: Peer,
        header: Header,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        if self.route(peer) == Route::Shm {
            self.shm.send(peer, header, payload, urgency)
        } else {
            self.send_otherwise(peer, header.0[0], header.0[1], payload, urgency)
        }
    }

    #[inline(always)]
    fn poll(&mut self) -> Option<Event<'_>> {
        if self.mixed { self.poll_mixed() } else { self.shm.poll() }
    }

    fn drain(&mut self, peer: Peer) -> Option<Event<'_>> {
        if self.route(peer) == Route::Loopback && !self.loopback.is_idle() {
            self.stir_loopback();
        }
        on_route!(&mut, self, peer, rail => rail.drain(peer))
    }

    fn close(&mut self, peer: Peer) {
        on_route!(&mut, self, peer, rail => rail.close(peer));
    }

    fn expose(&mut self, peer: Peer, bytes: Source<'static>) -> Option<RemoteKey> {
        on_route!(&mut, self, peer, rail => rail.expose(peer, bytes))
    }

    fn release(&mut self, peer: Peer, key: RemoteKey) {
        on_route!(&mut, self, peer, rail => rail.release(peer, key));
    }

    fn withdraw(&mut self, peer: Peer, key: RemoteKey) {
        on_route!(&mut, self, peer, rail => rail.withdraw(peer, key));
    }

    fn read(
        &mut self,
        peer: Peer,
        key: RemoteKey,
        into: Sink<'static>,
        id: ReadId,
    ) -> Result<(), Declined> {
        if self.route(peer) == Route::Loopback {
            self.stir_loopback();
        }
        on_route!(&mut, self, peer, rail => rail.read(peer, key, into, id))
    }

    fn cancel_read(&mut self, peer: Peer, id: ReadId) {
        on_route!(&mut, self, peer, rail => rail.cancel_read(peer, id));
    }
}

impl Driven for Rails {
    fn descriptors(&self) -> Vec<RawFd> {
        let mut descriptors = self.shm.descriptors();
        if let Some(network) = &self.network {
            descriptors.extend(on_network!(network, rail => rail.descriptors()));
        }
        descriptors
    }

    fn arm(&mut self, interest: Interest) {
        self.shm.arm(interest);
        if let Some(network) = &mut self.network {
            on_network!(network, rail => rail.arm(interest));
        }
    }

    fn service(&mut self) {
        self.shm.service();
        if let Some(network) = &mut self.network {
            on_network!(network, rail => rail.service());
        }
    }

    fn next_service(&self) -> Option<Duration> {
        if self.is_copying() {
            return Some(Duration::ZERO);
        }
        on_network!(self.network.as_ref()?, rail => rail.next_service())
    }

    fn counters(&self, report: &mut dyn FnMut(&'static str, u64)) {
        self.shm.counters(report);
        if let Some(network) = &self.network {
            on_network!(network, rail => rail.counters(report));
        }
    }
}
