//! The hot functions, each as a bar of its level 1 that unfolds to its tree.

use super::{
    function_name,
    glossary::Glossary,
    profile::link_to_function,
    rows::{self, Row},
    small_tree,
    tree::key,
};
use crate::{
    record::Function,
    render::{
        number::percent,
        report::Report,
        words::{file_name, samples},
    },
};
use maud::{Markup, html};

const MOST_ROWS: usize = 30;

pub fn functions(report: &Report, glossary: &Glossary) -> Markup {
    html! {
        @for trees in &report.functions {
            @let shown = trees.functions.len().min(MOST_ROWS);
            @let rows = html! {
                @for function in &trees.functions[..shown] { (row(function, report, glossary)) }
            };
            @if report.functions.len() > 1 { h3 { (trees.pmu) } }
            (key(trees.top_names()))
            (rows::sortable("Function", "Cycles", rows))
            p.muted { (trees.rest_facts(shown).join(" · ")) }
        }
    }
}

fn row(function: &Function, report: &Report, glossary: &Glossary) -> Markup {
    let Function { symbol, tree, .. } = function;
    let row = Row {
        name: function_name(symbol),
        depth: 0,
        amount: percent(Some(function.share)),
        size: function.share,
        bar: small_tree::level_1(tree),
        gist: small_tree::gist(tree),
    };

    row.unfolding_to(html! {
        (small_tree::nodes(tree, &function.pmu, glossary))
        p.muted {
            (link_to_function(report, symbol, Some(&function.module)))
            " in " (file_name(&function.module)) " · " (samples(tree.samples))
        }
    })
}
