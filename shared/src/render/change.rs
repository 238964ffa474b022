//! Changes from a baseline, as the formats group and word them.

use super::{
    number::{human, plus_minus},
    report::on_several_pmus,
};
use crate::record::{ALL, Change};
use rustc_hash::FxHashSet;

/// A rise of this many percent reads better as a factor.
const TENFOLD: f64 = 900.0;

impl Change {
    /// In absolute terms, where a node has those.
    pub(super) fn amounts(&self) -> (Option<f64>, Option<f64>) {
        if self.path.is_empty() { (self.before, self.after) } else { (self.amount_before, self.amount_after) }
    }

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
        match self.relative() {
            Some((percent @ TENFOLD.., _)) => format!("×{}", human(percent / 100.0 + 1.0)),
            Some((percent, _)) => format!("{percent:+.1}%"),
            None => String::new(),
        }
    }

    /// Half the 95% interval of `difference`.
    pub(super) fn uncertainty(&self) -> String {
        plus_minus(self.relative().filter(|(percent, _)| *percent < TENFOLD).and_then(|(_, error)| error))
    }

    pub(super) fn arrow(&self) -> &'static str {
        match (self.significant, self.rose()) {
            (false, _) => "",
            (true, true) => "▲",
            (true, false) => "▼",
        }
    }

    /// The absolute difference and its error, in percent of the baseline.
    fn relative(&self) -> Option<(f64, Option<f64>)> {
        let (Some(before), Some(after)) = self.amounts() else { return None };
        let percent = |amount: f64| amount / before.abs() * 100.0;
        (before != 0.0).then(|| (percent(after - before), self.error.map(percent)))
    }
}

/// The changes of the whole run, then those of each tree, with a label where there are several.
pub(super) fn comparisons(changes: &[Change]) -> Vec<(String, &[Change])> {
    let shared = on_several_pmus(changes.iter().map(|change| (&*change.name, &*change.origin.pmu)));
    let shared: FxHashSet<_> = shared.into_iter().map(|(_, pmu)| pmu).collect();
    let label = |Change { origin, .. }: &Change| {
        let parts = [(origin.scope != ALL, origin.scope.as_str()), (shared.contains(origin.pmu.as_str()), &origin.pmu)];
        parts
            .iter()
            .filter(|(shown, part)| *shown && !part.is_empty())
            .map(|(_, part)| *part)
            .collect::<Vec<_>>()
            .join(" · ")
    };
    let groups =
        changes.chunk_by(|one, other| one.path.is_empty() == other.path.is_empty() && label(one) == label(other));
    groups.map(|group| (label(&group[0]), group)).collect()
}
