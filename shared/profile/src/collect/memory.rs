//! Adds up sampled loads and stores: what served them, how long they took, and their cache lines.

use super::{AddressId, Level, data_source::DataSource};
use crate::decode::Sample;
use rustc_hash::FxHashMap;
use shared::event::Access;
use std::collections::BTreeMap;

/// At this many cache lines, the half that looks least contended is forgotten.
const MAX_LINES: usize = 1 << 18;
/// A line lists only this many of the different ways in which it was touched.
const MAX_TOUCHES: usize = 256;
const LINE_BYTES: u64 = 64;
/// Latencies below this are kept exactly. Longer ones are rounded, to keep the histogram small.
const EXACT_LATENCIES: u64 = 1 << 10;
/// A rounded latency keeps this many bits after its first.
const LATENCY_FRACTION_BITS: u32 = 6;

/// The number of some sampled accesses, and the time that they took.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cost {
    /// The number of samples.
    pub samples: u64,
    samples_with_latency: u64,
    /// The sum of the samples' latencies, in cycles.
    pub latency: u64,
}

impl Cost {
    /// Adds the accesses of `other` to these.
    pub fn add(&mut self, other: Self) {
        self.samples += other.samples;
        self.samples_with_latency += other.samples_with_latency;
        self.latency = self.latency.saturating_add(other.latency);
    }

    /// The mean latency, in cycles, of the samples that had one, if any did.
    pub fn mean_latency(self) -> Option<f64> {
        if self.samples_with_latency == 0 {
            return None;
        }
        Some(self.latency as f64 / self.samples_with_latency as f64)
    }

    fn of(sample: &Sample) -> Self {
        Self {
            samples: 1,
            samples_with_latency: u64::from(sample.latency > 0),
            latency: sample.latency,
        }
    }
}

/// The sampled loads and stores of one event.
#[derive(Debug, Default)]
pub struct Accesses {
    /// The cost of each instruction's accesses, by the level that served them.
    pub by_site: FxHashMap<AddressId, BTreeMap<Level, Cost>>,
    /// The number of samples with each latency. Long latencies are rounded down, by under 2%.
    pub latencies: BTreeMap<u64, u64>,
}

impl Accesses {
    pub(super) fn add(&mut self, instruction: AddressId, sample: &Sample) {
        let level = DataSource(sample.data_source).level();
        let by_level = self.by_site.entry(instruction).or_default();
        by_level.entry(level).or_default().add(Cost::of(sample));

        if sample.latency > 0 {
            *self
                .latencies
                .entry(round_latency(sample.latency))
                .or_default() += 1;
        }
    }
}

fn round_latency(latency: u64) -> u64 {
    if latency < EXACT_LATENCIES {
        return latency;
    }
    let dropped_bits = latency.ilog2() - LATENCY_FRACTION_BITS;
    latency >> dropped_bits << dropped_bits
}

/// The sampled accesses to one cache line.
#[derive(Debug, Default)]
pub struct Line {
    /// The number and the latency of all the accesses.
    pub cost: Cost,
    /// The number of accesses that found the line modified in another core's cache, or got it
    /// from one.
    pub hitm: u64,
    /// The number of accesses that were stores.
    pub stores: u64,
    /// The threads and instructions that accessed each part of the line.
    pub touches: Vec<Touch>,
}

/// One thread's accesses from one instruction to one place in a cache line.
#[derive(Debug, Clone, Copy)]
pub struct Touch {
    /// The offset of the accessed byte in the line.
    pub offset: u8,
    /// The instruction that made the accesses.
    pub site: AddressId,
    /// The thread that made the accesses.
    pub tid: u32,
    /// The number of samples.
    pub samples: u64,
}

impl Line {
    /// Whether cores compete for the line. A line that threads only read costs nothing to share.
    pub fn is_contended(&self) -> bool {
        self.hitm > 0 || (self.stores > 0 && self.has_several_threads())
    }

    /// A key by which the lines that matter most sort last.
    pub fn rank(&self) -> (bool, u64, u64) {
        (self.is_contended(), self.hitm, self.cost.samples)
    }

    fn has_several_threads(&self) -> bool {
        self.touches
            .windows(2)
            .any(|pair| pair[0].tid != pair[1].tid)
    }

    fn add(&mut self, offset: u8, instruction: AddressId, sample: &Sample) {
        let source = DataSource(sample.data_source);
        self.cost.add(Cost::of(sample));
        self.hitm += u64::from(source.is_contended());
        self.stores += u64::from(source.is(Access::Stores));

        let known = self.touches.iter_mut().find(|touch| {
            touch.offset == offset && touch.site == instruction && touch.tid == sample.tid
        });
        if let Some(touch) = known {
            touch.samples += 1;
        } else if self.touches.len() < MAX_TOUCHES {
            self.touches.push(Touch {
                offset,
                site: instruction,
                tid: sample.tid,
                samples: 1,
            });
        }
    }
}

/// The cache lines that the samples of all events accessed.
#[derive(Debug, Default)]
pub struct Lines(
    /// The lines by their process and address. The kernel's lines are those of process 0.
    pub FxHashMap<(u32, u64), Line>,
);

impl Lines {
    pub(super) fn add(&mut self, instruction: AddressId, sample: &Sample) {
        let address = sample.data_address;
        if address == 0 {
            return;
        }
        if self.0.len() >= MAX_LINES {
            self.forget_least_contended();
        }

        let is_kernel_data = address >> 63 == 1;
        let pid = if is_kernel_data { 0 } else { sample.pid };
        let offset = address % LINE_BYTES;
        let line = self.0.entry((pid, address - offset)).or_default();
        line.add(offset as u8, instruction, sample);
    }

    fn forget_least_contended(&mut self) {
        let mut lines: Vec<_> = self.0.drain().collect();
        lines.select_nth_unstable_by_key(MAX_LINES / 2, |(_, line)| line.rank());
        self.0.extend(lines.drain(MAX_LINES / 2..));
    }
}
