//! Dials that must be refused, and must harm nothing.

use staunch_core::rail::Rail;
use staunch_rails::{Secret, Verbs, VerbsConfig};

use super::Addresses;
use super::tap::Tap;
use crate::job::Job;

const STRAYS: &str = "verbs.stray_packets";

#[test]
fn another_job_or_another_secret_is_refused() {
    let addresses = Addresses::default();
    let open = |config| addresses.open(config).unwrap();
    let secret = Secret::random().unwrap();
    let strangers =
        [addresses.config(2, 1, 2), VerbsConfig { secret, ..addresses.config(1, 1, 2) }];
    let strangers = strangers.map(open);
    let mut job = Job::of(vec![open(addresses.config(1, 0, 2)), open(addresses.config(1, 1, 2))]);
    job.greet(0, 1);
    for stranger in strangers {
        job.ends.append(&mut Job::of(vec![stranger]).ends);
        let seen = job[0].counter(STRAYS);
        job.run_until(|job| {
            assert!(!job[2].try_send(0, 0, &[]));
            job[0].counter(STRAYS) >= seen + 3
        });
        job.ends.pop();
    }
    job.greet(0, 1);
    assert_eq!((job[0].counter("verbs.dials"), &job[0].breaks[..]), (1, &[][..]));
}

/// A job in which all of peer 0's datagrams go through a tap.
fn tapped() -> (Job<Verbs>, Tap) {
    let addresses = Addresses::default();
    let job = Job::of(addresses.open_all(2));
    let tap = Tap::before(&job[1].rail);
    addresses.publish(1, tap.address.clone());
    (job, tap)
}

/// Passes datagrams on until a frame has crossed, and gives them.
fn connect(job: &mut Job<Verbs>, tap: &Tap) -> Vec<Vec<u8>> {
    let mut recorded = Vec::new();
    job.run_until(|job| {
        recorded.extend(std::iter::from_fn(|| tap.take()).inspect(|bytes| tap.pass(bytes)));
        job[0].try_send(1, 7, &[])
    });
    assert_eq!(job.receive(1).number, 7);
    recorded
}

/// All that was passed before has then been judged too.
fn pass_a_stray(job: &mut Job<Verbs>, tap: &Tap, bytes: &[u8]) {
    let seen = job[1].counter(STRAYS);
    tap.pass(bytes);
    job.run_until(|job| job[1].counter(STRAYS) == seen + 1);
}

#[test]
fn garbled_datagrams_are_counted_and_start_nothing() {
    let (mut job, tap) = tapped();
    let mut hello = None;
    job.run_until(|job| {
        assert!(!job[0].try_send(1, 0, &[]));
        hello = tap.take();
        hello.is_some()
    });
    let hello = hello.unwrap();
    for index in 0..hello.len() {
        let mut garbled = hello.clone();
        garbled[index] ^= 1;
        pass_a_stray(&mut job, &tap, &garbled);
    }
    // The last is as long as the least MTU, and longer than a receive buffer.
    for len in [0, 1, hello.len() - 1, hello.len() + 1, 256] {
        let mut resized = hello.clone();
        resized.resize(len, 0);
        pass_a_stray(&mut job, &tap, &resized);
    }
    assert_eq!(job[1].counter("verbs.dials"), 0);
    connect(&mut job, &tap);
}

#[test]
fn recorded_datagrams_do_not_disturb_a_later_connection() {
    let (mut job, tap) = tapped();
    let mut recorded = connect(&mut job, &tap);
    job[0].rail.sever(1, 0);
    recorded.extend(connect(&mut job, &tap));
    job.greet(0, 1);
    let history = |job: &Job<Verbs>| {
        [0, 1].map(|end| (job[end].counter("verbs.dials"), job[end].breaks.len()))
    };
    let before = history(&job);
    recorded.iter().chain(recorded.iter().rev()).for_each(|bytes| tap.pass(bytes));
    pass_a_stray(&mut job, &tap, &[0]);
    job.greet(0, 1);
    assert_eq!(history(&job), before);
}
