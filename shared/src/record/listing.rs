//! Records of `pmu-list` and `evgen`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What a machine snapshot holds beside its PMUs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Machine {
    /// As perf spells it: `GenuineIntel-6-8F-8`, or an Arm MIDR.
    pub cpuid: String,
    pub cpu: String,
    /// The online CPUs, as a list such as `0-3,8`.
    pub cpus: String,
    pub smt: bool,
    /// The kernel's word for why SMT is on or off, such as `off` or `notsupported`. It decides a thread's counters.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub smt_control: String,
    /// By core PMU, the id of its cores where that is not `cpuid`, as on Arm's big.LITTLE.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub other_cpuids: BTreeMap<String, String>,
    pub guest: bool,
    pub nmi_watchdog: bool,
    pub paranoid: i32,
    pub tsc_hz: Option<f64>,
    /// Filled in snapshots only.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub topology: Vec<CpuPlace>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CpuPlace {
    pub cpu: u32,
    pub socket: u32,
    pub die: u32,
    pub core: u32,
}

/// A PMU as sysfs describes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Pmu {
    pub name: String,
    /// The `type` of its attrs.
    pub type_id: u32,
    pub core: bool,
    /// A core PMU's CPUs, or those on which another is opened; empty for a PMU that follows tasks anywhere.
    pub cpus: String,
    pub caps: BTreeMap<String, String>,
    pub formats: BTreeMap<String, String>,
    /// The files of its `events` folder, `.scale` and `.unit` among them.
    pub events: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub name: String,
    /// For numbered uncore boxes, the name without the number.
    #[serde(default)]
    pub pmu: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub precise: bool,
    #[serde(default)]
    pub source: String,
    /// In the PMU's format terms.
    #[serde(default)]
    pub encoding: String,
    /// The general counters that can take it, such as `0-3`, where the vendor says.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub counters: String,
    #[serde(default, skip_serializing_if = "super::is_false")]
    pub deprecated: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Metric {
    pub name: String,
    #[serde(default)]
    pub pmu: String,
    pub parent: Option<String>,
    /// Null outside the tree.
    pub level: Option<u8>,
    #[serde(default)]
    pub unit: String,
    #[serde(default)]
    pub formula: String,
    #[serde(default)]
    pub description: String,
    /// When it is worth attention, as a formula over other metrics.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub threshold: String,
    /// Other names that select it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    /// The groups that `-M` finds it in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// Events that locate it in the code, the best first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sample_events: Vec<String>,
}

/// Events that the kernel counts together.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    /// For `perf -e`.
    pub perf: String,
    pub events: Vec<GroupEvent>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GroupEvent {
    pub name: String,
    pub pmu: String,
    pub perf: String,
    pub attr: Attr,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Attr {
    /// For a family of boxes, that of the first.
    #[serde(rename = "type")]
    pub type_id: u32,
    /// In hex, as are the other configs.
    pub config: String,
    pub config1: String,
    pub config2: String,
    pub config3: String,
    pub precise_ip: u8,
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    pub exclude_hv: bool,
    pub exclude_idle: bool,
    pub exclude_host: bool,
    pub exclude_guest: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_period: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_freq: Option<u64>,
}
