//! Counts, metrics and changes.

use super::bar;
use crate::{
    record::{ALL, Change, Count, Value},
    render::{
        change::comparisons,
        number::{grouped, percent, quantity, relative_error},
        report::Results,
    },
};
use maud::{Markup, html};

const CHANGE_HEADINGS: [&str; 5] = ["share before", "after", "amount before", "after", "change"];
const CHANGE_HELP: &str =
    "▲ and ▼ mark a change that noise does not explain. Of two bars, the upper is the baseline.";

pub fn counts(results: &Results) -> Markup {
    let has_scopes = results.scopes.iter().any(|scope| scope.name != ALL);
    let rows = html! {
        @for scope in &results.scopes {
            @let scope_cell = html! { @if has_scopes { td { (scope.name) } } };
            @for count in scope.asked_counts() { tr { (scope_cell) (count_cells(count)) } }
            @for metric in &scope.values { tr { (scope_cell) (metric_cells(metric)) } }
        }
    };
    html! { @if !rows.0.is_empty() { table { (rows) } } }
}

fn count_cells(count: &Count) -> Markup {
    html! {
        th scope="row" { (count.event) }
        td.muted { (count.origin.pmu) }
        (figure(count.value, count.error, &count.unit))
        td.muted {
            @if let Some(reason) = &count.reason {
                (reason)
            } @else if count.coverage < 0.9995 {
                (percent(Some(count.coverage * 100.0))) " counted"
            }
        }
    }
}

fn metric_cells(metric: &Value) -> Markup {
    html! {
        th scope="row" { (metric.name) }
        td.muted { (metric.origin.pmu) }
        (figure(metric.value, metric.error, &metric.unit))
        td.muted {
            @if let Some(reason) = &metric.reason { (reason) " " }
            @for mark in &metric.marks { (mark.meaning()) " " }
        }
    }
}

fn figure(value: Option<f64>, error: Option<f64>, unit: &str) -> Markup {
    html! {
        td.number { (value.map_or("-".into(), grouped)) }
        td { (unit) }
        td.muted { (relative_error(value, error)) }
    }
}

pub fn comparison(changes: &[Change]) -> Markup {
    html! {
        @if !changes.is_empty() {
            table.comparison {
                thead { tr {
                    td {}
                    @for heading in CHANGE_HEADINGS { th.number { (heading) } }
                    td {} td {}
                } }
                @for (label, group) in comparisons(changes) { (change_group(&label, group)) }
            }
            p.muted { (CHANGE_HELP) }
        }
    }
}

/// The bars of a group's nodes share one scale, and any other measure has its own.
fn change_group(label: &str, group: &[Change]) -> Markup {
    let nodes = group.iter().filter(|change| change.is_node());
    let node_scale = nodes.map(larger_amount).fold(0.0, f64::max);

    html! {
        tbody {
            @if !label.is_empty() { tr { th colspan="8" { h3 { (label) } } } }
            @for change in group {
                @let scale = if change.is_node() { node_scale } else { larger_amount(change) };
                (change_row(change, scale))
            }
        }
    }
}

fn larger_amount(change: &Change) -> f64 {
    let (before, after) = change.amounts();
    [before, after].into_iter().flatten().fold(0.0, f64::max)
}

/// Draws a change, with bars that are full at the amount `scale`.
fn change_row(change: &Change, scale: f64) -> Markup {
    let (before, after) = change.amounts();
    let depth = change.path.len().saturating_sub(1);
    let is_worse = change.significant && change.is_cost() && change.rose();
    let is_better = change.significant && change.is_cost() && !change.rose();

    html! {
        tr {
            th scope="row" style={ "--depth:" (depth) } { (change.name) }
            @for share in [change.before, change.after] {
                td.number { @if change.is_node() { (percent(share)) } }
            }
            @for amount in [before, after] {
                td.number { (amount.map_or("-".into(), |amount| quantity(amount, &change.unit))) }
            }
            td.number.worse[is_worse].better[is_better].muted[!change.significant] {
                (change.difference()) " " (change.arrow())
            }
            td.muted { (change.uncertainty()) }
            td.pair {
                @if scale > 0.0 {
                    @for amount in [before, after] { (bar(amount.unwrap_or(0.0) / scale * 100.0)) }
                }
            }
        }
    }
}
