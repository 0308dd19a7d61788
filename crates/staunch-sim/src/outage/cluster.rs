//! The hosts, the links between them, and the state of each process.

use std::collections::BTreeSet;
use std::fmt::Arguments;

use staunch_core::rail::Path;
use staunch_core::{Peer, Register};

use super::Tally;
use super::inbox::Inbox;
use crate::dice::Dice;

/// Steps of the clock in a deadline. Each is a millisecond.
pub const DEADLINE: u64 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Running,
    Stopped,
    InDebugger,
    Dead { abort: Option<i32> },
    Finalized,
}

/// Who sees a host's processes from outside, besides the host's own ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Witnessing {
    Nobody,
    /// One on each host, behind the same network as its ranks.
    Guards,
    /// One that every rank reaches, whatever the network does.
    Launcher,
}

pub struct Cluster {
    pub dice: Dice,
    pub now: u64,
    pub hosts: Vec<u32>,
    pub witnessing: Witnessing,
    pub lives: Vec<Life>,
    /// When each process last had a turn.
    pub pulses: Vec<u64>,
    /// Those that have left word that they are excluded.
    pub excluded: BTreeSet<Peer>,
    /// Those that a process on their host has given up.
    pub dismissed: BTreeSet<Peer>,
    /// A witness can end a stopped process, as it cannot from another PID namespace.
    pub can_kill_stopped: bool,
    pub last_votes: Vec<Option<u32>>,
    /// Between any two hosts.
    pub paths: Path,
    /// The most steps that a frame takes between hosts.
    pub latency: u64,
    pub inboxes: Vec<Inbox>,
    /// By sender: the lanes that have broken.
    pub breaks: Vec<Vec<(Peer, Path)>>,
    /// The launcher's, in a job that may grow.
    pub register: Option<Register>,
    pub tally: Tally,
    pub tracing: bool,
}

impl Cluster {
    pub fn new(dice: Dice, hosts: Vec<u32>, witnessing: Witnessing, tracing: bool) -> Self {
        let size = hosts.len();
        Self {
            dice,
            now: 0,
            hosts,
            witnessing,
            lives: vec![Life::Running; size],
            pulses: vec![0; size],
            excluded: BTreeSet::new(),
            dismissed: BTreeSet::new(),
            can_kill_stopped: true,
            last_votes: vec![None; size],
            paths: 1,
            latency: 2,
            inboxes: (0..size).map(|_| Inbox::new(size as u32)).collect(),
            breaks: vec![Vec::new(); size],
            register: None,
            tally: Tally::new(),
            tracing,
        }
    }

    pub fn peers(&self) -> std::ops::Range<Peer> {
        0..self.hosts.len() as Peer
    }

    pub fn life(&self, peer: Peer) -> Life {
        self.lives[peer as usize]
    }

    pub fn exists(&self, peer: Peer) -> bool {
        !matches!(self.life(peer), Life::Dead { .. } | Life::Finalized)
    }

    /// Changes the state of a process that still exists.
    pub fn set_life(&mut self, peer: Peer, life: Life) {
        if self.exists(peer) {
            self.trace(format_args!("rank {peer} is {life:?}"));
            self.lives[peer as usize] = life;
        }
    }

    pub fn share_host(&self, one: Peer, other: Peer) -> bool {
        self.hosts[one as usize] == self.hosts[other as usize]
    }

    /// Whether the path has failed in either direction.
    pub fn is_cut(&self, one: Peer, other: Peer, path: Path) -> bool {
        self.inboxes[one as usize].is_cut(other, path)
            || self.inboxes[other as usize].is_cut(one, path)
    }

    /// Cuts the best `paths` in one direction. Ranks of one host are never cut off from each other.
    pub fn cut(&mut self, from: Peer, to: Peer, paths: Path) {
        if !self.share_host(from, to) {
            (0..paths).for_each(|path| self.inboxes[to as usize].cut(from, path));
        }
    }

    /// Breaks a connection, which loses the frames in it.
    pub fn reset(&mut self, from: Peer, to: Peer, path: Path) {
        if !self.share_host(from, to) && self.inboxes[to as usize].reset(from, path) {
            self.breaks[from as usize].push((to, path));
        }
    }

    /// Cuts off some of the hosts of `among`, and gives all the ranks on them. `None` if there is
    /// only one host.
    pub fn split(&mut self, among: &[Peer]) -> Option<Vec<Peer>> {
        let hosts: BTreeSet<_> = among.iter().map(|&peer| self.hosts[peer as usize]).collect();
        let mut hosts = Some(self.dice.shuffled(hosts)).filter(|hosts| hosts.len() > 1)?;
        hosts.truncate(1 + self.dice.below(hosts.len() - 1));
        let (side, rest): (Vec<_>, Vec<_>) =
            self.peers().partition(|&peer| hosts.contains(&self.hosts[peer as usize]));
        self.trace(format_args!("{side:?} are cut off"));
        for (&one, &other) in side.iter().flat_map(|one| rest.iter().map(move |it| (one, it))) {
            self.cut(one, other, self.paths);
            self.cut(other, one, self.paths);
        }
        Some(side)
    }

    pub fn heal(&mut self) {
        self.trace(format_args!("the network heals"));
        self.inboxes.iter_mut().for_each(Inbox::heal);
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn trace(&self, what: Arguments<'_>) {
        if self.tracing {
            use std::io::Write;
            _ = writeln!(std::io::stdout(), "{:>6} {what}", self.now);
        }
    }
}
