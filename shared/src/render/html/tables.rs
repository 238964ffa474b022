//! Counts, metrics and changes.

use super::bar;
use crate::{
    record::{ALL, Change},
    render::{
        change::comparisons,
        number::{grouped, percent, quantity, spread},
        report::Results,
    },
};
use maud::{Markup, html};

pub fn counts(results: &Results) -> Markup {
    let scoped = results.scopes.iter().any(|scope| scope.name != ALL);
    let rows = html! {
        @for scope in &results.scopes {
            @let place = html! { @if scoped { td { (scope.name) } } };
            @for count in scope.asked_counts() {
                tr {
                    (place) th scope="row" { (count.event) } td.muted { (count.origin.pmu) }
                    (figure(count.value, count.error, &count.unit))
                    td.muted {
                        @if let Some(reason) = &count.reason { (reason) }
                        @else if count.coverage < 0.9995 { (percent(Some(count.coverage * 100.0))) " counted" }
                    }
                }
            }
            @for value in &scope.values {
                tr {
                    (place) th scope="row" { (value.name) } td.muted { (value.origin.pmu) }
                    (figure(value.value, value.error, &value.unit))
                    td.muted { @for remark in value.reason.as_deref().into_iter().chain(value.marks.iter().map(|mark| mark.words().2)) { (remark) " " } }
                }
            }
        }
    };
    html! { @if !rows.0.is_empty() { table { (rows) } } }
}

fn figure(value: Option<f64>, error: Option<f64>, unit: &str) -> Markup {
    html! { td.number { (value.map_or("-".into(), grouped)) } td { (unit) } td.muted { (spread(value, error)) } }
}

pub fn comparison(changes: &[Change]) -> Markup {
    html! {
        @if !changes.is_empty() {
            table.comparison {
                thead { tr {
                    td {}
                    @for heading in ["share before", "after", "amount before", "after", "change"] { th.number { (heading) } }
                    td {} td {}
                } }
                @for (label, group) in comparisons(changes) {
                    @let nodes = group.iter().filter(|change| !change.path.is_empty());
                    @let largest = nodes.flat_map(|node| [node.amount_before, node.amount_after]).flatten().fold(0.0, f64::max);
                    tbody {
                        @if !label.is_empty() { tr { th colspan="8" { h3 { (label) } } } }
                        @for change in group { (row(change, largest)) }
                    }
                }
            }
            p.muted { "▲ and ▼ mark a change that noise does not explain. Of two bars, the upper is the baseline." }
        }
    }
}

/// The nodes' bars share the scale of the `largest`; any other measure has its own.
fn row(change: &Change, largest: f64) -> Markup {
    let (before, after) = change.amounts();
    let is_node = !change.path.is_empty();
    let full = if is_node {
        largest
    } else {
        before.into_iter().chain(after).fold(0.0, f64::max)
    };
    let judged = change.significant && change.is_cost();
    html! {
        tr {
            th scope="row" style={ "--depth:" (change.path.len().saturating_sub(1)) } { (change.name) }
            @for share in [change.before, change.after] { td.number { @if is_node { (percent(share)) } } }
            @for amount in [before, after] { td.number { (amount.map_or("-".into(), |amount| quantity(amount, &change.unit))) } }
            td.number.worse[judged && change.rose()].better[judged && !change.rose()].muted[!change.significant] {
                (change.difference()) " " (change.arrow())
            }
            td.muted { (change.uncertainty()) }
            td.pair { @if full > 0.0 { @for amount in [before, after] { (bar(amount.unwrap_or(0.0) / full * 100.0)) } } }
        }
    }
}
