//! Passes each call on to the rail that it concerns.

use std::io;
use std::os::fd::RawFd;
use std::time::Duration;

use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{
    Access, AccessId, Allotment, Declined, Event, Front, Full, Header, Health, Limits, Mapping,
    Opening, Path, Rail, ReadId, RemoteKey, Scarce, Steps, Urgency,
};
use staunch_core::{Peer, Roster};

use super::Rails;
use super::network::{Network, on_network};
use super::pace::Pace;
use super::route::Route;
use crate::{Driven, Interest};

/// Evaluates an expression for the best rail that reaches a peer, borrowed by `&` or `&mut`, or another
/// if none does.
macro_rules! on_route {
    (&$($mut:ident)?, $rails:expr, $peer:expr, $rail:ident => $call:expr, else $none:expr) => {
        match $rails.route($peer) {
            Route::Shm => {
                let $rail = &$($mut)? $rails.shm;
                $call
            }
            Route::Loopback => {
                let $rail = &$($mut)? $rails.loopback;
                $call
            }
            Route::Network(paths) => {
                on_network!(&$($mut)? $rails.networks[paths.best()], $rail => $call)
            }
            Route::Undecided | Route::Nowhere => $none,
        }
    };
}

const NO_PATH: Limits = Limits { max_payload: Limits::MIN_PAYLOAD, eager: 0, lossless: true };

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
        if self.known_route(peer) != Route::Loopback {
            return on_route!(&mut, self, peer, rail => rail.send(peer, header, payload, urgency), else Err(Full));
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
        let count = 2 + self.networks.len();
        for _ in 0..count {
            self.turn = if self.turn + 1 < count { self.turn + 1 } else { 0 };
            let event = match self.turn {
                0 => self.shm.poll(),
                1 if self.loopback.is_idle() => None,
                1 => {
                    self.host.wake_self();
                    self.loopback.poll()
                }
                turn if !self.paces[turn - 2].is_due() => None,
                turn => on_network!(&mut self.networks[turn - 2], rail => rail.poll())
                    .inspect(|_| self.paces[turn - 2].on_traffic()),
            };
            if let Some(event) = event {
                // SAFETY: this only restates the borrow of `self`, which the compiler would
                // otherwise extend over the turns that do not return.
                return Some(unsafe { std::mem::transmute::<Event<'_>, Event<'_>>(event) });
            }
        }
        self.mixed = !self.networks.is_empty() || !self.loopback.is_idle();
        None
    }
}

// SAFETY: all of a peer's exposures, reads and accesses are on its best rail, all windows are on the
// first network, and a rail is polled only by `poll`, `take_while` and `drain`, so each rail's
// promises carry over.
unsafe impl Rail for Rails {
    #[inline]
    fn limits(&self, peer: Peer) -> Limits {
        let mut limits = on_route!(&, self, peer, rail => rail.limits(peer), else NO_PATH);
        if let Route::Network(paths) = self.known_route(peer) {
            for index in paths.networks() {
                let other = on_network!(&self.networks[index], rail => rail.limits(peer));
                limits.max_payload = limits.max_payload.min(other.max_payload);
            }
            limits.eager = limits.eager.min(limits.max_payload);
        }
        limits
    }

    #[inline(always)]
    fn send(
        &mut self,
        peer: Peer,
        header: Header,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        if matches!(self.known_route(peer), Route::Shm) {
            self.shm.send(peer, header, payload, urgency)
        } else {
            self.send_otherwise(peer, header.0[0], header.0[1], payload, urgency)
        }
    }

    #[inline]
    fn send_in_steps(
        &mut self,
        peer: Peer,
        header: Header,
        steps: Steps,
        fill: impl FnMut(usize, Sink<'_>),
    ) -> Result<(), Full> {
        if self.route(peer) == Route::Shm {
            self.shm.send_in_steps(peer, header, steps, fill)
        } else {
            self.send(peer, header, steps.assemble(fill)[..].into(), Urgency::Normal)
        }
    }

    #[inline(never)]
    fn prefers_batch(&mut self, peer: Peer) -> bool {
        on_route!(&mut, self, peer, rail => rail.prefers_batch(peer), else false)
    }

    fn send_batch(&mut self, peer: Peer, frames: &[(Header, Source<'_>)]) -> usize {
        if self.known_route(peer) == Route::Loopback {
            self.stir_loopback();
        }
        on_route!(&mut, self, peer, rail => rail.send_batch(peer, frames), else 0)
    }

    #[inline(always)]
    fn poll(&mut self) -> Option<Event<'_>> {
        if self.mixed { self.poll_mixed() } else { self.shm.poll() }
    }

    #[inline(always)]
    fn take_while(
        &mut self,
        peer: Peer,
        most: usize,
        take: impl FnMut(Header, Source<'_>) -> bool,
    ) -> usize {
        self.shm.take_while(peer, most, take)
    }

    #[inline(never)]
    fn front(&self) -> Option<Front<'_>> {
        let remote = || self.networks.iter().find_map(|it| on_network!(it, rail => rail.front()));
        self.shm.front().or_else(remote)
    }

    #[inline(always)]
    fn may_have_front(&self) -> bool {
        self.mixed || self.shm.may_have_front()
    }

    fn drain(&mut self, peer: Peer) -> Option<Event<'_>> {
        if self.known_route(peer) == Route::Loopback && !self.loopback.is_idle() {
            self.stir_loopback();
        }
        if matches!(self.known_route(peer), Route::Undecided | Route::Network(_)) {
            // Most of the dead never talked to this rank, and their cards are not worth fetching.
            let mut networks = self.networks.iter_mut();
            let event = networks.find_map(|it| on_network!(it, rail => rail.drain(peer)));
            return event.or_else(|| self.host.is_local(peer).then(|| self.shm.drain(peer))?);
        }
        on_route!(&mut, self, peer, rail => rail.drain(peer), else None)
    }

    fn close(&mut self, peer: Peer) {
        if self.known_route(peer) == Route::Loopback {
            return self.loopback.close(peer);
        }
        self.growth.iter_mut().for_each(|growth| growth.note_closed(peer));
        if self.host.is_local(peer) {
            self.shm.close(peer);
        }
        for network in &mut self.networks {
            on_network!(network, rail => rail.close(peer));
        }
    }

    fn expose(&mut self, peer: Peer, bytes: Source<'static>) -> Option<RemoteKey> {
        on_route!(&mut, self, peer, rail => rail.expose(peer, bytes), else None)
    }

    fn foresee_read(&mut self, peer: Peer, key: RemoteKey) {
        on_route!(&mut, self, peer, rail => rail.foresee_read(peer, key), else ());
    }

    fn release(&mut self, peer: Peer, key: RemoteKey) {
        on_route!(&mut, self, peer, rail => rail.release(peer, key), else ());
    }

    fn withdraw(&mut self, peer: Peer, key: RemoteKey) {
        on_route!(&mut, self, peer, rail => rail.withdraw(peer, key), else ());
    }

    fn read(
        &mut self,
        peer: Peer,
        key: RemoteKey,
        into: Sink<'static>,
        id: ReadId,
    ) -> Result<(), Declined> {
        if self.known_route(peer) == Route::Loopback {
            self.stir_loopback();
        }
        on_route!(&mut, self, peer, rail => rail.read(peer, key, into, id), else Err(Declined))
    }

    fn cancel_read(&mut self, peer: Peer, id: ReadId) {
        on_route!(&mut, self, peer, rail => rail.cancel_read(peer, id), else ());
    }

    fn allocate_window(&mut self, len: usize) -> io::Result<Allotment> {
        self.shm.allocate_window(len)
    }

    fn map_window(&mut self, peer: Peer, key: RemoteKey) -> Option<Mapping> {
        self.shm.map_window(peer, key)
    }

    fn prefers_mapping(&self, peer: Peer) -> bool {
        self.host.is_local(peer) && matches!(self.route(peer), Route::Shm | Route::Loopback)
    }

    fn open_window(&mut self, bytes: Sink<'static>) -> Option<Opening> {
        on_network!(self.networks.first_mut()?, rail => rail.open_window(bytes))
    }

    fn window_key(&mut self, window: Opening) -> Option<RemoteKey> {
        on_network!(self.networks.first_mut()?, rail => rail.window_key(window))
    }

    fn close_window(&mut self, window: Opening, is_settled: bool) {
        if let Some(network) = self.networks.first_mut() {
            on_network!(network, rail => rail.close_window(window, is_settled));
        }
    }

    fn access(
        &mut self,
        peer: Peer,
        key: RemoteKey,
        offset: u64,
        access: Access,
        id: AccessId,
    ) -> Result<(), Declined> {
        on_route!(&mut, self, peer, rail => rail.access(peer, key, offset, access, id), else Err(Declined))
    }

    fn cancel_access(&mut self, peer: Peer, id: AccessId) {
        on_route!(&mut, self, peer, rail => rail.cancel_access(peer, id), else ());
    }

    fn lost_puts(&mut self, peer: Peer) -> u64 {
        on_route!(&mut, self, peer, rail => rail.lost_puts(peer), else 0)
    }

    fn shut_out(&mut self, peer: Peer, lost: u64) {
        on_route!(&mut, self, peer, rail => rail.shut_out(peer, lost), else ());
    }

    fn reserve(&mut self, peer: Peer) -> Result<(), Scarce> {
        on_route!(&mut, self, peer, rail => rail.reserve(peer), else Ok(()))
    }

    fn roster(&mut self) -> Option<Roster> {
        self.follow_roster()
    }

    fn paths(&self, peer: Peer) -> Path {
        match self.route(peer) {
            Route::Network(paths) => paths.networks().count() as Path,
            _ => 1,
        }
    }

    fn send_by(
        &mut self,
        peer: Peer,
        path: Path,
        header: Header,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        if path == 0 {
            return self.send(peer, header, payload, urgency);
        }
        let index = self.network_of(peer, path).ok_or(Full)?;
        self.paces[index].on_traffic();
        if let Network::Tcp(tcp) = &mut self.networks[index] {
            tcp.dial_quietly(peer);
        }
        on_network!(&mut self.networks[index], rail => rail.send(peer, header, payload, urgency))
    }

    fn sever(&mut self, peer: Peer, path: Path) {
        if let Some(index) = self.network_of(peer, path) {
            self.paces[index].look_next();
            on_network!(&mut self.networks[index], rail => rail.sever(peer, 0));
        }
    }

    fn health(&mut self, peer: Peer, path: Path) -> Option<Health> {
        let index = self.network_of(peer, path)?;
        on_network!(&mut self.networks[index], rail => rail.health(peer, 0))
    }
}

impl Driven for Rails {
    fn descriptors(&self) -> Vec<RawFd> {
        let mut descriptors = self.shm.descriptors();
        for network in &self.networks {
            descriptors.extend(on_network!(network, rail => rail.descriptors()));
        }
        descriptors
    }

    fn arm(&mut self, interest: Interest) {
        self.shm.arm(interest);
        self.paces.iter_mut().for_each(Pace::look_next);
        for network in &mut self.networks {
            on_network!(network, rail => rail.arm(interest));
        }
    }

    fn service(&mut self) {
        self.shm.service();
        self.paces.iter_mut().for_each(Pace::look_next);
        for network in &mut self.networks {
            on_network!(network, rail => rail.service());
        }
    }

    fn next_service(&self) -> Option<Duration> {
        if self.shm.is_copying() || self.loopback.is_copying() {
            return Some(Duration::ZERO);
        }
        self.networks.iter().filter_map(|it| on_network!(it, rail => rail.next_service())).min()
    }

    fn unpin(&mut self) {
        for network in &mut self.networks {
            on_network!(network, rail => rail.unpin());
        }
    }

    fn is_flushed(&self) -> bool {
        self.networks.iter().all(|it| on_network!(it, rail => rail.is_flushed()))
    }

    fn counters(&self, report: &mut dyn FnMut(&'static str, u64)) {
        self.shm.counters(report);
        for network in &self.networks {
            on_network!(network, rail => rail.counters(report));
        }
    }
}
