//! The results of `tdstat` and `tddrill`.

use super::{Mode, is_false};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where and when a result was measured.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    #[serde(default)]
    pub pmu: String,
    /// `all`, or perf's label: `CPU3`, `S0`, `S0-D0-C1`, `comm-tid`, a cgroup's path.
    #[serde(default)]
    pub scope: String,
    /// The end of the interval, in seconds from the start; absent for the whole run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_s: Option<f64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Count {
    pub event: String,
    #[serde(flatten)]
    pub origin: Origin,
    /// Scaled to the whole time on this PMU; the mean over the repeats.
    pub value: Option<f64>,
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
    /// Counted only to feed a formula; text output leaves it out.
    #[serde(default, skip_serializing_if = "is_false")]
    pub supporting: bool,
    /// `cycles`, `instructions` or `slots`, if the event is one of those under any name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// For a count with a role; absent if it is of all modes.
    #[serde(default, skip_serializing_if = "Mode::is_all")]
    pub mode: Mode,
    /// For perf's count of a task on a hybrid CPU, which it scales to the time on all PMUs: the share that was on this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub residency: Option<f64>,
    /// The value in each repeat, where there were several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repeats: Vec<f64>,
}

/// A node of the top-down tree. Parents come before their children.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Node {
    pub name: String,
    /// From level 1 down to this node.
    pub path: Vec<String>,
    pub level: u8,
    #[serde(flatten)]
    pub origin: Origin,
    /// Percent of all `unit`.
    pub value: Option<f64>,
    /// What the node is a share of: `slots`, `cycles`, `uops` or `seconds`.
    #[serde(default)]
    pub unit: String,
    /// Half the 95% interval, in points.
    pub error: Option<f64>,
    /// The least coverage among the node's events.
    #[serde(default)]
    pub coverage: f64,
    #[serde(default)]
    pub over_threshold: bool,
    /// The percent that it must exceed for that, besides any conditions on other nodes. Intervals leave it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
    /// Absolute, in `unit`.
    pub amount: Option<f64>,
    /// Why there is no value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<Mark>,
    /// The amount in each repeat, where there were several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repeats: Vec<f64>,
}

/// A reason to read a value with care.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Mark {
    /// Outside 0 to 100%, by no more than noise or the formula's own approximations explain.
    OutOfRange,
    /// Further out than that. It wins no verdict.
    Impossible,
    /// Defined for a whole core, and estimated here for one of its threads.
    SmtEstimate,
    /// Uses the vendor's default retire latency.
    DefaultLatency,
    /// Uses stand-ins for events that the machine lacks.
    Substituted,
    /// Its events do not fit one group, so they were counted at different times.
    Split,
}

/// A metric outside the tree.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Value {
    pub name: String,
    #[serde(flatten)]
    pub origin: Origin,
    pub value: Option<f64>,
    #[serde(default)]
    pub unit: String,
    /// Half the 95% interval, in `unit`.
    #[serde(default)]
    pub error: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<Mark>,
}

/// A bottleneck. The strongest comes first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// Empty where no node is over its threshold, or there is too little data to name one.
    pub path: Vec<String>,
    #[serde(flatten)]
    pub origin: Origin,
    /// The percent of the path's last node.
    pub value: Option<f64>,
    #[serde(default)]
    pub error: Option<f64>,
    #[serde(default)]
    pub verdict: Verdict,
    #[serde(default)]
    pub advice: String,
    /// Event strings, with modifiers, for `tdsample -e` or `perf record -e`.
    #[serde(default)]
    pub sample_events: Vec<String>,
    /// On a hybrid CPU, the share of the CPU time that was spent on this PMU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub residency: Option<f64>,
    /// With too little data: about how long a run would do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs_s: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    #[default]
    Clear,
    /// The leaders' intervals overlap, and each has a finding.
    Tie,
    TooLittleData,
}

/// One measure in a baseline and in this run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub name: String,
    /// Empty for a measure that is not a node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<String>,
    #[serde(flatten)]
    pub origin: Origin,
    /// For a node, its percent; else in `unit`.
    pub before: Option<f64>,
    pub after: Option<f64>,
    #[serde(default)]
    pub unit: String,
    /// A node's absolute amounts, in `unit`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amount_before: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amount_after: Option<f64>,
    /// Half the 95% interval of the absolute difference, in `unit`.
    #[serde(default)]
    pub error: Option<f64>,
    pub significant: bool,
}
