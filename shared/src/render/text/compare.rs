//! A baseline and this run, side by side.

use super::{
    page::{ALERT, BOLD, DIM, GOOD, PLAIN, Page, clip, paint},
    tree::tree_rows,
};
use crate::{
    record::Change,
    render::{
        View,
        change::comparisons,
        number::{percent, quantity},
        outline::outline,
        words::without_generics,
    },
};

const LAYOUT: &str = "<  > >  > >  > < <";
/// What the figures leave of 80 columns for the name of a function or a wait.
const CODE_NAME_WIDTH: usize = 40;

pub fn show(page: &mut Page, changes: &[Change], view: View) {
    if changes.is_empty() {
        return;
    }

    let headings = [
        "Against the baseline",
        "before",
        "after",
        "before",
        "after",
        "change",
    ];
    let mut rows = vec![headings.map(|heading| paint(DIM, heading)).to_vec()];
    for (label, group) in comparisons(changes) {
        if rows.len() > 1 {
            rows.push(Vec::new());
        }
        if !label.is_empty() {
            rows.push(vec![paint(BOLD, label)]);
        }

        let wanted =
            |change: &Change| view.all_nodes || change.path.len() <= 2 || change.is_notable();
        for shown in tree_rows(&outline(group, |change| &change.path), &wanted) {
            rows.push(row(&shown.guide, shown.item));
        }
    }

    // Only nodes have shares, which the first two columns of figures hold.
    if !changes.iter().any(Change::is_node) {
        rows[0][1..3].fill(String::new());
    }

    page.gap();
    page.table(LAYOUT, &rows);
    page.line(paint(
        DIM,
        "A change is in the absolute amount; ▲ or ▼ if noise does not explain it.",
    ));
}

fn row(guide: &str, change: &Change) -> Vec<String> {
    let name = match change.kind {
        Some(_) => clip(&without_generics(&change.name), CODE_NAME_WIDTH),
        None => change.name.clone(),
    };
    let mut cells = vec![paint(DIM, guide) + &paint(PLAIN, name)];
    for share in [change.before, change.after] {
        cells.push(if change.is_node() {
            percent(share)
        } else {
            String::new()
        });
    }

    let (before, after) = change.amounts();
    for amount in [before, after] {
        cells.push(amount.map_or("-".into(), |amount| quantity(amount, &change.unit)));
    }

    let style = style(change);
    cells.extend([
        paint(style, change.difference()),
        paint(DIM, change.uncertainty()),
        paint(style, change.arrow()),
    ]);
    cells
}

fn style(change: &Change) -> anstyle::Style {
    if !change.significant {
        DIM
    } else if !change.is_cost() {
        BOLD
    } else if change.rose() {
        ALERT
    } else {
        GOOD
    }
}
