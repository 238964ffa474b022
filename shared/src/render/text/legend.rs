//! The signs beside values, and the lines below a tree that explain them.

use super::page::{CAUTION, DIM, Page, paint};
use crate::record::Mark;
use std::collections::BTreeSet;

const MAX_FOOTNOTES: usize = 8;

/// What the signs on a page mean, gathered so that each is said once.
#[derive(Default)]
pub struct Legend {
    marks: BTreeSet<Mark>,
    /// The reasons why values are missing. The first is `[1]`.
    footnotes: Vec<String>,
    /// How many nodes the view leaves out.
    pub hidden_nodes: usize,
}

impl Legend {
    /// The painted signs to put beside a value. The legend will explain them.
    pub fn signs(&mut self, marks: &[Mark], reason: &Option<String>) -> String {
        self.marks.extend(marks);

        let mut signs: String = marks.iter().map(|mark| mark.sign()).collect();
        if let Some(reason) = reason
            && let Some(number) = self.footnote(reason)
        {
            signs += &format!("[{number}]");
        }
        paint(CAUTION, signs)
    }

    /// The number of a reason's footnote, which is added if there is room.
    fn footnote(&mut self, reason: &String) -> Option<usize> {
        if self.footnotes.len() < MAX_FOOTNOTES && !self.footnotes.contains(reason) {
            self.footnotes.push(reason.clone());
        }
        let index = self.footnotes.iter().position(|known| known == reason)?;
        Some(index + 1)
    }

    pub fn show(&self, page: &mut Page) {
        page.gap();
        for mark in &self.marks {
            let lead = paint(CAUTION, format!("{} ", mark.sign()));
            page.paragraph(&lead, 2, DIM, mark.meaning());
        }
        for (index, reason) in self.footnotes.iter().enumerate() {
            page.paragraph(&paint(CAUTION, format!("[{}] ", index + 1)), 4, DIM, reason);
        }
        if self.hidden_nodes > 0 {
            let hint = format!("-v shows {} more of the nodes.", self.hidden_nodes);
            page.line(paint(DIM, hint));
        }
    }
}
