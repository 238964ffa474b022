//! What a turn may have missed, judged by what the other turns met.
//!
//! An event's own slices cannot tell of a burst that fell between them. But some turn was on during
//! that burst. A *surprise* is the step by which one event's rate left its usual level: in its most
//! unusual slice of a phase, or between two phases. Another event may have had such a step unseen.
//!
//! Events differ in size by many powers of ten, so a surprise carries over as the smaller of two
//! things: the same step, or the same factor. A burst of a rare event thus cannot put a frequent one
//! in doubt, and a small change of a frequent event cannot put a rare one in doubt:
//!
//! ```text
//!          usual rate   step   for an event of rate 1   for one of rate 1000
//! turn 1            2     18                        9                     18
//! turn 2          500    100                      0.2                    100
//! ```
//!
//! A turn speaks through its event that carries over most, since a change in the program may show
//! in only one of them. The result is the root of the mean square over the turns.

/// A step from next to nothing is taken as a rise by this factor, or it would carry over in full to
/// events that are a million times rarer.
const LARGEST_FACTOR: f64 = 100.0;

/// One event's step away from its usual rate.
#[derive(Debug, Clone, Copy)]
pub(super) struct Surprise {
    /// The group that counted the event.
    group: usize,
    step: f64,
    /// The step, divided by the usual rate.
    factor: f64,
}

impl Surprise {
    pub fn new(group: usize, usual_rate: f64, step: f64) -> Self {
        let step = step.abs();
        Self {
            group,
            step,
            factor: (step / usual_rate.abs()).min(LARGEST_FACTOR),
        }
    }
}

/// Returns the step that an event of this rate may have had. Each group's surprises are together.
pub(super) fn likely_step(surprises: &[Surprise], rate: f64) -> f64 {
    let mut groups: f64 = 0.0;
    let mut squares = 0.0;
    for of_group in surprises.chunk_by(|a, b| a.group == b.group) {
        let mut largest: f64 = 0.0;
        for surprise in of_group {
            largest = largest.max(surprise.step.min(surprise.factor * rate));
        }
        groups += 1.0;
        squares += largest * largest;
    }
    (squares / groups.max(1.0)).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_surprise_carries_over_as_a_step_or_as_a_factor() {
        let burst = Surprise::new(1, 2.0, 18.0);
        let drift = Surprise::new(2, 500.0, -100.0);
        assert_eq!(likely_step(&[burst], 1.0), 9.0);
        assert_eq!(likely_step(&[burst], 1000.0), 18.0);
        assert_eq!(likely_step(&[drift], 1.0), 0.2);
        assert_eq!(likely_step(&[burst, drift], 1000.0), 5162f64.sqrt());
        assert_eq!(likely_step(&[Surprise::new(1, 0.0, 1e6)], 1.0), 100.0);
        assert_eq!(likely_step(&[Surprise::new(1, 0.0, 0.0)], 1.0), 0.0);
    }
}
