//! The absolute quantities behind a tree, as its records give them.

use super::{Count, Node};

impl Count {
    /// Picks the counts that stand for the cycles, instructions and slots of each PMU: those in
    /// the widest mode and, among equals, the one that was counted longest.
    pub fn principals<'a>(counts: impl IntoIterator<Item = &'a Self>) -> Vec<&'a Self> {
        let mut counts: Vec<_> = counts
            .into_iter()
            .filter(|count| count.role.is_some() && count.value.is_some())
            .collect();

        let widest = counts.iter().map(|count| count.mode).min();
        counts.retain(|count| Some(count.mode) == widest);

        counts.sort_by(|a, b| {
            let longest_first = b.coverage.total_cmp(&a.coverage);
            a.pmu_and_role().cmp(&b.pmu_and_role()).then(longest_first)
        });
        counts.dedup_by_key(|count| count.pmu_and_role());
        counts
    }

    fn pmu_and_role(&self) -> (&str, Option<&str>) {
        (&self.origin.pmu, self.role.as_deref())
    }

    /// Whether the event is the `cycles`, `instructions` or `slots` that `role` names.
    pub fn has_role(&self, role: &str) -> bool {
        self.role.as_deref() == Some(role)
    }

    /// The count of what happened on its own PMU, so that the counts of a hybrid CPU add up.
    pub fn unscaled(&self) -> Self {
        let Some(share) = self.residency.filter(|&share| share > 0.0) else {
            return self.clone();
        };
        let part = |whole: f64| (whole * share).round();
        Self {
            value: self.value.map(part),
            error: self.error.map(part),
            repeats: self.repeats.iter().copied().map(part).collect(),
            coverage: (self.coverage / share).min(1.0),
            residency: None,
            ..self.clone()
        }
    }
}

impl Node {
    /// The absolute amount that the node is a share of, worked out from the nodes of its scope.
    /// The largest node gives it with the least rounding error.
    pub fn whole<'a>(&self, scope: impl IntoIterator<Item = &'a Self>) -> Option<f64> {
        let (percent, amount) = scope
            .into_iter()
            .filter(|other| other.origin.pmu == self.origin.pmu && other.unit == self.unit)
            .filter_map(|other| other.value.zip(other.amount))
            .filter(|&(percent, _)| percent > 0.0)
            .min_by(|(a, _), (b, _)| b.total_cmp(a))?;
        Some(amount / percent * 100.0)
    }
}
