//! Binds a model's rules for the causes behind its last nodes.
//!
//! Each cause's cost becomes a row that is not shown, whose parent is the node. So its events are
//! planned, favoured and given up as those of any metric are.

use super::{
    bind::{Binder, Input},
    metric_set::{BoundMetric, EventId, MetricSet},
};
use crate::{
    catalog::{CauseRule, Model},
    formula::Expr,
};

/// A run looks for causes from this level on, at which Intel's tree tells the same.
pub(super) const CAUSE_LEVEL: u8 = 3;

/// A cause that may lie behind a node of a [`MetricSet`].
#[derive(Debug, Clone)]
pub struct BoundCause {
    /// The rule, as the model has it.
    pub rule: CauseRule,
    /// The row of the node.
    pub node: usize,
    /// The row of its cost, in percent of cycles.
    pub cost: usize,
    /// The events that its formula names, each with that name.
    pub events: Vec<(String, EventId)>,
}

/// Adds the causes behind the shown nodes of a PMU. A node gets all of its causes or none, since
/// one that cannot be counted might be the largest.
pub(super) fn add_causes(
    metric_set: &mut MetricSet,
    binder: &mut Binder,
    pmu: &str,
    model: &Model,
) {
    for rules in model.causes.chunk_by(|a, b| a.node == b.node) {
        let name = model.metric(&rules[0].node).map(|node| &node.name);
        let is_node = |row: &BoundMetric| row.shown && row.pmu == pmu && Some(&row.name) == name;
        let Some(node) = metric_set.rows.iter().position(is_node) else {
            continue;
        };
        let bindings: Vec<_> = rules
            .iter()
            .map(|rule| binder.bind_formula(&rule.formula))
            .collect();
        if bindings.iter().any(Result::is_err) {
            continue;
        }

        for (rule, binding) in rules.iter().zip(bindings) {
            let cost = BoundMetric {
                parent: Some(node),
                ..metric_set.bound_metric(&rule.name, pmu, binding)
            };
            metric_set.rows.push(cost);

            let events = named_events(metric_set, binder, &rule.formula);
            metric_set.causes.push(BoundCause {
                rule: rule.clone(),
                node,
                cost: metric_set.rows.len() - 1,
                events,
            });
        }
    }
}

/// Returns the events that a formula names itself, and not through a node. Cycles are left out.
fn named_events(
    metric_set: &mut MetricSet,
    binder: &mut Binder,
    formula: &str,
) -> Vec<(String, EventId)> {
    let mut events = Vec::new();
    let Ok(formula) = formula.parse::<Expr>() else {
        return events;
    };

    formula.for_each_name(&mut |name| {
        if name != "cycles"
            && events.iter().all(|(known, _)| known != name)
            && let Ok(bound) = binder.bind_name(name)
            && let Expr::Name(Input::Event(event)) = bound.formula
        {
            events.push((name.clone(), metric_set.add((*event).clone())));
        }
    });
    events
}
