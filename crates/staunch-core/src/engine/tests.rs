//! Counters near their ends, and work that must not grow with the square of the objects.

#[expect(dead_code, reason = "the other tests use the rest")]
#[path = "../../tests/repair/job.rs"]
mod job;

use job::{Job, Mail, made};

use super::communicator::SERIES;
use super::{CommId, Engine, RequestId, Series};
use crate::collective::Collective;
use crate::memory::{Sink, Source};
use crate::wire::Context;
use crate::{Fault, Outcome};

const WORLD: CommId = CommId::WORLD;
const MANY: usize = 1000;

/// Twice what the directory allows before it makes its copy.
fn has_searched_little(engine: &Engine<Mail>) -> bool {
    engine.directory.looks <= 64 * engine.requests.capacity()
}

fn barrier(engine: &mut Engine<Mail>, comm: CommId) -> RequestId {
    engine.start_collective(comm, &Collective::Barrier, Source::EMPTY, Sink::EMPTY, None).unwrap()
}

fn duplicates(job: &mut Job) -> Vec<CommId> {
    (0..MANY).map(|_| made(job.all(|it| it.start_duplicate(WORLD)))).collect()
}

fn all_end_with(engine: &mut Engine<Mail>, requests: Vec<RequestId>, fault: Fault) {
    for request in requests {
        assert_eq!(engine.take(request), Some(fault.into()));
    }
}

#[test]
fn revokes_find_their_requests_without_a_search_for_each() {
    let mut job = Job::new(2);
    let comms = duplicates(&mut job);
    let engine = &mut job.0[0];
    let post =
        |engine: &mut Engine<Mail>, comm| engine.start_receive(comm, None, None, Sink::EMPTY);
    let bystander = post(engine, WORLD);
    let mut requests: Vec<_> = comms.iter().map(|&comm| post(engine, comm)).collect();
    requests.extend(comms.iter().map(|&comm| barrier(engine, comm)));
    comms[1..].iter().for_each(|&comm| engine.revoke(comm));
    // This one is not in the directory.
    requests.push(post(engine, comms[0]));
    engine.revoke(comms[0]);
    job.settle();

    let engine = &mut job.0[0];
    all_end_with(engine, requests, Fault::Revoked);
    assert!(!engine.is_done(bystander) && has_searched_little(engine));
}

#[test]
fn a_revoke_finds_a_new_request_among_many_old_ones() {
    let mut job = Job::new(1);
    let comms = duplicates(&mut job);
    let engine = &mut job.0[0];
    (0..MANY).for_each(|_| _ = engine.start_receive(WORLD, None, None, Sink::EMPTY));
    for comm in comms {
        let request = engine.start_receive(comm, None, None, Sink::EMPTY);
        engine.revoke(comm);
        all_end_with(engine, vec![request], Fault::Revoked);
    }
    assert!(has_searched_little(engine));
}

#[test]
fn a_death_aborts_many_collectives_at_once_in_whatever_order_they_lie() {
    let mut job = Job::new(2);
    let engine = &mut job.0[0];
    // Slots are used again from the last that was freed.
    let held: Vec<_> =
        (0..2 * MANY).map(|_| engine.start_receive(WORLD, None, None, Sink::EMPTY)).collect();
    for request in held {
        engine.cancel(request);
        engine.take(request).unwrap();
    }
    let requests = (0..MANY).map(|_| barrier(engine, WORLD)).collect();
    let victim = job.kill_last();
    let engine = &mut job.0[0];
    engine.advance_runs();
    assert!(engine.ready_runs.len() <= 2 * MANY && has_searched_little(engine));
    all_end_with(engine, requests, Fault::ProcFailed(victim));
}

#[test]
fn only_a_new_wait_has_a_stalled_caller_search_the_requests_again() {
    let mut job = Job::new(2);
    let engine = &mut job.0[0];
    let stranded = barrier(engine, WORLD);
    engine.start_agree(WORLD, 1);
    assert!(engine.has_new_waits);
    engine.outlooks([stranded]);
    let receive = engine.start_receive(WORLD, None, None, Sink::EMPTY);
    job.0[1].start_send(WORLD, 0, 0, Source::EMPTY, super::SendMode::Synchronous);
    job.settle();
    assert!(job.0[0].is_done(receive) && !job.0[0].has_new_waits);
}

#[test]
fn a_frame_that_is_early_is_parked_once() {
    let mut job = Job::new(2);
    let mut begin = || job.0.iter_mut().map(Engine::begin_creation).max().unwrap();
    let names: Vec<_> = (0..MANY).map(|_| begin()).collect();
    let end = |engine: &mut Engine<Mail>, name| {
        made(engine.end_creation(WORLD, Some((name, engine.group(WORLD).clone().into()))))
    };
    for &name in &names {
        let comm = end(&mut job.0[0], name);
        job.0[0].start_send(comm, 1, 7, Source::EMPTY, super::SendMode::Standard);
    }
    job.settle();
    let engine = &mut job.0[1];
    for &name in &names {
        let comm = end(engine, name);
        assert_eq!(engine.probe(comm, Some(0), None).unwrap().map(|it| it.tag), Some(7));
    }
    assert_eq!(engine.parking.arrivals, MANY as u64);
}

#[test]
fn a_parked_watch_for_a_failed_creation_does_not_wait_for_other_creations() {
    let mut job = Job::new(2);
    let name = job.0.iter_mut().map(Engine::begin_creation).max().unwrap();
    job.0[1].begin_creation();
    let members = job.0[0].group(WORLD).clone();
    let comm = made(job.0[0].end_creation(WORLD, Some((name, members.into()))));
    job.0[0].watch(comm, 1);
    job.settle();
    assert!(!job.0[0].has_left(comm, 1));

    let origin = job.0[0].comm(comm).origin;
    job.0[1].record_failed_creation(origin);
    job.0[1].close_creation();
    job.settle();
    assert!(job.0[0].has_left(comm, 1));
}

#[test]
fn a_creation_that_never_began_leaves_no_record() {
    let mut job = Job::new(2);
    job.0.iter_mut().for_each(|engine| engine.revoke(WORLD));
    assert_eq!(job.all(|it| it.start_duplicate(WORLD)), Fault::Revoked.into());
    assert!(job.0.iter().all(|engine| engine.failed_creations.is_empty()));
}

/// Rank 2 is late for six barriers, of which the fourth has the first tag again. It abandons one.
#[test]
fn the_tags_of_collectives_wrap() {
    for abandoned in 0..6 {
        let mut job = Job::new(3);
        for engine in &mut job.0 {
            engine.comm_mut(WORLD).collectives_started = u64::from(SERIES) - 3;
        }
        let start = |engine: &mut _, count| (0..count).map(|_| barrier(engine, WORLD)).collect();
        let mut requests: Vec<Vec<_>> = job.0[..2].iter_mut().map(|it| start(it, 6)).collect();
        job.settle();
        let (late, fault) = (&mut job.0[2], Fault::Abandoned(2));
        late.abort_collectives(WORLD, u64::from(SERIES) - 3 + abandoned as u64, fault);
        requests.push(start(late, 6));
        job.settle();
        for (engine, requests) in job.0.iter_mut().zip(requests) {
            for (number, request) in requests.into_iter().enumerate() {
                let expected = if number < abandoned { Outcome::DONE } else { fault.into() };
                assert_eq!(engine.take(request), Some(expected), "{number} of {abandoned}");
            }
            assert_eq!(engine.census().unexpected, 0);
        }
    }
}

#[test]
fn the_names_of_communicators_wrap_round_those_in_use() {
    let mut job = Job::new(2);
    let mut comms = vec![made(job.all(|it| it.start_duplicate(WORLD)))];
    job.0.iter_mut().for_each(|engine| engine.next_serial = Context::LAST_SERIAL);
    comms.extend((0..3).map(|_| made(job.all(|it| it.start_duplicate(WORLD)))));
    for comm in comms {
        assert_eq!(job.all(|it| barrier(it, comm)), Outcome::DONE);
    }
    assert!(job.0.iter().all(|it| it.counters().malformed_frames == 0 && it.next_serial < 10));
}

#[test]
fn a_series_is_refused_before_its_tag_could_be_that_of_another() {
    let engine = &mut Job::new(1).0[0];
    engine.comm_mut(WORLD).series_made = Series::MOST - 1;
    assert!(engine.new_series(WORLD).is_some());
    assert!(engine.new_series(WORLD).is_none() && engine.new_series(CommId::SELF).is_some());
}
