//! Estimates the totals of multiplexed events, and their errors, in bounded memory.
//!
//! An event that takes turns is seen in only some slices of the run. To scale it by time, as perf
//! does, goes wrong when the program changes its behaviour, since the event's slices may fall
//! mostly in one kind of code. But the reference group is counted in every slice. It tells how
//! much *work* (slots or cycles) each slice did, and its rates sort the slices into *phases*. So
//! an event's rate is taken within each phase, and multiplied by all the work of that phase:
//!
//! ```text
//!           all work   work while counted   count   rate   estimate
//! phase A        900                  100      20    0.2        180
//! phase B        100                  100      80    0.8         80
//! total         1000                  200     100               260   (one rate would give 500)
//! ```
//!
//! A phase in which the event was never counted borrows the rate of the most similar phase. Each
//! rate is then corrected for what the reference group saw of the difference (`regression`).
//!
//! # The error, from paired visits
//!
//! A *visit* is a stay of a group on the counters. Successive visits within a phase are paired,
//! and one is subtracted from the other, which cancels slow drift and leaves the noise. Say that
//! phase A had four visits of 25 work each, which counted 4, 6, 7 and 3. The pairs differ by 2 and
//! by 4. The phase has 9 times the work that was seen, so its 180 has a standard error of
//! 9 * sqrt(2^2 + 4^2) = 40.
//!
//! The differences are not kept. Each is added, with a random sign, to the next of 16 sums, the
//! *deviations*. Because of the signs the cross terms cancel on average, so the squares of the
//! deviations still add up to the variance. All events of a group get the same sign and the same
//! deviation. A formula that is evaluated with the nth deviation of all its events at once thus
//! sees their correlation: the ratio of two events that rise and fall together has a small error.
//!
//! This module keeps the sums. `estimates` makes the totals from them, and adds the errors that an
//! event's own visits cannot show.

mod estimates;
mod regression;
mod surprises;
#[cfg(test)]
mod tests;

pub use estimates::Estimates;

use crate::{
    measure::{GroupDelta, Signature, Slice},
    plan::metric_set::EventId,
};
use regression::Moments;
use rustc_hash::FxHashMap;

/// How many deviations an estimated total has. Walsh signs need a power of two.
pub const DEVIATIONS: usize = 16;

/// Beyond this many phases, the smallest is merged into the one most like it.
const MOST_PHASES: usize = 12;

/// Slices closer than this share their noise, so they count as one visit.
const VISIT_NS: f64 = 12e6;

/// The kernel's rotation gives a group the counters for about this long at a time.
const KERNEL_TURN_NS: f64 = 4e6;

/// A group that ran for this share of a slice has seen what the reference group saw.
const WHOLE_SLICE: f64 = 0.8;

/// Estimates the totals of the events of one PMU in one scope, from the slices of a run.
#[derive(Debug, Clone)]
pub struct Estimator {
    phases: Vec<Phase>,
    raw_counts: FxHashMap<EventId, RawCount>,
    /// The sums for the regression of each event that took turns.
    moments: FxHashMap<EventId, Moments>,
    /// The time on the PMU, over all slices.
    present_ns: f64,
    /// Further time on the PMU, in which the reference group was off its counters.
    lost_ns: f64,
    /// The events that have been starved at some time.
    starved: FxHashMap<EventId, Starvation>,
    /// The signature of the latest slice. It is kept so that a slice needs no allocation.
    latest: Signature,
    /// Draws the signs that make separate pairs of visits, and separate scopes, independent.
    random: fastrand::Rng,
}

/// The time for which another user of the PMU kept one event off the counters.
#[derive(Debug, Clone, Copy, Default)]
struct Starvation {
    missed_ns: f64,
    /// The time on the PMU at the end of the event's latest slice, if it starved in that.
    until_ns: Option<f64>,
}

/// What the kernel counted of one event, unscaled.
#[derive(Debug, Clone, Copy, Default)]
pub struct RawCount {
    /// The group that counted it last.
    group: usize,
    /// The sum of its counts.
    pub count: f64,
    /// The time for which it had a counter.
    pub running_ns: f64,
}

/// The slices that the reference group cannot tell apart, summed.
#[derive(Debug, Clone, Default)]
struct Phase {
    signature: Signature,
    /// The kernel rotated the turns during its slices.
    is_rotated: bool,
    /// The time on the PMU in this phase, which is the clock of its visits.
    present_ns: f64,
    /// The latest visit of each group.
    visits: Vec<Visit>,
    events: FxHashMap<EventId, EventSums>,
}

/// A stay of one group on the counters, within one phase.
#[derive(Debug, Clone, Copy, Default)]
struct Visit {
    /// How many visits the group has had, with this one.
    number: usize,
    /// The phase's time at which the visit ends.
    until_ns: f64,
    /// 1 or -1. The two visits of a pair have opposite signs.
    sign: f64,
    /// The deviation that both visits of the pair are added to.
    deviation: usize,
}

/// What was seen of one event in one phase.
#[derive(Debug, Clone, Default)]
struct EventSums {
    observed: Observation,
    /// What the reference group saw in the same slices, if the event took turns.
    signature: Signature,
    /// The time for which it had a counter.
    running_ns: f64,
    /// The slice whose count was furthest above the rate.
    peak: Observation,
    visits: usize,
    /// How often the kernel's rotation came to the event within those visits.
    kernel_turns: f64,
    /// For each deviation, the sum of its visits, each with its sign.
    differences: [Observation; DEVIATIONS],
}

/// A count, and the work that was done while it was counted.
#[derive(Debug, Clone, Copy, Default)]
struct Observation {
    count: f64,
    work: f64,
}

impl Estimator {
    /// Makes an estimator that has seen nothing. Estimators whose totals are to be added need
    /// different seeds, or their errors are not independent.
    pub fn new(seed: u64) -> Self {
        Self {
            phases: Vec::new(),
            raw_counts: FxHashMap::default(),
            moments: FxHashMap::default(),
            present_ns: 0.0,
            lost_ns: 0.0,
            starved: FxHashMap::default(),
            latest: Signature::default(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Adds the next slice of the run. A slice with no time on the PMU is ignored.
    pub fn observe(&mut self, slice: &Slice) {
        self.lost_ns += slice.lost_ns;
        if slice.present_ns <= 0.0 {
            return;
        }
        self.present_ns += slice.present_ns;
        for delta in slice.parts {
            self.observe_starvation(delta, slice);
        }

        self.latest.set(slice.work, slice.phase_counts);
        let phase_index = self.classify_latest(slice.is_rotated);
        self.observe_for_regression(slice, phase_index);
        let phase = &mut self.phases[phase_index];

        for delta in slice.parts.iter().filter(|delta| delta.running_ns > 0.0) {
            phase.observe(delta, slice, &mut self.random);
            for (&id, count) in delta.events.iter().zip(&delta.counts) {
                let raw = self.raw_counts.entry(id).or_default();
                raw.group = delta.group;
                raw.count += count;
                raw.running_ns += delta.running_ns;
            }
        }
        phase.present_ns += slice.present_ns;
    }

    /// Holds the turn's rates against those of the reference group, which is the slice's first part.
    fn observe_for_regression(&mut self, slice: &Slice, phase: usize) {
        if slice.phase_counts.is_empty() {
            return;
        }
        for delta in slice.parts.iter().skip(1) {
            let work = slice.work_while(delta.running_ns);
            if work <= WHOLE_SLICE * slice.work {
                continue;
            }
            for (&id, count) in delta.events.iter().zip(&delta.counts) {
                let moments = self.moments.entry(id).or_default();
                moments.add(&self.latest, count / work, work);

                let sums = self.phases[phase].events.entry(id).or_default();
                let weighted = work * slice.weights.get(id).unwrap_or(&1.0);
                if sums.observed.work > 0.0 {
                    // The rate so far has a scatter of its own, which is no part of this slice's.
                    let own_part = sums.observed.work / (sums.observed.work + weighted);
                    moments
                        .add_within_phase(own_part * work * (count / work - sums.rate()).powi(2));
                }
                sums.signature.merge_as(&self.latest, weighted);
            }
        }
    }

    /// Returns what the kernel has counted of each event that was ever on a counter.
    pub fn raw_counts(&self) -> impl Iterator<Item = (EventId, RawCount)> {
        self.raw_counts.iter().map(|(&id, &raw)| (id, raw))
    }

    /// Returns the estimates from all slices so far.
    pub fn estimates(&self) -> Estimates<'_> {
        Estimates::new(self)
    }

    /// An event that starves in two of its slices in a row has also missed the time between them.
    fn observe_starvation(&mut self, delta: &GroupDelta, slice: &Slice) {
        if delta.starved_share == 0.0 && self.starved.is_empty() {
            return;
        }
        for &id in &delta.events {
            let starvation = self.starved.entry(id).or_default();
            let until_ns = starvation.until_ns.take();
            if delta.starved_share > 0.0 {
                let since_ns = until_ns.unwrap_or(self.present_ns - slice.present_ns);
                starvation.missed_ns += delta.starved_share * (self.present_ns - since_ns);
                starvation.until_ns = Some(self.present_ns);
            }
        }
    }

    /// Adds the latest slice's signature to the phase that it is like, or to a new one, and
    /// returns the index of that phase. The kernel's rotation may give an event more time than our
    /// switching, and its slices would outweigh the others in a phase that had both.
    fn classify_latest(&mut self, is_rotated: bool) -> usize {
        let phases = self.phases.iter().enumerate();
        let alike = phases.filter(|(_, phase)| phase.is_rotated == is_rotated);
        if let Some(index) = nearest(alike, &self.latest) {
            let signature = &mut self.phases[index].signature;
            if signature.is_like(&self.latest) || self.latest.work == 0.0 {
                signature.merge(&self.latest);
                return index;
            }
        }

        if self.phases.len() == MOST_PHASES {
            self.merge_smallest_phase();
        }
        self.phases.push(Phase {
            signature: self.latest.clone(),
            is_rotated,
            ..Phase::default()
        });
        self.phases.len() - 1
    }

    fn merge_smallest_phase(&mut self) {
        self.phases
            .sort_by(|a, b| b.signature.work.total_cmp(&a.signature.work));
        if let Some(smallest) = self.phases.pop()
            && let Some(index) = nearest(self.phases.iter().enumerate(), &smallest.signature)
        {
            self.phases[index].merge(smallest);
        }
    }
}

/// Returns the index of the phase whose signature is nearest to `to`.
fn nearest<'a>(phases: impl Iterator<Item = (usize, &'a Phase)>, to: &Signature) -> Option<usize> {
    phases
        .map(|(index, phase)| (index, phase.signature.distance(to)))
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .map(|(index, _)| index)
}

impl Phase {
    /// Returns an event's sums, if it was counted during some work of this phase.
    fn sums(&self, id: EventId) -> Option<&EventSums> {
        self.events.get(&id).filter(|sums| sums.observed.work > 0.0)
    }

    fn observe(&mut self, delta: &GroupDelta, slice: &Slice, random: &mut fastrand::Rng) {
        // The share is below 1 where the kernel rotates the group within the slice.
        let share = delta.running_ns / slice.present_ns;
        let work = slice.work_while(delta.running_ns);
        let kernel_turns = share * (1.0 - share) * slice.elapsed_ns / KERNEL_TURN_NS;

        if self.visits.len() <= delta.group {
            self.visits.resize(delta.group + 1, Visit::default());
        }
        let visit = &mut self.visits[delta.group];
        let is_new_visit = self.present_ns >= visit.until_ns;
        if is_new_visit {
            visit.begin(self.present_ns, random);
        }

        for (&id, &count) in delta.events.iter().zip(&delta.counts) {
            let observation = Observation { count, work };
            let weight = slice.weights.get(id).copied().unwrap_or(1.0);
            let sums = self.events.entry(id).or_default();
            sums.observed.add(observation, weight);
            sums.running_ns += delta.running_ns;
            sums.keep_if_peak(observation.times(weight));
            sums.differences[visit.deviation].add(observation, weight * visit.sign);
            sums.visits += usize::from(is_new_visit);
            sums.kernel_turns += kernel_turns;
        }
    }

    fn merge(&mut self, other: Self) {
        self.signature.merge(&other.signature);
        self.present_ns += other.present_ns;
        for (id, sums) in other.events {
            self.events.entry(id).or_default().merge(sums);
        }
    }
}

impl Visit {
    /// Begins the group's next visit, which opens a pair or closes the open one.
    fn begin(&mut self, now_ns: f64, random: &mut fastrand::Rng) {
        if self.number == 0 {
            self.deviation = random.usize(..DEVIATIONS);
        }

        let opens_pair = self.number.is_multiple_of(2);
        if opens_pair {
            self.sign = if random.bool() { 1.0 } else { -1.0 };
            self.deviation = (self.deviation + 1) % DEVIATIONS;
        } else {
            self.sign = -self.sign;
        }

        self.number += 1;
        self.until_ns = now_ns + VISIT_NS;
    }
}

impl EventSums {
    fn rate(&self) -> f64 {
        self.observed.count / self.observed.work
    }

    fn keep_if_peak(&mut self, slice: Observation) {
        let rate = self.rate();
        if self.peak.work == 0.0 || slice.excess(rate) > self.peak.excess(rate) {
            self.peak = slice;
        }
    }

    fn merge(&mut self, other: Self) {
        self.observed.add(other.observed, 1.0);
        self.signature.merge(&other.signature);
        self.running_ns += other.running_ns;
        self.keep_if_peak(other.peak);
        self.visits += other.visits;
        self.kernel_turns += other.kernel_turns;
        for (own, other) in self.differences.iter_mut().zip(other.differences) {
            own.add(other, 1.0);
        }
    }
}

impl Observation {
    fn add(&mut self, other: Self, weight: f64) {
        self.count += other.count * weight;
        self.work += other.work * weight;
    }

    fn times(self, weight: f64) -> Self {
        Self {
            count: self.count * weight,
            work: self.work * weight,
        }
    }

    /// Returns how far the count is above what its work gives at this rate.
    fn excess(self, rate: f64) -> f64 {
        self.count - rate * self.work
    }
}
