//! A fuzz target: a guard hears datagrams that are damaged, or that say anything at all.

use staunch_rails::Secret;
use staunch_tamper::Input;
use zerocopy::{FromBytes, IntoBytes};

use crate::case::Case;
use crate::message::{Answer, Message, Packet};
use crate::seal::Seal;

/// Plays one input.
pub fn run(bytes: &[u8]) {
    let (mut input, secret) = (Input(bytes), Secret::from_bytes([7; _]));
    let mut ranks = [1, 2, u32::MAX].map(|rank| Seal::for_rank(secret.clone(), rank));
    let (mut guard, mut case) = (Seal::for_guard(secret, 0), Case::default());
    while !input.is_spent() {
        let mut packet = input.array::<{ size_of::<Packet>() }>();
        (packet[0], packet[1]) = (packet[0] % 32, packet[1] / 255);
        let packet = Packet::read_from_bytes(&packet).expect("it has that size");
        let Some(message) = packet.unpack() else { continue };
        assert_eq!(message.pack().unpack(), Some(message));

        let genuine = ranks[input.below(3)].close(0, message);
        let mut datagram = genuine.as_bytes().to_vec();
        input.tamper(&mut datagram);
        let opened = guard.open(&datagram);
        assert_eq!(opened.map(|it| it.1), (datagram == genuine.as_bytes()).then_some(message));
        assert_eq!(guard.open(&datagram), None, "it counted twice");
        match opened {
            Some((asker, Message::Question(_, question))) => {
                case.hear(asker, input.byte(), question);
            }
            Some((_, Message::Answer(_, Answer::Testimony(verdict)))) => {
                case.verdict = Some(verdict);
            }
            _ => {}
        }
    }
}

#[test]
fn random_inputs_do_no_harm() {
    staunch_tamper::try_random_inputs(100, run);
}
