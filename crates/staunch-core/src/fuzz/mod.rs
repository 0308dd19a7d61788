//! A fuzz target: a few engines do real work, while the input changes and forges their frames.
//!
//! A peer that lies can spoil results and stall calls. It must not cause a panic, an access out of
//! bounds, an allocation of its choosing or an endless turn.

mod member;
mod post;

use std::time::Duration;

use staunch_tamper::Input;

use self::member::{Call, Member};
use self::post::{Office, Post};
use crate::{Config, Engine, Hosts, Partition, Peer, Tuning};

/// The last is a spare.
const SIZE: Peer = 4;
const WORLD: Peer = SIZE - 1;
const DEADLINE: Duration = Duration::from_millis(320);

/// Plays one input.
pub fn run(bytes: &[u8]) {
    let mut input = Input(bytes);
    let mut job = Job::new(input.byte());
    while !input.is_spent() {
        job.make_move(&mut input);
    }
    job.settle();
}

struct Job {
    members: Vec<Member>,
    office: Office,
    /// Each member of the world makes these in turn.
    calls: Vec<Call>,
    now: Duration,
}

impl Job {
    fn new(traits: u8) -> Self {
        let has = |bit: u8| traits >> bit & 1 == 1;
        let office = Office::new(has(0), has(1));
        let small = Tuning {
            credit_bytes: 1024,
            replay_bytes: 2048,
            slice_bytes: 128,
            piece_bytes: 96,
            cached_bytes: 512,
            ..Tuning::for_job(SIZE)
        };
        let member = |me| {
            let config = Config {
                world: 0..WORLD,
                spares: WORLD..SIZE,
                spread_deaths: true,
                hosts: if has(0) { Hosts::from_labels(vec![0, 0, 1, 2]) } else { Hosts::ONE },
                deadline: Some(DEADLINE),
                partition: if has(2) { Partition::Both } else { Partition::Majority },
                fail_atomic: has(3),
                notices: has(4),
                tuning: if has(5) { small } else { Tuning::for_job(SIZE) },
                ..Config::new(me, SIZE)
            };
            Member::new(me, Engine::new(config, Post::new(me, office.clone())))
        };
        let members = (0..SIZE).map(member).collect();
        Self { members, office, calls: Vec::new(), now: Duration::ZERO }
    }

    fn make_move(&mut self, input: &mut Input<'_>) {
        let (choice, one) = (input.below(32), input.below(SIZE as usize) as Peer);
        match choice {
            0..8 => {
                self.calls.push(Call::choose(input));
                self.take_turns();
            }
            8..12 => _ = self.take_turns(),
            12..15 => self.settle(),
            15..17 => _ = self.members[one as usize].take_turn(&self.calls),
            17..23 => self.office.tamper_with_next(one, input),
            23..27 => self.office.forge(one, input),
            27..30 => {
                for _ in 0..input.pick(&[1, 1, 4, 48]) {
                    self.now += DEADLINE / 32;
                    self.members.iter_mut().for_each(|member| member.tick(self.now));
                    (0..4).for_each(|_| _ = self.take_turns());
                }
            }
            30 => self.office.cut_or_mend(one, input.below(SIZE as usize) as Peer),
            // Not everyone has proof, and some have it of a process that goes on sending.
            _ => {
                let told = input.byte();
                for (peer, member) in (0..).zip(&mut self.members) {
                    if peer != one && told >> peer & 1 == 1 {
                        member.engine.peer_failed(one);
                    }
                }
            }
        }
    }

    /// Says whether anything happened.
    fn take_turns(&mut self) -> bool {
        self.members.iter_mut().fold(false, |moved, member| member.take_turn(&self.calls) | moved)
    }

    fn settle(&mut self) {
        // A call that is still under way may have sent something in a quiet turn.
        let has_settled = (0..100_000).any(|_| !self.take_turns() && !self.take_turns());
        assert!(has_settled, "the engines keep each other busy for ever");
    }
}

#[cfg(test)]
mod tests;
