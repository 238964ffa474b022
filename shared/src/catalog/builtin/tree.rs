//! The model of a block, and the advice for a node.

use super::block::{Block, Library};
use crate::{
    catalog::{Metric, Model, Substitute},
    record,
};

pub fn model(block: &Block, name: &str, source: &str) -> Model {
    let setting = |name| block.formula(block.setting(name).unwrap_or_default());
    let mut metrics = Vec::new();
    add_children(block, &block.all("node"), None, &mut metrics);
    metrics.extend(
        block
            .all("metric")
            .into_iter()
            .filter_map(|(name, description)| other(block, name, description)),
    );
    Model {
        about: record::Model {
            name: name.into(),
            source: source.into(),
            version: env!("CARGO_PKG_VERSION").into(),
        },
        metrics,
        cycles: setting("cycles"),
        instructions: setting("instructions"),
        slots: setting("slots"),
        substitutes: substitutes(block, "estimate", true)
            .chain(substitutes(block, "substitute", false))
            .collect(),
        whole_tree: block.setting("whole-tree").is_some(),
        notes: Vec::new(),
    }
}

/// `parent` is a node's name in the block, and its place in `metrics`.
fn add_children(
    block: &Block,
    nodes: &[(&str, &str)],
    parent: Option<(&str, usize)>,
    metrics: &mut Vec<Metric>,
) {
    for (path, value) in nodes {
        let (above, key) = path
            .split_once(['/'])
            .map_or((None, *path), |(above, key)| (Some(above), key));
        if above == parent.map(|(key, _)| key)
            && let Some(metric) = node(block, key, value, parent.map(|(_, at)| &metrics[at]))
        {
            metrics.push(metric);
            add_children(block, nodes, Some((key, metrics.len() - 1)), metrics);
        }
    }
}

/// Reads `UNIT THRESHOLD DESCRIPTION`, and the other lines about the node.
fn node(block: &Block, key: &str, value: &str, parent: Option<&Metric>) -> Option<Metric> {
    let formula = block.formula(block.get("formula", key)?);
    let mut fields = value.splitn(3, ' ');
    let (unit, over, description) = (fields.next()?, fields.next()?, fields.next()?);
    let name = block.get("rename", key).unwrap_or(key);
    let over = format!("{name} > {}", block.get("over", key).unwrap_or(over));
    let with_parent = || {
        parent.map_or_else(
            || over.clone(),
            |parent| format!("{over} & {}", parent.threshold),
        )
    };
    let aliases = block
        .get("aka", key)
        .into_iter()
        .flat_map(|names| names.split(' '))
        .chain([key]);
    let samples = block
        .get("sample", key)
        .into_iter()
        .flat_map(|names| names.split(' '));
    Some(Metric {
        name: name.into(),
        aliases: aliases
            .filter(|alias| !alias.eq_ignore_ascii_case(name))
            .map(String::from)
            .collect(),
        level: parent.map_or(1, |parent| parent.level + 1),
        parent: parent.map(|parent| parent.name.clone()),
        unit: unit.into(),
        formula,
        threshold: block
            .get("threshold", key)
            .map_or_else(with_parent, String::from),
        description: description.into(),
        groups: vec![format!(
            "TopdownL{}",
            parent.map_or(1, |parent| parent.level + 1)
        )],
        sample_events: samples.map(|name| block.text(name)).collect(),
        core_wide: unit == "slots" && block.setting("core-wide").is_some(),
        default_latency: false,
    })
}

/// A metric outside the tree.
fn other(block: &Block, name: &str, description: &str) -> Option<Metric> {
    let formula = block.formula(block.get("formula", name)?);
    Some(Metric {
        name: name.into(),
        formula,
        description: description.into(),
        ..Metric::default()
    })
}

/// Reads `FORMULA ; REASON`.
fn substitutes(block: &Block, keyword: &str, per_thread: bool) -> impl Iterator<Item = Substitute> {
    block
        .all(keyword)
        .into_iter()
        .filter_map(move |(event, value)| {
            let (formula, reason) = value.split_once(" ; ")?;
            Some(Substitute {
                event: event.into(),
                formula: block.formula(formula),
                per_thread,
                reason: block.text(reason),
            })
        })
}

/// That of the last node of `path` that has any. `Parent/Name` goes before `Name`.
pub fn advice(library: &Library, path: &[String]) -> String {
    let block = library.block("advice");
    let about = |key: &str| {
        block
            .as_written("for")
            .find(|(names, _)| names.split('|').any(|name| name.eq_ignore_ascii_case(key)))
    };
    let line = (0..path.len()).rev().find_map(|at| {
        about(&path[at.saturating_sub(1)..=at].join("/")).or_else(|| about(&path[at]))
    });
    line.map(|(_, advice)| advice.to_string())
        .unwrap_or_default()
}
