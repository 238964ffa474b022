//! The notes on what a finished run's numbers leave out.

use super::{Job, accounts, setup::Setup};
use crate::{
    analyse::Totals,
    catalog::SOFTWARE,
    measure::Breakdown,
    record::{Finding, Note, NoteCode, Repeat, Run},
    target::InputLeft,
};

/// Reruns whose work differs by more than this share were not alike.
const ALIKE: f64 = 0.05;
/// Missed CPU time is worth a note from this share on, if it is also more than the kernel's accounts can be off by.
const MISSED: f64 = 0.02;
const TICK_S: f64 = 0.01;
/// The counters never see a process start or end, which can be much of a script's time, but not this much.
const DETACHED: f64 = 0.5;

/// `instructions` is the running sum after each rerun.
pub(super) fn unlike_runs(instructions: &[Option<f64>], times: &[Repeat]) -> Option<Note> {
    let sums = [Some(0.0)]
        .iter()
        .chain(instructions)
        .copied()
        .collect::<Option<Vec<_>>>();
    let (measure, amounts): (_, Vec<_>) = match sums {
        Some(sums) => (
            "instructions",
            sums.windows(2).map(|pair| pair[1] - pair[0]).collect(),
        ),
        None => ("time", times.iter().map(|once| once.elapsed_s).collect()),
    };
    let spread = amounts.iter().copied().fold(0.0, f64::max)
        / amounts.iter().copied().fold(f64::INFINITY, f64::min)
        - 1.0;
    let message = format!(
        "The {} runs differ by {:.0}% in {measure}, so nodes that combine them may be off by as much.",
        amounts.len(),
        100.0 * spread
    );
    (spread > ALIKE)
        .then(|| Note::new(NoteCode::RunsDiffer, message).with_fix("leave out --no-multiplex"))
}

/// A hardware tree says nothing of the time that a program spends off the CPU.
pub(super) fn mostly_waiting(
    job: &Job,
    setup: &Setup,
    run: &Run,
    scopes: &[Totals],
) -> Option<Note> {
    let times = run.repeats.first().filter(|times| times.elapsed_s > 0.05)?;
    let share = counted_s(job, setup, scopes)? / times.elapsed_s;
    let message = format!(
        "The program was on a CPU for {:.0}% of the time, and the tree describes only that part.",
        100.0 * share
    );
    let applies = !job.target.is_by_cpu()
        && share < 0.5
        && !setup.software
        && setup.metric_set.has_tree()
        && job.wanted.breakdown != Breakdown::Thread;
    applies.then(|| {
        Note::new(NoteCode::MostlyWaiting, message).with_fix("--software shows where the rest went")
    })
}

/// Holds the time that the counters saw against the kernel's accounts.
pub(super) fn missed_time(job: &Job, setup: &Setup, run: &Run, scopes: &[Totals]) -> Option<Note> {
    let times = run
        .repeats
        .first()
        .filter(|_| job.timing.delay.is_none() && job.timing.control.is_none())?;
    let used = times.user_s? + times.system_s?;
    let missed = used
        - counted_s(job, setup, scopes).or_else(|| accounts::cpu_s(&setup.metric_set, scopes))?;
    let (share, percent) = (missed / used, 100.0 * missed / used);
    if missed <= TICK_S {
        None
    } else if job.wanted.breakdown == Breakdown::Thread && share > MISSED {
        let message = format!(
            "{percent:.0}% of the CPU time is in no thread's counts: threads used it before they were found, or after the last look."
        );
        Some(
            Note::new(NoteCode::MissedThreads, message)
                .with_fix("leave out --per-thread, and all is counted"),
        )
    } else if run.target.is_none() && share > DETACHED {
        let message = format!(
            "{percent:.0}% of the CPU time was not counted. The kernel takes the counters off a program that gains \
             privileges, as sudo does, and off one that another user of the PMU crowds out."
        );
        Some(Note::new(NoteCode::MissedTime, message).with_fix(format!(
            "put sudo before {}, or stop the other profiler",
            job.tool
        )))
    } else {
        None
    }
}

/// None unless some PMU, or all types of core together, followed the tasks wherever they ran.
fn counted_s(job: &Job, setup: &Setup, scopes: &[Totals]) -> Option<f64> {
    let time_on = |pmu: &str| {
        let is_planned = setup.plans.iter().any(|plan| plan.pmu == pmu);
        is_planned.then(|| {
            scopes
                .iter()
                .filter_map(|scope| scope.present_s(&setup.metric_set, pmu))
                .sum::<f64>()
        })
    };
    let on_cores = job
        .catalog
        .machine
        .cores()
        .iter()
        .map(|core| time_on(&core.name))
        .reduce(|a, b| Some(a? + b?));
    on_cores.flatten().or_else(|| time_on(SOFTWARE))
}

pub(super) fn unlike_input(left: InputLeft) -> Option<Note> {
    let (code, message) = match left {
        InputLeft::All => return None,
        InputLeft::Part => (
            NoteCode::StdinShared,
            "The command's input is a pipe, so each run read on from where the last stopped.",
        ),
        InputLeft::Nothing => (
            NoteCode::StdinUsedUp,
            "The command was not run again: it has emptied the pipe that is its input.",
        ),
    };
    Some(
        Note::new(code, message)
            .with_fix("with --stdin /dev/stdin, or --stdin FILE, each run gets all of it"),
    )
}

pub(super) fn never_on(scopes: &[Totals]) -> Option<Note> {
    let note = || {
        Note::new(NoteCode::ShortRun, "The run ended before counting began.").with_fix("shorten -D")
    };
    scopes
        .iter()
        .all(|totals| totals.duration_s == Some(0.0))
        .then(note)
}

/// From each scope's strongest finding. One scope with enough data will do: the others may just be idle.
pub(super) fn short_run(findings: &[Finding]) -> Option<Note> {
    let needs: Option<Vec<_>> = findings
        .iter()
        .map(|finding| Some((finding.needs_s?, finding.path.last())))
        .collect();
    Some(
        match needs?.into_iter().min_by(|a, b| a.0.total_cmp(&b.0))? {
            (_, None) => Note::new(NoteCode::ShortRun, "The run was too short for a verdict."),
            (seconds, Some(node)) => Note::new(
                NoteCode::ShortRun,
                format!("The run was too short to go below {node}."),
            )
            .with_fix(format!("give the program about {seconds} s of work")),
        },
    )
}
