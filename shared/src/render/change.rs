//! Changes from a baseline, as the formats group and word them.

use super::{
    number::{human, plus_minus, quantity},
    report::on_several_pmus,
    words::without_generics,
};
use crate::record::{ALL, Change, CodeKind, Origin};
use rustc_hash::FxHashSet;

/// A node matters once it has more than this percent, in either run.
const NOTABLE_PERCENT: f64 = 3.0;
/// Of the functions, callers or waits, so many are shown, and any further significant ones.
const CODE_ROWS: usize = 8;

impl Change {
    /// The name and the amounts in a few words: `parse (46.2 ms to 60.1 ms, +30.1%)`.
    pub fn summary(&self) -> String {
        let (before, after) = self.amounts();
        let [before, after] = [before, after].map(|it| quantity(it.unwrap_or(0.0), &self.unit));
        let name = without_generics(&self.name);
        format!("{name} ({before} to {after}, {})", self.difference())
    }

    /// Whether more of the measure is worse.
    pub(super) fn is_cost(&self) -> bool {
        self.is_node()
            || self.kind.is_some()
            || ["seconds", "s", "cycles", "slots"].contains(&self.unit.as_str())
            || self.name == "cycles"
    }

    pub(super) fn rose(&self) -> bool {
        match self.amounts() {
            (Some(before), Some(after)) => after > before,
            _ => self.after > self.before,
        }
    }

    /// Whether the change is significant, and its node large enough to matter.
    pub(super) fn is_notable(&self) -> bool {
        let least = Some(NOTABLE_PERCENT);
        self.significant && (self.before > least || self.after > least)
    }

    /// The difference as a percent or a factor: `+12.5%`, `×14`.
    pub(super) fn difference(&self) -> String {
        match (self.factor(), self.percent()) {
            (Some(factor), _) => format!("×{}", human(factor)),
            (_, Some(percent)) => format!("{percent:+.1}%"),
            _ if self.kind.is_some() => "new".into(),
            _ => String::new(),
        }
    }

    /// Half the 95% interval of a difference that is given in percent.
    pub(super) fn uncertainty(&self) -> String {
        if self.percent().is_none() || self.factor().is_some() {
            return String::new();
        }

        let (before, _) = self.amounts();
        let relative = self
            .error
            .zip(before)
            .map(|(error, before)| error / before.abs() * 100.0);
        match relative {
            // A change has no upper bound, so a wide interval may still tell much.
            Some(relative @ 0.05..) if self.significant => format!("±{relative:.1}"),
            _ => plus_minus(relative),
        }
    }

    /// What stands beside the difference: its uncertainty, or that it is too small to get an arrow
    /// though noise does not explain it.
    pub(super) fn remark(&self) -> String {
        if let (Some(before), Some(after)) = self.amounts()
            && self
                .error
                .is_some_and(|error| (after - before).abs() > error)
            && !self.significant
        {
            return "slight".into();
        }
        self.uncertainty()
    }

    pub(super) fn arrow(&self) -> &'static str {
        if !self.significant {
            ""
        } else if self.rose() {
            "▲"
        } else {
            "▼"
        }
    }
}

/// Groups the changes of the whole run and those of each tree, with labels where there are several.
pub(super) fn comparisons(changes: &[Change]) -> Vec<(String, &[Change])> {
    let names = changes
        .iter()
        .map(|change| (&*change.name, &*change.origin.pmu));
    let ambiguous_pmus: FxHashSet<_> = on_several_pmus(names)
        .into_iter()
        .map(|(_, pmu)| pmu)
        .collect();
    let label = |change: &Change| match change.kind {
        Some(CodeKind::Function) => "Functions".into(),
        Some(CodeKind::Caller) => "Callers, by all that they call".into(),
        Some(CodeKind::Wait) => "Waits".into(),
        None => group_label(&change.origin, &ambiguous_pmus),
    };

    changes
        .chunk_by(|one, other| one.is_node() == other.is_node() && label(one) == label(other))
        .map(|group| (label(&group[0]), worth_showing(group)))
        .collect()
}

/// A group without its tail of code that has not changed.
fn worth_showing(group: &[Change]) -> &[Change] {
    let is_wanted = |change: &Change| change.kind.is_none() || change.significant;
    let wanted = group.iter().rposition(is_wanted).map_or(0, |last| last + 1);
    &group[..wanted.max(CODE_ROWS).min(group.len())]
}

fn group_label(origin: &Origin, ambiguous_pmus: &FxHashSet<&str>) -> String {
    let mut parts = Vec::new();
    if origin.scope != ALL {
        parts.push(origin.scope.as_str());
    }
    if ambiguous_pmus.contains(origin.pmu.as_str()) {
        parts.push(&origin.pmu);
    }

    parts.retain(|part| !part.is_empty());
    parts.join(" · ")
}
