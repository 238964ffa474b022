//! A row for each interval and scope. Columns keep their places from one interval to the next.

use super::{
    cells::{self, Cell, ColumnKind, Heading, Row},
    legend::{Legend, about},
    page::{BOLD, DIM, PLAIN, Page, clip, pad, paint},
};
use crate::{
    record::ALL,
    render::{View, report::Results},
};
use rustc_hash::FxHashMap;
use std::ops::Range;
use textwrap::core::display_width;

/// The headings come again after about a screen.
const ROWS_PER_HEADING: usize = 40;
const MAX_SCOPE_WIDTH: usize = 28;
/// The name and the alignment of each column that tells rows apart.
const KEYS: [(&str, char); 3] = [("time", '>'), ("scope", '<'), ("pmu", '<')];

/// A table that grows by intervals, and whose columns widen as they must.
#[derive(Default)]
pub struct Grid {
    key_widths: [usize; 3],
    /// The columns, by their kind and then in the order that they came.
    columns: Vec<Heading>,
    widths: FxHashMap<Heading, usize>,
    /// The rows since the last headings. It is `None` once those do not fit the columns.
    rows_since_heading: Option<usize>,
}

struct PaintedRow {
    keys: [String; 3],
    cells: FxHashMap<Heading, String>,
}

impl Grid {
    pub fn show(&mut self, page: &mut Page, results: &Results, view: View, legend: &mut Legend) {
        let rows: Vec<_> = cells::rows(results, view)
            .into_iter()
            .map(|row| self.paint_row(row, results, legend))
            .collect();
        self.columns.sort_by_key(|heading| heading.kind);

        let blocks = self.blocks(page.width);
        for block in &blocks {
            let is_heading_due = self
                .rows_since_heading
                .is_none_or(|rows| rows >= ROWS_PER_HEADING);
            if blocks.len() > 1 || is_heading_due {
                self.show_headings(page, block);
            }

            for row in &rows {
                let keys = row.keys.each_ref().map(String::as_str);
                let cell = |heading: &Heading| row.cells.get(heading).cloned();
                if let Some(line) = self.line(keys, block, page.width, cell) {
                    page.line(line);
                }
            }
        }

        if let Some(shown) = &mut self.rows_since_heading {
            *shown += rows.len();
        }
    }

    /// Paints a row's cells, and widens the columns to hold them.
    fn paint_row(&mut self, row: Row, results: &Results, legend: &mut Legend) -> PaintedRow {
        let time = results.time_s.map(|time| format!("{time:7.3}"));
        let is_only_scope = row.scope == ALL && results.scopes.len() == 1;
        let scope = if is_only_scope { "" } else { row.scope };
        let keys = [
            time.unwrap_or_default(),
            paint(PLAIN, tail(scope)),
            paint(PLAIN, row.pmu),
        ];
        self.make_room_for_keys(&keys);

        let mut cells = FxHashMap::default();
        cells.reserve(row.cells.len());
        for cell in row.cells {
            let text = paint_cell(&cell, legend);
            self.make_room(&cell.heading, &text);
            cells.insert(cell.heading, text);
        }
        PaintedRow { keys, cells }
    }

    fn show_headings(&mut self, page: &mut Page, block: &Range<usize>) {
        let keys = KEYS.map(|(name, _)| name);
        let line = self.line(keys, block, page.width, |heading| {
            Some(paint(PLAIN, &heading.name))
        });

        page.gap();
        page.line(paint(DIM, line.unwrap_or_default().trim_end()));
        self.rows_since_heading = Some(0);
    }

    fn make_room_for_keys(&mut self, keys: &[String; 3]) {
        for ((width, key), (name, _)) in self.key_widths.iter_mut().zip(keys).zip(KEYS) {
            let needed = display_width(key).max(name.len());
            if !key.is_empty() && needed > *width {
                *width = needed;
                self.rows_since_heading = None;
            }
        }
    }

    fn make_room(&mut self, heading: &Heading, text: &str) {
        // Columns get room to grow, so that the headings seldom come again. The last column takes
        // what is left.
        let needed = match heading.kind {
            ColumnKind::Node | ColumnKind::Orphan => display_width(text).max(6),
            ColumnKind::Ipc => display_width(text),
            ColumnKind::Count | ColumnKind::Value => display_width(text).next_multiple_of(4) + 1,
            ColumnKind::Bottleneck => 0,
        };

        if self.widths.get(heading).is_none_or(|width| needed > *width) {
            let width = needed.max(display_width(&paint(PLAIN, &heading.name)));
            if self.widths.insert(heading.clone(), width).is_none() {
                self.columns.push(heading.clone());
            }
            self.rows_since_heading = None;
        }
    }

    /// Splits the columns into runs that each fit the page.
    fn blocks(&self, page_width: usize) -> Vec<Range<usize>> {
        let shown_keys = self.key_widths.iter().filter(|width| **width > 0);
        let room = page_width.saturating_sub(shown_keys.map(|width| width + 1).sum());

        let mut blocks: Vec<Range<usize>> = Vec::new();
        let mut used = 0;
        for (index, heading) in self.columns.iter().enumerate() {
            let width = self.widths[heading];
            used += width + 2;
            match blocks.last_mut() {
                Some(block) if used <= room + 1 => block.end += 1,
                _ => {
                    blocks.push(index..index + 1);
                    used = width + 2;
                }
            }
        }
        blocks
    }

    /// Lays out the keys and one block of a row, unless the row has no cell in that block.
    fn line(
        &self,
        keys: [&str; 3],
        block: &Range<usize>,
        page_width: usize,
        cell: impl Fn(&Heading) -> Option<String>,
    ) -> Option<String> {
        let mut padded_keys = Vec::new();
        for ((key, width), (_, align)) in keys.iter().zip(self.key_widths).zip(KEYS) {
            if width > 0 {
                padded_keys.push(pad(key, align, width));
            }
        }

        let mut line = padded_keys.join(" ");
        let mut has_cell = false;
        for heading in &self.columns[block.clone()] {
            let text = cell(heading);
            has_cell |= text.is_some();

            let text = text.unwrap_or_default();
            let width = self.widths[heading];
            line += "  ";
            if heading.kind == ColumnKind::Bottleneck {
                let room = page_width.saturating_sub(display_width(&line));
                line += &clip(&text, room.max(width));
            } else {
                line += &pad(&text, '>', width);
            }
        }
        has_cell.then_some(line)
    }
}

/// A cell's text. A remark takes the place of a value that is missing or impossible.
fn paint_cell(cell: &Cell, legend: &mut Legend) -> String {
    let remarks = legend.remarks(cell.marks, cell.reason);
    if !remarks.is_empty() {
        return remarks;
    }
    let style = if cell.stands_out { BOLD } else { PLAIN };
    paint(style, about(cell.marks, cell.text.clone()))
}

/// Cuts a long scope to its end, where a cgroup's path differs from the others.
fn tail(scope: &str) -> String {
    let length = scope.chars().count();
    if length <= MAX_SCOPE_WIDTH {
        return scope.into();
    }
    let end: String = scope.chars().skip(length - (MAX_SCOPE_WIDTH - 1)).collect();
    format!("…{end}")
}
