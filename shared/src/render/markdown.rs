//! The verdicts and the comparison as Markdown, for a pull request or a job's summary.

use super::{
    Renderer,
    change::comparisons,
    number::{grouped, percent, plus_minus, quantity, relative_error},
    printable,
    report::{Report, Results, Sampled},
};
use crate::record::{ALL, Change, Note, Record};
use std::io::{self, Write};

/// The characters that could be markup, also in a table and on GitHub.
const MARKUP: &str = r"\`*_[]<>|&~$#@!";
const MOST_HOTSPOTS: usize = 10;

#[derive(Default)]
pub(super) struct Markdown {
    report: Report,
}

impl Renderer for Markdown {
    fn record(&mut self, record: Record, _: &mut Vec<u8>) -> io::Result<()> {
        let is_interval = record.origin().is_some_and(|it| it.time_s.is_some());
        if !is_interval && !matches!(record, Record::Stack(_)) {
            self.report.add(record);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        let report = &self.report;
        if let Some(run) = report.runs.first() {
            writeln!(out, "### {}\n", escape(&run.title()))?;
            writeln!(out, "{}\n", escape(&run.facts().join(" · ")))?;
            if let Some(failure) = run.failure() {
                writeln!(out, "**{failure}**\n")?;
            }
        }

        // The gates come last among the records, and are what a reviewer looks for first.
        for note in report.conclusions.iter().rev() {
            writeln!(out, "**{}**\n", escape(note.message.trim()))?;
            if let Some(fix) = &note.fix {
                // In a code block, a command can be copied as it stands.
                writeln!(out, "    {}\n", printable(fix))?;
            }
        }

        if report.changes.is_empty() {
            write_bottlenecks(out, report)?;
            write_results(out, &report.results)?;
            write_hotspots(out, &report.profiles)?;
        } else {
            write_changes(out, &report.changes)?;
        }
        write_notes(out, &report.notes)
    }
}

/// Writes the leading findings of the busiest tree, with their places and advice.
fn write_bottlenecks(out: &mut Vec<u8>, report: &Report) -> io::Result<()> {
    let mut leaders = Vec::new();
    if let Some(finding) = report.time_findings.first() {
        leaders.push((("Bottleneck", finding.headline_of_time()), finding));
    } else if let Some((_, tree)) = report.results.busiest() {
        leaders.extend(tree.leaders().iter().map(|it| (tree.headline(it), it)));
    }

    for ((kind, headline), finding) in leaders {
        writeln!(out, "**{kind}: {}**\n", escape(&headline))?;
        if let Some(place) = report.whereabouts(finding) {
            writeln!(out, "Where: {}\n", escape(&place))?;
        }
        writeln!(out, "{}\n", escape(&finding.advice))?;
    }
    Ok(())
}

fn write_changes(out: &mut Vec<u8>, changes: &[Change]) -> io::Result<()> {
    writeln!(out, "| Measure | Before | After | Change |")?;
    writeln!(out, "|---|--:|--:|--:|")?;

    for (label, group) in comparisons(changes) {
        if !label.is_empty() {
            writeln!(out, "| **{}** | | | |", escape(&label))?;
        }
        for change in group {
            if change.path.len() <= 2 || change.is_notable() {
                write_change(out, change)?;
            }
        }
    }
    writeln!(
        out,
        "\n▲ and ▼ mark a change that is beyond noise, and not slight.\n"
    )
}

fn write_change(out: &mut Vec<u8>, change: &Change) -> io::Result<()> {
    let (before, after) = change.amounts();
    let [before, after] = [(before, change.before), (after, change.after)].map(|it| match it {
        (Some(amount), _) => quantity(amount, &change.unit),
        (None, share) => percent(share),
    });
    let difference = [&change.difference(), &change.uncertainty(), change.arrow()].join(" ");

    let name = indented(&change.name, &change.path);
    writeln!(
        out,
        "| {name} | {before} | {after} | {} |",
        difference.trim()
    )
}

/// Writes the nodes, counts and metrics of a run that is compared with none.
fn write_results(out: &mut Vec<u8>, results: &Results) -> io::Result<()> {
    if results.scopes.is_empty() {
        return Ok(());
    }
    writeln!(out, "| Measure | Value | Error |\n|---|--:|--:|")?;

    for (label, _, tree) in results.labelled_trees() {
        if !label.is_empty() {
            writeln!(out, "| **{}** | | |", escape(&label))?;
        }
        for node in &tree.nodes {
            let name = indented(&node.name, &node.path);
            let (value, error) = (percent(node.value), plus_minus(node.error));
            writeln!(out, "| {name} | {value} | {error} |")?;
        }
    }

    for scope in &results.scopes {
        let counts = scope.asked_counts();
        let counts = counts.map(|it| (&it.event, it.value, it.error, &it.unit));
        let metrics = scope.values.iter();
        let metrics = metrics.map(|it| (&it.name, it.value, it.error, &it.unit));

        for (name, value, error, unit) in counts.chain(metrics) {
            let mut name = escape(name);
            if scope.name != ALL {
                name += &format!(" in {}", escape(&scope.name));
            }
            let figure = value.map_or("-".into(), grouped);
            let error = relative_error(value, error);
            writeln!(out, "| {name} | {figure} {} | {error} |", escape(unit))?;
        }
    }
    writeln!(out)
}

fn write_hotspots(out: &mut Vec<u8>, profiles: &[Sampled]) -> io::Result<()> {
    for sampled in profiles.iter().filter(|it| !it.hotspots.is_empty()) {
        let event = escape(&sampled.profile.event);
        writeln!(out, "| Function | Share of {event} |\n|---|--:|")?;
        for hotspot in sampled.hotspots.iter().take(MOST_HOTSPOTS) {
            let share = percent(Some(hotspot.share));
            writeln!(out, "| {} | {share} |", escape(&hotspot.symbol))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn write_notes(out: &mut Vec<u8>, notes: &[Note]) -> io::Result<()> {
    for note in notes {
        write!(out, "- Note: {}", escape(&note.message))?;
        if let Some(fix) = &note.fix {
            write!(out, " Fix: {}", escape(fix))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn indented(name: &str, path: &[String]) -> String {
    "&emsp;".repeat(path.len().saturating_sub(1)) + &escape(name)
}

/// Keeps a user's text from becoming markup. An underscore inside a word never is.
fn escape(text: &str) -> String {
    let chars: Vec<_> = printable(text).chars().collect();
    let is_in_word = |index: usize| chars.get(index).is_some_and(|c| c.is_alphanumeric());

    let mut escaped = String::new();
    for (index, &c) in chars.iter().enumerate() {
        let joins_words = c == '_' && index > 0 && is_in_word(index - 1) && is_in_word(index + 1);
        if MARKUP.contains(c) && !joins_words {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
