//! How counter time is shared out, and when a run has seen enough.

use crate::analyse::Evaluation;
use std::time::Duration;

/// A tool's say in a counting run. It sees the results so far a few times a second.
pub trait Policy {
    /// For each node and metric, how much its error matters, from 0 to 1.
    fn interest(&self, evaluation: &Evaluation) -> Vec<f64>;

    /// Whether the policy ever ends a run on a target that would run on.
    fn stops_by_itself(&self) -> bool {
        false
    }

    /// Whether such a target has been watched for long enough.
    fn has_seen_enough(&mut self, _evaluation: &Evaluation, _elapsed: Duration) -> bool {
        false
    }
}

/// The policy that measures everything, and the upper levels best.
pub struct Survey;

impl Policy for Survey {
    fn interest(&self, evaluation: &Evaluation) -> Vec<f64> {
        let metrics = &evaluation.metric_set.rows;
        metrics
            .iter()
            .map(|metric| {
                // A cause has no path, and lies one level below its node.
                let above = metric.parent.map_or(0, |node| metrics[node].path.len());
                1.0 / metric.path.len().max(above + 1) as f64
            })
            .collect()
    }
}
