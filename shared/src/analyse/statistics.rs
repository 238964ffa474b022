//! From deviations to a 95% interval.

/// The two-sided 95% quantile of Student's t.
pub fn student_t95(degrees_of_freedom: f64) -> f64 {
    // The series in 1/n is within 0.1% from 4 degrees on; below that, the exact values are interpolated.
    const EXACT: [f64; 4] = [12.706, 4.303, 3.182, 2.776];
    const SERIES: [f64; 5] = [1.959964, 2.372272, 2.822499, 2.555850, 1.589534];
    let n = degrees_of_freedom.max(1.0);
    if n < 4.0 {
        let (below, above) = (EXACT[n as usize - 1], EXACT[n as usize]);
        return below * (above / below).powf(n.fract());
    }
    SERIES.iter().rev().fold(0.0, |sum, term| sum / n + term)
}

/// Half the interval. `degrees_of_freedom` is given where the deviations are those of repeated runs.
pub(super) fn half_width(
    deviations: impl Iterator<Item = f64>,
    degrees_of_freedom: Option<f64>,
) -> Option<f64> {
    let (count, squares, fourths) =
        deviations.fold((0.0, 0.0, 0.0), |(count, squares, fourths), deviation| {
            (
                count + 1.0,
                squares + deviation.powi(2),
                fourths + deviation.powi(4),
            )
        });
    // Satterthwaite's rule: where a few deviations make up most of the variance, it is less well known.
    let effective = || {
        (3.0 * squares * squares / fourths - 2.0)
            .max(3.0)
            .min(count)
    };
    let width = student_t95(degrees_of_freedom.unwrap_or_else(effective)) * f64::sqrt(squares);
    (count > 0.0 && width.is_finite()).then_some(width)
}

#[cfg(test)]
mod tests {
    #[test]
    fn quantiles_match_the_published_table() {
        for (degrees, quantile) in [
            (1.0, 12.706),
            (2.0, 4.303),
            (4.0, 2.776),
            (10.0, 2.228),
            (120.0, 1.980),
        ] {
            assert!(
                (super::student_t95(degrees) / quantile - 1.0).abs() < 0.001,
                "{degrees}"
            );
        }
    }
}
