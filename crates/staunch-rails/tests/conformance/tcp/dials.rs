//! Finding a peer among decoys, dials that cross, and what is said when none gets through.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, Signal, WaitOptions};
use rustix::process::{getrlimit, kill_process, setrlimit, waitpid};
use staunch_core::rail::Rail;
use staunch_rails::{Interest, Tcp, TcpConfig};

use super::support::{closed_port, in_own_process, listener, published};
use super::{Launcher, Sockets};
use crate::job::{Job, connected, fresh, pattern, until};
use crate::wakeups::fall_asleep;

#[test]
fn a_job_on_one_host_listens_on_loopback_only() {
    let rail = Tcp::open(Launcher::new(2).config(0)).unwrap();
    assert!(matches!(rail.listening_on(), [address] if address.ip().is_loopback()));
}

#[test]
fn an_interface_that_does_not_exist_is_an_error() {
    let config =
        TcpConfig { interfaces: Some("no_such_link".into()), ..Launcher::new(2).config(0) };
    let message = Tcp::open(config).err().unwrap().to_string();
    assert!(message.contains("no_such_link") && message.contains("lo 127.0.0.1/8"), "{message}");
}

#[test]
fn a_dial_gets_past_every_kind_of_decoy_and_remembers_the_way() {
    let launcher = Launcher::new(2);
    let mut rails = launcher.open_all();
    let secret = staunch_rails::Secret::random().unwrap();
    rails.push(Tcp::open(TcpConfig { secret, ..launcher.config(1) }).unwrap());
    rails.push(Tcp::open(Launcher::new(2).config(1)).unwrap());
    let [real, impostor, other_job] = [1, 2, 3].map(|index| rails[index].listening_on()[0]);
    let ((_closed, refusing), (_mute, silent)) = (closed_port(), listener());
    let (babbler, babbling) = listener();
    launcher.publish(1, published(&[refusing, silent, impostor, babbling, other_job, real]));

    let (mut job, mut babbled_at) = (Job::of(rails), Vec::new());
    job.run_until(|job| {
        if let Ok((mut stream, _)) = babbler.accept() {
            _ = stream.write_all(&pattern(1, 100));
            babbled_at.push(stream);
        }
        job[0].try_send(1, 1, &[])
    });
    assert_eq!(job.receive(1).number, 1);
    assert!(job[0].counter("tcp.dials") >= 6);
    assert_eq!([2, 3].map(|decoy| job[decoy].counter("tcp.connections")), [0, 0]);

    job[0].rail.sever(1, 0);
    job.run_until(|job| job[0].breaks == [1] && job[1].breaks == [0]);
    let before = job[0].counter("tcp.dials");
    assert!(!job[0].try_send(1, 2, &[]));
    // The first decoy would have refused within the call, and the second been tried too.
    assert_eq!(job[0].counter("tcp.dials"), before + 1);
    job.greet(0, 1);
    assert_eq!(job[0].counter("tcp.connections"), 2);
}

#[test]
fn dials_that_cross_in_any_order_make_one_connection() {
    for seed in 0..150 {
        let (mut job, mut random) = (fresh::<Sockets>(2), fastrand::Rng::with_seed(seed));
        let mut sent = [false; 2];
        until(|| {
            let me = random.u32(..2);
            if random.bool() {
                job[me].turn();
            } else if !sent[me as usize] {
                sent[me as usize] = job[me].try_send(1 - me, seed, &[]);
            }
            job.ends.iter().all(|end| end.numbers() == [seed])
        });
        job.greet(0, 1);
        for end in &job.ends {
            assert_eq!((end.counter("tcp.connections"), end.breaks.len()), (1, 0), "seed {seed}");
        }
    }
}

#[test]
fn callers_connect_even_if_no_keeper_gets_a_turn() {
    // Peer 0 has a connection already, and peer 2 has only its dial.
    let mut job = fresh::<Sockets>(3);
    job.greet(0, 1);
    until(|| {
        job.ends.iter_mut().for_each(|end| end.poll_all());
        job[2].try_send(0, 1, &[])
    });
    assert_eq!(job.receive(0).number, 1);
}

#[test]
fn drain_finds_frames_behind_a_handshake_that_is_not_finished_here() {
    let mut job = fresh::<Sockets>(2);
    assert!(!job[0].try_send(1, 0, &[]));
    until(|| {
        job[0].turn();
        job[1].turn();
        job[1].counter("tcp.connections") == 1
    });
    assert!(job[1].try_send(0, 7, &[]));
    until(|| {
        while job[0].take_event(Some(1)) {}
        job[0].numbers() == [7]
    });
}

/// Dials a port that refuses until `done`, which is given the time so far and the failures.
fn dial_in_vain(done: impl Fn(Duration, u64) -> bool) -> Job<Tcp> {
    let launcher = Launcher::new(2);
    let mut job = Job::of(launcher.open_all());
    let ((_first, one), (_second, other)) = (closed_port(), closed_port());
    launcher.publish(1, published(&[one, other]));
    let start = Instant::now();
    job.run_until(|job| {
        std::thread::sleep(Duration::from_millis(1));
        assert!(!job[0].try_send(1, 0, &[]));
        done(start.elapsed(), job[0].counter("tcp.failed_dials"))
    });
    job
}

#[test]
fn a_peer_that_cannot_be_reached_is_named_once_with_all_that_was_tried() {
    let said = in_own_process(&[], || {
        let mut job = dial_in_vain(|time, _| time > Duration::from_millis(2500));
        let before = job[0].counter("tcp.dials");
        assert!(before < 50, "{before} dials are no back-off");
        job.run_until(|job| job[0].counter("tcp.dials") > before);
        job.greet(1, 0);
    });
    let [line] = &said[..] else { panic!("{said:?}") };
    assert!(line.starts_with("rank 0 cannot reach rank 1 by tcp"), "{line}");
    assert_eq!(
        [line.matches("127.0.0.1:").count(), line.matches("refused").count()],
        [2, 2],
        "{line}"
    );
}

#[test]
fn a_peer_that_was_reached_before_is_redialled_often_and_not_named() {
    let said = in_own_process(&[], || {
        let mut job = connected::<Sockets>(2);
        job.ends.pop();
        // At 200 ms each, these take longer than a first dial stays quiet.
        job.run_until(|job| {
            std::thread::sleep(Duration::from_millis(1));
            job[0].try_send(1, 0, &[]);
            job[0].counter("tcp.failed_dials") >= 20
        });
    });
    assert_eq!(said, [""; 0]);
}

#[test]
fn health_follows_the_peers_host_and_not_its_program() {
    assert_eq!(fresh::<Sockets>(2)[0].rail.health(1, 0), None);
    let mut job = connected::<Sockets>(2);
    let before = job[0].rail.health(1, 0).unwrap();
    while job[0].try_send(1, 0, &[0; 60_000]) {}
    // The peer reads nothing, so its window fills.
    until(|| {
        let now = job[0].rail.health(1, 0).unwrap();
        now.delivered > before.delivered + 10_000 && !now.is_saturated
    });
    let now = job[0].rail.health(1, 0).unwrap();
    assert!(now.packets > before.packets && now.round_trip > Duration::ZERO, "{now:?}");
}

#[test]
fn a_peer_that_is_soon_known_dead_is_dialled_no_more_and_not_named() {
    let said = in_own_process(&[], || {
        let mut job = dial_in_vain(|_, failures| failures >= 4);
        job[0].rail.close(1);
        let before = job[0].counter("tcp.dials");
        let start = Instant::now();
        job.run_until(|_| start.elapsed() > Duration::from_millis(100));
        assert_eq!(job[0].counter("tcp.dials"), before);
    });
    assert_eq!(said, [""; 0]);
}

#[test]
fn a_lack_of_descriptors_is_a_stall_that_is_named_once() {
    let said = in_own_process(&[], || {
        let mut job = fresh::<Sockets>(2);
        setrlimit(Resource::Nofile, Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) })
            .unwrap();
        let mut hoard: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
        // First the dialler has none, and then the listener.
        for short in [0, 1] {
            job.run_until(|job| {
                assert!(!job[0].try_send(1, 0, &[]));
                job[short].counter("tcp.descriptor_shortages") >= 2
            });
            fall_asleep(&mut job[short], Interest::Everything);
            hoard.pop();
        }
        job.greet(0, 1);
    });
    assert!(matches!(&said[..], [line] if line.contains("raise `ulimit -n`")), "{said:?}");
}

#[test]
fn a_forked_child_neither_ends_connections_nor_keeps_them_up() {
    in_own_process(&[], || {
        let mut job = connected::<Sockets>(2);
        // SAFETY: the only other thread is waiting for this one, and holds no lock.
        let Some(leaver) = Pid::from_raw(unsafe { libc::fork() }) else {
            drop(job);
            // SAFETY: it has no preconditions.
            unsafe { libc::_exit(0) }
        };
        assert_eq!(
            waitpid(Some(leaver), WaitOptions::empty()).unwrap().unwrap().1.exit_status(),
            Some(0)
        );
        job.greet(0, 1);
        assert_eq!((job[0].breaks.len(), job[1].breaks.len()), (0, 0));

        // SAFETY: as above.
        let Some(holder) = Pid::from_raw(unsafe { libc::fork() }) else {
            std::thread::sleep(Duration::from_secs(100));
            // SAFETY: as above.
            unsafe { libc::_exit(0) }
        };
        job[0].rail.close(1);
        job.run_until(|job| job[1].breaks == [0]);
        job.ends.iter_mut().for_each(|end| fall_asleep(end, Interest::Everything));
        kill_process(holder, Signal::KILL).unwrap();
    });
}
