//! Merges the entries that sysfs, a built-in model and the vendor have for one PMU.

use super::{EventDef, Metric, Model, Precision, compare_names};
use crate::record;
use std::mem;

/// Adds to the vendor's event what only the built-in one knows: Linux's files do not tell what IBS
/// makes precise.
pub fn event(vendor: &mut EventDef, built_in: &EventDef) {
    if vendor.precision == Precision::Never {
        vendor.precision = built_in.precision;
    }
}

/// Adds a built-in event to a sorted list, or merges it into the listed event of its name.
pub fn add_built_in(events: &mut Vec<EventDef>, built_in: EventDef) {
    match search(events, &built_in.name) {
        Ok(index) => event(&mut events[index], &built_in),
        Err(index) => events.insert(index, built_in),
    }
}

/// Adds an event of sysfs to a sorted list. Of a listed event of its name, only the description
/// stays.
pub fn add_from_sysfs(events: &mut Vec<EventDef>, mut event: EventDef) {
    match search(events, &event.name) {
        Ok(index) => {
            event.description = mem::take(&mut events[index].description);
            events[index] = event;
        }
        Err(index) => events.insert(index, event),
    }
}

fn search(events: &[EventDef], name: &str) -> Result<usize, usize> {
    events.binary_search_by(|event| compare_names(&event.name, name))
}

/// Merges the vendor's `metrics` into the built-in model.
///
/// The vendor's tree, where there is one, replaces the built-in tree. Of the built-in metrics
/// outside the tree, those stay for whose name the vendor has none.
pub fn model(
    mut built_in: Model,
    about: record::Model,
    mut metrics: Vec<Metric>,
    is_precise: impl Fn(&str) -> bool,
) -> Model {
    for other in built_in.metrics.extract_if(.., |metric| metric.level == 0) {
        match metrics.iter_mut().find(|it| it.is_named(&other.name)) {
            Some(vendors) => {
                add_aliases(vendors, &other);
                vendors.groups.extend(other.groups);
            }
            None => metrics.push(other),
        }
    }

    let vendor_has_tree = metrics.iter().any(|metric| metric.level > 0);
    if !vendor_has_tree {
        if !built_in.has_tree() {
            built_in.about = about;
        }
        metrics.retain(|metric| built_in.metric(&metric.name).is_none());
        built_in.metrics.extend(metrics);
        return built_in;
    }

    for metric in &mut metrics {
        if metric.level > 0
            && let Some(built_in_node) = built_in.metric(&metric.name)
        {
            node(metric, built_in_node, &is_precise);
        }
    }
    Model {
        about,
        metrics,
        notes: Vec::new(),
        ..built_in
    }
}

fn add_aliases(vendor: &mut Metric, built_in: &Metric) {
    for alias in &built_in.aliases {
        if !vendor.is_named(alias) {
            vendor.aliases.push(alias.clone());
        }
    }
}

/// Gives the vendor's node the built-in aliases. The built-in events to sample go first, unless the
/// vendor's best one is precise.
fn node(vendor: &mut Metric, built_in: &Metric, is_precise: impl Fn(&str) -> bool) {
    add_aliases(vendor, built_in);

    let events = &mut vendor.sample_events;
    if !events.first().is_some_and(|event| is_precise(event)) {
        events.retain(|event| !built_in.sample_events.contains(event));
        events.splice(..0, built_in.sample_events.iter().cloned());
    }
}
