//! Joins the targets, which are compiled into the library, to libFuzzer. `ci/fuzz` builds it.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| nano_run::fuzzing::run(input));
