//! The `count` records of an analysis.

use super::{Analysis, Estimate, Evaluation, evaluate::value_of, report::origin};
use crate::{
    formula::Expr,
    plan::metric_set::{EventId, Term, Whole},
    record::{Count, Mode, Record},
};

/// What one `count` record reports.
struct Quantity<'a> {
    name: &'a str,
    unit: &'a str,
    formula: &'a Expr<Term>,
    /// The event that gives the record its PMU, coverage and error.
    event: EventId,
    /// Whether only a metric needs it, and the user did not ask for it.
    supporting: bool,
}

impl Quantity<'_> {
    /// Rounds an estimated number of events, which has no unit, to a whole number.
    fn round(&self, value: f64) -> f64 {
        if self.unit.is_empty() {
            value.round()
        } else {
            value
        }
    }
}

impl Analysis<'_> {
    /// Adds the counts that the user asked for, and then those behind the metrics.
    pub(super) fn add_counts(
        &self,
        evaluation: &Evaluation,
        repeats: &[Evaluation],
        out: &mut Vec<Record>,
    ) {
        self.add_asked_counts(evaluation, repeats, out);
        self.add_supporting_counts(evaluation, repeats, out);
        for whole in &self.metric_set.wholes {
            if self.was_used(&whole.pmu, evaluation.totals)
                && let Some(slots) = self.computed_slots(evaluation, repeats, whole)
            {
                out.push(slots.into());
            }
        }
    }

    fn add_asked_counts(
        &self,
        evaluation: &Evaluation,
        repeats: &[Evaluation],
        out: &mut Vec<Record>,
    ) {
        for (index, asked) in self.metric_set.asked.iter().enumerate() {
            let mut earlier = self.metric_set.asked[..index].iter();
            if earlier.any(|other| other.id == asked.id && other.name == asked.name) {
                continue;
            }

            let quantity = Quantity {
                name: &asked.name,
                unit: &asked.unit,
                formula: &asked.formula,
                event: asked.id,
                supporting: false,
            };
            out.extend(self.count(evaluation, repeats, &quantity).map(Record::from));
        }
    }

    fn add_supporting_counts(
        &self,
        evaluation: &Evaluation,
        repeats: &[Evaluation],
        out: &mut Vec<Record>,
    ) {
        let mut is_asked = vec![false; self.metric_set.events.len()];
        for asked in &self.metric_set.asked {
            is_asked[asked.id] = true;
        }

        for (id, event) in self.metric_set.events.iter().enumerate() {
            // An interval keeps only the absolute quantities. The rest would triple its size.
            let is_kept = evaluation.totals.time_s.is_none() || self.role(id).is_some();
            if is_asked[id] || !is_kept || !self.was_used(&event.pmu, evaluation.totals) {
                continue;
            }

            let quantity = Quantity {
                name: &event.name,
                unit: &event.unit,
                formula: &Expr::Name(Term::Event(id)),
                event: id,
                supporting: true,
            };
            out.extend(self.count(evaluation, repeats, &quantity).map(Record::from));
        }
    }

    /// Returns the slots of a PMU that has no event for them, so that its model computes them.
    fn computed_slots(
        &self,
        evaluation: &Evaluation,
        repeats: &[Evaluation],
        whole: &Whole,
    ) -> Option<Count> {
        let Some(formula @ Expr::Binary(..)) = &whole.slots else {
            return None;
        };
        let mut events = self.metric_set.events.iter().enumerate();
        if events.any(|(id, event)| event.pmu == whole.pmu && self.role(id) == Some("slots")) {
            return None;
        }

        let quantity = Quantity {
            name: "slots",
            unit: "",
            formula,
            event: whole.cycles?,
            supporting: true,
        };
        Some(Count {
            role: Some("slots".into()),
            ..self.count(evaluation, repeats, &quantity)?
        })
    }

    /// Makes a quantity's record, if its event has a place in the scope.
    fn count(
        &self,
        evaluation: &Evaluation,
        repeats: &[Evaluation],
        quantity: &Quantity,
    ) -> Option<Count> {
        let id = quantity.event;
        let event = &self.metric_set.events[id];
        let totals = evaluation.totals;
        let coverage = totals.event(id)?.coverage;

        let Estimate { value, error } = evaluation.estimate(quantity.formula, &[id]);
        // One run's count that was never off a counter is exact.
        let is_estimated = coverage < 1.0 || !repeats.is_empty();
        let error = if is_estimated { error } else { None };

        let role = self.role(id);
        let mode = match role {
            Some(_) => Mode::of(!event.attr.exclude.user, !event.attr.exclude.kernel),
            None => Mode::All,
        };

        Some(Count {
            event: quantity.name.into(),
            origin: origin(&event.pmu, totals),
            value: value.map(|value| quantity.round(value)),
            unit: quantity.unit.into(),
            coverage,
            error: error.map(|error| quantity.round(error)),
            reason: value.is_none().then(|| self.why_uncounted(totals, id)),
            supporting: quantity.supporting,
            role: role.map(Into::into),
            mode,
            residency: None,
            repeats: repeats
                .iter()
                .filter_map(|run| value_of(quantity.formula, run.totals))
                .map(|value| quantity.round(value))
                .collect(),
        })
    }

    /// Returns the absolute quantity that an event counts: cycles, instructions or slots.
    fn role(&self, id: EventId) -> Option<&'static str> {
        let event = &self.metric_set.events[id];
        let whole = self.metric_set.whole(&event.pmu);
        let roles = [
            ("cycles", whole.and_then(|whole| whole.cycles)),
            ("instructions", whole.and_then(|whole| whole.instructions)),
            ("slots", whole.and_then(Whole::slots_event)),
        ];

        for (role, models_event) in roles {
            // The model's own event has the role. Where it has none, the name decides.
            let has_role = match (event.name.strip_prefix(role), models_event) {
                (Some(":u" | ":k"), _) => true,
                (_, Some(models_event)) => models_event == id,
                (suffix, None) => suffix == Some(""),
            };
            if has_role {
                return Some(role);
            }
        }
        None
    }
}
