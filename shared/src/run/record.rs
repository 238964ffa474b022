//! The one maker of a live run's `run` record.

use super::Job;
use crate::{
    catalog::Catalog,
    machine::fleet,
    record::{Repeat, Run, Time},
    target::{Outcome, Target},
};

/// A `run` record that holds only the tool and the machine.
pub fn describe(tool: &str, catalog: &Catalog) -> Run {
    let machine = &catalog.machine;
    let cpu = if machine.cpu_name.is_empty() {
        &machine.cpuid
    } else {
        &machine.cpu_name
    };
    Run {
        tool: tool.into(),
        cpu: cpu.clone(),
        cpuid: machine.cpuid.clone(),
        host: fleet::hostname(),
        rank: fleet::rank(),
        runs: 1,
        ..Run::default()
    }
}

/// What is known of a job before its first run.
pub(super) fn begin(job: &Job, target: &Target) -> Run {
    Run {
        command: job
            .target
            .command
            .iter()
            .map(|word| word.to_string_lossy().into())
            .collect(),
        target: target.label(),
        target_kind: Some(target.subject.kind()),
        runs: 0,
        ..describe(job.tool, job.environment.catalog)
    }
}

/// Adds how a run ended.
pub(super) fn add_run(run: &mut Run, outcome: &Outcome) {
    run.runs += 1;
    run.exit_code = outcome.exit_code;
    run.interrupted = outcome.interrupted.is_some();
    run.timed_out |= outcome.timed_out;
}

/// Adds a repeat, whose times are the means of those of its runs.
pub(super) fn add_repeat(run: &mut Run, runs: &[Repeat]) {
    run.repeats.push(Repeat {
        elapsed_s: mean(runs, |times| Some(times.elapsed_s)).unwrap_or(0.0),
        user_s: mean(runs, |times| times.user_s),
        system_s: mean(runs, |times| times.system_s),
        blocked_s: mean(runs, |times| times.blocked_s),
    });
    run.elapsed_s = mean(&run.repeats, |times| Some(times.elapsed_s));
}

/// The `time` record of several runs.
pub(super) fn mean_time(runs: &[Time]) -> Time {
    let stopped_s = mean(runs, |time| time.stopped_s.or(Some(0.0)));
    Time {
        elapsed_s: mean(runs, |time| Some(time.elapsed_s)).unwrap_or(0.0),
        user_s: mean(runs, |time| time.user_s),
        kernel_s: mean(runs, |time| time.kernel_s),
        cpu_wait_s: mean(runs, |time| time.cpu_wait_s),
        blocked_s: mean(runs, |time| time.blocked_s),
        stopped_s: stopped_s.filter(|&seconds| seconds > 0.0),
        cpus_busy: mean(runs, |time| time.cpus_busy),
        cpus_allowed: runs.iter().filter_map(|time| time.cpus_allowed).max(),
        threads: runs.iter().filter_map(|time| time.threads).max(),
    }
}

fn mean<T>(all: &[T], time: fn(&T) -> Option<f64>) -> Option<f64> {
    Some(all.iter().map(time).sum::<Option<f64>>()? / all.len() as f64)
}
