//! A baseline and this run, side by side.

use super::{bar, profile::link_to_function};
use crate::{
    record::{Change, CodeKind, NoteCode},
    render::{
        change::comparisons,
        command::quoted,
        number::{percent, quantity},
        report::Report,
        words::without_generics,
    },
};
use maud::{Markup, html};

const HELP: &str = "A change is in the absolute amount. ▲ or ▼ marks one that noise does not explain, \
    unless it is slight: too small a part of the whole to matter. Of two bars, the upper is the \
    baseline.";

pub fn comparison(report: &Report) -> Markup {
    if report.changes.is_empty() {
        return html! {};
    }
    let explanation = report
        .conclusions
        .iter()
        .find(|note| note.code == NoteCode::Explanation)
        .map_or("", |note| &note.message);

    html! {
        (baseline(report))
        div.change.heading {
            span.name {} span.number { "before" } span.number { "after" } span.number { "change" }
        }
        @for (label, group) in comparisons(&report.changes) {
            div.changes {
                @if !label.is_empty() { h3 { (label) } }
                @for change in group { (row(change, full_amount(change, group), explanation, report)) }
            }
        }
        p.muted {
            (HELP)
            @if report.changes.iter().any(Change::is_node) {
                " A node's bars are as long as its part of the larger run."
            }
        }
    }
}

fn baseline(report: &Report) -> Markup {
    html! {
        @for settings in report.runs.iter().map(|run| &run.settings) {
            @if let Some(file) = &settings.baseline {
                p { "The baseline is the run that is saved in " code { (file) } "." }
            } @else if !settings.against.is_empty() {
                p { "The baseline is " code { (quoted(&settings.against)) } ", run in turns with this command." }
            }
        }
    }
}

/// The amount at which a change's bars are full. For a node it is the whole of its own unit in the
/// larger run, so that a node in cycles compares with one in slots. Functions share a scale.
fn full_amount(change: &Change, group: &[Change]) -> f64 {
    if change.kind.is_some() {
        return group.iter().map(larger_amount).fold(0.0, f64::max);
    }
    if !change.is_node() {
        return larger_amount(change);
    }

    // The largest share gives the whole with the least rounding error.
    let whole = |side: fn(&Change) -> Option<(f64, f64)>| {
        let alike = group.iter().filter(|other| other.unit == change.unit);
        let largest = alike.filter_map(side).max_by(|a, b| a.0.total_cmp(&b.0));
        largest.map_or(0.0, |(share, amount)| 100.0 * amount / share)
    };
    whole(|it| it.before.zip(it.amount_before)).max(whole(|it| it.after.zip(it.amount_after)))
}

fn larger_amount(change: &Change) -> f64 {
    let (before, after) = change.amounts();
    [before, after].into_iter().flatten().fold(0.0, f64::max)
}

/// Whether the sentence that explains the comparison names this change as its cause. It may also
/// name a node that moved the other way.
fn is_cause(change: &Change, explanation: &str) -> bool {
    let path = change.path.join(" > ");
    let pmu = &change.origin.pmu;
    let names = [format!(" {path} ("), format!(" {path} on {pmu} (")];
    let lead = names.iter().find_map(|name| explanation.split_once(name));
    lead.is_some_and(|(lead, _)| !lead.ends_with("against") && !lead.ends_with("moved from"))
}

fn row(change: &Change, full_amount: f64, explanation: &str, report: &Report) -> Markup {
    let (before, after) = change.amounts();
    let depth = change.path.len().saturating_sub(1);
    let is_cause = change.is_node() && is_cause(change, explanation);
    let is_worse = change.significant && change.is_cost() && change.rose();
    let is_better = change.significant && change.is_cost() && !change.rose();

    html! {
        div.change.cause[is_cause] style={ "--depth:" (depth) } {
            span.name {
                @if matches!(change.kind, Some(CodeKind::Function | CodeKind::Caller)) {
                    (link_to_function(report, &change.name, change.module.as_deref()))
                } @else {
                    (without_generics(&change.name))
                }
                @if change.is_node() && change.unit != "seconds" { " " small.muted { (change.unit) } }
                @if is_cause { " " b.badge { "cause" } }
            }
            @for (amount, share) in [(before, change.before), (after, change.after)] {
                span.number {
                    (amount.map_or("-".into(), |amount| quantity(amount, &change.unit)))
                    @if change.is_node() { " " small.muted.share { (percent(share)) } }
                }
            }
            span.number.worse[is_worse].better[is_better].muted[!change.significant] {
                (change.difference()) " " (change.arrow()) " "
                small.muted.share { (change.remark()) }
            }
            span.pair {
                @if full_amount.is_normal() {
                    @for amount in [before, after] { (bar(amount.unwrap_or(0.0) / full_amount * 100.0)) }
                }
            }
        }
    }
}
