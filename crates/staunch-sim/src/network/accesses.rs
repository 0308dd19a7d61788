//! Windows that a host's ranks map, and puts and gets that take their time.
//!
//! What is left of a put that fails, is cancelled or loses its origin is a *stray*, which lands long
//! afterwards unless its target has shut it out.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};

use staunch_core::Peer;
use staunch_core::memory::Sink;
use staunch_core::rail::{
    Access, AccessId, Allotment, Declined, Event, Mapping, Opening, RemoteKey,
};

use super::lane::Connection;
use super::{Network, is_lossless, schedule};
use crate::agenda::Happening;
use crate::coverage::Path;
use crate::world::World;

/// Where a put or a get goes.
#[derive(Clone, Copy)]
struct Aim {
    origin: Peer,
    target: Peer,
    opening: u64,
    offset: usize,
}

/// It lasts until its end has been polled, or it is cancelled.
struct Flight {
    aim: Aim,
    id: AccessId,
    generation: u64,
    /// What has yet to be moved.
    rest: Access,
    is_spoilt: bool,
}

#[derive(Default)]
pub struct Accesses {
    made: u64,
    offers: BTreeMap<u64, Weak<Mapping>>,
    openings: BTreeMap<u64, (Peer, Sink<'static>)>,
    /// A rank's keys work only in the generation that gave them.
    generations: BTreeMap<Peer, u64>,
    flights: BTreeMap<u64, Flight>,
    strays: BTreeMap<u64, (Aim, Vec<u8>)>,
    /// The last stray of each origin and target.
    lost: BTreeMap<(Peer, Peer), u64>,
}

impl Accesses {
    fn next_serial(&mut self) -> u64 {
        self.made += 1;
        self.made
    }

    pub(super) fn reach(&self, me: Peer, addresses: &Range<usize>) -> bool {
        let open = self.openings.values().filter(|it| it.0 == me).map(|it| it.1.as_source());
        let moving = self.flights.values().filter(|it| it.aim.origin == me);
        let mut all = open.chain(moving.map(|flight| flight.rest.bytes()));
        all.any(|bytes| addresses.contains(&bytes.as_ptr().addr()))
    }

    pub(super) fn involve(&self, me: Peer, peer: Peer) -> bool {
        self.flights.values().any(|it| (it.aim.origin, it.aim.target) == (me, peer))
    }

    pub(super) fn allocate(&mut self, len: usize) -> Allotment {
        let words: Arc<Vec<_>> = Arc::new((0..len / 8 + 1).map(|_| AtomicU64::new(0)).collect());
        // SAFETY: atomics may be written through any pointer, and the mapping keeps them.
        let mapping =
            unsafe { Mapping::new(Sink::from_raw(words.as_ptr() as *mut u8, len), words) };
        let (serial, offer) = (self.next_serial(), Arc::new(mapping.clone()));
        self.offers.insert(serial, Arc::downgrade(&offer));
        Allotment { mapping, key: RemoteKey([serial, 0, 0, 0]), offer: Box::new(offer) }
    }

    pub(super) fn map(&self, key: RemoteKey) -> Option<Mapping> {
        Some(Mapping::clone(&*self.offers[&key.0[0]].upgrade()?))
    }

    pub(super) fn open(&mut self, owner: Peer, bytes: Sink<'static>) -> Opening {
        assert!(!bytes.is_empty(), "rank {owner} opened no memory");
        let serial = self.next_serial();
        self.openings.insert(serial, (owner, bytes));
        Opening(serial)
    }

    pub(super) fn key(&self, Opening(opening): Opening) -> RemoteKey {
        let (owner, bytes) = self.openings[&opening];
        RemoteKey([opening, owner.into(), bytes.len() as u64, self.generation(owner)])
    }

    fn generation(&self, owner: Peer) -> u64 {
        self.generations.get(&owner).copied().unwrap_or(0)
    }

    pub(super) fn close(&mut self, world: &World, Opening(opening): Opening, is_settled: bool) {
        let (owner, _) = self.openings.remove(&opening).expect("it is open");
        let flights = self.flights.values().map(|flight| flight.aim);
        let mut aims = flights.chain(self.strays.values().map(|stray| stray.0));
        let is_wrong =
            is_settled && world.is_running(owner) && aims.any(|it| it.opening == opening);
        assert!(!is_wrong, "rank {owner} took a window for settled that is still being accessed");
        if !is_settled {
            self.outdate(world, owner);
        }
    }

    fn outdate(&mut self, world: &World, owner: Peer) {
        if world.scenario.windows.as_ref().is_some_and(|plan| plan.outdates_keys) {
            *self.generations.entry(owner).or_default() += 1;
        }
    }

    pub(super) fn lost_puts(&self, origin: Peer, target: Peer) -> u64 {
        self.lost.get(&(origin, target)).copied().unwrap_or(0)
    }

    pub(super) fn shut_out(&mut self, world: &World, (origin, target): (Peer, Peer), lost: u64) {
        let is_theirs = |aim: Aim| (aim.origin, aim.target) == (origin, target);
        if self.strays.extract_if(..=lost, |_, stray| is_theirs(stray.0)).count() > 0 {
            world.cover(Path::StrayShutOut);
            self.outdate(world, target);
        }
    }

    pub(super) fn spoil(&mut self, origin: Peer, target: Peer) {
        let is_theirs = |it: &&mut Flight| (it.aim.origin, it.aim.target) == (origin, target);
        self.flights.values_mut().filter(is_theirs).for_each(|flight| flight.is_spoilt = true);
    }

    /// Says whether there was such an access.
    pub(super) fn end(&mut self, world: &World, origin: Peer, id: AccessId) -> bool {
        self.end_all(world, |flight| (flight.aim.origin, flight.id) == (origin, id))
    }

    pub(super) fn on_death(&mut self, world: &World, victim: Peer) {
        self.end_all(world, |flight| flight.aim.origin == victim);
    }

    fn end_all(&mut self, world: &World, is_ended: impl Fn(&Flight) -> bool) -> bool {
        let ended: Vec<_> = self.flights.extract_if(.., |_, flight| is_ended(flight)).collect();
        for &(_, Flight { aim, rest, .. }) in &ended {
            if matches!(rest, Access::Put(rest) if !rest.is_empty()) {
                let serial = self.next_serial();
                self.strays.insert(serial, (aim, rest.bytes().to_vec()));
                self.lost.insert((aim.origin, aim.target), serial);
                let delay = world.dice.pick(&[1, 10, 100]) * world.latency();
                schedule(world, delay, Happening::Stray { serial });
            }
        }
        !ended.is_empty()
    }

    pub(super) fn land_stray(&mut self, world: &World, serial: u64) {
        if let Some((aim, bytes)) = self.strays.remove(&serial)
            && let Some((_, memory)) = self.openings.get(&aim.opening)
        {
            world.cover(Path::StrayPut);
            world.trace(aim.target, format_args!("  a stray put of {} lands", aim.origin));
            memory.part(aim.offset, bytes.len()).fill_from(bytes[..].into());
        }
    }
}

impl Network {
    pub(super) fn start_access(
        &mut self,
        world: &World,
        (origin, target): (Peer, Peer),
        (key, offset): (RemoteKey, u64),
        rest: Access,
        id: AccessId,
    ) -> Result<(), Declined> {
        let ([opening, owner, len, generation], wanted) = (key.0, rest.bytes().len() as u64);
        assert!(
            owner == target.into() && wanted > 0 && offset + wanted <= len,
            "rank {origin} accesses {wanted} bytes of rank {target} at {offset} with {key:?}"
        );
        let trouble_chance = world.scenario.network.read_trouble_chance;
        let is_up = self.lane(origin, target).connection == Connection::Up;
        if !(is_up || is_lossless(world, origin, target))
            || !world.is_running(origin)
            || world.dice.chance(trouble_chance)
        {
            return Err(Declined);
        }
        let accesses = &mut self.transfers.accesses;
        let (serial, aim) =
            (accesses.next_serial(), Aim { origin, target, opening, offset: offset as usize });
        let is_spoilt = world.dice.chance(trouble_chance);
        accesses.flights.insert(serial, Flight { aim, id, generation, rest, is_spoilt });
        schedule(world, world.latency(), Happening::AccessPiece { serial });
        Ok(())
    }

    pub(super) fn access_piece(&mut self, world: &World, serial: u64) {
        let accesses = &mut self.transfers.accesses;
        let Some(aim) = accesses.flights.get(&serial).map(|flight| flight.aim) else { return };
        let generation = accesses.generation(aim.target);
        let flight = accesses.flights.get_mut(&serial).expect("it was there");
        let piece = flight.rest.part(0, 1 + world.dice.below(2 * flight.rest.bytes().len()));
        let len = piece.bytes().len();
        let memory = accesses.openings.get(&aim.opening).map(|it| it.1.part(aim.offset, len));
        let is_sound = !flight.is_spoilt && flight.generation == generation;
        let memory = memory.filter(|_| is_sound && world.is_running(aim.target));
        match (piece, memory) {
            (Access::Put(from), Some(memory)) => memory.fill_from(from),
            (Access::Get(into), Some(memory)) => into.fill_from(memory.as_source()),
            (Access::Get(into), None) => into.fill_from(vec![0xee; len][..].into()),
            (Access::Put(_), None) => {}
        }
        let whole = memory.is_some();
        if whole {
            flight.rest = flight.rest.part(len, usize::MAX);
            flight.aim.offset += len;
            if !flight.rest.bytes().is_empty() {
                return schedule(world, world.latency(), Happening::AccessPiece { serial });
            }
        }
        world.cover(if whole { Path::WholeAccess } else { Path::FailedAccess });
        let id = flight.id;
        self.notify(world, aim.origin, Event::Access { id, whole });
    }
}
