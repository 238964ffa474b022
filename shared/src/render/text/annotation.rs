//! A function's instructions, under the source lines that they come from.

use super::page::{ACCENT, ALERT, BOLD, DIM, PLAIN, Page, clip, paint};
use crate::{
    record::{Annotation, Instruction},
    render::{
        View,
        number::percent,
        words::{place, samples},
    },
};

/// A longer function shows only the surroundings of its warm instructions.
const SHOWN_WHOLE: usize = 40;
const SURROUNDINGS: usize = 3;
/// In percent of the function.
const WARM: f64 = 1.0;
const HOT: f64 = 10.0;

pub fn show(page: &mut Page, code: &Annotation, view: View) {
    let all = &code.instructions;
    let with_cycles = all.iter().any(|it| it.cycles_share.is_some());
    page.gap();
    let samples = samples(code.samples);
    let symbol = clip(&code.symbol, page.width.saturating_sub(samples.len() + 2));
    page.line(format!("{}  {}", paint(BOLD, symbol), paint(DIM, samples)));
    if with_cycles {
        page.line(paint(DIM, " event cycles"));
    }
    let warm = all.iter().map(|it| it.share).fold(0.0, f64::max).min(WARM);
    let is_shown = |at: usize| {
        let mut around = all
            .iter()
            .take(at + SURROUNDINGS + 1)
            .skip(at.saturating_sub(SURROUNDINGS));
        view.all_nodes || all.len() <= SHOWN_WHOLE || around.any(|it| it.share >= warm)
    };
    let indent = if with_cycles { 15 } else { 8 };
    let (mut source, mut after_shown) = (None, true);
    for (at, instruction) in all.iter().enumerate() {
        match (is_shown(at), after_shown) {
            (false, false) => {}
            (false, true) => page.line(paint(DIM, format!("{:indent$}⋮", ""))),
            (true, _) => {
                let own = Some((&instruction.file, instruction.line));
                if instruction.line.is_some()
                    && (std::mem::replace(&mut source, own) != own || !after_shown)
                {
                    source_line(page, instruction, indent);
                }
                row(page, instruction, with_cycles);
            }
        }
        after_shown = is_shown(at);
    }
}

fn source_line(page: &mut Page, instruction: &Instruction, indent: usize) {
    let place = clip(&place(&instruction.file, instruction.line), page.width / 2);
    let room = page
        .width
        .saturating_sub(indent + place.chars().count() + 2);
    let text = clip(instruction.source.as_deref().unwrap_or_default(), room);
    page.line(format!(
        "{:indent$}{}  {}",
        "",
        paint(ACCENT, place),
        paint(DIM, text)
    ));
}

fn row(page: &mut Page, instruction: &Instruction, with_cycles: bool) {
    let figure = |share: f64| {
        if share > 0.0 {
            percent(Some(share))
        } else {
            String::new()
        }
    };
    let mut figures = format!("{:>6}", figure(instruction.share));
    if with_cycles {
        figures += &format!(
            " {:>6}",
            figure(instruction.cycles_share.unwrap_or_default())
        );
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
