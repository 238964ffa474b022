//! A function's instructions, under the source lines that they come from.

use super::page::{ACCENT, ALERT, BOLD, DIM, PLAIN, Page, clip, paint};
use crate::{
    record::{Annotation, Instruction},
    render::{
        View,
        number::percent,
        words::{samples, source_location},
    },
};

/// A longer function shows only the surroundings of its warm instructions.
const SHOWN_WHOLE: usize = 40;
const SURROUNDINGS: usize = 3;
/// An instruction is warm from this percent of its function.
const WARM: f64 = 1.0;
/// An instruction is highlighted from this percent of its function.
const HOT: f64 = 10.0;

/// Which shares stand before each instruction.
#[derive(Clone, Copy, PartialEq)]
enum Shares {
    Event,
    EventAndCycles,
}

impl Shares {
    /// The indent of the lines that have no shares.
    fn indent(self) -> usize {
        match self {
            Self::Event => 8,
            Self::EventAndCycles => 15,
        }
    }
}

pub fn show(page: &mut Page, annotation: &Annotation, view: View) {
    let instructions = &annotation.instructions;
    let has_cycles = instructions.iter().any(|it| it.cycles_share.is_some());
    let shares = if has_cycles {
        Shares::EventAndCycles
    } else {
        Shares::Event
    };
    heading(page, annotation, shares);

    let mut last_source = None;
    let mut in_gap = false;
    for (instruction, is_shown) in instructions.iter().zip(visibility(instructions, view)) {
        if !is_shown {
            if !in_gap {
                page.line(paint(DIM, " ".repeat(shares.indent()) + "⋮"));
            }
            in_gap = true;
            continue;
        }

        let source = Some((&instruction.file, instruction.line));
        if instruction.line.is_some() && (source != last_source || in_gap) {
            source_line(page, instruction, shares.indent());
            last_source = source;
        }
        row(page, instruction, shares);
        in_gap = false;
    }
}

fn heading(page: &mut Page, annotation: &Annotation, shares: Shares) {
    let samples = samples(annotation.samples);
    let symbol = clip(
        &annotation.symbol,
        page.width.saturating_sub(samples.len() + 2),
    );

    page.gap();
    page.line(format!("{}  {}", paint(BOLD, symbol), paint(DIM, samples)));
    if shares == Shares::EventAndCycles {
        page.line(paint(DIM, " event cycles"));
    }
}

/// Whether each instruction is shown.
fn visibility(instructions: &[Instruction], view: View) -> Vec<bool> {
    let count = instructions.len();
    if view.all_nodes || count <= SHOWN_WHOLE {
        return vec![true; count];
    }

    // Where no instruction is warm, the warmest are shown.
    let warm = instructions
        .iter()
        .map(|it| it.share)
        .fold(0.0, f64::max)
        .min(WARM);
    (0..count)
        .map(|index| index.saturating_sub(SURROUNDINGS)..count.min(index + SURROUNDINGS + 1))
        .map(|around| instructions[around].iter().any(|it| it.share >= warm))
        .collect()
}

fn source_line(page: &mut Page, instruction: &Instruction, indent: usize) {
    let location = source_location(&instruction.file, instruction.line);
    let location = clip(&location, page.width / 2);
    let room = page
        .width
        .saturating_sub(indent + location.chars().count() + 2);
    let text = clip(instruction.source.as_deref().unwrap_or_default(), room);

    page.line(format!(
        "{:indent$}{}  {}",
        "",
        paint(ACCENT, location),
        paint(DIM, text)
    ));
}

fn row(page: &mut Page, instruction: &Instruction, shares: Shares) {
    let mut figures = format!("{:>6}", figure(instruction.share));
    if shares == Shares::EventAndCycles {
        let cycles = figure(instruction.cycles_share.unwrap_or_default());
        figures += &format!(" {cycles:>6}");
    }

    let style = if instruction.share >= HOT {
        ALERT
    } else {
        PLAIN
    };
    let room = page
        .width
        .saturating_sub(figures.len() + instruction.address.len() + 6);
    let text = clip(instruction.text.as_deref().unwrap_or_default(), room);

    page.line(format!(
        "{}    {}  {}",
        paint(style, figures),
        paint(DIM, &instruction.address),
        paint(style, text)
    ));
}

fn figure(share: f64) -> String {
    if share > 0.0 {
        percent(Some(share))
    } else {
        String::new()
    }
}
