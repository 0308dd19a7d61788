//! Frames in engines that are at work, and tcp's records.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match bytes {
    [0..16, rest @ ..] => staunch_rails::fuzz::records(rest),
    [_, rest @ ..] => staunch_core::fuzz::run(rest),
    [] => {}
});
