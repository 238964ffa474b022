//! What a finding's cause rests on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The figures from which a finding's cause was told.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    /// Whether the cause is our estimate, from counts of misses and their usual latencies, and not
    /// the result of a vendor's formula.
    #[serde(default)]
    pub estimate: bool,
    /// Each cause that was weighed, the largest first.
    #[serde(default)]
    pub shares: Vec<CauseShare>,
    /// The events that the cause's share comes from.
    #[serde(default)]
    pub events: Vec<EventRate>,
}

/// How much of a node one cause explains.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CauseShare {
    /// The cause's name.
    pub cause: String,
    /// The percent of the node that it explains.
    pub share: f64,
}

/// How often an event occurred.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EventRate {
    /// The vendor's name of the event.
    pub event: String,
    /// Its count in a thousand cycles.
    pub per_thousand_cycles: f64,
}
