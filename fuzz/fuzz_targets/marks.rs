#![no_main]

libfuzzer_sys::fuzz_target!(|data| tests::parsers::marks(data));
