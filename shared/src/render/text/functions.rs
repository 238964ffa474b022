//! The table of the hot functions, each with its level 1 as a stacked bar, and its bottleneck.

use super::{
    page::{BOLD, DIM, PLAIN, Page, clip, paint},
    tree::HUES,
};
use crate::{
    record::{Function, SampledNode, SampledTree, Verdict},
    render::{
        View,
        functions::FunctionTrees,
        number::{percent, plus_minus},
        words::{abbreviation, hue, without_generics},
    },
};

const MOST_ROWS: usize = 8;
/// A function with a smaller percent of the cycles is left to `-v`.
const LEAST_SHARE: f64 = 2.0;
const BAR_WIDTH: usize = 16;
/// Each hue has a pattern too, for a screen without colour.
const PATTERNS: [&str; 5] = ["▒", "▓", "█", "░", "·"];
/// The share, the name, the bar, and the bottleneck with its value and error.
const LAYOUT: &str = " >  <  <  < > <";
const LEAST_NAME_WIDTH: usize = 16;

pub fn show(page: &mut Page, all: &[FunctionTrees], view: View) {
    for trees in all {
        let hot = trees.functions.iter().take(MOST_ROWS);
        let shown = if view.all_nodes {
            trees.functions.len()
        } else {
            hot.take_while(|it| it.share >= LEAST_SHARE).count()
        };

        let mut title = "Trees by function".to_owned();
        if all.len() > 1 {
            title += &format!(" on {}", trees.pmu);
        }
        page.gap();
        page.line(format!("{}  {}", paint(BOLD, title), key(trees)));

        let functions = &trees.functions[..shown];
        page.table(LAYOUT, &rows(page, functions, view));
        page.facts(&trees.rest_facts(shown));
    }
}

/// Says which pattern is which node.
fn key(trees: &FunctionTrees) -> String {
    let names = trees.top_names().enumerate();
    let entries = names.map(|(position, name)| {
        format!(
            "{} {}",
            segment(name, position, 1),
            paint(DIM, abbreviation(name))
        )
    });
    Vec::from_iter(entries).join("  ")
}

fn rows(page: &Page, functions: &[Function], view: View) -> Vec<Vec<String>> {
    let mut rows: Vec<_> = functions.iter().map(unnamed_row).collect();
    let room = page.room_beside(LAYOUT, &rows).saturating_sub(2);
    for (row, function) in rows.iter_mut().zip(functions) {
        let name = without_generics(&function.symbol);
        row[1] = paint(BOLD, clip(&name, room.max(LEAST_NAME_WIDTH)));
    }
    if !view.all_nodes {
        return rows;
    }

    let mut with_nodes = Vec::new();
    for (row, function) in rows.into_iter().zip(functions) {
        with_nodes.push(row);
        if function.tree.verdict != Verdict::TooLittleData {
            with_nodes.extend(function.tree.nodes.iter().map(node_row));
        }
    }
    with_nodes
}

fn unnamed_row(function: &Function) -> Vec<String> {
    let tree = &function.tree;
    let mut row = vec![percent(Some(function.share)), String::new()];
    if tree.verdict == Verdict::TooLittleData {
        row.extend([String::new(), paint(DIM, tree.gist())]);
    } else {
        row.extend([stacked_bar(tree), paint(PLAIN, tree.gist())]);
    }

    if let Some(node) = tree.bottleneck() {
        row.extend([percent(node.value), paint(DIM, plus_minus(node.error))]);
    }
    row
}

fn node_row(node: &SampledNode) -> Vec<String> {
    let indent = if node.level > 1 { "  " } else { "" };
    let mut row = vec![String::new(); 3];
    let cells = [
        format!("{indent}{}", node.name),
        percent(node.value),
        plus_minus(node.error),
    ];
    row.extend(cells.map(|cell| paint(DIM, cell)));
    row
}

/// Level 1 in one bar. Each part ends at the column nearest to the sum so far, so that rounding
/// does not add up.
fn stacked_bar(tree: &SampledTree) -> String {
    let mut bar = String::new();
    let mut sum = 0.0;
    let mut columns = 0;
    for (position, node) in tree.top().enumerate() {
        sum += node.value.unwrap_or(0.0).max(0.0);
        let end = (sum.min(100.0) / 100.0 * BAR_WIDTH as f64).round() as usize;
        bar += &segment(&node.name, position, end.saturating_sub(columns));
        columns = end;
    }
    bar
}

fn segment(name: &str, position: usize, columns: usize) -> String {
    let hue = hue(name, position);
    paint(HUES[hue].on_default(), PATTERNS[hue].repeat(columns))
}
