//! What is measured. Each also checks its result.

use std::collections::BTreeMap;

use staunch_core::{CommId, Outcome, Peer, RequestId, Value};

use super::job::{DEADLINE, Job, Member, RANKS_ON_HOST};

const WORLD: CommId = CommId::WORLD;

pub struct Protocol {
    pub name: &'static str,
    pub play: fn(&mut Job),
    /// One rank calls the roll, and so has frames for every other.
    pub has_caller: bool,
}

pub const PROTOCOLS: &[Protocol] = &[
    Protocol { name: "Agree", play: agree, has_caller: false },
    Protocol { name: "Agree whose root dies", play: agree_without_root, has_caller: false },
    Protocol { name: "Revoke", play: revoke, has_caller: false },
    Protocol { name: "News of a death", play: death, has_caller: false },
    Protocol { name: "Shrink after a death", play: shrink, has_caller: false },
    Protocol { name: "Heartbeats, for a deadline", play: heartbeats, has_caller: false },
    Protocol { name: "Vote on a silent host", play: vote, has_caller: true },
];

type Requests = BTreeMap<Peer, RequestId>;

fn start(job: &mut Job, start: impl Fn(Peer, &mut Member) -> RequestId) -> Requests {
    job.living().map(|(peer, member)| (peer, start(peer, member))).collect()
}

fn complete(job: &mut Job, requests: &Requests, is_right: impl Fn(&Member, Outcome) -> bool) {
    job.play_until(|peer, member| member.is_done(requests[&peer]));
    for (peer, member) in job.living() {
        let outcome = member.take(requests[&peer]);
        assert!(outcome.is_some_and(|it| is_right(member, it)), "rank {peer} got {outcome:?}");
    }
}

/// Only the last rank clears a bit.
fn start_agree(job: &mut Job) -> Requests {
    let last = job.size() - 1;
    start(job, |peer, member| member.start_agree(WORLD, if peer == last { 0b01 } else { 0b11 }))
}

fn agree(job: &mut Job) {
    let requests = start_agree(job);
    complete(job, &requests, |_, outcome| outcome == Value::Flag(0b01).into());
}

fn agree_without_root(job: &mut Job) {
    let requests = start_agree(job);
    job.play_round();
    job.kill(0);
    complete(job, &requests, |_, it| it.value == Value::Flag(0b01) && it.fault.is_some());
}

fn revoke(job: &mut Job) {
    job.living().take(1).for_each(|(_, member)| member.revoke(WORLD));
    job.play_until(|_, member| member.is_revoked(WORLD));
}

fn death(job: &mut Job) {
    let victim = job.size() / 2;
    job.kill(victim);
    job.play_until(|_, member| member.has_failed(victim));
}

fn shrink(job: &mut Job) {
    death(job);
    job.start_counting();
    let (survivors, requests) = (job.size() - 1, start(job, |_, it| it.start_shrink(WORLD)));
    complete(job, &requests, |member, outcome| match outcome {
        Outcome { value: Value::Communicator(comm), fault: None } => {
            member.peers(comm).size() == survivors
        }
        _ => false,
    });
}

fn heartbeats(job: &mut Job) {
    job.has_clock = true;
    (0..DEADLINE).for_each(|_| job.play_round());
    assert!(job.living().all(|(_, member)| member.counters().pings > 0));
}

fn vote(job: &mut Job) {
    let host = job.size() / 2..job.size() / 2 + RANKS_ON_HOST;
    job.stop(host.clone());
    job.has_clock = true;
    job.play_until(|_, member| host.clone().all(|peer| member.has_failed(peer)));
    assert!(job.living().all(|(_, member)| member.failed(WORLD).len() == host.len()));
}
