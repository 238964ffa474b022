//! What is known of the events in one scope, which is all that the formulas see.

use crate::plan::metric_set::{MetricSet, Term};

/// What is known of one event in one scope.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Total {
    /// In the event's unit, scaled to the whole time on its PMU; None if it was not counted.
    pub value: Option<f64>,
    pub coverage: f64,
    /// Independent errors whose squares sum to the variance; empty where that is unknown. Events that were counted
    /// together err together, so a formula is evaluated with the nth deviation of all its events at once.
    pub deviations: Vec<f64>,
    /// The number of boxes that it is the sum of, where that is known.
    pub sources: Option<u32>,
    /// How long its PMU was in use in this scope, where that is known.
    pub present_s: Option<f64>,
}

/// One scope over one stretch of time.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Totals {
    pub scope: String,
    pub time_s: Option<f64>,
    pub duration_s: Option<f64>,
    /// By `EventId`. None for an event that has no place in this scope.
    pub events: Vec<Option<Total>>,
}

impl Total {
    /// Adds another box or CPU. One that was in use and not counted leaves the sum unknown.
    pub fn add(&mut self, other: &Self) {
        let (own_s, other_s) = (
            self.present_s.unwrap_or(0.0),
            other.present_s.unwrap_or(0.0),
        );
        if own_s == 0.0 {
            *self = Self {
                sources: self.sources,
                ..other.clone()
            };
        } else if other_s > 0.0 {
            self.value = self.value.zip(other.value).map(|(a, b)| a + b);
            self.coverage = (self.coverage * own_s + other.coverage * other_s) / (own_s + other_s);
            self.present_s = Some(own_s + other_s);
            self.deviations
                .resize(self.deviations.len().max(other.deviations.len()), 0.0);
            self.deviations
                .iter_mut()
                .zip(&other.deviations)
                .for_each(|(own, other)| *own += other);
        }
        self.sources = self.sources.zip(other.sources).map(|(a, b)| a + b);
    }

    pub fn scale(&mut self, factor: f64) {
        self.value
            .iter_mut()
            .chain(&mut self.deviations)
            .for_each(|number| *number *= factor);
    }
}

impl Totals {
    pub fn event(&self, id: usize) -> Option<&Total> {
        self.events.get(id)?.as_ref()
    }

    /// The time that the scope spent on a PMU, where that is known.
    pub fn present_s(&self, metric_set: &MetricSet, pmu: &str) -> Option<f64> {
        let on_pmu = metric_set
            .events
            .iter()
            .zip(&self.events)
            .filter(|(event, _)| event.pmu == pmu);
        on_pmu
            .filter_map(|(_, total)| total.as_ref()?.present_s)
            .reduce(f64::max)
    }

    /// NaN if it is unknown.
    pub(super) fn term(&self, term: Term) -> f64 {
        let value = match term {
            Term::Event(id) => self.event(id).and_then(|total| total.value),
            Term::Sources(id) => self
                .event(id)
                .and_then(|total| total.sources)
                .map(f64::from),
            Term::Duration => self.duration_s,
        };
        value.unwrap_or(f64::NAN)
    }

    /// A term, moved by each of its deviations from the `first` on.
    pub(super) fn moved<const K: usize>(&self, term: Term, first: usize) -> [f64; K] {
        let mut values = [self.term(term); K];
        if let Term::Event(id) = term
            && let Some(deviations) = self
                .event(id)
                .and_then(|total| total.deviations.get(first..))
        {
            values
                .iter_mut()
                .zip(deviations)
                .for_each(|(value, deviation)| *value += deviation);
        }
        values
    }

    /// The mean of repeated runs. Its errors come from their spread, so they cover what varies from run to run.
    pub fn mean(runs: &[Self]) -> Self {
        let [first, _, ..] = runs else {
            return runs.first().cloned().unwrap_or_default();
        };
        let mean = |values: &[f64]| {
            (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
        };
        let events = (0..first.events.len()).map(|id| {
            let totals: Vec<_> = runs.iter().filter_map(|run| run.event(id)).collect();
            let mean_of = |part: fn(&Total) -> Option<f64>| {
                mean(
                    &totals
                        .iter()
                        .filter_map(|total| part(total))
                        .collect::<Vec<_>>(),
                )
            };
            // A run that never came to a hybrid CPU's PMU did nothing there.
            let value_in = |total: &Total| {
                total
                    .value
                    .or(total.present_s.filter(|&seconds| seconds == 0.0))
            };
            let value = mean_of(|total| total.value).and(mean_of(value_in));
            let count = totals.iter().filter_map(|total| value_in(total)).count() as f64;
            let deviation = |total: &&Total| {
                value_in(total)
                    .zip(value)
                    .map_or(0.0, |(own, mean)| own - mean)
            };
            let spread = totals
                .iter()
                .map(|total| deviation(total) / (count * (count - 1.0)).sqrt());
            Some(Total {
                value,
                coverage: mean_of(|total| Some(total.coverage))?,
                deviations: if count > 1.0 {
                    spread.collect()
                } else {
                    Vec::new()
                },
                sources: totals.first()?.sources,
                present_s: mean_of(|total| total.present_s),
            })
        });
        let duration_s = mean(
            &runs
                .iter()
                .filter_map(|run| run.duration_s)
                .collect::<Vec<_>>(),
        );
        Self {
            scope: first.scope.clone(),
            time_s: None,
            duration_s,
            events: events.collect(),
        }
    }
}
