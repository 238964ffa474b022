//! The words for the phases of a run.

use super::{report::Tree, words::share_of};
use crate::record::{Phase, Verdict};

/// What stands above the phases of a tree.
pub(super) const PHASES_CAPTION: &str = "The bottleneck changes during the run";

impl Phase {
    /// The phase's share of the time.
    pub(super) fn lead(&self) -> String {
        format!("{:.0}% of the time", self.share)
    }

    /// The phase's bottleneck, with its value.
    pub(super) fn headline(&self) -> String {
        let Some(last) = self.path.last() else {
            return "no node is over its threshold".into();
        };

        let mut text = self.path.join(" > ");
        if let Some(node) = self.nodes.iter().find(|node| node.name == *last)
            && let Some(value) = node.value
        {
            text += &format!(", {value:.1}% of {}", share_of(&node.unit));
        }
        if self.verdict == Verdict::Tie {
            text += ", in a tie";
        }
        text
    }

    /// The phase's advice, unless the tree's leading findings have it.
    pub(super) fn own_advice(&self, tree: &Tree) -> Option<&str> {
        let is_given = tree.leaders().iter().any(|it| it.advice == self.advice);
        (!is_given && !self.advice.is_empty()).then_some(&self.advice)
    }
}
