//! Commands for the user to run next, as a shell needs them.

use super::{printable, report::Report};
use crate::record::{Finding, Run, Verdict};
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
        let target = target_options(run);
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

/// The options that observe what this run observed.
fn target_options(run: &Run) -> String {
    const OPTIONS: [(&str, &str); 4] = [
        ("process ", "-p"),
        ("thread ", "-t"),
        ("CPU ", "-C"),
        ("cgroup ", "-G"),
    ];
    let target = match run.target.as_deref().unwrap_or_default() {
        "all CPUs" => Some("-a".into()),
        target => OPTIONS.iter().find_map(|(kind, option)| {
            let list = target
                .strip_prefix(kind)?
                .replace(&format!(", {kind}"), ",");
            Some(format!("{option} {}", quoted(&[list])))
        }),
    };
    match target {
        Some(target) if run.command.is_empty() => format!("{target} --timeout 5000"),
        Some(target) => format!("{target} -- {}", quoted(&run.command)),
        None if run.command.is_empty() => "-- COMMAND".into(),
        None => format!("-- {}", quoted(&run.command)),
    }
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
