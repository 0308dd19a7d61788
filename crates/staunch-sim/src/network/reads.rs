//! Exposed memory, and reads of it that take their time.

use std::collections::BTreeMap;
use std::ops::Range;

use staunch_core::Peer;
use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{Declined, Event, ReadId, RemoteKey};

use super::accesses::Accesses;
use super::{Network, is_lossless, schedule};
use crate::agenda::Happening;
use crate::coverage::Path;
use crate::world::World;

struct Exposure {
    owner: Peer,
    reader: Peer,
    bytes: Source<'static>,
    /// A read of it has failed at the reader's end, which does not stop the owner's adapter.
    is_abandoned: bool,
}

/// It lasts until its end has been polled, or it is cancelled.
struct Read {
    owner: Peer,
    reader: Peer,
    id: ReadId,
    exposure: u64,
    into: Sink<'static>,
    fetched: usize,
    spoilt: bool,
}

#[derive(Default)]
pub struct Transfers {
    made: u64,
    exposures: BTreeMap<u64, Exposure>,
    reads: BTreeMap<u64, Read>,
    pub(super) accesses: Accesses,
}

impl Transfers {
    /// Whether a peer or an adapter can reach any of `addresses` in the memory of `me`.
    pub fn reach(&self, me: Peer, addresses: Range<usize>) -> bool {
        let exposed = self.exposures.values().filter(|it| it.owner == me).map(|it| it.bytes);
        let filling = self.reads.values().filter(|it| it.reader == me);
        let mut open = exposed.chain(filling.map(|read| read.into.as_source()));
        open.any(|bytes| addresses.contains(&bytes.as_ptr().addr()))
            || self.accesses.reach(me, &addresses)
    }

    pub(super) fn involve(&self, me: Peer, peer: Peer) -> bool {
        self.exposures.values().any(|it| (it.owner, it.reader) == (me, peer))
            || self.reads.values().any(|it| (it.reader, it.owner) == (me, peer))
            || self.accesses.involve(me, peer)
    }

    pub(super) fn expose(
        &mut self,
        owner: Peer,
        reader: Peer,
        bytes: Source<'static>,
    ) -> RemoteKey {
        self.made += 1;
        self.exposures.insert(self.made, Exposure { owner, reader, bytes, is_abandoned: false });
        RemoteKey([self.made, owner.into(), reader.into(), bytes.len() as u64])
    }

    pub(super) fn end_exposure(&mut self, owner: Peer, reader: Peer, key: RemoteKey) {
        let ends = self.exposures.remove(&key.0[0]).map(|it| (it.owner, it.reader));
        assert_eq!(ends, Some((owner, reader)), "rank {owner} ended an exposure that it lacks");
    }

    pub(super) fn is_being_read(&self, key: RemoteKey) -> bool {
        self.reads.values().any(|read| read.exposure == key.0[0]) || self.is_abandoned(key)
    }

    pub(super) fn is_abandoned(&self, key: RemoteKey) -> bool {
        self.exposures.get(&key.0[0]).is_some_and(|exposure| exposure.is_abandoned)
    }

    /// Says whether there was such a read.
    pub(super) fn end_read(&mut self, reader: Peer, id: ReadId) -> bool {
        self.reads.extract_if(.., |_, read| (read.reader, read.id) == (reader, id)).count() > 0
    }

    pub(super) fn spoil_reads(&mut self, reader: Peer, owner: Peer) {
        let reads = self.reads.values_mut().filter(|it| (it.reader, it.owner) == (reader, owner));
        reads.for_each(|read| read.spoilt = true);
    }
}

impl Network {
    pub(super) fn start_read(
        &mut self,
        world: &World,
        (reader, owner): (Peer, Peer),
        key: RemoteKey,
        into: Sink<'static>,
        id: ReadId,
    ) -> Result<(), Declined> {
        let [exposure, key_owner, key_reader, len] = key.0;
        assert!(
            (key_owner, key_reader) == (owner.into(), reader.into())
                && (1..=len).contains(&(into.len() as u64)),
            "rank {reader} reads {} bytes of rank {owner} with {key:?}",
            into.len()
        );
        let trouble_chance = world.scenario.network.read_trouble_chance;
        if world.dice.chance(trouble_chance) {
            world.cover(Path::DeclinedRead);
            return Err(Declined);
        }
        let spoilt = world.dice.chance(trouble_chance);
        self.transfers.made += 1;
        let serial = self.transfers.made;
        let read = Read { owner, reader, id, exposure, into, fetched: 0, spoilt };
        self.transfers.reads.insert(serial, read);
        schedule(world, world.latency(), Happening::ReadPiece { serial });
        Ok(())
    }

    pub(super) fn read_piece(&mut self, world: &World, serial: u64) {
        let Transfers { exposures, reads, .. } = &mut self.transfers;
        let Some(read) = reads.get_mut(&serial).filter(|it| world.is_running(it.reader)) else {
            return;
        };
        let piece = read.into.part(read.fetched, 1 + world.dice.below(2 * read.into.len()));
        let exposure = exposures.get(&read.exposure);
        let exposure = exposure.filter(|_| !read.spoilt && world.is_running(read.owner));
        match exposure {
            Some(exposure) => piece.fill_from(exposure.bytes.part(read.fetched, piece.len())),
            None => piece.fill_from(vec![0xee; piece.len()][..].into()),
        }
        read.fetched += piece.len();
        let (whole, reader, id) = (exposure.is_some(), read.reader, read.id);
        if whole && read.fetched < read.into.len() {
            return schedule(world, world.latency(), Happening::ReadPiece { serial });
        }
        if !whole && !is_lossless(world, reader, read.owner) {
            exposures.entry(read.exposure).and_modify(|exposure| exposure.is_abandoned = true);
        }
        world.cover(if whole { Path::WholeRead } else { Path::FailedRead });
        self.notify(world, reader, Event::Read { id, whole });
    }

    /// Stopping a transfer may cost the connection.
    pub(super) fn disturb(&mut self, world: &World, me: Peer, peer: Peer) {
        if !is_lossless(world, me, peer) && world.dice.chance(0.5) {
            self.break_connection(world, me, peer);
        }
    }
}
