//! A built-in entry and the vendor's into one.

use super::{EventDef, Metric, Model, Precision};
use crate::record;

/// Linux's files do not know what IBS makes precise.
pub fn event(vendor: &mut EventDef, own: &EventDef) {
    if vendor.precision == Precision::Never {
        vendor.precision = own.precision;
    }
}

/// The vendor's tree, where there is one, replaces ours but keeps our aliases and the better of the events to sample.
/// Of the metrics outside it, ours are kept where the vendor has none of that name.
pub fn model(
    mut own: Model,
    about: record::Model,
    mut metrics: Vec<Metric>,
    is_precise: impl Fn(&str) -> bool,
) -> Model {
    let others: Vec<_> = own
        .metrics
        .extract_if(.., |metric| metric.level == 0)
        .collect();
    for ours in others {
        if !metrics.iter().any(|metric| metric.is_named(&ours.name)) {
            metrics.push(ours);
        }
    }
    if metrics.iter().all(|metric| metric.level == 0) {
        metrics.retain(|metric| own.metric(&metric.name).is_none());
        let about = if own.has_tree() { own.about } else { about };
        return Model {
            about,
            metrics: [own.metrics, metrics].concat(),
            ..own
        };
    }
    for node in metrics.iter_mut().filter(|metric| metric.level > 0) {
        let Some(ours) = own.metric(&node.name) else {
            continue;
        };
        for alias in &ours.aliases {
            if !node.is_named(alias) {
                node.aliases.push(alias.clone());
            }
        }
        if !node
            .sample_events
            .first()
            .is_some_and(|event| is_precise(event))
        {
            node.sample_events
                .retain(|event| !ours.sample_events.contains(event));
            node.sample_events
                .splice(..0, ours.sample_events.iter().cloned());
        }
    }
    Model {
        about,
        metrics,
        notes: Vec::new(),
        ..own
    }
}
