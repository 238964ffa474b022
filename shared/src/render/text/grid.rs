//! A row for each interval and scope. Columns keep their places from one interval to the next.

use super::{
    page::{BOLD, DIM, PLAIN, Page, clip, pad, paint},
    sheet::{self, Heading, Kind},
    tree::Legend,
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
const KEYS: [(&str, char); 3] = [("time", '>'), ("scope", '<'), ("pmu", '<')];

#[derive(Default)]
pub struct Grid {
    key_widths: [usize; 3],
    /// By their kind, and then in the order that they came.
    columns: Vec<Heading>,
    widths: FxHashMap<Heading, usize>,
    /// None when the headings above no longer fit the columns.
    rows_since_heading: Option<usize>,
}

struct Row {
    keys: [String; 3],
    cells: FxHashMap<Heading, String>,
}

impl Grid {
    pub fn show(&mut self, page: &mut Page, results: &Results, view: View, legend: &mut Legend) {
        let time = results
            .time_s
            .map(|time| format!("{time:7.3}"))
            .unwrap_or_default();
        let rows = sheet::rows(results, view.all_nodes).into_iter().map(|row| {
            let scope = if row.scope == ALL && results.scopes.len() == 1 {
                ""
            } else {
                row.scope
            };
            let keys = [
                time.clone(),
                paint(PLAIN, tail(scope)),
                paint(PLAIN, row.pmu),
            ];
            self.make_room_for_keys(&keys);
            let cell = |entry: sheet::Entry| {
                let text = paint(if entry.stands_out { BOLD } else { PLAIN }, entry.text);
                let signs = legend.signs(entry.marks, entry.reason);
                let text = if entry.reason.is_some() && !signs.is_empty() {
                    signs
                } else {
                    signs + &text
                };
                self.make_room(&entry.heading, &text);
                (entry.heading, text)
            };
            Row {
                keys,
                cells: row.entries.into_iter().map(cell).collect(),
            }
        });
        let rows: Vec<_> = rows.collect();
        self.columns.sort_by_key(|heading| heading.kind);
        let blocks = self.blocks(page.width);
        for block in &blocks {
            if blocks.len() > 1
                || self
                    .rows_since_heading
                    .is_none_or(|rows| rows >= ROWS_PER_HEADING)
            {
                page.gap();
                let line = self.line(KEYS.map(|(name, _)| name), block, page.width, |heading| {
                    Some(paint(PLAIN, &heading.name))
                });
                page.line(paint(DIM, line.unwrap_or_default().trim_end()));
                self.rows_since_heading = Some(0);
            }
            for Row { keys, cells } in &rows {
                let cell = |heading: &Heading| cells.get(heading).cloned();
                self.line(keys.each_ref().map(String::as_str), block, page.width, cell)
                    .inspect(|line| page.line(line));
            }
        }
        self.rows_since_heading = self.rows_since_heading.map(|shown| shown + rows.len());
    }

    fn make_room_for_keys(&mut self, keys: &[String; 3]) {
        for ((width, key), (name, _)) in self.key_widths.iter_mut().zip(keys).zip(KEYS) {
            let needed = display_width(key).max(name.len());
            if !key.is_empty() && needed > *width {
                (*width, self.rows_since_heading) = (needed, None);
            }
        }
    }

    fn make_room(&mut self, heading: &Heading, text: &str) {
        // Room to grow, so that the headings seldom come again. The last column takes what is left.
        let needed = match heading.kind {
            Kind::Node | Kind::Orphan => display_width(text).max(6),
            Kind::Ipc => display_width(text),
            Kind::Count | Kind::Value => display_width(text).next_multiple_of(4) + 1,
            Kind::Bottleneck => 0,
        };
        if self.widths.get(heading).is_none_or(|width| needed > *width) {
            let width = needed.max(display_width(&paint(PLAIN, &heading.name)));
            self.columns.extend(
                self.widths
                    .insert(heading.clone(), width)
                    .is_none()
                    .then(|| heading.clone()),
            );
            self.rows_since_heading = None;
        }
    }

    /// Splits the columns into runs that each fit the page.
    fn blocks(&self, page_width: usize) -> Vec<Range<usize>> {
        let room = page_width.saturating_sub(
            self.key_widths
                .iter()
                .filter(|width| **width > 0)
                .map(|width| width + 1)
                .sum(),
        );
        let (mut blocks, mut used) = (Vec::<Range<usize>>::new(), 0);
        for (index, width) in self
            .columns
            .iter()
            .map(|heading| self.widths[heading])
            .enumerate()
        {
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

    /// None where the row has nothing in this block.
    fn line(
        &self,
        keys: [&str; 3],
        block: &Range<usize>,
        page_width: usize,
        cell: impl Fn(&Heading) -> Option<String>,
    ) -> Option<String> {
        let keys = keys
            .iter()
            .zip(self.key_widths)
            .zip(KEYS)
            .filter(|((_, width), _)| *width > 0);
        let mut line = keys
            .map(|((key, width), (_, align))| pad(key, align, width))
            .collect::<Vec<_>>()
            .join(" ");
        let mut filled = false;
        for heading in &self.columns[block.clone()] {
            let width = self.widths[heading];
            let text = cell(heading).inspect(|_| filled = true).unwrap_or_default();
            line += "  ";
            line += &match heading.kind {
                Kind::Bottleneck => clip(
                    &text,
                    page_width.saturating_sub(display_width(&line)).max(width),
                ),
                _ => pad(&text, '>', width),
            };
        }
        filled.then_some(line)
    }
}

/// The end of a long scope, where a cgroup's path differs from the others.
fn tail(scope: &str) -> String {
    match scope.chars().count().checked_sub(MAX_SCOPE_WIDTH + 1) {
        Some(extra) => ['…']
            .into_iter()
            .chain(scope.chars().skip(extra + 2))
            .collect(),
        None => scope.into(),
    }
}
