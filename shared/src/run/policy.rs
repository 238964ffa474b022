//! How counter time is shared out, and when a run has seen enough.

use crate::analyse::Evaluation;
use std::time::Duration;

pub trait Policy {
    /// For each row, how much its error matters, from 0 to 1.
    fn interest(&self, evaluation: &Evaluation) -> Vec<f64>;

    /// Whether a target that would run on has been watched for long enough.
    fn has_seen_enough(&mut self, _evaluation: &Evaluation, _elapsed: Duration) -> bool {
        false
    }

    fn stops_by_itself(&self) -> bool {
        false
    }
}

/// Measures everything, and the upper levels best.
pub struct Survey;

impl Policy for Survey {
    fn interest(&self, evaluation: &Evaluation) -> Vec<f64> {
        evaluation
            .metric_set
            .rows
            .iter()
            .map(|row| 1.0 / row.path.len().max(1) as f64)
            .collect()
    }
}
