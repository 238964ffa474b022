//! The regions, each as a row that unfolds to its tree, its functions and its waits.

use super::{bar, functions};
use crate::{
    record::{Region, RegionTree},
    render::{number::quantity, regions::nested},
};
use maud::{Markup, html};

const MOST_ROWS: usize = 200;

pub fn list(regions: &[Region]) -> Markup {
    let shown = &regions[..regions.len().min(MOST_ROWS)];
    let longest_s = shown
        .iter()
        .map(|it| it.seconds)
        .fold(f64::MIN_POSITIVE, f64::max);
    html! {
        @if !shown.is_empty() { p.muted { "Time within each, summed over threads." } }
        @for (depth, region) in nested(shown) { (folded(region, depth, longest_s)) }
        @if shown.len() < regions.len() {
            p.muted { (regions.len() - shown.len()) " shorter regions are not shown." }
        }
    }
}

fn folded(region: &Region, depth: usize, longest_s: f64) -> Markup {
    html! {
        details.scope {
            summary {
                span.name style={ "padding-left:" (depth) "em" } {
                    (quantity(region.seconds, "seconds")) " " code { (region.name) }
                }
                (bar(100.0 * region.seconds / longest_s))
                span.muted {
                    (region.calls_in_words())
                    @if let Some(own) = &region.tree { " · " (own.tree.gist()) }
                }
            }
            @for RegionTree { pmu, tree } in region.tree.iter().chain(&region.other_trees) {
                @if !region.other_trees.is_empty() { h3 { (pmu) } }
                (functions::nodes(tree))
            }
            ul {
                li { (quantity(region.own_seconds, "seconds")) " in no inner region" }
                @for hotspot in &region.hotspots { li { (hotspot.in_words()) } }
                @for wait in &region.waits { li { (wait.in_words()) } }
            }
        }
    }
}
