//! The loop that gives ranks their turns, and the checks that hold in every run.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeSet;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use staunch_core::{
    CommId, Condition, Config, Engine, Fault, Hosts, Notice, Notify, Partition, Peer, Tuning,
};

use super::Tally;
use super::cluster::{Cluster, DEADLINE, Life, Witnessing};
use super::program::Program;
use super::rail::ClusterRail;
use super::witness::Enquirer;
use crate::dice::Dice;

type Work = Pin<Box<dyn Future<Output = Result<(), Fault>>>>;

struct Member {
    program: Rc<Program>,
    /// Absent once it has been excluded.
    work: Option<Work>,
    enquirer: Enquirer,
    /// When it ends itself, for being excluded or aborted.
    exit_at: Option<u64>,
    failures_seen: usize,
    /// What it has been told of the network, and whether that was of a repair.
    told: Vec<(Condition, bool)>,
}

pub struct Job {
    cluster: Rc<RefCell<Cluster>>,
    members: Vec<Member>,
    pub partition: Partition,
    /// Pairs of which the first took the second for dead while it was still at work.
    given_up: BTreeSet<(Peer, Peer)>,
}

impl Job {
    pub fn draw(seed: u64, tracing: bool) -> Self {
        let dice = Dice::new(seed);
        let size = if dice.chance(0.03) { dice.within(9..=32) } else { dice.within(2..=8) };
        let (count, layout) = (dice.within(1..=size.min(9)), dice.below(3));
        let host = |peer| [peer * count / size, peer % count, dice.within(0..count)][layout];
        let hosts = (0..size).map(host).collect();
        let witnessing = dice.pick(&[Witnessing::Nobody, Witnessing::Guards, Witnessing::Launcher]);
        let partition = if dice.chance(0.15) { Partition::Both } else { Partition::Majority };
        let pause = dice.pick(&[1, 8, 40]);
        let paths = dice.pick(&[1, 1, 2]);
        let cluster = Cluster { paths, ..Cluster::new(dice, hosts, witnessing, tracing) };
        cluster.trace(format_args!("hosts {:?}, {witnessing:?}, {partition:?}", cluster.hosts));
        Self::new(cluster, partition, pause)
    }

    /// A job whose ranks never call the library.
    #[cfg(test)]
    pub fn idle(cluster: Cluster) -> Self {
        let mut job = Self::new(cluster, Partition::Majority, 0);
        job.members.iter_mut().for_each(|member| member.work = None);
        job
    }

    fn new(cluster: Cluster, partition: Partition, pause: u32) -> Self {
        let (hosts, size) = (Hosts::from_labels(cluster.hosts.clone()), cluster.peers().end);
        let cluster = Rc::new(RefCell::new(cluster));
        let member = |me| {
            let config = Config {
                spread_deaths: !hosts.is_one(),
                hosts: hosts.clone(),
                deadline: Some(Duration::from_millis(DEADLINE)),
                partition,
                notices: true,
                tuning: Tuning { replay_bytes: 2048, ..Tuning::for_job(size) },
                ..Config::new(me, size)
            };
            let mut engine = Engine::new(config, ClusterRail::new(Rc::clone(&cluster), me));
            let of_partitions = Notify::PARTITION_EARLY | Notify::PARTITION_REPAIR_ALL;
            engine.set_notify(CommId::WORLD, of_partitions | Notify::LINK_REPAIR_DESIGNATED, true);
            let engine = engine.into();
            let (must_end, history) = (Cell::new(false), RefCell::default());
            let program = Rc::new(Program { engine, pause, must_end, history });
            let work = Some(Box::pin(Rc::clone(&program).run()) as _);
            Member {
                program,
                work,
                enquirer: Enquirer::new(Rc::clone(&cluster), me),
                exit_at: None,
                failures_seen: 0,
                told: Vec::new(),
            }
        };
        Self {
            members: (0..size).map(member).collect(),
            cluster,
            partition,
            given_up: BTreeSet::new(),
        }
    }

    pub fn cluster(&self) -> RefMut<'_, Cluster> {
        self.cluster.borrow_mut()
    }

    pub fn engine(&self, peer: Peer) -> RefMut<'_, Engine<ClusterRail>> {
        self.members[peer as usize].program.engine.borrow_mut()
    }

    /// The ranks that exist and have not been excluded.
    pub fn active(&self) -> Vec<Peer> {
        let peers = self.cluster().peers();
        peers
            .filter(|&peer| self.cluster().exists(peer) && !self.engine(peer).is_excluded())
            .collect()
    }

    /// What a rank has been told of the network since this was last asked.
    pub fn take_told(&mut self, peer: Peer) -> Vec<(Condition, bool)> {
        std::mem::take(&mut self.members[peer as usize].told)
    }

    pub fn stages(&self, peer: Peer) -> usize {
        self.members[peer as usize].program.history.borrow().len()
    }

    pub fn run_for(&mut self, steps: u64) {
        (0..steps).for_each(|_| self.step());
    }

    /// Runs until `done`, for at most `steps`, and says whether it held.
    pub fn run_until(&mut self, steps: u64, done: impl Fn(&Self) -> bool) -> bool {
        (0..steps).any(|_| {
            self.step();
            done(self)
        })
    }

    fn step(&mut self) {
        let order = {
            let mut cluster = self.cluster();
            cluster.now += 1;
            let on_time = cluster.peers().filter(|_| cluster.dice.chance(0.9));
            cluster.dice.shuffled(on_time)
        };
        for peer in order {
            if self.cluster().life(peer) == Life::Running {
                self.take_turn(peer);
                if self.partition == Partition::Majority {
                    self.check_one_side(peer);
                }
            }
        }
    }

    /// Does what the keeper does, and then lets the program run.
    fn take_turn(&mut self, me: Peer) {
        let (cluster, member) = (&self.cluster, &mut self.members[me as usize]);
        let now = cluster.borrow().now;
        cluster.borrow_mut().pulses[me as usize] = now;
        let mut engine = member.program.engine.borrow_mut();
        for (peer, life) in member.enquirer.news() {
            let last_vote = cluster.borrow().last_votes[peer as usize];
            match life {
                Life::Dead { abort } => engine.peer_died(peer, last_vote, abort),
                Life::Finalized => engine.peer_finalized(peer, last_vote),
                _ => engine.peer_is_held(peer),
            }
        }
        engine.catch_up();
        engine.tick(Duration::from_millis(now), &mut member.enquirer);
        while let Some(notice) = engine.next_notice() {
            cluster.borrow().trace(format_args!("rank {me}: {notice:?}"));
            if let Notice::Network { comm: CommId::WORLD, condition, is_over } = notice {
                member.told.push((condition, is_over));
            }
        }
        let (abort, is_excluded) = (engine.abort_code(me), engine.is_excluded());
        let may_abort = abort.is_some() && !engine.owes_frames();
        drop(engine);

        let context = &mut Context::from_waker(Waker::noop());
        let ending = member.work.as_mut().map(|work| work.as_mut().poll(context));
        let mut cluster = cluster.borrow_mut();
        cluster.excluded.extend(is_excluded.then_some(me));
        match ending {
            Some(Poll::Ready(Ok(()))) => cluster.set_life(me, Life::Finalized),
            Some(Poll::Ready(Err(fault))) => {
                assert!(is_excluded && fault == Fault::Excluded, "rank {me} ended with {fault:?}");
                cluster.trace(format_args!("rank {me} is excluded"));
                cluster.count("ranks excluded");
                member.work = None;
                member.exit_at.get_or_insert(now + cluster.dice.skewed(2 * DEADLINE));
            }
            _ => {}
        }
        if abort.is_some() {
            member.exit_at.get_or_insert(now + DEADLINE / 8);
        }
        if may_abort || member.exit_at.is_some_and(|time| time <= now) {
            cluster.set_life(me, Life::Dead { abort });
        }
    }

    /// Heals everything, and demands that every rank comes to an end.
    pub fn finish(mut self) -> Tally {
        let peers = self.cluster().peers();
        self.cluster().heal();
        self.cluster().latency = 2;
        peers.clone().for_each(|peer| self.cluster().set_life(peer, Life::Running));
        self.members.iter().for_each(|member| member.program.must_end.set(true));
        let has_ended = self.run_until(20 * DEADLINE, |job| job.active().is_empty());
        assert!(has_ended, "ranks {:?} never end", self.active());
        if self.partition == Partition::Majority {
            self.check_one_history();
        }
        for counters in peers.map(|peer| self.engine(peer).counters()) {
            assert_eq!(counters.malformed_frames, 0);
            for (what, count) in [
                ("votes passed", counters.votes_passed),
                ("failovers", counters.failovers),
                ("failbacks", counters.failbacks),
                ("frames relayed", counters.frames_relayed),
            ] {
                *self.cluster().tally.entry(what).or_default() += count;
            }
        }
        self.cluster().tally.clone()
    }

    /// Notes whom `me` has given up although they exist. No two ranks may do that to each other.
    fn check_one_side(&mut self, me: Peer) {
        let failed = self.engine(me).failed(CommId::WORLD).to_vec();
        let known = std::mem::replace(&mut self.members[me as usize].failures_seen, failed.len());
        for &other in &failed[known..] {
            if self.cluster().exists(other) && !self.engine(other).is_excluded() {
                self.given_up.insert((me, other));
                let is_mutual = self.given_up.contains(&(other, me));
                assert!(!is_mutual, "ranks {me} and {other} have each gone on without the other");
            }
        }
    }

    fn check_one_history(&self) {
        let peers = self.cluster().peers();
        let finalized = peers.filter(|&peer| self.cluster().life(peer) == Life::Finalized);
        let histories: Vec<_> =
            finalized.map(|it| &self.members[it as usize].program.history).collect();
        assert!(histories.windows(2).all(|two| two[0] == two[1]), "survivors' histories differ");
    }
}
