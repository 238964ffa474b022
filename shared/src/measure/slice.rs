//! What was counted between two readings.

use crate::plan::sheet::EventId;

/// One stretch of time on one lane.
#[derive(Debug, Clone, Copy)]
pub struct Slice<'a> {
    /// The time on this PMU, summed over the lane's threads or CPUs.
    pub present_ns: f64,
    /// A group that was on throughout, if there is one. Its first event measures the work done.
    pub guide: Option<&'a Part>,
    /// Every group that was read, the guide among them.
    pub parts: &'a [&'a Part],
    /// By event: the inverse of the share of slices that the schedule now gives it.
    pub weights: &'a [f64],
}

/// One group's share of a slice.
#[derive(Debug, Clone, Default)]
pub struct Part {
    /// Which of its lane's groups this is.
    pub group: usize,
    pub events: Vec<EventId>,
    pub enabled_ns: f64,
    pub running_ns: f64,
    pub counts: Vec<f64>,
}
