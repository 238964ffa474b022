//! The functions' trees, as text and HTML both show them.

use super::{number::percent, words::gist};
use crate::record::{Function, SampledNode, SampledTree, Unattributed};

/// A cause of unattributed cycles is named from this percent on.
const NOTABLE_SHARE: f64 = 0.5;

/// The hot functions on one type of core.
#[derive(Default)]
pub(super) struct FunctionTrees {
    pub pmu: String,
    pub functions: Vec<Function>,
    pub rest: Option<Unattributed>,
}

impl FunctionTrees {
    /// The names of level 1, which all functions share.
    pub fn top_names(&self) -> impl Iterator<Item = &str> {
        let first = self.functions.iter().take(1);
        first.flat_map(|it| it.tree.top()).map(|node| &*node.name)
    }

    /// The facts about the cycles that the first `shown` functions leave.
    pub fn rest_facts(&self, shown: usize) -> Vec<String> {
        let mut facts = Vec::new();
        let hidden = &self.functions[shown..];
        if !hidden.is_empty() {
            let share = percent(Some(hidden.iter().map(|it| it.share).sum()));
            facts.push(format!("{share} in {} more", hidden.len()));
        }

        if let Some(rest) = &self.rest {
            let parts = [
                (rest.kernel, "kernel"),
                (rest.share - rest.kernel - rest.unsampled, "small functions"),
                (rest.unsampled, "no samples"),
            ];
            let notable = parts
                .into_iter()
                .filter(|(share, _)| *share >= NOTABLE_SHARE);
            let parts = Vec::from_iter(
                notable.map(|(share, what)| format!("{what} {}", percent(Some(share)))),
            );

            let mut fact = format!("{} not attributed", percent(Some(rest.share)));
            if !parts.is_empty() {
                fact += &format!(": {}", parts.join(", "));
            }
            facts.push(fact);
        }
        facts
    }
}

impl SampledTree {
    /// The nodes of level 1.
    pub(super) fn top(&self) -> impl Iterator<Item = &SampledNode> {
        self.nodes.iter().filter(|node| node.level == 1)
    }

    /// The verdict in a word or two.
    pub(super) fn gist(&self) -> String {
        gist(self.verdict, &self.path)
    }
}
