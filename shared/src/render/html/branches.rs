//! The tables of the lines that mispredict, and of the hot loops.

use crate::{
    record::Branch,
    render::{
        branches::{BranchSummary, LINE_HEADINGS, LOOP_HEADINGS},
        words::without_generics,
    },
};
use maud::{Markup, html};

const MOST_ROWS: usize = 30;

pub fn branches(branches: &[Branch]) -> Markup {
    html! {
        @for summary in BranchSummary::by_event(branches) {
            h3 { (summary.title()) " " span.muted { (summary.facts()) } }
            @let lines = summary.lines.iter().map(|line| (summary.figures(line), line.branch));
            (table(LINE_HEADINGS, lines))
            @if !summary.loops.is_empty() {
                h3 { "Hot loops" }
                (table(LOOP_HEADINGS, summary.loops.iter().map(|(branch, it)| (it.figures(), *branch))))
            }
        }
    }
}

/// Shows figures, each row with the place of its branch.
fn table<'a>(headings: [&str; 3], rows: impl Iterator<Item = ([String; 3], &'a Branch)>) -> Markup {
    html! {
        table.code {
            thead { tr { @for heading in headings { th.number { (heading) } } } }
            tbody {
                @for (figures, branch) in rows.take(MOST_ROWS) {
                    @let place = &branch.from.place;
                    tr {
                        @for figure in figures { td.number { (figure) } }
                        td.muted title=[&place.file] { (branch.from.position()) }
                        td.source {
                            b title=(place.module) { (without_generics(&place.symbol)) } "  "
                            (branch.text.as_deref().unwrap_or_default())
                        }
                    }
                }
            }
        }
    }
}
