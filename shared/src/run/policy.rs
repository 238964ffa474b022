//! How counter time is shared out, and when a run has seen enough.

use crate::{analyse::Evaluation, plan::sheet::Row};
use std::time::Duration;

pub trait Policy {
    /// For each row, how much counter time it deserves, from just above 0 to 1.
    fn interest(&self, evaluation: &Evaluation) -> Vec<f64>;

    /// Whether a target that would run on has been watched for long enough.
    fn has_seen_enough(&mut self, _evaluation: &Evaluation, _elapsed: Duration) -> bool {
        false
    }

    fn stops_by_itself(&self) -> bool {
        false
    }
}

/// Measures everything, and the large nodes most: a node's error in points grows with its value.
pub struct Survey;

const LEAST_INTEREST: f64 = 0.2;
/// A node of this many percent has full interest.
const LARGE: f64 = 40.0;

impl Policy for Survey {
    fn interest(&self, evaluation: &Evaluation) -> Vec<f64> {
        let interest = |(row, estimate): (&Row, &crate::analyse::Estimate)| match estimate.value {
            Some(percent) if !row.path.is_empty() => (percent.abs() / LARGE).powf(2.0 / 3.0).clamp(LEAST_INTEREST, 1.0),
            _ => 1.0,
        };
        evaluation.sheet.rows.iter().zip(&evaluation.rows).map(interest).collect()
    }
}
