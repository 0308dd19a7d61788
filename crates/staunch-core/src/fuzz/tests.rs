//! Frames that once did harm.

use zerocopy::IntoBytes;

use super::member::{Call, Verb};
use super::post::Frame;
use super::{Job, SIZE, WORLD};
use crate::Fault;
use crate::membership::{Ballot, RankSet};
use crate::rail::Limits;
use crate::wire::{Context, Kind, Label, NoticeBody, Reader, Recruitment, Sequence};

#[test]
fn random_inputs_do_no_harm() {
    staunch_tamper::try_random_inputs(300, super::run);
}

/// Makes the calls, while `edit` sees each waiting payload of one kind, perhaps more than once.
fn play(job: &mut Job, verbs: &[Verb], kind: Kind, edit: impl Fn(&mut Vec<u8>)) {
    job.calls.extend(verbs.iter().map(|&verb| Call { verb, variant: 0, len: 8 }));
    for turn in 0..100 * SIZE {
        job.members[(turn % SIZE) as usize].take_turn(&job.calls);
        job.office.edit_waiting(kind, &edit);
    }
}

fn decisions(edit: impl Fn(&mut Ballot)) -> impl Fn(&mut Vec<u8>) {
    move |payload| {
        let body = payload.split_off(size_of::<u64>());
        let mut ballot = Ballot::read(&mut Reader(body[..].into()), SIZE).unwrap();
        edit(&mut ballot);
        ballot.write(payload);
    }
}

fn malformed_frames(job: &Job) -> u64 {
    job.members.iter().map(|member| member.engine.counters().malformed_frames).sum()
}

fn forge(job: &mut Job, label: Label, payload: &[u8]) {
    let header = label.pack(Sequence::default());
    job.office.slip_in(1, Frame { from: 0, header, payload: payload.into() });
    job.settle();
}

fn without_rank_2() -> Job {
    let mut job = Job::new(0);
    job.members.iter_mut().for_each(|member| member.engine.peer_failed(2));
    job.settle();
    job
}

#[test]
fn honest_work_makes_no_malformed_frame() {
    use Verb::*;
    let verbs = [Send, Receive, MakeWindow, Synchronise, Transfer, Shrink, Recover, Rebuild, Split];
    for traits in 0..64 {
        let mut job = Job::new(traits);
        job.calls.extend(verbs.map(|verb| Call { verb, variant: 0, len: 768 }));
        job.settle();
        assert_eq!(malformed_frames(&job), 0);
        for member in &job.members[..WORLD as usize] {
            assert!(member.window.is_some(), "{traits:b}");
            assert_eq!(member.engine.census().requests, 0, "{traits:b}");
        }
    }
}

#[test]
fn a_repair_cannot_leave_out_a_member_that_lives() {
    for verb in [Verb::Shrink, Verb::Recover, Verb::Rebuild] {
        let mut job = Job::new(0);
        let edit = decisions(|ballot| ballot.contributors = RankSet::of(0));
        play(&mut job, &[verb, Verb::Collective], Kind::Decision, edit);
        assert_eq!(malformed_frames(&job), 2, "{verb:?}");
    }
}

#[test]
fn a_new_communicator_cannot_take_the_name_of_another() {
    for verb in [Verb::Shrink, Verb::Recover] {
        let mut job = Job::new(0);
        let edit = decisions(|ballot| ballot.proposal = Context::JOB.0);
        play(&mut job, &[verb], Kind::Decision, edit);
        assert_eq!(malformed_frames(&job), 2, "{verb:?}");
    }
}

#[test]
fn a_member_cannot_be_its_own_recruit() {
    let mut job = without_rank_2();
    let edit = decisions(|ballot| ballot.recruits = Some(RankSet::of(0).into()));
    play(&mut job, &[Verb::Rebuild], Kind::Decision, edit);
    assert_eq!(job.members[1].engine.peers(job.members[1].comm).size(), WORLD);
}

#[test]
fn a_member_cannot_offer_itself_as_a_spare() {
    let mut job = without_rank_2();
    job.calls.push(Call { verb: Verb::Rebuild, variant: 0, len: 0 });
    job.members[1].take_turn(&job.calls);
    forge(&mut job, Label::new(Kind::Recruitment, 0), &Recruitment::Held.to_bytes([0, 0]));
    assert_eq!(malformed_frames(&job), 1);
}

#[test]
fn an_abort_cannot_blame_a_process_outside_the_job() {
    for fault in
        [Fault::ProcFailed, Fault::Left, Fault::Abandoned, Fault::Mismatched, Fault::Network]
    {
        let (mut job, body) = (Job::new(0), NoticeBody::new(0, 0, None, 0, Some((0, fault(SIZE)))));
        forge(&mut job, Label::new(Kind::Notice, Context::WORLD.0), body.as_bytes());
        assert_eq!(malformed_frames(&job), 1);
    }
}

#[test]
fn a_scout_that_is_too_long_for_the_next_rail_is_dropped() {
    let mut job = Job::new(0);
    forge(&mut job, Label::new(Kind::Scout, 2), &[0; Limits::MIN_PAYLOAD + 1]);
    assert_eq!(malformed_frames(&job), 0);
}
