//! Plans the events whose samples give each function a tree.
//!
//! The formulas are the model's own, bound to events that can sample. Those events take turns, and
//! each turn is one group that cycles lead, so that its events can be taken as rates for each
//! cycle. Level 1 is packed first, with its events of slots before all others: they decide most of
//! the error, so they should share a turn, and that turn comes more often. On Skylake, with three
//! free counters, the plan begins:
//!
//! ```text
//! turn 1, often   cycles  IDQ_UOPS_NOT_DELIVERED.CORE  UOPS_ISSUED.ANY
//! turn 2, often   cycles  UOPS_RETIRED.RETIRE_SLOTS    INT_MISC.RECOVERY_CYCLES
//! turn 3          cycles  ...
//! ```

use super::{
    bins::{holds, union},
    doubt::{self, Discovery},
    fit::CounterConstraints,
    metric_set::{Conditions, EventId, MetricSet, Selection, Supply},
    pack::{Group, PmuPlan, describe},
    trial::lacks_counters,
};
use crate::{
    Error, Result,
    catalog::Catalog,
    event::{Event, Privilege, Purpose, Resolver},
    kernel::Kernel,
};

/// Deeper levels rest on too many events, and on events that land too far from their cause.
const DEEPEST_LEVEL: u8 = 2;
/// A turn that has a main event of level 1 comes this many times as often as another.
const LEVEL_1_WEIGHT: u32 = 4;

/// The formulas of the functions' trees, and the turns that sample their events.
pub struct SampledPlan {
    /// The nodes, and their events.
    pub metric_set: MetricSet,
    /// The turns of all core PMUs. One turn of each PMU can be on at a time.
    pub turns: Vec<SampledTurn>,
}

/// Events that sample together.
pub struct SampledTurn {
    /// The PMU and the events. The first is cycles.
    pub group: Group,
    /// How often the turn comes, in proportion to the others of its PMU.
    pub weight: u32,
    /// The turn has all that level 1 rests on, so its cycles only relate it to the other turns.
    pub stands_alone: bool,
}

/// What a plan is made for.
#[derive(Clone, Copy)]
pub struct Demand<'a> {
    /// The modes that the user wants.
    pub privilege: Privilege,
    /// The deepest level that the user wants.
    pub level: u8,
    /// The events that stay on their counters beside every turn.
    pub held: &'a [Event],
}

impl SampledPlan {
    /// Plans for each core PMU that can have trees, and fails if none can.
    pub fn new(kernel: &dyn Kernel, catalog: &Catalog, mut demand: Demand) -> Result<Self> {
        // In both modes, each function would be charged with the kernel's way out of our own
        // interrupts, whose samples land only once the program runs again.
        demand.privilege.user = !demand.privilege.kernel;

        // No counter or event is tried twice, so this ends.
        loop {
            let plan = Self::once(kernel, catalog, demand)?;
            if doubt::before_run(kernel, catalog, &plan.metric_set) == Discovery::Nothing {
                return Ok(plan);
            }
        }
    }

    fn once(kernel: &dyn Kernel, catalog: &Catalog, demand: Demand) -> Result<Self> {
        let selection = Selection {
            level: Some(demand.level.min(DEEPEST_LEVEL)),
            ..Selection::default()
        };
        let conditions = Conditions {
            supply: Supply::Samples,
            privilege: demand.privilege,
            core_wide: false,
            software: false,
        };
        let mut plan = Self {
            metric_set: MetricSet::build(catalog, &[], &selection, conditions)?,
            turns: Vec::new(),
        };

        let mut cause = Error::unmeasurable("this machine offers no hardware counters");
        for pmu in catalog.machine.cores() {
            if let Err(error) = plan.add_turns(kernel, catalog, &pmu.name, demand) {
                log::debug!("{}: no trees by function: {error}", pmu.name);
                cause = error;
            }
        }
        if plan.turns.is_empty() {
            return Err(cause);
        }
        Ok(plan)
    }

    /// Packs a PMU's turns, with a counter less for as long as the fullest does not run.
    fn add_turns(
        &mut self,
        kernel: &dyn Kernel,
        catalog: &Catalog,
        pmu: &str,
        demand: Demand,
    ) -> Result<()> {
        if catalog.faults(pmu).has_dead_counter() {
            let message = format!("a counter of {pmu} stands still");
            return Err(Error::unmeasurable(message));
        }
        let main = self.main_events(catalog, pmu)?;
        let cycles = self.metric_set.add(cycles_of(catalog, pmu, demand)?);

        // Level 1 goes event by event, and level 2 formula by formula.
        let mut rows: Vec<_> = self
            .metric_set
            .rows
            .iter()
            .filter(|it| it.pmu == pmu)
            .collect();
        rows.sort_by_key(|row| row.path.len());
        let mut sets: Vec<_> = main.iter().map(|&id| vec![id]).collect();
        sets.extend(rows.iter().map(|row| row.events.clone()));

        let group = |events| Group {
            pmu: pmu.into(),
            events,
        };
        let held = self.add_held(pmu, demand.held);
        let mut lost = 0;
        let turns = loop {
            let mut constraints = CounterConstraints::new(catalog, pmu, lost);
            constraints.learn(&self.metric_set.events);
            let Some(turns) = first_fit(&constraints, &held, cycles, &sets) else {
                let message = format!("too few counters of {pmu} are free");
                return Err(Error::unmeasurable(message));
            };

            let plan = PmuPlan {
                pmu: pmu.into(),
                reference: (!held.is_empty()).then(|| group(held.clone())),
                turns: turns.into_iter().map(|ids| vec![group(ids)]).collect(),
            };
            if !lacks_counters(kernel, catalog, &mut self.metric_set, &plan, lost) {
                break plan.turns.concat();
            }
            lost += 1;
        };

        for group in turns {
            let has_main = group.events[1..].iter().any(|id| main.contains(id));
            let weight = if has_main { LEVEL_1_WEIGHT } else { 1 };
            log::debug!(
                "plan for {pmu}: functions' turn of weight {weight}: {}",
                describe(&self.metric_set, [&group])
            );
            self.turns.push(SampledTurn {
                stands_alone: !main.contains(&cycles) && holds(&group.events, &main),
                group,
                weight,
            });
        }
        Ok(())
    }

    /// Returns the events that a PMU's level 1 mainly rests on, the most telling first.
    fn main_events(&self, catalog: &Catalog, pmu: &str) -> Result<Vec<EventId>> {
        let MetricSet { rows, events, .. } = &self.metric_set;
        let top = || {
            rows.iter()
                .filter(|row| row.pmu == pmu && row.path.len() == 1)
        };
        if top().all(|row| row.formula.is_err()) {
            let reason = top().find_map(|row| row.formula.clone().err());
            let unknown = || "this CPU has no top-down events that we know".into();
            return Err(Error::unmeasurable(reason.unwrap_or_else(unknown)));
        }

        let peak = |id: EventId| catalog.peak(pmu, &events[id].name);
        let uses = |id| top().filter(|row| row.events.contains(&id)).count();
        let mut main = top().fold(Vec::new(), |all, row| union(&all, &row.events));
        main.retain(|&id| peak(id) >= 1.0);
        main.sort_by(|&a, &b| peak(b).total_cmp(&peak(a)).then(uses(b).cmp(&uses(a))));
        Ok(main)
    }

    /// Adds those of the `held` events that are on a PMU, as events that only count.
    fn add_held(&mut self, pmu: &str, held: &[Event]) -> Vec<EventId> {
        let mut ids = Vec::new();
        for mut event in held.iter().filter(|event| event.pmu == pmu).cloned() {
            event.attr.period = None;
            event.attr.precise_ip = 0;
            ids.push(self.metric_set.add(event));
        }
        ids
    }
}

fn cycles_of(catalog: &Catalog, pmu: &str, demand: Demand) -> Result<Event> {
    let resolver = Resolver {
        catalog,
        purpose: Purpose::Count,
        privilege: demand.privilege,
    };
    let name = catalog.model(pmu).map_or("cycles", |model| &model.cycles);
    let cycles = resolver.one(pmu, name, &mut Vec::new())?;
    match catalog.why_silent(&cycles) {
        Some(reason) => Err(Error::unmeasurable(reason)),
        None => Ok(cycles),
    }
}

/// Puts the new events of each set into the first turn that has room for them beside the `held`
/// events. A set that no turn could hold is placed event by event.
fn first_fit(
    constraints: &CounterConstraints,
    held: &[EventId],
    cycles: EventId,
    sets: &[Vec<EventId>],
) -> Option<Vec<Vec<EventId>>> {
    let fits =
        |turn: &[EventId], new: &[EventId]| constraints.fits(held.iter().chain(turn).chain(new));
    let mut turns: Vec<Vec<EventId>> = Vec::new();
    for set in sets {
        let mut new = set.clone();
        new.retain(|id| *id != cycles && turns.iter().all(|turn| !turn.contains(id)));
        let together = if fits(&[cycles], &new) {
            new.len().max(1)
        } else {
            1
        };

        for events in new.chunks(together) {
            match turns.iter_mut().find(|turn| fits(turn, events)) {
                Some(turn) => turn.extend(events),
                None if fits(&[cycles], events) => turns.push([&[cycles], events].concat()),
                None => return None,
            }
        }
    }
    Some(turns)
}
