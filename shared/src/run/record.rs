//! The one maker of a live run's `run` record.

use super::{Begin, Job};
use crate::{
    catalog::Catalog,
    machine::fleet,
    record::{Repeat, Run, Settings, Time, Word},
    target::{Control, Outcome, Target},
};
use rustix::{fs::FileType, stdio::stdin};
use std::os::unix::{ffi::OsStrExt, fs::FileTypeExt};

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
        settings: settings(job),
        runs: 0,
        ..describe(job.tool, job.environment.catalog)
    }
}

/// The options of the target and of the window. The counting probe adds its own.
fn settings(job: &Job) -> Settings {
    let target = job.target;
    let mut settings = Settings {
        stdin: target
            .stdin
            .as_ref()
            .map(|path| path.as_os_str().as_bytes().into()),
        had_input: has_input(job),
        timeout_ms: target.timeout,
        delay_ms: match job.timing.begin {
            Begin::AtOnce => None,
            Begin::After(delay) => i64::try_from(delay.as_millis()).ok(),
            Begin::OnEnable => Some(-1),
        },
        region: job.timing.region.clone(),
        control: job.timing.control.as_ref().map(Control::to_string),
        pre: job.timing.pre.as_ref().map(|it| it.as_bytes().into()),
        ..Settings::default()
    };

    if target.command.iter().any(|word| word.to_str().is_none()) {
        let words = target.command.iter();
        settings.command = words.map(|word| Word::from(word.as_bytes())).collect();
    }
    if !target.cgroup.is_empty() {
        settings.cgroup_cpus.clone_from(&target.cpu);
    }
    settings
}

/// Whether the command has data to read. An empty pipe does not count, since ssh and build servers
/// give one to every command.
fn has_input(job: &Job) -> bool {
    if let Some(path) = &job.target.stdin {
        return path
            .metadata()
            .is_ok_and(|file| file.len() > 0 || file.file_type().is_fifo());
    }
    if job.target.command.is_empty() || job.stdio.stdin_taken {
        return false;
    }

    // What a terminal holds was typed ahead, for the shell.
    let is_device = rustix::fs::fstat(stdin())
        .is_ok_and(|file| FileType::from_raw_mode(file.st_mode) == FileType::CharacterDevice);
    !is_device && rustix::io::ioctl_fionread(stdin()).is_ok_and(|bytes| bytes > 0)
}

/// Adds how a run ended.
pub(super) fn add_run(run: &mut Run, outcome: &Outcome) {
    run.runs += 1;
    set_ending(run, outcome);
}

/// Makes this the way in which the job ended.
pub(super) fn set_ending(run: &mut Run, outcome: &Outcome) {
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
        parallelism: mean(runs, |times| times.parallelism),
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
        page_faults_s: mean(runs, |time| time.page_faults_s),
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
