//! The hot functions, each as a bar of its level 1 that unfolds to its tree.

use super::tree::{bar_with_error, key, stacked_bar};
use crate::{
    record::{Function, SampledTree, Verdict},
    render::{
        functions::FunctionTrees,
        number::{percent, plus_minus},
        words::{file_name, hue, samples},
    },
};
use maud::{Markup, html};

const MOST_ROWS: usize = 30;

pub fn tables(all: &[FunctionTrees]) -> Markup {
    html! {
        @for trees in all {
            @let shown = trees.functions.len().min(MOST_ROWS);
            @if all.len() > 1 { h3 { (trees.pmu) } }
            (key(trees.top_names()))
            @for function in &trees.functions[..shown] { (folded(function)) }
            p.muted { (trees.rest_facts(shown).join(" · ")) }
        }
    }
}

fn folded(function: &Function) -> Markup {
    let tree = &function.tree;
    let has_verdict = tree.verdict != Verdict::TooLittleData;
    let top = tree.top().filter(|_| has_verdict);

    html! {
        details.scope {
            summary {
                span.name { (percent(Some(function.share))) " " code { (function.symbol) } }
                (stacked_bar(top.map(|node| (node.name.as_str(), node.value))))
                span.muted {
                    (tree.gist())
                    @if let Some(node) = tree.bottleneck() {
                        " " (percent(node.value)) " " (plus_minus(node.error))
                    }
                }
            }
            (nodes(tree))
            p.muted { (file_name(&function.module)) " · " (samples(tree.samples)) }
        }
    }
}

pub fn nodes(tree: &SampledTree) -> Markup {
    let branches = tree.nodes.chunk_by(|_, next| next.level > 1);

    html! {
        @for (position, branch) in branches.enumerate() {
            div class={ "hue" (hue(&branch[0].name, position)) } {
                @for node in branch {
                    div.node.path[tree.path.contains(&node.name)] {
                        span.name style={ "--depth:" (node.level.saturating_sub(1)) } { (node.name) }
                        span.number { (percent(node.value)) }
                        span.muted { (plus_minus(node.error)) }
                        span.bar {
                            @if let Some(value) = node.value { (bar_with_error(value, node.error)) }
                        }
                        span.remarks.muted { @if let Some(reason) = &node.reason { (reason) } }
                    }
                }
            }
        }
    }
}
