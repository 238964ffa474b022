//! The results of `tdstat` and `tddrill`.

use super::{Evidence, Mode, Place, is_false};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where and when a result was measured.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    /// The PMU that counted the result. A hybrid CPU has one for each core type.
    #[serde(default)]
    pub pmu: String,
    /// The part of the target: `all`, or perf's label, such as `CPU3`, `S0`, `S0-D0-C1`, `comm-tid`
    /// or a cgroup's path.
    #[serde(default)]
    pub scope: String,
    /// The end of the interval, in seconds from the start; absent for the whole run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_s: Option<f64>,
}

/// How often one event occurred.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Count {
    /// The event's name, with its modifiers.
    pub event: String,
    /// Where and when the event was counted.
    #[serde(flatten)]
    pub origin: Origin,
    /// The count, scaled to the whole time on this PMU. With repeats, it is their mean.
    pub value: Option<f64>,
    /// The unit of the value, such as `msec`. It is empty for a plain number of events.
    #[serde(default)]
    pub unit: String,
    /// The share of the time for which the event was on a counter.
    #[serde(default)]
    pub coverage: f64,
    /// Half the 95% interval, in `unit`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<f64>,
    /// Why there is no value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether the event was counted only to feed a formula. Text output leaves such counts out.
    #[serde(default, skip_serializing_if = "is_false")]
    pub supporting: bool,
    /// `cycles`, `instructions` or `slots`, if the event is one of those under any name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// The privilege levels that a count with a role covers. It is absent if that is all of them.
    #[serde(default, skip_serializing_if = "Mode::is_all")]
    pub mode: Mode,
    /// The share of a task's time that was spent on this PMU. Only perf's counts on a hybrid CPU
    /// have it, since perf scales them to the time on all PMUs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub residency: Option<f64>,
    /// The value in each repeat, where there were several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repeats: Vec<f64>,
}

/// A node of the top-down tree. Parents come before their children.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Node {
    /// The node's name, such as `Memory_Bound`.
    pub name: String,
    /// The names of the nodes from level 1 down to this one.
    pub path: Vec<String>,
    /// The node's depth in the tree, from 1.
    pub level: u8,
    /// Where and when the node was measured.
    #[serde(flatten)]
    pub origin: Origin,
    /// The node's share of all `unit`, in percent.
    pub value: Option<f64>,
    /// What the node is a share of: `slots`, `cycles`, `uops` or `seconds`.
    #[serde(default)]
    pub unit: String,
    /// Half the 95% interval, in points.
    pub error: Option<f64>,
    /// The least coverage among the node's events.
    #[serde(default)]
    pub coverage: f64,
    /// Whether the node is large enough to be worth attention.
    #[serde(default)]
    pub over_threshold: bool,
    /// The percent above which the node is over its threshold, besides any conditions on other
    /// nodes. Intervals leave it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
    /// The node's absolute amount, in `unit`.
    pub amount: Option<f64>,
    /// Why there is no value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The reasons to read the value with care.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<Mark>,
    /// The amount in each repeat, where there were several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repeats: Vec<f64>,
    /// What the node means. Only its first record for the whole run has it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
}

/// A reason to read a value with care.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Mark {
    /// The value is outside 0 to 100%, by no more than noise or the formula's own approximations
    /// explain.
    OutOfRange,
    /// The value is too far outside 0 to 100% to be true, and takes no part in the verdict.
    Impossible,
    /// The formula is defined for a whole core, and is estimated for one of its threads.
    SmtEstimate,
    /// The formula uses the vendor's default retire latency.
    DefaultLatency,
    /// The formula uses stand-ins for events that the machine lacks.
    Substituted,
    /// The formula's events do not fit one group, so they were counted at different times.
    Split,
}

/// A metric outside the tree.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Value {
    /// The metric's name.
    pub name: String,
    /// Where and when the metric was measured.
    #[serde(flatten)]
    pub origin: Origin,
    /// The metric's value, in `unit`.
    pub value: Option<f64>,
    /// The unit of the value. It is empty for a plain number.
    #[serde(default)]
    pub unit: String,
    /// Half the 95% interval, in `unit`.
    #[serde(default)]
    pub error: Option<f64>,
    /// Why there is no value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The reasons to read the value with care.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<Mark>,
}

/// A bottleneck. The strongest comes first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The names of the nodes from level 1 down to the bottleneck. It is empty where no node is
    /// over its threshold, or there is too little data to name one.
    pub path: Vec<String>,
    /// Where the bottleneck was found.
    #[serde(flatten)]
    pub origin: Origin,
    /// The percent of the path's last node.
    pub value: Option<f64>,
    /// Half the 95% interval, in points.
    #[serde(default)]
    pub error: Option<f64>,
    /// How sure the finding is.
    #[serde(default)]
    pub verdict: Verdict,
    /// What lies behind the last node, where the vendor's tree ends early: `dram`, `cache`,
    /// `data-tlb`, `instruction-cache`, `instruction-tlb` or `execution`. It is our estimate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// The figures that the cause rests on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
    /// What usually causes such a bottleneck, and what helps.
    #[serde(default)]
    pub advice: String,
    /// The events that locate the bottleneck in the code, as `tdsample -e` and `perf record -e`
    /// take them.
    #[serde(default)]
    pub sample_events: Vec<String>,
    /// The place in the program's own code that most of it comes from, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<Place>,
    /// On a hybrid CPU, the share of the CPU time that was spent on this PMU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub residency: Option<f64>,
    /// About how many seconds a run needs for a verdict, where this one had too little data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs_s: Option<f64>,
}

/// How sure a finding is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The data tells the finding from its rivals.
    #[default]
    Clear,
    /// The leaders' intervals overlap, and each has a finding.
    Tie,
    /// The run was too short to name a bottleneck.
    TooLittleData,
}
