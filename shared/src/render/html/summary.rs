//! The cards at the top: what limits the program, where, and what to try.

use super::{function_name, note, parts::Parts, phases, profile::function_id, prose};
use crate::{
    record::{Finding, Note, NoteCode, Run, Verdict, Wait},
    render::{
        attribution::notable_call_sites,
        number::{percent, quantity},
        report::{Report, Tree},
        words::{file_name, tree_label},
    },
};
use maud::{Markup, html};
use std::ptr;

/// What a reader should take away, before any detail.
pub fn summary(report: &Report) -> Markup {
    let (gates, others): (Vec<_>, Vec<_>) = report
        .conclusions
        .iter()
        .partition(|note| note.code == NoteCode::Gate);
    let verdicts = html! { (time_card(report)) (tree_cards(report)) };

    html! {
        @if let Some(failure) = report.runs.iter().find_map(Run::failure) {
            div.card.alert { p { (failure) } }
        }
        @for gate in gates { (note(gate_class(gate), gate)) }
        @for other in others { (note("card", other)) }
        @if verdicts.0.is_empty() { (hottest_card(report)) } @else { (verdicts) }
        @for step in report.next_steps() {
            p.next { "To " (step.purpose) ": " code { (step.command) } }
        }
    }
}

/// A saved note tells a gate's outcome only by its first words.
fn gate_class(gate: &Note) -> &'static str {
    if gate.message.starts_with("Gate passed") {
        "card gate passed"
    } else if gate.message.starts_with("Gate failed") {
        "card gate alert"
    } else {
        "card gate"
    }
}

/// The findings about the time that outrank a hardware tree.
fn time_card(report: &Report) -> Markup {
    html! {
        @if let Some((first, others)) = report.time_findings.split_first() {
            div.card {
                (leader(("Bottleneck", first.headline_of_time()), details(report, first, None)))
                @for other in others {
                    (lesser(("Also", other.headline_of_time()), details(report, other, None)))
                }
            }
        }
    }
}

/// The findings of each tree or, where there are many trees, those of one that stands for them.
fn tree_cards(report: &Report) -> Markup {
    let results = &report.results;
    let mut shown = Vec::new();
    if let Some(parts) = Parts::of(results) {
        shown.extend(parts.spokesman());
    } else {
        for (scope, tree) in results.trees() {
            shown.push((tree_label(scope, tree, results.pmu_naming()), tree));
        }
    }

    html! {
        @for (label, tree) in shown.iter().filter(|(_, tree)| !tree.findings.is_empty()) {
            div.card {
                @if !report.time_findings.is_empty() { p.muted { "Within the time on a CPU" } }
                @if !label.is_empty() { p.muted { (label) } }
                @let (leaders, others) = tree.findings.split_at(tree.leaders().len());
                @for finding in leaders {
                    (leader(tree.headline(finding), details(report, finding, Some(tree))))
                }
                @for finding in others {
                    (lesser(tree.headline(finding), details(report, finding, Some(tree))))
                }
                (phases::in_brief(tree))
            }
        }
    }
}

fn leader((kind, text): (&str, String), details: Markup) -> Markup {
    html! { p.headline { b { (kind) ": " } (text) } (details) }
}

fn lesser((kind, text): (&str, String), details: Markup) -> Markup {
    html! { details.lesser { summary { (kind) ": " (text) } (details) } }
}

fn details(report: &Report, finding: &Finding, tree: Option<&Tree>) -> Markup {
    let (_, advice) = finding.place_and_advice();
    let rows = [
        ("Why", prose(&finding.cause_in_words().unwrap_or_default())),
        ("Where", whereabouts(report, finding)),
        ("Advice", prose(advice)),
        (
            "Gain",
            prose(&report.most_gain(finding, tree).unwrap_or_default()),
        ),
        ("How sure", certainty(finding, tree)),
    ];

    html! {
        dl {
            @for (label, content) in rows {
                @if !content.0.is_empty() { dt { (label) } dd { (content) } }
            }
        }
    }
}

/// The finding's place as a link to its evidence, with the text of the hot line.
fn whereabouts(report: &Report, finding: &Finding) -> Markup {
    if let (Some(place), _) = finding.place_and_advice() {
        return if finding.is_about_blocking() && !report.waits.is_empty() {
            html! { a href="#waits" { (place) } }
        } else if report.profiles.is_empty() {
            html! { (place) }
        } else {
            html! { a href="#hotspots" { (place) } }
        };
    }

    let (Some(place), Some((hotspot, sampled))) =
        (report.whereabouts(finding), report.hottest(finding))
    else {
        return html! {};
    };
    let profile = report.profiles.iter().position(|it| ptr::eq(it, sampled));
    let line = hotspot
        .lines
        .first()
        .filter(|_| !hotspot.is_called_library());

    html! {
        a href={ "#" (function_id(profile.unwrap_or(0), 0)) } { (place) }
        @if let Some(text) = line.and_then(|line| line.text.as_ref()) { pre { (text.trim()) } }
    }
}

/// The verdict in words, and the interval of the finding's value.
fn certainty(finding: &Finding, tree: Option<&Tree>) -> Markup {
    let leads = tree.is_none_or(|tree| tree.leaders().contains(finding));
    let verdict = match finding.verdict {
        Verdict::TooLittleData => return html! {},
        _ if finding.path.is_empty() => return html! {},
        _ if !leads => None,
        Verdict::Clear => Some("Clear: the data tells it from its rivals."),
        Verdict::Tie => Some("A tie: the leaders' intervals overlap, so any may be the largest."),
    };

    html! {
        @if let Some(verdict) = verdict { (verdict) " " }
        @if let (Some(value), Some(error)) = (finding.value, finding.error) {
            @if error < 0.05 {
                "Its 95% interval is within ±0.1."
            } @else {
                @let [low, high] = [value - error, value + error].map(|end| end.clamp(0.0, 100.0));
                "Its 95% interval is " (percent(Some(low))) " to " (percent(Some(high))) "."
            }
        }
    }
}

/// The hottest function of a page that has samples and no finding.
fn hottest_card(report: &Report) -> Markup {
    let Some(sampled) = report.profiles.first() else {
        return longest_wait_card(report);
    };
    let Some(hotspot) = sampled.hotspots.first() else {
        return html! {};
    };

    html! {
        div.card {
            p.headline {
                b { "Hottest: " }
                a href={ "#" (function_id(0, 0)) } { (function_name(&hotspot.symbol)) }
                ", " (percent(Some(hotspot.share))) " of " (sampled.profile.event)
            }
            @if let Some(caller) = &hotspot.caller && hotspot.is_called_library() {
                p { "Most often called from " code { (caller) } "." }
            } @else if let Some(line) = hotspot.lines.first() {
                p { "Its hottest line is " code { (file_name(&line.file)) ":" (line.line) } "." }
                @if let Some(text) = &line.text { pre { (text.trim()) } }
            }
            @if let Some(site) = notable_call_sites(&sampled.call_sites, usize::MAX).first()
                && site.caller.symbol != hotspot.symbol
            {
                p { (percent(Some(site.share))) " is in what " code { (site.caller) } " calls." }
            }
        }
    }
}

/// The longest wait that matters, for a page that has nothing else.
fn longest_wait_card(report: &Report) -> Markup {
    let waits = Wait::by_caller(&report.waits);

    html! {
        @if let Some(wait) = waits.iter().find(|wait| !wait.is_standing_by()) {
            div.card {
                p.headline {
                    b { "Longest wait: " }
                    (wait.kind.name()) ", " (quantity(wait.seconds, "seconds")) " in " code { (wait.call) }
                }
                @if let Some(caller) = &wait.caller { p { "Called from " code { (caller) } "." } }
            }
        }
    }
}
