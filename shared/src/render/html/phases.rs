//! The phases of a run whose bottleneck changes.

use super::{
    glossary::Glossary,
    prose,
    rows::{self, Row},
    small_tree,
    tree::key,
};
use crate::{
    record::{Phase, SampledNode, SampledTree},
    render::{number::percent, phase::PHASES_CAPTION, report::Tree},
};
use maud::{Markup, html};

/// A line for each phase, for the top card.
pub fn in_brief(tree: &Tree) -> Markup {
    html! {
        @if !tree.phases.is_empty() {
            p { b { (PHASES_CAPTION) ":" } }
            dl { @for phase in &tree.phases { dt { (phase.lead()) } dd { (phase.headline()) } } }
        }
    }
}

/// A row for each phase, which unfolds to its nodes and its advice.
pub fn in_full(tree: &Tree, glossary: &Glossary) -> Markup {
    let Some(first) = tree.phases.first() else {
        return html! {};
    };
    let rows = html! { @for phase in &tree.phases { (row(phase, glossary)) } };

    html! {
        h3 { "Phases" }
        (key(as_tree(first).top().map(|node| node.name.as_str())))
        (rows::ordered(["Bottleneck", "Time", "Level 1", ""], rows))
    }
}

fn row(phase: &Phase, glossary: &Glossary) -> Markup {
    let tree = as_tree(phase);
    let row = Row {
        name: html! { (tree.gist()) },
        depth: 0,
        amount: percent(Some(phase.share)),
        size: phase.share,
        bar: small_tree::level_1(&tree),
        gist: html! { small.muted { (phase.headline()) } },
    };

    row.unfolding_to(html! {
        (small_tree::nodes(&tree, &phase.origin.pmu, glossary))
        p { (prose(&phase.advice)) }
    })
}

/// A phase's nodes are drawn as a function's are.
fn as_tree(phase: &Phase) -> SampledTree {
    let nodes = phase.nodes.iter().map(|node| SampledNode {
        name: node.name.clone(),
        level: node.level,
        value: node.value,
        error: node.error,
        reason: None,
    });
    SampledTree {
        samples: 0,
        path: phase.path.clone(),
        verdict: phase.verdict,
        nodes: nodes.collect(),
    }
}
