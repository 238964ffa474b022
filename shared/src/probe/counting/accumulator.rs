//! All that has been counted over one stretch of time, and its totals by scope.

use super::{
    setup::Setup,
    tool_events::{self, Accounts},
};
use crate::{
    analyse::{Analysis, Estimator, PhasedRun, RawCount, RetireLatency, Total, Totals},
    catalog::TOOL,
    measure::Slice,
    open::{Scope, ScopeId},
    plan::metric_set::EventId,
    record::Phase,
};
use std::{collections::BTreeMap, mem};

pub(super) struct CountAccumulator {
    /// An estimator for each PMU and scope, by the PMU's index and the scope's number there.
    estimators: BTreeMap<(usize, usize), (Scope, Estimator)>,
    accounts: Accounts,
    /// The time for which counting was on.
    pub duration_s: f64,
    /// It holds this many runs of the command, each with a part of the groups.
    pub runs: u32,
    /// The retire latencies that a sampler has measured.
    pub latencies: Vec<(EventId, RetireLatency)>,
    /// The source of the estimators' seeds.
    random: fastrand::Rng,
}

impl CountAccumulator {
    pub fn new(random: fastrand::Rng) -> Self {
        Self {
            estimators: BTreeMap::new(),
            accounts: Accounts::default(),
            duration_s: 0.0,
            runs: 1,
            latencies: Vec::new(),
            random,
        }
    }

    /// Gives all that it holds, and starts afresh.
    pub fn take(&mut self) -> Self {
        let fresh = Self::new(self.random.fork());
        mem::replace(self, fresh)
    }

    pub fn observe(&mut self, key: (usize, usize), scope: &Scope, slice: &Slice) {
        let (known, estimator) = self
            .estimators
            .entry(key)
            .or_insert_with(|| (scope.clone(), Estimator::new(self.random.u64(..))));
        known.label.clone_from(&scope.label);
        estimator.observe(slice);
    }

    /// Adds a stretch of time, with the kernel's accounts at its two ends.
    pub fn add_time(&mut self, seconds: f64, before: &Accounts, after: &Accounts) {
        self.duration_s += seconds;
        self.accounts.add_change(before, after);
    }

    /// What the kernel has counted of each event, once for each scope.
    pub fn raw_counts(&self) -> impl Iterator<Item = (EventId, RawCount)> {
        let estimators = self.estimators.values();
        estimators.flat_map(|(_, estimator)| estimator.raw_counts())
    }

    /// The totals of each scope.
    pub fn totals(&self, setup: &Setup) -> Vec<Totals> {
        self.totals_by(setup, &self.accounts, |scope| scope)
    }

    /// The totals of all scopes together.
    pub fn merged_totals(&self, setup: &Setup) -> Totals {
        let all = Scope::all();
        let mut totals = self.totals_by(setup, &self.accounts.merged(), |_| &all);
        totals.pop().unwrap_or_else(|| self.empty(setup, &all))
    }

    /// The phases of each tree, given the totals of each scope.
    pub fn phases(&self, setup: &Setup, analysis: &Analysis, scopes: &[Totals]) -> Vec<Phase> {
        let mut phases = Vec::new();
        for (&(pmu, _), (scope, estimator)) in &self.estimators {
            let pmu = &setup.plans[pmu].pmu;
            if setup.metric_set.whole(pmu).is_some()
                && let Some(totals) = scopes.iter().find(|totals| totals.scope == scope.label)
            {
                phases.extend(analysis.phases(&PhasedRun {
                    pmu,
                    estimates: &estimator.estimates(),
                    totals,
                }));
            }
        }
        phases
    }

    fn totals_by<'a>(
        &'a self,
        setup: &Setup,
        accounts: &Accounts,
        target_of: impl Fn(&'a Scope) -> &'a Scope,
    ) -> Vec<Totals> {
        let events = &setup.metric_set.events;
        let mut events_by_pmu: Vec<Vec<_>> = Vec::new();
        for plan in &setup.plans {
            events_by_pmu.push(
                (0..events.len())
                    .filter(|&id| events[id].pmu == plan.pmu)
                    .collect(),
            );
        }

        let mut scopes = BTreeMap::<ScopeId, Totals>::new();
        for (&(pmu, _), (scope, estimator)) in &self.estimators {
            let scope = target_of(scope);
            let totals = scopes
                .entry(scope.id)
                .or_insert_with(|| self.empty(setup, scope));
            let estimates = estimator.estimates();
            for &id in &events_by_pmu[pmu] {
                let total = estimates.total(id);
                match &mut totals.events[id] {
                    Some(sum) => sum.add(&total),
                    none => *none = Some(total),
                }
            }
        }

        for scope in accounts.scopes() {
            scopes
                .entry(scope.id)
                .or_insert_with(|| self.empty(setup, scope));
        }
        if scopes.is_empty() {
            let all = Scope::all();
            scopes.insert(all.id, self.empty(setup, &all));
        }

        for (id, totals) in &mut scopes {
            tool_events::fill_in(
                totals,
                &setup.metric_set,
                accounts.of_scope(*id),
                self.duration_s,
            );
            self.finish(totals, setup);
        }
        scopes.into_values().collect()
    }

    fn empty(&self, setup: &Setup, scope: &Scope) -> Totals {
        Totals {
            scope: scope.label.clone(),
            scope_kind: scope.id.kind(),
            time_s: None,
            duration_s: Some(self.duration_s / f64::from(self.runs)),
            events: vec![None; setup.metric_set.events.len()],
        }
    }

    /// Puts each total into its event's unit, and makes it that of one run.
    fn finish(&self, totals: &mut Totals, setup: &Setup) {
        let runs = f64::from(self.runs);
        setup.hide_silent(totals);
        for (id, latency) in &self.latencies {
            if let Some(total) = &mut totals.events[*id] {
                total.latency = Some(latency.clone());
            }
        }

        for (event, total) in setup.metric_set.events.iter().zip(&mut totals.events) {
            // An event whose whole PMU was refused still gets its `null`.
            if event.pmu != TOOL && setup.plans.iter().all(|plan| plan.pmu != event.pmu) {
                *total = Some(Total::default());
            }
            let Some(total) = total else { continue };

            total.scale(event.scale.unwrap_or(1.0) / runs);
            total.present_s = total.present_s.map(|seconds| seconds / runs);
            // Each rerun counts its groups for the whole of the work.
            if self.runs > 1 && total.value.is_some() {
                total.coverage = 1.0;
            }
        }
    }
}
