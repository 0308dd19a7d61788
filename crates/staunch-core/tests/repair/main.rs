//! What the simulator's programs do not reach: intercommunicators, notices, a want of memory, and
//! races that need an exact order.

mod job;

use job::{Job, buffer, made, notices};
use staunch_core::collective::inter::InterCollective;
use staunch_core::collective::{Collective, Extent};
use staunch_core::memory::{Sink, Source};
use staunch_core::{
    CommId, ErrorRange, Fault, Group, Membership, MessageMode, Notice, Outcome, Policy, SendMode,
    Uniform,
};

const WORLD: CommId = CommId::WORLD;
/// More bytes than any machine can map.
const HUGE: usize = 1 << 60;

fn reset_mode() -> Policy {
    Policy { mode: MessageMode::Reset, ..Policy::default() }
}

/// Ranks 0 and 1, and the rest.
fn two_groups(job: &mut Job) -> CommId {
    let rest = Group::consecutive(2, job.0.len() as u32 - 2);
    let both = Membership::of_two(&Group::consecutive(0, 2), &rest).unwrap();
    let name = job.0.iter_mut().map(|engine| engine.begin_creation()).max().unwrap();
    let ends = job.0.iter_mut().map(|it| made(it.end_creation(WORLD, Some((name, both.clone())))));
    ends.reduce(|first, _| first).unwrap()
}

#[test]
fn an_intercommunicator_is_reset_and_recovered_in_place() {
    let mut job = Job::new(5);
    let inter = two_groups(&mut job);
    let policy = Policy { uniform: Uniform::Coll, ..reset_mode() };
    assert_eq!(job.all(|it| it.start_policy(inter, policy)), Outcome::DONE);
    assert!(job.0[0].try_send(inter, 0, 7, b"old"[..].into()));
    job.settle();
    let victim = job.kill_last();
    let (none, nowhere) = (Source::EMPTY, Sink::EMPTY);
    let barrier = |job: &mut Job| {
        job.all(|it| {
            it.start_collective(inter, &InterCollective::Barrier, none, nowhere, None).unwrap()
        })
    };
    assert_eq!(barrier(&mut job), Fault::Reset.into());

    assert_eq!(job.all(|it| it.start_recover(inter)), Outcome::DONE);
    assert!(job.0.iter().all(|it| it.blanks(inter).eq([victim]) && !it.is_reset(inter)));
    assert_eq!(barrier(&mut job), Outcome::DONE);
    assert!(job.0.iter_mut().all(|it| it.probe(inter, None, None) == Ok(None)));
    let to_blank = job.0[0].start_send(inter, 2, 0, none, SendMode::Standard);
    assert_eq!(job.0[0].take(to_blank), Some(Fault::ProcFailed(victim).into()));

    let merged = made(job.all(|it| it.start_merge(inter, false)));
    assert!(job.0.iter().all(|it| it.peers(merged).peers().eq(0..4)));
}

#[test]
fn recovers_that_overlap_each_open_an_epoch() {
    let mut job = Job::new(3);
    let first: Vec<_> = job.0.iter_mut().map(|it| it.start_recover(WORLD)).collect();
    assert_eq!(job.all(|it| it.start_recover(WORLD)), Outcome::DONE);
    for (engine, request) in job.0.iter_mut().zip(first) {
        assert_eq!((engine.take(request), engine.epoch(WORLD)), (Some(Outcome::DONE), 2));
    }
    made(job.all(|it| it.start_duplicate(WORLD)));
}

#[test]
fn a_death_behind_the_change_to_cont_costs_no_message() {
    let mut job = Job::new(3);
    job.all(|it| it.start_policy(WORLD, reset_mode()));
    let changes: Vec<_> =
        job.0.iter_mut().map(|it| it.start_policy(WORLD, Policy::default())).collect();
    // The root decides and sends, and rank 1 learns of the death before it has the decision.
    job.0[0].catch_up();
    assert_eq!(job.0[0].take(changes[0]), Some(Outcome::DONE));
    assert!(job.0[0].try_send(WORLD, 1, 7, b"new"[..].into()));
    job.kill_last();
    assert!(!job.0[1].is_done(changes[1]));
    job.settle();
    assert_eq!(job.0[1].take(changes[1]), Some(Outcome::DONE));
    assert!(matches!(job.0[1].probe(WORLD, Some(0), Some(7)), Ok(Some(_))));
}

#[test]
fn a_global_range_counts_only_deaths_after_a_shrink() {
    let mut job = Job::new(4);
    job.all(|it| it.start_policy(WORLD, Policy { range: ErrorRange::Global, ..Policy::default() }));
    let victim = job.kill_last();
    let shrunk = made(job.all(|it| it.start_shrink(WORLD)));
    for engine in &mut job.0 {
        assert_eq!(notices(engine), [Notice::Revoked { comm: WORLD, victim: Some(victim) }]);
        assert!(!engine.is_revoked(shrunk));
    }
    assert_eq!(job.all(|it| it.start_recover(WORLD)), Fault::Revoked.into());

    let policy = job.0[0].policy(shrunk);
    assert_eq!(job.all(|it| it.start_policy(CommId::SELF, policy)), Outcome::DONE);
    assert!(!job.0[0].is_revoked(CommId::SELF));
    job.kill_last();
    assert!(job.0.iter().all(|it| it.is_revoked(shrunk) && it.is_revoked(CommId::SELF)));
}

#[test]
fn a_reset_is_noticed_once_in_each_epoch_and_not_after_a_free() {
    let mut job = Job::new(5);
    job.all(|it| it.start_policy(WORLD, reset_mode()));
    let freed = made(job.all(|it| it.start_duplicate(WORLD)));
    let [first, _] = [job.kill_last(), job.kill_last()];
    job.0.iter_mut().for_each(|it| it.free(freed));
    job.all(|it| it.start_recover(WORLD));
    let third = job.kill_last();
    let expected = [first, third].map(|victim| Notice::Reset { comm: WORLD, victim });
    assert_eq!(notices(&mut job.0[0]), expected);
}

#[test]
fn a_receive_that_cannot_be_staged_leaves_its_message() {
    let mut job = Job::new(2);
    // SAFETY: no transfer starts, so no byte is touched.
    let huge = unsafe { Sink::from_raw(buffer(&[0]).as_ptr(), HUGE) };
    let early = job.0[1].start_receive(WORLD, None, None, huge);
    let send = job.0[0].start_send(WORLD, 1, 0, huge.as_source(), SendMode::Standard);
    job.settle();
    let receiver = &mut job.0[1];
    assert_eq!(receiver.take(early), Some(Fault::Exhausted.into()));
    let late = receiver.start_receive(WORLD, None, None, huge);
    assert_eq!(receiver.started(late), Err(Fault::Exhausted));
    let (message, status) = receiver.claim(WORLD, None, None).unwrap().unwrap();
    assert_eq!(
        (status.len, receiver.reserve_claimed(&message, HUGE)),
        (HUGE, Err(Fault::Exhausted))
    );

    let short = buffer(b"kept");
    let receive = receiver.start_claimed(message, short);
    assert_eq!(receiver.take(receive).unwrap().fault, Some(Fault::Truncated));
    assert_eq!(short.as_source().to_vec(), b"kept");
    job.settle();
    assert_eq!(job.0[0].take(send), Some(Outcome::DONE));
}

#[test]
fn a_collective_that_cannot_be_staged_has_no_effect() {
    let mut job = Job::new(2);
    let gather = |offset| {
        let extents = vec![Extent { offset: 0, len: 1 }, Extent { offset, len: 1 }];
        Collective::Allgatherv { extents, in_place: false }
    };
    // SAFETY: the collective is refused, so no byte is touched.
    let huge = unsafe { Sink::from_raw(buffer(&[0]).as_ptr(), HUGE + 1) };
    let input = buffer(b"x").as_source();
    let refused = job.0[0].start_collective(WORLD, &gather(HUGE), input, huge, None).unwrap();
    assert_eq!(job.0[0].started(refused), Err(Fault::Exhausted));

    let outputs = [buffer(b"---"), buffer(b"---")];
    let retry = job.all(|it| {
        let output = outputs[it.rank(WORLD) as usize];
        let request = it.start_collective(WORLD, &gather(2), input, output, None).unwrap();
        // The gap is the program's, even while the collective runs.
        output.part(1, 1).fill_from(b"+"[..].into());
        request
    });
    assert_eq!(retry, Outcome::DONE);
    assert!(outputs.iter().all(|output| output.as_source().to_vec() == b"x+x"));
}

#[test]
fn a_rank_whose_creation_failed_says_so_even_while_it_is_in_another() {
    for (failing, waiting) in [(0, 1), (1, 0)] {
        let mut job = Job::new(2);
        let lost = job.0[failing].start_duplicate(WORLD);
        let won = job.0[waiting].start_duplicate(WORLD);
        job.0[failing].abandon(lost);
        job.0[waiting].catch_up();
        let copy = made(job.0[waiting].take(won).unwrap());
        job.settle();
        assert!(job.0[failing].take(lost).unwrap().fault.is_some());

        job.0[failing].start_shrink(WORLD);
        let agreement = job.0[waiting].start_agree(copy, 1);
        job.0[waiting].outlooks([agreement]);
        job.settle();
        let fault = job.0[waiting].take(agreement).expect("it has ended").fault;
        assert_eq!(fault, Some(Fault::Left(failing as u32)));
    }
}
