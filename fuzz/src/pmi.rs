//! Both ends of PMI.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| staunch_pmi::fuzz::run(bytes));
