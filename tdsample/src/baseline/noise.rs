//! Tells a function's change from chance, with one run of each side.
//!
//! Three things move the time of a function that has not changed:
//!
//! - The machine is faster or slower, for all functions alike. The median change shows that.
//! - Samples fall by chance. A count varies by its root at most, and by much less if the function
//!   runs for long stretches. The scatter of the large functions shows which it is.
//! - A neighbour slows one function more than another, by a share that is assumed.
//!
//! ```text
//!            f0    f1    f2    f3    f4    f5    f6
//! before    200   200   200   200   200   200   200
//! after     212   208   273   210   214   207   210     the median is +5%
//! beyond it  +2    -2   +63     0    +4    -3     0     only f2 stands out
//! ```

use super::matching::{Amount, Matched};

/// A function with so many samples on each side is large enough to tell of the others.
const MANY_SAMPLES: f64 = 50.0;
/// So many large functions show the machine's drift, and so many show the scatter too.
const FUNCTIONS_FOR_DRIFT: usize = 3;
const FUNCTIONS_FOR_SCATTER: usize = 6;
/// A machine is taken to drift by this share at most. Any more is a change of the program.
const MOST_DRIFT: f64 = 0.15;
/// The least variance of a large function's samples, as a share of their number.
const LEAST_DISPERSION: f64 = 0.1;
/// A few functions can scatter little by luck. So the variance that they show is multiplied by this
/// factor, as far as it stays under this share.
const CAUTION: f64 = 3.0;
const CAUTIOUS_DISPERSION: f64 = 0.6;
/// The standard deviation of a difference, as a share: beyond a known drift, and without one.
const OWN_NOISE: f64 = 0.04;
const NOISE_WITH_DRIFT: f64 = 0.085;
/// A change of less than this share of the whole is not worth naming.
const LEAST_SHARE: f64 = 0.01;
/// With fewer samples on both sides together, a function cannot stand out by chance.
const FEW_SAMPLES: f64 = 8.0;
/// The standard deviation of a normal distribution, in median absolute deviations.
const SIGMA_PER_MAD: f64 = 1.48;

/// How much unchanged code varies between two runs.
pub struct Noise {
    /// The sum of the amounts on the larger side.
    pub whole: f64,
    /// The factor by which most large functions changed, if there are enough of them.
    common_factor: Option<f64>,
    /// The variance of a large function's samples, as a multiple of their number.
    dispersion: f64,
    /// The standard deviation besides, as a share of the amount.
    relative: f64,
    /// The standard deviations that none of the unchanged functions exceeds, 95 times in 100.
    quantile: f64,
}

impl Noise {
    /// The noise that these functions show.
    pub fn of_samples(functions: &[Matched]) -> Self {
        let mut noise = Self::assumed(functions, NOISE_WITH_DRIFT);
        let large: Vec<_> = functions.iter().filter(|it| is_large(it)).collect();
        if large.len() < FUNCTIONS_FOR_DRIFT {
            return noise;
        }

        let factor = median(large.iter().map(|it| it.new.value / it.old.value));
        noise.common_factor = Some(factor);
        noise.relative = OWN_NOISE;

        if large.len() >= FUNCTIONS_FOR_SCATTER {
            let deviations = large.iter().map(|it| {
                (it.new.value - factor * it.old.value).abs() / sampling_variance(it).sqrt()
            });
            let shown = (SIGMA_PER_MAD * median(deviations)).powi(2);
            let cautious = (CAUTION * shown).clamp(LEAST_DISPERSION, CAUTIOUS_DISPERSION);
            noise.dispersion = shown.max(cautious);
        }
        noise
    }

    /// The noise of waits, which do not follow the machine's speed.
    pub fn of_waits(waits: &[Matched]) -> Self {
        Self::assumed(waits, OWN_NOISE)
    }

    fn assumed(all: &[Matched], relative: f64) -> Self {
        let old: f64 = all.iter().map(|it| it.old.value).sum();
        let new: f64 = all.iter().map(|it| it.new.value).sum();
        let samples = all.iter().map(|it| it.old.samples + it.new.samples);
        let tests = samples.filter(|&count| count >= FEW_SAMPLES).count().max(1);

        Self {
            whole: old.max(new),
            common_factor: None,
            dispersion: 1.0,
            relative,
            // This is within 0.1 of Bonferroni's quantile, from one test to thousands.
            quantile: (2.0 * (20.0 * tests as f64).ln()).sqrt() - 0.45,
        }
    }

    /// The change in percent that most large functions have in common, if it is known.
    pub fn common_change(&self) -> Option<f64> {
        Some(100.0 * (self.common_factor? - 1.0))
    }

    /// Half the interval of a difference. All the intervals hold together, 95 times in 100.
    pub fn error(&self, matched: &Matched) -> f64 {
        let dispersion = if is_large(matched) {
            self.dispersion
        } else {
            self.dispersion.max(1.0)
        };
        let besides = self.relative * matched.old.value.min(matched.new.value);
        self.quantile * (dispersion * sampling_variance(matched) + besides.powi(2)).sqrt()
    }

    /// Whether a change is more than chance and the machine's drift, and large enough to matter.
    pub fn is_exceeded_by(&self, matched: &Matched) -> bool {
        let factor = self.common_factor.unwrap_or(1.0);
        let drift = factor.clamp(1.0 - MOST_DRIFT, 1.0 + MOST_DRIFT);
        let gain = matched.new.value - matched.old.value;
        let own_gain = matched.new.value - drift * matched.old.value;

        own_gain.abs() > self.error(matched)
            && own_gain * gain > 0.0
            && gain.abs() > LEAST_SHARE * self.whole
    }
}

fn is_large(matched: &Matched) -> bool {
    let sides = [matched.old, matched.new];
    sides
        .iter()
        .all(|it| it.samples >= MANY_SAMPLES && it.value > 0.0)
}

/// The variance of a difference, if each sample fell by chance.
fn sampling_variance(matched: &Matched) -> f64 {
    let of = |amount: Amount| amount.value.powi(2) / amount.samples.max(1.0);
    of(matched.old) + of(matched.new)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    shared::analyse::median(values).unwrap_or(0.0)
}
