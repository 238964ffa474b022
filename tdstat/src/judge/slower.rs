//! `--fail-if-slower`: the least noisy measure of time that both runs have, and whether it rose.

use super::{
    Ruling,
    side::{ASSUMED_NOISE, ASSUMED_NOISE_S, Side, cpu_s},
};
use crate::{pool::Pool, sample::MeanEstimate};
use shared::{Error, Result, record::Repeat};

/// CPU time over elapsed time may be this much higher, and the program still no more parallel.
const SAME_PARALLELISM: f64 = 1.05;

/// The most that a machine's speed is taken to have drifted between the two sides, as a share.
const MOST_DRIFT: f64 = 0.03;

struct Test {
    measure: &'static str,
    /// Its means are seconds, and not cycles.
    is_time: bool,
    /// Which repeats the means are of, if not all.
    over: &'static str,
    before: MeanEstimate,
    after: MeanEstimate,
}

pub fn rule(before: &Side, after: &Side, limit: f64) -> Result<Ruling> {
    after.check_complete("the run")?;
    let sides = [before, after];
    let has_one_target = before.run.has_target_of(&after.run);
    let mut tests = elapsed(sides, "elapsed time less waits for a CPU", own_s)
        .filter(|_| has_one_target)
        .or_else(|| elapsed(sides, "elapsed time", |repeat| Some(repeat.elapsed_s)))
        .or_else(|| Some(vec![fallback(sides)?]))
        .ok_or_else(|| {
            let error =
                Error::unmeasurable("the run and the baseline have no time or cycles in common");
            error.with_fix("add duration_time to the events of perf stat")
        })?;
    tests.extend(cpu_time(sides, &tests[0], limit).filter(|_| has_one_target));
    let failed = tests.iter().find(|test| test.fails(limit));
    Ok(Ruling {
        passed: failed.is_none(),
        message: failed.unwrap_or(&tests[0]).describe(limit),
    })
}

/// The time that the run would have taken with a CPU to itself. Threads that share one CPU still take the sum of
/// their times, so lost parallelism shows, as does sleep.
fn own_s(repeat: &Repeat) -> Option<f64> {
    Some((repeat.blocked_s? + cpu_s(repeat)?).min(repeat.elapsed_s))
}

/// The fastest repeats are robust against a noisy machine. All of them show a program that is slow only at times.
fn elapsed(
    sides: [&Side; 2],
    measure: &'static str,
    of: fn(&Repeat) -> Option<f64>,
) -> Option<Vec<Test>> {
    let (before, after) = (sides[0].times(of)?, sides[1].times(of)?);
    let all = Test::new(
        measure,
        [MeanEstimate::of(&before), MeanEstimate::of(&after)],
    )?;
    let fastest = Test::new(
        measure,
        [
            MeanEstimate::of_fastest(&before),
            MeanEstimate::of_fastest(&after),
        ],
    )?;
    // Against a single run, the fastest of several would be unfair.
    Some(if before.len().min(after.len()) < 3 {
        vec![all]
    } else {
        vec![
            Test {
                over: ", in the fastest repeats",
                ..fastest
            },
            all,
        ]
    })
}

/// For perf's files, which have no time of each repeat, and as CSV perhaps no time at all.
fn fallback(sides: [&Side; 2]) -> Option<Test> {
    let has_one_view = sides[0].run.has_view_of(&sides[1].run);
    let cycles = |side: &Side| {
        side.sample(
            &Pool::of(&side.records)
                .role("cycles")
                .filter(|_| has_one_view)?,
        )
    };
    let has_one_target = sides[0].run.has_target_of(&sides[1].run);
    let cpu_time = |side: &Side| {
        side.cpu_time(&Pool::of(&side.records))
            .filter(|_| has_one_target)
    };
    Test::new("elapsed time", sides.map(Side::time))
        .or_else(|| Test::new("CPU time (there is no elapsed time)", sides.map(cpu_time)))
        .or_else(|| {
            Some(Test {
                is_time: false,
                ..Test::new("cycles (there is no time)", sides.map(cycles))?
            })
        })
}

/// Decides where elapsed time is too noisy to, if the CPU time that was added would alone be over the limit.
fn cpu_time(sides: [&Side; 2], elapsed: &Test, limit: f64) -> Option<Test> {
    let [before, after] = sides.map(|side| MeanEstimate::of(&side.times(cpu_s)?));
    let test = Test::new("CPU time (elapsed time is too noisy)", [before, after])?;
    let [was, is] = sides.map(|side| {
        side.times(|repeat| Some(cpu_s(repeat)? / repeat.elapsed_s))
            .map(|ratios| ratios.into_iter().fold(1.0, f64::max))
    });
    let allowed = limit / 100.0 * elapsed.before.mean;
    let is_open = elapsed.difference() + elapsed.margin() > allowed;
    (is_open && is? <= was? * SAME_PARALLELISM && test.difference() / is? > allowed).then_some(test)
}

impl Test {
    fn new(measure: &'static str, [before, after]: [Option<MeanEstimate>; 2]) -> Option<Self> {
        Some(Self {
            measure,
            is_time: true,
            over: "",
            before: before.filter(|before| before.mean > 0.0)?,
            after: after?,
        })
    }

    fn difference(&self) -> f64 {
        self.after.mean - self.before.mean
    }

    /// A machine on which repeats vary also drifts between the sides, which no number of repeats averages out.
    fn margin(&self) -> f64 {
        let drift = self
            .before
            .spread()
            .hypot(self.after.spread())
            .min(MOST_DRIFT * self.before.mean);
        drift
            + self.before.margin(
                self.after,
                ASSUMED_NOISE * self.before.mean + ASSUMED_NOISE_S,
            )
    }

    fn percent(&self, amount: f64) -> f64 {
        100.0 * amount / self.before.mean
    }

    fn fails(&self, limit: f64) -> bool {
        self.percent(self.difference()) > limit && self.difference() > self.margin()
    }

    fn describe(&self, limit: f64) -> String {
        let show = |sample: MeanEstimate| {
            if self.is_time {
                format!("{:.4} s", sample.mean)
            } else {
                format!("{:.0}", sample.mean)
            }
        };
        let (change, margin) = (self.percent(self.difference()), self.percent(self.margin()));
        let outcome = match (self.fails(limit), change > limit) {
            (true, _) => format!("slower by more than the limit of {limit}%"),
            (false, true) => {
                format!("over the limit of {limit}% but not significant; more repeats would tell")
            }
            (false, false) => format!("within the limit of {limit}%"),
        };
        let assumed = if self.before.runs.min(self.after.runs) < 2 {
            ", with the noise of a single run assumed"
        } else {
            ""
        };
        let (Self { measure, over, .. }, before, after) =
            (self, show(self.before), show(self.after));
        format!(
            "{measure} went from {before} to {after}{over} ({change:+.1}% ± {margin:.1}{assumed}), {outcome}"
        )
    }
}
