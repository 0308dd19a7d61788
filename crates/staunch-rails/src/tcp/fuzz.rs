//! Fuzz targets for addresses, the handshake and records.

use std::net::SocketAddr;

use staunch_core::memory::{Sink, Source};
use staunch_core::rail::ReadId;
use staunch_tamper::Input;
use zerocopy::IntoBytes;

use super::address::{decode, encode, sort};
use super::counters::Counters;
use super::handshake::Identity;
use super::inbox::{Arrival, Buffers, Inbox};
use super::record::Prefix;
use super::tuning::MAX_PAYLOAD;
use crate::fuzz::{JOB, carry, secret};

pub fn address() -> Vec<u8> {
    encode(&[SocketAddr::from(([192, 0, 2, 1], 9)), SocketAddr::from(([1_u16; 8], 9))])
}

pub fn read_address(bytes: &[u8]) {
    if let Some(mut addresses) = decode(bytes) {
        assert_eq!(encode(&addresses), bytes);
        sort(&mut addresses, &[], None);
    }
}

/// It succeeds exactly if no packet was changed.
pub fn handshake(input: &mut Input<'_>) {
    let identity = |me| Identity { me, size: 3, job: JOB, secret: secret(), host: [1; _] };
    let (dialler, listener) = (identity(0), identity(1));
    let address = SocketAddr::from(([192, 0, 2, 1], 9));
    let hello = dialler.hello(1, address, input.flag()).expect("there are random bytes");
    let (heard, is_same_hello) = carry(&hello, input);
    if listener.judge(&heard, address).is_err() {
        return assert!(!is_same_hello);
    }
    assert!(heard.from.get() < 3 && heard.from != 1);
    let challenge = listener.challenge(&heard).expect("there are random bytes");
    let (arrived, is_same_challenge) = carry(&challenge, input);
    let response = dialler.respond(&hello, &arrived, input.number());
    assert_eq!(response.is_some(), is_same_hello && is_same_challenge);
    if let Some((response, is_same)) = response.map(|it| carry(&it, input)) {
        assert_eq!(listener.accepts(&heard, &challenge, &response), is_same);
    }
}

const LENGTHS: [usize; 7] = [1, 8, 100, 5000, 70_000, MAX_PAYLOAD, MAX_PAYLOAD + 1];

/// Records arrive in pieces of any length, while reads are started and cancelled.
pub fn records(input: &mut Input<'_>) {
    let mut reads = Reads::default();
    let (mut inbox, mut spare, mut counters) =
        (Inbox::default(), Buffers::default(), Counters::default());
    let mut stream = Vec::new();
    for _ in 0..64 {
        match input.below(8) {
            0 => reads.start(&mut inbox, input),
            1 if input.flag() => reads.open.pop().into_iter().for_each(|id| inbox.cancel(id)),
            1..4 => {
                let (kind, len) = match input.below(8) {
                    0 => (input.pick(&[Prefix::REQUEST, Prefix::REFUSAL, Prefix::WASTE]), 0),
                    1..4 => (Prefix::PIECE, input.pick(&LENGTHS)),
                    4 => (Prefix::LEAD, input.pick(&LENGTHS)),
                    _ => (Prefix::FRAME, input.pick(&LENGTHS)),
                };
                let more = if kind == Prefix::LEAD { input.pick(&[0, 0, 7, 92, 5000]) } else { 1 };
                let prefix = Prefix::new(kind, len, [1, more]);
                let prefix = if input.below(4) == 3 { carry(&prefix, input).0 } else { prefix };
                stream.extend_from_slice(prefix.as_bytes());
                stream.append(&mut vec![input.byte(); len]);
            }
            _ => {
                let most = input.pick(&[usize::MAX, usize::MAX, 1, 23, 1000, 100_000]);
                let read = |first: Sink<'_>, second: Sink<'_>| {
                    assert!(first.len() + second.len() > 0, "it would be taken for the end");
                    let arrived =
                        Source::from(&stream[..]).part(0, most.min(first.len() + second.len()));
                    first.fill_from(arrived);
                    second.fill_from(arrived.part(first.len(), usize::MAX));
                    Ok(arrived.len())
                };
                let len = inbox.receive(read, &mut spare, &mut counters).expect("it cannot fail");
                stream.drain(..len);
                if !parse(&mut inbox, &mut counters, &mut reads, input) {
                    while let Some(id) = inbox.abandon() {
                        reads.end(id, false);
                    }
                    return assert_eq!(reads.open, []);
                }
                assert!(inbox.front().is_none_or(|(_, len, bytes)| bytes.len() < len));
                inbox.tidy(&mut spare);
            }
        }
        if input.is_spent() {
            break;
        }
    }
}

/// Says whether the stream still makes sense.
fn parse(
    inbox: &mut Inbox,
    counters: &mut Counters,
    reads: &mut Reads,
    input: &mut Input<'_>,
) -> bool {
    loop {
        match inbox.next(counters) {
            Ok(Some(Arrival::Frame(_, payload))) => {
                assert!(payload.to_vec().len() <= MAX_PAYLOAD);
                if input.flag() {
                    reads.start(inbox, input);
                }
            }
            Ok(Some(Arrival::Read { id, whole })) => reads.end(id, whole),
            Ok(Some(Arrival::Request { range, .. })) => assert!(!range.is_empty()),
            Ok(Some(Arrival::UnwantedLead { .. } | Arrival::Waste { .. })) => {}
            end => return end.is_ok(),
        }
    }
}

#[derive(Default)]
struct Reads {
    /// Each is an allocation, so that a sanitizer sees its ends.
    sinks: Vec<Vec<u8>>,
    /// In the order in which they must end.
    open: Vec<ReadId>,
    /// Those of which a lead brought only the front.
    half_led: Vec<ReadId>,
}

impl Reads {
    fn start(&mut self, inbox: &mut Inbox, input: &mut Input<'_>) {
        let id = ReadId(self.sinks.len() as u64);
        let sink = Sink::from(&mut self.sinks.push_mut(vec![0; input.pick(&LENGTHS)])[..]);
        // SAFETY: the bytes are not touched, moved or freed before the inbox is dropped.
        let missing = inbox.expect(id, 1, unsafe { sink.detach() });
        self.half_led.extend((missing.start > 0 && !missing.is_empty()).then_some(id));
        self.open.insert(if missing.is_empty() { 0 } else { self.open.len() }, id);
    }

    /// Reads end once each, and not after a cancel. They end in order, unless a lead is refused.
    fn end(&mut self, id: ReadId, whole: bool) {
        let index = self.open.iter().position(|&it| it == id).expect("it is open");
        assert!(index == 0 || !whole && self.half_led.contains(&id));
        self.open.remove(index);
    }
}
