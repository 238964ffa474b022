//! Packs events into the fewest groups that fit the counters.

use super::{
    bins,
    fit::CounterConstraints,
    metric_set::{EventId, MetricSet},
    packer::{Packer, counter_pmu},
};
use crate::{
    Result,
    catalog::{Catalog, TOOL},
    event::Request,
    record::Mark,
};

/// Events of one PMU that are counted together.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Group {
    /// The PMU, or the family of boxes, that runs the group.
    pub pmu: String,
    /// The members, the leader first.
    pub events: Vec<EventId>,
}

/// The groups of one PMU.
#[derive(Debug, Clone, Default)]
pub struct PmuPlan {
    /// The PMU, or the family of boxes.
    pub pmu: String,
    /// The group that stays on all the time, beside any one of the turns.
    pub reference: Option<Group>,
    /// The groups of each turn, which fit the counters together. With one turn, nothing is
    /// multiplexed.
    pub turns: Vec<Vec<Group>>,
}

/// Who will switch between the groups, which decides how they are packed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Each group stands alone, for perf or for the kernel's rotation.
    Standalone,
    /// Our scheduler switches. Where a core PMU needs several turns, a cheap reference group stays
    /// on beside them.
    Referenced,
    /// As `Referenced`, but a sampler needs counters too. If the events would leave it too few, or
    /// include topdown events, they also get a reference group, so that the others can pause.
    BesideSampler,
    /// The kernel rotates all groups, and none stays on. That suits scopes which overlap, since
    /// each would need counters for a reference group at the same time.
    Rotated,
}

/// Packs the metric set's events, adds the leaders that they need, and marks the metrics that had
/// to be split. `lost` gives, for a PMU, how many general counters others hold, beside the
/// watchdog's. Fails if a group of the user's cannot fit.
pub fn pack(
    catalog: &Catalog,
    metric_set: &mut MetricSet,
    style: Style,
    lost: &dyn Fn(&str) -> u8,
) -> Result<Vec<PmuPlan>> {
    for metric in &mut metric_set.rows {
        metric.marks.remove(&Mark::Split);
    }

    metric_set.doubled.clear();

    let mut plans = Vec::new();
    for pmu in &pmus_in_use(metric_set, style) {
        plans.push(Packer::new(catalog, metric_set, style, pmu, lost(pmu)).pack()?);
    }

    for plan in &plans {
        mark_split(metric_set, plan);
        log_plan(metric_set, plan);
    }
    plans.retain(|plan| plan.reference.is_some() || !plan.turns.is_empty());
    Ok(plans)
}

/// Refuses a group of sampled events that the counters cannot hold.
pub fn check(catalog: &Catalog, request: &Request) -> Result<()> {
    let Some(pmu) = counter_pmu(catalog, request.events.iter()) else {
        return Ok(());
    };
    let mut constraints = CounterConstraints::new(catalog, pmu, 0);
    constraints.learn(&request.events);
    constraints.require(&Vec::from_iter(0..request.events.len()), &request.events)
}

/// Returns the PMUs that need a plan, in the order of their first events.
fn pmus_in_use(metric_set: &MetricSet, style: Style) -> Vec<String> {
    let mut pmus = Vec::new();
    for event in &metric_set.events {
        // Tool events are never opened, but perf must be told of them.
        let needs_group = event.pmu != TOOL || style == Style::Standalone;
        if needs_group && event.absent.is_none() && !pmus.contains(&event.pmu) {
            pmus.push(event.pmu.clone());
        }
    }
    pmus
}

/// Logs a PMU's reference group and turns. The macro formats nothing while logging is off.
fn log_plan(metric_set: &MetricSet, plan: &PmuPlan) {
    let pmu = &plan.pmu;
    if let Some(reference) = &plan.reference {
        log::debug!(
            "plan for {pmu}: reference group {}",
            describe(metric_set, [reference])
        );
    }
    for (turn, number) in plan.turns.iter().zip(1..) {
        let count = plan.turns.len();
        log::debug!(
            "plan for {pmu}: turn {number} of {count}: {}",
            describe(metric_set, turn)
        );
    }
}

/// Writes groups by the names of their events, as `{cycles,instructions} {branches}`.
pub(super) fn describe<'a>(
    metric_set: &MetricSet,
    groups: impl IntoIterator<Item = &'a Group>,
) -> String {
    let mut texts = Vec::new();
    for group in groups {
        let names = group
            .events
            .iter()
            .map(|&id| metric_set.events[id].name.as_str());
        texts.push(format!("{{{}}}", Vec::from_iter(names).join(",")));
    }
    texts.join(" ")
}

/// Marks the metrics whose events on the plan's PMU are never all counted at once.
fn mark_split(metric_set: &mut MetricSet, plan: &PmuPlan) {
    if plan.turns.len() <= 1 {
        return;
    }
    let turns: Vec<Vec<EventId>> = plan
        .turns
        .iter()
        .map(|turn| {
            turn.iter()
                .flat_map(|group| &group.events)
                .copied()
                .collect()
        })
        .collect();
    let always_on = plan
        .reference
        .as_ref()
        .map_or(&[][..], |group| &group.events);

    for metric in &mut metric_set.rows {
        let mut rotating = metric.events.clone();
        rotating.retain(|id| metric_set.events[*id].pmu == plan.pmu && !always_on.contains(id));
        if !turns.iter().any(|turn| bins::holds(turn, &rotating)) {
            metric.marks.insert(Mark::Split);
        }
    }
}
