//! Watches a run for events that count nothing, and has them tried.
//!
//! A machine that does not call itself a guest gets no trial before the run, so its faults first
//! show here.

use super::{accumulator::CountAccumulator, setup::Setup};
use crate::{plan::metric_set::EventId, probe::Environment};
use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

/// An event that was on its counter for less time than this may be 0 by chance.
const LEAST_NS: f64 = 2e6;

/// The first look is after this much of the run, and each later one after twice as much.
const FIRST_LOOK: Duration = Duration::from_millis(50);

/// When the counts of a run are next searched for zeros.
pub(super) struct ZeroWatch {
    started: Instant,
    next_look: Duration,
}

impl ZeroWatch {
    /// Makes the watch of a run that starts now.
    pub fn starting(now: Instant) -> Self {
        Self {
            started: now,
            next_look: FIRST_LOOK,
        }
    }

    /// Looks at the counts so far, if it is time to. That keeps wrong nodes out of the intervals,
    /// and out of the sampler's suspects.
    pub fn poll(&mut self, environment: Environment, setup: &mut Setup, counts: &CountAccumulator) {
        let elapsed = environment.clock.now() - self.started;
        if elapsed >= self.next_look {
            self.next_look = 2 * elapsed;
            setup.doubt_zeros(environment, zeros_in(counts));
        }
    }
}

/// Returns the events that ran for long enough to count, and are 0 in every scope. It goes by the raw
/// counts, since to estimate the totals would take milliseconds from the workload.
pub(super) fn zeros_in(counts: &CountAccumulator) -> Vec<EventId> {
    let mut sums = BTreeMap::<EventId, (f64, f64)>::new();
    for (id, raw) in counts.raw_counts() {
        let (count, running_ns) = sums.entry(id).or_default();
        *count += raw.count;
        *running_ns += raw.running_ns;
    }
    sums.retain(|_, &mut (count, running_ns)| count == 0.0 && running_ns >= LEAST_NS);
    sums.into_keys().collect()
}
