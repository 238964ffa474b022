//! Makes totals and their deviations from an estimator's sums.
//!
//! An event's paired visits show only the noise that it met. Two more errors are added: one that is
//! assumed while the visits are few, and what the other turns' `surprises` say that it missed.
//!
//! # Walsh signs
//!
//! Such an error `e` is spread as `e / 4` or `-e / 4` over all 16 deviations, whose squares then add
//! up to `e^2`.
//! With the same signs for all events, these errors would cancel in a ratio and pile up in a sum.
//! So each gets the pattern of signs number `k = event + phase`, which is negative in deviation
//! `n` if `k & n` has an odd number of bits set:
//!
//! ```text
//! n        0 1 2 3 4 5 6 7 ...
//! k = 1    + - + - + - + -
//! k = 2    + + - - + + - -
//! k = 3    + - - + + - - +
//! ```
//!
//! The product of patterns `j` and `k` is pattern `j ^ k`. That has as many minuses as pluses,
//! since to flip in `n` a bit that `j ^ k` has flips the sign. So the cross terms of two errors
//! sum to exactly 0, as if the errors were independent. There are only 16 patterns: they differ
//! among the at most 12 phases of one event, and among 16 successive events in one phase, but two
//! errors whose `k` are equal modulo 16 move together.

use super::{
    DEVIATIONS, Estimator, EventSums, MOST_PHASES, RawCount, nearest,
    regression::{Fit, Moments},
    surprises::{Surprise, likely_step},
};
use crate::{analyse::Total, measure::Signature, plan::metric_set::EventId};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;

/// The relative error that is assumed of a rate that was seen once in a phase.
const SEEN_ONCE_ERROR: f64 = 0.15;

/// The relative error that is assumed of a rate that was borrowed from another phase.
const BORROWED_ERROR: f64 = 0.5;

/// The relative error that is assumed for the time in which a rival kept an event off the counters.
const STARVED_ERROR: f64 = 0.7;

/// Differences do not show the bias of slices that straddle two phases. In simulation, this factor
/// covers it.
const WIDENING: f64 = 1.12;

/// The weights of the surprises within a phase, and of those between two. They are above 1 because
/// few turns have an event that responds to the same change. Both come from simulation.
const BURST_WEIGHT: f64 = 8.5;
const CONTRAST_WEIGHT: f64 = 1.5;

/// A slice is unusual only beside others that have this share of the work that was seen.
const LEAST_USUAL_WORK: f64 = 0.2;

/// However well an event's fit explains its scatter, it keeps this share of its errors.
const LEAST_ERROR_LEFT: f64 = 0.15;
/// A fit tells nothing of a phase that is this many standard deviations from the event's slices.
const UNMET_DISTANCE: f64 = 8.0;

/// Each event is held against at most this many others, or many events would take quadratic time.
const MOST_WITNESSES: usize = 256;

/// The totals that follow from the slices so far.
pub struct Estimates<'a> {
    estimator: &'a Estimator,
    /// The index of each phase.
    phases: Vec<usize>,
    /// Events that took turns, each after its group, in the order of the groups.
    witnesses: Vec<(usize, EventId)>,
    /// The regression of each such event that has a useful one.
    fits: FxHashMap<EventId, Fit>,
    /// The surprises between each two phases, and of a phase with itself those within it. They are
    /// worked out when an event first needs them.
    surprises: Vec<OnceCell<Vec<Surprise>>>,
}

/// One event's estimate, summed over phases.
#[derive(Default)]
struct PhasedEstimate {
    value: f64,
    visits: usize,
    deviations: [f64; DEVIATIONS],
}

impl<'a> Estimates<'a> {
    pub(super) fn new(estimator: &'a Estimator) -> Self {
        let mut witnesses = Vec::new();
        let mut fits = FxHashMap::default();
        for (&id, raw) in &estimator.raw_counts {
            if raw.coverage(estimator.present_ns) < 1.0 {
                witnesses.push((raw.group, id));
                let fit = estimator.moments.get(&id).and_then(Moments::fit);
                fits.extend(fit.map(|fit| (id, fit)));
            }
        }
        witnesses.sort_unstable();
        let stride = witnesses.len().div_ceil(MOST_WITNESSES).max(1);

        let phases = estimator.phases.len();
        Self {
            estimator,
            phases: (0..phases).collect(),
            witnesses: witnesses.into_iter().step_by(stride).collect(),
            fits,
            surprises: vec![OnceCell::new(); phases * phases],
        }
    }

    /// Returns the indexes of the phases into which the slices were sorted.
    pub fn phases(&self) -> &[usize] {
        &self.phases
    }

    /// Returns the time on the PMU that some phases took.
    pub fn seconds(&self, phases: &[usize]) -> f64 {
        let all = &self.estimator.phases;
        phases.iter().map(|&at| all[at].present_ns / 1e9).sum()
    }

    /// Estimates an event's total. It has no value if the event was never on a counter.
    pub fn total(&self, id: EventId) -> Total {
        let Estimator {
            present_ns,
            lost_ns,
            starved,
            ..
        } = self.estimator;
        let mut total = self.total_while_present(id);
        let starved_ns = starved.get(&id).map_or(0.0, |it| it.missed_ns);
        if starved_ns + lost_ns == 0.0 {
            return total;
        }

        let whole_ns = present_ns + lost_ns;
        total.present_s = Some(whole_ns / 1e9);
        total.missed = (starved_ns + lost_ns) / whole_ns;
        if let Some(value) = total.value {
            total.coverage *= present_ns / whole_ns;
            let error = STARVED_ERROR * total.missed * value;
            spread(error, id + MOST_PHASES, &mut total.deviations);
            total.scale(whole_ns / present_ns);
        }
        total
    }

    /// Estimates an event's total within some phases. Its coverage is that of the whole run, or 0
    /// if it was counted in none of them, so that its rate is borrowed.
    pub fn total_within(&self, id: EventId, phases: &[usize]) -> Total {
        let mut total = Total {
            sources: Some(1),
            present_s: Some(self.seconds(phases)),
            ..Total::default()
        };
        if let Some(raw) = self.estimator.raw_counts.get(&id) {
            let coverage = raw.coverage(self.estimator.present_ns);
            let estimate = self.sum_over(phases, id, coverage);
            total.value = Some(estimate.value);
            total.deviations = estimate.deviations.into();
            if phases.iter().any(|&phase| self.sums(phase, id).is_some()) {
                total.coverage = coverage;
            }
        }
        total
    }

    /// Estimates an event's total over the time that the reference group saw.
    fn total_while_present(&self, id: EventId) -> Total {
        let present_ns = self.estimator.present_ns;
        let mut total = Total {
            sources: Some(1),
            present_s: Some(present_ns / 1e9),
            ..Total::default()
        };
        let Some(raw) = self.estimator.raw_counts.get(&id) else {
            return total;
        };
        total.coverage = raw.coverage(present_ns);
        let was_always_on = total.coverage == 1.0;

        let estimate = self.sum_over(&self.phases, id, total.coverage);
        let has_rate = self.phases.iter().any(|&at| self.sums(at, id).is_some());
        total.value = Some(if was_always_on || !has_rate {
            raw.scaled_to(present_ns)
        } else {
            estimate.value
        });

        // One visit has no other to differ from, and the rounding of its rate is no error.
        total.deviations = if was_always_on && estimate.visits <= 1 {
            vec![0.0; DEVIATIONS]
        } else {
            estimate.deviations.into()
        };
        total
    }

    fn sum_over(&self, phases: &[usize], id: EventId, coverage: f64) -> PhasedEstimate {
        let mut estimate = PhasedEstimate::default();
        let mut missed_variance = 0.0;
        let fit = self.fits.get(&id);

        for &phase in phases {
            let Some((lender, sums)) = self.own_or_borrowed(phase, id) else {
                continue;
            };
            let signature = &self.estimator.phases[phase].signature;
            let work = signature.work;
            estimate.value += sums.rate_at(signature, fit) * work;
            let error_left = fit.map_or(1.0, |fit| share_of_error_left(fit, signature));

            let relative_error = if lender == phase {
                estimate.add_differences(sums, error_left * work);
                error_left * sums.assumed_error()
            } else {
                error_left.sqrt() * BORROWED_ERROR
            };

            // Only the work during which the event was not counted is in doubt.
            if coverage < 1.0 {
                let seen_ns = self.sums(phase, id).map_or(0.0, |own| own.running_ns);
                let seen = seen_ns / self.estimator.phases[phase].present_ns;
                let unseen_work = work * (1.0 - seen).max(0.0);
                let assumed_error = relative_error * sums.rate() * unseen_work;
                spread(assumed_error, id + phase, &mut estimate.deviations);
                let missed_rate = error_left * self.missed_rate(phase, lender, sums);
                missed_variance += (missed_rate * unseen_work).powi(2);
            }
        }

        // An event whose own visits differ as much has met what the others did.
        let own_variance: f64 = estimate.deviations.iter().map(|it| it * it).sum();
        let further_error = (missed_variance - own_variance).max(0.0).sqrt();
        spread(
            further_error,
            id + MOST_PHASES + 1,
            &mut estimate.deviations,
        );
        estimate
    }

    /// Returns the error of an event's rate in a phase, from what other events met there. Its
    /// `sums` are those of the `lender`, which may be the phase itself.
    fn missed_rate(&self, phase: usize, lender: usize, sums: &EventSums) -> f64 {
        // An event that counted nothing may just be rare.
        let rate = (sums.observed.count + 1.0) / sums.observed.work;

        // Less can hide in a phase the more visits it had, and the more rates tell it from others.
        let rates = self.estimator.phases[phase].signature.rates().len().max(2);
        let hiding = (sums.visits as f64 + 1.0).powf(-1.5) / (rates as f64).sqrt();
        let burst = BURST_WEIGHT * hiding * likely_step(self.surprises(lender, lender), rate);
        let contrast = |other| CONTRAST_WEIGHT * likely_step(self.surprises(other, phase), rate);
        if lender != phase {
            return burst.hypot(contrast(lender));
        }

        // A short stretch before the kernel took over has too few visits to show its own bursts.
        match self.rotated_twin(phase) {
            Some(twin) => burst.hypot(contrast(twin) / (sums.visits.max(1) as f64).sqrt()),
            None => burst,
        }
    }

    /// Returns the phase that differs from this one only in that the kernel rotated the turns.
    fn rotated_twin(&self, phase: usize) -> Option<usize> {
        let all = &self.estimator.phases;
        if all[phase].is_rotated {
            return None;
        }
        all.iter()
            .position(|other| other.is_rotated && other.signature.is_like(&all[phase].signature))
    }

    /// Returns the steps of the events' rates from one phase to another. Within one phase, they
    /// are those from the usual slices to the peak.
    fn surprises(&self, from: usize, to: usize) -> &[Surprise] {
        let surprise = |&(group, id): &(usize, EventId)| {
            let sums = self.sums(from, id)?;
            if from == to {
                return sums.burst(group);
            }
            let step = self.sums(to, id)?.rate() - sums.rate();
            Some(Surprise::new(group, sums.rate(), step))
        };
        self.surprises[from * self.phases.len() + to]
            .get_or_init(|| self.witnesses.iter().filter_map(surprise).collect())
    }

    /// Returns an event's sums in a phase, or else in the most similar one that counted it, after
    /// the index of the phase that they are from.
    fn own_or_borrowed(&self, phase: usize, id: EventId) -> Option<(usize, &EventSums)> {
        if let Some(own) = self.sums(phase, id) {
            return Some((phase, own));
        }
        let all = &self.estimator.phases;
        let lenders = all.iter().enumerate().filter(|it| it.1.sums(id).is_some());
        let lender = nearest(lenders, &all[phase].signature)?;
        Some((lender, self.sums(lender, id)?))
    }

    fn sums(&self, phase: usize, id: EventId) -> Option<&EventSums> {
        self.estimator.phases[phase].sums(id)
    }
}

impl RawCount {
    fn coverage(&self, present_ns: f64) -> f64 {
        // Groups are read one after another, so their times differ a little even when all are on.
        if self.running_ns > present_ns * 0.999 {
            1.0
        } else {
            self.running_ns / present_ns
        }
    }

    /// Scales the count to the whole time. That leaves it exact if one group had the event on all
    /// the time, and divides it where several groups had it on at once.
    fn scaled_to(&self, present_ns: f64) -> f64 {
        let scale = present_ns / self.running_ns;
        if (scale - 1.0).abs() < 0.002 {
            self.count
        } else {
            self.count * scale
        }
    }
}

impl EventSums {
    /// Returns the rate that it would have had in slices of this signature.
    fn rate_at(&self, signature: &Signature, fit: Option<&Fit>) -> f64 {
        let step = fit.map_or(0.0, |fit| fit.step(&self.signature, signature));
        // The signature lacks the slices in which the kernel rotated the groups.
        let share = self.signature.work / self.observed.work;
        self.rate() + (share * step).max(-self.rate().abs())
    }

    /// Returns the relative error that stands in for the differences while they are too few.
    fn assumed_error(&self) -> f64 {
        let visits = self.visits.max(1) as f64;
        SEEN_ONCE_ERROR / visits.powf(1.5) / self.kernel_turns.max(1.0).sqrt()
    }

    /// Returns what the peak adds to the rate of the other slices, as the step of one visit.
    fn burst(&self, group: usize) -> Option<Surprise> {
        let mut usual = self.observed;
        usual.add(self.peak, -1.0);
        if usual.work < LEAST_USUAL_WORK * self.observed.work {
            return None;
        }

        let usual_rate = usual.count / usual.work;
        let step = (self.rate() - usual_rate) * self.visits as f64;
        Some(Surprise::new(group, usual_rate, step))
    }
}

impl PhasedEstimate {
    /// Adds the noise that the paired visits show, scaled to all the work of their phase.
    fn add_differences(&mut self, sums: &EventSums, phase_work: f64) {
        let rate = sums.rate();
        let scale = phase_work / sums.observed.work;
        for (deviation, difference) in self.deviations.iter_mut().zip(&sums.differences) {
            // The part of a difference that comes from unequal work is no noise.
            *deviation += WIDENING * scale * difference.excess(rate);
        }
        self.visits += sums.visits;
    }
}

/// Returns the share of an event's errors that its fit leaves in a phase.
fn share_of_error_left(fit: &Fit, phase: &Signature) -> f64 {
    let unmet = fit.distance(phase) / UNMET_DISTANCE;
    fit.scatter_left.max(unmet).clamp(LEAST_ERROR_LEFT, 1.0)
}

/// Spreads an error over all deviations, with the Walsh signs of `pattern`.
fn spread(error: f64, pattern: usize, deviations: &mut [f64]) {
    let part = error / (DEVIATIONS as f64).sqrt();
    for (nth, deviation) in deviations.iter_mut().enumerate() {
        if (pattern & nth).count_ones().is_multiple_of(2) {
            *deviation += part;
        } else {
            *deviation -= part;
        }
    }
}
