//! Commands for the user to run next, as a shell needs them.

use super::{printable, report::Report};
use crate::record::{Finding, Run, RunTarget, TaskId, Verdict};
use rustc_hash::FxHashSet;
use std::borrow::Cow;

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
        let target = target_arguments(run);
        let mut steps = Vec::new();

        let events = sample_events(&bottlenecks);
        if !events.is_empty() {
            steps.push(NextStep {
                purpose: "find the lines",
                command: format!("tdsample -e {} {target}", quoted(&[events.join(",")])),
            });
        }

        let is_shallow = tree.nodes.iter().all(|node| node.level <= 2);
        let has_deeper_levels = run.tool == "tdstat" && run.model.source != "software";
        if !bottlenecks.is_empty() && is_shallow && has_deeper_levels {
            steps.push(NextStep {
                purpose: "go deeper",
                command: format!("tddrill {target}"),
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

/// The arguments that observe what a run observed: its live target, its command, or both.
fn target_arguments(run: &Run) -> String {
    let mut words = run.typed_target().map(options).unwrap_or_default();

    if !run.command.is_empty() {
        words.push(format!("-- {}", quoted(&run.command)));
    } else if words.is_empty() {
        words.push("-- COMMAND".into());
    } else {
        words.push("--timeout 5000".into());
    }
    words.join(" ")
}

/// The options that select a target. An imported file has none, since it cannot be observed again.
fn options(target: RunTarget) -> Vec<String> {
    match target {
        RunTarget::Tasks(tasks) => task_options(&tasks),
        RunTarget::AllCpus => vec!["-a".into()],
        RunTarget::Cpus(list) => vec![format!("-C {list}")],
        RunTarget::Cgroups(names) => vec![format!("-G {}", quote(&names.join(",")))],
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
pub(super) fn quoted(words: &[impl AsRef<str>]) -> String {
    let words: Vec<_> = words.iter().map(|word| quote(word.as_ref())).collect();
    words.join(" ")
}

fn quote(word: &str) -> String {
    match printable(word) {
        // Only a NUL cannot be quoted, and no command has one.
        Cow::Borrowed(_) => shlex::try_quote(word).unwrap_or_default().into_owned(),
        // In this form, bash reads the escapes that keep the word from steering a terminal.
        Cow::Owned(_) => format!("$'{}'", word.as_bytes().escape_ascii()),
    }
}
