//! Turns deviations into a 95% interval.

/// Returns the two-sided 95% quantile of Student's t.
pub fn student_t95(degrees_of_freedom: f64) -> f64 {
    // The series in 1/n is within 0.1% from 4 degrees on. Below that, exact values are
    // interpolated.
    const EXACT: [f64; 4] = [12.706, 4.303, 3.182, 2.776];
    const SERIES: [f64; 5] = [1.959964, 2.372272, 2.822499, 2.555850, 1.589534];

    let n = degrees_of_freedom.max(1.0);
    if n < 4.0 {
        let below = EXACT[n as usize - 1];
        let above = EXACT[n as usize];
        return below * (above / below).powf(n.fract());
    }
    SERIES.iter().rev().fold(0.0, |sum, term| sum / n + term)
}

/// Returns the middle one of some values, if there are any.
pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let upper = *values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

/// Returns half the width of the 95% interval, if there are deviations and they are finite.
/// `degrees_of_freedom` is given where the deviations are those of repeated runs.
pub(super) fn half_width(
    deviations: impl Iterator<Item = f64>,
    degrees_of_freedom: Option<f64>,
) -> Option<f64> {
    let mut count = 0.0;
    let mut squares = 0.0;
    let mut fourth_powers = 0.0;
    for deviation in deviations {
        count += 1.0;
        squares += deviation.powi(2);
        fourth_powers += deviation.powi(4);
    }

    // Satterthwaite's rule: a variance that a few deviations make up is less well known.
    let effective = f64::max(3.0 * squares * squares / fourth_powers - 2.0, 3.0).min(count);
    let width = student_t95(degrees_of_freedom.unwrap_or(effective)) * f64::sqrt(squares);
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
