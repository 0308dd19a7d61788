//! The cards and handshakes of tcp, verbs and fabric, and the witness's messages.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match bytes {
    [0..64, rest @ ..] => staunch_witness::fuzz::run(rest),
    [_, rest @ ..] => staunch_rails::fuzz::handshakes(rest),
    [] => {}
});
