//! `--fail-if-slower`: finds the least noisy time that both runs have, and whether it rose.

use super::{
    GateOutcome,
    compared_run::{ASSUMED_NOISE, ASSUMED_NOISE_S, ComparedRun, cpu_s},
};
use crate::{mean_estimate::MeanEstimate, pool::Pool};
use shared::{Error, Result, record::Repeat};

/// CPU time over elapsed time may be this much higher, and the program still no more parallel.
const SAME_PARALLELISM: f64 = 1.05;

/// The most that a machine's speed is taken to have drifted between the two runs, as a share.
const MOST_DRIFT: f64 = 0.03;

/// One measure of time, in the baseline and in the current run.
struct SlowdownTest {
    measure: &'static str,
    /// Whether the means are seconds, and not cycles.
    is_time: bool,
    /// Words that say which repeats the means are of, if not all.
    which_repeats: &'static str,
    before: MeanEstimate,
    after: MeanEstimate,
}

/// Decides the gate, which fails if any test shows a slowdown of more than `limit` percent.
pub fn decide(before: &ComparedRun, after: &ComparedRun, limit: f64) -> Result<GateOutcome> {
    after.check_complete("the run")?;

    let Some(mut tests) = main_tests(before, after) else {
        let error =
            Error::unmeasurable("the run and the baseline have no time or cycles in common");
        return Err(error.with_fix("add duration_time to the events of perf stat"));
    };
    if before.run.has_target_of(&after.run) {
        tests.extend(cpu_time_test(before, after, &tests[0], limit));
    }

    let failed = tests.iter().find(|test| test.fails(limit));
    Ok(GateOutcome {
        passed: failed.is_none(),
        message: failed.unwrap_or(&tests[0]).describe(limit),
    })
}

/// The tests of the best measure that both runs have. There is at least one.
fn main_tests(before: &ComparedRun, after: &ComparedRun) -> Option<Vec<SlowdownTest>> {
    if before.run.has_target_of(&after.run)
        && let Some(tests) = repeat_tests(
            before,
            after,
            "elapsed time less waits for a CPU",
            undisturbed_s,
        )
    {
        return Some(tests);
    }

    repeat_tests(before, after, "elapsed time", |repeat| {
        Some(repeat.elapsed_s)
    })
    .or_else(|| Some(vec![test_without_repeats(before, after)?]))
}

/// The time that a repeat would have taken with a CPU to itself. Threads that share one CPU still
/// take the sum of their times, so lost parallelism shows, as does sleep.
fn undisturbed_s(repeat: &Repeat) -> Option<f64> {
    Some((repeat.blocked_s? + cpu_s(repeat)?).min(repeat.elapsed_s))
}

/// Tests the fastest repeats, which are robust against a noisy machine, and all of them, which
/// show a program that is slow only at times.
fn repeat_tests(
    before: &ComparedRun,
    after: &ComparedRun,
    measure: &'static str,
    time_of: fn(&Repeat) -> Option<f64>,
) -> Option<Vec<SlowdownTest>> {
    let before = before.times(time_of)?;
    let after = after.times(time_of)?;
    let times = [&before[..], &after[..]];

    let all = SlowdownTest::new(measure, times.map(MeanEstimate::of))?;
    let fastest = SlowdownTest {
        which_repeats: ", in the fastest repeats",
        ..SlowdownTest::new(measure, times.map(MeanEstimate::of_fastest))?
    };

    // Against a single run, the fastest of several would be unfair.
    if before.len().min(after.len()) < 3 {
        Some(vec![all])
    } else {
        Some(vec![fastest, all])
    }
}

/// The test for perf's files, which have no time of each repeat, and as CSV perhaps no time at all.
fn test_without_repeats(before: &ComparedRun, after: &ComparedRun) -> Option<SlowdownTest> {
    let runs = [before, after];
    if let Some(test) = SlowdownTest::new("elapsed time", runs.map(ComparedRun::elapsed_time)) {
        return Some(test);
    }

    if before.run.has_target_of(&after.run) {
        let cpu_times = runs.map(|run| run.cpu_time(&Pool::of(&run.records)));
        if let Some(test) = SlowdownTest::new("CPU time (there is no elapsed time)", cpu_times) {
            return Some(test);
        }
    }

    if !before.run.has_view_of(&after.run) {
        return None;
    }
    let cycles = runs.map(|run| run.estimate(&Pool::of(&run.records).role("cycles")?));
    Some(SlowdownTest {
        is_time: false,
        ..SlowdownTest::new("cycles (there is no time)", cycles)?
    })
}

/// A test that decides where elapsed time is too noisy to, if the CPU time that was added would
/// alone be over the limit.
fn cpu_time_test(
    before: &ComparedRun,
    after: &ComparedRun,
    elapsed: &SlowdownTest,
    limit: f64,
) -> Option<SlowdownTest> {
    let cpu_times = [before, after].map(|run| MeanEstimate::of(&run.times(cpu_s)?));
    let test = SlowdownTest::new("CPU time (elapsed time is too noisy)", cpu_times)?;
    let old_parallelism = parallelism(before)?;
    let new_parallelism = parallelism(after)?;

    let allowed_s = limit / 100.0 * elapsed.before.mean;
    let may_be_slower = elapsed.difference() + elapsed.margin() > allowed_s;
    let is_no_more_parallel = new_parallelism <= old_parallelism * SAME_PARALLELISM;
    let added_s = test.difference() / new_parallelism;

    (may_be_slower && is_no_more_parallel && added_s > allowed_s).then_some(test)
}

/// The most CPUs that any repeat kept busy on average, and at least 1.
fn parallelism(run: &ComparedRun) -> Option<f64> {
    let ratios = run.times(|repeat| Some(cpu_s(repeat)? / repeat.elapsed_s))?;
    Some(ratios.into_iter().fold(1.0, f64::max))
}

impl SlowdownTest {
    fn new(measure: &'static str, [before, after]: [Option<MeanEstimate>; 2]) -> Option<Self> {
        Some(Self {
            measure,
            is_time: true,
            which_repeats: "",
            before: before.filter(|before| before.mean > 0.0)?,
            after: after?,
        })
    }

    fn difference(&self) -> f64 {
        self.after.mean - self.before.mean
    }

    /// The largest difference that could be noise. A machine on which repeats vary also drifts
    /// between the two runs, which no number of repeats averages out.
    fn margin(&self) -> f64 {
        let drift = self
            .before
            .spread()
            .hypot(self.after.spread())
            .min(MOST_DRIFT * self.before.mean);
        let assumed_noise = ASSUMED_NOISE * self.before.mean + ASSUMED_NOISE_S;

        drift + self.before.margin(self.after, assumed_noise)
    }

    fn percent(&self, amount: f64) -> f64 {
        100.0 * amount / self.before.mean
    }

    fn fails(&self, limit: f64) -> bool {
        self.percent(self.difference()) > limit && self.difference() > self.margin()
    }

    fn describe(&self, limit: f64) -> String {
        let Self {
            measure,
            which_repeats,
            ..
        } = self;
        let before = self.format_mean(self.before);
        let after = self.format_mean(self.after);
        let change = self.percent(self.difference());
        let margin = self.percent(self.margin());

        let outcome = if self.fails(limit) {
            format!("slower by more than the limit of {limit}%")
        } else if change > limit {
            format!("over the limit of {limit}% but not significant; more repeats would tell")
        } else {
            format!("within the limit of {limit}%")
        };
        let assumed = if self.before.runs.min(self.after.runs) < 2 {
            ", with the noise of a single run assumed"
        } else {
            ""
        };

        format!(
            "{measure} went from {before} to {after}{which_repeats} \
             ({change:+.1}% ± {margin:.1}{assumed}), {outcome}"
        )
    }

    fn format_mean(&self, estimate: MeanEstimate) -> String {
        if self.is_time {
            format!("{:.4} s", estimate.mean)
        } else {
            format!("{:.0}", estimate.mean)
        }
    }
}
