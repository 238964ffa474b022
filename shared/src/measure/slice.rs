//! What was counted between two readings.

use crate::plan::metric_set::EventId;

/// One stretch of time on one lane.
#[derive(Debug, Clone, Copy)]
pub struct Slice<'a> {
    pub elapsed_ns: f64,
    /// The time on this PMU, summed over the lane's threads or CPUs.
    pub present_ns: f64,
    /// What was done in that time: the reference group's slots or cycles, or else just the time.
    pub work: f64,
    /// Counts of events that are on all the time, by which phases are told apart.
    pub phase_counts: &'a [f64],
    /// Every group that was read.
    pub parts: &'a [&'a GroupDelta],
    /// By event: the inverse of the share of slices that the schedule now gives it.
    pub weights: &'a [f64],
}

/// One group's share of a slice.
#[derive(Debug, Clone, Default)]
pub struct GroupDelta {
    /// Which of its lane's groups this is.
    pub group: usize,
    pub events: Vec<EventId>,
    pub enabled_ns: f64,
    pub running_ns: f64,
    pub counts: Vec<f64>,
}
