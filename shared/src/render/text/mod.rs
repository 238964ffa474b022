//! The view for a terminal. Intervals show as they end, and all else once the records have.

mod annotation;
mod attribution;
mod branches;
mod cells;
mod compare;
mod counts;
mod findings;
mod functions;
mod grid;
mod legend;
mod listing;
mod page;
mod profile;
mod regions;
mod tree;
mod waits;

pub use profile::FUNCTIONS_WITH_LINES;

use super::{
    Renderer, View,
    report::{Report, Results},
    words::tree_label,
};
use crate::record::{ALL, Note, NoteCode, Record, Run};
use grid::Grid;
use legend::Legend;
use page::{ACCENT, ALERT, BOLD, CAUTION, DIM, PLAIN, Page, paint};
use std::{io, mem};

/// More scopes than this get a row each, not a tree.
const FEW_SCOPES: usize = 2;

/// The renderer of text.
pub(super) struct Text {
    view: View,
    screen: Screen,
    page: Page,
    report: Report,
    intervals: Grid,
    legend: Legend,
    /// How many of the report's notes have been shown, between the intervals.
    notes_shown: usize,
}

/// How wide text may be, and whether it is coloured.
#[derive(Debug, Clone, Copy)]
pub struct Screen {
    columns: usize,
    colour: bool,
}

impl Screen {
    /// The screen of a file: 80 columns, and no colour.
    pub const PLAIN: Self = Self {
        columns: 80,
        colour: false,
    };

    /// The width of the terminal behind `stream`, and whether the user wants colour there.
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

/// Takes the page's new lines, without their styles where the screen has no colour.
fn take_text(page: &mut Page, screen: Screen) -> String {
    let text = page.take();
    if screen.colour {
        text
    } else {
        anstream::adapter::strip_str(&text).to_string()
    }
}

/// Renders level 1 and what stands out below it, for the progress display on stderr.
pub(super) fn preview(records: &[Record]) -> String {
    let mut results = Results::default();
    for record in records {
        let is_minor =
            matches!(record, Record::Node(node) if node.level > 1 && !node.over_threshold);
        if !is_minor {
            results.add(record.clone());
        }
    }

    let screen = Screen::of(&io::stderr());
    let mut page = Page::new(screen.columns);
    for (label, _, tree) in results.labelled_trees().take(FEW_SCOPES) {
        page.gap();
        tree::show(
            &mut page,
            &label,
            tree,
            View::default(),
            &mut Legend::default(),
        );
    }
    take_text(&mut page, screen)
}

impl Renderer for Text {
    fn record(&mut self, record: Record, _: &mut Vec<u8>) -> io::Result<()> {
        match record {
            // A profile may have millions of stacks, and only a few are shown.
            Record::Stack(stack) => self.report.fold_stack(&stack),
            _ => self.report.add(record),
        }
        Ok(())
    }

    fn end_interval(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.show_new_notes();
        let interval = mem::take(&mut self.report.interval);
        self.intervals
            .show(&mut self.page, &interval, self.view, &mut self.legend);

        out.extend(take_text(&mut self.page, self.screen).as_bytes());
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        listing::show(&mut self.page, &self.report.listing, self.view);
        self.show_title();
        self.show_results();
        compare::show(&mut self.page, &self.report.changes, self.view);
        regions::show(&mut self.page, &self.report.regions, self.view);
        waits::show(&mut self.page, &self.report, self.view);
        functions::show(&mut self.page, &self.report.functions, self.view);
        branches::show(&mut self.page, &self.report.branches, self.view);
        profile::show(&mut self.page, &self.report, self.view);
        self.show_new_notes();
        self.show_conclusions();
        self.show_next_steps();

        out.extend(take_text(&mut self.page, self.screen).as_bytes());
        Ok(())
    }
}

impl Text {
    pub fn new(view: View, screen: Screen) -> Self {
        Self {
            view,
            screen,
            page: Page::new(screen.columns),
            report: Report::default(),
            intervals: Grid::default(),
            legend: Legend::default(),
            notes_shown: 0,
        }
    }

    fn show_title(&mut self) {
        let Some(run) = self.report.runs.first() else {
            return;
        };

        self.page.gap();
        let title = page::clip(&run.title(), 2 * self.page.width);
        if !title.is_empty() {
            self.page.line(paint(BOLD, title));
        }
        self.page.facts(&run.facts());
        self.page.facts(&self.report.time_facts());
        if let Some(failure) = self.report.runs.iter().find_map(Run::failure) {
            self.page.line(paint(ALERT, failure));
        }
    }

    fn show_results(&mut self) {
        let results = &self.report.results;
        let wants_every_tree = self.view.all_nodes && results.trees().next().is_some();
        if results.scopes.len() > FEW_SCOPES && !wants_every_tree {
            self.show_scopes_as_rows();
        } else {
            self.show_findings();
            self.show_scopes_in_full();
        }
    }

    fn show_scopes_as_rows(&mut self) {
        let page = &mut self.page;
        let results = &self.report.results;
        Grid::default().show(page, results, self.view, &mut self.legend);
        self.legend.show(page);

        if let Some((scope, tree)) = results.busiest() {
            let label = tree_label(scope, tree, results.pmu_naming());
            page.gap();
            page.line(paint(
                DIM,
                format!("The busiest is {label}; -v shows every tree."),
            ));
            findings::of_tree(page, &self.report, tree);
        }
    }

    fn show_scopes_in_full(&mut self) {
        let page = &mut self.page;
        let naming = self.report.results.pmu_naming();

        for scope in &self.report.results.scopes {
            for tree in &scope.trees {
                let label = tree_label(scope, tree, naming);
                page.gap();
                tree::show(page, &label, tree, self.view, &mut self.legend);
                page.facts(&scope.totals(&tree.pmu));
            }

            page.gap();
            if scope.trees.is_empty() && scope.name != ALL {
                page.line(paint(BOLD, &scope.name));
            }
            counts::show(page, scope, &mut self.legend);
        }
        self.legend.show(page);
    }

    fn show_findings(&mut self) {
        if !self.report.time_findings.is_empty() {
            self.page.gap();
            findings::of_time(&mut self.page, &self.report);
        }

        let results = &self.report.results;
        let has_several_trees = results.trees().nth(1).is_some();

        for (label, _, tree) in results.labelled_trees() {
            if tree.findings.is_empty() && tree.phases.is_empty() {
                continue;
            }
            self.page.gap();
            if !self.report.time_findings.is_empty() {
                self.page.line(paint(DIM, "In the time on a CPU:"));
            }
            if has_several_trees {
                self.page.line(paint(DIM, label));
            }
            findings::of_tree(&mut self.page, &self.report, tree);
        }
    }

    fn show_new_notes(&mut self) {
        let mut notes: Vec<_> = self.report.notes[self.notes_shown..].iter().collect();
        // No clock is precise, so this would end every profile on a machine without counters.
        if !self.view.all_nodes && profile::is_of_clocks_alone(&self.report) {
            notes.retain(|note| note.code != NoteCode::NotPrecise);
        }
        if notes.is_empty() {
            return;
        }

        self.page.gap();
        for note in notes {
            show_note(&mut self.page, &paint(CAUTION, "note: "), PLAIN, note);
        }
        self.page.gap();
        self.notes_shown = self.report.notes.len();
    }

    fn show_conclusions(&mut self) {
        self.page.gap();
        for note in &self.report.conclusions {
            show_note(&mut self.page, &paint(ACCENT, "▶ "), BOLD, note);
        }
    }

    fn show_next_steps(&mut self) {
        self.page.gap();
        for (index, step) in self.report.next_steps().iter().enumerate() {
            let lead = if index == 0 { "Next," } else { "Or," };
            self.page.line(format!("{lead} to {}:", step.purpose));
            self.page
                .line(format!("  {}", paint(ACCENT, &step.command)));
        }
    }
}

fn show_note(page: &mut Page, lead: &str, style: anstyle::Style, note: &Note) {
    page.paragraph(lead, 2, style, &note.message);
    if let Some(fix) = &note.fix {
        page.paragraph(&paint(DIM, "  fix: "), 4, PLAIN, fix);
    }
}
