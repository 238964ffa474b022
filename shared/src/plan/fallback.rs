//! Plans the turns again during a run, for a PMU on which another user keeps one from running.
//!
//! The kernel fills a CPU's counters in a fixed order, and only groups of one rank take turns:
//!
//! ```text
//! 1. pinned, CPU-wide      the watchdog, a rival's `:D` events, the reference group of `-a`
//! 2. pinned, a task's      our reference group
//! 3. flexible, CPU-wide    `perf stat -a`
//! 4. flexible, a task's    our turns
//! ```
//!
//! Nothing tells which rank a rival has, or how many counters. So each fallback is the mildest
//! that might let the starved turn run, and the next follows if it starves too:
//!
//! 1. Turns that leave up to a third of the counters free, so that both users count.
//! 2. Pinned turns, which go before a flexible rival while our tasks run.
//! 3. Ever smaller pinned turns, for what a pinned rival leaves.
//!
//! CPU-wide turns only shrink. They already take turns with a flexible rival, and pinned ones would
//! shut out every other user of the machine.

use super::{
    fit::CounterConstraints,
    metric_set::{EventId, MetricSet},
    pack::{Group, PmuPlan, Style},
    packer::Packer,
};
use crate::{catalog::Catalog, target::Subject};

/// Turns that stand in for a plan's own. They have the same events and the same reference group.
#[derive(Debug, Clone)]
pub struct Fallback {
    /// The groups of each turn.
    pub turns: Vec<Vec<Group>>,
    /// The turns are opened as pinned groups.
    pub pinned: bool,
}

/// A turn that is enabled and does not run.
pub struct Starved<'a> {
    /// The plan of its PMU.
    pub plan: &'a PmuPlan,
    /// Its groups.
    pub turn: &'a [Group],
    /// It belongs to a fallback whose turns are pinned.
    pub pinned: bool,
}

impl Fallback {
    /// Plans the mildest fallback that might cure a starved turn, if any is left.
    pub fn after(
        starved: &Starved,
        catalog: &Catalog,
        metric_set: &MetricSet,
        subject: &Subject,
    ) -> Option<Self> {
        let plan = starved.plan;
        let general = catalog.counters(&plan.pmu).general;
        let lost = least_lost(starved, catalog, metric_set);

        let may_pin = subject.is_tasks() && !starved.pinned;
        let is_mild = lost.is_some_and(|lost| lost <= general / 3);
        let smaller = if is_mild || !may_pin {
            lost.and_then(|lost| pack_again(plan, catalog, metric_set, lost))
        } else {
            None
        };

        match smaller {
            Some(turns) => Some(Self {
                turns,
                pinned: starved.pinned,
            }),
            None if may_pin => Some(Self {
                turns: plan.turns.clone(),
                pinned: true,
            }),
            None => None,
        }
    }
}

/// Returns the fewest general counters that others must hold for the turn to have no room. There
/// is no such number if one of its events would then have no room even alone.
fn least_lost(starved: &Starved, catalog: &Catalog, metric_set: &MetricSet) -> Option<u8> {
    let pmu = &starved.plan.pmu;
    let reference = events_of(starved.plan.reference.as_slice());
    let events = events_of(starved.turn);

    for lost in 1..catalog.counters(pmu).general {
        let mut constraints = CounterConstraints::new(catalog, pmu, lost);
        constraints.learn(&metric_set.events);
        if !constraints.fits(reference.iter().chain(&events)) {
            let fits_alone = |id| constraints.fits(reference.iter().chain([id]));
            return events.iter().all(fits_alone).then_some(lost);
        }
    }
    None
}

/// Packs the events of a plan's turns without `lost` counters. That fails if a group of the user's
/// needs them.
fn pack_again(
    plan: &PmuPlan,
    catalog: &Catalog,
    metric_set: &MetricSet,
    lost: u8,
) -> Option<Vec<Vec<Group>>> {
    let reference = events_of(plan.reference.as_slice());
    let mut scratch = metric_set.clone();
    let packer = Packer::new(catalog, &mut scratch, Style::Referenced, &plan.pmu, lost);
    let mut turns = packer.turns_beside(&reference).ok()?;

    // The metric set also has the events that the kernel refused.
    let planned = events_of(&plan.turns.concat());
    for turn in &mut turns {
        for group in turn.iter_mut() {
            group.events.retain(|id| planned.contains(id));
        }
        turn.retain(|group| !group.events.is_empty());
    }
    turns.retain(|turn| !turn.is_empty());
    Some(turns)
}

fn events_of(groups: &[Group]) -> Vec<EventId> {
    let events = groups.iter().flat_map(|group| &group.events);
    events.copied().collect()
}
