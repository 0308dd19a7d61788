//! The front of a long message, sent behind its offer.

use staunch_core::memory::Sink;
use staunch_core::rail::{Rail, ReadId, RemoteKey};
use staunch_rails::Tcp;

use super::Sockets;
use crate::job::{Job, LARGE, connected, holds, memory, pattern, until};

const ONE_PIECE: usize = 200 << 10;
/// More than the kernel takes while no one reads.
const LONGEST_LEAD: usize = 8 << 20;

/// Has peer 0 offer `contents`, and peer 1 stop at the offer.
fn offer(job: &mut Job<Tcp>, contents: &[u8]) -> RemoteKey {
    let key = job.expose(0, 1, memory(contents.to_vec()).as_source());
    job[0].rail.foresee_read(1, key);
    job.send(0, 1, 7, b"offer");
    until(|| {
        job[1].take_event(None);
        job[1].frames.pop_front().is_some()
    });
    key
}

fn start_read(job: &mut Job<Tcp>, key: RemoteKey, len: usize) -> Sink<'static> {
    let sink = memory(vec![0; len + 1]);
    job[1].rail.read(0, key, sink.part(0, len), ReadId(1)).unwrap();
    sink
}

fn assert_read(job: &mut Job<Tcp>, sink: Sink<'_>, contents: &[u8]) {
    assert!(job.await_read(1, ReadId(1)));
    assert!(holds(sink, &[contents, &[0]].concat()));
}

#[test]
fn a_prompt_read_asks_only_for_what_its_lead_lacks() {
    for (len, requests) in [(ONE_PIECE, 0), (LONGEST_LEAD, 0), (LONGEST_LEAD + 1, 1)] {
        let (mut job, contents) = (connected::<Sockets>(2), pattern(1, len));
        let (key, writes) = (offer(&mut job, &contents), job[1].counter("tcp.writes"));
        let sink = start_read(&mut job, key, len);
        assert_read(&mut job, sink, &contents);
        assert_eq!(job[1].counter("tcp.writes") - writes, requests);
        assert_eq!(job[0].counter("tcp.bytes_served"), len as u64);
        assert_eq!(job[0].counter("tcp.leads"), 1);
    }
}

#[test]
fn a_late_or_a_shorter_read_wastes_its_lead_and_the_next_offers_have_none() {
    for (is_late, len) in [(true, LONGEST_LEAD), (false, 1000)] {
        let (mut job, contents) = (connected::<Sockets>(2), pattern(1, LONGEST_LEAD));
        let key = offer(&mut job, &contents);
        if is_late {
            job.greet(0, 1);
        }
        let sink = start_read(&mut job, key, len);
        assert_read(&mut job, sink, &contents[..len]);
        job.greet(1, 0);
        assert_eq!(job[1].counter("tcp.wasted_leads"), 1);
        // The lead was cut short.
        assert!(job[0].counter("tcp.bytes_served") < (LONGEST_LEAD + len) as u64);
        for leads in [[1; 32].as_slice(), &[2]].concat() {
            let key = offer(&mut job, &contents[..ONE_PIECE]);
            let sink = start_read(&mut job, key, ONE_PIECE);
            assert_read(&mut job, sink, &contents[..ONE_PIECE]);
            assert_eq!(job[0].counter("tcp.leads"), leads);
        }
    }
}

#[test]
fn a_lead_may_pass_the_answer_to_an_earlier_request() {
    let mut job = connected::<Sockets>(2);
    let (first, second) = (pattern(1, LARGE), pattern(2, LARGE));
    let (key, early) =
        (job.expose(0, 1, memory(first.clone()).as_source()), memory(vec![0; LARGE]));
    job[1].rail.read(0, key, early, ReadId(2)).unwrap();
    let key = offer(&mut job, &second);
    let sink = start_read(&mut job, key, LARGE);
    assert_read(&mut job, sink, &second);
    assert!(job.await_read(1, ReadId(2)) && holds(early, &first));
    assert_eq!(job[0].counter("tcp.bytes_served"), 2 * LARGE as u64);
}

#[test]
fn a_led_read_that_is_cancelled_withdrawn_or_cut_ends_at_most_once() {
    let faults = ["cancelled", "withdrawn", "cut"].into_iter();
    for (fault, len) in faults.flat_map(|it| [(it, LONGEST_LEAD), (it, LONGEST_LEAD + LARGE)]) {
        let mut job = connected::<Sockets>(2);
        let key = offer(&mut job, &pattern(1, len));
        let sink = start_read(&mut job, key, len);
        match fault {
            "cancelled" => job[1].rail.cancel_read(0, ReadId(1)),
            "withdrawn" => job[0].rail.withdraw(1, key),
            _ => job[1].rail.sever(0, 0),
        }
        job.greet(1, 0);
        if fault == "cancelled" {
            job.run_until(|job| job[1].counter("tcp.bytes_read") == len as u64);
            assert!(job[1].reads.is_empty() && holds(sink, &vec![0; len + 1]));
        } else {
            assert!(!job.await_read(1, ReadId(1)) && job[1].reads.is_empty());
        }
    }
}
