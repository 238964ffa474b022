//! The cells of the grid: results in a row for each scope, for intervals and for many CPUs.

use crate::record::{Count, Mark, Node, Value};
use crate::render::{
    View,
    number::{grouped, percent},
    report::{Results, Scope, Tree, on_several_pmus},
    words::abbreviation,
};
use rustc_hash::FxHashSet;

/// What a column holds. Columns stand in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum ColumnKind {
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
    pub kind: ColumnKind,
    pub name: String,
}

pub(super) struct Cell<'a> {
    pub heading: Heading,
    pub text: String,
    /// Whether the cell is that of a node over its threshold.
    pub stands_out: bool,
    pub marks: &'a [Mark],
    pub reason: &'a Option<String>,
}

pub(super) struct Row<'a> {
    pub scope: &'a str,
    /// The PMU, if rows differ by it, and else empty.
    pub pmu: &'a str,
    pub cells: Vec<Cell<'a>>,
}

impl<'a> Cell<'a> {
    fn new(kind: ColumnKind, name: &str, unit: &str, text: String) -> Self {
        let name = if unit.is_empty() {
            name.into()
        } else {
            format!("{name} ({unit})")
        };
        Self {
            heading: Heading { kind, name },
            text,
            stands_out: false,
            marks: &[],
            reason: &None,
        }
    }

    fn of_node(node: &'a Node, view: View) -> Self {
        let text = percent(node.value);
        let plain = if node.level >= 2 && !view.all_nodes {
            let level = format!("level {}", node.level);
            Self::new(ColumnKind::Orphan, &node.name, &level, text)
        } else {
            Self::new(ColumnKind::Node, abbreviation(&node.name), "", text)
        };
        Self {
            stands_out: node.over_threshold,
            marks: &node.marks,
            reason: &node.reason,
            ..plain
        }
    }

    fn of_count(count: &'a Count) -> Self {
        let mut text = count.value.map_or("-".into(), grouped);
        if count.value.is_some() && count.coverage < 0.995 {
            text += &format!(" ({:.0}%)", count.coverage * 100.0);
        }
        Self {
            reason: &count.reason,
            ..Self::new(ColumnKind::Count, &count.event, &count.unit, text)
        }
    }

    fn of_metric(metric: &'a Value) -> Self {
        let text = metric.value.map_or("-".into(), grouped);
        Self {
            marks: &metric.marks,
            reason: &metric.reason,
            ..Self::new(ColumnKind::Value, &metric.name, &metric.unit, text)
        }
    }

    /// The verdict or, since an interval has none, the largest level-2 node over its threshold.
    fn of_bottleneck(tree: &Tree) -> Option<Self> {
        if let Some(finding) = tree.findings.first() {
            return Some(Self::new(
                ColumnKind::Bottleneck,
                "bottleneck",
                "",
                finding.gist(),
            ));
        }

        let largest = tree.largest_notable(2)?;
        let text = format!("{} {}", largest.name, percent(largest.value));
        Some(Self::new(ColumnKind::Bottleneck, "level 2", "", text))
    }
}

/// Makes a row for each scope, and for each PMU that needs its own. In the usual view, a tree gives
/// only its roots.
pub(super) fn rows(results: &Results, view: View) -> Vec<Row<'_>> {
    let is_hybrid = results.is_hybrid();
    let mut rows: Vec<Row> = Vec::new();

    for scope in &results.scopes {
        // A PMU needs a row of its own where another has a result of the same name.
        let ambiguous = on_several_pmus(scope.names());
        let mut own_row: FxHashSet<_> = ambiguous.into_iter().map(|(_, pmu)| pmu).collect();
        if is_hybrid {
            own_row.extend(scope.trees.iter().map(|tree| tree.pmu.as_str()));
        }

        let first = rows.len();
        for (pmu, cell) in cells(scope, view) {
            let pmu = if own_row.contains(pmu) { pmu } else { "" };
            match rows[first..].iter_mut().find(|row| row.pmu == pmu) {
                Some(row) => row.cells.push(cell),
                None => rows.push(Row {
                    scope: &scope.name,
                    pmu,
                    cells: vec![cell],
                }),
            }
        }
    }
    rows
}

/// The cells of a scope, each with its PMU.
fn cells(scope: &Scope, view: View) -> Vec<(&str, Cell<'_>)> {
    let mut cells: Vec<(&str, _)> = Vec::new();

    for tree in &scope.trees {
        let nodes: Vec<_> = if view.all_nodes {
            tree.nodes.iter().collect()
        } else {
            tree.outline().iter().map(|root| root.item).collect()
        };
        for node in nodes {
            cells.push((&tree.pmu, Cell::of_node(node, view)));
        }

        if let Some(ipc) = scope.ipc(&tree.pmu, None) {
            let cell = Cell::new(ColumnKind::Ipc, "IPC", "", format!("{ipc:.2}"));
            cells.push((&tree.pmu, cell));
        }
        if let Some(cell) = Cell::of_bottleneck(tree) {
            cells.push((&tree.pmu, cell));
        }
    }

    for count in scope.asked_counts() {
        cells.push((&count.origin.pmu, Cell::of_count(count)));
    }
    for metric in &scope.values {
        cells.push((&metric.origin.pmu, Cell::of_metric(metric)));
    }
    cells
}
