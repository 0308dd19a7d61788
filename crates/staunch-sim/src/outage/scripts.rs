//! Races that a seed seldom meets, each played in the order that matters. The dice decide only
//! the order of turns and the delays, and every throw must pass.

use staunch_core::memory::Sink;
use staunch_core::rail::Path;
use staunch_core::{CommId, Condition, Fault, Outcome, Peer, RequestId, SendMode, Way};

use super::cluster::{Cluster, DEADLINE, Life, Witnessing};
use super::job::Job;
use crate::dice::Dice;

const WORLD: CommId = CommId::WORLD;
const DEAD: Life = Life::Dead { abort: None };

fn jobs(hosts: &[u32], paths: Path) -> impl Iterator<Item = Job> {
    (0..8).map(move |seed| {
        let cluster = Cluster::new(Dice::new(seed), hosts.to_vec(), Witnessing::Launcher, false);
        Job::idle(Cluster { paths, ..cluster })
    })
}

/// Cuts the best path, both ways.
fn cut(job: &Job, one: Peer, others: impl IntoIterator<Item = Peer>) {
    for other in others {
        job.cluster().cut(one, other, 1);
        job.cluster().cut(other, one, 1);
    }
}

fn expect(job: &mut Job, steps: u64, what: &str, done: impl Fn(&Job) -> bool) {
    assert!(job.run_until(steps, done), "after {steps} steps, it is not so that {what}");
}

fn send(job: &Job, from: Peer, to: Peer, tag: u32) {
    let mut engine = job.engine(from);
    engine.start_send(WORLD, to, tag, b"word"[..].into(), SendMode::Standard);
    engine.catch_up();
}

fn receive(job: &Job, at: Peer, from: Peer, tag: u32) -> RequestId {
    job.engine(at).start_receive(WORLD, Some(from), Some(tag), Sink::from(vec![0; 4].leak()))
}

/// Rank 0 waits in finalize, cut off. It hears from the witness of rank 1 that it has finalized.
fn finalize_apart(job: &mut Job, meanwhile: impl FnOnce(&mut Job)) -> Option<Outcome> {
    cut(job, 0, [1, 2]);
    let request = job.engine(0).start_finalize();
    meanwhile(job);
    assert!(!job.engine(0).is_done(request));
    let last_vote = job.cluster().last_votes[1];
    job.engine(0).peer_finalized(1, last_vote);
    job.engine(0).take(request)
}

#[test]
fn a_rank_that_was_voted_out_does_not_finalize_with_the_others() {
    for mut job in jobs(&[0, 1, 2], 1) {
        let outcome = finalize_apart(&mut job, |job| {
            expect(job, 2 * DEADLINE, "the vote passes", |job| job.engine(1).has_failed(0));
        });
        assert_eq!(outcome, Some(Fault::Excluded.into()));
    }
}

#[test]
fn a_rank_that_only_missed_the_decision_does() {
    for mut job in jobs(&[0, 1, 2, 3], 1) {
        cut(&job, 3, 0..3);
        expect(&mut job, 2 * DEADLINE, "the vote passes", |job| job.engine(0).has_failed(3));
        job.run_for(DEADLINE / 8);
        assert_eq!(finalize_apart(&mut job, |job| job.run_for(DEADLINE / 2)), Some(Outcome::DONE));
    }
}

#[test]
fn a_vote_that_finalize_overtook_excludes_no_one() {
    for mut job in jobs(&[0, 1, 2], 1) {
        let [request, ..] = [0, 1, 2].map(|rank| job.engine(rank).start_finalize());
        expect(&mut job, DEADLINE, "all have entered", |job| job.engine(0).is_done(request));
        job.engine(0).peer_finalized(1, Some(2));
        assert!(!job.engine(0).is_excluded());
    }
}

#[test]
fn a_rank_that_its_own_host_voted_out_finds_out() {
    for mut job in jobs(&[0, 0, 0], 1) {
        job.cluster().can_kill_stopped = false;
        job.run_for(DEADLINE / 4);
        job.cluster().set_life(1, Life::Stopped);
        expect(&mut job, 3 * DEADLINE, "the vote passes", |job| job.engine(2).has_failed(1));
        job.cluster().set_life(1, Life::Running);
        expect(&mut job, 3 * DEADLINE, "rank 1 knows", |job| job.engine(1).is_excluded());
    }
}

#[test]
fn an_abort_code_goes_ahead_of_any_frame_that_tells_of_the_death() {
    for job in jobs(&[0, 0, 0], 1) {
        job.engine(1).peer_died(2, None, Some(7));
        job.engine(1).start_agree(WORLD, 0);
        let mut root = job.engine(0);
        root.catch_up();
        assert_eq!((root.has_failed(2), root.abort_code(2)), (true, Some(7)));
    }
}

#[test]
fn deaths_leave_the_count_after_a_vote_that_proof_overtook() {
    for mut job in jobs(&[0, 0, 1, 1, 2, 3], 1) {
        cut(&job, 5, 0..5);
        expect(&mut job, 2 * DEADLINE, "rank 0 votes", |job| job.cluster().last_votes[0].is_some());
        job.cluster().set_life(5, DEAD);
        job.engine(0).peer_died(5, None, None);
        for victims in [&[][..], &[0, 1]] {
            victims.iter().for_each(|&victim| job.cluster().set_life(victim, DEAD));
            job.run_for(DEADLINE / 2);
        }
        cut(&job, 4, [2, 3]);
        job.run_for(2 * DEADLINE);
        assert_eq!(job.active(), [2, 3]);
    }
}

#[test]
fn a_report_reaches_everyone_though_all_that_were_told_have_died() {
    for mut job in jobs(&[0, 1, 2, 3, 4, 5, 6, 7], 2) {
        // All but each other to whom ranks 0 and 2 flood.
        let neighbours = [1, 3, 4, 6];
        neighbours.into_iter().for_each(|rank| job.cluster().set_life(rank, Life::Stopped));
        cut(&job, 0, [2]);
        send(&job, 0, 2, 0);
        expect(&mut job, DEADLINE / 2, "both ends move", |job| {
            job.engine(0).way_to(2) != Way::BEST && job.engine(2).way_to(0) != Way::BEST
        });
        job.run_for(DEADLINE / 16);
        neighbours.into_iter().for_each(|rank| job.cluster().set_life(rank, DEAD));
        job.run_for(DEADLINE / 2);
        job.cluster().heal();
        job.run_for(DEADLINE / 2);
        for rank in [5, 7] {
            assert!(job.take_told(rank).contains(&(Condition::Link([0, 2]), true)), "rank {rank}");
        }
    }
}

#[test]
fn scouts_find_a_relay_and_until_then_leave_nothing_with_it() {
    for mut job in jobs(&[0, 1, 2], 1) {
        cut(&job, 2, [0, 1]);
        let arrival = receive(&job, 2, 0, 0);
        send(&job, 0, 2, 0);
        expect(&mut job, DEADLINE / 2, "the search fails", |job| job.engine(0).is_unreachable(2));
        assert_eq!(job.engine(0).way_to(2), Way::BEST);
        assert_eq!(job.engine(1).counters().frames_relayed, 0);

        job.cluster().heal();
        cut(&job, 2, [0]);
        expect(&mut job, DEADLINE / 2, "it arrives", |job| job.engine(2).is_done(arrival));
        assert_eq!(job.engine(0).way_to(2), Way::Relay(1));
        assert!(job.engine(1).counters().frames_relayed > 0);
    }
}

#[test]
fn acknowledgements_of_frames_behind_a_gap_do_not_put_off_its_repair() {
    for mut job in jobs(&[0, 1, 2], 1) {
        job.cluster().latency = 0;
        cut(&job, 2, [0]);
        send(&job, 0, 2, 0);
        expect(&mut job, DEADLINE / 2, "it moves", |job| job.engine(0).way_to(2) == Way::Relay(1));
        job.run_for(DEADLINE / 4);

        // The relay passes one frame on twice and the next not at all.
        let arrival = receive(&job, 2, 0, 2);
        [1, 2].into_iter().for_each(|tag| send(&job, 0, 2, tag));
        {
            let inbox = &mut job.cluster().inboxes[1];
            let frames = inbox.lane(0, 0).frames.make_contiguous();
            let [.., first, second] = frames else { panic!("the parcels have not gone") };
            second.payload.clone_from(&first.payload);
        }
        let replayed = job.engine(0).counters().frames_replayed;
        // Few enough that the window stays open, and each is acknowledged.
        for _ in 0..20 {
            send(&job, 0, 2, 3);
            job.run_for(1);
        }
        assert!(job.engine(2).is_done(arrival));
        assert!(job.engine(0).counters().frames_replayed > replayed);
    }
}

#[test]
fn a_stream_that_alone_is_waiting_finds_another_way() {
    const LONG: usize = 1 << 18;
    for mut job in jobs(&[0, 1, 2, 3], 1) {
        job.cluster().latency = 0;
        let [data, into] = [(); 2].map(|()| vec![0; LONG].leak());
        let arrival = job.engine(2).start_receive(WORLD, Some(0), None, Sink::from(into));
        job.engine(0).start_send(WORLD, 2, 0, (&*data).into(), SendMode::Standard);
        job.run_for(DEADLINE / 4);

        // A break has the receiver acknowledge all that has gone. Then the way there takes no more.
        job.cluster().set_life(0, Life::Stopped);
        job.engine(2).catch_up();
        job.cluster().reset(2, 0, 0);
        job.engine(2).catch_up();
        job.cluster().cut(0, 2, 1);
        job.cluster().reset(0, 2, 0);
        job.cluster().set_life(0, Life::Running);
        assert!(!job.engine(2).is_done(arrival));
        expect(&mut job, 8 * DEADLINE, "it arrives", |job| job.engine(2).is_done(arrival));
        assert_eq!(job.active(), [0, 1, 2, 3]);
    }
}

#[test]
fn a_spare_path_keeps_no_frames_once_traffic_has_gone_back() {
    for mut job in jobs(&[0, 1], 2) {
        cut(&job, 0, [1]);
        expect(&mut job, DEADLINE / 2, "it moves", |job| job.engine(0).way_to(1) != Way::BEST);
        job.run_for(DEADLINE / 4);

        job.cluster().heal();
        job.cluster().inboxes[1].cut(0, 1);
        let arrival = receive(&job, 1, 0, 0);
        send(&job, 0, 1, 0);
        assert!(!job.cluster().inboxes[1].lane(0, 1).frames.is_empty());
        expect(&mut job, DEADLINE / 2, "it arrives", |job| job.engine(1).is_done(arrival));
        assert_eq!(job.engine(0).way_to(1), Way::BEST);
        assert!(job.cluster().inboxes[1].lane(0, 1).frames.is_empty());
    }
}

#[test]
fn a_parcel_that_a_relay_has_kept_for_long_does_not_reach_the_channel() {
    for (later, is_looked_at) in [(10, true), (3000, false)] {
        for mut job in jobs(&[0, 1, 2], 1) {
            job.cluster().latency = 0;
            cut(&job, 2, [0]);
            send(&job, 0, 2, 0);
            expect(&mut job, DEADLINE / 2, "it moves", |job| job.engine(0).way_to(2) != Way::BEST);
            job.run_for(DEADLINE / 4);
            job.cluster().set_life(1, Life::InDebugger);
            send(&job, 0, 2, 0);
            job.cluster().heal();
            expect(&mut job, DEADLINE / 2, "it is back", |job| {
                job.engine(0).way_to(2) == Way::BEST
            });

            for _ in 0..later {
                send(&job, 0, 2, 0);
                job.engine(2).catch_up();
            }
            let duplicates = |job: &Job| job.engine(2).counters().duplicates_dropped;
            let (before, relayed) = (duplicates(&job), job.engine(1).counters().frames_relayed);
            job.engine(1).catch_up();
            job.engine(2).catch_up();
            assert!(job.engine(1).counters().frames_relayed > relayed);
            assert_eq!(duplicates(&job) > before, is_looked_at, "{later} frames later");
        }
    }
}
