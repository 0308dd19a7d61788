//! Fuzz targets for addresses, prefixes and hellos.

use staunch_core::memory::Source;
use staunch_tamper::Input;
use zerocopy::IntoBytes;

use super::handshake::Identity;
use super::link::Link;
use super::name_in;
use super::wire::{Kind, Prefix, VERSION};
use crate::fuzz::{JOB, carry, secret};

const DIALECT: &str = "tcp;ofi_rxm/1";

pub fn address() -> Vec<u8> {
    [DIALECT.as_bytes(), &[0; 17]].concat()
}

pub fn read_address(bytes: &[u8]) {
    match name_in(DIALECT, bytes) {
        Ok(name) => assert_eq!([DIALECT.as_bytes(), &[0], name].concat(), bytes),
        Err(error) => assert!(!error.to_string().contains('\0')),
    }
}

/// A hello is believed only as it was sent, and from its sender.
pub fn hello(input: &mut Input<'_>) {
    let identity = |me| Identity { me, job: JOB, secret: secret(), nonce: [me as u8; _] };
    let mut link = Link::default();
    link.ours = carry(&link.ours, input).0;
    let genuine = identity(1).hello(0, &link, input.number() as u32);
    let sent = [Prefix::new(VERSION, 1, Kind::Hello, 0, 0).as_bytes(), genuine.as_bytes()].concat();
    let mut message = sent.clone();
    input.tamper(&mut message);
    let Some((prefix, body)): Option<(Prefix, _)> = Source::from(&message[..]).split_value() else {
        return;
    };
    if prefix.kind() == Some(Kind::Hello) {
        let is_same = (prefix.token.get(), prefix.sender()) == (VERSION, 1)
            && body.to_vec() == genuine.as_bytes();
        assert_eq!(identity(0).verify(&prefix, body).is_some(), is_same);
    }
}
