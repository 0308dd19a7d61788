//! Fuzz targets for addresses, dial packets and frames.

use staunch_tamper::Input;
use zerocopy::IntoBytes;

use super::address::{Address, LocalPort};
use super::frame;
use super::handshake::{Attempts, Packet, Verdict};
use super::seal::Sealed;
use crate::fuzz::{JOB, carry, secret};

fn port() -> LocalPort {
    let (max_message, network) = ((1 << 30).into(), Address::ROCE_V2);
    let address = Address { max_message, network, mtu: 5, reads_served: 16, ..Default::default() };
    LocalPort { address, number: 1, gid_index: 0, pkey_index: 0, reads_issued: 16 }
}

pub fn address() -> Vec<u8> {
    port().address.as_bytes().into()
}

pub fn read_address(bytes: &[u8]) {
    if let Ok(path) = port().path_to(bytes) {
        assert!((1..=5).contains(&path.mtu) && path.reads_issued <= 16);
        assert!((frame::MAX_PAYLOAD..=1 << 30).contains(&path.max_message));
    }
}

/// A member may put anything in a packet, and a stranger may change it afterwards.
pub fn dials(input: &mut Input<'_>) {
    let (mut attempts, secret) = (Attempts::default(), secret());
    while !input.is_spent() {
        let mut packet = Packet::between(JOB, 1, 0, port().address);
        packet.kind = input.pick(&[Packet::HELLO, Packet::LAST_HELLO, Packet::RESET]);
        (packet.attempt, packet.paired_with) = (input.number().into(), input.number().into());
        let packet = carry(&packet, input).0;
        let (sealed, is_same) = carry(&Sealed::new(packet, &secret), input);
        let Some(packet) = sealed.open(&secret, JOB, 0, 3) else { continue };
        assert!(is_same && packet.from.get() < 3);
        read_address(packet.address.as_bytes());
        let before = attempts.theirs;
        match attempts.judge(packet) {
            Verdict::Accept { .. } if attempts.ours == 0 => attempts.begin(),
            Verdict::Accept { .. } => attempts.theirs = packet.attempt.get(),
            Verdict::Break => attempts.end(),
            Verdict::Ignore | Verdict::Refuse => {}
        }
        assert!([0, before].contains(&attempts.theirs) || before == 0, "it paired twice");

        let bytes = vec![0; input.below(512)];
        assert_eq!(frame::read(bytes[..].into()).is_some(), bytes.len() >= frame::HEADER_BYTES);
    }
}
