//! The parts of a run that have different bottlenecks.

use super::{Origin, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// All the stretches of a run that have one bottleneck, where others have another. The largest of
/// each PMU comes first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Phase {
    /// The phase's percent of the CPU time on its PMU.
    pub share: f64,
    /// Where the phase was measured.
    #[serde(flatten)]
    pub origin: Origin,
    /// The names of the nodes from level 1 down to the phase's bottleneck. It is empty where no
    /// node is over its threshold.
    pub path: Vec<String>,
    /// How sure the path is. In a tie, it goes through the largest node.
    pub verdict: Verdict,
    /// What usually causes such a bottleneck, and what helps.
    pub advice: String,
    /// The nodes of levels 1 and 2 and those on the path, each parent before its children.
    pub nodes: Vec<PhaseNode>,
}

/// A node's value within one phase.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PhaseNode {
    /// The node's name, such as `Memory_Bound`.
    pub name: String,
    /// The node's depth in the tree, from 1.
    pub level: u8,
    /// The node's share of the phase's `unit`, in percent. There is none if one of its events was
    /// not counted in the phase.
    pub value: Option<f64>,
    /// Half the 95% interval, in points.
    pub error: Option<f64>,
    /// What the node is a share of: `slots`, `cycles` or `uops`.
    pub unit: String,
}
