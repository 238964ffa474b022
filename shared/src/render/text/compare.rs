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
/// After a large change, many functions differ, and the smaller ones are left to `-v`.
const MOST_CODE_ROWS: usize = 10;

pub fn show(page: &mut Page, changes: &[Change], view: View) {
    if changes.is_empty() {
        return;
    }

    let headings = [
        "Against the baseline",
        "old %",
        "new %",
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
        let mut listed = tree_rows(&outline(group, |change| &change.path), &wanted);
        let is_cut = group[0].kind.is_some() && !view.all_nodes && listed.len() > MOST_CODE_ROWS;
        if is_cut {
            listed.truncate(MOST_CODE_ROWS);
        }
        rows.extend(listed.iter().map(|shown| row(&shown.guide, shown.item)));
        if is_cut {
            let rest = group.len() - MOST_CODE_ROWS;
            rows.push(vec![paint(DIM, format!("-v shows {rest} more"))]);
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
        "A change is of the amount. ▲ or ▼: it is beyond noise, and not slight.",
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
        paint(DIM, change.remark()),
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
