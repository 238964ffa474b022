//! Turns totals into records. `counts`, `metrics` and `findings` each make one kind of them.

use super::{Evaluation, Totals};
use crate::{
    catalog::Catalog,
    event::{Identity, Privilege},
    plan::metric_set::{BoundMetric, EventId, MetricSet},
    record::{Origin, Record},
};
use std::cell::OnceCell;

/// Makes the records of a metric set, for any number of scopes and intervals.
pub struct Analysis<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) metric_set: &'a MetricSet,
    /// The modes that a finding's events to sample are limited to.
    pub privilege: Privilege,
    /// The events that the kernel would not open, each with its reason.
    pub refused: &'a [(Identity, String)],
    /// The events that locate each node. They are kept, as each of many CPUs can have a finding.
    pub(super) locators: Vec<OnceCell<Vec<String>>>,
}

impl<'a> Analysis<'a> {
    /// Makes an analysis for all modes, with no refused events.
    pub fn new(catalog: &'a Catalog, metric_set: &'a MetricSet) -> Self {
        Self {
            catalog,
            metric_set,
            privilege: Privilege::default(),
            refused: &[],
            locators: vec![OnceCell::new(); metric_set.rows.len()],
        }
    }

    /// Adds the `node`, `value` and `finding` records of one scope to `out`.
    pub fn metrics(&self, totals: &Totals, out: &mut Vec<Record>) {
        self.add_derived(&Evaluation::new(self.metric_set, totals, 1), &[], out);
    }

    /// Adds all the records of one scope to `out`, given the scope's totals in each run.
    pub fn report(&self, runs: &[Totals], out: &mut Vec<Record>) {
        let mean = match runs {
            [only] => only,
            _ => &Totals::mean(runs),
        };
        let evaluation = Evaluation::new(self.metric_set, mean, runs.len());

        let mut repeats = Vec::new();
        if runs.len() > 1 {
            repeats.extend(
                runs.iter()
                    .map(|run| Evaluation::new(self.metric_set, run, 1)),
            );
        }

        self.add_counts(&evaluation, &repeats, out);
        self.add_derived(&evaluation, &repeats, out);
    }

    /// Adds the records that come from formulas. An interval gets no findings.
    fn add_derived(&self, evaluation: &Evaluation, repeats: &[Evaluation], out: &mut Vec<Record>) {
        let pmus = self.reported_pmus(evaluation.totals);
        for (row, metric) in self.metric_set.rows.iter().enumerate() {
            if metric.shown && pmus.contains(&metric.pmu.as_str()) {
                out.push(self.metric_record(evaluation, repeats, row));
            }
        }

        if evaluation.totals.time_s.is_none() {
            self.add_latencies(evaluation, out);
            out.extend(
                self.findings(evaluation, &pmus)
                    .into_iter()
                    .map(Record::from),
            );
        }
    }

    /// Returns the PMUs whose metrics belong in a scope's report.
    fn reported_pmus(&self, totals: &Totals) -> Vec<&'a str> {
        let metrics = &self.metric_set.rows;

        // The overall scope also shows the metrics that have no events, so that they can say why.
        // But `-C` may name no CPU of one type of core, which needs no explaining.
        let omits_absent = self.catalog.machine.is_hybrid()
            && self.refused.is_empty()
            && metrics.iter().any(|metric| has_place(metric, totals));
        let shows_absent = totals.scope == crate::record::ALL && !omits_absent;

        let mut pmus = Vec::new();
        for of_one_pmu in metrics.chunk_by(|a, b| a.pmu == b.pmu) {
            let pmu = of_one_pmu[0].pmu.as_str();
            let mut own = metrics.iter().filter(|metric| metric.pmu == pmu);
            if self.was_used(pmu, totals)
                && (shows_absent || own.any(|metric| has_place(metric, totals)))
            {
                pmus.push(pmu);
            }
        }
        pmus
    }

    /// Tells whether a PMU is anything but the type of core that the program never ran on.
    pub(super) fn was_used(&self, pmu: &str, totals: &Totals) -> bool {
        !self.catalog.machine.is_hybrid() || totals.present_s(self.metric_set, pmu) != Some(0.0)
    }

    /// Tells the user why an event has no value in a scope.
    pub(super) fn why_uncounted(&self, totals: &Totals, id: EventId) -> String {
        let event = &self.metric_set.events[id];
        let identity = event.identity();
        let refusal = self
            .refused
            .iter()
            .find(|(refused, _)| *refused == identity);

        if let Some((_, reason)) = refusal {
            reason.clone()
        } else if event.name == "fault_time" && totals.event(id).is_some() {
            "the kernel time cannot be split into page faults and system calls".into()
        } else if totals.event(id).is_none() {
            format!("{} has no value for {} alone", event.name, totals.scope)
        } else if totals.present_s(self.metric_set, &event.pmu) == Some(0.0) {
            format!("nothing ran on {}", event.pmu)
        } else {
            format!("{} was not counted", event.name)
        }
    }
}

/// Tells whether any event of a metric has a place in a scope.
fn has_place(metric: &BoundMetric, totals: &Totals) -> bool {
    metric.events.iter().any(|&id| totals.event(id).is_some())
}

/// Returns the fields that say where and when a record's value was measured.
pub(super) fn origin(pmu: &str, totals: &Totals) -> Origin {
    Origin {
        pmu: pmu.into(),
        scope: totals.scope.clone(),
        time_s: totals.time_s,
    }
}
