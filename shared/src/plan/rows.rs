//! Turns the selected metrics of one PMU's model into rows of a metric set.

use super::{
    bind::Binder,
    causes::{CAUSE_LEVEL, add_causes},
    metric_set::{BoundMetric, EventId, MetricSet, Term, Whole},
    select::{Selection, parent_of, position},
};
use crate::{
    catalog::Model,
    formula::Expr,
    record::{Note, NoteCode},
};
use std::{collections::BTreeSet, convert::Infallible};

/// Adds the metrics of one PMU's model to a metric set. An `index` is a position in the model's
/// metrics, and a `row` is one in the set's.
pub(super) struct RowBuilder<'a> {
    metric_set: &'a mut MetricSet,
    binder: Binder<'a>,
    pmu: &'a str,
    model: &'a Model,
    /// The row of each metric that has been added.
    row_of_metric: Vec<Option<usize>>,
}

impl<'a> RowBuilder<'a> {
    pub fn new(
        metric_set: &'a mut MetricSet,
        binder: Binder<'a>,
        pmu: &'a str,
        model: &'a Model,
    ) -> Self {
        Self {
            metric_set,
            binder,
            pmu,
            model,
            row_of_metric: vec![None; model.metrics.len()],
        }
    }

    /// Adds the selected metrics, and those that their thresholds need.
    pub fn add_selected(mut self, selection: &Selection) {
        let model = self.model;
        let shown = self.selected(selection);
        let Some(&first) = shown.first() else {
            return;
        };

        for &index in &shown {
            let row = self.row(index);
            self.metric_set.rows[row].shown = true;
        }
        // Thresholds come second, as they depend on which deeper nodes have rows.
        for &index in &shown {
            if model.metrics[index].level > 0 {
                let row = self.row(index);
                self.metric_set.rows[row].threshold = self.threshold(index);
            }
        }

        if model.metrics[first].level > 0 {
            self.add_whole();
            self.metric_set.notes.extend(model.notes.iter().cloned());
        }
        if selection.is_empty() || selection.depth() >= CAUSE_LEVEL {
            add_causes(self.metric_set, &mut self.binder, self.pmu, model);
        }
        if self.metric_set.model.source.is_empty() {
            self.metric_set.model = model.about.clone();
        }
        let note = self.substitution_note();
        self.metric_set.notes.extend(note);
    }

    /// Returns the indexes of the metrics to show. With no selection, those are the nodes whose
    /// events are all at hand.
    fn selected(&mut self, selection: &Selection) -> Vec<usize> {
        let wanted = if selection.is_empty() {
            let metrics = self.model.metrics.iter();
            metrics
                .map(|metric| metric.level > 0 && self.binder.bind_name(&metric.name).is_ok())
                .collect()
        } else {
            selection.wanted(self.model)
        };
        (0..wanted.len()).filter(|&index| wanted[index]).collect()
    }

    /// Returns a metric's row, which is added, not shown, if it is new.
    fn row(&mut self, index: usize) -> usize {
        if let Some(row) = self.row_of_metric[index] {
            return row;
        }

        let metric = &self.model.metrics[index];
        let binding = self.binder.bind_name(&metric.name);
        let bound = self
            .metric_set
            .bound_metric(&metric.name, self.pmu, binding);

        let row = self.metric_set.rows.len();
        self.metric_set.rows.push(BoundMetric {
            path: self.model.path(metric),
            parent: parent_of(self.model, index).and_then(|parent| self.row_of_metric[parent]),
            unit: metric.unit.clone(),
            description: metric.description.clone(),
            ..bound
        });
        self.row_of_metric[index] = Some(row);
        row
    }

    /// Returns a node's threshold over rows. It adds the rows that the threshold needs, but for
    /// deeper nodes: those would cost a shallow run its counters.
    fn threshold(&mut self, index: usize) -> Option<Expr<usize>> {
        let model = self.model;
        let metric = &model.metrics[index];
        let threshold = metric.threshold.parse::<Expr>().ok()?;

        let Ok(threshold) = threshold.substitute(&mut |name| {
            let usable = position(model, name).filter(|&other| {
                self.row_of_metric[other].is_some() || model.metrics[other].level <= metric.level
            });
            Ok::<_, Infallible>(match usable {
                Some(other) => Expr::Name(self.row(other)),
                None => Expr::Number(f64::NAN),
            })
        });
        Some(threshold)
    }

    fn add_whole(&mut self) {
        let model = self.model;
        let slots = self.binder.bind_formula(&model.slots);
        let whole = Whole {
            pmu: self.pmu.into(),
            slots: self.metric_set.add_formula(slots).ok(),
            cycles: self.single_event(&model.cycles),
            instructions: self.single_event(&model.instructions),
        };
        self.metric_set.wholes.push(whole);
    }

    /// Adds what a name stands for, and returns its id if that is just one event.
    fn single_event(&mut self, name: &str) -> Option<EventId> {
        match self.metric_set.add_formula(self.binder.bind_name(name)) {
            Ok(Expr::Name(Term::Event(id))) => Some(id),
            _ => None,
        }
    }

    fn substitution_note(&self) -> Option<Note> {
        let substitutes = &self.binder.used_substitutes;
        let reason = &substitutes.first()?.reason;
        let events: BTreeSet<_> = substitutes.iter().map(|used| used.event.as_str()).collect();
        let events = Vec::from_iter(events).join(", ");

        let message = format!(
            "On {}, other events stand in for {events}: {reason}",
            self.pmu
        );
        Some(Note::new(NoteCode::Substituted, message))
    }
}
