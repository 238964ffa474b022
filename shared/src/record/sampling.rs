//! Records of `tdsample`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One sampled event.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Profile {
    pub event: String,
    pub pmu: String,
    /// The level obtained.
    pub precise_ip: u8,
    /// In a recording: the PMU took that level, but marked no sample as exact.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inexact: bool,
    pub samples: u64,
    /// Samples that the kernel or the hardware dropped.
    pub lost: u64,
    /// How often the kernel paused the event for firing too fast.
    #[serde(default)]
    pub throttled: u64,
    /// The sum of the samples' periods: about how many events there were.
    #[serde(default)]
    pub period: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    /// How many sampled accesses took each time, the fastest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub latencies: Vec<Latency>,
}

/// One call stack. The hottest comes first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stack {
    pub event: String,
    pub pmu: String,
    /// From the outermost caller to the sampled function.
    pub frames: Vec<String>,
    pub samples: u64,
    /// Percent of the event, with samples weighed by their period.
    #[serde(default)]
    pub share: f64,
}

/// A function. The hottest comes first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hotspot {
    pub event: String,
    pub pmu: String,
    /// Where there is no name, the module and an address in it: `gzip+0x4a30`.
    pub symbol: String,
    pub module: String,
    pub samples: u64,
    /// Percent of the event, with samples weighed by their period.
    pub share: f64,
    /// The function's percent of cycles, where those were sampled beside the event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycles_share: Option<f64>,
    /// The hottest first.
    #[serde(default)]
    pub lines: Vec<SourceLine>,
    /// The hottest addresses of a function that has no name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<Instruction>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    pub samples: u64,
    /// Percent of the whole event.
    #[serde(default)]
    pub share: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycles_share: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The inlined function that the line belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inlined: Option<String>,
    /// The hotspot's own `file:line` that brings in most of this inlined line's samples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub called_from: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
}

/// A function's machine code, with the samples of each instruction.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Annotation {
    pub event: String,
    pub pmu: String,
    pub symbol: String,
    pub module: String,
    pub samples: u64,
    /// In the order of their addresses.
    pub instructions: Vec<Instruction>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Instruction {
    /// In hex, as objdump shows it.
    pub address: String,
    pub samples: u64,
    /// Percent of the function.
    pub share: f64,
    /// Percent of the function's cycles.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycles_share: Option<f64>,
    /// The disassembly.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// The text of that line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

/// What sampled loads or stores cost, and what served them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Memory {
    /// In cycles; null where the CPU gives none.
    pub mean_latency: Option<f64>,
    /// Percent of all the event's sampled latency.
    pub latency_share: Option<f64>,
    /// The most frequent first.
    pub levels: Vec<Level>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Level {
    /// Such as `L1 hit`, `LFB/MAB hit` or `Remote RAM hit`.
    pub level: String,
    pub samples: u64,
    pub mean_latency: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Latency {
    /// Exact below 1024, and within 2% above.
    pub cycles: u64,
    pub samples: u64,
}

/// A cache line that several threads contend for. The most contended comes first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cacheline {
    /// In hex.
    pub address: String,
    pub pid: u32,
    pub samples: u64,
    /// Loads that found the line modified in another core's cache.
    pub hitm: u64,
    pub stores: u64,
    pub threads: u32,
    /// No two threads were seen at the same offset, so padding would end the contention.
    pub false_sharing: bool,
    pub mean_latency: Option<f64>,
    pub accesses: Vec<LineAccess>,
}

/// One instruction's accesses to one place in a cache line.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LineAccess {
    pub offset: u8,
    pub symbol: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub samples: u64,
    pub tids: Vec<u32>,
}
