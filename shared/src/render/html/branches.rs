//! The tables of the lines that mispredict, and of the hot loops.

use super::profile::{link_to_function, place_cell};
use crate::{
    record::Branch,
    render::{
        branches::{BranchSummary, LINE_HEADINGS, LOOP_HEADINGS},
        report::Report,
    },
};
use maud::{Markup, html};

const MOST_ROWS: usize = 30;

const LINES_HELP: &str = "A line's share is of all of these. Its rate is how often it was \
    mispredicted when taken: the CPU records no other branches.";
const LOOPS_HELP: &str = "Trips are the iterations for each entry into the loop.";

pub fn branches(report: &Report) -> Markup {
    html! {
        @for summary in BranchSummary::by_event(&report.branches) {
            h3 { (summary.title()) " " span.muted { (summary.facts()) } }
            p.muted { (LINES_HELP) }
            @let lines = summary.lines.iter().map(|line| (summary.figures(line), line.branch));
            (table(LINE_HEADINGS, lines, report))
            @if !summary.loops.is_empty() {
                h3 { "Hot loops" }
                p.muted { (LOOPS_HELP) }
                @let loops = summary.loops.iter().map(|(branch, it)| (it.figures(), *branch));
                (table(LOOP_HEADINGS, loops, report))
            }
        }
    }
}

/// Shows figures, each row with the place of its branch.
fn table<'a>(
    headings: [&str; 3],
    rows: impl Iterator<Item = ([String; 3], &'a Branch)>,
    report: &Report,
) -> Markup {
    html! {
        div.scroll { table.code.figures {
            thead { tr {
                @for heading in headings { th.number { (heading) } }
                td colspan="2" {}
            } }
            tbody {
                @for (figures, branch) in rows.take(MOST_ROWS) {
                    @let place = &branch.from.place;
                    tr {
                        @for figure in figures { td.number { (figure) } }
                        (place_cell(place.file.as_deref(), &branch.from.position()))
                        td.source {
                            (link_to_function(report, &place.symbol, Some(&place.module))) "  "
                            (branch.text.as_deref().unwrap_or_default().trim())
                        }
                    }
                }
            }
        } }
    }
}
