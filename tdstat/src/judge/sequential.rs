//! An interval for the centre of paired differences, which holds however often it is looked at.
//!
//! A coin decides which side of a pair runs first. So if the true difference is `θ`, each observed
//! one is as likely to be a given distance above `θ` as below it, whatever the noise is like. To bet
//! on "above" is then a fair game, and by Ville's inequality a gambler who starts with 1 ever
//! reaches 40 in at most one game of 40. A `θ` against which he does get that rich is ruled out.
//!
//! ```text
//! difference           +5%    +7%    +2%    +6%   ...
//! against θ = 3%       win    win    loss   win
//! wealth, stake 0.5    1.5    2.2    1.4    2.1   ...   at 40, the difference is over 3%
//! ```
//!
//! A gain or a loss grows with the distance from `θ` only up to a scale, so that one disturbed run
//! costs no more than the stake. The best stake and scale depend on the noise, which is not known.
//! So the gambler divides his money among several.

/// The distances at which a bet is about fully won or lost, as logarithms of a ratio.
const SCALES: [f64; 4] = [0.01, 0.04, 0.16, 0.64];
/// The shares of his wealth that the gambler puts on each pair.
const STAKES: [f64; 3] = [0.25, 0.5, 0.95];
/// No bound is sought further than this beyond the differences. Every bet is whole by then.
const REACH: f64 = 3.0;
const BISECTIONS: usize = 16;

/// The lowest and the highest centre that the differences leave possible. Each is wrong with a
/// probability of at most `risk`, and is infinite while the differences are too few.
pub fn bounds(differences: &[f64], risk: f64) -> [f64; 2] {
    let negated: Vec<_> = differences.iter().map(|difference| -difference).collect();
    [lower_bound(differences, risk), -lower_bound(&negated, risk)]
}

fn lower_bound(differences: &[f64], risk: f64) -> f64 {
    let is_ruled_out = |centre| wealth(differences, centre) >= 1.0 / risk;

    let mut low = differences.iter().copied().fold(0.0, f64::min) - REACH;
    let mut high = differences.iter().copied().fold(0.0, f64::max);
    if !is_ruled_out(low) {
        return f64::NEG_INFINITY;
    }
    for _ in 0..BISECTIONS {
        let middle = low.midpoint(high);
        if is_ruled_out(middle) {
            low = middle;
        } else {
            high = middle;
        }
    }
    low
}

/// What a gambler has made of 1 by betting that each difference is above `centre`.
fn wealth(differences: &[f64], centre: f64) -> f64 {
    let mut sum = 0.0;
    for scale in SCALES {
        let mut purses = [1.0; STAKES.len()];
        for difference in differences {
            let outcome = ((difference - centre) / scale).tanh();
            for (purse, stake) in purses.iter_mut().zip(STAKES) {
                *purse *= 1.0 + stake * outcome;
            }
        }
        sum += purses.iter().sum::<f64>();
    }
    sum / (SCALES.len() * STAKES.len()) as f64
}

#[cfg(test)]
mod tests {
    use super::{bounds, wealth};

    #[test]
    fn seven_pairs_are_the_fewest_that_bound_a_difference() {
        assert_eq!(bounds(&[0.5; 6], 0.025), [f64::NEG_INFINITY, f64::INFINITY]);
        assert!(bounds(&[0.5; 7], 0.025)[0].is_finite());
    }

    #[test]
    fn one_disturbed_run_hardly_moves_the_bounds() {
        let mut differences = [0.059, 0.061].repeat(10);
        differences[3] = -2.0;
        let [low, high] = bounds(&differences, 0.025);
        assert!((0.04..0.06).contains(&low) && (0.06..0.08).contains(&high));
    }

    /// Each of the 2^14 ways in which the coin can fall is as likely, so this is the exact risk.
    #[test]
    fn a_look_after_every_pair_keeps_the_risk() {
        let distances = [3.0, 1.0, 0.2, 0.5, 2.0, 0.05, 0.9].repeat(2);
        let is_misled = |coins: &u32| {
            let mut differences = Vec::new();
            distances.iter().enumerate().any(|(pair, &distance)| {
                differences.push([distance, -distance][(coins >> pair & 1) as usize]);
                wealth(&differences, 0.0) >= 40.0
            })
        };
        let misled = (0..1 << 14).filter(is_misled).count();
        assert!((1..(1 << 14) / 40).contains(&misled), "{misled}");
    }
}
