//! The named regions that a program marks in its own code.

use super::{Place, SampledTree, WaitKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A region that the program marked, with all that happened within it. The longest comes first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Region {
    /// The name that the marks give it.
    pub name: String,
    /// How often a thread entered it.
    pub calls: u64,
    /// The wall-clock time within it, summed over threads. A call within another of the same region
    /// adds no time.
    pub seconds: f64,
    /// The part of `seconds` in which it was the innermost region.
    pub own_seconds: f64,
    /// How many of the calls were never left, and end with their thread or with the run.
    #[serde(skip_serializing_if = "super::is_zero")]
    pub unfinished: u64,
    /// The regions that it was entered from.
    pub within: Vec<RegionParent>,
    /// The threads that spent longest in it.
    pub threads: Vec<RegionThread>,
    /// The functions that have most of its samples.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hotspots: Vec<RegionHotspot>,
    /// Its longest waits.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waits: Vec<RegionWait>,
    /// Its own levels 1 and 2, on the type of core that ran most of it.
    #[serde(flatten)]
    pub tree: Option<RegionTree>,
    /// The same on the other types of core.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_trees: Vec<RegionTree>,
}

/// A region's tree on one type of core.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RegionTree {
    /// The type of core.
    pub pmu: String,
    /// The nodes and the bottleneck.
    #[serde(flatten)]
    pub tree: SampledTree,
}

/// The calls of a region right within another.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RegionParent {
    /// The name of the outer region.
    pub name: String,
    /// The number of those calls.
    pub calls: u64,
    /// Their time.
    pub seconds: f64,
}

/// The calls of a region by one thread.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RegionThread {
    /// The thread's id, as its marks give it.
    pub tid: u32,
    /// The number of its calls.
    pub calls: u64,
    /// Their time.
    pub seconds: f64,
}

/// A function that was sampled within a region.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RegionHotspot {
    /// The function's name, as in a hotspot.
    pub symbol: String,
    /// The program or library that holds the function.
    pub module: String,
    /// The number of samples in the function itself, within the region.
    pub samples: u64,
    /// Their percent of the region's CPU time, or of the first event where that was not sampled.
    pub share: f64,
}

/// The waits of one kind and caller within a region.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RegionWait {
    /// What the threads waited for.
    pub kind: WaitKind,
    /// The system call that blocked.
    pub call: String,
    /// The blocked time, summed over threads.
    pub seconds: f64,
    /// The innermost frame in the program's own code.
    pub caller: Option<Place>,
}
