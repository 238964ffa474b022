//! What was counted between two readings.

use crate::plan::metric_set::EventId;

/// One stretch of time, for one PMU and scope.
#[derive(Debug, Clone, Copy)]
pub struct Slice<'a> {
    /// Its length by the wall clock.
    pub elapsed_ns: f64,
    /// The time on this PMU, summed over the scope's threads or CPUs.
    pub present_ns: f64,
    /// Further time on this PMU, in which a rival kept the reference group off its counters.
    pub lost_ns: f64,
    /// The start of the slice, before its turn was on, where that was measured.
    pub gap: Gap,
    /// The work done in the present time: the reference group's slots or cycles, or else just the time.
    pub work: f64,
    /// The counts of the events that are on all the time, by which phases are told apart.
    pub phase_counts: &'a [f64],
    /// All turns were on, and the kernel shared the counters among them.
    pub is_rotated: bool,
    /// What each group that was on has counted.
    pub parts: &'a [&'a GroupDelta],
    /// For each event, the inverse of the share of slices that the schedule now gives it. It is
    /// empty while all turns have the same share.
    pub weights: &'a [f64],
}

/// What the reference group counted between the end of one turn and the start of the next.
#[derive(Debug, Clone, Copy, Default)]
pub struct Gap {
    /// The time on the PMU.
    pub present_ns: f64,
    /// The work done in that time.
    pub work: f64,
}

impl Slice<'_> {
    /// Returns the work that was done while a group ran for so long. Work is taken to follow time,
    /// but for the gap: on a quiet CPU, the switch of the turns is most of all the work.
    pub fn work_while(&self, running_ns: f64) -> f64 {
        let Gap { present_ns, work } = self.gap;
        if running_ns >= self.present_ns || work <= 0.0 || work >= self.work {
            return self.work * (running_ns / self.present_ns);
        }
        (self.work - work) * (running_ns / (self.present_ns - present_ns)).clamp(0.0, 1.0)
    }
}

/// What one group counted during a slice.
#[derive(Debug, Clone, Default)]
pub struct GroupDelta {
    /// The group's index among those of its PMU.
    pub group: usize,
    /// Its events, the leader first.
    pub events: Vec<EventId>,
    /// The time for which it was enabled, summed over threads or CPUs.
    pub enabled_ns: f64,
    /// The part of that time for which it had counters.
    pub running_ns: f64,
    /// The share of the slice that it missed at places where it has not run for a long time.
    pub starved_share: f64,
    /// The count of each of its events.
    pub counts: Vec<f64>,
}
