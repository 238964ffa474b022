//! `--against`: when the pairs are enough, and what they show.

use super::{
    GateOutcome, JudgeArgs, Verdict, sequential,
    slowdown::{SINGLE_RUN_NOISE, Slowdown, most_telling},
    times::{self, UNDISTURBED},
};
use crate::mean_estimate::MeanEstimate;
use shared::{
    Error, Result,
    analyse::median,
    probe::Flow,
    record::{ALL, Change, Origin, Repeat},
    run::Pairs,
};
use std::time::Duration;

/// The most repeats of a command, which a `run` record has room for.
pub const MOST_REPEATS: u32 = 10_000;
/// The name of the `change` record that has the pairs' result.
pub const PAIRED_TIME: &str = "paired_time";

/// How long the pairs of a gate may take unless `--budget` says, and those of a plain comparison.
const GATE_BUDGET: Duration = Duration::from_secs(120);
const COMPARISON_BUDGET: Duration = Duration::from_secs(10);
/// Those budgets stretch to this many pairs, which decide a plain case.
const LEAST_PAIRS: usize = 12;
/// A plain comparison is done when it knows the change to within so many points, or this share.
const ENOUGH_POINTS: f64 = 2.0;
const ENOUGH_SHARE: f64 = 0.25;

/// The chance that an end of an interval is wrong.
const RISK: f64 = 0.025;
/// Beside neighbours, a limit is small against the noise of elapsed time. That measure would use
/// up all of its risk on programs that have not changed, so it gets less.
const RISK_OF_ELAPSED: f64 = 0.001;
/// The standard error of a median, times the root of the count, in median absolute deviations.
const MEDIAN_ERROR: f64 = 1.86;
/// The warm-up is held against so many runs, which show if it has left them nothing to do.
const RUNS_AFTER_WARM_UP: usize = 4;

/// How pairs are repeated and judged.
#[derive(Debug, Clone, Copy)]
pub struct PairedTest {
    /// The percentage of `--fail-if-slower`.
    limit: Option<f64>,
    /// The number of `-r`.
    count: Option<u32>,
    budget: Option<Duration>,
}

impl PairedTest {
    /// The test that the options ask for. `count` is that of `-r`.
    pub fn new(args: &JudgeArgs, count: Option<u32>) -> Self {
        Self {
            limit: args.fail_if_slower,
            count,
            budget: args.budget,
        }
    }

    /// Whether another pair is needed, and there is time for it.
    pub fn review(&self, pairs: &Pairs) -> Flow {
        let done = pairs.timed.len();
        let is_enough = match self.count {
            Some(count) => done >= count as usize,
            // A look takes the longer the more pairs there are, so looks grow rarer.
            None => {
                self.is_spent(pairs) || (done.is_multiple_of(1 + done / 32) && self.knows(pairs))
            }
        };
        if is_enough || (pairs.timed_out && self.limit.is_some()) {
            Flow::Stop
        } else {
            Flow::Continue
        }
    }

    fn is_spent(&self, pairs: &Pairs) -> bool {
        let done = pairs.timed.len();
        let is_late = match (self.budget, self.limit) {
            (Some(budget), _) => pairs.elapsed >= budget,
            (None, Some(_)) => pairs.elapsed >= GATE_BUDGET && done >= LEAST_PAIRS,
            (None, None) => pairs.elapsed >= COMPARISON_BUDGET && done >= LEAST_PAIRS,
        };
        is_late || done >= MOST_REPEATS as usize
    }

    /// Whether the answer is known, or known not to come.
    fn knows(&self, pairs: &Pairs) -> bool {
        let Ok(slowdown) = self.slowdown(pairs) else {
            return true;
        };
        match self.limit {
            Some(limit) => slowdown.verdict(limit) != Verdict::Undecided,
            None => slowdown.margin() <= ENOUGH_POINTS.max(ENOUGH_SHARE * slowdown.change.abs()),
        }
    }

    /// Decides the gate. To be undecided is an error, which says what it would take.
    pub(super) fn decide(&self, pairs: &Pairs, limit: f64) -> Result<GateOutcome> {
        let slowdown = self.slowdown(pairs)?;
        let outcome = slowdown.outcome(limit);
        if outcome.verdict != Verdict::Undecided {
            return Ok(outcome);
        }
        Err(Error::unmeasurable(outcome.message).with_fix(self.remedy(pairs, &slowdown, limit)))
    }

    fn remedy(&self, pairs: &Pairs, slowdown: &Slowdown, limit: f64) -> String {
        let done = pairs.timed.len() as f64;
        let shrinkage = slowdown.margin() / (slowdown.change - limit).abs();
        let needed = if slowdown.margin().is_finite() && done >= LEAST_PAIRS as f64 {
            (done * shrinkage.powi(2)).max(1.5 * done).ceil()
        } else {
            (2.0 * done).max(LEAST_PAIRS as f64)
        };
        if needed > MOST_REPEATS.into() {
            let high = slowdown.high.ceil();
            return format!(
                "the change is too near the limit to tell; it is within one of {high}%"
            );
        }

        let seconds = (pairs.elapsed.as_secs_f64() * (needed + 1.0) / (done + 1.0)).ceil();
        let option = match self.count {
            Some(_) => format!("use -r {needed}, or leave out -r"),
            None => format!("use --budget {seconds}"),
        };
        format!("it would take about {needed} pairs and {seconds} s: {option}")
    }

    /// The `change` record of the measure that tells most.
    pub(super) fn change(&self, pairs: &Pairs) -> Result<Change> {
        let slowdown = self.slowdown(pairs)?;
        Ok(Change {
            name: PAIRED_TIME.into(),
            origin: Origin {
                scope: ALL.into(),
                ..Origin::default()
            },
            before: Some(slowdown.before),
            after: Some(slowdown.after()),
            unit: "seconds".into(),
            error: Some(slowdown.before * slowdown.margin() / 100.0),
            significant: slowdown.low > 0.0 || slowdown.high < 0.0,
            ..Change::default()
        })
    }

    fn slowdown(&self, pairs: &Pairs) -> Result<Slowdown> {
        let (old, new): (Vec<_>, Vec<_>) = pairs.timed.iter().map(|it| (it.old, it.new)).unzip();
        check_alike("the old command", pairs.warm_up.old, &old)?;
        check_alike("the new command", pairs.warm_up.new, &new)?;

        let sides = [&old[..], &new[..]];
        let parallelism = times::common_parallelism(sides);
        let steady = self.measure(sides, UNDISTURBED, RISK, |run| {
            times::undisturbed_s_at(run, parallelism.unwrap_or(1.0))
        });
        let elapsed = |risk| self.measure(sides, "elapsed time", risk, |run| Some(run.elapsed_s));

        let mut measures = Vec::new();
        if steady.is_none() {
            measures.extend(elapsed(RISK));
        } else if parallelism.is_some() {
            measures.extend(elapsed(RISK_OF_ELAPSED));
            measures.extend(self.measure(sides, UNDISTURBED, RISK, times::undisturbed_s));
        }
        measures.extend(steady);

        let telling = most_telling(&measures, self.limit.unwrap_or(0.0)).cloned();
        telling.ok_or_else(|| Error::unmeasurable("no pair of runs came to its end"))
    }

    /// The change in one kind of time, if every run has it.
    fn measure(
        &self,
        [old, new]: [&[Repeat]; 2],
        measure: &'static str,
        risk: f64,
        time_of: impl Fn(&Repeat) -> Option<f64>,
    ) -> Option<Slowdown> {
        let mut differences = Vec::new();
        for (old, new) in old.iter().zip(new) {
            let difference = (time_of(new)? / time_of(old)?).ln();
            differences.push(difference.is_finite().then_some(difference)?);
        }

        let count = differences.len();
        let centre = median(differences.iter().copied())?;
        let deviation = median(differences.iter().map(|it| (it - centre).abs()))?;
        let [low, high] = self.bounds(&differences, risk)?;
        let change = centre.clamp(low, high);

        let percent = |logarithm: f64| 100.0 * logarithm.exp_m1();
        let plural = if count == 1 { "" } else { "s" };
        Some(Slowdown {
            measure,
            is_time: true,
            basis: format!(" in {count} pair{plural}"),
            before: median(old.iter().filter_map(time_of))?,
            change: percent(change),
            low: percent(low),
            high: percent(high),
            noise: percent(MEDIAN_ERROR * deviation / (count as f64).sqrt()),
        })
    }

    /// The interval of the typical difference, the lower end first.
    fn bounds(&self, differences: &[f64], risk: f64) -> Option<[f64; 2]> {
        let [low, high] = if self.count.is_some() {
            // There is only one look, so an ordinary interval holds, and it needs fewer pairs.
            let typical = MeanEstimate::of_middle(differences)?;
            let assumed = 1.96 * SINGLE_RUN_NOISE.hypot(SINGLE_RUN_NOISE);
            let widening = (risk.ln() / RISK.ln()).sqrt();
            let margin = typical.error().unwrap_or(assumed) * widening;
            [typical.mean - margin, typical.mean + margin]
        } else {
            sequential::bounds(differences, risk)
        };

        // A program that is slow only at times moves the mean, and not the typical run. One
        // outlier moves the mean by no more than its standard error.
        let all = MeanEstimate::of(differences)?;
        let low = low.min(all.mean + all.standard_error());
        let high = high.max(all.mean - all.standard_error());
        Some([low.min(high), low.max(high)])
    }
}

fn check_alike(name: &str, warm_up: Repeat, runs: &[Repeat]) -> Result<()> {
    times::check_alike(name, runs)?;
    match runs.get(..RUNS_AFTER_WARM_UP) {
        Some(first) => times::check_alike(name, &[&[warm_up], first].concat()),
        None => Ok(()),
    }
}
