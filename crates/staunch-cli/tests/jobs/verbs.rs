//! What the verbs rail costs and survives, as the counters show it.

use staunch::{Error, Job};

use crate::harness::{Program, setting};
use crate::rank::*;

fn run_on_verbs(body: impl FnOnce(&Job)) {
    Program::new(body).with("STAUNCH_RAILS", "verbs").run(2).expect_survival(&[]);
}

/// How much `work` raises each counter of this rank. Neither rank starts or goes on early.
fn rise<const N: usize>(job: &Job, stage: &str, names: [&str; N], work: impl FnOnce()) -> [u64; N] {
    let read_and_meet = |when| {
        let counts = names.map(|name| counter(job, &format!("verbs.{name}")));
        mark(&format!("{when} {stage} {}", number()));
        compute_until(&format!("{when} {stage} {}", 1 - number()));
        counts
    };
    let before = read_and_meet("before");
    work();
    let after = read_and_meet("after");
    std::array::from_fn(|index| after[index] - before[index])
}

fn send_from_rank_0(job: &Job, bytes: &mut [u8], seed: usize) {
    if number() == 0 {
        bytes.copy_from_slice(&pattern(seed, bytes.len()));
        job.world().send(bytes, 1, 0).unwrap();
    } else {
        job.world().receive(bytes, 0, 0).unwrap();
        assert_pattern(bytes, seed);
    }
}

#[test]
#[ignore = "needs RDMA adapters, which hw-tests/run provides"]
fn eight_bytes_are_one_inline_work_request() {
    run_on_verbs(|job| {
        assert_works(&job.world());
        let names = ["frames_sent", "work_requests", "inline_sends", "registrations"];
        let send = || send_from_rank_0(job, &mut [0; 8], 1);
        // A heartbeat may fall in any one try, and can only add to the counts.
        let least = (0..16).map(|at| rise(job, &format!("send {at}"), names, send)).min();
        assert_eq!(least, Some([[1, 1, 1, 0], [0; 4]][number()]));
    });
}

#[test]
#[ignore = "needs RDMA adapters, which hw-tests/run provides"]
fn a_mebibyte_is_copied_by_no_cpu() {
    run_on_verbs(|job| {
        assert_works(&job.world());
        let send = || send_from_rank_0(job, &mut vec![0; MIB], 1);
        let names = ["bytes_copied", "rdma_read_bytes", "frames_sent", "frames_received"];
        let [copied, read, sent, received] = rise(job, "send", names, send);
        // The envelope is copied, and so are the 16 bytes of each probe of a peer that is slow.
        assert!(copied <= 64 + 16 * (sent + received - 2), "{copied} in {sent} and {received}");
        assert_eq!(read, [0, MIB as u64][number()]);
    });
}

#[test]
#[ignore = "needs RDMA adapters, which hw-tests/run provides"]
fn a_registered_buffer_is_reused_with_no_new_registration() {
    run_on_verbs(|job| {
        let mut buffer = job.allocate(MIB).unwrap();
        send_from_rank_0(job, &mut buffer, 0);
        let reuse = || (1..5).for_each(|seed| send_from_rank_0(job, &mut buffer, seed));
        let rise = rise(job, "reuse", ["registrations", "rdma_read_bytes"], reuse);
        assert_eq!(rise, [0, [0, 4 * MIB as u64][number()]]);
    });
}

#[test]
#[ignore = "needs RDMA adapters, which hw-tests/run provides"]
fn a_plain_buffer_is_registered_once_unless_a_setting_says_otherwise() {
    let program = Program::new(|job| {
        let mut buffer = vec![0; MIB];
        let reuse = || (1..5).for_each(|seed| send_from_rank_0(job, &mut buffer, seed));
        let keeps = setting::<String>("STAUNCH_REGISTRATIONS").is_some_and(|it| it == "keep");
        assert_eq!(rise(job, "reuse", ["registrations"], reuse), [if keeps { 1 } else { 4 }]);
    });
    for value in ["keep", "drop"] {
        let program = program.with("STAUNCH_RAILS", "verbs").with("STAUNCH_REGISTRATIONS", value);
        program.run(2).expect_survival(&[]);
    }
}

#[test]
fn a_setting_for_registrations_that_makes_no_sense_is_named() {
    let program = Program::bare(|| {
        let Err(Error::Start(why)) = staunch::init() else { panic!("it started") };
        assert!(why.starts_with("STAUNCH_REGISTRATIONS is `") && why.contains("`drop`"), "{why}");
    });
    program.with("STAUNCH_REGISTRATIONS", "yes").run(1).expect_passed(1);
}

#[test]
#[ignore = "needs RDMA adapters, which hw-tests/run provides"]
fn traffic_goes_on_once_and_in_order_when_a_revoke_breaks_the_connection() {
    const ROUNDS: usize = 4;
    const MESSAGES: usize = 60;
    run_on_verbs(|job| {
        let (world, other) = (job.world(), 1 - number());
        let len = |at: usize| [8, 2 * KIB, 8, 20 * KIB, 8, LONG][at % 6];
        for round in 0..ROUNDS {
            let (doomed, is_sender) = (world.duplicate().unwrap(), round % 2 == number());
            let withdrawn = is_sender.then(|| doomed.start_send_owned(pattern(0, MIB), other, 0));
            if !is_sender {
                doomed.probe(other, 0).unwrap();
            }
            world.barrier().unwrap();
            let send = |at| {
                if is_sender && at == MESSAGES / 2 {
                    doomed.revoke();
                }
                world.start_send_owned(pattern(round + at, len(at)), other, at as u32)
            };
            let sends: Vec<_> = (0..MESSAGES).map(send).collect();
            let mut buffer = vec![0; LONG];
            for at in 0..MESSAGES {
                let status = world.receive(&mut buffer, other, None).unwrap();
                assert_eq!((status.tag as usize, status.bytes), (at, len(at)));
                assert_pattern(&buffer[..len(at)], round + at);
            }
            sends.into_iter().for_each(|mut send| send.wait().unwrap());
            withdrawn.into_iter().for_each(|mut it| assert_eq!(it.wait(), Err(Error::Revoked)));
        }
        world.barrier().unwrap();
        assert_eq!((world.try_probe(other, None), world.failed()), (Ok(None), vec![]));
        assert!(counter(job, "engine.breaks") > 0);
    });
}
