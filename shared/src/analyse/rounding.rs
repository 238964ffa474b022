//! The error that comes from Intel's `PERF_METRICS` register holding 255ths of the slots.
//!
//! The kernel turns each 8-bit field into a count, so the count looks exact. Intel does not say how
//! the fields are rounded. Counts suggest that they are rounded down, and that bad speculation gets
//! what the other three of level 1 leave. Such an error does not average out in a long run.

use super::{DEVIATIONS, Totals, estimate::walsh_sign};
use crate::plan::metric_set::{EventId, MetricSet};

/// The config of `slots`, and that of the register's first field. Each further field adds `UMASK`.
const SLOTS: u64 = 0x400;
const FIRST_FIELD: u64 = 0x8000;
const UMASK: u64 = 0x100;
/// By how many 255ths each field can be off: retiring, bad speculation, the frontend, the backend,
/// and the four of level 2.
const STEPS_OFF: [f64; 8] = [1.0, 3.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0];
/// A 95% interval reaches about this many standard errors to each side.
const STANDARD_ERRORS: f64 = 2.0;

/// Adds the register's rounding to the errors of the events that were read from it.
pub fn add_rounding_errors(totals: &mut Totals, metric_set: &MetricSet) {
    for (id, event) in metric_set.events.iter().enumerate() {
        let mut fields = (FIRST_FIELD..)
            .step_by(UMASK as usize)
            .take(STEPS_OFF.len());
        let Some(field) = fields.position(|config| config == event.attr.config[0]) else {
            continue;
        };

        // Only a PMU that has the register counts `slots` beside these configs.
        let slots = metric_set.events.iter().position(|other| {
            other.attr.config[0] == SLOTS
                && other.pmu == event.pmu
                && other.attr.exclude == event.attr.exclude
        });
        if let Some(slots) = slots.and_then(|slots| totals.event(slots)?.value) {
            add_to_field(totals, id, field, slots);
        }
    }
}

fn add_to_field(totals: &mut Totals, id: EventId, field: usize, slots: f64) {
    let Some(Some(total)) = totals.events.get_mut(id) else {
        return;
    };
    let error = STEPS_OFF[field] * slots / 255.0 / STANDARD_ERRORS;
    for (nth, deviation) in total.deviations.iter_mut().enumerate() {
        *deviation += walsh_sign(field + 1, nth) * error / (DEVIATIONS as f64).sqrt();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analyse::{Total, statistics::half_width};

    #[test]
    fn the_difference_of_two_fields_has_the_rounding_of_both() {
        let exact = Total {
            deviations: vec![0.0; DEVIATIONS],
            ..Total::default()
        };
        let mut totals = Totals {
            events: vec![Some(exact); 2],
            ..Totals::default()
        };
        add_to_field(&mut totals, 0, 1, 255.0);
        add_to_field(&mut totals, 1, 5, 255.0);

        let deviations = |id| &totals.event(id).unwrap().deviations;
        let differences = deviations(0).iter().zip(deviations(1)).map(|(a, b)| a - b);
        let error = half_width(differences, None).unwrap();
        assert!((3.2..3.5).contains(&error), "{error}");
    }
}
