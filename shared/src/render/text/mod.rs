//! The view for a terminal. Intervals show as they end, and all else once the records have.

mod annotation;
mod compare;
mod counts;
mod grid;
mod listing;
mod page;
mod profile;
mod sheet;
mod tree;

pub use profile::FUNCTIONS_WITH_LINES;

use super::{
    Renderer, View,
    report::{Report, Results},
};
use crate::record::{ALL, Note, Record};
use grid::Grid;
use page::{ACCENT, ALERT, BOLD, CAUTION, DIM, PLAIN, Page, paint};
use std::{io, mem};
use tree::Legend;

/// More scopes than this get a row each, not a tree.
const FEW_SCOPES: usize = 2;

pub(super) struct Text {
    view: View,
    colour: bool,
    page: Page,
    report: Report,
    intervals: Grid,
    legend: Legend,
    notes_shown: usize,
}

/// How wide text may be, and whether it is coloured.
#[derive(Debug, Clone, Copy)]
pub struct Screen {
    columns: usize,
    colour: bool,
}

impl Screen {
    /// For a file.
    pub const PLAIN: Self = Self {
        columns: 80,
        colour: false,
    };

    pub fn of(stream: &(impl std::os::fd::AsFd + anstream::stream::RawStream)) -> Self {
        let columns = rustix::termios::tcgetwinsize(stream)
            .ok()
            .map(|size| usize::from(size.ws_col))
            .filter(|columns| *columns > 0);
        Self {
            columns: columns.map_or(Self::PLAIN.columns, |columns| columns.max(40)),
            colour: anstream::AutoStream::choice(stream) != anstream::ColorChoice::Never,
        }
    }
}

fn finished(page: &mut Page, colour: bool) -> String {
    let text = page.take();
    if colour {
        text
    } else {
        anstream::adapter::strip_str(&text).to_string()
    }
}

/// Level 1 and what stands out below it, for the progress display on stderr.
pub(super) fn glimpse(records: &[Record]) -> String {
    let Screen { columns, colour } = Screen::of(&io::stderr());
    let (mut page, mut results) = (Page::new(columns), Results::default());
    let is_minor = |record: &Record| matches!(record, Record::Node(node) if node.level > 1 && !node.over_threshold);
    records
        .iter()
        .filter(|record| !is_minor(record))
        .for_each(|record| results.add(record.clone()));
    for (scope, tree) in results.trees().take(FEW_SCOPES) {
        page.gap();
        let label = Results::label(scope, tree, results.is_hybrid());
        tree::show(
            &mut page,
            &label,
            tree,
            View::default(),
            &mut Legend::default(),
        );
    }
    finished(&mut page, colour)
}

impl Renderer for Text {
    fn record(&mut self, record: &Record, _: &mut Vec<u8>) -> io::Result<()> {
        let kept = self
            .report
            .profiles
            .last()
            .map_or(0, |sampled| sampled.stacks.len());
        if !matches!(record, Record::Stack(_)) || kept < profile::stacks_shown(self.view) {
            self.report.add(record.clone());
        }
        Ok(())
    }

    fn end_interval(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.notes();
        self.intervals.show(
            &mut self.page,
            &mem::take(&mut self.report.interval),
            self.view,
            &mut self.legend,
        );
        out.extend(finished(&mut self.page, self.colour).as_bytes());
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        listing::show(&mut self.page, &self.report.listing, self.view);
        self.heading();
        self.results();
        compare::show(&mut self.page, &self.report.changes, self.view);
        profile::show(&mut self.page, &self.report, self.view);
        self.notes();
        self.ending();
        out.extend(finished(&mut self.page, self.colour).as_bytes());
        Ok(())
    }
}

impl Text {
    pub fn new(view: View, Screen { columns, colour }: Screen) -> Self {
        let (report, intervals, legend) = Default::default();
        Self {
            view,
            colour,
            page: Page::new(columns),
            report,
            intervals,
            legend,
            notes_shown: 0,
        }
    }

    fn heading(&mut self) {
        let Some(run) = self.report.runs.first() else {
            return;
        };
        self.page.gap();
        if !run.title().is_empty() {
            self.page
                .line(paint(BOLD, page::clip(&run.title(), 2 * self.page.width)));
        }
        self.page.facts(&run.facts());
        if let Some(mishap) = self.report.runs.iter().find_map(|run| run.mishap()) {
            self.page.line(paint(ALERT, mishap));
        }
    }

    fn results(&mut self) {
        let Self {
            page,
            legend,
            view,
            report: Report { results, .. },
            ..
        } = self;
        let hybrid = results.is_hybrid();
        let has_trees = results.trees().next().is_some();
        if results.scopes.len() > FEW_SCOPES && !(view.all_nodes && has_trees) {
            Grid::default().show(page, results, *view, legend);
            legend.show(page);
            if let Some((scope, tree)) = results.busiest() {
                page.gap();
                let label = Results::label(scope, tree, hybrid);
                page.line(paint(
                    DIM,
                    format!("The busiest is {label}; -v shows every tree."),
                ));
                tree::findings(page, tree);
            }
            return;
        }
        for scope in &results.scopes {
            for tree in &scope.trees {
                page.gap();
                tree::show(
                    page,
                    &Results::label(scope, tree, hybrid),
                    tree,
                    *view,
                    legend,
                );
                page.facts(&scope.totals(&tree.pmu));
            }
            page.gap();
            if scope.trees.is_empty() && scope.name != ALL {
                page.line(paint(BOLD, &scope.name));
            }
            counts::show(page, scope, legend);
        }
        legend.show(page);
        let several = results.trees().nth(1).is_some();
        for (scope, tree) in results
            .trees()
            .filter(|(_, tree)| !tree.findings.is_empty())
        {
            page.gap();
            if several {
                page.line(paint(DIM, Results::label(scope, tree, hybrid)));
            }
            tree::findings(page, tree);
        }
    }

    fn notes(&mut self) {
        let fresh =
            &self.report.notes[mem::replace(&mut self.notes_shown, self.report.notes.len())..];
        if !fresh.is_empty() {
            self.page.gap();
            fresh
                .iter()
                .for_each(|note| show_note(&mut self.page, &paint(CAUTION, "note: "), PLAIN, note));
            self.page.gap();
        }
    }

    fn ending(&mut self) {
        self.page.gap();
        for note in &self.report.conclusions {
            show_note(&mut self.page, &paint(ACCENT, "▶ "), BOLD, note);
        }
        self.page.gap();
        for (index, (purpose, command)) in self.report.next_steps().into_iter().enumerate() {
            self.page.line(format!(
                "{} to {purpose}:",
                if index == 0 { "Next," } else { "Or," }
            ));
            self.page.line(format!("  {}", paint(ACCENT, command)));
        }
    }
}

fn show_note(page: &mut Page, lead: &str, style: anstyle::Style, note: &Note) {
    page.paragraph(lead, 2, style, &note.message);
    note.fix
        .iter()
        .for_each(|fix| page.paragraph(&paint(DIM, "  fix: "), 4, PLAIN, fix));
}
