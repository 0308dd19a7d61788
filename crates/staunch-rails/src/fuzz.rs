//! Fuzz targets for what the network rails parse. None opens a socket or an adapter.

use staunch_tamper::Input;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Secret, fabric, rails, tcp, verbs};

pub(crate) const JOB: u64 = 99;

/// Plays one input to tcp's parser of records.
pub fn records(bytes: &[u8]) {
    tcp::fuzz::records(&mut Input(bytes));
}

/// Plays one input to the parsers of cards, addresses and handshakes.
pub fn handshakes(bytes: &[u8]) {
    let mut input = Input(bytes);
    let targets =
        [rails::fuzz::card, tcp::fuzz::handshake, verbs::fuzz::dials, fabric::fuzz::hello];
    input.pick(&targets)(&mut input);
}

pub(crate) fn secret() -> Secret {
    Secret::from_bytes([7; _])
}

/// A packet as it arrives, which is of the same length, and whether it is as it was sent.
pub(crate) fn carry<T: FromBytes + IntoBytes + Immutable>(
    sent: &T,
    input: &mut Input<'_>,
) -> (T, bool) {
    let mut bytes = sent.as_bytes().to_vec();
    if input.flag() {
        input.tamper(&mut bytes);
    }
    bytes.resize(size_of::<T>(), 0);
    (T::read_from_bytes(&bytes).expect("it has that size"), bytes == sent.as_bytes())
}

#[test]
fn random_inputs_do_no_harm() {
    staunch_tamper::try_random_inputs(200, records);
    staunch_tamper::try_random_inputs(400, handshakes);
}
