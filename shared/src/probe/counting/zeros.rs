//! Watches a run for events that count nothing, and has them tried.
//!
//! A machine that does not call itself a guest gets no trial before the run, so its faults first
//! show here.

use super::{accumulator::CountAccumulator, setup::Setup};
use crate::{analyse::Totals, plan::metric_set::EventId, probe::Environment};
use std::time::{Duration, Instant};

/// An event that was on its counter for less time than this may be 0 by chance.
const LEAST_SECONDS: f64 = 0.002;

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
            let zeros = zeros_in(&[counts.merged_totals(setup)]);
            setup.doubt_zeros(environment, &zeros);
        }
    }
}

/// Returns the events that ran for long enough to count, and are 0 in every scope.
pub(super) fn zeros_in(scopes: &[Totals]) -> Vec<EventId> {
    let count = scopes.first().map_or(0, |totals| totals.events.len());
    (0..count).filter(|&id| is_zero(scopes, id)).collect()
}

fn is_zero(scopes: &[Totals], id: EventId) -> bool {
    let mut seconds = 0.0;
    for total in scopes.iter().filter_map(|totals| totals.event(id)) {
        match total.value {
            Some(0.0) => seconds += total.coverage * total.present_s.unwrap_or(0.0),
            Some(_) => return false,
            None => {}
        }
    }
    seconds >= LEAST_SECONDS
}
