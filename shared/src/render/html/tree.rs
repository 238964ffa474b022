//! Trees that fold, and their findings.

use super::width;
use crate::{
    record::{Mark, Node},
    render::{
        number::{percent, plus_minus, quantity},
        outline::{Branch, outline},
        report::{Results, Scope, Tree},
        words::{hue, share_of},
    },
};
use maud::{Markup, html};

/// More trees than this are folded to a bar each.
const FEW_TREES: usize = 2;

pub fn verdicts(results: &Results) -> Markup {
    let many = results.trees().count() > FEW_TREES;
    let shown: Vec<_> = if many {
        results.busiest().into_iter().collect()
    } else {
        results.trees().collect()
    };
    html! {
        @for (scope, tree) in shown.into_iter().filter(|(_, tree)| !tree.findings.is_empty()) {
            @let label = Results::label(scope, tree, results.is_hybrid());
            div.card {
                @if !label.is_empty() { p.muted { @if many { "The busiest is " } (label) } }
                (findings(tree))
            }
        }
    }
}

fn findings(tree: &Tree) -> Markup {
    html! {
        @for (index, finding) in tree.findings.iter().enumerate() {
            @let (kind, text) = tree.headline(finding);
            @let advice = html! { @if !finding.advice.is_empty() { p { (finding.advice) } } };
            @if index < tree.leaders().len() {
                p.headline { b { (kind) ": " } (text) }
                (advice)
            } @else {
                details.lesser { summary { (kind) ": " (text) } (advice) }
            }
        }
    }
}

pub fn trees(results: &Results) -> Markup {
    let (hybrid, many) = (results.is_hybrid(), results.trees().count() > FEW_TREES);
    html! {
        @if let Some((_, first)) = results.trees().next().filter(|_| many) {
            (key(outline(&first.rooted(), |node| &node.path).iter().map(|root| root.item.name.as_str())))
        }
        @for (scope, tree) in results.trees().filter(|(_, tree)| !tree.nodes.is_empty()) {
            @let label = Results::label(scope, tree, hybrid);
            @if many {
                details.scope {
                    summary {
                        span.name { (label) }
                        (stacked(tree))
                        span.muted { @if let Some(finding) = tree.findings.first() { (finding.gist()) } }
                    }
                    (unfolded(scope, tree))
                    (findings(tree))
                }
            } @else {
                @if !label.is_empty() { h3 { (label) } }
                (unfolded(scope, tree))
            }
        }
    }
}

/// Says which colour is which level-1 node.
pub fn key<'a>(names: impl Iterator<Item = &'a str>) -> Markup {
    html! { p.key { @for (position, name) in names.enumerate() { span class={ "hue" (hue(name, position)) } { (name) } } } }
}

fn stacked(tree: &Tree) -> Markup {
    html! {
        span.bar.stacked {
            @for (position, Branch { item: node, .. }) in outline(&tree.rooted(), |node| &node.path).into_iter().enumerate() {
                i class={ "hue" (hue(&node.name, position)) } style=(width(node.value.unwrap_or(0.0)))
                    title={ (node.name) " " (percent(node.value)) } {}
            }
        }
    }
}

fn unfolded(scope: &Scope, tree: &Tree) -> Markup {
    html! {
        div.tree {
            @for (position, root) in outline(&tree.rooted(), |node| &node.path).iter().enumerate() {
                div class={ "hue" (hue(root.item.path.first().unwrap_or(&root.item.name), position)) } { (branch(root, tree, 0)) }
            }
        }
        p.muted { (scope.totals(&tree.pmu).join(" · ")) }
    }
}

fn branch(
    Branch {
        item: node,
        children,
    }: &Branch<Node>,
    tree: &Tree,
    depth: usize,
) -> Markup {
    let on_path = tree.leads_through(&node.path);
    let (cells, quiet) = (cells(node, tree, depth), depth > 0 && !node.over_threshold);
    html! {
        @if children.is_empty() {
            div.node.path[on_path].muted[quiet] { (cells) }
        } @else {
            details open[on_path || node.over_threshold] {
                summary.node.path[on_path].muted[quiet] { (cells) }
                @for child in children { (branch(child, tree, depth + 1)) }
            }
        }
    }
}

fn cells(node: &Node, tree: &Tree, depth: usize) -> Markup {
    let drawn = node
        .value
        .filter(|_| !node.marks.contains(&Mark::Impossible));
    html! {
        span.name style={ "--depth:" (depth) } { (node.name) }
        span.number { (percent(node.value)) }
        span.muted { (plus_minus(node.error)) }
        span.bar {
            @if let Some(value) = drawn { i style=(width(value)) {} }
            @if let Some((value, error)) = drawn.zip(node.error).filter(|(_, error)| *error >= 0.5) {
                @let (low, high) = ((value - error).clamp(0.0, 100.0), (value + error).min(100.0));
                u style=(format!("left:{low:.2}%;{}", width(high - low))) {}
            }
        }
        span.remarks {
            @if tree.is_bottleneck(node) { b.badge { "bottleneck" } " " }
            span.muted { (amount(node)) }
            @for (name, _, meaning) in node.marks.iter().map(|mark| mark.words()) { " " abbr title=(meaning) { (name) } }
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
