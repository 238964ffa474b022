//! The difference of one measure between a baseline and this run.

use super::Origin;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// From this factor up, a rise reads better as a factor than in percent.
const LARGE_FACTOR: f64 = 10.0;

/// One measure in a baseline and in this run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// The name of the node, the metric, the event, the time, the function or the wait.
    pub name: String,
    /// Which time of a piece of code this is. It is absent for any other measure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<CodeKind>,
    /// The function, or the one that waits, without a compiler's suffixes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
    /// The program or library that holds the function, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// A node's path from level 1. It is empty for a measure that is not a node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<String>,
    /// Where the measure was taken.
    #[serde(flatten)]
    pub origin: Origin,
    /// The baseline's value: in percent for a node, and else in `unit`.
    pub before: Option<f64>,
    /// This run's value: in percent for a node, and else in `unit`.
    pub after: Option<f64>,
    /// The unit of the absolute amounts.
    #[serde(default)]
    pub unit: String,
    /// A node's absolute amount in the baseline, in `unit`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amount_before: Option<f64>,
    /// A node's absolute amount in this run, in `unit`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amount_after: Option<f64>,
    /// Half the 95% interval of the absolute difference, in `unit`.
    #[serde(default)]
    pub error: Option<f64>,
    /// Whether the difference is more than noise explains.
    pub significant: bool,
}

/// Which time of a piece of code is compared. Within each kind, the largest change comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CodeKind {
    /// The time in a function itself.
    Function,
    /// The time in all that a function calls.
    Caller,
    /// The time for which a function waits in one system call.
    Wait,
}

impl Change {
    /// Whether the measure is a node of the tree.
    pub fn is_node(&self) -> bool {
        !self.path.is_empty()
    }

    /// The absolute amounts in the baseline and in this run, in `unit`.
    pub fn amounts(&self) -> (Option<f64>, Option<f64>) {
        if self.is_node() {
            (self.amount_before, self.amount_after)
        } else {
            (self.before, self.after)
        }
    }

    /// The difference of the absolute amounts, in percent of the baseline's.
    pub fn percent(&self) -> Option<f64> {
        match self.amounts() {
            (Some(before), Some(after)) if before != 0.0 => {
                Some((after - before) / before.abs() * 100.0)
            }
            _ => None,
        }
    }

    /// The factor by which the amount rose, if the rise is too large to read well in percent.
    pub fn factor(&self) -> Option<f64> {
        let factor = self.percent()? / 100.0 + 1.0;
        (factor >= LARGE_FACTOR).then_some(factor)
    }
}
