//! The top-down tree.

use super::{
    legend::{Legend, about},
    page::{ALERT, BOLD, DIM, PLAIN, Page, bar, paint},
};
use crate::{
    record::Node,
    render::{
        View,
        number::{percent, plus_minus},
        outline::{Subtree, outline},
        report::Tree,
        words::{hue, share_of},
    },
};
use anstyle::AnsiColor;
use std::collections::BTreeSet;

pub const HUES: [AnsiColor; 5] = [
    AnsiColor::Magenta,
    AnsiColor::Yellow,
    AnsiColor::Blue,
    AnsiColor::Green,
    AnsiColor::Cyan,
];
const LAYOUT: &str = "<  > < <  <";
const POINTER: &str = "◀ bottleneck";

/// An item of an outline, as one row of a drawing.
pub struct TreeRow<'a, T> {
    pub item: &'a T,
    /// The lines that lead to the item, such as `│  └─ `.
    pub guide: String,
    /// The position of the item's root among the roots.
    pub root: usize,
}

/// The rows of the roots, the wanted items and their ancestors, in reading order.
pub fn tree_rows<'a, T>(
    roots: &[Subtree<'a, T>],
    wanted: &impl Fn(&T) -> bool,
) -> Vec<TreeRow<'a, T>> {
    let mut rows = Vec::new();
    for (root, subtree) in roots.iter().enumerate() {
        let mut pending = vec![(subtree, String::new(), String::new())];
        while let Some((subtree, guide, indent)) = pending.pop() {
            rows.push(TreeRow {
                item: subtree.item,
                guide,
                root,
            });

            // The last child is pushed first, so that it is drawn last.
            let children = subtree
                .children
                .iter()
                .filter(|child| holds_any(child, wanted));
            for (from_end, child) in children.rev().enumerate() {
                let (guide, below) = if from_end == 0 {
                    ("└─ ", "   ")
                } else {
                    ("├─ ", "│  ")
                };
                pending.push((child, [&indent, guide].concat(), [&indent, below].concat()));
            }
        }
    }
    rows
}

fn holds_any<T>(subtree: &Subtree<T>, wanted: &impl Fn(&T) -> bool) -> bool {
    wanted(subtree.item)
        || subtree
            .children
            .iter()
            .any(|child| holds_any(child, wanted))
}

pub fn show(page: &mut Page, label: &str, tree: &Tree, view: View, legend: &mut Legend) {
    let nodes = tree.with_ancestors();
    let measured_roots: BTreeSet<_> = tree.outline().iter().map(|root| &root.item.path).collect();
    let rows = tree_rows(&outline(&nodes, |node| &node.path), &|node| {
        view.all_nodes || is_of_interest(node, tree) || measured_roots.contains(&node.path)
    });
    let Some(unit) = rows.first().map(|row| &row.item.unit) else {
        return;
    };
    legend.hidden_nodes += nodes.len() - rows.len();
    legend.has_overlap |= rows.iter().any(|row| exceeds_parent(row.item, &nodes));

    let mut table: Vec<_> = rows
        .iter()
        .map(|row| figures(row, tree, unit, legend))
        .collect();
    let room = page.room_beside(LAYOUT, &table).saturating_sub(2);
    for (cells, row) in table.iter_mut().zip(&rows) {
        cells.push(bar_and_pointer(row, tree, room));
    }

    page.line(caption(label, unit));
    page.table(LAYOUT, &table);
}

/// Whether the usual view shows a node: it is of level 1 or 2, over its threshold, or a child of a
/// node on the way to the bottleneck.
fn is_of_interest(node: &Node, tree: &Tree) -> bool {
    let parent = node.path.split_last().map(|(_, parent)| parent);
    node.level <= 2 || node.over_threshold || parent.is_some_and(|path| tree.leads_through(path))
}

/// Whether a node is plainly larger than its parent, as stalls that overlap make it.
fn exceeds_parent(node: &Node, nodes: &[Node]) -> bool {
    let parent_path = &node.path[..node.path.len().saturating_sub(1)];
    let parent = nodes.iter().find(|other| other.path == parent_path);
    let values = parent.and_then(|parent| node.drawn_value().zip(parent.value));
    values.is_some_and(|(own, parents)| own > parents + 1.0)
}

fn caption(label: &str, unit: &str) -> String {
    let mut caption = paint(BOLD, label);
    if !unit.is_empty() {
        let lead = if label.is_empty() {
            "Share"
        } else {
            " · share"
        };
        caption += &paint(DIM, format!("{lead} of {}", share_of(unit)));
    }
    caption
}

/// A node's bar, and the pointer if it is the bottleneck, for `room` columns.
fn bar_and_pointer(row: &TreeRow<Node>, tree: &Tree, room: usize) -> String {
    let node = row.item;
    let root_name = node.path.first().unwrap_or(&node.name);
    let mut colour = HUES[hue(root_name, row.root)].on_default();
    if node.level != 1 && !node.over_threshold {
        colour = colour.dimmed();
    }

    let pointer_width = POINTER.chars().count();
    let full_width = room.saturating_sub(pointer_width + 1).clamp(6, 30);
    let bar = bar(node.drawn_value().unwrap_or(0.0), full_width);

    let pointer = if !tree.is_bottleneck(node) {
        ""
    } else if bar.chars().count() + pointer_width < room {
        POINTER
    } else {
        "◀"
    };
    format!("{} {}", paint(colour, bar), paint(ALERT, pointer))
}

/// A node's name, value, error and remarks.
fn figures(row: &TreeRow<Node>, tree: &Tree, tree_unit: &str, legend: &mut Legend) -> Vec<String> {
    let node = row.item;
    let style = if tree.leads_through(&node.path) {
        BOLD
    } else if node.level == 1 || node.over_threshold {
        PLAIN
    } else {
        DIM
    };

    let unit = if node.unit == tree_unit || node.value.is_none() {
        ""
    } else {
        share_of(&node.unit)
    };
    let remarks = [legend.remarks(&node.marks, &node.reason), paint(DIM, unit)];

    vec![
        paint(DIM, &row.guide) + &paint(style, &node.name),
        paint(style, about(&node.marks, percent(node.value))),
        paint(DIM, plus_minus(node.error)),
        remarks.join(" ").trim().into(),
    ]
}
