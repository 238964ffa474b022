//! The few levels of a tree that a function, a region or a phase has.

use super::{
    glossary::Glossary,
    tree::{figures, stacked_bar},
};
use crate::{
    record::{SampledTree, Verdict},
    render::{
        number::{percent, plus_minus},
        words::hue,
    },
};
use maud::{Markup, html};

/// One bar of level 1. It is empty where that would be mostly noise.
pub fn level_1(tree: &SampledTree) -> Markup {
    let top = tree
        .top()
        .filter(|_| tree.verdict != Verdict::TooLittleData);
    stacked_bar(top.map(|node| (node.name.as_str(), node.value)))
}

/// The bottleneck, with its value.
pub fn gist(tree: &SampledTree) -> Markup {
    html! {
        span.muted[tree.path.is_empty()] { (tree.gist()) }
        @if let Some(node) = tree.bottleneck() {
            " " (percent(node.value)) " " small.muted { (plus_minus(node.error)) }
        }
    }
}

/// A row for each node.
pub fn nodes(tree: &SampledTree, pmu: &str, glossary: &Glossary) -> Markup {
    let branches = tree.nodes.chunk_by(|_, next| next.level > 1);

    html! {
        @for (position, branch) in branches.enumerate() {
            div class={ "hue" (hue(&branch[0].name, position)) } {
                @for node in branch {
                    @let depth = node.level.saturating_sub(1);
                    div.node.path[tree.path.contains(&node.name)] style={ "--depth:" (depth) } {
                        (figures(&node.name, node.value, node.error, node.value))
                        span.remarks.muted { @if let Some(reason) = &node.reason { (reason) } }
                        (glossary.button(pmu, &node.name))
                    }
                }
            }
        }
    }
}
