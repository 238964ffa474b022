//! The change in a measure of time, and what it says of a limit.
//!
//! A gate may have several measures. A steady one decides soonest, but is blind to something that a
//! rougher one sees. So it decides only while no rougher one points the other way:
//!
//! ```text
//! limit 3%                   the same program      one that has lost its second thread
//! rough: own parallelism     +2%  (-15 to +19)     +90%  (+60 to +120)   fails
//! steady: same parallelism    0%   (-2 to +2)        0%   (-2 to +2)     contradicted
//!                            passes
//! ```

use super::{GateOutcome, Verdict};

/// How much a single run is taken to vary where nothing tells, as a share of its time.
pub const SINGLE_RUN_NOISE: f64 = 0.06;

/// One measure of time, on the old side and on the new. Changes are in percent of the old.
#[derive(Debug, Clone)]
pub struct Slowdown {
    /// The measure in words.
    pub measure: &'static str,
    /// Whether the amounts are seconds, and not cycles.
    pub is_time: bool,
    /// Words that say which runs the amounts are of. They may be empty.
    pub basis: String,
    /// The amount on the old side.
    pub before: f64,
    /// The best estimate of the change.
    pub change: f64,
    /// The lower end of the change's interval, which may be infinite.
    pub low: f64,
    /// The upper end.
    pub high: f64,
    /// About one standard error of `change`.
    pub noise: f64,
}

/// The measure that decides, or else the narrowest that is undecided. The roughest comes first.
pub fn most_telling(measures: &[Slowdown], limit: f64) -> Option<&Slowdown> {
    for (index, measure) in measures.iter().enumerate().rev() {
        let verdict = measure.verdict(limit);
        let mut rougher = measures[..index].iter();
        if verdict != Verdict::Undecided && !rougher.any(|it| it.contradicts(verdict, limit)) {
            return Some(measure);
        }
    }

    measures
        .iter()
        .filter(|measure| measure.verdict(limit) == Verdict::Undecided)
        .min_by(|a, b| a.margin().total_cmp(&b.margin()))
}

impl Slowdown {
    /// The amount on the new side.
    pub fn after(&self) -> f64 {
        self.before * (1.0 + self.change / 100.0)
    }

    /// Half the width of the interval.
    pub fn margin(&self) -> f64 {
        (self.high - self.low) / 2.0
    }

    /// What the interval says of a limit.
    pub fn verdict(&self, limit: f64) -> Verdict {
        if self.low > limit {
            Verdict::Failed
        } else if self.high <= limit {
            Verdict::Passed
        } else {
            Verdict::Undecided
        }
    }

    fn contradicts(&self, verdict: Verdict, limit: f64) -> bool {
        if verdict == Verdict::Passed {
            self.change - self.noise > limit
        } else {
            self.change + self.noise < limit
        }
    }

    /// The verdict, with its numbers.
    pub fn outcome(&self, limit: f64) -> GateOutcome {
        let Self {
            measure,
            basis,
            change,
            low,
            high,
            ..
        } = self;
        let [before, after] = [self.before, self.after()].map(|amount| self.format(amount));
        let interval = if self.margin().is_finite() {
            format!("between {low:+.1}% and {high:+.1}%")
        } else {
            "with no interval yet".into()
        };

        let verdict = self.verdict(limit);
        let relation = match verdict {
            Verdict::Passed => "within",
            Verdict::Failed => "slower by more than",
            Verdict::Undecided => "which may be on either side of",
        };
        GateOutcome::new(
            verdict,
            format!(
                "{measure} went from {before} to {after}{basis} ({change:+.1}%, {interval}), \
                 {relation} the limit of {limit}%"
            ),
        )
    }

    fn format(&self, amount: f64) -> String {
        match amount {
            _ if !self.is_time => format!("{amount:.0}"),
            ..0.01 => format!("{amount:.6} s"),
            _ => format!("{amount:.4} s"),
        }
    }
}
