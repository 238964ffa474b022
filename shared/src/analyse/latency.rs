//! Retire latencies: for how many cycles an instruction that had some event held up retirement.
//!
//! Since Meteor Lake, some of Intel's formulas multiply a count by such a latency. It cannot be
//! counted. Each precise sample of the event carries one, and the formula takes their mean:
//!
//! ```text
//! Cond_TK_Mispredicts = mispredicted taken branches x their mean retire latency / cycles
//!                     = 20,000,000 x 18 / 1,000,000,000 = 36%
//! ```
//!
//! A CPU has over twenty of these events, and a run has samples for a few. So the counting probe
//! names those that the suspect branch needs, and a sampler tells it their means. Until then such a
//! node takes the vendor's default or fixed cost, or has no value.

use super::{Analysis, Evaluation, bottleneck_paths, report::origin, statistics::half_width};
use crate::{
    catalog::vendor::RETIRE_LATENCY,
    plan::metric_set::EventId,
    record::{Record, Value},
};
use std::{collections::BTreeSet, iter};

/// The run's time is dealt out to batches, whose spread gives the error. Samples that are close in
/// time are alike, so their own spread would give too small a one.
const BATCHES: usize = 16;
/// The length is no round number, so that no batch keeps step with a program's timer.
const BATCH_STRETCH_NS: u64 = 3_700_000;
/// Latencies have a long tail, so a mean of fewer samples or batches says little.
const LEAST_SAMPLES: u64 = 30;
const LEAST_BATCHES: usize = 4;

/// The mean retire latency of an event.
#[derive(Debug, Clone, PartialEq)]
pub struct RetireLatency {
    /// The mean, in cycles.
    pub mean: f64,
    /// Independent errors whose squares sum to the variance.
    pub deviations: Vec<f64>,
}

/// The retire latencies of one event's samples, added up.
#[derive(Debug, Clone, Default)]
pub struct LatencySums {
    samples: u64,
    batches: [Batch; BATCHES],
}

#[derive(Debug, Clone, Copy, Default)]
struct Batch {
    events: f64,
    cycles: f64,
}

impl LatencySums {
    /// Adds a sample. It stands for `period` events, so a busy phase weighs more than a quiet one.
    pub fn add(&mut self, cycles: u16, period: u64, time_ns: u64) {
        let batch = &mut self.batches[(time_ns / BATCH_STRETCH_NS % BATCHES as u64) as usize];
        batch.events += period as f64;
        batch.cycles += period as f64 * f64::from(cycles);
        self.samples += 1;
    }

    /// Whether there are samples, and all say 0, as from a CPU or a kernel that has no latencies.
    pub fn is_blank(&self) -> bool {
        self.samples >= LEAST_SAMPLES && self.batches.iter().all(|batch| batch.cycles == 0.0)
    }

    /// The mean, if the samples suffice for one.
    pub fn latency(&self) -> Option<RetireLatency> {
        let batches = self.batches.iter().filter(|it| it.events > 0.0).count();
        if self.samples < LEAST_SAMPLES || batches < LEAST_BATCHES || self.is_blank() {
            return None;
        }

        let events: f64 = self.batches.iter().map(|batch| batch.events).sum();
        let mean = self.batches.iter().map(|batch| batch.cycles).sum::<f64>() / events;

        // The mean is fitted to the batches, which takes one degree of freedom from them.
        let widening = (batches as f64 / (batches - 1) as f64).sqrt();
        let deviation = |batch: Batch| widening * (batch.cycles - mean * batch.events) / events;
        Some(RetireLatency {
            mean,
            deviations: self.batches.map(deviation).into(),
        })
    }
}

impl Evaluation<'_> {
    /// Returns the events whose latencies are needed to rank the nodes along the leading paths, and
    /// right below their ends. An event that has not occurred needs none.
    pub fn suspect_latencies(&self) -> BTreeSet<EventId> {
        let metrics = &self.metric_set.rows;
        let mut ids = BTreeSet::new();
        if metrics.iter().all(|metric| metric.latencies.is_empty()) {
            return ids;
        }

        let mut suspects = BTreeSet::new();
        for whole in &self.metric_set.wholes {
            for path in bottleneck_paths(self, &whole.pmu) {
                let end = path.row.filter(|_| path.leads);
                suspects.extend(iter::successors(end, |&row| metrics[row].parent));
            }
        }

        for metric in metrics {
            if metric.parent.is_some_and(|row| suspects.contains(&row)) {
                ids.extend(&metric.latencies);
            }
        }
        ids.retain(|&id| {
            self.totals
                .event(id)
                .is_some_and(|it| it.value != Some(0.0))
        });
        ids
    }

    /// Returns the first event whose latency a metric would take, and which has no measured one.
    pub(super) fn unmeasured_latency(&self, row: usize) -> Option<EventId> {
        let mut ids = self.metric_set.rows[row].latencies.iter().copied();
        ids.find(|&id| self.totals.latency(id).is_none())
    }

    /// Tells whether some of these siblings have measured latencies, and another has no value for
    /// the lack of one. They cannot be ranked then.
    pub(super) fn has_only_some_latencies(&self, siblings: &[usize]) -> bool {
        let is_measured = |&row: &usize| {
            let mut ids = self.metric_set.rows[row].latencies.iter();
            ids.any(|&id| self.totals.latency(id).is_some())
        };
        let is_missing =
            |&row: &usize| self.rows[row].value.is_none() && self.unmeasured_latency(row).is_some();
        siblings.iter().any(is_measured) && siblings.iter().any(is_missing)
    }
}

impl Analysis<'_> {
    /// Adds a `value` record for each latency that was measured.
    pub(super) fn add_latencies(&self, evaluation: &Evaluation, out: &mut Vec<Record>) {
        for (id, event) in self.metric_set.events.iter().enumerate() {
            if let Some(latency) = evaluation.totals.latency(id) {
                out.push(Record::from(Value {
                    name: format!("{}{RETIRE_LATENCY}", event.name),
                    origin: origin(&event.pmu, evaluation.totals),
                    value: Some(latency.mean),
                    unit: "cycles".into(),
                    error: half_width(latency.deviations.iter().copied(), None),
                    ..Value::default()
                }));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sums_of(samples: impl IntoIterator<Item = (u16, u64)>) -> LatencySums {
        let mut sums = LatencySums::default();
        for (ms, (cycles, period)) in (0..).zip(samples) {
            sums.add(cycles, period, ms * 1_000_000);
        }
        sums
    }

    #[test]
    fn a_sample_weighs_as_much_as_the_events_that_it_stands_for() {
        let sums = sums_of([(10, 900), (110, 100)].repeat(50));
        assert_eq!(sums.latency().unwrap().mean, 20.0);
    }

    #[test]
    fn few_samples_or_only_zeros_give_no_mean() {
        assert_eq!(sums_of([(10, 1); 29]).latency(), None);
        assert_eq!(sums_of([(0, 1); 100]).latency(), None);
        assert_eq!(sums_of([(10, 0); 100]).latency(), None);
    }
}
