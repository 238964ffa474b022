//! The regions, each as a row that unfolds to its tree, its functions and its waits.

use super::{
    bar,
    glossary::Glossary,
    profile::link_to_function,
    rows::{self, Row},
    small_tree,
};
use crate::{
    record::{Region, RegionTree},
    render::{
        number::{percent, quantity},
        regions::nested,
        report::Report,
    },
};
use maud::{Markup, html};

const MOST_ROWS: usize = 200;

pub fn regions(report: &Report, glossary: &Glossary) -> Markup {
    let all = &report.regions;
    if all.is_empty() {
        return html! {};
    }
    let shown = &all[..all.len().min(MOST_ROWS)];
    let times = shown.iter().map(|region| region.seconds);
    let longest_s = times.fold(f64::MIN_POSITIVE, f64::max);

    let rows = html! {
        @for (depth, region) in nested(shown) {
            (row(region, depth, longest_s).unfolding_to(details(region, report, glossary)))
        }
    };
    html! {
        p.muted { "The time within each region, with its inner ones, summed over threads." }
        (rows::ordered(["Region", "Time", "", ""], rows))
        @if shown.len() < all.len() {
            p.muted { (all.len() - shown.len()) " shorter regions are not shown." }
        }
    }
}

fn row(region: &Region, depth: usize, longest_s: f64) -> Row {
    Row {
        name: html! { code { (region.name) } },
        depth,
        amount: quantity(region.seconds, "seconds"),
        size: region.seconds,
        bar: bar(100.0 * region.seconds / longest_s),
        gist: html! {
            @if let Some(own) = &region.tree { (small_tree::gist(&own.tree)) " · " }
            span.muted { (region.calls_in_words()) }
        },
    }
}

fn details(region: &Region, report: &Report, glossary: &Glossary) -> Markup {
    html! {
        @for RegionTree { pmu, tree } in region.tree.iter().chain(&region.other_trees) {
            @if !region.other_trees.is_empty() { h3 { (pmu) } }
            (small_tree::nodes(tree, pmu, glossary))
        }
        dl {
            dt { "Own time" }
            dd { (quantity(region.own_seconds, "seconds")) ", in no inner region" }
            @if !region.hotspots.is_empty() {
                dt { "Functions" }
                dd {
                    @for hotspot in &region.hotspots {
                        div {
                            (percent(Some(hotspot.share))) " in "
                            (link_to_function(report, &hotspot.symbol, Some(&hotspot.module)))
                        }
                    }
                }
            }
            @if !region.waits.is_empty() {
                dt { "Waits" }
                dd { @for wait in &region.waits { div { (wait.in_words()) } } }
            }
        }
    }
}
