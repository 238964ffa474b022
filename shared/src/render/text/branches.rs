//! The tables of the lines that mispredict, and of the hot loops.

use super::page::{ACCENT, BOLD, DIM, PLAIN, Page, clip, paint};
use crate::{
    record::Branch,
    render::{
        View,
        branches::{BranchSummary, LINE_HEADINGS, LOOP_HEADINGS},
        words::without_generics,
    },
};

const MOST_LINES: usize = 10;
const MOST_LOOPS: usize = 5;
const SYMBOL_WIDTH: usize = 28;
const LEAST_TEXT_WIDTH: usize = 8;
/// Three figures, the function, the line and its text.
const LAYOUT: &str = " >  >  >  <  <  <";

pub fn show(page: &mut Page, branches: &[Branch], view: View) {
    let most = |usual| if view.all_nodes { usize::MAX } else { usual };

    for summary in BranchSummary::by_event(branches) {
        page.gap();
        let lead = format!("{}  ", paint(BOLD, summary.title()));
        page.paragraph(&lead, 2, DIM, &summary.facts());
        let lines = summary.lines.iter().take(most(MOST_LINES));
        let rows = lines.map(|line| (summary.figures(line), line.branch));
        table(page, LINE_HEADINGS, rows.collect());

        if !summary.loops.is_empty() {
            page.gap();
            page.line(paint(BOLD, "Hot loops"));
            let loops = summary.loops.iter().take(most(MOST_LOOPS));
            let rows = loops.map(|(branch, it)| (it.figures(), *branch));
            table(page, LOOP_HEADINGS, rows.collect());
        }
    }
}

/// Shows figures, each row with the place of its branch.
fn table(page: &mut Page, headings: [&str; 3], branches: Vec<([String; 3], &Branch)>) {
    let mut rows = vec![Vec::from(headings.map(|heading| paint(DIM, heading)))];
    for (figures, branch) in &branches {
        let symbol = without_generics(&branch.from.place.symbol);
        let mut row = figures.to_vec();
        row.push(paint(BOLD, clip(&symbol, SYMBOL_WIDTH)));
        row.push(paint(ACCENT, clip(&branch.from.position(), SYMBOL_WIDTH)));
        rows.push(row);
    }

    let room = page.room_beside(LAYOUT, &rows).saturating_sub(2);
    if room >= LEAST_TEXT_WIDTH {
        for (row, (_, branch)) in rows[1..].iter_mut().zip(&branches) {
            let text = branch.text.as_deref().unwrap_or_default();
            row.push(paint(PLAIN, clip(text, room)));
        }
    }
    page.table(LAYOUT, &rows);
}
