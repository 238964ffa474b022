//! The records of a sampled event: a fixed number on each CPU, all at one address.

use rustix::event::{EventfdFlags, eventfd};
use shared::kernel::{Attr, Period, Recording, Ring};
use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::{Arc, Mutex},
};

pub const SAMPLES_PER_CPU: usize = 5;

pub type Records = Arc<Mutex<Vec<u8>>>;

pub struct SimRing {
    /// It is never half full.
    bell: OwnedFd,
    pub records: Records,
}

impl SimRing {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            bell: eventfd(0, EventfdFlags::CLOEXEC)?,
            records: Records::default(),
        })
    }
}

impl Ring for SimRing {
    fn fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    fn drain(&mut self, into: &mut Vec<u8>) {
        into.append(&mut self.records.lock().unwrap());
    }
}

/// A `perf_event_attr`, with what a reader of records needs.
pub fn attr_bytes(attr: &Attr, recording: Recording) -> Vec<u8> {
    const WORDS: usize = 16;
    const SAMPLE_ID_ALL: u64 = 1 << 18;
    let (period, is_frequency) = match attr.period {
        Some(Period::Hertz(frequency)) => (frequency, 1 << 10),
        Some(Period::Events(period)) => (period, 0),
        None => (0, 0),
    };
    let type_and_size = u64::from(attr.type_id) | (WORDS as u64 * 8) << 32;
    let flags = is_frequency | u64::from(attr.precise_ip) << 15 | SAMPLE_ID_ALL;
    let mut words = vec![
        type_and_size,
        attr.config[0],
        period,
        recording.sample_type,
        0,
        flags,
    ];
    words.resize(WORDS, 0);
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

pub fn records(id: u64, tid: u32, recording: Recording) -> Vec<u8> {
    const SAMPLE_IN_USER_MODE: u64 = 9 | 2 << 32;
    // By their `PERF_SAMPLE_*` bits: identifier, IP, thread, time, address, period, call chain, weight and source.
    let thread = u64::from(tid) << 32 | u64::from(tid);
    let fields = [
        (16, id),
        (0, 0x1000),
        (1, thread),
        (2, 1),
        (3, 0x2000),
        (8, 1000),
        (5, 0),
        (14, 40),
        (15, 0),
    ];
    let body = Vec::from_iter(
        fields
            .iter()
            .filter(|(bit, _)| recording.sample_type >> bit & 1 == 1)
            .map(|it| it.1),
    );
    let header = SAMPLE_IN_USER_MODE | ((body.len() as u64 + 1) * 8) << 48;
    Vec::from_iter([header].into_iter().chain(body).flat_map(u64::to_le_bytes))
        .repeat(SAMPLES_PER_CPU)
}
