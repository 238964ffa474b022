//! Trees that fold.

use super::{glossary::Glossary, parts::Parts, phases, width};
use crate::{
    record::Node,
    render::{
        number::{percent, plus_minus, quantity},
        outline::{Subtree, outline},
        report::{Results, Scope, Tree},
        words::{hue, share_of},
    },
};
use maud::{Markup, html};

pub fn trees(results: &Results, glossary: &Glossary) -> Markup {
    if results.trees().all(|(_, tree)| tree.nodes.is_empty()) {
        return html! {};
    }

    html! {
        @if let Some(parts) = Parts::of(results) {
            (parts.rows(glossary))
        } @else {
            @for (label, scope, tree) in results.labelled_trees() {
                @if !label.is_empty() && !tree.nodes.is_empty() { h3 { (label) } }
                (unfolded(scope, tree, glossary))
            }
        }
    }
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

/// One bar of the nodes of level 1, from their names and values.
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

pub fn unfolded(scope: &Scope, tree: &Tree, glossary: &Glossary) -> Markup {
    let nodes = tree.with_ancestors();
    let roots = outline(&nodes, |node| &node.path);

    html! {
        div.tree {
            @for (position, root) in roots.iter().enumerate() {
                @let name = root.item.path.first().unwrap_or(&root.item.name);
                div class={ "hue" (hue(name, position)) } { (subtree(root, tree, 0, glossary)) }
            }
        }
        p.muted { (scope.totals(&tree.pmu).join(" · ")) }
        (phases::in_full(tree, glossary))
    }
}

fn subtree(root: &Subtree<Node>, tree: &Tree, depth: usize, glossary: &Glossary) -> Markup {
    let node = root.item;
    let children = &root.children;
    let on_path = tree.leads_through(&node.path);
    let quiet = depth > 0 && !node.over_threshold;
    let style = format!("--depth:{depth}");
    let cells = html! { (cells(node, tree)) (glossary.button(&tree.pmu, &node.name)) };

    html! {
        @if children.is_empty() {
            div.node.path[on_path].muted[quiet] style=(style) { (cells) }
        } @else {
            details open[on_path || node.over_threshold] {
                summary.node.path[on_path].muted[quiet] style=(style) { (cells) }
                @for child in children { (subtree(child, tree, depth + 1, glossary)) }
            }
        }
    }
}

/// The cells that a node has in any kind of tree. `drawn` is the length of its bar.
pub fn figures(name: &str, value: Option<f64>, error: Option<f64>, drawn: Option<f64>) -> Markup {
    html! {
        span.name { (name) }
        span.number { (percent(value)) }
        span.error.muted { (plus_minus(error)) }
        span.bar { @if let Some(drawn) = drawn { (bar_with_error(drawn, error)) } }
    }
}

fn cells(node: &Node, tree: &Tree) -> Markup {
    html! {
        (figures(&node.name, node.value, node.error, node.drawn_value()))
        span.remarks {
            @if tree.is_bottleneck(node) { b.badge { "bottleneck" } " " }
            span.muted { (amount(node)) }
            @for mark in &node.marks { " " abbr title=(mark.meaning()) { (mark.name()) } }
        }
    }
}

/// A bar, and a line over its 95% interval if that is wide enough to see.
fn bar_with_error(value: f64, error: Option<f64>) -> Markup {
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
