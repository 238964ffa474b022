//! Trees that fold, and their findings.

use super::width;
use crate::{
    record::{Node, Phase},
    render::{
        number::{percent, plus_minus, quantity},
        outline::{Subtree, outline},
        phase::PHASES_CAPTION,
        report::{Results, Scope, Tree},
        words::{hue, share_of, tree_label},
    },
};
use maud::{Markup, html};

/// More trees than this are folded to a bar each.
const FEW_TREES: usize = 2;

/// The findings of each tree or, where there are many trees, those of the busiest.
pub fn verdicts(results: &Results) -> Markup {
    let has_many = results.trees().count() > FEW_TREES;
    let shown: Vec<_> = if has_many {
        Vec::from_iter(results.busiest())
    } else {
        results.trees().collect()
    };

    html! {
        @for (scope, tree) in shown.into_iter().filter(|(_, tree)| !tree.findings.is_empty()) {
            @let label = tree_label(scope, tree, results.pmu_naming());
            div.card {
                @if !label.is_empty() { p.muted { @if has_many { "The busiest is " } (label) } }
                (findings(tree))
            }
        }
    }
}

fn findings(tree: &Tree) -> Markup {
    html! {
        @for (index, finding) in tree.findings.iter().enumerate() {
            @let (kind, text) = tree.headline(finding);
            @let advice = html! {
                @if let Some(cause) = finding.cause_in_words() { p { (cause) } }
                @if !finding.advice.is_empty() { p { (finding.advice) } }
            };
            @if index < tree.leaders().len() {
                p.headline { b { (kind) ": " } (text) }
                (advice)
            } @else {
                details.lesser { summary { (kind) ": " (text) } (advice) }
            }
        }
        @if !tree.phases.is_empty() {
            p.headline { b { (PHASES_CAPTION) } }
            @for phase in &tree.phases { (folded_phase(phase, tree)) }
        }
    }
}

/// A phase as one bar of its level 1, which unfolds to its advice and its nodes.
fn folded_phase(phase: &Phase, tree: &Tree) -> Markup {
    let roots = phase.nodes.iter().filter(|node| node.level == 1);
    html! {
        details.scope {
            summary {
                span.name { (phase.lead()) }
                (stacked_bar(roots.map(|node| (node.name.as_str(), node.value))))
                span { (phase.headline()) }
            }
            @if let Some(advice) = phase.own_advice(tree) { p { (advice) } }
            div.tree {
                @for node in &phase.nodes {
                    div.node.path[phase.path.contains(&node.name)] {
                        span.name style={ "--depth:" (node.level.saturating_sub(1)) } { (node.name) }
                        span.number { (percent(node.value)) }
                        span.muted { (plus_minus(node.error)) }
                    }
                }
            }
        }
    }
}

pub fn trees(results: &Results) -> Markup {
    let has_many = results.trees().count() > FEW_TREES;
    let trees = results
        .labelled_trees()
        .filter(|(.., tree)| !tree.nodes.is_empty());

    html! {
        @if has_many {
            @if let Some((_, first)) = results.trees().next() { (key_of(first)) }
            @for (label, scope, tree) in trees { (folded(&label, scope, tree)) }
        } @else {
            @for (label, scope, tree) in trees {
                @if !label.is_empty() { h3 { (label) } }
                (unfolded(scope, tree))
            }
        }
    }
}

/// A tree as one bar of its level 1, which unfolds to the whole tree.
fn folded(label: &str, scope: &Scope, tree: &Tree) -> Markup {
    html! {
        details.scope {
            summary {
                span.name { (label) }
                (stacked(tree))
                span.muted { @if let Some(finding) = tree.findings.first() { (finding.gist()) } }
            }
            (unfolded(scope, tree))
            (findings(tree))
        }
    }
}

fn key_of(tree: &Tree) -> Markup {
    let nodes = tree.with_ancestors();
    let roots = outline(&nodes, |node| &node.path);
    key(roots.iter().map(|root| root.item.name.as_str()))
}

/// Says which colour is which level-1 node.
pub fn key<'a>(names: impl Iterator<Item = &'a str>) -> Markup {
    html! {
        p.key {
            @for (position, name) in names.enumerate() {
                span class={ "hue" (hue(name, position)) } { (name) }
            }
        }
    }
}

fn stacked(tree: &Tree) -> Markup {
    let nodes = tree.with_ancestors();
    let roots = outline(&nodes, |node| &node.path);

    stacked_bar(roots.iter().map(|root| (&*root.item.name, root.item.value)))
}

/// One bar with a part for each node of level 1, given by its name and its value.
pub fn stacked_bar<'a>(nodes: impl Iterator<Item = (&'a str, Option<f64>)>) -> Markup {
    html! {
        span.bar.stacked {
            @for (position, (name, value)) in nodes.enumerate() {
                i class={ "hue" (hue(name, position)) }
                    style=(width(value.unwrap_or(0.0)))
                    title={ (name) " " (percent(value)) } {}
            }
        }
    }
}

fn unfolded(scope: &Scope, tree: &Tree) -> Markup {
    let nodes = tree.with_ancestors();
    let roots = outline(&nodes, |node| &node.path);

    html! {
        div.tree {
            @for (position, root) in roots.iter().enumerate() {
                @let name = root.item.path.first().unwrap_or(&root.item.name);
                div class={ "hue" (hue(name, position)) } { (subtree(root, tree, 0)) }
            }
        }
        p.muted { (scope.totals(&tree.pmu).join(" · ")) }
    }
}

fn subtree(root: &Subtree<Node>, tree: &Tree, depth: usize) -> Markup {
    let node = root.item;
    let children = &root.children;
    let on_path = tree.leads_through(&node.path);
    let quiet = depth > 0 && !node.over_threshold;
    let cells = cells(node, tree, depth);

    html! {
        @if children.is_empty() {
            div.node.path[on_path].muted[quiet] { (cells) }
        } @else {
            details open[on_path || node.over_threshold] {
                summary.node.path[on_path].muted[quiet] { (cells) }
                @for child in children { (subtree(child, tree, depth + 1)) }
            }
        }
    }
}

fn cells(node: &Node, tree: &Tree, depth: usize) -> Markup {
    html! {
        span.name style={ "--depth:" (depth) } { (node.name) }
        span.number { (percent(node.value)) }
        span.muted { (plus_minus(node.error)) }
        span.bar {
            @if let Some(value) = node.drawn_value() { (bar_with_error(value, node.error)) }
        }
        span.remarks {
            @if tree.is_bottleneck(node) { b.badge { "bottleneck" } " " }
            span.muted { (amount(node)) }
            @for mark in &node.marks { " " abbr title=(mark.meaning()) { (mark.name()) } }
        }
    }
}

/// A bar, and a line over its 95% interval if that is wide enough to see.
pub fn bar_with_error(value: f64, error: Option<f64>) -> Markup {
    html! {
        i style=(width(value)) {}
        @if let Some(error) = error.filter(|error| *error >= 0.5) {
            @let low = (value - error).clamp(0.0, 100.0);
            @let high = (value + error).min(100.0);
            u style=(format!("left:{low:.2}%;{}", width(high - low))) {}
        }
    }
}

fn amount(node: &Node) -> String {
    match (&node.reason, node.amount) {
        (Some(reason), _) => reason.clone(),
        (None, Some(amount)) if node.unit == "seconds" => quantity(amount, &node.unit),
        (None, Some(amount)) => format!("{} {}", quantity(amount, &node.unit), node.unit),
        (None, None) => format!("of {}", share_of(&node.unit)),
    }
}
