//! The results of sampling: profiles, and the functions, lines and stacks in them.

use super::{Place, is_zero};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One sampled event.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Profile {
    /// The event's name, with its modifiers.
    pub event: String,
    /// The PMU that took the samples.
    pub pmu: String,
    /// The precise level that the kernel accepted, from 0 (any skid) to 3 (no skid). A PMU that
    /// is exact without being asked, as IBS is, has 2.
    pub precise_ip: u8,
    /// Whether a recording's PMU accepted that level, but marked no sample as exact.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inexact: bool,
    /// The number of samples.
    pub samples: u64,
    /// The number of samples that the kernel or the hardware dropped.
    pub lost: u64,
    /// How often the kernel paused the event for firing too fast.
    #[serde(default)]
    pub throttled: u64,
    /// The sum of the samples' periods: about how many events there were.
    #[serde(default)]
    pub period: u64,
    /// The number of samples of time in the kernel's idle task. They are not among `samples`.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub idle_samples: u64,
    /// The idle task's percent of the event. All other shares are of the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idle_share: Option<f64>,
    /// The part of the run in which the event was sampled, from 0 to 1, unless that was all of it.
    /// `samples` and `period` are of that part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<f64>,
    /// What the sampled loads and stores cost, where the samples tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    /// How many sampled accesses took each time, the fastest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub latencies: Vec<Latency>,
}

impl Profile {
    /// The event without its PMU and its modifiers, as it is named on any type of core.
    pub fn plain_event(&self) -> &str {
        let event = without_modifiers(&self.event);
        match event.split_once('/') {
            Some((_, terms)) => terms.trim_end_matches('/'),
            None => event,
        }
    }
}

/// An event without modifiers such as `:pp` or the `u` of `cpu/event=1/u`. Sampling changes those
/// when it steps down in precision or to user mode.
pub(crate) fn without_modifiers(event: &str) -> &str {
    match event.rsplit_once([':', '/']) {
        Some((name, modifiers)) if modifiers.chars().all(|c| "ukhpPIGH".contains(c)) => name,
        _ => event,
    }
}

/// One call stack. The hottest comes first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stack {
    /// The event of the profile that the stack belongs to.
    pub event: String,
    /// The PMU of the profile that the stack belongs to.
    pub pmu: String,
    /// The functions, from the outermost caller to the sampled one.
    pub frames: Vec<String>,
    /// The number of samples with this stack.
    pub samples: u64,
    /// The stack's percent of the event, with samples weighed by their period.
    #[serde(default)]
    pub share: f64,
    /// The innermost frame in the program's own code. It has no line if the samples differ in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<Place>,
    /// One name for the frames beneath the caller, as in a `callsite` record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub callee: Option<String>,
}

/// A function. The hottest comes first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hotspot {
    /// The event of the profile that the function belongs to.
    pub event: String,
    /// The PMU of the profile that the function belongs to.
    pub pmu: String,
    /// The function's name or, where it has none, its module and address: `gzip+0x4a30`.
    pub symbol: String,
    /// The program or library that holds the function.
    pub module: String,
    /// The number of samples in the function itself, without its callees.
    pub samples: u64,
    /// The function's percent of the event, with samples weighed by their period.
    pub share: f64,
    /// The function's percent of cycles, where those were sampled beside the event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycles_share: Option<f64>,
    /// The function's percent of the event with all that it calls, where there are stacks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total_share: Option<f64>,
    /// The innermost frame in the program's own code that most of the function's samples have,
    /// where there are stacks. For a function of the program, that is a line of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<Place>,
    /// The function's sampled source lines, the hottest first.
    #[serde(default)]
    pub lines: Vec<SourceLine>,
    /// The hottest addresses of a function that has no name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<Instruction>,
    /// What the function's sampled loads and stores cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
}

/// A line of source code that has samples.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceLine {
    /// The source file's path, as the debug information gives it.
    pub file: String,
    /// The line's number, from 1.
    pub line: u32,
    /// The number of samples on the line.
    pub samples: u64,
    /// The line's percent of the whole event.
    #[serde(default)]
    pub share: f64,
    /// The line's percent of all cycles, where those were sampled beside the event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycles_share: Option<f64>,
    /// The line's text, where the source file can be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The inlined function that the line belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inlined: Option<String>,
    /// The hotspot's own `file:line` that brings in most of this inlined line's samples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub called_from: Option<String>,
    /// What the line's sampled loads and stores cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
}

/// A function's machine code, with the samples of each instruction.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Annotation {
    /// The event of the profile that the function belongs to.
    pub event: String,
    /// The PMU of the profile that the function belongs to.
    pub pmu: String,
    /// The function's name, as in its hotspot.
    pub symbol: String,
    /// The program or library that holds the function.
    pub module: String,
    /// The number of samples in the function.
    pub samples: u64,
    /// The function's instructions, in the order of their addresses.
    pub instructions: Vec<Instruction>,
}

/// One machine instruction and its samples.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Instruction {
    /// The address in hex, as objdump shows it.
    pub address: String,
    /// The number of samples at the address.
    pub samples: u64,
    /// The instruction's percent of its function.
    pub share: f64,
    /// The instruction's percent of its function's cycles.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycles_share: Option<f64>,
    /// The disassembly.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The source file that the instruction comes from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The number of the source line that the instruction comes from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// The text of the instruction's source line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

/// What sampled loads or stores cost, and what served them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Memory {
    /// The mean latency in cycles. It is null where the CPU gives none.
    pub mean_latency: Option<f64>,
    /// These accesses' percent of all the event's sampled latency.
    pub latency_share: Option<f64>,
    /// The levels of memory that served the accesses, the most frequent first.
    pub levels: Vec<Level>,
}

impl Memory {
    /// The level at which the accesses waited longest in all or, where the CPU gives no
    /// latencies, the most frequent one.
    pub fn main_level(&self) -> Option<&Level> {
        let wait = |level: &Level| level.samples as f64 * level.mean_latency.unwrap_or(0.0);
        let last_first = self.levels.iter().rev();
        last_first.max_by(|a, b| wait(a).total_cmp(&wait(b)))
    }
}

/// The sampled accesses that one level of memory served.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Level {
    /// The level and the outcome, such as `L1 hit`, `LFB/MAB hit` or `Remote RAM hit`.
    pub level: String,
    /// The number of sampled accesses.
    pub samples: u64,
    /// The mean latency in cycles. It is null where the CPU gives none.
    pub mean_latency: Option<f64>,
}

/// One bin of a histogram of latencies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Latency {
    /// The latency in cycles: exact below 1024, and within 2% above.
    pub cycles: u64,
    /// The number of sampled accesses that took so long.
    pub samples: u64,
}

/// A cache line that several threads contend for. The most contended comes first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cacheline {
    /// The line's virtual address, in hex.
    pub address: String,
    /// The process whose address it is.
    pub pid: u32,
    /// The number of sampled accesses to the line.
    pub samples: u64,
    /// The number of sampled loads that found the line modified in another core's cache.
    pub hitm: u64,
    /// The number of sampled stores to the line.
    pub stores: u64,
    /// The number of threads that accessed the line.
    pub threads: u32,
    /// Whether no two threads were seen at one offset, so that padding would end the contention.
    pub false_sharing: bool,
    /// The mean latency in cycles. It is null where the CPU gives none.
    pub mean_latency: Option<f64>,
    /// The sampled accesses, by offset and instruction.
    pub accesses: Vec<LineAccess>,
}

/// One instruction's accesses to one place in a cache line.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LineAccess {
    /// The offset in the cache line, in bytes.
    pub offset: u8,
    /// The function that holds the instruction.
    pub symbol: String,
    /// The source file that the instruction comes from.
    pub file: Option<String>,
    /// The number of the source line that the instruction comes from.
    pub line: Option<u32>,
    /// The number of sampled accesses.
    pub samples: u64,
    /// The threads that made the accesses.
    pub tids: Vec<u32>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn main_level(l1_latency: Option<f64>, ram_latency: Option<f64>) -> String {
        let level = |level: &str, samples, mean_latency| Level {
            level: level.into(),
            samples,
            mean_latency,
        };
        let memory = Memory {
            levels: vec![level("L1", 90, l1_latency), level("RAM", 10, ram_latency)],
            ..Memory::default()
        };
        memory.main_level().unwrap().level.clone()
    }

    #[test]
    fn the_main_level_is_where_the_wait_is() {
        assert_eq!(main_level(None, Some(300.0)), "RAM");
        assert_eq!(main_level(Some(5.0), Some(300.0)), "RAM");
        assert_eq!(main_level(Some(50.0), Some(300.0)), "L1");
        assert_eq!(main_level(None, None), "L1");
    }
}
