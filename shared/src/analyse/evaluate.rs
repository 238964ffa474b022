//! The metric set's formulas on one scope's totals.

use super::{Totals, estimate::DEVIATIONS, statistics::half_width};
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
const NUDGE: f64 = 0.05;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Estimate {
    pub value: Option<f64>,
    /// Half the 95% interval.
    pub error: Option<f64>,
}

impl Estimate {
    /// For a percentage: whether it is outside its range, and by how much.
    pub fn range_mark(self) -> Option<Mark> {
        let excess = self.value.map(|value| (value - 100.0).max(-value))?;
        let explained = FORMULA_SLACK + 2.0 * self.error.unwrap_or(0.0).min(50.0);
        // Rounding alone is not worth a mark.
        (excess > 1e-6).then_some(if excess > explained {
            Mark::Impossible
        } else {
            Mark::OutOfRange
        })
    }
}

pub struct Evaluation<'a> {
    pub metric_set: &'a MetricSet,
    pub totals: &'a Totals,
    /// By row.
    pub rows: Vec<Estimate>,
    degrees_of_freedom: Option<f64>,
}

impl<'a> Evaluation<'a> {
    /// `totals` are the mean of so many `runs`.
    pub fn new(metric_set: &'a MetricSet, totals: &'a Totals, runs: usize) -> Self {
        let degrees_of_freedom = (runs > 1).then_some(runs as f64 - 1.0);
        let mut evaluation = Self {
            metric_set,
            totals,
            rows: Vec::new(),
            degrees_of_freedom,
        };
        let estimate =
            |row: &BoundMetric| Some(evaluation.estimate(row.formula.as_ref().ok()?, &row.events));
        evaluation.rows = metric_set
            .rows
            .iter()
            .map(|row| estimate(row).unwrap_or_default())
            .collect();
        evaluation
    }

    pub fn estimate(&self, formula: &Expr<Term>, events: &[EventId]) -> Estimate {
        let Some(value) = value_of(formula, self.totals) else {
            return Estimate::default();
        };
        let totals = || events.iter().filter_map(|&id| self.totals.event(id));
        let is_known = totals().all(|total| total.coverage == 1.0 || !total.deviations.is_empty());
        let deviations = totals()
            .map(|total| total.deviations.len())
            .max()
            .filter(|_| is_known)
            .unwrap_or(0);
        let moved =
            |first| formula.evaluate_many::<DEVIATIONS>(&|term| self.totals.moved(*term, first));
        let moves = (0..deviations)
            .step_by(DEVIATIONS)
            .flat_map(moved)
            .take(deviations)
            .map(|moved| moved - value);
        Estimate {
            value: Some(value),
            error: half_width(moves, self.degrees_of_freedom),
        }
    }

    /// By event: how much its error adds to those of the rows, each of which counts by its `interest`.
    pub fn influence(&self, interest: &[f64]) -> Vec<f64> {
        let mut influence = vec![0.0; self.metric_set.events.len()];
        for ((row, estimate), interest) in self.metric_set.rows.iter().zip(&self.rows).zip(interest)
        {
            let (Ok(formula), Some(value)) = (&row.formula, estimate.value) else {
                continue;
            };
            let points = if row.path.is_empty() {
                TYPICAL_NODE / value
            } else {
                1.0
            };
            let slope = |id: EventId| {
                let factor = |term: &Term| {
                    if *term == Term::Event(id) {
                        1.0 + NUDGE
                    } else {
                        1.0
                    }
                };
                let nudged = formula.evaluate(&|term| factor(term) * self.totals.term(*term));
                Some((id, ((nudged - value) * points / NUDGE).abs()))
                    .filter(|(_, slope)| slope.is_normal())
            };
            let is_partial = |id: &EventId| {
                self.totals
                    .event(*id)
                    .is_some_and(|total| total.coverage < 1.0)
            };
            let slopes = Vec::from_iter(
                row.events
                    .iter()
                    .copied()
                    .filter(is_partial)
                    .filter_map(slope),
            );
            let squares: f64 = slopes.iter().map(|(_, slope)| slope * slope).sum();
            // A formula that has gone wild must not take all the time.
            let error = squares.sqrt().min(100.0);
            slopes.iter().for_each(|&(id, slope)| {
                influence[id] += interest * error * slope * slope / squares
            });
        }
        self.metric_set
            .asked
            .iter()
            .for_each(|asked| influence[asked.id] += TYPICAL_NODE);
        influence
    }

    pub fn is_over_threshold(&self, row: usize) -> bool {
        let value_of = |row: &usize| self.rows[*row].value.unwrap_or(f64::NAN);
        let threshold = self.metric_set.rows[row].threshold.as_ref();
        self.rows[row].value.is_some()
            && threshold.is_some_and(|threshold| is_true(threshold.evaluate(&value_of)))
    }

    /// The least coverage among a row's events.
    pub fn coverage(&self, row: usize) -> f64 {
        let row = &self.metric_set.rows[row];
        let coverage_of = |&id: &EventId| self.totals.event(id).map_or(0.0, |total| total.coverage);
        row.events
            .iter()
            .map(coverage_of)
            .fold(row.formula.is_ok().into(), f64::min)
    }

    /// The first of a row's events that could have been counted, and was not.
    pub fn uncounted(&self, row: usize) -> Option<EventId> {
        let is_uncounted = |id: &EventId| {
            self.totals
                .event(*id)
                .is_none_or(|total| total.value.is_none())
        };
        self.metric_set.rows[row]
            .events
            .iter()
            .copied()
            .find(is_uncounted)
    }

    /// All the `unit` on a PMU, which its nodes are percentages of.
    pub fn whole(&self, pmu: &str, unit: &str) -> Option<f64> {
        let whole = self
            .metric_set
            .wholes
            .iter()
            .find(|whole| whole.pmu == pmu)?;
        let slots = || value_of(whole.slots.as_ref()?, self.totals);
        match unit {
            "cycles" => self.totals.event(whole.cycles?)?.value,
            "uops" => {
                let retiring = self
                    .metric_set
                    .rows
                    .iter()
                    .position(|row| row.pmu == pmu && row.name == "Retiring")?;
                Some(slots()? * self.rows[retiring].value? / 100.0)
            }
            _ => slots(),
        }
    }
}

pub(super) fn value_of(formula: &Expr<Term>, totals: &Totals) -> Option<f64> {
    Some(formula.evaluate(&|term| totals.term(*term))).filter(|value| value.is_finite())
}
