//! The absolute quantities behind a tree, as its records give them.

use super::{Count, Node};

impl Count {
    /// Of the counts with a role, those in the widest mode: for each PMU and role, the one that was counted longest.
    pub fn principals<'a>(counts: impl IntoIterator<Item = &'a Self>) -> Vec<&'a Self> {
        let mut counts: Vec<_> = counts
            .into_iter()
            .filter(|count| count.role.is_some() && count.value.is_some())
            .collect();
        let widest = counts.iter().map(|count| count.mode).min();
        counts.retain(|count| Some(count.mode) == widest);
        let kind = |count: &'a Self| (&count.origin.pmu, &count.role);
        counts.sort_by(|a, b| {
            kind(a)
                .cmp(&kind(b))
                .then(b.coverage.total_cmp(&a.coverage))
        });
        counts.dedup_by_key(|count| kind(count));
        counts
    }

    pub fn has_role(&self, role: &str) -> bool {
        self.role.as_deref() == Some(role)
    }

    /// What happened on the count's own PMU, so that those of a hybrid CPU add up.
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
    /// What it is a share of, by the nodes of its scope. The largest gives that with the least rounding.
    pub fn whole<'a>(&self, scope: impl IntoIterator<Item = &'a Self>) -> Option<f64> {
        let alike = scope
            .into_iter()
            .filter(|other| other.origin.pmu == self.origin.pmu && other.unit == self.unit);
        let known =
            alike.filter_map(|other| other.value.filter(|&value| value > 0.0).zip(other.amount));
        known
            .min_by(|a, b| b.0.total_cmp(&a.0))
            .map(|(value, amount)| amount / value * 100.0)
    }
}
