//! Changes from a baseline, as the formats group and word them.

use super::{
    number::{human, plus_minus},
    report::on_several_pmus,
};
use crate::record::{ALL, Change};
use rustc_hash::FxHashSet;

impl Change {
    /// Whether more of it is worse.
    pub(super) fn is_cost(&self) -> bool {
        !self.path.is_empty()
            || ["seconds", "s", "cycles", "slots"].contains(&self.unit.as_str())
            || self.name == "cycles"
    }

    pub(super) fn rose(&self) -> bool {
        match self.amounts() {
            (Some(before), Some(after)) => after > before,
            _ => self.after > self.before,
        }
    }

    /// Significant, in a node large enough to matter.
    pub(super) fn is_notable(&self) -> bool {
        self.significant && (self.before > Some(3.0) || self.after > Some(3.0))
    }

    pub(super) fn difference(&self) -> String {
        match (self.factor(), self.percent()) {
            (Some(factor), _) => format!("×{}", human(factor)),
            (_, Some(percent)) => format!("{percent:+.1}%"),
            _ => String::new(),
        }
    }

    /// Half the 95% interval of `difference`.
    pub(super) fn uncertainty(&self) -> String {
        let before = self
            .amounts()
            .0
            .filter(|_| self.percent().is_some() && self.factor().is_none());
        plus_minus(
            self.error
                .zip(before)
                .map(|(error, before)| error / before.abs() * 100.0),
        )
    }

    pub(super) fn arrow(&self) -> &'static str {
        match (self.significant, self.rose()) {
            (false, _) => "",
            (true, true) => "▲",
            (true, false) => "▼",
        }
    }
}

/// The changes of the whole run, then those of each tree, with a label where there are several.
pub(super) fn comparisons(changes: &[Change]) -> Vec<(String, &[Change])> {
    let shared = on_several_pmus(
        changes
            .iter()
            .map(|change| (&*change.name, &*change.origin.pmu)),
    );
    let shared: FxHashSet<_> = shared.into_iter().map(|(_, pmu)| pmu).collect();
    let label = |Change { origin, .. }: &Change| {
        let parts = [
            (origin.scope != ALL, origin.scope.as_str()),
            (shared.contains(origin.pmu.as_str()), &origin.pmu),
        ];
        parts
            .iter()
            .filter(|(shown, part)| *shown && !part.is_empty())
            .map(|(_, part)| *part)
            .collect::<Vec<_>>()
            .join(" · ")
    };
    let groups = changes.chunk_by(|one, other| {
        one.path.is_empty() == other.path.is_empty() && label(one) == label(other)
    });
    groups.map(|group| (label(&group[0]), group)).collect()
}
