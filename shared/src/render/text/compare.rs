//! A baseline and this run, side by side.

use super::{
    page::{ALERT, BOLD, DIM, GOOD, PLAIN, Page, paint},
    tree::twigs,
};
use crate::{
    record::Change,
    render::{
        View,
        change::comparisons,
        number::{percent, quantity},
        outline::outline,
    },
};

const LAYOUT: &str = "<  > >  > >  > < <";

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
        rows.extend((rows.len() > 1).then(Vec::new));
        rows.extend((!label.is_empty()).then(|| vec![paint(BOLD, label)]));
        let wanted =
            |change: &Change| view.all_nodes || change.path.len() <= 2 || change.is_notable();
        rows.extend(
            twigs(&outline(group, |change| &change.path), &wanted)
                .iter()
                .map(|twig| row(&twig.guide, twig.item)),
        );
    }
    if changes.iter().all(|change| change.path.is_empty()) {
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
    let share = |value| {
        if change.path.is_empty() {
            String::new()
        } else {
            percent(value)
        }
    };
    let amount =
        |value: Option<f64>| value.map_or("-".into(), |value| quantity(value, &change.unit));
    let (before, after) = change.amounts();
    let style = match (change.significant, change.is_cost(), change.rose()) {
        (false, ..) => DIM,
        (true, false, _) => BOLD,
        (true, true, true) => ALERT,
        (true, true, false) => GOOD,
    };
    vec![
        paint(DIM, guide) + &paint(PLAIN, &change.name),
        share(change.before),
        share(change.after),
        amount(before),
        amount(after),
        paint(style, change.difference()),
        paint(DIM, change.uncertainty()),
        paint(style, change.arrow()),
    ]
}
