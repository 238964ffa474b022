//! The one maker of a live run's `run` record.

use super::Job;
use crate::{
    catalog::Catalog,
    machine::fleet,
    record::{Repeat, Run},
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

fn mean(all: &[Repeat], time: fn(&Repeat) -> Option<f64>) -> Option<f64> {
    Some(all.iter().map(time).sum::<Option<f64>>()? / all.len() as f64)
}
