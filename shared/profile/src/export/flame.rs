//! Folded stacks, and the flame graph that is drawn from them.

use crate::report::{Report, Stacks};
use shared::render::printable;
use std::io::{self, Write};

/// A line for each stack: its frames and its weight. That is its samples if all have one period, and else its events.
pub fn folded(report: &Report, stacks: &Stacks, out: &mut dyn Write) -> io::Result<()> {
    let ranked = stacks.ranked(report.leading().into_iter().map(|(_, event)| event));
    let period = ranked
        .first()
        .map_or(0, |(_, tally)| tally.period / tally.samples);
    let is_even = ranked
        .iter()
        .all(|(_, tally)| tally.samples.checked_mul(period) == Some(tally.period));
    let names: Vec<_> = stacks.names.iter().map(|name| as_frame(name)).collect();
    let mut line = String::new();
    for (stack, tally) in ranked {
        line.clear();
        line.extend(stacks.frames(stack).flat_map(|name| [&names[name], ";"]));
        line.pop();
        writeln!(
            out,
            "{line} {}",
            if is_even { tally.samples } else { tally.period }
        )?;
    }
    Ok(())
}

/// Readers split at `;`, and take a number before the weight for a second weight.
fn as_frame(name: &str) -> String {
    let name = printable(name)
        .trim()
        .replace(';', ":")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    match name.rsplit_once(' ') {
        Some((start, last)) if last.parse::<f64>().is_ok() => format!("{start}_{last}"),
        _ => name,
    }
}

pub fn svg(report: &Report, stacks: &Stacks, event: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut lines = Vec::new();
    folded(report, stacks, &mut lines)?;
    if lines.is_empty() {
        return writeln!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="200" height="40"><text x="8" y="24">No samples</text></svg>"#
        );
    }
    let mut options = inferno::flamegraph::Options::default();
    (options.title, options.count_name, options.deterministic) =
        (as_frame(event), "weight".into(), true);
    inferno::flamegraph::from_lines(&mut options, String::from_utf8_lossy(&lines).lines(), out)
}
