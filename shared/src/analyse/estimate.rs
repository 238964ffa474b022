//! Folds one lane's slices into totals with errors, in bounded memory. `docs/method.md` gives the reasoning.
//!
//! An event's rate is taken within each phase, and scaled by the work done in that phase. Its error comes from the
//! differences between successive visits to its group, so slow drift, which every round follows, does not count.

use super::{Total, phases::Signature};
use crate::{
    measure::{GroupDelta, Slice},
    plan::metric_set::EventId,
};
use rustc_hash::FxHashMap;

const MOST_PHASES: usize = 12;
pub const DEVIATIONS: usize = 16;
/// Slices closer than this share their noise, so they count as one visit.
const VISIT_NS: f64 = 12e6;
/// The kernel's rotation gives a group the counters for about this long at a time.
const KERNEL_TURN_NS: f64 = 4e6;
/// The relative error of a rate that was seen once in a phase, and of one borrowed from another phase.
const SEEN_ONCE: f64 = 0.2;
const BORROWED: f64 = 0.7;
/// Differences do not show the bias of slices that straddle two phases. In simulation, this much covers it.
const WIDENING: f64 = 1.12;

#[derive(Debug, Clone)]
pub struct Estimator {
    phases: Vec<Phase>,
    plain: FxHashMap<EventId, Plain>,
    present_ns: f64,
    latest: Signature,
    /// The signs that make the differences of separate pairs, and of separate lanes, independent.
    coin: fastrand::Rng,
}

/// What needs no estimate.
#[derive(Debug, Clone, Copy, Default)]
struct Plain {
    count: f64,
    running_ns: f64,
}

#[derive(Debug, Clone, Default)]
struct Phase {
    signature: Signature,
    present_ns: f64,
    /// By group.
    visits: Vec<Visit>,
    cells: FxHashMap<EventId, Cell>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Visit {
    number: usize,
    /// The phase's time at which it ends.
    until_ns: f64,
    /// Visits are paired; a pair's two have opposite signs, and go to the same deviation.
    sign: f64,
    deviation: usize,
}

/// One event in one phase.
#[derive(Debug, Clone, Default)]
struct Cell {
    sum: Sample,
    visits: usize,
    /// How often the kernel's rotation came to it within those visits.
    kernel_turns: f64,
    differences: [Sample; DEVIATIONS],
}

impl Cell {
    /// Relative. It stands in for the differences while they are too few to go by.
    fn assumed_error(&self) -> f64 {
        SEEN_ONCE / (self.visits.max(1) as f64).powf(1.5) / self.kernel_turns.max(1.0).sqrt()
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Sample {
    count: f64,
    work: f64,
}

impl Sample {
    fn add(&mut self, other: Self, weight: f64) {
        self.count += other.count * weight;
        self.work += other.work * weight;
    }
}

impl Estimator {
    pub fn new(seed: u64) -> Self {
        let (coin, latest) = (fastrand::Rng::with_seed(seed), Signature::default());
        Self {
            phases: Vec::new(),
            plain: FxHashMap::default(),
            present_ns: 0.0,
            latest,
            coin,
        }
    }

    pub fn observe(&mut self, slice: &Slice) {
        if slice.present_ns <= 0.0 {
            return;
        }
        self.present_ns += slice.present_ns;
        self.latest.set(slice.work, slice.phase_counts);
        let at = self.place_latest();
        let phase = &mut self.phases[at];
        for part in slice.parts.iter().filter(|part| part.running_ns > 0.0) {
            phase.observe(part, slice, &mut self.coin);
            for (&id, count) in part.events.iter().zip(&part.counts) {
                let plain = self.plain.entry(id).or_default();
                plain.count += count;
                plain.running_ns += part.running_ns;
            }
        }
        phase.present_ns += slice.present_ns;
    }

    /// Adds the latest slice to the phase that it is like, or to a new one.
    fn place_latest(&mut self) -> usize {
        let like = nearest(self.phases.iter().enumerate(), &self.latest);
        if let Some(at) = like.filter(|&at| {
            self.phases[at].signature.is_like(&self.latest) || self.latest.work == 0.0
        }) {
            self.phases[at].signature.absorb(&self.latest);
            return at;
        }
        if self.phases.len() == MOST_PHASES {
            self.phases
                .sort_by(|a, b| b.signature.work.total_cmp(&a.signature.work));
            if let Some(least) = self.phases.pop()
                && let Some(at) = nearest(self.phases.iter().enumerate(), &least.signature)
            {
                self.phases[at].absorb(least);
            }
        }
        self.phases.push(Phase {
            signature: self.latest.clone(),
            ..Phase::default()
        });
        self.phases.len() - 1
    }

    pub fn total(&self, id: EventId) -> Total {
        let mut total = Total {
            sources: Some(1),
            present_s: Some(self.present_ns / 1e9),
            ..Total::default()
        };
        let Some(plain) = self.plain.get(&id) else {
            return total;
        };
        // Groups are read one after another, so their times differ by a little even when all are on.
        let is_whole = plain.running_ns > self.present_ns * 0.999;
        total.coverage = if is_whole {
            1.0
        } else {
            plain.running_ns / self.present_ns
        };

        let seen = || {
            self.phases
                .iter()
                .enumerate()
                .filter(|(_, phase)| phase.cell(id).is_some())
        };
        let (mut value, mut visits, mut deviations) = (0.0, 0, [0.0; DEVIATIONS]);
        for (at, phase) in self.phases.iter().enumerate() {
            let own = phase.cell(id);
            let Some(cell) =
                own.or_else(|| self.phases[nearest(seen(), &phase.signature)?].cell(id))
            else {
                continue;
            };
            let (rate, scale) = (
                cell.sum.count / cell.sum.work,
                phase.signature.work / cell.sum.work,
            );
            let amount = rate * phase.signature.work;
            value += amount;
            visits += own.map_or(0, |cell| cell.visits);
            for (deviation, difference) in deviations
                .iter_mut()
                .zip(own.iter().flat_map(|cell| &cell.differences))
            {
                *deviation += WIDENING * scale * (difference.count - rate * difference.work);
            }
            let guess = own.map_or(BORROWED, Cell::assumed_error) * amount * (1.0 - total.coverage);
            // Walsh's patterns of signs keep the guesses of different events and phases independent.
            for (nth, deviation) in deviations.iter_mut().enumerate() {
                let sign = if ((id + at) & nth).count_ones().is_multiple_of(2) {
                    1.0
                } else {
                    -1.0
                };
                *deviation += sign * guess / (DEVIATIONS as f64).sqrt();
            }
        }
        let is_plain = is_whole || seen().next().is_none();
        total.value = Some(if is_plain {
            plain.count * self.plain_scale(plain)
        } else {
            value
        });
        // One visit has no other to differ from, and the rounding of its rate is no error.
        total.deviations = if visits > 1 || !is_whole {
            deviations
        } else {
            [0.0; DEVIATIONS]
        }
        .into();
        total
    }

    /// 1 for an event that one group had on all the time; less where several had it at once.
    fn plain_scale(&self, plain: &Plain) -> f64 {
        let scale = self.present_ns / plain.running_ns;
        if (scale - 1.0).abs() < 0.002 {
            1.0
        } else {
            scale
        }
    }
}

fn nearest<'a>(phases: impl Iterator<Item = (usize, &'a Phase)>, to: &Signature) -> Option<usize> {
    let distances = phases.map(|(at, phase)| (at, phase.signature.distance(to)));
    distances
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .map(|(at, _)| at)
}

impl Phase {
    fn cell(&self, id: EventId) -> Option<&Cell> {
        self.cells.get(&id).filter(|cell| cell.sum.work > 0.0)
    }

    fn observe(&mut self, part: &GroupDelta, slice: &Slice, coin: &mut fastrand::Rng) {
        let share = part.running_ns / slice.present_ns;
        let (work, kernel_turns) = (
            slice.work * share,
            share * (1.0 - share) * slice.elapsed_ns / KERNEL_TURN_NS,
        );
        if self.visits.len() <= part.group {
            self.visits.resize(part.group + 1, Visit::default());
        }
        let visit = &mut self.visits[part.group];
        let is_new = self.present_ns >= visit.until_ns;
        if is_new {
            visit.begin(self.present_ns, coin);
        }
        for (&id, &count) in part.events.iter().zip(&part.counts) {
            let (cell, weight) = (
                self.cells.entry(id).or_default(),
                slice.weights.get(id).copied().unwrap_or(1.0),
            );
            cell.sum.add(Sample { count, work }, weight);
            cell.differences[visit.deviation].add(Sample { count, work }, weight * visit.sign);
            cell.visits += usize::from(is_new);
            cell.kernel_turns += kernel_turns;
        }
    }

    fn absorb(&mut self, other: Self) {
        self.signature.absorb(&other.signature);
        self.present_ns += other.present_ns;
        for (id, cell) in other.cells {
            let own = self.cells.entry(id).or_default();
            own.sum.add(cell.sum, 1.0);
            own.visits += cell.visits;
            own.kernel_turns += cell.kernel_turns;
            own.differences
                .iter_mut()
                .zip(cell.differences)
                .for_each(|(own, other)| own.add(other, 1.0));
        }
    }
}

impl Visit {
    fn begin(&mut self, now_ns: f64, coin: &mut fastrand::Rng) {
        if self.number == 0 {
            self.deviation = coin.usize(..DEVIATIONS);
        }
        if self.number.is_multiple_of(2) {
            self.sign = if coin.bool() { 1.0 } else { -1.0 };
            self.deviation = (self.deviation + 1) % DEVIATIONS;
        } else {
            self.sign = -self.sign;
        }
        self.number += 1;
        self.until_ns = now_ns + VISIT_NS;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analyse::statistics::half_width;

    const GROUPS: usize = 20;

    /// 2000 slices with 10% noise, in bursts of two phases that `shows` tells apart or not. Gives the true total of
    /// event 0, which is counted in one slice of each round, and the estimate.
    fn run(seed: u64, shows: f64) -> (f64, Total) {
        let (mut random, mut estimator) = (fastrand::Rng::with_seed(seed), Estimator::new(seed));
        let (mut is_high, mut truth, mut round) = (false, 0.0, Vec::from_iter(0..GROUPS));
        for slice in 0..2000 {
            if slice % GROUPS == 0 {
                random.shuffle(&mut round);
            }
            is_high ^= random.f64() < 0.02;
            let (rate, sign) = if is_high {
                (5e5, 1e6 * (1.0 + shows))
            } else {
                (1e5, 1e6)
            };
            let (group, noise) = (round[slice % GROUPS], 1.0 + 0.35 * (random.f64() - 0.5));
            let part = GroupDelta {
                group,
                events: vec![group],
                enabled_ns: 1e6,
                running_ns: 1e6,
                counts: vec![rate * noise],
            };
            estimator.observe(&Slice {
                elapsed_ns: 1e6,
                present_ns: 1e6,
                work: 3e6,
                phase_counts: &[sign],
                parts: &[&part],
                weights: &[],
            });
            truth += rate;
        }
        (truth, estimator.total(0))
    }

    /// The mean relative error, and the share of intervals that hold the truth.
    fn over_seeds(shows: f64) -> (f64, f64) {
        let runs = (0..100).map(|seed| run(seed, shows)).map(|(truth, total)| {
            let error = (total.value.unwrap() - truth).abs();
            (
                error / truth,
                f64::from(error <= half_width(total.deviations.into_iter(), None).unwrap()),
            )
        });
        runs.fold((0.0, 0.0), |sum, run| {
            (sum.0 + run.0 / 100.0, sum.1 + run.1 / 100.0)
        })
    }

    #[test]
    fn phases_that_show_are_taken_out_and_hidden_ones_widen_the_interval() {
        let ((shown_error, shown_held), (hidden_error, hidden_held)) =
            (over_seeds(2.0), over_seeds(0.0));
        assert!(
            shown_error < 0.012 && hidden_error > 1.5 * shown_error,
            "{shown_error} {hidden_error}"
        );
        assert!(
            shown_held >= 0.9 && hidden_held >= 0.9,
            "{shown_held} {hidden_held}"
        );
    }

    #[test]
    fn memory_stays_bounded_when_no_two_slices_are_alike() {
        let mut estimator = Estimator::new(1);
        for slice in 0..5000 {
            let part = GroupDelta {
                group: 0,
                events: vec![0],
                enabled_ns: 1e6,
                running_ns: 1e6,
                counts: vec![7.0],
            };
            let signs = [1.5f64.powi(slice % 50)];
            estimator.observe(&Slice {
                elapsed_ns: 1e6,
                present_ns: 1e6,
                work: 1e6,
                phase_counts: &signs,
                parts: &[&part],
                weights: &[],
            });
        }
        assert_eq!(
            (estimator.phases.len(), estimator.total(0).value),
            (MOST_PHASES, Some(35_000.0))
        );
    }
}
