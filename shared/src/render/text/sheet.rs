//! Results as a table with a row for each scope: the compact form for intervals and for many CPUs.

use crate::record::Mark;
use crate::render::{
    number::{grouped, percent},
    report::{Results, Scope, Tree, on_several_pmus},
    words::abbreviation,
};
use rustc_hash::FxHashSet;

/// In the order of the columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Kind {
    Node,
    Ipc,
    /// A node whose parent is missing, which is no part of the shares of level 1.
    Orphan,
    Count,
    Value,
    Bottleneck,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Heading {
    pub kind: Kind,
    pub name: String,
}

pub(super) struct Entry<'a> {
    pub heading: Heading,
    pub text: String,
    /// Over its threshold.
    pub stands_out: bool,
    pub marks: &'a [Mark],
    pub reason: &'a Option<String>,
}

pub(super) struct Row<'a> {
    pub scope: &'a str,
    /// Empty unless rows differ by it.
    pub pmu: &'a str,
    pub entries: Vec<Entry<'a>>,
}

fn entry<'a>(kind: Kind, name: &str, unit: &str, text: String) -> Entry<'a> {
    let name = if unit.is_empty() {
        name.into()
    } else {
        format!("{name} ({unit})")
    };
    Entry {
        heading: Heading { kind, name },
        text,
        stands_out: false,
        marks: &[],
        reason: &None,
    }
}

/// Without `all_nodes`, a tree gives only its roots.
pub(super) fn rows(results: &Results, all_nodes: bool) -> Vec<Row<'_>> {
    let hybrid = results.is_hybrid();
    let mut rows = Vec::new();
    for scope in &results.scopes {
        let apart = pmus_apart(scope, hybrid);
        let first = rows.len();
        for (pmu, entry) in entries(scope, all_nodes) {
            let pmu = if apart.contains(pmu) { pmu } else { "" };
            match rows[first..]
                .iter_mut()
                .find(|row: &&mut Row| row.pmu == pmu)
            {
                Some(row) => row.entries.push(entry),
                None => rows.push(Row {
                    scope: &scope.name,
                    pmu,
                    entries: vec![entry],
                }),
            }
        }
    }
    rows
}

/// The PMUs that need a row of their own, because another has a result of the same name.
fn pmus_apart(scope: &Scope, hybrid: bool) -> FxHashSet<&str> {
    let with_trees = scope
        .trees
        .iter()
        .filter(|_| hybrid)
        .map(|tree| tree.pmu.as_str());
    on_several_pmus(scope.names())
        .into_iter()
        .map(|(_, pmu)| pmu)
        .chain(with_trees)
        .collect()
}

fn entries(scope: &Scope, all_nodes: bool) -> Vec<(&str, Entry<'_>)> {
    let mut entries: Vec<(&str, _)> = Vec::new();
    for tree in &scope.trees {
        let nodes = if all_nodes {
            tree.nodes.iter().collect()
        } else {
            tree.outline()
                .iter()
                .map(|root| root.item)
                .collect::<Vec<_>>()
        };
        for node in nodes {
            let plain = match node.level {
                level @ 2.. if !all_nodes => entry(
                    Kind::Orphan,
                    &node.name,
                    &format!("level {level}"),
                    percent(node.value),
                ),
                _ => entry(
                    Kind::Node,
                    abbreviation(&node.name),
                    "",
                    percent(node.value),
                ),
            };
            entries.push((
                &tree.pmu,
                Entry {
                    stands_out: node.over_threshold,
                    marks: &node.marks,
                    reason: &node.reason,
                    ..plain
                },
            ));
        }
        let ipc = scope
            .ipc(&tree.pmu, None)
            .map(|ipc| entry(Kind::Ipc, "IPC", "", format!("{ipc:.2}")));
        entries.extend(
            ipc.into_iter()
                .chain(last_word(tree))
                .map(|entry| (tree.pmu.as_str(), entry)),
        );
    }
    for count in scope.asked_counts() {
        let mut text = count.value.map_or("-".into(), grouped);
        if count.value.is_some() && count.coverage < 0.995 {
            text += &format!(" ({:.0}%)", count.coverage * 100.0);
        }
        entries.push((
            &count.origin.pmu,
            Entry {
                reason: &count.reason,
                ..entry(Kind::Count, &count.event, &count.unit, text)
            },
        ));
    }
    for value in &scope.values {
        let plain = entry(
            Kind::Value,
            &value.name,
            &value.unit,
            value.value.map_or("-".into(), grouped),
        );
        entries.push((
            &value.origin.pmu,
            Entry {
                marks: &value.marks,
                reason: &value.reason,
                ..plain
            },
        ));
    }
    entries
}

/// The verdict or, since an interval has none, the largest level-2 node that is over its threshold.
fn last_word(tree: &Tree) -> Option<Entry<'_>> {
    if let Some(finding) = tree.findings.first() {
        return Some(entry(Kind::Bottleneck, "bottleneck", "", finding.gist()));
    }
    let suspects = tree
        .nodes
        .iter()
        .filter(|node| node.over_threshold && !node.marks.contains(&Mark::Impossible));
    let deeper = suspects.filter(|node| node.level == 2);
    let node = deeper.reduce(|largest, node| {
        if node.value > largest.value {
            node
        } else {
            largest
        }
    })?;
    Some(entry(
        Kind::Bottleneck,
        "level 2",
        "",
        format!("{} {}", node.name, percent(node.value)),
    ))
}
