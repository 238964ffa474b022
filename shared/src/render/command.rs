//! Commands for the user to run next, as a shell needs them.

use super::{printable, report::Report};
use crate::record::{
    Finding, Mode, NoteCode, Run, RunTarget, Settings, TargetKind, TaskId, Verdict,
};
use rustc_hash::FxHashSet;
use std::borrow::Cow;

/// For how long the next command observes a live target, if the run had no end set.
const LIVE_TARGET_MS: i64 = 5000;

/// A command that the user may run next.
pub(super) struct NextStep {
    /// What the command is for, as words that follow "to".
    pub purpose: &'static str,
    pub command: String,
}

impl Report {
    /// What to run next to learn more of the bottleneck. Profiles leave nothing more to learn.
    pub(super) fn next_steps(&self) -> Vec<NextStep> {
        let (Some((_, tree)), [run]) = (self.results.busiest(), self.runs.as_slice()) else {
            return Vec::new();
        };
        if !self.profiles.is_empty() || run.failure().is_some() {
            return Vec::new();
        }

        let bottlenecks: Vec<_> = tree
            .leaders()
            .iter()
            .filter(|finding| finding.verdict != Verdict::TooLittleData && !finding.path.is_empty())
            .collect();
        if bottlenecks.is_empty() {
            return Vec::new();
        }
        let mut steps = Vec::new();

        if run.tool == "tdstat" {
            let is_shallow = tree.nodes.iter().all(|node| node.level <= 2);
            let software = if run.settings.software {
                " --software"
            } else {
                ""
            };
            steps.push(NextStep {
                purpose: if is_shallow && run.model.source != "software" {
                    "go deeper, and find the lines"
                } else {
                    "find the lines"
                },
                command: run_command(&format!("tddrill{software}"), run),
            });
        }

        // Samples cannot locate a wait, and a kernel that has refused them will do so again.
        let is_refused = self.notes.iter().any(|it| it.code == NoteCode::NotSampled);
        let (blocking, on_cpu): (Vec<_>, Vec<_>) = bottlenecks
            .into_iter()
            .partition(|finding| finding.is_about_blocking());
        let has_threads = !matches!(
            run.target_kind,
            Some(TargetKind::Cpus | TargetKind::Cgroups)
        );
        if !blocking.is_empty() && has_threads && self.waits.is_empty() && steps.is_empty() {
            steps.push(NextStep {
                purpose: "find the waits",
                command: run_command("tdsample --waits", run),
            });
        }

        let events = sample_events(&on_cpu);
        if !events.is_empty() && !is_refused {
            steps.push(NextStep {
                purpose: if steps.is_empty() {
                    "find the lines"
                } else {
                    "only sample"
                },
                command: run_command(&format!("tdsample -e {}", quote(events.join(","))), run),
            });
        }
        steps
    }
}

/// The events that locate the findings, each once.
fn sample_events<'a>(findings: &[&'a Finding]) -> Vec<&'a str> {
    let mut seen = FxHashSet::default();
    findings
        .iter()
        .flat_map(|finding| &finding.sample_events)
        .map(String::as_str)
        .filter(|event| seen.insert(*event))
        .collect()
}

/// The command by which a `tool`, with any options of its own, observes what a run observed.
pub fn run_command(tool: &str, run: &Run) -> String {
    let command = format!("{tool} {}", run_arguments(run));
    match &run.settings.pre {
        Some(script) => format!("sh -c {} && {command}", quote(script)),
        None => command,
    }
}

/// The arguments that observe what a run observed, in the same way: its live target, its settings
/// and its command.
pub fn run_arguments(run: &Run) -> String {
    let mut words = run.typed_target().map(options).unwrap_or_default();
    let has_live_target = !words.is_empty();
    words.extend(setting_options(&run.settings));

    if !run.command.is_empty() {
        words.push(format!("-- {}", quoted(&run.exact_command())));
    } else if !has_live_target {
        words.push("-- COMMAND".into());
    } else if run.settings.timeout_ms.is_none() && run.settings.control.is_none() {
        let delay_ms = run.settings.delay_ms.unwrap_or(0);
        words.push(format!(
            "--timeout {}",
            delay_ms.saturating_add(LIVE_TARGET_MS)
        ));
    }
    words.join(" ")
}

/// The options that tddrill and tdsample both have, as a run was given them.
fn setting_options(settings: &Settings) -> Vec<String> {
    let mut options = Vec::new();
    if let Some(list) = &settings.cgroup_cpus {
        options.push(format!("-C {}", quote(list)));
    }
    match settings.mode {
        Mode::All => {}
        Mode::User => options.push("--user".into()),
        Mode::Kernel => options.push("--kernel".into()),
    }
    if let Some(path) = &settings.stdin {
        // A name that begins with a dash would be taken for an option.
        let joint = if path.as_ref().starts_with(b"-") {
            '='
        } else {
            ' '
        };
        options.push(format!("--stdin{joint}{}", quote(path)));
    }
    for (option, names) in [("--runtime", &settings.runtime), ("--comm", &settings.comm)] {
        if !names.is_empty() {
            options.push(format!("{option}={}", quote(names.join(","))));
        }
    }
    if let Some(name) = &settings.region {
        options.push(format!("--region={}", quote(name)));
    }
    if let Some(ms) = settings.delay_ms {
        options.push(format!("-D {ms}"));
    }
    if let Some(channel) = &settings.control {
        options.push(format!("--control {}", quote(channel)));
    }
    if let Some(ms) = settings.timeout_ms {
        options.push(format!("--timeout {ms}"));
    }
    options
}

/// The options that select a target. An imported file has none, since it cannot be observed again.
fn options(target: RunTarget) -> Vec<String> {
    match target {
        RunTarget::Tasks(tasks) => task_options(&tasks),
        RunTarget::AllCpus => vec!["-a".into()],
        RunTarget::Cpus(list) => vec![format!("-C {list}")],
        RunTarget::Cgroups(names) => vec![format!("-G {}", quote(names.join(",")))],
        RunTarget::Imported(_) => Vec::new(),
    }
}

fn task_options(tasks: &[TaskId]) -> Vec<String> {
    let mut pids = Vec::new();
    let mut tids = Vec::new();
    for task in tasks {
        match task {
            TaskId::Process(pid) => pids.push(pid.to_string()),
            TaskId::Thread(tid) => tids.push(tid.to_string()),
        }
    }

    let mut options = Vec::new();
    for (option, ids) in [("-p", pids), ("-t", tids)] {
        if !ids.is_empty() {
            options.push(format!("{option} {}", ids.join(",")));
        }
    }
    options
}

/// Joins words so that a shell splits them back into the same words.
pub fn quoted(words: &[impl AsRef<[u8]>]) -> String {
    let words: Vec<_> = words.iter().map(quote).collect();
    words.join(" ")
}

fn quote(word: impl AsRef<[u8]>) -> String {
    let bytes = word.as_ref();
    match str::from_utf8(bytes).map(printable) {
        // Only a NUL cannot be quoted, and no command has one.
        Ok(Cow::Borrowed(text)) => shlex::try_quote(text).unwrap_or_default().into_owned(),
        // In this form, bash reads escapes for the bytes that a terminal must not or cannot show.
        _ => format!("$'{}'", bytes.escape_ascii()),
    }
}
