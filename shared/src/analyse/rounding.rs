//! The error that comes from Intel's `PERF_METRICS` register holding 255ths of the slots.
//!
//! The kernel turns each 8-bit field into a count, so the count looks exact. Intel does not say how
//! the fields are rounded. Counts suggest that they are rounded down, and that bad speculation gets
//! what the other three of level 1 leave. Such an error is the same in each slice and each repeat,
//! so neither a longer run nor more runs shrink it.

use super::Totals;
use crate::{
    formula::Expr,
    plan::metric_set::{EventId, MetricSet, Term},
};

/// The config of `slots`, and that of the register's first field. Each further field adds `UMASK`.
const SLOTS: u64 = 0x400;
const FIRST_FIELD: u64 = 0x8000;
const UMASK: u64 = 0x100;
const FIELDS: usize = 8;
/// By how many 255ths each field can be off: retiring, bad speculation, the frontend, the backend,
/// and the four of level 2.
const STEPS_OFF: [f64; FIELDS] = [1.0, 3.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0];

/// The events of one scope that were read from the register.
pub(super) struct Rounding(Vec<RoundedEvent>);

struct RoundedEvent {
    id: EventId,
    field: usize,
    /// The count by which it can be off.
    error: f64,
}

impl Rounding {
    pub fn of(metric_set: &MetricSet, totals: &Totals) -> Self {
        let mut rounded = Vec::new();
        for (id, event) in metric_set.events.iter().enumerate() {
            let Some(field) = field_of(event.attr.config[0]) else {
                continue;
            };

            // Only a PMU that has the register counts `slots` beside these configs.
            let slots = metric_set.events.iter().position(|other| {
                other.attr.config[0] == SLOTS
                    && other.pmu == event.pmu
                    && other.attr.exclude == event.attr.exclude
            });
            if let Some(slots) = slots.and_then(|slots| totals.event(slots)?.value) {
                let error = STEPS_OFF[field] * slots / 255.0;
                rounded.push(RoundedEvent { id, field, error });
            }
        }
        Self(rounded)
    }

    /// Returns by how much the rounding can move a formula's `value`, if one of its `events` is
    /// rounded. The fields are taken to be off independently.
    pub fn error(
        &self,
        formula: &Expr<Term>,
        events: &[EventId],
        totals: &Totals,
        value: f64,
    ) -> Option<f64> {
        self.0.iter().find(|it| events.contains(&it.id))?;

        let moved = formula.evaluate_many(&|&term| {
            let mut values = [totals.term(term); FIELDS];
            if let Some(event) = self.0.iter().find(|it| term == Term::Event(it.id)) {
                values[event.field] += event.error;
            }
            values
        });
        let squares: f64 = moved.iter().map(|moved| (moved - value).powi(2)).sum();
        Some(squares.sqrt()).filter(|error| error.is_finite())
    }
}

/// Returns the field of the register that an event with this config is read from.
fn field_of(config: u64) -> Option<usize> {
    let offset = config.checked_sub(FIRST_FIELD)?;
    let field = (offset / UMASK) as usize;
    (offset.is_multiple_of(UMASK) && field < FIELDS).then_some(field)
}
