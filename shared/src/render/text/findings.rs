//! The answer at the top of the text: what limits the program, where, and what to try.

use super::page::{ALERT, BOLD, CAUTION, DIM, GLUE, PLAIN, Page, paint};
use crate::{
    record::{Finding, Verdict},
    render::{
        phase::PHASES_CAPTION,
        report::{Report, Tree},
    },
};
use anstyle::Style;

const MAX_LESSER_FINDINGS: usize = 3;
const LABEL_WIDTH: usize = 7;

/// Shows a tree's leading findings with their details, a few lesser ones without, and its phases.
pub fn of_tree(page: &mut Page, report: &Report, tree: &Tree) {
    let (leaders, lesser) = tree.findings.split_at(tree.leaders().len());

    for finding in leaders {
        let styles = if finding.verdict == Verdict::TooLittleData {
            (CAUTION, PLAIN)
        } else if finding.path.is_empty() {
            (BOLD, PLAIN)
        } else {
            (ALERT, BOLD)
        };
        headline(page, tree.headline(finding), styles);
        details(page, report, finding, Some(tree));
    }

    for finding in lesser.iter().take(MAX_LESSER_FINDINGS) {
        headline(page, tree.headline(finding), (PLAIN, PLAIN));
    }
    phases(page, tree);
}

fn phases(page: &mut Page, tree: &Tree) {
    if tree.phases.is_empty() {
        return;
    }

    page.gap();
    page.line(paint(BOLD, format!("{PHASES_CAPTION}:")));
    for phase in &tree.phases {
        headline(page, (&phase.lead(), phase.headline()), (BOLD, PLAIN));
        if let Some(advice) = phase.own_advice(tree) {
            detail(page, "Advice", advice);
        }
    }
}

/// Shows the findings about the time that outrank a hardware tree, the first with its details.
pub fn of_time(page: &mut Page, report: &Report) {
    let Some((first, lesser)) = report.time_findings.split_first() else {
        return;
    };
    let text = first.headline_of_time();
    headline(page, ("Bottleneck", text), (ALERT, BOLD));
    details(page, report, first, None);

    for finding in lesser.iter().take(MAX_LESSER_FINDINGS) {
        headline(page, ("Also", finding.headline_of_time()), (PLAIN, PLAIN));
    }
}

fn headline(page: &mut Page, (kind, text): (&str, String), (kind_style, style): (Style, Style)) {
    let text = text.replace("% of ", &format!("%{GLUE}of{GLUE}"));
    page.paragraph(&paint(kind_style, format!("{kind}: ")), 2, style, &text);
}

fn details(page: &mut Page, report: &Report, finding: &Finding, tree: Option<&Tree>) {
    let (place, advice) = finding.place_and_advice();
    let lines = [
        ("Why", finding.cause_in_words()),
        (
            "Where",
            place.map(Into::into).or(report.whereabouts(finding)),
        ),
        ("Advice", (!advice.is_empty()).then(|| advice.into())),
        ("Gain", report.most_gain(finding, tree)),
    ];
    for (label, text) in lines {
        if let Some(text) = text {
            detail(page, label, &text);
        }
    }
}

fn detail(page: &mut Page, label: &str, text: &str) {
    let lead = paint(DIM, format!("  {label:LABEL_WIDTH$} "));
    page.paragraph(&lead, LABEL_WIDTH + 3, PLAIN, text);
}
