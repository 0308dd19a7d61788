//! A network that does the worst that the `Rail` contract allows, and holds the engine to its side.
//!
//! A lossless one is like shared memory: all that a rank sent arrives, even after its death. The
//! other kind is like verbs: it dials, breaks, and loses the last frames of a broken connection.

mod accesses;
mod lane;
mod rail;
mod reads;

use std::collections::VecDeque;

pub use rail::SimulatedRail;
use staunch_core::Peer;
use staunch_core::memory::Source;
use staunch_core::rail::{Event, Full, Header, Urgency};

use crate::agenda::{Due, Happening, Time};
use crate::coverage::Path;
use crate::dice::mix;
use crate::scenario::Scenario;
use crate::world::World;
use lane::{Connection, Frame, Lane};
use reads::Transfers;

pub struct Network {
    /// By sender, then by receiver.
    lanes: Vec<Vec<Lane>>,
    ports: Vec<Port>,
    pub transfers: Transfers,
    breaks_left: u32,
}

/// What waits for one rank's next poll.
#[derive(Default)]
struct Port {
    /// The peers from which frames have arrived.
    senders: Vec<Peer>,
    /// Breaks, and the ends of reads.
    notices: VecDeque<Event<'static>>,
}

fn schedule(world: &World, delay: Time, happening: Happening) {
    world.schedule(delay, Due::Network(happening));
}

fn is_lossless(world: &World, from: Peer, to: Peer) -> bool {
    world.scenario.network.limits.lossless || from == to
}

impl Network {
    pub fn new(scenario: &Scenario) -> Self {
        let ranks = || 0..scenario.capacity();
        Self {
            lanes: ranks().map(|_| ranks().map(|_| Lane::default()).collect()).collect(),
            ports: ranks().map(|_| Port::default()).collect(),
            transfers: Transfers::default(),
            breaks_left: scenario.network.breaks,
        }
    }

    pub fn happen(&mut self, world: &World, happening: Happening) {
        match happening {
            Happening::Arrival { from, to } => self.land(world, from, to, world.now()),
            Happening::Connection { from, to } if world.is_running(to) => {
                self.lane(from, to).connection = Connection::Up;
                world.wake(from, Urgency::Normal);
            }
            Happening::Connection { .. } => {}
            Happening::Break { from, to } => self.break_connection(world, from, to),
            Happening::BreakNotice { from, to } => {
                self.notify(world, from, Event::Broken { peer: to });
            }
            Happening::ReadPiece { serial } => self.read_piece(world, serial),
            Happening::AccessPiece { serial } => self.access_piece(world, serial),
            Happening::Stray { serial } => self.transfers.accesses.land_stray(world, serial),
        }
    }

    pub fn on_death(&mut self, world: &World, victim: Peer) {
        self.transfers.accesses.on_death(world, victim);
        for peer in world.running().filter(|&peer| !is_lossless(world, victim, peer)) {
            self.break_connection(world, victim, peer);
        }
    }

    fn lane(&mut self, from: Peer, to: Peer) -> &mut Lane {
        &mut self.lanes[from as usize][to as usize]
    }

    fn send(
        &mut self,
        world: &World,
        (from, to): (Peer, Peer),
        header: Header,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        let (plan, lossless) = (&world.scenario.network, is_lossless(world, from, to));
        let lane = self.lane(from, to);
        match lane.connection {
            _ if lossless => {}
            Connection::Up => {}
            Connection::Idle => {
                lane.connection = Connection::Dialling;
                schedule(world, 3 * world.latency(), Happening::Connection { from, to });
                return Err(Full);
            }
            Connection::Broken { swallows: true } => return Ok(()),
            Connection::Broken { .. } | Connection::Dialling => return Err(Full),
        }
        if lane.load() >= plan.room {
            world.cover(Path::Full);
            lane.wants_room = true;
            return Err(Full);
        }
        world.cover(Path::Frame);
        world.trace(from, format_args!("  to {to}: {header}, {} bytes", payload.len()));
        let words = [world.now(), from.into(), to.into(), header.0[0], header.0[1]];
        world.fingerprint.update(|hash| words.into_iter().fold(hash, mix));
        let frame = Frame { header, payload: payload.to_vec(), urgency };
        if from == to {
            lane.launch(frame, world.now());
            self.land(world, from, to, world.now());
            return Ok(());
        }
        let due = lane.launch(frame, world.now() + world.latency());
        schedule(world, due - world.now(), Happening::Arrival { from, to });
        if !lossless && self.breaks_left > 0 && world.dice.chance(plan.break_chance) {
            self.breaks_left -= 1;
            schedule(world, world.latency(), Happening::Break { from, to });
        }
        Ok(())
    }

    /// Lets the frames that are due by `time` arrive.
    fn land(&mut self, world: &World, from: Peer, to: Peer, time: Time) {
        let Some(urgency) = self.lane(from, to).land(time) else { return };
        let senders = &mut self.ports[to as usize].senders;
        if !senders.contains(&from) {
            senders.push(from);
        }
        world.wake(to, urgency);
    }

    fn take_frame(&mut self, world: &World, from: Peer, to: Peer) -> Option<Frame> {
        let lane = self.lane(from, to);
        let frame = lane.arrived.pop_front()?;
        if std::mem::take(&mut lane.wants_room) {
            world.wake(from, Urgency::Normal);
        }
        if lane.arrived.is_empty() {
            self.ports[to as usize].senders.retain(|&peer| peer != from);
        }
        world.trace(to, format_args!("  from {from}: {}", frame.header));
        Some(frame)
    }

    fn notify(&mut self, world: &World, peer: Peer, notice: Event<'static>) {
        self.ports[peer as usize].notices.push_back(notice);
        world.wake(peer, Urgency::Normal);
    }

    fn take_notice(&mut self, world: &World, me: Peer) -> Option<Event<'static>> {
        loop {
            let notice = self.ports[me as usize].notices.pop_front()?;
            match notice {
                Event::Broken { peer } if self.lane(peer, me).closed => continue,
                Event::Broken { peer } => self.lane(me, peer).connection = Connection::Idle,
                Event::Read { id, .. } if !self.transfers.end_read(me, id) => continue,
                Event::Access { id, .. } => _ = self.transfers.accesses.end(world, me, id),
                _ => {}
            }
            world.trace(me, format_args!("  {notice:?}"));
            return Some(notice);
        }
    }

    /// The other end may never notice, but then it loses nothing.
    fn break_connection(&mut self, world: &World, from: Peer, to: Peer) {
        self.break_lane(world, from, to);
        if world.dice.chance(0.5) {
            self.break_lane(world, to, from);
        }
    }

    fn break_lane(&mut self, world: &World, from: Peer, to: Peer) {
        let lane = self.lane(from, to);
        if lane.connection != Connection::Up {
            return;
        }
        let lag = world.dice.pick(&[0, 10]) * world.latency();
        for due in lane.sever(&world.dice, lag) {
            schedule(world, due - world.now(), Happening::Arrival { from, to });
        }
        schedule(world, world.latency(), Happening::BreakNotice { from, to });
        world.wake(from, Urgency::Normal);
        self.transfers.spoil_reads(from, to);
        self.transfers.accesses.spoil(from, to);
    }
}
