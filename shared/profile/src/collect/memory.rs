//! Sampled loads and stores: what served them, how long they took, and the cache lines that they share.

use super::AddressId;
use crate::decode::Sample;
use rustc_hash::FxHashMap;
use shared::event::Access;
use std::{collections::BTreeMap, fmt};

/// Past this, the lines that look least contended are forgotten.
const MOST_LINES: usize = 1 << 18;
const MOST_TOUCHES: usize = 256;
const LINE_BYTES: u64 = 64;

/// The kernel's `perf_mem_data_src`.
#[derive(Debug, Clone, Copy)]
pub struct DataSource(pub u64);

impl DataSource {
    pub fn is(self, access: Access) -> bool {
        self.0
            & if access == Access::Loads {
                1 << 1
            } else {
                1 << 2
            }
            != 0
    }

    /// The line was modified in another core's cache, or was handed over by one.
    fn is_contended(self) -> bool {
        const SNOOP_HITM: u64 = 1 << 23;
        const SNOOP_PEER: u64 = 1 << 39;
        self.0 & (SNOOP_HITM | SNOOP_PEER) != 0
    }

    /// The level is given as a number, and by older kernels only as a bit.
    fn level(self) -> Level {
        const BY_NUMBER: [&str; 15] = [
            "",
            "L1",
            "L2",
            "L3",
            "L4",
            "L2 MHB",
            "Memory-side cache",
            "L0",
            "Uncached",
            "CXL",
            "I/O",
            "Any cache",
            "LFB/MAB",
            "RAM",
            "PMEM",
        ];
        const BY_BIT: [(&str, bool); 11] = [
            ("L1", false),
            ("LFB/MAB", false),
            ("L2", false),
            ("L3", false),
            ("RAM", false),
            ("RAM", true),
            ("RAM", true),
            ("Any cache", true),
            ("Any cache", true),
            ("I/O", false),
            ("Uncached", false),
        ];
        let bits = self.0 >> 5 & 0x3fff;
        let by_number = BY_NUMBER
            .get((self.0 >> 33 & 15) as usize)
            .filter(|name| !name.is_empty());
        let by_bit = || BY_BIT.get((bits >> 3).trailing_zeros() as usize).copied();
        let (name, remote) = by_number
            .map(|&name| (name, self.0 >> 37 & 1 == 1))
            .or_else(by_bit)
            .unwrap_or_default();
        Level {
            name,
            remote,
            miss: bits & 0b110 == 0b100,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Level {
    name: &'static str,
    remote: bool,
    miss: bool,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (remote, outcome) = (
            if self.remote { "Remote " } else { "" },
            if self.miss { "miss" } else { "hit" },
        );
        if self.name.is_empty() {
            f.write_str("unknown")
        } else {
            write!(f, "{remote}{} {outcome}", self.name)
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Cost {
    pub samples: u64,
    /// The samples that had a latency, and their sum.
    timed: u64,
    pub latency: u64,
}

impl Cost {
    pub fn add(&mut self, other: Self) {
        self.samples += other.samples;
        self.timed += other.timed;
        self.latency = self.latency.saturating_add(other.latency);
    }

    pub fn mean_latency(self) -> Option<f64> {
        (self.timed > 0).then(|| self.latency as f64 / self.timed as f64)
    }

    fn of(sample: &Sample) -> Self {
        Self {
            samples: 1,
            timed: (sample.latency > 0).into(),
            latency: sample.latency,
        }
    }
}

/// The accesses of one event.
#[derive(Debug, Default)]
pub struct Accesses {
    pub by_site: FxHashMap<AddressId, BTreeMap<Level, Cost>>,
    pub latencies: BTreeMap<u64, u64>,
}

impl Accesses {
    pub fn add(&mut self, site: AddressId, sample: &Sample) {
        let level = DataSource(sample.data_source).level();
        self.by_site
            .entry(site)
            .or_default()
            .entry(level)
            .or_default()
            .add(Cost::of(sample));
        if let Some(bits) = sample.latency.checked_ilog2() {
            let dropped = if bits < 10 { 0 } else { bits - 6 };
            *self
                .latencies
                .entry(sample.latency >> dropped << dropped)
                .or_default() += 1;
        }
    }
}

#[derive(Debug, Default)]
pub struct Line {
    pub cost: Cost,
    pub hitm: u64,
    pub stores: u64,
    pub touches: Vec<Touch>,
}

/// One thread's accesses from one instruction to one place.
#[derive(Debug, Clone, Copy)]
pub struct Touch {
    pub offset: u8,
    pub site: AddressId,
    pub tid: u32,
    pub samples: u64,
}

impl Line {
    /// Lines that threads only read cost nothing to share.
    pub fn is_contended(&self) -> bool {
        self.hitm > 0
            || (self.stores > 0
                && self
                    .touches
                    .windows(2)
                    .any(|pair| pair[0].tid != pair[1].tid))
    }

    pub fn rank(&self) -> (bool, u64, u64) {
        (self.is_contended(), self.hitm, self.cost.samples)
    }
}

/// By process and address. The kernel's lines are those of process 0.
#[derive(Debug, Default)]
pub struct Lines(pub FxHashMap<(u32, u64), Line>);

impl Lines {
    pub fn add(&mut self, site: AddressId, sample: &Sample) {
        let (address, source) = (sample.data_address, DataSource(sample.data_source));
        if address == 0 {
            return;
        }
        if self.0.len() >= MOST_LINES {
            let mut lines: Vec<_> = self.0.drain().collect();
            lines.select_nth_unstable_by_key(MOST_LINES / 2, |(_, line)| line.rank());
            self.0.extend(lines.drain(MOST_LINES / 2..));
        }
        let (pid, offset) = (
            if address >> 63 == 1 { 0 } else { sample.pid },
            (address % LINE_BYTES) as u8,
        );
        let line = self
            .0
            .entry((pid, address - u64::from(offset)))
            .or_default();
        line.cost.add(Cost::of(sample));
        line.hitm += u64::from(source.is_contended());
        line.stores += u64::from(source.is(Access::Stores));
        match line
            .touches
            .iter()
            .position(|it| (it.offset, it.site, it.tid) == (offset, site, sample.tid))
        {
            Some(known) => line.touches[known].samples += 1,
            None if line.touches.len() < MOST_TOUCHES => {
                line.touches.push(Touch {
                    offset,
                    site,
                    tid: sample.tid,
                    samples: 1,
                });
            }
            None => {}
        }
    }
}
