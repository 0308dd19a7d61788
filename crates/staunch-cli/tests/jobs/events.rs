//! Events: what they say, and the ways to get them.

use std::panic::resume_unwind;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use staunch::{Error, ErrorRange, EventKind, Events, Level, MessageMode, Policy};

use crate::harness::Program;
use crate::rank::*;

fn is_readable(events: &Events, timeout: Option<&Timespec>) -> bool {
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(events, PollFlags::IN)], timeout)) == Ok(1)
}

#[test]
fn a_death_reaches_a_poll_a_wait_and_a_descriptor_without_any_communication() {
    let program = Program::at(Level::Interactive, |job| {
        let (events, now) = (job.events().unwrap(), Timespec::default());
        let (started, brief) = (Instant::now(), Duration::from_millis(20));
        assert_eq!((events.poll(), events.wait(brief)), (None, None));
        assert!(started.elapsed() >= brief && !is_readable(&events, Some(&now)));
        let before = SystemTime::now();
        meet("ready", 0..4);
        let mut event = None;
        match number() {
            0 => wait_until(|| {
                event = events.poll();
                event.is_some()
            }),
            1 => event = events.wait(Duration::MAX),
            2 => event = is_readable(&events, None).then(|| events.poll().unwrap()),
            _ => die(),
        }
        let event = event.unwrap();
        assert_eq!((event.kind, event.job_rank), (EventKind::ProcFailed, Some(3)));
        assert_eq!((event.communicator, event.rail), (None, job.rail_to(3).ok()));
        assert!((before..=SystemTime::now()).contains(&event.time));
        assert!(event.reason.contains("reported") && event.advice.contains("shrink"), "{event}");
        assert!(event.to_string().starts_with("a process has died (rank 3 of the job, on "));
        assert_eq!(job.world().failed(), [3]);
        assert!(events.poll().is_none() && !is_readable(&events, Some(&now)));
    });
    program.run(4).expect_survival(&[3]);
    program.on_hosts_of(2).run(4).expect_survival(&[3]);
}

#[test]
fn revokes_resets_and_kills_are_events_that_name_their_communicators() {
    let program = Program::at(Level::Interactive, |job| {
        let (world, events) = (job.world(), job.events().unwrap());
        let revoked = world.duplicate().unwrap();
        let reset = copy_with(&world, Policy::default().with_mode(MessageMode::Reset));
        let ranged = copy_with(&world, Policy::default().with_error_range(ErrorRange::Group));
        let next = || events.wait(Duration::MAX).map(|it| (it.kind, it.job_rank, it.communicator));
        meet("made", 0..3);
        if number() == 1 {
            revoked.revoke();
        }
        assert_eq!(next(), Some((EventKind::Revoked, None, Some(revoked.id()))));
        meet("revoked", 0..3);
        match number() {
            0 => world.kill(2).unwrap(),
            2 => compute_for_ever(),
            _ => {}
        }
        let seen = [(); 3].map(|()| next().unwrap());
        assert!(seen.contains(&(EventKind::Reset, Some(2), Some(reset.id()))), "{seen:?}");
        assert!(seen.contains(&(EventKind::Revoked, Some(2), Some(ranged.id()))), "{seen:?}");
        let is_kill = |it| matches!(it, (EventKind::ProcAborted { code: 137, .. }, Some(2), None));
        assert!(seen.into_iter().any(is_kill), "{seen:?}");

        let id = reset.id();
        reset.recover().unwrap();
        assert!(reset.id() == id && id != world.id() && events.poll().is_none());
    });
    program.run(3).expect(0, &["rank 2 was aborted with code 137 by rank 0"]).expect_passed(2);
}

#[test]
fn a_callback_runs_on_the_thread_that_waits_and_may_make_calls() {
    let program = Program::at(Level::Interactive, |job| {
        let (world, events) = (job.world(), job.events().unwrap());
        let (comm, (tell, told)) = (world.duplicate().unwrap(), mpsc::channel());
        let captured = comm.clone();
        events.set_callback(move |event| {
            tell.send((event.kind, thread::current().id())).unwrap();
            if event.kind == EventKind::ProcFailed {
                captured.revoke();
            }
        });
        meet("ready", 0..2);
        if number() == 1 {
            die();
        }
        // Until the program calls, the event only waits.
        assert!(is_readable(&events, None) && told.try_recv().is_err());
        // A thread is left that could send this, so only the callback can end it.
        assert_eq!(comm.receive(&mut [0_u8], 0, NEVER), Err(Error::Revoked));
        assert_eq!(told.try_recv(), Ok((EventKind::ProcFailed, thread::current().id())));

        events.clear_callback();
        let last = job.alone();
        last.revoke();
        assert!(last.is_revoked() && told.iter().count() <= 1);
        let left = std::iter::from_fn(|| events.poll()).last();
        assert_eq!(left.unwrap().communicator, Some(last.id()));
    });
    program.run(2).expect_survival(&[1]);
}

#[test]
fn a_callback_that_panics_loses_only_its_event() {
    let program = Program::at(Level::Interactive, |job| {
        let (comms, (tell, told)) = ([(); 2].map(|()| job.alone().duplicate()), mpsc::channel());
        job.events().unwrap().set_callback(move |event| {
            tell.send(event.communicator).unwrap();
            resume_unwind(Box::new(()))
        });
        for comm in comms.map(Result::unwrap) {
            comm.revoke();
            assert!(comm.is_revoked());
            assert_eq!(told.try_recv(), Ok(Some(comm.id())));
        }
    });
    program.run(1).expect_survival(&[]);
}

#[test]
fn events_that_do_not_fit_are_counted_after_those_that_did() {
    const CAPACITY: usize = 1024;
    let program = Program::at(Level::Interactive, |job| {
        let events = job.events().unwrap();
        let comms = Vec::from_iter((0..CAPACITY + 5).map(|_| job.alone().duplicate().unwrap()));
        comms.iter().for_each(|comm| comm.revoke());
        for comm in &comms[..CAPACITY] {
            assert_eq!(events.poll().unwrap().communicator, Some(comm.id()));
        }
        assert!(matches!(events.poll().unwrap().kind, EventKind::Overflow { lost: 5, .. }));
        assert_eq!(events.poll(), None);
    });
    program.run(1).expect_survival(&[]);
}
