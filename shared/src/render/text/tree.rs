//! The top-down tree, and what was found in it.

use super::page::{ALERT, BOLD, CAUTION, DIM, GLUE, PLAIN, Page, bar, paint};
use crate::{
    record::{Mark, Node, Verdict},
    render::{
        View,
        number::{percent, plus_minus},
        outline::{Branch, outline},
        report::Tree,
        words::{hue, share_of},
    },
};
use anstyle::{AnsiColor, Style};
use std::collections::BTreeSet;

const HUES: [AnsiColor; 5] = [
    AnsiColor::Magenta,
    AnsiColor::Yellow,
    AnsiColor::Blue,
    AnsiColor::Green,
    AnsiColor::Cyan,
];
const LAYOUT: &str = "<  > < <  <";
const POINTER: &str = "◀ bottleneck";
const MAX_REASONS: usize = 8;
const MAX_LESSER_FINDINGS: usize = 3;

/// What the signs on a page mean, gathered so that each is said once.
#[derive(Default)]
pub struct Legend {
    marks: BTreeSet<Mark>,
    reasons: Vec<String>,
    hidden: usize,
}

impl Legend {
    /// The signs to put beside a value.
    pub fn signs(&mut self, marks: &[Mark], reason: &Option<String>) -> String {
        self.marks.extend(marks);
        let footnote = reason.as_ref().and_then(|reason| {
            if self.reasons.len() < MAX_REASONS && !self.reasons.contains(reason) {
                self.reasons.push(reason.clone());
            }
            Some(format!(
                "[{}]",
                self.reasons.iter().position(|known| known == reason)? + 1
            ))
        });
        paint(
            CAUTION,
            marks.iter().map(|mark| mark.words().1).collect::<String>()
                + &footnote.unwrap_or_default(),
        )
    }

    pub fn show(&self, page: &mut Page) {
        page.gap();
        for (_, sign, meaning) in self.marks.iter().map(|mark| mark.words()) {
            page.paragraph(&paint(CAUTION, format!("{sign} ")), 2, DIM, meaning);
        }
        for (index, reason) in self.reasons.iter().enumerate() {
            page.paragraph(&paint(CAUTION, format!("[{}] ", index + 1)), 4, DIM, reason);
        }
        if self.hidden > 0 {
            page.line(paint(
                DIM,
                format!("-v shows {} more of the nodes.", self.hidden),
            ));
        }
    }
}

/// An item of an outline, with the lines that lead to it.
pub struct Twig<'a, T> {
    pub item: &'a T,
    pub guide: String,
    /// The position of its root.
    pub root: usize,
}

/// The roots, the wanted items and their ancestors, in reading order.
pub fn twigs<'a, T>(roots: &[Branch<'a, T>], wanted: &impl Fn(&T) -> bool) -> Vec<Twig<'a, T>> {
    fn shows<T>(branch: &Branch<T>, wanted: &impl Fn(&T) -> bool) -> bool {
        wanted(branch.item) || branch.children.iter().any(|child| shows(child, wanted))
    }
    let mut twigs = Vec::new();
    for (root, branch) in roots.iter().enumerate() {
        let mut pending = vec![(branch, String::new(), String::new())];
        while let Some((branch, guide, indent)) = pending.pop() {
            twigs.push(Twig {
                item: branch.item,
                guide,
                root,
            });
            for (from_end, child) in branch
                .children
                .iter()
                .rev()
                .filter(|child| shows(child, wanted))
                .enumerate()
            {
                let (guide, below) = if from_end == 0 {
                    ("└─ ", "   ")
                } else {
                    ("├─ ", "│  ")
                };
                pending.push((child, [&indent, guide].concat(), [&indent, below].concat()));
            }
        }
    }
    twigs
}

pub fn show(page: &mut Page, label: &str, tree: &Tree, view: View, legend: &mut Legend) {
    let under_path = |node: &Node| {
        node.path
            .split_last()
            .is_some_and(|(_, parent)| tree.leads_through(parent))
    };
    let (nodes, tops) = (tree.rooted(), tree.outline());
    let tops: BTreeSet<_> = tops.iter().map(|top| &top.item.path).collect();
    let wanted = |node: &Node| {
        view.all_nodes
            || node.level <= 2
            || node.over_threshold
            || under_path(node)
            || tops.contains(&node.path)
    };
    let twigs = twigs(&outline(&nodes, |node| &node.path), &wanted);
    let Some(unit) = twigs.first().map(|twig| &twig.item.unit) else {
        return;
    };
    legend.hidden += nodes.len() - twigs.len();

    let mut rows: Vec<_> = twigs
        .iter()
        .map(|twig| figures(twig, tree, unit, legend))
        .collect();
    let room = page.room_beside(LAYOUT, &rows).saturating_sub(2);
    let bar_width = room
        .saturating_sub(POINTER.chars().count() + 1)
        .clamp(6, 30);
    for (
        row,
        Twig {
            item: node, root, ..
        },
    ) in rows.iter_mut().zip(&twigs)
    {
        let colour = HUES[hue(node.path.first().unwrap_or(&node.name), *root)].on_default();
        let colour = if node.level == 1 || node.over_threshold {
            colour
        } else {
            colour.dimmed()
        };
        let length = node
            .value
            .filter(|_| !node.marks.contains(&Mark::Impossible))
            .unwrap_or(0.0);
        let bar = bar(length, bar_width);
        let fits = bar.chars().count() + POINTER.chars().count() < room;
        let pointer = if !tree.is_bottleneck(node) {
            ""
        } else if fits {
            POINTER
        } else {
            "◀"
        };
        row.push(format!("{} {}", paint(colour, bar), paint(ALERT, pointer)));
    }
    let lead = if label.is_empty() {
        "Share"
    } else {
        " · share"
    };
    let caption = if unit.is_empty() {
        String::new()
    } else {
        format!("{lead} of {}", share_of(unit))
    };
    page.line(paint(BOLD, label) + &paint(DIM, caption));
    page.table(LAYOUT, &rows);
}

/// A node's name, value, error and remarks.
fn figures(twig: &Twig<Node>, tree: &Tree, tree_unit: &str, legend: &mut Legend) -> Vec<String> {
    let node = twig.item;
    let style = match node {
        _ if tree.leads_through(&node.path) => BOLD,
        _ if node.level == 1 || node.over_threshold => PLAIN,
        _ => DIM,
    };
    let unit = if node.unit == tree_unit || node.value.is_none() {
        ""
    } else {
        share_of(&node.unit)
    };
    let remarks = [legend.signs(&node.marks, &node.reason), paint(DIM, unit)];
    vec![
        paint(DIM, &twig.guide) + &paint(style, &node.name),
        paint(style, percent(node.value)),
        paint(DIM, plus_minus(node.error)),
        remarks.join(" ").trim().into(),
    ]
}

pub fn findings(page: &mut Page, tree: &Tree) {
    let leaders = tree.leaders().len();
    for (index, finding) in tree
        .findings
        .iter()
        .take(leaders + MAX_LESSER_FINDINGS)
        .enumerate()
    {
        let (kind, text) = tree.headline(finding);
        let (lead, style): (Style, _) = match finding.verdict {
            _ if index >= leaders => (PLAIN, PLAIN),
            Verdict::TooLittleData => (CAUTION, PLAIN),
            _ if finding.path.is_empty() => (BOLD, PLAIN),
            _ => (ALERT, BOLD),
        };
        page.paragraph(
            &paint(lead, format!("{kind}: ")),
            2,
            style,
            &text.replace("% of ", &format!("%{GLUE}of{GLUE}")),
        );
        if index < leaders && !finding.advice.is_empty() {
            page.paragraph("  ", 2, PLAIN, &finding.advice);
        }
    }
}
