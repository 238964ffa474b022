//! Tells a program's phases apart by the events that are counted all the time.

/// Signatures that differ by less than this share of their sum are one phase.
const SAME_PHASE: f64 = 0.14;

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
        self.rates.extend(counts.iter().map(|count| count / work.max(1.0)));
    }

    /// From 0, for the same rates, to 1.
    pub fn distance(&self, other: &Self) -> f64 {
        let pairs = self.rates.iter().zip(&other.rates);
        let (apart, sum) = pairs.fold((0.0, 0.0), |(apart, sum), (a, b)| (apart + (a - b).abs(), sum + a + b));
        if sum > 0.0 { apart / sum } else { 0.0 }
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.distance(other) < SAME_PHASE
    }

    pub fn absorb(&mut self, other: &Self) {
        self.work += other.work;
        let share = if self.work > 0.0 { other.work / self.work } else { 0.0 };
        self.rates.iter_mut().zip(&other.rates).for_each(|(own, other)| *own += (other - *own) * share);
    }
}
