//! The model of a block, and the advice for a node.

use super::block::{Block, Library, first_word};
use crate::{
    catalog::{CauseRule, Expectation, Metric, Model, Occurs, Substitute},
    glob::Glob,
    record,
};

/// The tree and the other metrics of a block, as a model with this name and source.
pub fn model(block: &Block, name: &str, source: &str) -> Model {
    let setting = |name| block.formula(block.setting(name).unwrap_or_default());
    let mut metrics = Vec::new();
    add_children(block, &block.all("node"), None, &mut metrics);
    metrics.extend(
        block
            .all("metric")
            .into_iter()
            .filter_map(|(name, description)| other_metric(block, name, description)),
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
        substitutes: substitutes(block),
        causes: causes(block),
        whole_tree: block.setting("whole-tree").is_some(),
        notes: Vec::new(),
    }
}

/// Adds the nodes under `parent`, depth first. `parent` is a node's name in the block, and its
/// index in `metrics`.
fn add_children(
    block: &Block,
    nodes: &[(&str, &str)],
    parent: Option<(&str, usize)>,
    metrics: &mut Vec<Metric>,
) {
    for (path, value) in nodes {
        let (parent_key, key) = path
            .split_once(['/'])
            .map_or((None, *path), |(parent_key, key)| (Some(parent_key), key));
        if parent_key == parent.map(|(key, _)| key)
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
    let unit = fields.next()?;
    let usual_limit = fields.next()?;
    let description = fields.next()?;

    let name = block.get("rename", key).unwrap_or(key);
    let level = parent.map_or(1, |parent| parent.level + 1);
    let limit = block.get("over", key).unwrap_or(usual_limit);
    let threshold = match (block.get("threshold", key), parent) {
        (Some(threshold), _) => threshold.into(),
        (None, Some(parent)) => format!("{name} > {limit} & {}", parent.threshold),
        (None, None) => format!("{name} > {limit}"),
    };

    Some(Metric {
        name: name.into(),
        aliases: words(block, "aka", key)
            .chain([key])
            .filter(|alias| !alias.eq_ignore_ascii_case(name))
            .map(String::from)
            .collect(),
        level,
        parent: parent.map(|parent| parent.name.clone()),
        unit: unit.into(),
        formula,
        threshold,
        description: description.into(),
        groups: vec![format!("TopdownL{level}")],
        sample_events: sample_events(block, key),
        core_wide: unit == "slots" && block.setting("core-wide").is_some(),
        default_latency: false,
        latency_formula: None,
    })
}

/// What the built-in models say of a node of this name and unit, on any CPU.
pub fn builtin_description(name: &str, unit: &str) -> Option<&'static str> {
    super::EMBEDDED.lines().find_map(|line| {
        let mut fields = line.strip_prefix("node ")?.splitn(4, ' ');
        let own_name = fields.next()?.rsplit('/').next()?;
        let is_wanted = own_name.eq_ignore_ascii_case(name) && fields.next()? == unit;
        fields.last().filter(|_| is_wanted)
    })
}

/// The words of a line's value, of which a missing line has none.
fn words<'a>(block: &'a Block, keyword: &str, key: &str) -> impl Iterator<Item = &'a str> {
    block
        .get(keyword, key)
        .unwrap_or_default()
        .split_ascii_whitespace()
}

/// The events of a `sample` line, such as those that locate a node or a cause.
pub fn sample_events(block: &Block, key: &str) -> Vec<String> {
    words(block, "sample", key)
        .map(|name| block.text(name))
        .collect()
}

/// Reads each node's `causes` line, and for each name on it `LEAST_SHARE FORMULA`.
fn causes(block: &Block) -> Vec<CauseRule> {
    let mut causes = Vec::new();
    for (node, names) in block.all("causes") {
        for name in names.split(' ') {
            let (least_share, formula) = first_word(block.get("cause", name).unwrap_or_default());
            causes.push(CauseRule {
                name: name.into(),
                node: node.into(),
                least_share: least_share.parse().unwrap_or_default(),
                formula: block.formula(formula),
                sample_events: sample_events(block, name),
            });
        }
    }
    causes
}

/// A metric outside the tree.
fn other_metric(block: &Block, name: &str, description: &str) -> Option<Metric> {
    let formula = block.formula(block.get("formula", name)?);
    Some(Metric {
        name: name.into(),
        aliases: words(block, "aka", name).map(String::from).collect(),
        unit: block.get("unit", name).unwrap_or_default().into(),
        formula,
        description: description.into(),
        groups: words(block, "groups", name).map(String::from).collect(),
        ..Metric::default()
    })
}

/// Reads `FORMULA ; REASON`, from the `estimate` lines and then the `substitute` lines.
fn substitutes(block: &Block) -> Vec<Substitute> {
    let mut substitutes = Vec::new();
    for keyword in ["estimate", "substitute"] {
        for (event, value) in block.all(keyword) {
            if let Some((formula, reason)) = value.split_once(" ; ") {
                substitutes.push(Substitute {
                    event: event.into(),
                    formula: block.formula(formula),
                    per_thread: keyword == "estimate",
                    reason: block.text(reason),
                });
            }
        }
    }
    substitutes
}

/// Reads the `occurs` lines: `NAMES always|provoked|often [unless FORMULA]`.
pub fn expectations(block: &Block) -> Vec<Expectation> {
    let mut expectations = Vec::new();
    for (names, value) in block.all("occurs") {
        let (when, condition) = first_word(value);
        expectations.push(Expectation {
            names: names.split(',').flat_map(Glob::new).collect(),
            occurs: match when {
                "always" => Occurs::Always,
                "provoked" => Occurs::Provoked,
                _ => Occurs::Often,
            },
            unless: condition
                .strip_prefix("unless ")
                .map(|formula| block.formula(formula)),
        });
    }
    expectations
}

/// The advice for the last node of `path` that has any. `Parent/Name` goes before `Name`.
pub fn advice(library: &Library, path: &[String]) -> String {
    let block = library.block("advice");
    for (index, name) in path.iter().enumerate().rev() {
        let with_parent = path[index.saturating_sub(1)..=index].join("/");
        if let Some(advice) = advice_for(&block, &with_parent).or_else(|| advice_for(&block, name))
        {
            return advice.into();
        }
    }
    String::new()
}

fn advice_for<'a>(block: &'a Block, node: &str) -> Option<&'a str> {
    let (_, advice) = block
        .as_written("for")
        .find(|(names, _)| names.split('|').any(|name| name.eq_ignore_ascii_case(node)))?;
    Some(advice)
}
