#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| warrenmq_fuzz::checks::recovery::check(input));
