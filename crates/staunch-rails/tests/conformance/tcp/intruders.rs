//! Whatever is not a rank of the job, or not a record, is refused and harms nothing.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use socket2::SockRef;
use staunch_core::rail::{Rail, ReadId, RemoteKey};
use staunch_rails::{Secret, Tcp, TcpConfig};

use super::support::{HELLO_BYTES, Relay, published, take};
use super::{Launcher, Sockets};
use crate::job::{Job, connected, holds, memory, pattern};

fn knock(job: &Job<Tcp>, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(job[1].rail.listening_on()[0]).unwrap();
    stream.write_all(bytes).unwrap();
    stream
}

/// Gives what was said before the connection ended.
fn await_refusal(job: &mut Job<Tcp>, stream: &TcpStream) -> Vec<u8> {
    let mut said = Vec::new();
    job.run_until(|_| take(stream, &mut said));
    said
}

fn assert_unharmed(job: &mut Job<Tcp>) {
    job.greet(0, 1);
    assert!(job.ends[..2].iter().all(|end| end.frames.is_empty() && end.breaks.is_empty()));
    assert_eq!(job[1].counter("tcp.connections"), 1);
}

/// Two peers, of which 0 has dialled 1 through a relay that knows the secret.
fn relayed() -> (Launcher, Job<Tcp>, Relay) {
    let launcher = Launcher::new(2);
    let mut job = Job::of(launcher.open_all());
    let mut relay = Relay::to(job[1].rail.listening_on()[0]);
    relay.secret = Some(launcher.secret.clone());
    launcher.publish(1, published(&[relay.address]));
    deliver(&mut job, &mut relay, 1);
    (launcher, job, relay)
}

fn deliver(job: &mut Job<Tcp>, relay: &mut Relay, number: u64) {
    let mut sent = false;
    job.run_until(|job| {
        relay.turn();
        sent = sent || job[0].try_send(1, number, b"payload");
        !job[1].frames.is_empty()
    });
    assert_eq!(job[1].numbers(), [number]);
    job[1].frames.clear();
}

#[test]
fn a_stranger_is_told_nothing() {
    let mut job = connected::<Sockets>(2);
    let request = b"GET /index.html HTTP/1.1\r\nHost: localhost\r\n\r\n".to_vec();
    for bytes in [request, vec![0; HELLO_BYTES], pattern(1, 10_000)] {
        let stream = knock(&job, &bytes);
        assert_eq!(await_refusal(&mut job, &stream), []);
    }
    assert_eq!(job[1].counter("tcp.refused_strangers"), 3);
    drop(knock(&job, b"Stc"));
    assert_unharmed(&mut job);
}

#[test]
fn a_changed_or_replayed_handshake_is_refused_and_the_secret_is_never_sent() {
    let (launcher, mut job, mut relay) = relayed();
    let secret = &launcher.secret.reveal()[..8];
    assert!(relay.carried.iter().all(|bytes| bytes.windows(8).all(|part| part != secret)));

    // The version, the job, the dialler's rank and the listener's.
    for at in [4, 8, 17, 20] {
        let mut hello = relay.carried[0][..HELLO_BYTES].to_vec();
        hello[at] ^= 1;
        let stream = knock(&job, &hello);
        assert_eq!(await_refusal(&mut job, &stream), []);
    }
    let stream = knock(&job, &relay.carried[0]);
    await_refusal(&mut job, &stream);
    let counts =
        ["versions", "jobs", "proofs"].map(|it| job[1].counter(&format!("tcp.refused_{it}")));
    assert_eq!(counts, [1, 3, 1]);
    deliver(&mut job, &mut relay, 2);
    assert_eq!((job[0].breaks.len(), job[1].breaks.len()), (0, 0));
}

#[test]
fn a_relay_at_a_published_address_gets_no_proof_and_the_dial_goes_past_it() {
    let launcher = Launcher::new(2);
    let mut job = Job::of(launcher.open_all());
    let real = job[1].rail.listening_on()[0];
    let mut relay = Relay::to(real);
    launcher.publish(1, published(&[relay.address, real]));
    assert!(!job[0].try_send(1, 0, &[]));
    job.run_until(|job| {
        relay.turn();
        job[1].counter("tcp.refused_relays") > 0
    });
    deliver(&mut job, &mut relay, 1);
    assert_eq!((relay.carried[0].len() % HELLO_BYTES, relay.carried[1].len()), (0, 0));
    assert_unharmed(&mut job);
}

#[test]
fn a_relay_that_readdresses_the_hello_cannot_make_the_proofs() {
    let launcher = Launcher::new(2);
    let mut job = Job::of(launcher.open_all());
    let mut relay = Relay::to(job[1].rail.listening_on()[0]);
    relay.secret = Some(Secret::random().unwrap());
    launcher.publish(1, published(&[relay.address]));
    job.run_until(|job| {
        relay.turn();
        assert!(!job[0].try_send(1, 0, &[]));
        job[0].counter("tcp.failed_dials") >= 2 && !relay.carried[1].is_empty()
    });
    assert!(job.ends.iter().all(|end| end.counter("tcp.connections") == 0));
}

#[test]
fn a_rank_with_another_job_or_secret_does_not_get_in() {
    let launcher = Launcher::new(2);
    let mut rails = launcher.open_all();
    let other_job = TcpConfig { job: !launcher.job, ..launcher.config(0) };
    let other_secret = TcpConfig { secret: Secret::random().unwrap(), ..launcher.config(0) };
    rails.extend([other_job, other_secret].map(|config| Tcp::open(config).unwrap()));
    let mut job = Job::of(rails);
    job.greet(0, 1);
    for intruder in [2, 3] {
        job.run_until(|job| {
            assert!(!job[intruder].try_send(1, 0, &[]));
            job[intruder].counter("tcp.failed_dials") >= 2
        });
    }
    assert!(job[1].counter("tcp.refused_jobs") >= 2);
    assert_unharmed(&mut job);
}

#[test]
fn unproven_connections_are_bounded_in_number_and_time() {
    const KEPT: u64 = 128;
    const COUNT: u64 = KEPT + 30;
    let mut job = Job::of(Launcher::new(2).open_all());
    // They queue in the kernel while the listener rests.
    let streams: Vec<_> = (0..COUNT)
        .map(|index| {
            job[1].turn();
            knock(&job, &b"Stcp"[..index as usize % 5])
        })
        .collect();
    let refused = |job: &Job<Tcp>, why: &str| job[1].counter(&format!("tcp.refused_{why}"));
    job.run_until(|job| refused(job, "excess") + refused(job, "idle") >= COUNT - KEPT);
    assert!(refused(&job, "excess") > 0);
    assert_unharmed(&mut job);
    job.run_until(|job| {
        std::thread::sleep(Duration::from_millis(10));
        refused(job, "excess") + refused(job, "idle") == COUNT
    });
    streams.iter().for_each(|stream| assert_eq!(await_refusal(&mut job, stream), []));
    assert_unharmed(&mut job);
}

#[test]
fn a_garbled_record_breaks_its_connection_and_nothing_else() {
    let record = |kind: &[u8], len: u32| [kind, &len.to_le_bytes(), &[0; 16], &[9; 200]].concat();
    // Each comes with a read of 100 bytes under way, or with none.
    let cases = [
        (pattern(1, 500), false),
        (record(b"frme", (256 << 10) + 1), false),
        (record(b"frme", u32::MAX), true),
        (record(b"rqst", 0), false),
        (record(b"piec", 1), false),
        (record(b"piec", 101), true),
        (record(b"rfsl", 0), false),
        (record(b"lead", 0), true),
    ];
    let (_, mut job, mut relay) = relayed();
    for ((bytes, is_reading), count) in cases.into_iter().zip(1..) {
        let sink = memory(vec![0; 200]);
        if is_reading {
            job[1].rail.read(0, RemoteKey::default(), sink.part(0, 100), ReadId(1)).unwrap();
        }
        (&relay.streams.as_ref().unwrap()[1]).write_all(&bytes).unwrap();
        job.run_until(|job| job[1].breaks.len() == count);
        assert_eq!(job[1].counter("tcp.garbled_records"), count as u64);
        assert!(!(is_reading && job.await_read(1, ReadId(1))) && holds(sink, &[0; 200]));
        relay.streams = None;
        job.run_until(|job| job[0].breaks.len() == count);
        deliver(&mut job, &mut relay, count as u64);
    }
}

#[test]
fn a_reset_from_the_network_is_a_break_and_raises_no_signal() {
    super::support::in_own_process(&[], || {
        // SAFETY: it installs no handler. Rust programs ignore this signal, but C programs do not.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let (_, mut job, mut relay) = relayed();
        let [near, far] = relay.streams.take().unwrap();
        // After an orderly end, the write that follows the reset is one that would raise it.
        drop(near);
        crate::job::until(|| !job[0].try_send(1, 0, &[]));
        SockRef::from(&far).set_linger(Some(Duration::ZERO)).unwrap();
        drop(far);
        job.run_until(|job| job[0].breaks == [1] && job[1].breaks == [0]);
        deliver(&mut job, &mut relay, 2);
    });
}

#[test]
fn a_redial_replaces_a_connection_whose_end_the_listener_has_not_seen() {
    let (_, mut job, mut relay) = relayed();
    let [near, _far] = relay.streams.take().unwrap();
    drop(near);
    job.run_until(|job| job[0].breaks == [1]);
    deliver(&mut job, &mut relay, 2);
    assert_eq!(job[1].breaks, [0]);
}
