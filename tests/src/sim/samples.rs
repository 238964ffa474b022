//! The records that sampling groups write: samples that follow the workload, and its mapping.

use super::{
    program::Program,
    rules::Event,
    state::State,
    workload::{BUSIEST, Bottleneck, CULPRIT_CYCLES, CULPRIT_EVENTS},
};
use rustix::event::{EventfdFlags, eventfd};
use shared::kernel::{Attr, Period, Recording, Ring};
use std::{
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
    sync::{Arc, Mutex},
};

/// The address at which the whole program is mapped.
const BASE: u64 = 0x40_0000;
/// The kernel throttles an event that fires more often: 100,000 times a second.
const MOST_SAMPLES_PER_NS: f64 = 1e-4;
/// Its multiples spread evenly between 0 and 1, so a few hundred samples give shares within a point.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

const RECORD_MMAP: u64 = 1;
const RECORD_SAMPLE: u64 = 9;
const MISC_USER: u64 = 2;
const MISC_EXACT_IP: u64 = 1 << 14;

/// The numbers of the `PERF_SAMPLE_*` bits.
mod bit {
    pub const IP: u32 = 0;
    pub const TID: u32 = 1;
    pub const TIME: u32 = 2;
    pub const ADDR: u32 = 3;
    pub const CALLCHAIN: u32 = 5;
    pub const CPU: u32 = 7;
    pub const PERIOD: u32 = 8;
    pub const BRANCH_STACK: u32 = 11;
    pub const REGS_USER: u32 = 12;
    pub const STACK_USER: u32 = 13;
    pub const WEIGHT: u32 = 14;
    pub const DATA_SRC: u32 = 15;
    pub const IDENTIFIER: u32 = 16;
    pub const WEIGHT_STRUCT: u32 = 24;
}

pub type Records = Arc<Mutex<Vec<u8>>>;

pub struct SimRing {
    /// The ring has no end, so it is never half full.
    never_ready: OwnedFd,
    pub records: Records,
    state: Arc<Mutex<State>>,
}

impl SimRing {
    pub fn new(state: Arc<Mutex<State>>) -> io::Result<Self> {
        Ok(Self {
            never_ready: eventfd(0, EventfdFlags::CLOEXEC)?,
            records: Records::default(),
            state,
        })
    }
}

impl Ring for SimRing {
    fn fd(&self) -> BorrowedFd<'_> {
        self.never_ready.as_fd()
    }

    fn drain(&mut self, into: &mut Vec<u8>) {
        self.state.lock().unwrap().catch_up();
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

/// Where a group's records go, and what they all say of their origin.
pub struct RecordWriter {
    pub ring: Records,
    pub recording: Recording,
    pub pid: u32,
    pub cpu: u32,
}

impl RecordWriter {
    /// Tells that the process has mapped the program at `path`.
    pub fn write_mapping(&self, id: u64, time_ns: u64, path: &Path) {
        let mut name = path.as_os_str().as_bytes().to_vec();
        name.resize((name.len() + 1).next_multiple_of(8), 0);

        let mut body = vec![self.thread(), BASE, Program::get().bytes.len() as u64, 0];
        body.extend(name.as_chunks().0.iter().copied().map(u64::from_le_bytes));
        body.extend(self.chosen(&[
            (bit::TID, self.thread()),
            (bit::TIME, time_ns),
            (bit::CPU, self.cpu.into()),
            (bit::IDENTIFIER, id),
        ]));
        self.write(RECORD_MMAP, MISC_USER, &body);
    }

    pub fn write_sample(&self, id: u64, time_ns: u64, sample: &Sample) {
        let body = self.chosen(&[
            (bit::IDENTIFIER, id),
            (bit::IP, BASE + Program::get().offset_of(sample.function)),
            (bit::TID, self.thread()),
            (bit::TIME, time_ns),
            (bit::ADDR, 0x2000),
            (bit::CPU, self.cpu.into()),
            (bit::PERIOD, sample.period),
            // These four are empty.
            (bit::CALLCHAIN, 0),
            (bit::BRANCH_STACK, 0),
            (bit::REGS_USER, 0),
            (bit::STACK_USER, 0),
            (bit::WEIGHT, 40),
            (bit::WEIGHT_STRUCT, 40 | sample.retire_latency << 48),
            (bit::DATA_SRC, 0),
        ]);
        let exact = if sample.is_exact { MISC_EXACT_IP } else { 0 };
        self.write(RECORD_SAMPLE, MISC_USER | exact, &body);
    }

    fn thread(&self) -> u64 {
        u64::from(self.pid) << 32 | u64::from(self.pid)
    }

    /// The values of those fields that the recording asks for.
    fn chosen(&self, fields: &[(u32, u64)]) -> Vec<u64> {
        let chosen = fields
            .iter()
            .filter(|(bit, _)| self.recording.sample_type >> bit & 1 == 1);
        chosen.map(|(_, value)| *value).collect()
    }

    fn write(&self, kind: u64, misc: u64, body: &[u64]) {
        let header = kind | misc << 32 | ((body.len() as u64 + 1) * 8) << 48;
        let mut ring = self.ring.lock().unwrap();
        ring.extend(header.to_le_bytes());
        ring.extend(body.iter().flat_map(|word| word.to_le_bytes()));
    }
}

pub struct Sample {
    function: &'static str,
    period: u64,
    is_exact: bool,
    retire_latency: u64,
}

/// One event's way to its next sample. Like a hardware counter, it stands still while it is off.
#[derive(Clone)]
pub struct Overflow {
    /// The part of the way that lies behind, from 0 to 1.
    progress: f64,
    samples: u64,
    /// Its distance from the other CPUs' in progress and in draws, from 0 to 1.
    offset: f64,
}

impl Overflow {
    /// A task runs on all CPUs at once here, and they must not all take the same sample.
    pub fn on(cpu: Option<u32>) -> Self {
        let offset = f64::from(cpu.unwrap_or(0).reverse_bits()) / 2f64.powi(32);
        Self {
            progress: offset,
            samples: 0,
            offset,
        }
    }

    /// The samples that an event gives in so much time on a counter.
    pub fn run(&mut self, event: &Event, bottleneck: Bottleneck, ns: f64) -> Vec<Sample> {
        let events_per_ns = event.per_ns(bottleneck);
        let period = match event.attr.period {
            Some(Period::Events(period)) => period as f64,
            Some(Period::Hertz(frequency)) => (events_per_ns * 1e9 / frequency as f64).max(1.0),
            None => return Vec::new(),
        };
        self.progress += ns * (events_per_ns / period).min(MOST_SAMPLES_PER_NS);

        let culprits_percent = if event.stands_for(bottleneck) {
            CULPRIT_EVENTS
        } else {
            CULPRIT_CYCLES
        };
        let mut samples = Vec::new();
        while self.progress >= 1.0 {
            self.progress -= 1.0;
            self.samples += 1;
            let draw = (self.samples as f64 * GOLDEN_RATIO + self.offset).fract() * 100.0;
            // One latency in ten is over five times the mean, and the others are half of it.
            let is_in_tail = fastrand::Rng::with_seed(draw.to_bits()).u8(..10) == 0;
            let of_mean = if is_in_tail { 5.5 } else { 0.5 };
            samples.push(Sample {
                retire_latency: (of_mean * event.retire_latency() + draw / 100.0) as u64,
                function: if draw < culprits_percent {
                    bottleneck.culprit()
                } else {
                    BUSIEST
                },
                period: period.round() as u64,
                is_exact: event.attr.precise_ip > 1,
            });
        }
        samples
    }
}
