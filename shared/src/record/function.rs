//! The top-down tree of a part of the program, such as a function.

use super::Verdict;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A hot function, with its own levels 1 and 2. The hottest of each PMU comes first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Function {
    /// The function's name, as in a hotspot.
    pub symbol: String,
    /// The program or library that holds the function.
    pub module: String,
    /// The type of core that the tree is of.
    pub pmu: String,
    /// The function's percent of the cycles on that PMU, without its callees.
    pub share: f64,
    /// The function's nodes and its bottleneck.
    #[serde(flatten)]
    pub tree: SampledTree,
}

/// A tree that is estimated from samples.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SampledTree {
    /// The number of samples that the tree rests on.
    pub samples: u64,
    /// The names of the nodes from level 1 down to the bottleneck. It is empty where no node is
    /// over its threshold, or there are too few samples to name one.
    pub path: Vec<String>,
    /// How sure the path is. In a tie, it goes through the largest node.
    pub verdict: Verdict,
    /// The nodes, each parent before its children.
    pub nodes: Vec<SampledNode>,
}

impl SampledTree {
    /// The last node of the path.
    pub fn bottleneck(&self) -> Option<&SampledNode> {
        let name = self.path.last()?;
        self.nodes.iter().find(|node| node.name == *name)
    }
}

/// A node of a tree that is estimated from samples.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SampledNode {
    /// The node's name, such as `Memory_Bound`.
    pub name: String,
    /// The node's depth in the tree, from 1.
    pub level: u8,
    /// The node's value, in percent.
    pub value: Option<f64>,
    /// Half the 95% interval, in points.
    pub error: Option<f64>,
    /// Why there is no value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// The cycles of a PMU that belong to no `function` record.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Unattributed {
    /// The type of core.
    pub pmu: String,
    /// Their percent of all cycles on that PMU.
    pub share: f64,
    /// The part of `share` that is in the kernel, where only user mode has trees. It is 0 if the
    /// run observes user mode alone.
    pub kernel: f64,
    /// The part of `share` that gave no samples, as the last moments of each thread give none. The
    /// rest is in functions that are too small to list.
    pub unsampled: f64,
}
