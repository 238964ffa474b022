//! The notes on what a finished run's numbers leave out.

use super::{Job, setup::Setup};
use crate::{
    analyse::Totals,
    measure::Breakdown,
    record::{Finding, Note, Repeat, Run},
};

/// Reruns whose work differs by more than this share were not alike.
const ALIKE: f64 = 0.05;
/// Missed CPU time is worth a note from this share on, if it is also more than the kernel's accounts can be off by.
const MISSED: f64 = 0.02;
const TICK_S: f64 = 0.01;

/// `instructions` is the running sum after each rerun.
pub(super) fn unlike_runs(instructions: &[Option<f64>], times: &[Repeat]) -> Option<Note> {
    let sums = [Some(0.0)].iter().chain(instructions).copied().collect::<Option<Vec<_>>>();
    let (measure, amounts): (_, Vec<_>) = match sums {
        Some(sums) => ("instructions", sums.windows(2).map(|pair| pair[1] - pair[0]).collect()),
        None => ("time", times.iter().map(|once| once.elapsed_s).collect()),
    };
    let spread =
        amounts.iter().copied().fold(0.0, f64::max) / amounts.iter().copied().fold(f64::INFINITY, f64::min) - 1.0;
    let message = format!(
        "The {} runs differ by {:.0}% in {measure}, so nodes that combine them may be off by as much.",
        amounts.len(),
        100.0 * spread
    );
    (spread > ALIKE).then(|| Note::new("runs-differ", message).with_fix("leave out --no-multiplex"))
}

/// A hardware tree says nothing of the time that a program spends off the CPU.
pub(super) fn mostly_waiting(job: &Job, setup: &Setup, run: &Run) -> Option<Note> {
    let times = run.repeats.first().filter(|times| times.elapsed_s > 0.05)?;
    let share = (times.user_s? + times.system_s?) / times.elapsed_s;
    let is_tasks = run.target.is_none() || !job.target.pid.is_empty() || !job.target.tid.is_empty();
    let message = format!(
        "The program was on a CPU for {:.0}% of the time, and the tree describes only that part.",
        100.0 * share
    );
    let applies = is_tasks
        && share < 0.5
        && !setup.software
        && setup.sheet.has_tree()
        && job.wanted.breakdown != Breakdown::Thread;
    applies.then(|| Note::new("mostly-waiting", message).with_fix("--software shows where the rest went"))
}

/// In a breakdown by thread, a new thread is counted only once it has been found.
pub(super) fn late_threads(job: &Job, setup: &Setup, run: &Run, threads: &[Totals]) -> Option<Note> {
    let is_always_on = job.timing.delay.is_none() && job.timing.control.is_none();
    let times = run.repeats.first().filter(|_| job.wanted.breakdown == Breakdown::Thread && is_always_on)?;
    let time_on = |pmu: &str| threads.iter().filter_map(|thread| thread.present_s(&setup.sheet, pmu)).sum::<f64>();
    let on_cores = job.catalog.machine.cores().iter().map(|core| time_on(&core.name)).sum();
    let counted = setup.plans.iter().map(|plan| time_on(&plan.pmu)).reduce(f64::max)?.max(on_cores);
    let used = times.user_s? + times.system_s?;
    let message = format!(
        "{:.0}% of the CPU time is in no thread's counts: new threads used it before they were found.",
        100.0 * (1.0 - counted / used)
    );
    (used - counted > (MISSED * used).max(TICK_S))
        .then(|| Note::new("missed-threads", message).with_fix("leave out --per-thread, and all is counted"))
}

pub(super) fn never_on(scopes: &[Totals]) -> Option<Note> {
    let note = || Note::new("short-run", "The run ended before counting began.").with_fix("shorten -D");
    scopes.iter().all(|totals| totals.duration_s == Some(0.0)).then(note)
}

/// From each scope's strongest finding. One scope with enough data will do: the others may just be idle.
pub(super) fn short_run(findings: &[Finding]) -> Option<Note> {
    let needs: Option<Vec<_>> = findings.iter().map(|finding| Some((finding.needs_s?, finding.path.last()))).collect();
    Some(match needs?.into_iter().min_by(|a, b| a.0.total_cmp(&b.0))? {
        (_, None) => Note::new("short-run", "The run was too short for a verdict."),
        (seconds, Some(node)) => Note::new("short-run", format!("The run was too short to go below {node}."))
            .with_fix(format!("give the program about {seconds} s of work")),
    })
}
