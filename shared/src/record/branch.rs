//! What a CPU's branch records tell.

use super::Place;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One pair of a source and a target in an event's branch records. The most taken comes first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Branch {
    /// The event whose samples carried the records.
    #[serde(default)]
    pub event: String,
    /// The event's PMU.
    #[serde(default)]
    pub pmu: String,
    /// The branch instruction.
    pub from: BranchEnd,
    /// Where it went.
    pub to: BranchEnd,
    /// The number of its entries in the records. Only taken branches are recorded.
    pub taken: u64,
    /// How many of those were mispredicted. It is null if the CPU's records do not tell.
    #[serde(default)]
    pub mispredicted: Option<u64>,
    /// The cycles since the taken branch before, summed over its entries. It is null if the CPU's
    /// records do not tell.
    #[serde(default)]
    pub cycles: Option<u64>,
    /// The text of the source line of `from`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The hot loop that starts at `to`, if this is the branch that closes it most often.
    #[serde(default, rename = "loop", skip_serializing_if = "Option::is_none")]
    pub closes: Option<Loop>,
}

/// The source or the target of a branch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BranchEnd {
    /// Its function and line.
    #[serde(flatten)]
    pub place: Place,
    /// The address in hex, in the first process that was seen there. In the running kernel it is
    /// the distance from the start of the function.
    pub address: String,
    /// The address in hex as objdump shows it, if the module's file can be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_address: Option<String>,
}

/// A loop of the machine code, as the branch records saw it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Loop {
    /// How often its first instruction ran in the records.
    pub iterations: u64,
    /// How often it was entered in the records.
    pub entries: u64,
    /// Its mean iterations for each entry. It is null if too few entries were seen.
    #[serde(default)]
    pub trips: Option<f64>,
    /// The mean cycles of an iteration, with inner loops and without callees. It is null if the
    /// CPU's records have no cycles.
    #[serde(default)]
    pub cycles_per_trip: Option<f64>,
}
