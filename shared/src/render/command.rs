//! Commands for the user to run next, as a shell needs them.

use super::{printable, report::Report};
use crate::record::{Run, Verdict};
use rustc_hash::FxHashSet;
use std::borrow::Cow;

impl Report {
    /// What to run next, and what for.
    pub(super) fn next_steps(&self) -> Vec<(&'static str, String)> {
        let (Some((_, tree)), [run]) = (self.results.busiest(), self.runs.as_slice()) else {
            return Vec::new();
        };
        let leaders = tree
            .leaders()
            .iter()
            .filter(|finding| finding.verdict != Verdict::TooLittleData);
        let leaders: Vec<_> = leaders.filter(|finding| !finding.path.is_empty()).collect();
        let mut events: Vec<_> = leaders
            .iter()
            .flat_map(|finding| finding.sample_events.iter().cloned())
            .collect();
        let mut seen = FxHashSet::default();
        events.retain(|event| seen.insert(event.clone()));
        let target = target_options(run);
        let mut steps = Vec::new();
        if !events.is_empty() {
            steps.push((
                "find the lines",
                format!("tdsample -e {} {target}", quoted(&[events.join(",")])),
            ));
        }
        let shallow = tree.nodes.iter().all(|node| node.level <= 2);
        if !leaders.is_empty() && shallow && run.tool == "tdstat" && run.model.source != "software"
        {
            steps.push(("go deeper", format!("tddrill {target}")));
        }
        if self.profiles.is_empty() && run.mishap().is_none() {
            steps
        } else {
            Vec::new()
        }
    }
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

/// As a shell needs it.
pub(super) fn quoted(words: &[impl AsRef<str>]) -> String {
    let quote = |word: &str| match printable(word) {
        // Only a NUL cannot be quoted, and no command has one.
        Cow::Borrowed(_) => shlex::try_quote(word).unwrap_or_default().into_owned(),
        // In this form, bash reads the escapes that keep the word from steering a terminal.
        Cow::Owned(_) => format!("$'{}'", word.as_bytes().escape_ascii()),
    };
    words
        .iter()
        .map(|word| quote(word.as_ref()))
        .collect::<Vec<_>>()
        .join(" ")
}
