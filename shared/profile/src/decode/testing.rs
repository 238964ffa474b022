//! Events and records for unit tests.

use super::{Raw, SampledEvent, bytes_of, kind, misc};

/// An event with one id, whose samples have the fields of `sample_type`.
pub fn event(sample_type: u64, id: u64) -> SampledEvent {
    SampledEvent {
        attr: bytes_of(&[0, 0, 1, sample_type]),
        ids: vec![id],
        ..SampledEvent::default()
    }
}

/// A whole record whose body is `words`.
pub fn record(kind: u32, misc: u16, words: &[u64]) -> Vec<u8> {
    let size = Raw::HEADER + size_of_val(words);
    [&Raw::header(kind, misc, size as u16), &bytes_of(words)[..]].concat()
}

/// A whole sample record of kernel mode whose body is `words`.
pub fn kernel_sample(words: &[u64]) -> Vec<u8> {
    record(kind::SAMPLE, misc::KERNEL, words)
}
