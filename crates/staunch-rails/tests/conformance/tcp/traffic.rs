//! What frames and reads cost, and that none are left behind.

use staunch_core::rail::{BATCH_FRAMES, Rail, ReadId, Urgency};
use staunch_rails::{Driven, Interest, Tcp};

use super::Sockets;
use crate::frames::fill;
use crate::job::{End, Job, LARGE, connected, fresh, header, holds, memory, pattern, until};
use crate::wakeups::fall_asleep;

/// Sends from peer 0 until a frame is held back, and gives how many were sent.
fn gather(end: &mut End<Tcp>) -> u64 {
    let (before, mut sent) = (end.counter("tcp.frames_gathered"), 0);
    until(|| {
        for _ in 0..50 {
            assert!(end.try_send(1, sent, &[1; 8]));
            sent += 1;
        }
        end.counter("tcp.frames_gathered") > before
    });
    sent
}

fn begin_burst(end: &mut End<Tcp>) {
    until(|| (0..50).any(|_| end.try_send(1, 0, &[1; 8]) && end.rail.prefers_batch(1)));
}

fn await_frames(job: &mut Job<Tcp>, count: u64) {
    until(|| {
        job[1].turn();
        job[1].frames.len() as u64 >= count
    });
    assert_eq!(job[1].numbers(), Vec::from_iter(0..count));
    job[1].frames.clear();
}

#[test]
fn a_lone_frame_is_one_write_and_is_never_held_back() {
    let mut job = connected::<Sockets>(2);
    let before = job[0].counter("tcp.writes");
    for number in 0..100 {
        job.send(0, 1, number, &[1; 8]);
        job[0].poll_all();
    }
    assert_eq!(job[0].counter("tcp.writes") - before, 100);
    assert_eq!(job[0].counter("tcp.frames_gathered"), 0);
}

#[test]
fn a_burst_is_gathered_and_calls_the_keeper_unless_a_poll_or_an_urgent_frame_ends_it() {
    let mut job = connected::<Sockets>(2);
    fall_asleep(&mut job[0], Interest::Attended);
    let (before, sent) = (job[1].counter("tcp.receives"), gather(&mut job[0]));
    until(|| job[0].is_readable());
    job[0].rail.service();
    assert!(!job[0].is_readable());
    await_frames(&mut job, sent);
    assert!(job[1].counter("tcp.receives") - before < sent);

    let sent = gather(&mut job[0]);
    job[0].poll_all();
    assert!(!job[0].is_readable());
    await_frames(&mut job, sent);

    let sent = gather(&mut job[0]);
    job[0].rail.send(1, header(sent), [][..].into(), Urgency::Urgent).unwrap();
    assert!(!job[0].is_readable());
    await_frames(&mut job, sent + 1);
}

#[test]
fn a_batch_is_asked_for_only_in_a_burst_and_the_keeper_is_called_unless_a_poll_comes() {
    let mut job = connected::<Sockets>(2);
    fall_asleep(&mut job[0], Interest::Attended);
    for number in 0..4 {
        assert!(!job[0].rail.prefers_batch(1) && job[0].try_send(1, number, &[1; 8]));
    }
    begin_burst(&mut job[0]);
    // Neither of these is followed by a look at what the engine holds.
    job[0].rail.send(1, header(0), [][..].into(), Urgency::Urgent).unwrap();
    job[0].rail.read(1, Default::default(), memory(vec![0; 1]), ReadId(1)).unwrap();
    until(|| job[0].is_readable());
    job[0].rail.service();
    begin_burst(&mut job[0]);
    job[0].poll_all();
    assert!(!job[0].is_readable() && !job[0].rail.prefers_batch(1));
}

#[test]
fn a_batch_is_one_write() {
    let mut job = connected::<Sockets>(2);
    let frames = Vec::from_iter((0..BATCH_FRAMES as u64).map(|it| (header(it), [1; 8][..].into())));
    let before = job[0].counter("tcp.writes");
    assert_eq!(job[0].rail.send_batch(1, &frames), BATCH_FRAMES);
    assert_eq!(job[0].counter("tcp.writes") - before, 1);
    await_frames(&mut job, BATCH_FRAMES as u64);
}

#[test]
fn the_end_of_a_burst_arrives_even_if_its_sender_never_runs_again() {
    let mut job = connected::<Sockets>(2);
    let sent = gather(&mut job[0]);
    await_frames(&mut job, sent);
}

#[test]
fn data_does_not_wake_the_keeper_of_an_attended_rail() {
    let mut job = connected::<Sockets>(2);
    fall_asleep(&mut job[1], Interest::Attended);
    assert!(job[0].try_send(1, 0, &[1; 8]));
    until(|| job[0].rail.is_flushed());
    assert!(!job[1].is_readable());
    job[1].rail.arm(Interest::Urgent);
    assert!(job[1].is_readable());
}

#[test]
fn a_keeper_alone_serves_a_read_and_frames_pass_it() {
    const LEN: usize = 64 * LARGE;
    let mut job = connected::<Sockets>(2);
    let contents = pattern(1, LARGE).repeat(LEN / LARGE);
    let (source, sink) = (memory(contents.clone()), memory(vec![0; LEN]));
    let key = job.expose(0, 1, source.as_source());
    fall_asleep(&mut job[0], Interest::Urgent);
    job[1].rail.read(0, key, sink, ReadId(1)).unwrap();
    // The owner first fills its socket, in the middle of a piece.
    until(|| {
        job[0].turn();
        job[0].counter("tcp.short_writes") > 0 || !job[0].is_readable()
    });
    let mut sent = false;
    until(|| {
        if job[0].is_readable() {
            job[0].turn();
            sent = sent || job[0].try_send(1, 7, &[1; 8]);
        }
        job[1].take_event(None);
        job[1].numbers() == [7]
    });
    assert!(job[1].counter("tcp.bytes_read") < LEN as u64 / 2);
    until(|| {
        if job[0].is_readable() {
            job[0].turn();
        }
        job[1].turn();
        job[1].reads == [(ReadId(1), true)]
    });
    assert!(holds(sink, &contents) && job[1].rail.has_copied() && !job[1].rail.has_copied());
}

#[test]
fn the_keeper_of_an_attended_rail_carries_on_a_read_until_a_caller_polls() {
    let mut job = connected::<Sockets>(2);
    let key = job.expose(0, 1, memory(vec![1; 64 * LARGE]).as_source());
    job[1].rail.read(0, key, memory(vec![0; 64 * LARGE]), ReadId(1)).unwrap();
    job[0].rail.arm(Interest::Attended);
    let turn_asks_for_another = |job: &mut Job<Tcp>| {
        job[1].turn();
        job[0].turn();
        job[0].rail.next_service().is_some()
    };
    until(|| turn_asks_for_another(&mut job) && turn_asks_for_another(&mut job));
    job[0].poll_all();
    assert!(!turn_asks_for_another(&mut job));
    assert!(job.await_read(1, ReadId(1)));
    assert!(!turn_asks_for_another(&mut job));
}

#[test]
fn a_piece_that_is_withdrawn_or_cancelled_half_way_breaks_nothing() {
    const LEN: usize = 32 * LARGE;
    for is_withdrawn in [true, false] {
        let mut job = connected::<Sockets>(2);
        let (source, sink) = (memory(vec![1; LEN]), memory(vec![0; LEN]));
        let key = job.expose(0, 1, source.as_source());
        job[1].rail.read(0, key, sink, ReadId(1)).unwrap();
        job.run_until(|job| job[1].counter("tcp.bytes_read") > 0);
        (0..LEN >> 18).for_each(|_| job[0].turn());
        let reused = if is_withdrawn { source } else { sink };
        if is_withdrawn {
            job[0].rail.withdraw(1, key);
        } else {
            job[1].rail.cancel_read(0, ReadId(1));
        }
        reused.fill_from(vec![2; LEN][..].into());
        if is_withdrawn {
            assert!(!job.await_read(1, ReadId(1)));
            assert!(!sink.as_source().to_vec().contains(&2));
        } else {
            job.run_until(|job| job[1].counter("tcp.bytes_read") == LEN as u64);
            assert!(holds(sink, &vec![2; LEN]));
        }
        job.greet(0, 1);
        assert_eq!((job[1].reads.len(), job[0].breaks.len(), job[1].breaks.len()), (0, 0, 0));
    }
}

#[test]
fn a_rail_is_flushed_only_when_its_frames_have_arrived() {
    let mut job = connected::<Sockets>(2);
    let sent = fill(&mut job, 0, 1, &[1; 50_000]);
    assert!(!job[0].rail.is_flushed());
    job.run_until(|job| job[0].rail.is_flushed());
    while job[1].take_event(Some(0)) {}
    assert_eq!(job[1].frames.len() as u64, sent);
}

#[test]
fn a_rail_that_is_dropped_with_unread_data_loses_no_frame() {
    let mut job = connected::<Sockets>(2);
    let sent = fill(&mut job, 0, 1, &[1; 50_000]);
    assert!(job[1].try_send(0, 0, b"never read"));
    let [sender, mut receiver] = <[_; 2]>::try_from(job.ends).ok().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || drop(sender));
        until(|| {
            receiver.turn();
            receiver.breaks == [0]
        });
    });
    assert_eq!(receiver.numbers(), Vec::from_iter(0..sent));
}

#[test]
fn a_long_frame_begins_a_burst_of_batches_but_corks_nothing() {
    let mut job = connected::<Sockets>(2);
    until(|| {
        job[1].turn();
        job[0].poll_all();
        assert!(!job[0].rail.prefers_batch(1));
        job[0].try_send(1, 0, &[1; 128 << 10]) && job[0].rail.prefers_batch(1)
    });
    job[0].try_send(1, 0, &[1; 8]);
    assert_eq!(job[0].counter("tcp.frames_gathered"), 0);
}

#[test]
fn the_keeper_is_called_for_a_burst_however_many_the_program_has_ended() {
    let mut job = connected::<Sockets>(2);
    fall_asleep(&mut job[0], Interest::Attended);
    for _ in 0..50 {
        job[0].poll_all();
        job[1].turn();
        begin_burst(&mut job[0]);
        job[0].rail.send_batch(1, &[(header(0), [1; 8][..].into())]);
    }
    until(|| job[0].is_readable());
}

#[test]
fn the_front_of_an_unfinished_frame_is_shown_until_the_frame_is_reported() {
    let mut job = connected::<Sockets>(2);
    let payload = pattern(1, job[0].rail.limits(1).max_payload);
    until(|| {
        // The socket fills in the middle of a frame, whose rest waits for the sender's next turn.
        let sent = (0..).take_while(|&number| job[0].try_send(1, number, &payload)).count();
        until(|| {
            job[1].poll_all();
            job[1].frames.len() + usize::from(job[1].rail.front().is_some()) == sent
        });
        let is_shown = job[1].rail.front().is_some_and(|front| {
            assert_eq!((front.peer, front.header), (0, header(sent as u64 - 1)));
            assert!(front.len == payload.len() && payload.starts_with(&front.bytes.to_vec()));
            true
        });
        job.run_until(|job| job[1].frames.len() == sent);
        assert!(job[1].frames.drain(..).all(|frame| frame.payload == payload));
        assert!(job[1].rail.front().is_none());
        is_shown
    });
}

#[test]
fn a_rail_that_was_attended_wakes_for_room_and_for_a_break() {
    let mut job = connected::<Sockets>(2);
    fall_asleep(&mut job[0], Interest::Attended);
    fill(&mut job, 0, 1, &[1; 50_000]);
    job[0].rail.arm(Interest::Everything);
    until(|| {
        job[1].turn();
        job[0].is_readable()
    });
    job.greet(0, 1);

    fall_asleep(&mut job[0], Interest::Attended);
    job[1].rail.sever(0, 0);
    job[0].rail.arm(Interest::Urgent);
    until(|| job[0].is_readable());
}

#[test]
fn an_attended_rail_hears_its_first_peers_once_it_has_many() {
    let mut job = fresh::<Sockets>(8);
    for peer in 1..8 {
        job[0].rail.arm(Interest::Attended);
        job.greet(0, peer);
        job.greet(1, 0);
    }
}
