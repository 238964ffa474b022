//! The remarks beside values, and the footnotes below a tree.

use super::page::{CAUTION, DIM, Page, paint};
use crate::record::Mark;

const MAX_FOOTNOTES: usize = 8;

/// The marks of a value that rests on an assumption.
const APPROXIMATE: [Mark; 3] = [Mark::SmtEstimate, Mark::DefaultLatency, Mark::Substituted];

/// Writes `≈` before a value that rests on an assumption.
pub fn about(marks: &[Mark], value: String) -> String {
    let is_approximate = marks.iter().any(|mark| APPROXIMATE.contains(mark));
    if is_approximate && value != "-" {
        format!("≈{value}")
    } else {
        value
    }
}

/// The lines below a tree, gathered so that each is said once.
#[derive(Default)]
pub struct Legend {
    /// The reasons why values are missing. The first is `[1]`.
    footnotes: Vec<String>,
    /// How many nodes the view leaves out.
    pub hidden_nodes: usize,
    /// Whether a node is shown that is larger than its parent.
    pub has_overlap: bool,
}

impl Legend {
    /// The painted remark on a value that is missing or impossible.
    pub fn remarks(&mut self, marks: &[Mark], reason: &Option<String>) -> String {
        if let Some(number) = reason.as_ref().and_then(|reason| self.footnote(reason)) {
            paint(CAUTION, format!("[{number}]"))
        } else if marks.contains(&Mark::Impossible) {
            paint(CAUTION, "impossible")
        } else {
            String::new()
        }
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
        for (index, reason) in self.footnotes.iter().enumerate() {
            page.paragraph(&paint(CAUTION, format!("[{}] ", index + 1)), 4, DIM, reason);
        }
        if self.has_overlap {
            let text = "Stalls overlap, so a node can be larger than its parent.";
            page.line(paint(DIM, text));
        }
        if self.hidden_nodes > 0 {
            let hint = format!("-v shows {} more of the nodes.", self.hidden_nodes);
            page.line(paint(DIM, hint));
        }
    }
}
