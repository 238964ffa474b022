//! Tells a program's phases apart by the events that are counted all the time.

/// Signatures in which no two rates differ by this share of their sum are one phase.
const SAME_PHASE: f64 = 0.17;

/// A rate below this share of all the rates is mostly noise and rounding, and counts for less.
const SMALL_RATE: f64 = 0.03;

/// What the reference group saw in a slice or a phase.
#[derive(Debug, Clone, Default)]
pub(crate) struct Signature {
    /// The count of each of its events, divided by the work.
    rates: Vec<f64>,
    /// The work that was done: slots, cycles, or else nanoseconds.
    pub work: f64,
}

impl Signature {
    /// Makes this the signature of a slice with these counts.
    pub fn set(&mut self, work: f64, counts: &[f64]) {
        self.work = work;
        self.rates.clear();
        self.rates
            .extend(counts.iter().map(|count| count / work.max(1.0)));
    }

    /// Returns the rates that tell this phase from others.
    pub fn rates(&self) -> &[f64] {
        &self.rates
    }

    /// Returns the rate below which one is mostly noise, beside rates that have this sum.
    pub fn floor(all_rates: f64) -> f64 {
        SMALL_RATE * all_rates + f64::MIN_POSITIVE
    }

    /// Returns the greatest relative difference of a rate, from 0 to 1. Signatures of different
    /// groups, from before and after a change of plan, have nothing in common.
    pub fn distance(&self, other: &Self) -> f64 {
        if self.rates.len() != other.rates.len() {
            return 1.0;
        }
        let all_rates: f64 = self.rates.iter().chain(&other.rates).sum();
        let floor = Self::floor(all_rates);
        self.rates
            .iter()
            .zip(&other.rates)
            .map(|(a, b)| (a - b).abs() / (a + b + floor))
            .fold(0.0, f64::max)
    }

    /// Tells whether both signatures belong to one phase.
    pub fn is_like(&self, other: &Self) -> bool {
        self.distance(other) < SAME_PHASE
    }

    /// Adds the other's work, and averages the rates by work.
    pub fn merge(&mut self, other: &Self) {
        self.merge_as(other, other.work);
    }

    /// Merges the other as if it had so much work.
    pub fn merge_as(&mut self, other: &Self, work: f64) {
        if self.work == 0.0 {
            self.rates.clone_from(&other.rates);
        }
        self.work += work;
        let share = if self.work > 0.0 {
            work / self.work
        } else {
            0.0
        };
        for (own, other) in self.rates.iter_mut().zip(&other.rates) {
            *own += (other - *own) * share;
        }
    }
}
