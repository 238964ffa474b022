//! Corrects an event's rate for the way in which its slices differed from the rest of their phase.
//!
//! A program that changes faster than the slices do makes each of them a mixture. The slices of one
//! phase are then only roughly alike, and those that counted an event may by chance hold more of
//! some function than the others. The reference group shows that too. So the event's rate is fitted,
//! by least squares over all its slices, as a linear function of the reference rates. With one
//! reference rate:
//!
//! ```text
//!                              reference rate   the event's rate
//! its slices in this phase               0.30               0.20
//! its slices in another                  0.70               0.40    a slope of 0.5
//! all slices of this phase               0.34               0.22    0.20 + 0.5 x 0.04
//! ```
//!
//! A fit that leaves much of the event's variation unexplained counts for less, or for nothing.

use crate::measure::Signature;

/// A reference rate that varies by less than this share of its size is mostly noise and rounding,
/// and gets little slope. That is the penalty of a ridge regression.
const NOISE: f64 = 0.01;
/// A fit counts for nothing once it leaves this share of the variance.
const MOST_UNEXPLAINED: f64 = 0.4;
/// A fit is judged only if this many slices are left over beyond those that it takes.
const LEAST_SPARE_SLICES: f64 = 2.0;

/// The sums over one event's slices from which its fit is made.
#[derive(Debug, Clone, Default)]
pub(super) struct Moments {
    slices: usize,
    /// The sums of the products of each two of: 1, the reference rates, and the event's rate. Each
    /// slice is weighted by its work.
    products: Matrix,
    /// The squares by which the slices differ from the rates of their phases, and how many those are.
    squares_within: f64,
    slices_within: usize,
}

/// How one event's rate follows the reference rates.
pub(super) struct Fit {
    slopes: Vec<f64>,
    /// The slices' scatter about the fit, divided by their scatter about the rates of their phases.
    pub scatter_left: f64,
    /// The means of the reference rates in the event's slices, and the work of those.
    means: Vec<f64>,
    work: f64,
    /// The products, with the constant and all reference rates swept.
    swept: Matrix,
}

#[derive(Debug, Clone, Default)]
struct Matrix {
    size: usize,
    cells: Vec<f64>,
}

impl Moments {
    /// Adds a slice. A change of plan may bring other reference rates, and the sums start anew then.
    pub fn add(&mut self, signature: &Signature, rate: f64, work: f64) {
        let size = signature.rates().len() + 2;
        if self.products.size != size {
            *self = Self {
                products: Matrix::of_zeros(size),
                ..Self::default()
            };
        }

        let values = [&[1.0], signature.rates(), &[rate]].concat();
        for (row, a) in self.products.cells.chunks_mut(size).zip(&values) {
            for (cell, b) in row.iter_mut().zip(&values) {
                *cell += work * a * b;
            }
        }
        self.slices += 1;
    }

    /// Adds the square by which a slice differs from the earlier ones of its phase.
    pub fn add_within_phase(&mut self, square: f64) {
        self.squares_within += square;
        self.slices_within += 1;
    }

    /// Fits the event's rate, unless the slices are too few or the fit explains too little.
    pub fn fit(&self) -> Option<Fit> {
        let mut matrix = self.products.clone();
        let event = matrix.size.checked_sub(1)?;
        let references = 1..event;
        let work = matrix.at(0, 0);

        // The first sweep takes out the means, and leaves them in the first row.
        matrix.sweep(0);
        let variance = matrix.at(event, event);
        let means = Vec::from_iter(references.clone().map(|rate| matrix.at(0, rate)));
        let floor = Signature::floor(means.iter().sum());
        let penalty = |rate: usize| work * (NOISE * (means[rate - 1] + floor)).powi(2);
        for rate in references.clone() {
            *matrix.at_mut(rate, rate) += penalty(rate);
        }
        for rate in references.clone() {
            matrix.sweep(rate);
        }

        // A rate takes up a whole slice if its slope is free, and none if the penalty holds it at 0.
        let taken = references
            .clone()
            .map(|it| 1.0 + penalty(it) * matrix.at(it, it));
        let degrees = self.slices as f64 - 1.0;
        let spare = degrees - taken.sum::<f64>();
        let residual = matrix.at(event, event) / spare;
        let unexplained = residual / (variance / degrees);
        let within = self.squares_within / self.slices_within.max(1) as f64;
        let trust = 1.0 - unexplained / MOST_UNEXPLAINED;

        let is_useful = spare >= LEAST_SPARE_SLICES && trust > 0.0 && trust <= 1.0;
        is_useful.then(|| Fit {
            slopes: references.map(|it| trust * matrix.at(it, event)).collect(),
            scatter_left: (residual / within).sqrt(),
            means,
            work,
            swept: matrix,
        })
    }
}

impl Fit {
    /// Returns how far a signature lies from the event's slices, in their standard deviations. That
    /// is Mahalanobis's distance, which is large for a kind of code that none of them held.
    pub fn distance(&self, signature: &Signature) -> f64 {
        if signature.rates().len() != self.means.len() {
            return f64::INFINITY;
        }
        let offset = |rate: usize| signature.rates()[rate] - self.means[rate];
        let mut square = 0.0;
        for row in 0..self.means.len() {
            for column in 0..self.means.len() {
                square -= offset(row) * self.swept.at(row + 1, column + 1) * offset(column);
            }
        }
        (square.max(0.0) * self.work).sqrt()
    }

    /// Returns by how much the event's rate is higher in slices like `to` than in those like `from`.
    pub fn step(&self, from: &Signature, to: &Signature) -> f64 {
        let (from, to) = (from.rates(), to.rates());
        if from.len() != self.slopes.len() || to.len() != self.slopes.len() {
            return 0.0;
        }
        let slopes = self.slopes.iter().enumerate();
        slopes.map(|(at, slope)| slope * (to[at] - from[at])).sum()
    }
}

impl Matrix {
    fn of_zeros(size: usize) -> Self {
        Self {
            size,
            cells: vec![0.0; size * size],
        }
    }

    fn at(&self, row: usize, column: usize) -> f64 {
        self.cells[row * self.size + column]
    }

    fn at_mut(&mut self, row: usize, column: usize) -> &mut f64 {
        &mut self.cells[row * self.size + column]
    }

    /// The sweep operator of statistics, which regresses all other variables on one more. The rows
    /// that have been swept then hold the slopes, and minus the inverse of their own products. The
    /// others hold the products of what is left unexplained.
    fn sweep(&mut self, pivot: usize) {
        let pivot_row = self.cells[pivot * self.size..][..self.size].to_vec();
        let square = pivot_row[pivot];
        for (index, row) in self.cells.chunks_mut(self.size).enumerate() {
            if index == pivot {
                for cell in row.iter_mut() {
                    *cell /= square;
                }
                row[pivot] = -1.0 / square;
            } else {
                let slope = row[pivot] / square;
                for (cell, of_pivot) in row.iter_mut().zip(&pivot_row) {
                    *cell -= slope * of_pivot;
                }
                row[pivot] = slope;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signature(rates: &[f64]) -> Signature {
        let mut signature = Signature::default();
        signature.set(1.0, rates);
        signature
    }

    /// Fits slices whose two reference rates are random, and whose third is their sum.
    fn fit_of(slices: usize, mut rate: impl FnMut(f64, f64) -> f64) -> Option<Fit> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut moments = Moments::default();
        for _ in 0..slices {
            let (a, b) = (random.f64(), random.f64());
            moments.add(&signature(&[a, b, a + b]), rate(a, b), 1e6);
        }
        moments.fit()
    }

    #[test]
    fn a_mixture_is_fitted_although_the_reference_rates_depend_on_each_other() {
        let fit = fit_of(12, |a, b| 3.0 + 0.5 * a - 2.0 * b).unwrap();
        let step = fit.step(&signature(&[0.3, 0.2, 0.5]), &signature(&[0.7, 0.1, 0.8]));
        assert!((step - 0.4).abs() < 0.005, "{step}");

        // In no slice did the third rate differ from the sum.
        assert!(fit.distance(&signature(&[0.3, 0.2, 0.5])) < 3.0);
        assert!(fit.distance(&signature(&[0.3, 0.2, 0.9])) > 20.0);
    }

    #[test]
    fn noise_a_constant_and_too_few_slices_have_no_fit() {
        let mut noise = fastrand::Rng::with_seed(2);
        assert!(fit_of(30, |_, _| noise.f64()).is_none());
        assert!(fit_of(30, |_, _| 0.0).is_none());
        assert!(fit_of(4, |a, _| a).is_none());
        assert!(fit_of(0, |a, _| a).is_none());
    }
}
