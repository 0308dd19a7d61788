//! What one rank can learn from the kernel of its own host, and from the witnesses of others.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use staunch_core::{Peer, RankSet, Witnesses};

use super::cluster::{Cluster, DEADLINE, Life, Witnessing};

pub struct Enquirer {
    cluster: Rc<RefCell<Cluster>>,
    me: Peer,
    /// Those whose end this rank will be told of.
    followed: BTreeSet<Peer>,
    kills: BTreeMap<Peer, i32>,
    answers: Vec<(Peer, Life)>,
}

impl Enquirer {
    pub fn new(cluster: Rc<RefCell<Cluster>>, me: Peer) -> Self {
        let is_neighbour = |&peer: &Peer| peer != me && cluster.borrow().share_host(me, peer);
        let followed = cluster.borrow().peers().filter(is_neighbour).collect();
        Self { cluster, me, followed, kills: BTreeMap::new(), answers: Vec::new() }
    }

    fn reaches(&self, peer: Peer) -> bool {
        let cluster = self.cluster.borrow();
        cluster.share_host(self.me, peer)
            || match cluster.witnessing {
                Witnessing::Nobody => false,
                Witnessing::Guards => {
                    (0..cluster.paths).any(|path| !cluster.is_cut(self.me, peer, path))
                }
                Witnessing::Launcher => true,
            }
    }

    /// What has come of its requests.
    pub fn news(&mut self) -> Vec<(Peer, Life)> {
        for (&peer, &code) in self.kills.iter().filter(|&(&peer, _)| self.reaches(peer)) {
            self.cluster.borrow_mut().set_life(peer, Life::Dead { abort: Some(code) });
        }
        let cluster = self.cluster.borrow();
        let is_told =
            |&peer: &Peer| !cluster.exists(peer) && self.reaches(peer) && cluster.dice.chance(0.7);
        for peer in self.followed.iter().copied().filter(is_told).collect::<Vec<_>>() {
            self.followed.remove(&peer);
            self.answers.push((peer, cluster.life(peer)));
        }
        std::mem::take(&mut self.answers)
    }
}

impl Witnesses for Enquirer {
    fn subscribe(&mut self, peer: Peer) {
        self.followed.insert(peer);
    }

    fn inquire(&mut self, peer: Peer, overdue: bool) {
        if !self.reaches(peer) {
            return;
        }
        self.followed.insert(peer);
        let mut cluster = self.cluster.borrow_mut();
        let is_silent = cluster.now - cluster.pulses[peer as usize] > DEADLINE / 2;
        match cluster.life(peer) {
            Life::InDebugger => self.answers.push((peer, Life::InDebugger)),
            Life::Stopped if overdue && is_silent && cluster.can_kill_stopped => {
                cluster.count("stopped ranks killed by their witness");
                cluster.set_life(peer, Life::Dead { abort: None });
            }
            _ => {}
        }
    }

    fn kill(&mut self, peer: Peer, code: i32, _: Peer) {
        self.kills.insert(peer, code);
    }

    fn forget(&mut self, peer: Peer) {
        self.kills.remove(&peer);
        if !self.cluster.borrow().share_host(self.me, peer) {
            self.followed.remove(&peer);
        }
    }

    fn record_vote(&mut self, count: u32) {
        let mut cluster = self.cluster.borrow_mut();
        cluster.trace(format_args!("rank {} votes against {count} ranks", self.me));
        cluster.last_votes[self.me as usize] = Some(count);
    }

    fn ratify(&mut self, admissions: u32, rejected: &RankSet) -> bool {
        let cluster = &mut *self.cluster.borrow_mut();
        let register = cluster.register.as_mut();
        let passes = register.is_none_or(|it| it.ratify(self.me, admissions, rejected));
        if !passes {
            cluster.count("votes refused by the register");
        }
        passes
    }

    fn has_pulse(&self, peer: Peer, within: Duration) -> bool {
        let cluster = self.cluster.borrow();
        cluster.share_host(self.me, peer)
            && Duration::from_millis(cluster.now - cluster.pulses[peer as usize]) < within
            && !cluster.excluded.contains(&peer)
            && !cluster.dismissed.contains(&self.me)
    }

    fn dismiss(&mut self, peer: Peer) {
        self.cluster.borrow_mut().dismissed.insert(peer);
    }
}
