//! Records of `tdsample`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One sampled event.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Profile {
    pub event: String,
    pub pmu: String,
    /// The level obtained.
    pub precise_ip: u8,
    pub samples: u64,
    pub lost: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stack {
    pub event: String,
    pub pmu: String,
    /// From the outermost caller to the sampled function.
    pub frames: Vec<String>,
    pub samples: u64,
}

/// A function. The hottest comes first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hotspot {
    pub event: String,
    pub pmu: String,
    pub symbol: String,
    pub module: String,
    pub samples: u64,
    /// Percent of the event, with samples weighed by their period.
    pub share: f64,
    /// The function's percent of cycles, where those were sampled beside the event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycles_share: Option<f64>,
    #[serde(default)]
    pub lines: Vec<SourceLine>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    pub samples: u64,
    #[serde(default)]
    pub share: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}
