//! Records of `pmu-list` and `evgen`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What a machine snapshot holds beside its PMUs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Machine {
    /// The CPU's id as perf spells it: `GenuineIntel-6-8F-8`, or an Arm MIDR.
    pub cpuid: String,
    /// The CPU's marketing name.
    pub cpu: String,
    /// The online CPUs, as a list such as `0-3,8`.
    pub cpus: String,
    /// Whether cores run more than one hardware thread.
    pub smt: bool,
    /// The kernel's word for why SMT is on or off, such as `off` or `notsupported`. It decides how
    /// many counters a thread has.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub smt_control: String,
    /// The id of each core PMU's cores where that is not `cpuid`, as on Arm's big.LITTLE.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub other_cpuids: BTreeMap<String, String>,
    /// Whether the machine is a virtual one.
    pub guest: bool,
    /// Whether the NMI watchdog is on, and so holds a counter.
    pub nmi_watchdog: bool,
    /// The value of `kernel.perf_event_paranoid`.
    pub paranoid: i32,
    /// The frequency of the time stamp counter, where it is known.
    pub tsc_hz: Option<f64>,
    /// The socket, die and core of each CPU. Only snapshots have it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub topology: Vec<CpuPlace>,
}

/// Where one logical CPU is in the machine's topology.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CpuPlace {
    /// The kernel's number for the CPU.
    pub cpu: u32,
    /// The id of the CPU's socket.
    pub socket: u32,
    /// The id of the CPU's die within its socket.
    pub die: u32,
    /// The id of the CPU's core.
    pub core: u32,
}

/// A PMU as sysfs describes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Pmu {
    /// The name of the PMU's folder in sysfs, such as `cpu_core`.
    pub name: String,
    /// The `type` in the `perf_event_attr` of the PMU's events.
    pub type_id: u32,
    /// Whether the PMU counts the events of CPU cores.
    pub core: bool,
    /// The CPUs of a core PMU, or those on which another PMU is opened. It is empty for a PMU that
    /// follows tasks anywhere.
    pub cpus: String,
    /// The files of the PMU's `caps` folder.
    pub caps: BTreeMap<String, String>,
    /// The files of the PMU's `format` folder, which give the config bits of each term.
    pub formats: BTreeMap<String, String>,
    /// The files of the PMU's `events` folder, `.scale` and `.unit` among them.
    pub events: BTreeMap<String, String>,
}

/// An event that can be counted or sampled.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// The name that `-e` takes.
    pub name: String,
    /// The event's PMU. For numbered uncore boxes, it is the name without the number.
    #[serde(default)]
    pub pmu: String,
    /// What the event counts.
    #[serde(default)]
    pub description: String,
    /// Whether the event can be sampled precisely.
    #[serde(default)]
    pub precise: bool,
    /// Where the event's definition comes from.
    #[serde(default)]
    pub source: String,
    /// The event in the PMU's format terms, such as `event=0xd1,umask=0x20`.
    #[serde(default)]
    pub encoding: String,
    /// The general counters that can take the event, such as `0-3`, where the vendor says.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub counters: String,
    /// Whether the vendor advises against the event.
    #[serde(default, skip_serializing_if = "super::is_false")]
    pub deprecated: bool,
}

/// The definition of a node of the tree, or of a metric outside it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Metric {
    /// The name that `-M` takes.
    pub name: String,
    /// The PMU whose model defines the metric.
    #[serde(default)]
    pub pmu: String,
    /// The node above this one. It is null at level 1 and outside the tree.
    pub parent: Option<String>,
    /// The depth in the tree, from 1. It is null outside the tree.
    pub level: Option<u8>,
    /// The unit of the value or, for a node, what it is a share of.
    #[serde(default)]
    pub unit: String,
    /// How the value is computed from events and other metrics.
    #[serde(default)]
    pub formula: String,
    /// What the metric tells.
    #[serde(default)]
    pub description: String,
    /// When the metric is worth attention, as a formula over other metrics.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub threshold: String,
    /// Other names that select the metric.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    /// The groups that `-M` finds the metric in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// The events that locate the metric in the code, the best first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sample_events: Vec<String>,
}

/// Events that the kernel counts together.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    /// The group as `perf -e` takes it.
    pub perf: String,
    /// The group's events, the leader first.
    pub events: Vec<GroupEvent>,
}

/// One event of a group.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GroupEvent {
    /// The event's name.
    pub name: String,
    /// The PMU that counts the event.
    pub pmu: String,
    /// The event as `perf -e` takes it.
    pub perf: String,
    /// The event as `perf_event_open` takes it.
    pub attr: Attr,
}

/// The fields of `perf_event_attr` that select an event.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Attr {
    /// The PMU's type. For a family of uncore boxes, it is the first box's.
    #[serde(rename = "type")]
    pub type_id: u32,
    /// The event's main encoding, in hex.
    pub config: String,
    /// The first extension of `config`, in hex.
    pub config1: String,
    /// The second extension of `config`, in hex.
    pub config2: String,
    /// The third extension of `config`, in hex.
    pub config3: String,
    /// The precise level, from 0 (any skid) to 3 (no skid).
    pub precise_ip: u8,
    /// Whether user mode is left out.
    pub exclude_user: bool,
    /// Whether kernel mode is left out.
    pub exclude_kernel: bool,
    /// Whether the hypervisor is left out.
    pub exclude_hv: bool,
    /// Whether the idle task is left out.
    pub exclude_idle: bool,
    /// Whether the host of virtual machines is left out.
    pub exclude_host: bool,
    /// Whether virtual machines are left out.
    pub exclude_guest: bool,
    /// The number of events from one sample to the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_period: Option<u64>,
    /// The number of samples in a second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_freq: Option<u64>,
}
