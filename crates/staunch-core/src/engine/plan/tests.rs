//! The engine's plans, seen by one rank. Where there are blanks, it is the one that is left.

use super::*;
use crate::collective::Reduction;
use crate::engine::{Config, RequestId};
use crate::memory::{Sink, Source};
use crate::rail::{Event, Full, Header, Limits, Urgency};
use crate::{Outcome, Peer, Value};

/// Takes every frame, and brings none.
struct Void;

// SAFETY: it touches no memory.
unsafe impl Rail for Void {
    fn limits(&self, _: Peer) -> Limits {
        Limits { max_payload: Limits::MIN_PAYLOAD, eager: Limits::MIN_PAYLOAD, lossless: true }
    }
    fn send(&mut self, _: Peer, _: Header, _: Source<'_>, _: Urgency) -> Result<(), Full> {
        Ok(())
    }
    fn poll(&mut self) -> Option<Event<'_>> {
        None
    }
    fn drain(&mut self, _: Peer) -> Option<Event<'_>> {
        None
    }
    fn close(&mut self, _: Peer) {}
}

/// Rank 1 of three.
fn engine() -> Engine<Void> {
    Engine::new(Config::new(1, 3), Void)
}

fn blank_the_others(engine: &mut Engine<Void>) {
    let world = engine.comm_mut(CommId::WORLD);
    world.blanks = RankSet::from_iter([0, 2]);
    world.plans.clear();
}

fn outcome(engine: &mut Engine<Void>, request: RequestId) -> Outcome {
    engine.catch_up();
    engine.take(request).expect("it waits for no one")
}

fn run(engine: &mut Engine<Void>, comm: CommId, collective: &Collective) -> Outcome {
    let request = engine.start_collective(comm, collective, Source::EMPTY, Sink::EMPTY, None);
    outcome(engine, request.unwrap())
}

fn made(engine: &mut Engine<Void>, request: RequestId) -> CommId {
    match outcome(engine, request) {
        Outcome { value: Value::Communicator(comm), fault: None } => comm,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_blank_root_fails_only_its_own_collective() {
    let mut engine = engine();
    engine.peer_failed(2);
    blank_the_others(&mut engine);
    for _ in 0..2 {
        let broadcast = run(&mut engine, CommId::WORLD, &Collective::Broadcast { root: 2, len: 0 });
        assert_eq!(broadcast, Fault::ProcFailed(2).into());
        assert_eq!(run(&mut engine, CommId::WORLD, &Collective::Barrier), Outcome::DONE);
    }
}

#[test]
fn a_plan_that_was_out_on_loan_does_not_outlast_its_blanks() {
    let mut engine = engine();
    let stale = engine.plan(CommId::WORLD, &Collective::Barrier, Lengths::default()).unwrap();
    blank_the_others(&mut engine);
    engine.keep_plan(CommId::WORLD, stale);
    assert_eq!(run(&mut engine, CommId::WORLD, &Collective::Barrier), Outcome::DONE);
}

#[test]
fn a_duplicate_keeps_the_blanks_and_a_split_drops_them() {
    let mut engine = engine();
    [2, 0].into_iter().for_each(|peer| engine.peer_failed(peer));
    blank_the_others(&mut engine);

    let request = engine.start_duplicate(CommId::WORLD);
    let duplicate = made(&mut engine, request);
    assert_eq!((engine.rank(duplicate), engine.group(duplicate).size()), (1, 3));
    assert_eq!(engine.comm(duplicate).unacknowledged_sender(), None);
    assert_eq!(run(&mut engine, duplicate, &Collective::Barrier), Outcome::DONE);

    let request = engine.start_split(duplicate, Some(0), 0);
    let part = made(&mut engine, request);
    assert!(engine.group(part).peers().eq([1]));
}

#[test]
fn lengths_that_the_buffers_lack_are_refused_before_any_step_is_planned() {
    let (most, in_place) = (isize::MAX as usize, true);
    let counts = vec![1, most - 1, 0];
    // The first would need more scratch than an address can count, and the second steps without end.
    for collective in [
        Collective::ReduceScatterv { counts, element: 1, commutative: false, in_place },
        Collective::Allreduce {
            reduction: Reduction { count: most, element: 1, commutative: true },
            in_place,
        },
    ] {
        let started =
            engine().start_collective(CommId::WORLD, &collective, Source::EMPTY, Sink::EMPTY, None);
        assert_eq!(started, Err(Invalid::ShortBuffer { name: "receive", needed: most, len: 0 }));
    }
}
