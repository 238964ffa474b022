//! What is known of the events in one scope, which is all that the formulas see.

use super::RetireLatency;
use crate::plan::metric_set::{EventId, MetricSet, Term};
use crate::record::ScopeKind;

/// What is known of one event in one scope.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Total {
    /// The count in the event's unit, scaled to the whole time on its PMU, if it was counted.
    pub value: Option<f64>,
    /// The share of that time in which the event was on a counter, from 0 to 1.
    pub coverage: f64,
    /// The share of that time in which another user of the PMU kept the event off the counters for
    /// long stretches. The rest of the time is no fair sample of those.
    pub missed: f64,
    /// Independent errors whose squares sum to the variance; empty where that is unknown. Events
    /// that were counted together err together, so a formula is evaluated with the nth deviation
    /// of all its events at once.
    pub deviations: Vec<f64>,
    /// The number of boxes that the value is the sum of, where that is known.
    pub sources: Option<u32>,
    /// How long the event's PMU was in use in this scope, where that is known.
    pub present_s: Option<f64>,
    /// The event's retire latency, where a sampler has measured it.
    pub latency: Option<RetireLatency>,
}

/// The totals of all events in one scope, over one stretch of time.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Totals {
    /// The scope's label, as the records give it.
    pub scope: String,
    /// What the scope covers. A live run knows that, whatever a cgroup or a thread is called.
    pub scope_kind: ScopeKind,
    /// The end of the interval, in seconds from the start. The totals of a whole run have none.
    pub time_s: Option<f64>,
    /// The length of the interval or run, where that is known.
    pub duration_s: Option<f64>,
    /// Each event's total, by [`EventId`]. An event that has no place in this scope has none.
    pub events: Vec<Option<Total>>,
}

impl Total {
    /// Adds another box or CPU. One that was in use and not counted leaves the sum unknown.
    pub fn add(&mut self, other: &Self) {
        let own_s = self.present_s.unwrap_or(0.0);
        let other_s = other.present_s.unwrap_or(0.0);
        let sources = self.sources.zip(other.sources).map(|(a, b)| a + b);

        if own_s == 0.0 {
            *self = other.clone();
        } else if other_s > 0.0 {
            self.value = self.value.zip(other.value).map(|(a, b)| a + b);
            self.coverage = (self.coverage * own_s + other.coverage * other_s) / (own_s + other_s);
            self.missed = (self.missed * own_s + other.missed * other_s) / (own_s + other_s);
            self.present_s = Some(own_s + other_s);

            let length = self.deviations.len().max(other.deviations.len());
            self.deviations.resize(length, 0.0);
            for (own, other) in self.deviations.iter_mut().zip(&other.deviations) {
                *own += other;
            }
        }
        self.sources = sources;
    }

    /// Multiplies the value and its errors, as for a change of unit.
    pub fn scale(&mut self, factor: f64) {
        if let Some(value) = &mut self.value {
            *value *= factor;
        }
        for deviation in &mut self.deviations {
            *deviation *= factor;
        }
    }

    /// Returns the mean of one event's totals in repeated runs, if there are any.
    fn mean(runs: &[&Self]) -> Option<Self> {
        let sources = runs.first()?.sources;
        let values: Vec<_> = runs.iter().map(|run| run.value_or_idle()).collect();
        let value = if runs.iter().any(|run| run.value.is_some()) {
            mean(values.iter().flatten().copied())
        } else {
            None
        };

        // The squares of these deviations sum to the variance of the mean.
        let mut deviations = Vec::new();
        let count = values.iter().flatten().count() as f64;
        if count > 1.0 {
            for own in values {
                let difference = own.zip(value).map_or(0.0, |(own, mean)| own - mean);
                deviations.push(difference / (count * (count - 1.0)).sqrt());
            }
        }

        Some(Self {
            value,
            coverage: mean(runs.iter().map(|run| run.coverage))?,
            missed: mean(runs.iter().map(|run| run.missed))?,
            deviations,
            sources,
            present_s: mean(runs.iter().filter_map(|run| run.present_s)),
            latency: None,
        })
    }

    /// Returns the value, or 0 for a run that never came to this PMU of a hybrid CPU.
    fn value_or_idle(&self) -> Option<f64> {
        self.value
            .or(self.present_s.filter(|&seconds| seconds == 0.0))
    }
}

impl Totals {
    /// Returns an event's total, if the event has a place in this scope.
    pub fn event(&self, id: EventId) -> Option<&Total> {
        self.events.get(id)?.as_ref()
    }

    /// Returns an event's retire latency, if that was measured.
    pub(super) fn latency(&self, id: EventId) -> Option<&RetireLatency> {
        self.event(id)?.latency.as_ref()
    }

    /// Returns the time that the scope spent on a PMU, where that is known.
    pub fn present_s(&self, metric_set: &MetricSet, pmu: &str) -> Option<f64> {
        metric_set
            .events
            .iter()
            .zip(&self.events)
            .filter(|(event, _)| event.pmu == pmu)
            .filter_map(|(_, total)| total.as_ref()?.present_s)
            .reduce(f64::max)
    }

    /// Returns the mean of repeated runs. Its errors come from their spread, so they cover what
    /// varies from run to run.
    pub fn mean(runs: &[Self]) -> Self {
        let [first, _, ..] = runs else {
            return runs.first().cloned().unwrap_or_default();
        };

        let events = (0..first.events.len()).map(|id| {
            let totals: Vec<_> = runs.iter().filter_map(|run| run.event(id)).collect();
            Total::mean(&totals)
        });
        Self {
            scope: first.scope.clone(),
            scope_kind: first.scope_kind,
            time_s: None,
            duration_s: mean(runs.iter().filter_map(|run| run.duration_s)),
            events: events.collect(),
        }
    }

    /// Returns the value of a formula's term, or NaN if it is unknown.
    pub(super) fn term(&self, term: Term) -> f64 {
        let value = match term {
            Term::Event(id) => self.event(id).and_then(|total| total.value),
            Term::Sources(id) => self
                .event(id)
                .and_then(|total| total.sources)
                .map(f64::from),
            Term::Latency(id) => self.latency(id).map(|latency| latency.mean),
            Term::Duration => self.duration_s,
        };
        value.unwrap_or(f64::NAN)
    }

    /// Returns `K` values of a term, each moved by one of its deviations from the `first` on.
    pub(super) fn deviated<const K: usize>(&self, term: Term, first: usize) -> [f64; K] {
        let mut values = [self.term(term); K];
        let deviations = match term {
            Term::Event(id) => self.event(id).map(|total| &total.deviations),
            Term::Latency(id) => self.latency(id).map(|latency| &latency.deviations),
            Term::Sources(_) | Term::Duration => None,
        };
        if let Some(deviations) = deviations.and_then(|all| all.get(first..)) {
            for (value, deviation) in values.iter_mut().zip(deviations) {
                *value += deviation;
            }
        }
        values
    }
}

fn mean(values: impl Iterator<Item = f64> + Clone) -> Option<f64> {
    let count = values.clone().count();
    (count > 0).then(|| values.sum::<f64>() / count as f64)
}
