//! What only a hand on the wire can show: messages that are garbled, replayed, reordered or lost.

use std::sync::{Arc, Mutex};

use staunch_core::memory::Source;
use staunch_core::rail::{Event, Header, Rail, Urgency};
use zerocopy::IntoBytes;

use super::wire::{Kind, Prefix, VERSION};
use super::*;
use crate::Driven;

/// Peer 0 sends, and what peer 1 receives is recorded.
struct Pair {
    rails: [Fabric; 2],
    frames: Vec<u64>,
    breaks: [u32; 2],
}

impl Pair {
    fn connected() -> Self {
        let (secret, published) = (Secret::random().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let rails = [0, 1].map(|me| {
            let addresses = published.clone();
            let rail = Fabric::open(FabricConfig {
                me,
                size: 2,
                job: 1,
                secret: secret.clone(),
                local_index: me,
                devices: None,
                interfaces: None,
                one_host: true,
                patience: Duration::MAX,
                uses_wait_objects: true,
                directory: Box::new(move |peer| {
                    addresses.lock().unwrap().get(peer as usize).cloned()
                }),
            });
            rail.inspect(|rail| published.lock().unwrap().push(rail.address())).unwrap()
        });
        let mut pair = Self { rails, frames: Vec::new(), breaks: [0; 2] };
        pair.deliver(0);
        pair.frames.clear();
        pair
    }

    #[track_caller]
    fn run_until(&mut self, mut done: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !done(self) {
            assert!(start.elapsed() < Duration::from_secs(60), "the condition never held");
            for (rail, breaks) in self.rails.iter_mut().zip(&mut self.breaks) {
                rail.service();
                while let Some(event) = rail.poll() {
                    match event {
                        Event::Frame { header, .. } => self.frames.push(header.0[0]),
                        _ => *breaks += 1,
                    }
                }
            }
        }
    }

    fn deliver(&mut self, mark: u64) {
        let (header, urgency) = (Header([mark, 0]), Urgency::Normal);
        self.run_until(|pair| pair.rails[0].send(1, header, [][..].into(), urgency).is_ok());
        self.run_until(|pair| pair.frames.last() == Some(&mark));
    }

    fn link(&mut self) -> &mut link::Link {
        self.rails[0].links.get(1).unwrap()
    }

    fn frame(&mut self, number: u16, mark: u64) -> Vec<u8> {
        [
            Prefix::new(self.link().token_out, 0, Kind::Frame, number, 0).as_bytes(),
            [mark, 0].as_bytes(),
        ]
        .concat()
    }

    fn hello(&mut self, version: u64) -> Vec<u8> {
        let rail = &mut self.rails[0];
        let hello = rail.identity.hello(1, rail.links.get(1).unwrap(), 0);
        [Prefix::new(version, 0, Kind::Hello, 0, 0).as_bytes(), hello.as_bytes()].concat()
    }

    fn send_raw(&mut self, message: &[u8]) {
        let (to, rail) = (self.link().address.unwrap(), &mut self.rails[0]);
        let buffer = rail.pool.take(&rail.endpoint).unwrap();
        buffer.bytes.part(0, message.len()).fill_from(message.into());
        self.run_until(|it| {
            let Fabric { shares, links, endpoint, .. } = &mut it.rails[0];
            let post = |claim| {
                let tag = Posted::Send { buffer, peer: 1, epoch: None, claim };
                // SAFETY: the buffer is of the endpoint's pool.
                unsafe { endpoint.send(buffer, message.len(), to, tag) }
            };
            shares.send(&mut links.get(1).unwrap().holding, post).is_ok()
        });
    }
}

#[test]
#[ignore = "needs libfabric, which ci/fabric provides"]
fn garbled_messages_and_other_versions_are_counted_and_harm_nothing() {
    let mut pair = Pair::connected();
    let (frame, hello) = (pair.frame(1, 99), pair.hello(VERSION));
    let mut garbled = vec![pair.hello(VERSION + 1), pair.frame(0, 99), pair.frame(5000, 99)];
    let flipped = |message: &[u8], at: usize| {
        let mut message = message.to_vec();
        message[at] ^= 0xf5;
        message
    };
    let (token_and_sender, prefix) = (0..12, size_of::<Prefix>());
    garbled.extend(token_and_sender.clone().map(|at| flipped(&frame, at)));
    garbled.extend(token_and_sender.chain(prefix..hello.len()).map(|at| flipped(&hello, at)));
    for message in [frame, hello] {
        garbled.extend((0..message.len()).map(|len| message[..len].to_vec()));
    }
    garbled.extend((0..100).map(|_| (0..fastrand::u8(..)).map(|_| fastrand::u8(..)).collect()));
    garbled.iter().for_each(|message| pair.send_raw(message));
    pair.deliver(1);
    assert_eq!(pair.rails[1].counters.messages_refused, garbled.len() as u64);
    assert_eq!((pair.frames, pair.breaks), (vec![1], [0, 0]));
}

#[test]
#[ignore = "needs libfabric, which ci/fabric provides"]
fn messages_of_an_earlier_connection_change_nothing() {
    let mut pair = Pair::connected();
    let recorded = [pair.hello(VERSION), pair.frame(0, 99), pair.frame(1, 99)];
    pair.rails[0].break_connection(1);
    pair.deliver(1);
    recorded.iter().for_each(|message| pair.send_raw(message));
    pair.deliver(2);
    assert_eq!((pair.frames, pair.breaks), (vec![1, 2], [1, 1]));
}

#[test]
#[ignore = "needs libfabric, which ci/fabric provides"]
fn frames_that_complete_out_of_order_are_reported_in_order() {
    let mut pair = Pair::connected();
    pair.link().flow.sent = 5;
    for number in [3, 2, 1, 4] {
        let frame = pair.frame(number, number.into());
        pair.send_raw(&frame);
    }
    pair.deliver(5);
    assert_eq!((pair.frames, pair.rails[1].counters.frames_reordered), (vec![1, 2, 3, 4, 5], 2));
}

#[test]
#[ignore = "needs libfabric, which ci/fabric provides"]
fn a_frame_that_is_lost_in_silence_ends_in_a_break() {
    let mut pair = Pair::connected();
    pair.link().flow.sent += 1;
    assert!(pair.rails[0].send(1, Header([99, 0]), [][..].into(), Urgency::Normal).is_ok());
    pair.run_until(|pair| pair.breaks == [1, 1]);
    pair.deliver(1);
    assert_eq!(pair.frames, [1]);
}

#[test]
#[ignore = "needs libfabric, which ci/fabric provides"]
fn numbers_wrap() {
    let mut pair = Pair::connected();
    let near = u16::MAX - 2;
    let flow = &mut pair.link().flow;
    (flow.sent, flow.arrived_there, flow.taken_there) = (near, near, near);
    let flow = &mut pair.rails[1].links.get(0).unwrap().flow;
    (flow.arrived, flow.taken, flow.told_arrived, flow.told_taken) = (near, near, near, near);
    (0..300).for_each(|mark| pair.deliver(mark));
    assert_eq!((pair.frames, pair.breaks), (Vec::from_iter(0..300), [0, 0]));
}

#[test]
#[ignore = "needs libfabric, which ci/fabric provides"]
fn a_lasting_refusal_does_not_pass_for_the_arrival_of_an_injected_frame() {
    let mut pair = Pair::connected();
    pair.run_until(|pair| pair.rails[0].is_flushed() && pair.link().holding.sends == 0);
    assert!(pair.rails[0].send(1, Header([1, 0]), [][..].into(), Urgency::Normal).is_ok());
    pair.link().refused_since = Some(Instant::now() - 2 * tuning::LASTING_REFUSAL);
    assert!(!pair.rails[0].is_flushed());
    pair.run_until(|pair| pair.rails[0].is_flushed());
    assert_eq!(pair.frames, [1]);
}

#[test]
#[ignore = "needs libfabric, which ci/fabric provides"]
fn frames_and_hellos_pass_when_silent_peers_hold_all_slots_but_one() {
    let mut pair = Pair::connected();
    let slots = pair.rails[0].endpoint.domain.send_slots;
    pair.run_until(|pair| pair.rails[0].is_flushed() && pair.link().holding.sends == 0);
    (1..slots).for_each(|_| pair.rails[0].shares.on_inject(&mut Default::default()));
    let injected = pair.rails[0].counters.frames_injected;
    (0..200).for_each(|mark| pair.deliver(mark));
    pair.rails[0].break_connection(1);
    pair.deliver(200);
    assert_eq!(pair.rails[0].counters.frames_injected, injected);
    assert_eq!(pair.frames, Vec::from_iter(0..=200));
}

fn large() -> Source<'static> {
    Source::from(&*vec![1; tuning::WORTH_REGISTERING_BYTES].leak())
}

#[test]
#[ignore = "needs libfabric, which ci/fabric provides"]
fn a_voided_key_is_remembered_until_its_holder_knows() {
    let mut pair = Pair::connected();
    let key = pair.rails[0].expose(1, large()).unwrap();
    let (_, mark) = pair.rails[0].transfers.exposed().next().unwrap();
    pair.rails[0].withdraw(1, key);
    pair.rails[0].transfers.voided.forget(1, 0);
    pair.rails[0].transfers.voided.forget(0, 1);
    assert!(pair.rails[0].transfers.voided.contains(mark));
    pair.run_until(|pair| !pair.rails[0].transfers.voided.contains(mark));
    assert_eq!(pair.breaks, [0, 0]);
}

#[test]
#[ignore = "needs libfabric, which ci/fabric provides"]
fn a_registration_that_will_not_close_takes_the_endpoint_with_it() {
    let mut pair = Pair::connected();
    let rail = &mut pair.rails[0];
    let key = rail.expose(1, large()).unwrap();
    rail.transfers.exposed().for_each(|(region, _)| region.refuse_to_close());
    rail.transfers.kept.clear();
    rail.release(1, key);
    assert!(rail.transfers.endpoint.is_none() && rail.expose(1, large()).is_none());
    pair.deliver(1);
}

#[test]
#[ignore = "needs libfabric, which ci/fabric provides"]
fn a_dial_that_is_half_accepted_does_not_outlive_the_endpoint() {
    let mut pair = Pair::connected();
    let rail = &mut pair.rails[0];
    let key = rail.expose(1, large()).unwrap();
    // As a reader does that is descheduled between its connect and its request.
    let socket = rail.provider().starts_with("tcp").then(|| {
        let door = rail.transfers.door().unwrap();
        let port = u16::from_be_bytes([door[2], door[3]]);
        std::net::TcpStream::connect((provider::ip_of(door).unwrap(), port)).unwrap()
    });
    rail.service();
    let domain = Arc::downgrade(&rail.transfers.endpoint.as_ref().unwrap().domain);
    rail.withdraw(1, key);
    // Without valgrind, the use of freed memory seldom shows.
    assert!(rail.provider() != "tcp" || domain.upgrade().is_none());
    drop(socket);
    pair.deliver(1);
    assert!(pair.rails[0].expose(1, large()).is_some());
    pair.deliver(2);
    assert_eq!((pair.frames, pair.breaks), (vec![1, 2], [0, 0]));
}
