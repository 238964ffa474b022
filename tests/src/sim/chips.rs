//! The hardware, and the rates at which each bottleneck makes its events happen.

use super::Bottleneck;
use std::ops::Range;

type Rates = &'static [(u64, f64)];
type Files = &'static [(&'static str, &'static str)];

pub struct Chip {
    pub name: &'static str,
    /// The vendor, family, model and stepping, or else Arm's MIDR alone.
    pub(super) id: &'static [&'static str],
    pub(super) smt: bool,
    pub(super) guest: bool,
    pub cores: &'static [Core],
    /// How many boxes of `uncore_imc` it has.
    pub(super) memory_boxes: u32,
}

/// A core PMU. In a mask, bit n is general counter n, and bit 32 + n is fixed counter n.
pub struct Core {
    pub name: &'static str,
    pub(super) type_id: u32,
    pub(super) cpus: Range<u32>,
    /// The part of a task's time that it spends on these cores.
    pub(super) share: f64,
    pub(super) formats: Files,
    pub(super) events: Files,
    /// Beside `events`, it has `slots` and the topdown events that are read through it.
    pub(super) has_slots: bool,
    pub(super) max_precise: u8,
    pub(super) general: u64,
    /// The counters that can take a config, of which those outside `general` and the fixed ones do not exist.
    pub(super) counters: fn(u64) -> u64,
    /// The event code that takes two counters.
    pub(super) pair: Option<u64>,
    /// The codes that share an extra register, and how many values it holds.
    pub(super) registers: &'static [(&'static [u64], usize)],
    pub(super) cycles: u64,
    pub(super) instructions: u64,
    /// Events per cycle under `Bottleneck::Memory`.
    pub(super) rates: Rates,
    /// The rates that differ under `Bottleneck::Cache`.
    pub(super) cache_rates: Rates,
    /// The rates that differ under `Bottleneck::Branches`.
    pub(super) branch_rates: Rates,
    /// The event codes that stand for loads which wait, whatever their umask.
    pub(super) stall_codes: &'static [u64],
    /// The event code that stands for mispredicted branches.
    pub(super) mispredict_code: u64,
    /// The mean retire latency of the events that have one.
    pub retire_latencies: Rates,
    /// The nodes that `rates` were derived from, in percent.
    pub tree: &'static [(&'static str, f64)],
}

impl Core {
    pub fn ipc(&self) -> f64 {
        self.rate(self.instructions) / self.rate(self.cycles)
    }

    /// Events per cycle in the default workload.
    pub fn rate(&self, config: u64) -> f64 {
        self.rate_under(Bottleneck::Memory, config)
    }

    /// Events per cycle. Those that no table names differ too, so that a mix-up shows.
    pub fn rate_under(&self, bottleneck: Bottleneck, config: u64) -> f64 {
        let changes = match bottleneck {
            Bottleneck::Memory => &[],
            Bottleneck::Cache => self.cache_rates,
            Bottleneck::Branches => self.branch_rates,
        };
        match changes.iter().chain(self.rates).find(|it| it.0 == config) {
            Some((_, rate)) => *rate,
            None => (1 + config % 97) as f64 / 1000.0,
        }
    }

    pub(super) fn stands_for(&self, bottleneck: Bottleneck, config: u64) -> bool {
        let code = config & 0xff;
        match bottleneck {
            Bottleneck::Memory | Bottleneck::Cache => self.stall_codes.contains(&code),
            Bottleneck::Branches => code == self.mispredict_code,
        }
    }
}

pub static CHIPS: [&Chip; 6] = [
    &SKYLAKE,
    &SAPPHIRE_RAPIDS,
    &GUEST,
    &ALDER_LAKE,
    &ZEN,
    &NEOVERSE,
];

pub static SAPPHIRE_RAPIDS: Chip = SERVER;

pub static GUEST: Chip = Chip {
    name: "guest",
    guest: true,
    cores: &[Core {
        has_slots: false,
        max_precise: 0,
        events: &[INTEL_CYCLES, INSTRUCTIONS],
        ..GOLDEN_COVE
    }],
    memory_boxes: 0,
    ..SERVER
};

pub static ALDER_LAKE: Chip = Chip {
    name: "Alder Lake",
    id: &["GenuineIntel", "6", "151", "2"],
    cores: &[
        Core {
            name: "cpu_core",
            cpus: 0..2,
            share: 0.7,
            ..GOLDEN_COVE
        },
        GRACEMONT,
    ],
    memory_boxes: 0,
    ..SERVER
};

/// It is there for its retire latencies, and is not among `CHIPS`.
pub static METEOR_LAKE: Chip = Chip {
    name: "Meteor Lake",
    id: &["GenuineIntel", "6", "170", "4"],
    cores: &[REDWOOD_COVE, GRACEMONT],
    ..ALDER_LAKE
};

/// The same, under a kernel that leaves the latencies out of its samples.
pub static METEOR_LAKE_WITHOUT_LATENCIES: Chip = Chip {
    cores: &[
        Core {
            retire_latencies: &[],
            ..REDWOOD_COVE
        },
        GRACEMONT,
    ],
    ..METEOR_LAKE
};

pub static SKYLAKE: Chip = Chip {
    name: "Skylake",
    id: &["GenuineIntel", "6", "85", "4"],
    cores: &[SKYLAKE_CORE],
    ..SERVER
};

pub static ZEN: Chip = Chip {
    name: "Zen 4",
    id: &["AuthenticAMD", "25", "17", "1"],
    cores: &[ZEN_CORE],
    memory_boxes: 0,
    ..SERVER
};

/// It has Zen 4's rates, of which it knows fewer. So it has no true tree, and is not among `CHIPS`.
pub static ZEN_3: Chip = Chip {
    name: "Zen 3",
    id: &["AuthenticAMD", "25", "1", "1"],
    cores: &[ZEN_CORE],
    memory_boxes: 0,
    ..SERVER
};

pub static NEOVERSE: Chip = Chip {
    name: "Neoverse V2",
    id: &["0x00000000410fd4f0"],
    smt: false,
    cores: &[NEOVERSE_CORE],
    memory_boxes: 0,
    ..SERVER
};

const SERVER: Chip = Chip {
    name: "Sapphire Rapids",
    id: &["GenuineIntel", "6", "143", "8"],
    smt: true,
    guest: false,
    cores: &[GOLDEN_COVE],
    memory_boxes: 2,
};

/// The number of CPUs of every chip.
pub(super) const CPUS: u32 = 4;
pub(super) const GENERAL: u64 = u32::MAX as u64;

const fn fixed(number: u32) -> u64 {
    1 << (32 + number)
}

const INTEL_CYCLES: (&str, &str) = ("cpu-cycles", "event=0x3c");
const INSTRUCTIONS: (&str, &str) = ("instructions", "event=0xc0");

#[rustfmt::skip]
const INTEL_FORMATS: Files = &[
    ("event", "config:0-7"), ("umask", "config:8-15"), ("edge", "config:18"), ("inv", "config:23"),
    ("cmask", "config:24-31"), ("in_tx", "config:32"), ("in_tx_cp", "config:33"), ("offcore_rsp", "config1:0-63"),
    ("ldlat", "config1:0-15"), ("frontend", "config1:0-23"),
];

const LEVEL_1: &[(&str, f64)] = &[
    ("Frontend_Bound", 10.0),
    ("Bad_Speculation", 10.0),
    ("Backend_Bound", 60.0),
    ("Retiring", 20.0),
];

fn intel_counters(config: u64) -> u64 {
    match config {
        _ if config >> 33 & 1 == 1 => 0b100,
        0xc0 => fixed(0) | GENERAL,
        0x3c => fixed(1) | GENERAL,
        0x100 => fixed(0),
        0x300 => fixed(2),
        // No general counter knows event 0.
        0x400 => 0,
        _ => GENERAL,
    }
}

fn golden_cove_counters(config: u64) -> u64 {
    match (config & 0xff, config >> 8 & 0xff) {
        _ if config == 0x13c => fixed(2) | GENERAL,
        (0x00 | 0x2e | 0x3c, _) => intel_counters(config),
        (0xa4, 4 | 8) | (0xcd, 2) | (0xce, _) => 0b1,
        (0x01..=0x8f | 0xd0..=0xdf, _) | (0xa3, 1 | 2 | 8) => 0b1111 & intel_counters(config),
        (0xcd, 1) => 0b1111_1110,
        _ => intel_counters(config),
    }
}

#[rustfmt::skip]
const GOLDEN_COVE: Core = Core {
    name: "cpu", type_id: 4, cpus: 0..4, share: 1.0,
    formats: INTEL_FORMATS,
    events: &[
        INTEL_CYCLES, INSTRUCTIONS, ("ref-cycles", "event=0x3c,umask=0x01"), ("mem-stores", "event=0xcd,umask=0x2"),
        ("mem-loads", "event=0xcd,umask=0x1,ldlat=3"), ("mem-loads-aux", "event=0x03,umask=0x82"),
    ],
    has_slots: true, max_precise: 3, general: 0xff, counters: golden_cove_counters, pair: None,
    registers: &[(&[0x12a, 0x12b], 2), (&[0x1cd], 1), (&[0x1c6, 0x40ad, 0x4c2], 1)],
    cycles: 0x3c, instructions: 0xc0,
    rates: &[
        (0x3c, 1.0), (0xc0, 1.1), (0x13c, 0.8), (0x300, 0.8), (0x10ad, 0.0),
        // Six slots and their shares, and the same on general counters.
        (0x400, 6.0), (0x8000, 1.2), (0x8100, 0.6), (0x8200, 0.6), (0x8300, 3.6),
        (0x8400, 0.3), (0x8500, 0.48), (0x8600, 0.36), (0x8700, 2.7),
        (0x1a4, 6.0), (0x2c2, 1.2), (0x19c, 0.6), (0x2a4, 3.6), (0x1c2, 0.3), (0x4a4, 0.6), (0x8a4, 0.48), (0x600_019c, 0.06), (0x10a4, 2.7),
        // Cycles stalled with a load pending, past L1, L2 and L3, and on stores.
        (0x500_21a6, 0.55), (0x300_0347, 0.51), (0x500_0547, 0.48), (0x900_0947, 0.4), (0x200_40a6, 0.02),
        // Mispredicted branches of each kind, which are few.
        (0x41c5, 1e-4), (0x50c5, 1e-4), (0xc0c5, 1e-4), (0x42c5, 1e-8), (0x48c5, 0.0),
    ],
    cache_rates: &[(0x500_0547, 0.1), (0x900_0947, 0.02)],
    // Half of the slots move from the back end to bad speculation.
    branch_rates: &[
        (0x8100, 3.6), (0x8300, 0.6), (0x8500, 3.48), (0x8700, 0.3), (0x2a4, 0.6), (0x4a4, 3.6), (0x8a4, 3.48), (0x10a4, 0.3),
        (0x500_21a6, 0.05), (0x300_0347, 0.04), (0x500_0547, 0.03), (0x900_0947, 0.02),
    ],
    stall_codes: &[0xd1], mispredict_code: 0xc5, retire_latencies: &[],
    tree: &[
        LEVEL_1[0], ("Fetch_Latency", 6.0), ("Fetch_Bandwidth", 4.0),
        LEVEL_1[1], ("Branch_Mispredicts", 8.0), ("Machine_Clears", 2.0),
        LEVEL_1[2], ("Memory_Bound", 45.0), ("Core_Bound", 15.0),
        ("L1_Bound", 4.0), ("L2_Bound", 3.0), ("L3_Bound", 8.0), ("DRAM_Bound", 40.0), ("Store_Bound", 2.0),
        LEVEL_1[3], ("Light_Operations", 15.0), ("Heavy_Operations", 5.0),
    ],
};

#[rustfmt::skip]
const REDWOOD_COVE: Core = Core {
    name: "cpu_core", cpus: 0..2, share: 0.7,
    branch_rates: &[
        (0x8100, 3.6), (0x8300, 0.6), (0x8500, 3.48), (0x8700, 0.3), (0x2a4, 0.6), (0x4a4, 3.6), (0x8a4, 3.48), (0x10a4, 0.3),
        // All mispredictions and clears. Then those of conditional branches that are taken and not, and of
        // indirect ones. The most frequent are not the dearest.
        (0xc5, 0.034), (0x104_01ad, 0.035), (0x104_01c3, 0.001),
        (0x41c5, 0.01), (0x50c5, 0.02), (0xc0c5, 0.004),
    ],
    retire_latencies: &[(0x41c5, 40.0), (0x50c5, 6.0), (0xc0c5, 15.0), (0x42c5, 20.0)],
    ..GOLDEN_COVE
};

#[rustfmt::skip]
const GRACEMONT: Core = Core {
    name: "cpu_atom", type_id: 10, cpus: 2..4, share: 0.3,
    events: &[
        INTEL_CYCLES, INSTRUCTIONS, ("ref-cycles", "event=0x3c,umask=0x01"),
        ("mem-loads", "event=0xd0,umask=0x5,ldlat=3"), ("mem-stores", "event=0xd0,umask=0x6"),
        ("topdown-fe-bound", "event=0x71"), ("topdown-bad-spec", "event=0x73"),
        ("topdown-be-bound", "event=0x74"), ("topdown-retiring", "event=0xc2"),
    ],
    has_slots: false, general: 0x3f,
    counters: |config| if config == 0x13c { fixed(2) | GENERAL } else { intel_counters(config) },
    registers: &[(&[0x1b7, 0x2b7], 2), (&[0x5d0], 1)],
    // Five slots.
    rates: &[(0x3c, 1.0), (0xc0, 1.4), (0x71, 2.0), (0x73, 0.25), (0x74, 1.25), (0xc2, 1.5), (0x7271, 1.5), (0x8d71, 0.5)],
    cache_rates: &[],
    branch_rates: &[(0x71, 0.25), (0x7271, 0.15), (0x8d71, 0.1), (0x73, 2.75), (0x473, 2.6), (0x74, 0.5)],
    // It is the front end that waits here.
    stall_codes: &[0x71],
    tree: &[("Frontend_Bound", 40.0), ("Bad_Speculation", 5.0), ("Backend_Bound", 25.0), ("Retiring", 30.0)],
    ..GOLDEN_COVE
};

#[rustfmt::skip]
const SKYLAKE_CORE: Core = Core {
    formats: &[
        INTEL_FORMATS[0], INTEL_FORMATS[1], INTEL_FORMATS[2], INTEL_FORMATS[3], INTEL_FORMATS[4], ("any", "config:21"),
        INTEL_FORMATS[7], INTEL_FORMATS[8], INTEL_FORMATS[9],
    ],
    events: &[INTEL_CYCLES, INSTRUCTIONS, ("ref-cycles", "event=0x00,umask=0x03")],
    has_slots: false, general: 0xf,
    counters: |config| if config & 0xffff == 0x1c0 { 0b10 } else { intel_counters(config & !(1 << 21)) },
    registers: &[(&[0x1b7, 0x1bb], 2), (&[0x1cd], 1), (&[0x1c6], 1)],
    // The sibling is always busy, which leaves two slots.
    rates: &[
        (0x3c, 1.0), (0x20_003c, 1.0), (0xc0, 0.4), (0x13c, 0.01), (0x23c, 0.0),
        (0x19c, 0.2), (0x2c2, 0.4), (0x10e, 0.52), (0x10d, 0.02), (0x20_010d, 0.04),
        // Cycles stalled at all, with a load pending, and past L1, L2 and L3.
        (0x400_04a3, 0.6), (0x1400_14a3, 0.55), (0xc00_0ca3, 0.51), (0x500_05a3, 0.48), (0x600_06a3, 0.4),
        // Mispredictions and machine clears.
        (0xc5, 0.004), (0x104_01c3, 0.001),
    ],
    cache_rates: &[(0x500_05a3, 0.1), (0x600_06a3, 0.02)],
    branch_rates: &[(0x10e, 1.52), (0xc5, 0.03)],
    tree: LEVEL_1,
    ..GOLDEN_COVE
};

#[rustfmt::skip]
const ZEN_CORE: Core = Core {
    formats: &[("event", "config:0-7,32-35"), INTEL_FORMATS[1], INTEL_FORMATS[2], INTEL_FORMATS[3], INTEL_FORMATS[4]],
    events: &[("cpu-cycles", "event=0x76"), INSTRUCTIONS],
    has_slots: false, max_precise: 0, general: 0x3f, pair: Some(0x03), registers: &[], cycles: 0x76,
    counters: |config| if config & 0xf_0000_00ff == 0x03 { 0b1_0101 } else { GENERAL },
    // Six slots.
    rates: &[
        (0x76, 1.0), (0xc0, 1.1), (0x1_0000_01a0, 0.6), (0x1_0000_1ea0, 3.6), (0x1_0000_60a0, 0.0), (0x7aa, 1.8), (0xc1, 1.2),
        // Cycles in which the oldest operation is not complete, and in which that is a load.
        (0x2d6, 0.6), (0xa2d6, 0.5),
        // Mispredictions and restarts.
        (0xc3, 0.004), (0x96, 0.001),
        // Fills from L2, L3, near and far caches, and near and far memory. Then TLB misses and page walks.
        (0x143, 0.002), (0x243, 0.001), (0x443, 1e-5), (0x1043, 1e-5), (0x843, 0.002), (0x4043, 1e-4),
        (0xff45, 0.002), (0xf045, 0.001), (0x346, 0.001),
        // Code that misses L1, L2 and the two TLBs, and cycles with an empty queue.
        (0x1060, 1e-4), (0x164, 1e-5), (0x84, 1e-4), (0xf85, 1e-5), (0xff85, 1e-5), (0xa9, 0.15),
    ],
    cache_rates: &[(0x143, 0.03), (0x843, 1e-4), (0x4043, 1e-5)],
    branch_rates: &[(0x1_0000_1ea0, 0.6), (0x7aa, 4.8), (0xc3, 0.03)],
    stall_codes: &[0xd6, 0x43], mispredict_code: 0xc3,
    tree: LEVEL_1,
    ..GOLDEN_COVE
};

#[rustfmt::skip]
const NEOVERSE_CORE: Core = Core {
    name: "armv8_pmuv3_0", type_id: 8,
    formats: &[("event", "config:0-15")],
    events: &[("cpu_cycles", "event=0x0011"), ("inst_retired", "event=0x0008")],
    counters: |config| if config == 0x11 { fixed(0) | GENERAL } else { GENERAL },
    pair: None, cycles: 0x11, instructions: 0x08,
    // Eight slots. Each mispredict adds one stalled cycle to the front end and three to the back end.
    rates: &[
        (0x11, 1.0), (0x08, 1.5), (0x10, 0.01), (0x3e, 0.88), (0x3d, 5.04), (0x3f, 5.92), (0x3a, 1.6), (0x3b, 2.08),
        // Reads that miss L1, L2 and the last cache, and cycles stalled past L2. Then TLB misses and page walks.
        (0x39, 0.005), (0x36, 0.003), (0x37, 0.002), (0x4005, 0.5), (0x05, 0.002), (0x34, 0.001),
        // Code that misses L1 and the two TLBs.
        (0x01, 1e-4), (0x02, 1e-4), (0x35, 1e-5),
    ],
    cache_rates: &[(0x39, 0.04), (0x36, 0.001), (0x37, 1e-4), (0x4005, 0.1)],
    branch_rates: &[(0x3d, 1.04), (0x3f, 1.92), (0x3b, 6.08)],
    stall_codes: &[0x24, 0x37, 0x39], mispredict_code: 0x22,
    ..ZEN_CORE
};
