//! `--fail-if-slower` against a saved baseline, whose runs are from another moment.

use super::{
    GateOutcome, Verdict,
    compared_run::{ASSUMED_NOISE_S, ComparedRun},
    slowdown::{SINGLE_RUN_NOISE, Slowdown, most_telling},
    times::{self, UNDISTURBED},
};
use crate::{mean_estimate::MeanEstimate, pool::Pool};
use shared::{Error, Result, record::Repeat};

/// The most that a machine's speed is taken to have drifted between the two runs, as a share.
const MOST_DRIFT: f64 = 0.03;
/// The least that a single run is taken to vary by, where the other side's repeats tell the rest.
const LEAST_NOISE: f64 = 0.02;
/// So many repeats show how runs vary.
const TELLING_REPEATS: usize = 3;
/// The sleep that samples may miss, as a share of what they find.
const MISSED_SLEEP: f64 = 0.5;
/// A margin is about this many standard errors.
const ERRORS_IN_MARGIN: f64 = 3.0;

/// Decides the gate, as far as the two runs allow.
pub fn decide(before: &ComparedRun, after: &ComparedRun, limit: f64) -> Result<GateOutcome> {
    after.check_complete("the run")?;

    let measures = measures(before, after).unwrap_or_default();
    let Some(slowdown) = most_telling(&measures, limit) else {
        let error =
            Error::unmeasurable("the run and the baseline have no time or cycles in common");
        return Err(error.with_fix("add duration_time to the events of perf stat"));
    };

    let mut outcome = slowdown.outcome(limit);
    if outcome.verdict == Verdict::Undecided {
        let fix = "--against 'OLD COMMAND' runs both in turns until it is decided; \
                   more repeats with -r may do too";
        outcome.fix = Some(fix.into());
    }
    Ok(outcome)
}

/// The best kind of measure that both runs have, the roughest first.
fn measures(before: &ComparedRun, after: &ComparedRun) -> Option<Vec<Slowdown>> {
    let runs = [before, after];
    undisturbed_times(runs)
        .or_else(|| of_repeats(runs, "elapsed time", |repeat| Some(repeat.elapsed_s)))
        .or_else(|| Some(vec![without_repeats(runs)?]))
}

fn undisturbed_times(runs: [&ComparedRun; 2]) -> Option<Vec<Slowdown>> {
    let [before, after] = runs;
    if !before.run.has_target_of(&after.run) {
        return None;
    }

    let parallelism = times::common_parallelism(runs.map(|it| &it.run.repeats[..]));
    let mut measures = Vec::new();
    if parallelism.is_some() {
        // The sides had different neighbours, so what those hid does not cancel.
        let [old_hidden, new_hidden] = runs.map(|it| MeanEstimate::of(&it.times(times::hidden_s)?));
        measures = of_repeats(runs, UNDISTURBED, times::undisturbed_s)?;
        for measure in &mut measures {
            measure.low -= 100.0 * new_hidden?.mean / measure.before;
            measure.high += 100.0 * old_hidden?.mean / measure.before;
        }
    }

    measures.extend(of_repeats(runs, UNDISTURBED, |repeat| {
        times::undisturbed_s_at(repeat, parallelism.unwrap_or(1.0))
    })?);

    let (gained_s, lost_s) = (
        missed_sleep_s(after, before)?,
        missed_sleep_s(before, after)?,
    );
    for measure in &mut measures {
        measure.high += 100.0 * gained_s / measure.before;
        measure.low -= 100.0 * lost_s / measure.before;
    }
    Some(measures)
}

/// How much of the sleep that `run` has beyond `other` may have been taken for a wait for a CPU.
/// The short sleeps of a pool of threads are sampled, and the samples miss the edges of each.
fn missed_sleep_s(run: &ComparedRun, other: &ComparedRun) -> Option<f64> {
    let mean = |run: &ComparedRun, time_of: fn(&Repeat) -> Option<f64>| {
        Some(MeanEstimate::of(&run.times(time_of)?)?.mean)
    };
    let more_sleep_s = mean(run, |it| it.blocked_s)? - mean(other, |it| it.blocked_s)?;
    let waiting_s = mean(run, |it| Some(it.elapsed_s - times::undisturbed_s(it)?))?;
    Some((MISSED_SLEEP * more_sleep_s).min(waiting_s).max(0.0))
}

/// The change in all repeats, which shows a program that is slow only at times, and in the fastest,
/// which a noisy machine has disturbed least.
fn of_repeats(
    [before, after]: [&ComparedRun; 2],
    measure: &'static str,
    time_of: impl Fn(&Repeat) -> Option<f64>,
) -> Option<Vec<Slowdown>> {
    let before = before.times(&time_of)?;
    let after = after.times(&time_of)?;
    let times = [&before[..], &after[..]];
    let mut measures = vec![of_means(measure, times.map(MeanEstimate::of))?];

    // Against a single run, the fastest of several would be unfair.
    if before.len().min(after.len()) >= TELLING_REPEATS {
        measures.push(Slowdown {
            basis: " in the fastest repeats".into(),
            ..of_means(measure, times.map(MeanEstimate::of_fastest))?
        });
    }
    Some(measures)
}

/// The change for perf's files, which have no time of each repeat, and as CSV perhaps no time at all.
fn without_repeats(runs: [&ComparedRun; 2]) -> Option<Slowdown> {
    let [before, after] = runs;
    if let Some(elapsed) = of_means("elapsed time", runs.map(ComparedRun::elapsed_time)) {
        return Some(elapsed);
    }

    if before.run.has_target_of(&after.run) {
        let cpu_times = runs.map(|run| run.cpu_time(&Pool::of(&run.records)));
        if let Some(cpu_time) = of_means("CPU time (there is no elapsed time)", cpu_times) {
            return Some(cpu_time);
        }
    }

    if !before.run.has_view_of(&after.run) {
        return None;
    }
    let cycles = runs.map(|run| run.estimate(&Pool::of(&run.records).role("cycles")?));
    Some(Slowdown {
        is_time: false,
        ..of_means("cycles (there is no time)", cycles)?
    })
}

fn of_means(measure: &'static str, [before, after]: [Option<MeanEstimate>; 2]) -> Option<Slowdown> {
    let (before, after) = before.filter(|before| before.mean > 0.0).zip(after)?;

    let noise_of_one_run = if before.runs.max(after.runs) >= TELLING_REPEATS {
        LEAST_NOISE
    } else {
        SINGLE_RUN_NOISE
    };
    let chance = before.margin(after, noise_of_one_run * before.mean + ASSUMED_NOISE_S);

    // A machine on which repeats vary also drifts between the two runs, which no number of repeats
    // averages out.
    let spread = before.spread().hypot(after.spread());
    let drift = spread.min(MOST_DRIFT * before.mean);

    let percent = |amount: f64| 100.0 * amount / before.mean;
    let change = percent(after.mean - before.mean);
    let margin = percent(chance + drift);
    let basis = if before.runs.min(after.runs) < 2 {
        ", with the noise of a single run assumed"
    } else {
        ""
    };
    Some(Slowdown {
        measure,
        is_time: true,
        basis: basis.into(),
        before: before.mean,
        change,
        low: (change - margin).max(-100.0),
        high: change + margin,
        noise: margin / ERRORS_IN_MARGIN,
    })
}
