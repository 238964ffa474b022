//! The commands that name the function behind a gate that failed.

use super::{compared_run::ComparedRun, times::parallelism};
use shared::{
    record::{Repeat, Run},
    render::{quoted, run_command},
};
use std::{os::unix::ffi::OsStrExt, path::Path};

/// The file in which the commands keep the old side's profile.
const PROFILE: &str = "old.profile.jsonl";
/// A run with less CPU time than this has too few samples at the usual rate.
const SHORT_RUN_S: f64 = 0.25;
const FAST_SAMPLING: &str = "-F 20000";
/// Threads wait for each other if this share of the parallelism is lost. Neighbours can hide less.
const NOTABLE_LOSS: f64 = 0.2;

/// What to run after a slowdown. `saved` is the baseline's file, if the old side has not just run.
pub fn after_slowdown(before: &ComparedRun, after: &ComparedRun, saved: Option<&Path>) -> String {
    let gain = |time_of| mean(after, time_of) - mean(before, time_of);
    let is_waiting = gain(|run| run.blocked_s) > gain(Repeat::cpu_s).max(0.0)
        || -gain(parallelism) > NOTABLE_LOSS * mean(before, parallelism);
    let (what, tool) = if is_waiting {
        ("wait got longer", "tdsample --waits")
    } else {
        ("function got slower", "tdsample")
    };
    let compare =
        |tool: &str, file: &str| run_command(&format!("{tool} --baseline {file}"), &after.run);

    if let Some(path) = saved.filter(|_| before.has_profile && !is_waiting) {
        let file = quoted(&[path.as_os_str().as_bytes()]);
        return format!("to see which {what}: {}", compare(tool, &file));
    }

    let tool = match mean(before, Repeat::cpu_s) {
        _ if is_waiting => tool.into(),
        seconds if seconds < SHORT_RUN_S => format!("{tool} -g {FAST_SAMPLING}"),
        _ => format!("{tool} -g"),
    };
    // perf's files do not have the command's words.
    let old = if before.run.command.is_empty() {
        &after.run
    } else {
        &before.run
    };
    let record = run_command(&format!("{tool} -o {PROFILE}"), old);
    let compare = compare(&tool, PROFILE);

    if saved.is_some() && has_same_command(old, &after.run) {
        format!("to see which {what}, run on the old build `{record}`, and on the new: {compare}")
    } else {
        format!("to see which {what}: {record} && {compare}")
    }
}

/// Whether two runs have one command, though the secrets of a saved one are masked.
fn has_same_command(old: &Run, new: &Run) -> bool {
    old.masked().command == new.masked().command
}

/// The mean of one kind of time over a run's repeats, or NaN if they lack it.
fn mean(run: &ComparedRun, time_of: fn(&Repeat) -> Option<f64>) -> f64 {
    let times = run.times(time_of).unwrap_or_default();
    times.iter().sum::<f64>() / times.len() as f64
}
