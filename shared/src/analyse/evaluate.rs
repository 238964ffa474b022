//! Applies a metric set's formulas to one scope's totals.

use super::{Totals, estimate::DEVIATIONS, rounding::Rounding, statistics::half_width};
use crate::{
    formula::{Expr, is_true},
    plan::metric_set::{BoundMetric, EventId, MetricSet, Term},
    record::Mark,
};

/// How far outside 0 to 100% the vendors' approximations take a node, in points.
const FORMULA_SLACK: f64 = 5.0;

/// A count, or a metric outside the tree, matters as much as a node of this many percent.
const TYPICAL_NODE: f64 = 30.0;

/// The relative change of an event by which a formula's slope is found.
const SLOPE_STEP: f64 = 0.05;

/// A formula's value, with its error.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Estimate {
    /// The value, unless an event was not counted or the formula divides by 0.
    pub value: Option<f64>,
    /// Half the width of the 95% interval, where that is known.
    pub error: Option<f64>,
}

impl Estimate {
    /// Returns the mark for a percentage that is outside 0 to 100. It is impossible if neither its
    /// error nor the vendor's approximations explain that.
    pub fn range_mark(self) -> Option<Mark> {
        let value = self.value?;
        let excess = (value - 100.0).max(-value);
        let explained = FORMULA_SLACK + 2.0 * self.error.unwrap_or(0.0).min(50.0);

        // Rounding alone is not worth a mark.
        let is_outside = excess > 1e-6;
        if !is_outside {
            None
        } else if excess > explained {
            Some(Mark::Impossible)
        } else {
            Some(Mark::OutOfRange)
        }
    }
}

/// The values of all metrics of a set, in one scope.
pub struct Evaluation<'a> {
    /// The metrics that were evaluated.
    pub metric_set: &'a MetricSet,
    /// The totals that they were evaluated on.
    pub totals: &'a Totals,
    /// The estimate for each of [`MetricSet::rows`].
    pub rows: Vec<Estimate>,
    /// Known only where the errors come from repeated runs.
    degrees_of_freedom: Option<f64>,
    rounding: Rounding,
}

impl<'a> Evaluation<'a> {
    /// Evaluates every metric on `totals`, which are the mean of so many `runs`.
    pub fn new(metric_set: &'a MetricSet, totals: &'a Totals, runs: usize) -> Self {
        let mut evaluation = Self {
            metric_set,
            totals,
            rows: Vec::new(),
            degrees_of_freedom: (runs > 1).then_some(runs as f64 - 1.0),
            rounding: Rounding::of(metric_set, totals),
        };
        let estimates = metric_set.rows.iter().map(|metric| match &metric.formula {
            Ok(formula) if metric.path.is_empty() => evaluation.estimate(formula, &metric.events),
            Ok(formula) => evaluation.estimate_node(formula, &metric.events),
            Err(_) => Estimate::default(),
        });
        evaluation.rows = estimates.collect();
        evaluation
    }

    /// Evaluates a formula over `events`. Its error comes from evaluating it again for each
    /// deviation, with all its events moved together.
    pub fn estimate(&self, formula: &Expr<Term>, events: &[EventId]) -> Estimate {
        let Some(value) = value_of(formula, self.totals) else {
            return Estimate::default();
        };

        let Some(count) = self.deviation_count(events) else {
            return Estimate {
                value: Some(value),
                error: None,
            };
        };

        // Repeated runs have a deviation each, so there can be more than one batch of them.
        let deviations = (0..count)
            .step_by(DEVIATIONS)
            .flat_map(|first| {
                formula.evaluate_many::<DEVIATIONS>(&|term| self.totals.deviated(*term, first))
            })
            .take(count)
            .map(|deviated| deviated - value);

        let rounding = self.rounding.error(formula, events, self.totals, value);
        let error = if count == 0 {
            rounding
        } else {
            let noise = half_width(deviations, self.degrees_of_freedom);
            noise.map(|noise| noise.hypot(rounding.unwrap_or(0.0)))
        };
        Estimate {
            value: Some(value),
            error,
        }
    }

    /// Evaluates a node. In the time that its events missed, it may have been anything from 0 to
    /// 100%. No error need reach further than that.
    fn estimate_node(&self, formula: &Expr<Term>, events: &[EventId]) -> Estimate {
        let mut estimate = self.estimate(formula, events);
        let totals = events.iter().filter_map(|&id| self.totals.event(id));
        let missed = totals.map(|total| total.missed).fold(0.0, f64::max);
        if let (Some(value), Some(error)) = (estimate.value, &mut estimate.error) {
            let widest = value.max(100.0 - value);
            *error = error.max(missed * widest).min(widest);
        }
        estimate
    }

    /// Returns how many deviations a formula over these events has, unless one of them was
    /// multiplexed and came without an error.
    fn deviation_count(&self, events: &[EventId]) -> Option<usize> {
        let mut count = 0;
        for total in events.iter().filter_map(|&id| self.totals.event(id)) {
            if total.coverage != 1.0 && total.deviations.is_empty() {
                return None;
            }
            let of_latency = total.latency.as_ref().map_or(0, |it| it.deviations.len());
            count = count.max(total.deviations.len()).max(of_latency);
        }
        Some(count)
    }

    /// Returns, for each event, how much its error adds to those of the metrics. `interest` has a
    /// weight for each of [`MetricSet::rows`]. The scheduler shares out its time by the result.
    pub fn influence(&self, interest: &[f64]) -> Vec<f64> {
        let mut influence = vec![0.0; self.metric_set.events.len()];

        let metrics = self.metric_set.rows.iter().zip(&self.rows);
        for ((metric, estimate), interest) in metrics.zip(interest) {
            let slopes = self.slopes(metric, estimate);
            let squares: f64 = slopes.iter().map(|(_, slope)| slope * slope).sum();
            // A formula that has gone wild must not take all the time.
            let error = squares.sqrt().min(100.0);
            for (id, slope) in slopes {
                influence[id] += interest * error * slope * slope / squares;
            }
        }

        for asked in &self.metric_set.asked {
            influence[asked.id] += TYPICAL_NODE;
        }
        influence
    }

    /// Returns each multiplexed event of a metric, with the points by which the metric moves for
    /// a relative change of 1 in that event.
    fn slopes(&self, metric: &BoundMetric, estimate: &Estimate) -> Vec<(EventId, f64)> {
        let (Ok(formula), Some(value)) = (&metric.formula, estimate.value) else {
            return Vec::new();
        };
        let points_per_unit = if metric.path.is_empty() {
            TYPICAL_NODE / value
        } else {
            1.0
        };

        let mut slopes = Vec::new();
        for &id in metric.events.iter().filter(|&&id| self.is_multiplexed(id)) {
            let raised = formula.evaluate(&|&term| {
                if term == Term::Event(id) {
                    (1.0 + SLOPE_STEP) * self.totals.term(term)
                } else {
                    self.totals.term(term)
                }
            });
            let slope = ((raised - value) * points_per_unit / SLOPE_STEP).abs();
            if slope.is_normal() {
                slopes.push((id, slope));
            }
        }
        slopes
    }

    fn is_multiplexed(&self, id: EventId) -> bool {
        self.totals
            .event(id)
            .is_some_and(|total| total.coverage < 1.0)
    }

    /// Tells whether a metric has a value, and its model's threshold holds.
    pub fn is_over_threshold(&self, row: usize) -> bool {
        let Some(threshold) = &self.metric_set.rows[row].threshold else {
            return false;
        };
        self.rows[row].value.is_some()
            && is_true(threshold.evaluate(&|&other| self.rows[other].value.unwrap_or(f64::NAN)))
    }

    /// Returns the least coverage among a metric's events, or 0 if it has no formula here.
    pub fn coverage(&self, row: usize) -> f64 {
        let metric = &self.metric_set.rows[row];
        let most = if metric.formula.is_ok() { 1.0 } else { 0.0 };
        metric
            .events
            .iter()
            .map(|&id| self.totals.event(id).map_or(0.0, |total| total.coverage))
            .fold(most, f64::min)
    }

    /// Returns the first of a metric's events that could have been counted, and was not.
    pub fn uncounted(&self, row: usize) -> Option<EventId> {
        let mut events = self.metric_set.rows[row].events.iter().copied();
        events.find(|&id| {
            self.totals
                .event(id)
                .is_none_or(|total| total.value.is_none())
        })
    }

    /// Returns the amount of `unit` on a PMU that its nodes are percentages of. The unit is
    /// `cycles`, `uops`, or else that of the model's slots.
    pub fn whole(&self, pmu: &str, unit: &str) -> Option<f64> {
        let whole = self.metric_set.whole(pmu)?;
        if unit == "cycles" {
            return self.totals.event(whole.cycles?)?.value;
        }

        let slots = value_of(whole.slots.as_ref()?, self.totals)?;
        if unit != "uops" {
            return Some(slots);
        }

        let mut metrics = self.metric_set.rows.iter();
        let retiring = metrics.position(|metric| metric.pmu == pmu && metric.name == "Retiring")?;
        Some(slots * self.rows[retiring].value? / 100.0)
    }
}

/// Returns a formula's value, if that is finite.
pub(super) fn value_of(formula: &Expr<Term>, totals: &Totals) -> Option<f64> {
    Some(formula.evaluate(&|term| totals.term(*term))).filter(|value| value.is_finite())
}
