//! The mean of a measure with what is known of its noise, and the difference between two.

use shared::analyse::student_t95;
use std::ops::Range;

/// The degrees of freedom of a variance that is assumed, and not estimated.
const KNOWN_FREEDOM: f64 = 1e6;

/// A mean over one or more runs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MeanEstimate {
    pub mean: f64,
    /// The variance of the mean.
    variance: f64,
    /// The number of runs. With one, the variance leaves out what varies from run to run.
    pub runs: usize,
}

impl MeanEstimate {
    /// The mean of all the repeats, if there are any.
    pub fn of(repeats: &[f64]) -> Option<Self> {
        Self::of_ranks(repeats, 0..repeats.len())
    }

    /// The mean of the fastest three fifths, with Yuen's variance: other programs only ever add
    /// time.
    pub fn of_fastest(repeats: &[f64]) -> Option<Self> {
        Self::of_ranks(repeats, 0..repeats.len() - repeats.len() * 2 / 5)
    }

    /// The mean without the lowest and the highest sixth, with Yuen's variance.
    pub fn of_middle(values: &[f64]) -> Option<Self> {
        let dropped = values.len() / 6;
        Self::of_ranks(values, dropped..values.len() - dropped)
    }

    /// The mean of the repeats with these ranks. For the variance, each of the others counts as the
    /// nearest of those.
    fn of_ranks(repeats: &[f64], ranks: Range<usize>) -> Option<Self> {
        let mut values = repeats.to_vec();
        values.sort_by(f64::total_cmp);
        let kept = ranks.len();
        let highest = *values.get(ranks.end.checked_sub(1)?)?;
        let lowest = values[ranks.start];
        values[..ranks.start].fill(lowest);
        values[ranks.end..].fill(highest);

        let centre = mean(&values);
        let squares: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
        Some(Self {
            mean: mean(&values[ranks]),
            variance: squares / (kept * (kept - 1)).max(1) as f64,
            runs: kept,
        })
    }

    /// A record's mean. Its noise comes from its repeats, or else from its `error`, which is half
    /// the 95% interval of the mean of so many `runs`.
    pub fn recorded(mean: f64, repeats: &[f64], error: Option<f64>, runs: usize) -> Self {
        if let Some(estimate) = Self::of(repeats).filter(|estimate| estimate.runs > 1) {
            return Self { mean, ..estimate };
        }

        let estimate = Self {
            mean,
            variance: 0.0,
            runs: if error.is_some() { runs.max(1) } else { 1 },
        };
        Self {
            variance: (error.unwrap_or(0.0) / student_t95(estimate.degrees_of_freedom())).powi(2),
            ..estimate
        }
    }

    /// Half the 95% interval of the mean.
    pub fn error(self) -> Option<f64> {
        (self.runs > 1).then(|| student_t95(self.degrees_of_freedom()) * self.variance.sqrt())
    }

    /// The standard deviation of the mean.
    pub fn standard_error(self) -> f64 {
        self.variance.sqrt()
    }

    /// The standard deviation of one run, as far as repeats show it.
    pub fn spread(self) -> f64 {
        if self.runs > 1 {
            (self.variance * self.runs as f64).sqrt()
        } else {
            0.0
        }
    }

    fn degrees_of_freedom(self) -> f64 {
        if self.runs > 1 {
            self.runs as f64 - 1.0
        } else {
            KNOWN_FREEDOM
        }
    }

    /// Half of Welch's 95% interval for the difference of two means.
    ///
    /// A single run is taken to vary as the other side's runs do, and at least by the standard
    /// deviation `assumed`.
    pub fn margin(self, other: Self, assumed: f64) -> f64 {
        let (a, a_freedom) = self.variance_beside(other, assumed);
        let (b, b_freedom) = other.variance_beside(self, assumed);

        if a + b > 0.0 {
            let degrees_of_freedom = (a + b).powi(2) / (a * a / a_freedom + b * b / b_freedom);
            student_t95(degrees_of_freedom) * (a + b).sqrt()
        } else {
            0.0
        }
    }

    /// The variance of this mean in a comparison with `other`, and its degrees of freedom.
    fn variance_beside(self, other: Self, assumed: f64) -> (f64, f64) {
        if self.runs > 1 {
            return (self.variance, self.degrees_of_freedom());
        }

        let variance_of_one_run = other.variance * other.runs as f64;
        if other.runs > 1 && variance_of_one_run > assumed.powi(2) {
            (
                self.variance + variance_of_one_run,
                other.degrees_of_freedom(),
            )
        } else {
            (self.variance + assumed.powi(2), KNOWN_FREEDOM)
        }
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

#[cfg(test)]
mod tests {
    use super::MeanEstimate;

    #[test]
    fn the_margin_is_welchs() {
        // Variances of the means 0.5 and 2, so 5.88 degrees of freedom and a quantile of 2.459.
        let a = MeanEstimate::of(&[1.0, 2.0, 3.0, 4.0, 5.0]).unwrap();
        let b = MeanEstimate::of(&[2.0, 4.0, 6.0, 8.0, 10.0]).unwrap();
        assert!((a.margin(b, 0.0) - 2.459 * 2.5f64.sqrt()).abs() < 0.01);
    }

    #[test]
    fn slow_outliers_move_neither_the_mean_nor_its_error() {
        let calm = MeanEstimate::of_fastest(&[1.0, 1.1, 1.2, 1.3, 1.4]);
        assert_eq!(MeanEstimate::of_fastest(&[9.0, 1.1, 1.0, 70.0, 1.2]), calm);
        assert!((calm.unwrap().mean - 1.1).abs() < 1e-9);
    }
}
