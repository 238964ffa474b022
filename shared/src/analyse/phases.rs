//! Tells a program's phases apart by the events that are counted all the time.

/// Signatures in which no two rates differ by this share of their sum are one phase.
const SAME_PHASE: f64 = 0.17;
/// A rate below this share of all the rates is mostly noise and rounding, and counts for less.
const SMALL_RATE: f64 = 0.03;

/// The rates of those events in a phase.
#[derive(Debug, Clone, Default)]
pub(super) struct Signature {
    pub rates: Vec<f64>,
    /// The work that was done in it: slots, cycles, or else nanoseconds.
    pub work: f64,
}

impl Signature {
    pub fn set(&mut self, work: f64, counts: &[f64]) {
        self.work = work;
        self.rates.clear();
        self.rates
            .extend(counts.iter().map(|count| count / work.max(1.0)));
    }

    /// The greatest relative difference of a rate, from 0 to 1.
    pub fn distance(&self, other: &Self) -> f64 {
        let floor =
            SMALL_RATE * self.rates.iter().chain(&other.rates).sum::<f64>() + f64::MIN_POSITIVE;
        self.rates
            .iter()
            .zip(&other.rates)
            .map(|(a, b)| (a - b).abs() / (a + b + floor))
            .fold(0.0, f64::max)
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.distance(other) < SAME_PHASE
    }

    pub fn absorb(&mut self, other: &Self) {
        self.work += other.work;
        let share = if self.work > 0.0 {
            other.work / self.work
        } else {
            0.0
        };
        self.rates
            .iter_mut()
            .zip(&other.rates)
            .for_each(|(own, other)| *own += (other - *own) * share);
    }
}
