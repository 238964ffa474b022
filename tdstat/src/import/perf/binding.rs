//! A file's names, as events of one CPU, and its tallies as the totals that formulas take.

use super::{name::Name, tally::ImportedCount};
use shared::{
    Error,
    analyse::Total,
    catalog::Catalog,
    event::{Event, Privilege, Purpose, Request, Resolver},
    plan::metric_set::{Conditions, EventId, MetricSet, Selection, Supply},
    record::Note,
};
use std::collections::BTreeSet;

/// Coverages that are rounded can add up to a little more than 1.
const ALL_THE_TIME: f64 = 1.02;

pub struct Binding {
    pub catalog: Catalog,
    pub metric_set: MetricSet,
    /// By name.
    pub meanings: Vec<Meaning>,
    pub privilege: Privilege,
    /// How many types of core the CPU or the file has.
    pub core_types: usize,
    /// What the nodes rest on.
    pub assumption: Option<Note>,
    /// The catalog's CPU stands for a line of CPUs.
    pub is_guess: bool,
    /// Why the selection cannot be met on this CPU.
    pub refusal: Option<Error>,
}

pub struct Meaning {
    pub pmu: String,
    pub role: Option<&'static str>,
    /// With what turns the file's value into that event's unit.
    pub event: Option<(EventId, f64)>,
    /// The position of its PMU among the core PMUs.
    core: Option<usize>,
    is_one_box: bool,
}

impl Binding {
    pub fn new(
        catalog: Catalog,
        names: &[Name],
        is_usable: &dyn Fn(&Name) -> bool,
        selection: &Selection,
        core_wide: bool,
    ) -> Self {
        let resolver = Resolver {
            catalog: &catalog,
            purpose: Purpose::Count,
            privilege: Privilege::default(),
        };
        let cores: Vec<_> = catalog
            .machine
            .cores()
            .into_iter()
            .map(|core| core.name.as_str())
            .collect();
        let is_core = |event: &Event| cores.contains(&&*event.pmu);
        // Only what the cores count depends on the model.
        let resolve = |name: &Name| {
            resolve(&resolver, name).filter(|event| is_usable(name) || is_software(event))
        };
        let events: Vec<_> = names.iter().map(resolve).collect();
        let on_cores: Vec<_> = events
            .iter()
            .flatten()
            .filter(|event| is_core(event))
            .collect();
        let privilege = common_privilege(&on_cores);

        let requests: Vec<_> = events
            .iter()
            .flatten()
            .map(|event| Request {
                events: vec![event.clone()],
                grouped: false,
            })
            .collect();
        let conditions = Conditions {
            supply: Supply::Requests,
            privilege,
            core_wide,
            software: false,
        };
        let built = if cores.is_empty() {
            Ok(MetricSet::default())
        } else {
            MetricSet::build(&catalog, &requests, selection, conditions)
        };
        let refusal = built.as_ref().err().cloned();
        let mut metric_set = built.unwrap_or_default();

        // A file shows that it is from a hybrid CPU, even if the catalog is not that CPU's.
        let counting_cycles = names
            .iter()
            .filter(|name| name.role().is_some())
            .filter_map(|name| name.pmu.as_deref());
        let named = Vec::from_iter(BTreeSet::from_iter(counting_cycles));
        let types = if named.len() > cores.len().max(1) {
            &named
        } else {
            &cores
        };
        let core_types = types.len();
        let meaning = |(name, event): (&Name, Option<Event>)| {
            let known_pmu = event
                .as_ref()
                .filter(|_| name.pmu.is_none())
                .map(|event| event.pmu.as_str());
            let pmu = known_pmu.unwrap_or(name.likely_pmu()).to_owned();
            Meaning {
                core: types.iter().position(|core| *core == pmu),
                pmu,
                role: name.role().or_else(|| {
                    role(
                        &resolver,
                        event
                            .as_ref()
                            .filter(|event| is_core(event) && (core_wide || !name.is_per_core()))?,
                    )
                }),
                event: event.map(|event| adopt(&mut metric_set, event, &name.unit)),
                is_one_box: name.is_one_box(),
            }
        };
        let meanings = names.iter().zip(events).map(meaning).collect();
        Self {
            catalog,
            metric_set,
            meanings,
            privilege,
            core_types,
            assumption: None,
            is_guess: false,
            refusal,
        }
    }

    pub fn assuming(self, note: Note) -> Self {
        Self {
            assumption: Some(note),
            ..self
        }
    }

    /// For each name, the PMU that counts it, if the catalog knows the event.
    pub fn sure_pmus(&self) -> Vec<Option<&str>> {
        let is_sure = |it: &Meaning| {
            (it.event.is_some() || it.role.is_some()) && it.pmu != shared::catalog::TOOL
        };
        self.meanings
            .iter()
            .map(|meaning| is_sure(meaning).then_some(&*meaning.pmu))
            .collect()
    }

    pub fn has_metrics(&self) -> bool {
        self.metric_set
            .rows
            .iter()
            .any(|row| row.shown && row.formula.is_ok() && !row.events.is_empty())
    }

    /// perf scales a task's count on a hybrid CPU as if it had always run on that PMU. The best coverage on each PMU
    /// tells how the time was really shared.
    pub fn weigh_by_residency(&self, tallies: &mut [Option<ImportedCount>]) {
        if self.core_types < 2 {
            return;
        }
        let mut best = vec![None; self.core_types];
        for (meaning, tally) in self.meanings.iter().zip(&*tallies) {
            if let Some((core, tally)) = meaning.core.zip(*tally) {
                best[core] = Some(tally.coverage.max(best[core].unwrap_or(0.0)));
            }
        }
        let all = best.iter().copied().sum::<Option<f64>>();
        let Some(all) = all.filter(|&all| all > 0.0 && all <= ALL_THE_TIME) else {
            return;
        };
        for (meaning, tally) in self.meanings.iter().zip(tallies) {
            if let Some((share, tally)) =
                meaning.core.and_then(|core| best[core]).zip(tally.as_mut())
            {
                tally.residency = Some(share / all);
                tally.estimate = tally.estimate.map(|estimate| estimate * share / all);
            }
        }
    }

    /// By `EventId`. Boxes add up, and the spellings of one event are pooled as its groups are.
    pub fn totals(
        &self,
        tallies: &[Option<ImportedCount>],
        duration_s: Option<f64>,
    ) -> Vec<Option<Total>> {
        let mut totals: Vec<Option<Total>> = vec![None; self.metric_set.events.len()];
        for (meaning, tally) in self.meanings.iter().zip(tallies) {
            let Some(((id, factor), tally)) = meaning.event.zip(*tally) else {
                continue;
            };
            let total = Total {
                value: tally.estimate.map(|estimate| estimate * factor),
                coverage: (tally.coverage
                    / tally.residency.filter(|&share| share > 0.0).unwrap_or(1.0))
                .min(1.0),
                sources: (meaning.is_one_box || tally.boxes > 1).then_some(tally.boxes),
                present_s: tally
                    .residency
                    .map(|share| share * duration_s.unwrap_or(1.0)),
                ..Total::default()
            };
            match &mut totals[id] {
                Some(earlier) if meaning.is_one_box => {
                    earlier.value = earlier.value.zip(total.value).map(|(a, b)| a + b);
                    earlier.sources = earlier.sources.map(|boxes| boxes + 1);
                }
                Some(earlier) if earlier.value.is_some() => pool(earlier, &total),
                empty => *empty = Some(total),
            }
        }
        totals
    }
}

fn pool(earlier: &mut Total, other: &Total) {
    let coverage = earlier.coverage + other.coverage;
    if let Some((a, b)) = earlier.value.zip(other.value).filter(|_| coverage > 0.0) {
        earlier.value = Some((a * earlier.coverage + b * other.coverage) / coverage);
        earlier.coverage = coverage.min(1.0);
    }
}

/// None also for a name that could be on several PMUs.
fn resolve(resolver: &Resolver, name: &Name) -> Option<Event> {
    let request = name.request();
    // Of an unknown name, `list` would look for the nearest ones, which takes milliseconds.
    resolver.one("", &request, &mut Vec::new()).ok()?;
    let requests = resolver.list(&request, &mut Vec::new()).ok()?;
    let mut events: Vec<_> = requests
        .into_iter()
        .flat_map(|request| request.events)
        .collect();
    if events.len() > 1 {
        events.retain(|event| Some(&event.pmu) == name.pmu.as_ref());
    }
    events.pop()
}

fn is_software(event: &Event) -> bool {
    [shared::catalog::SOFTWARE, shared::catalog::TOOL].contains(&&*event.pmu)
}

fn role(resolver: &Resolver, event: &Event) -> Option<&'static str> {
    let is = |role: &&str| {
        resolver
            .one(&event.pmu, role, &mut Vec::new())
            .is_ok_and(|other| other.identity().config == event.identity().config)
    };
    ["cycles", "instructions", "slots"].into_iter().find(is)
}

/// That of most events: perf adds `:u` to all of them for a user who may not count the kernel.
fn common_privilege(events: &[&Event]) -> Privilege {
    let most = |modes: (bool, bool)| {
        let identities = events.iter().map(|event| event.identity());
        2 * identities
            .filter(|identity| (identity.user, identity.kernel) == modes)
            .count()
            > events.len()
    };
    Privilege {
        user: most((true, false)),
        kernel: most((false, true)),
    }
}

fn adopt(metric_set: &mut MetricSet, event: Event, unit: &str) -> (EventId, f64) {
    // perf applies a scale only where it prints the unit, which a raw code has not.
    let printed_scale = if unit == event.unit {
        event.scale.unwrap_or(1.0)
    } else {
        1.0
    };
    let id = metric_set.add(event);
    (
        id,
        metric_set.events[id].scale.unwrap_or(1.0) / printed_scale,
    )
}
