//! A measure with what is known of its noise, and the difference between two.

use shared::analyse::student_t95;

/// The degrees of freedom of a variance that is assumed, and not estimated.
const KNOWN: f64 = 1e6;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MeanEstimate {
    pub mean: f64,
    /// Of the mean.
    variance: f64,
    /// With one run, the variance leaves out what varies from run to run.
    pub runs: usize,
}

impl MeanEstimate {
    pub fn of(repeats: &[f64]) -> Option<Self> {
        Self::of_least(repeats, repeats.len())
    }

    /// The mean of the fastest three fifths, with Yuen's variance: other programs only ever add time.
    pub fn of_fastest(repeats: &[f64]) -> Option<Self> {
        Self::of_least(repeats, repeats.len() - repeats.len() * 2 / 5)
    }

    fn of_least(repeats: &[f64], kept: usize) -> Option<Self> {
        let mut values = repeats.to_vec();
        values.sort_by(f64::total_cmp);
        let limit = *values.get(kept.checked_sub(1)?)?;
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        values[kept..].fill(limit);
        let centre = mean(&values);
        let squares: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
        Some(Self {
            mean: mean(&values[..kept]),
            variance: squares / (kept * (kept - 1)).max(1) as f64,
            runs: kept,
        })
    }

    /// From a record: by its repeats, or else by its `error`, which is that of the mean of so many `runs`.
    pub fn recorded(mean: f64, repeats: &[f64], error: Option<f64>, runs: usize) -> Self {
        if let Some(sample) = Self::of(repeats).filter(|sample| sample.runs > 1) {
            return Self { mean, ..sample };
        }
        let sample = Self {
            mean,
            variance: 0.0,
            runs: if error.is_some() { runs.max(1) } else { 1 },
        };
        Self {
            variance: (error.unwrap_or(0.0) / student_t95(sample.freedom())).powi(2),
            ..sample
        }
    }

    /// Half the 95% interval of the mean.
    pub fn error(self) -> Option<f64> {
        (self.runs > 1).then(|| student_t95(self.freedom()) * self.variance.sqrt())
    }

    /// The standard deviation of one run, as far as repeats show it.
    pub fn spread(self) -> f64 {
        if self.runs > 1 {
            (self.variance * self.runs as f64).sqrt()
        } else {
            0.0
        }
    }

    fn freedom(self) -> f64 {
        if self.runs > 1 {
            self.runs as f64 - 1.0
        } else {
            KNOWN
        }
    }

    /// Half of Welch's 95% interval for the difference of the means. A single run is taken to vary as the other
    /// side's runs do, and at least by the standard deviation `assumed`.
    pub fn margin(self, other: Self, assumed: f64) -> f64 {
        let noise = |own: Self, other: Self| match (own.runs, other.variance * other.runs as f64) {
            (2.., _) => (own.variance, own.freedom()),
            (_, borrowed) if other.runs > 1 && borrowed > assumed.powi(2) => {
                (own.variance + borrowed, other.freedom())
            }
            _ => (own.variance + assumed.powi(2), KNOWN),
        };
        let ((a, a_freedom), (b, b_freedom)) = (noise(self, other), noise(other, self));
        if a + b > 0.0 {
            student_t95((a + b).powi(2) / (a * a / a_freedom + b * b / b_freedom)) * (a + b).sqrt()
        } else {
            0.0
        }
    }
}

#[cfg(test)]
mod tests {
    use super::MeanEstimate;

    #[test]
    fn the_margin_is_welchs() {
        // Variances of the means 0.5 and 2, so 5.88 degrees of freedom and a quantile of 2.459.
        let (a, b) = (
            MeanEstimate::of(&[1.0, 2.0, 3.0, 4.0, 5.0]).unwrap(),
            MeanEstimate::of(&[2.0, 4.0, 6.0, 8.0, 10.0]).unwrap(),
        );
        assert!((a.margin(b, 0.0) - 2.459 * 2.5f64.sqrt()).abs() < 0.01);
    }

    #[test]
    fn slow_outliers_move_neither_the_mean_nor_its_error() {
        let calm = MeanEstimate::of_fastest(&[1.0, 1.1, 1.2, 1.3, 1.4]);
        assert_eq!(MeanEstimate::of_fastest(&[9.0, 1.1, 1.0, 70.0, 1.2]), calm);
        assert!((calm.unwrap().mean - 1.1).abs() < 1e-9);
    }
}
