//! Writes folded stacks, and the flame graph that is drawn from them.

use crate::{
    collect::{NodeId, SampleWeight},
    report::{NamedStacks, Report},
    waits,
};
use inferno::flamegraph;
use shared::render::printable;
use std::io::{self, Write};

/// A graph with more rows than this is taller than a screen.
const ROWS_OF_A_SCREEN: usize = 40;

const SAMPLES: &str = "samples";

const EMPTY_SVG: &str = concat!(
    r#"<svg xmlns="http://www.w3.org/2000/svg" width="200" height="40">"#,
    r#"<text x="8" y="24">No samples</text></svg>"#
);

/// Writes a line such as `main;work 120` for each stack. The number counts samples if all have the
/// same period, and events if not. Waits are in microseconds.
pub fn write_folded(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    fold(report, out).map(drop)
}

/// Writes the folded stacks, and returns the unit of their numbers.
fn fold(report: &Report, out: &mut dyn Write) -> io::Result<&'static str> {
    let stacks = NamedStacks::new(report.samples, &report.symbols);
    let names: Vec<_> = stacks.names.iter().map(|name| escape(name)).collect();
    let profiles = report.main_profiles();
    let ranked = stacks.ranked(&profiles);
    let unit = match profiles.first().map_or("", |it| &it.event.name) {
        waits::EVENT => "µs",
        _ if has_one_period(&ranked) => SAMPLES,
        event if event.contains("-clock") => "ns",
        _ => "events",
    };

    let mut line = String::new();
    for (stack, weight) in ranked {
        line.clear();
        for name in stacks.frames(stack) {
            line.push_str(&names[name]);
            line.push(';');
        }
        line.pop();

        let count = if unit == SAMPLES {
            weight.samples
        } else {
            weight.period
        };
        writeln!(out, "{line} {count}")?;
    }
    Ok(unit)
}

fn has_one_period(stacks: &[(NodeId, SampleWeight)]) -> bool {
    let period = stacks.first().map_or(0, |(_, it)| it.period / it.samples);
    stacks
        .iter()
        .all(|(_, weight)| weight.samples.checked_mul(period) == Some(weight.period))
}

/// Makes a name safe as a frame. Readers split a line at `;` and take a number before the count
/// for a second count, and XML forbids two of Unicode's code points.
pub(super) fn escape(name: &str) -> String {
    let name = printable(name)
        .trim()
        .replace(';', ":")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");

    match name.rsplit_once(' ') {
        Some((start, last)) if last.parse::<f64>().is_ok() => format!("{start}_{last}"),
        _ => name,
    }
}

/// Writes a flame graph with the event's name as its title.
pub fn write_svg(report: &Report, event: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut folded = Vec::new();
    let unit = fold(report, &mut folded)?;
    draw(&String::from_utf8_lossy(&folded), event, unit, out)
}

/// Draws the flame graph of folded stacks, whose weights are in `unit`. With two weights on each
/// line, it is a differential one.
pub(super) fn draw(folded: &str, title: &str, unit: &str, out: &mut dyn Write) -> io::Result<()> {
    if folded.is_empty() {
        return writeln!(out, "{EMPTY_SVG}");
    }

    let mut options = flamegraph::Options::default();
    options.title = escape(title);
    options.count_name = unit.into();
    options.deterministic = true;

    // A viewer opens at the top, where a tall graph that grows upwards has next to nothing.
    let is_tall = |line: &str| line.split(';').count() > ROWS_OF_A_SCREEN;
    if folded.lines().any(is_tall) {
        options.direction = flamegraph::Direction::Inverted;
    }
    flamegraph::from_lines(&mut options, folded.lines(), out)
}
