//! Counts and metrics.

use crate::{
    record::{ALL, Count, Value},
    render::{
        number::{grouped, percent, relative_error},
        report::Results,
    },
};
use maud::{Markup, html};

pub fn counts(results: &Results) -> Markup {
    let has_scopes = results.scopes.iter().any(|scope| scope.name != ALL);
    let rows = html! {
        @for scope in &results.scopes {
            @let scope_cell = html! { @if has_scopes { td { (scope.name) } } };
            @for count in scope.asked_counts() { tr { (scope_cell) (count_cells(count)) } }
            @for metric in &scope.values { tr { (scope_cell) (metric_cells(metric)) } }
        }
    };
    html! { @if !rows.0.is_empty() { div.scroll { table.rows { (rows) } } } }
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
