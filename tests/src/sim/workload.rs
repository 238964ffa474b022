//! What the simulated program does: its phases, and the functions that run in them.
//!
//! In each phase one function causes the bottleneck. It takes only [`CULPRIT_CYCLES`] of the cycles
//! and [`BUSIEST`] takes the rest, so a profile of cycles points at the wrong function. Only the
//! bottleneck's own events, of which the culprit has [`CULPRIT_EVENTS`], point at the right one.

use std::time::Duration;

/// The function that takes most cycles, and causes no bottleneck.
pub const BUSIEST: &str = "add_up";
/// The culprit's percent of cycles, and of any other event that has no bearing on the bottleneck.
pub const CULPRIT_CYCLES: f64 = 30.0;
/// The culprit's percent of the events that stand for the bottleneck.
pub const CULPRIT_EVENTS: f64 = 90.0;

/// What holds the program up in a phase. Each core has its rates for each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bottleneck {
    /// Loads wait for memory. A small core waits for instructions instead.
    Memory,
    /// Loads wait as long, but for L2. The first two levels of the tree are those of `Memory`.
    Cache,
    /// Branches are mispredicted.
    Branches,
}

impl Bottleneck {
    pub(super) const ALL: [Self; 3] = [Self::Memory, Self::Cache, Self::Branches];

    /// The function that causes it.
    pub fn culprit(self) -> &'static str {
        match self {
            Self::Memory => "chase_pointers",
            Self::Cache => "scan_table",
            Self::Branches => "guess_branches",
        }
    }
}

/// A program's phases. As a command it exits after the last, and as a live target it starts over.
#[derive(Debug, Clone)]
pub struct Workload {
    phases: Vec<(Bottleneck, Duration)>,
}

impl Default for Workload {
    fn default() -> Self {
        Self::steady(Bottleneck::Memory, 500)
    }
}

impl Workload {
    /// One phase of so many milliseconds.
    pub fn steady(bottleneck: Bottleneck, ms: u64) -> Self {
        Self::of(&[(bottleneck, ms)])
    }

    /// These phases, each with its milliseconds.
    pub fn of(phases: &[(Bottleneck, u64)]) -> Self {
        let phases = phases
            .iter()
            .map(|&(bottleneck, ms)| (bottleneck, Duration::from_millis(ms)));
        Self {
            phases: phases.collect(),
        }
    }

    pub fn duration(&self) -> Duration {
        self.phases.iter().map(|(_, length)| *length).sum()
    }

    /// The part of the time that the phases with this bottleneck take, from 0 to 1.
    pub fn share_of(&self, bottleneck: Bottleneck) -> f64 {
        let own = self.phases.iter().filter(|phase| phase.0 == bottleneck);
        let time: Duration = own.map(|(_, length)| *length).sum();
        time.div_duration_f64(self.duration())
    }

    /// The bottleneck so long after the start, and the time that its phase still lasts.
    pub(super) fn phase_at(&self, elapsed: Duration) -> (Bottleneck, Duration) {
        let offset_ns = elapsed.as_nanos() % self.duration().as_nanos();
        let mut offset = Duration::from_nanos(offset_ns as u64);
        for &(bottleneck, length) in &self.phases {
            if offset < length {
                return (bottleneck, length - offset);
            }
            offset -= length;
        }
        unreachable!("the offset is less than the sum of the phases")
    }
}
