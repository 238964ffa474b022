//! All that has been measured over one stretch of time, by lane, and its totals by scope.

use super::accounts::{self, Accounts};
use crate::{
    analyse::{Estimator, Total, Totals},
    catalog::TOOL,
    measure::{Scope, Slice},
    plan::{metric_set::MetricSet, pack::PmuPlan},
};
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct CountAccumulator {
    /// By bank and lane.
    lanes: BTreeMap<(usize, usize), (Scope, Estimator)>,
    pub accounts: Accounts,
    /// For how long counting was on.
    pub duration_s: f64,
    /// It holds this many runs of the command, each with a part of the groups.
    pub runs: u32,
}

impl CountAccumulator {
    pub fn observe(&mut self, lane: (usize, usize), scope: &Scope, slice: &Slice) {
        let (own, estimator) = self
            .lanes
            .entry(lane)
            .or_insert_with(|| (scope.clone(), Estimator::new(fastrand::u64(..))));
        own.label.clone_from(&scope.label);
        estimator.observe(slice);
    }

    /// By scope; with `merged`, all in one.
    pub fn totals(&self, metric_set: &MetricSet, plans: &[PmuPlan], merged: bool) -> Vec<Totals> {
        let runs = f64::from(self.runs.max(1));
        let duration_s = self.duration_s / runs;
        let mut scopes = BTreeMap::<[u32; 4], Totals>::new();
        let empty = |label: &str| Totals {
            scope: label.into(),
            time_s: None,
            duration_s: Some(duration_s),
            events: vec![None; metric_set.events.len()],
        };
        let all = Scope::all();
        let by_bank: Vec<Vec<_>> = plans
            .iter()
            .map(|plan| {
                (0..metric_set.events.len())
                    .filter(|&id| metric_set.events[id].pmu == plan.pmu)
                    .collect()
            })
            .collect();
        for (&(bank, _), (scope, estimator)) in &self.lanes {
            let scope = if merged { &all } else { scope };
            let events = &mut scopes
                .entry(scope.key)
                .or_insert_with(|| empty(&scope.label))
                .events;
            for &id in &by_bank[bank] {
                match (&mut events[id], estimator.total(id)) {
                    (Some(sum), total) => sum.add(&total),
                    (none, total) => *none = Some(total),
                }
            }
        }
        let accounts = if merged {
            self.accounts.merged()
        } else {
            self.accounts.clone()
        };
        for (key, (label, _)) in &accounts.0 {
            scopes.entry(*key).or_insert_with(|| empty(label));
        }
        if scopes.is_empty() {
            scopes.insert(all.key, empty(&all.label));
        }
        for (key, totals) in &mut scopes {
            for (id, total) in accounts::totals(
                metric_set,
                accounts.0.get(key).map(|(_, usage)| usage),
                self.duration_s,
            ) {
                totals.events[id] = Some(total);
            }
            for (event, total) in metric_set.events.iter().zip(&mut totals.events) {
                // An event whose whole PMU was refused still gets its `null`.
                if event.pmu != TOOL && plans.iter().all(|plan| plan.pmu != event.pmu) {
                    *total = Some(Total::default());
                }
                if let Some(total) = total {
                    total.scale(event.scale.unwrap_or(1.0) / runs);
                    total.present_s = total.present_s.map(|seconds| seconds / runs);
                    // Each rerun counts its groups for the whole of the work.
                    total.coverage = if runs > 1.0 && total.value.is_some() {
                        1.0
                    } else {
                        total.coverage
                    };
                }
            }
        }
        scopes.into_values().collect()
    }
}
