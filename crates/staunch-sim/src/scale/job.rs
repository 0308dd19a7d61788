//! Engines in lockstep: a frame that is sent in one round arrives in the next.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use staunch_core::memory::Source;
use staunch_core::rail::{Event, Full, Header, Limits, Rail, Urgency};
use staunch_core::{Config, Engine, Hosts, Peer, Witnesses};

use super::Cost;

pub const RANKS_ON_HOST: u32 = 8;

/// Rounds in a deadline. Each is a millisecond.
pub const DEADLINE: u64 = 256;

struct Frame {
    round: u64,
    from: Peer,
    header: Header,
    payload: Vec<u8>,
}

#[derive(Default)]
struct Port {
    inbox: VecDeque<Frame>,
    sent: u64,
    received: u64,
}

struct Post {
    round: u64,
    ports: Vec<Port>,
}

pub struct LockstepRail {
    post: Rc<RefCell<Post>>,
    me: Peer,
    payload: Vec<u8>,
}

// SAFETY: a payload is kept until the next event, a send copies, and no memory is exposed.
unsafe impl Rail for LockstepRail {
    fn limits(&self, peer: Peer) -> Limits {
        // Short frames, so that one that grew with the job would count as many.
        let lossless = peer / RANKS_ON_HOST == self.me / RANKS_ON_HOST;
        Limits { max_payload: Limits::MIN_PAYLOAD, eager: Limits::MIN_PAYLOAD, lossless }
    }

    fn send(&mut self, to: Peer, header: Header, data: Source<'_>, _: Urgency) -> Result<(), Full> {
        let Post { round, ports } = &mut *self.post.borrow_mut();
        ports[self.me as usize].sent += 1;
        let frame = Frame { round: *round, from: self.me, header, payload: data.to_vec() };
        ports[to as usize].inbox.push_back(frame);
        Ok(())
    }

    fn poll(&mut self) -> Option<Event<'_>> {
        let Post { round, ports } = &mut *self.post.borrow_mut();
        let port = &mut ports[self.me as usize];
        let frame = port.inbox.pop_front_if(|frame| frame.round < *round)?;
        port.received += 1;
        self.payload = frame.payload;
        let payload = self.payload[..].into();
        Some(Event::Frame { peer: frame.from, header: frame.header, payload })
    }

    /// A victim's last frames are lost, as they can be on a network.
    fn drain(&mut self, _: Peer) -> Option<Event<'_>> {
        None
    }

    fn close(&mut self, _: Peer) {}
}

/// The witnesses of a host that has lost power.
struct Mute;

impl Witnesses for Mute {
    fn subscribe(&mut self, _: Peer) {}
    fn inquire(&mut self, _: Peer, _: bool) {}
    fn kill(&mut self, _: Peer, _: i32, _: Peer) {}
    fn forget(&mut self, _: Peer) {}
    fn record_vote(&mut self, _: u32) {}
}

pub type Member = Engine<LockstepRail>;

pub struct Job {
    post: Rc<RefCell<Post>>,
    /// Absent for a rank that has stopped.
    members: Vec<Option<Member>>,
    /// Whether time passes, so that heartbeats go.
    pub has_clock: bool,
    counted_from: u64,
    /// The round in which the ranks had their result.
    ended: u64,
}

impl Job {
    pub fn new(size: u32) -> Self {
        let ports = (0..size).map(|_| Port::default()).collect();
        let post = Rc::new(RefCell::new(Post { round: 0, ports }));
        let hosts = Hosts::from_labels((0..size).map(|peer| peer / RANKS_ON_HOST).collect());
        let member = |me| {
            let config = Config {
                spread_deaths: true,
                hosts: hosts.clone(),
                deadline: Some(Duration::from_millis(DEADLINE)),
                ..Config::new(me, size)
            };
            Some(Engine::new(config, LockstepRail { post: Rc::clone(&post), me, payload: vec![] }))
        };
        let members = (0..size).map(member).collect();
        Self { post, members, has_clock: false, counted_from: 0, ended: 0 }
    }

    pub fn size(&self) -> u32 {
        self.members.len() as u32
    }

    pub fn living(&mut self) -> impl Iterator<Item = (Peer, &mut Member)> {
        (0..).zip(&mut self.members).filter_map(|(peer, member)| Some((peer, member.as_mut()?)))
    }

    /// Stops some ranks, and tells no one.
    pub fn stop(&mut self, victims: Range<Peer>) {
        victims.for_each(|victim| self.members[victim as usize] = None);
    }

    /// Stops a rank, and tells only the rank that watches it.
    pub fn kill(&mut self, victim: Peer) {
        self.stop(victim..victim + 1);
        let watcher = (victim + self.size() - 1) % self.size();
        self.members[watcher as usize].iter_mut().for_each(|it| it.peer_died(victim, None, None));
    }

    pub fn play_round(&mut self) {
        self.post.borrow_mut().round += 1;
        self.ended = self.post.borrow().round;
        let now = self.has_clock.then_some(Duration::from_millis(self.ended));
        for (_, member) in self.living() {
            while member.progress() {}
            if let Some(now) = now {
                member.tick(now, &mut Mute);
            }
        }
    }

    /// Plays until every living rank `is_done`, and on until the frames that follow have arrived.
    pub fn play_until(&mut self, is_done: impl Fn(Peer, &Member) -> bool) {
        let give_up = self.ended + 2 * DEADLINE;
        while !self.living().all(|(peer, member)| is_done(peer, member)) {
            assert!(self.ended < give_up, "a job of {} ranks hangs", self.size());
            self.play_round();
        }
        let ended = self.ended;
        self.has_clock = false;
        while self.has_mail() {
            assert!(self.ended < give_up, "a job of {} ranks never falls quiet", self.size());
            self.play_round();
        }
        self.ended = ended;
    }

    fn has_mail(&self) -> bool {
        let post = self.post.borrow();
        post.ports
            .iter()
            .zip(&self.members)
            .any(|(port, it)| it.is_some() && !port.inbox.is_empty())
    }

    /// Leaves out of the cost all that has happened so far.
    pub fn start_counting(&mut self) {
        let post = &mut *self.post.borrow_mut();
        post.ports.iter_mut().for_each(|port| (port.sent, port.received) = (0, 0));
        self.counted_from = post.round;
    }

    pub fn cost(&self) -> Cost {
        let ports = &self.post.borrow().ports;
        Cost {
            rounds: self.ended - self.counted_from,
            mean: ports.iter().map(|port| port.sent).sum::<u64>() as f64 / f64::from(self.size()),
            busiest: ports.iter().map(|port| port.sent + port.received).max().unwrap_or(0),
        }
    }
}
