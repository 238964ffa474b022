//! Finds a file's event names in one CPU's catalog, and turns their counts into the totals that
//! formulas take.

use super::{event_name::EventName, imported_count::ImportedCount};
use shared::{
    Error,
    analyse::Total,
    catalog::{Catalog, SOFTWARE, TOOL},
    event::{Event, Privilege, Purpose, Request, Resolver},
    plan::metric_set::{Conditions, EventId, MetricSet, Selection, Supply},
    record::Note,
};
use std::collections::BTreeSet;

/// The most that coverages of one stretch of time add up to, since they are rounded.
const MOST_TOTAL_COVERAGE: f64 = 1.02;

/// What a file's counts cover, which decides the formulas that hold with SMT.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CountExtent {
    /// Tasks or single hardware threads.
    Threads,
    /// All the hardware threads of each core.
    WholeCores,
}

/// A file's events as those of one CPU, with the metrics that they allow.
pub struct Binding {
    pub catalog: Catalog,
    pub metric_set: MetricSet,
    /// What each of the file's names stands for, in their order.
    pub events: Vec<BoundEvent>,
    pub privilege: Privilege,
    /// How many types of core the CPU or the file has.
    pub core_types: usize,
    /// The note that says which CPU was assumed, unless the user named it.
    pub assumption: Option<Note>,
    /// Whether the catalog's CPU only stands for a family of CPUs.
    pub is_guess: bool,
    /// Why the selection cannot be met on this CPU.
    pub selection_error: Option<Error>,
}

/// What one of a file's names stands for.
pub struct BoundEvent {
    pub pmu: String,
    /// Whether it counts `cycles`, `instructions` or `slots`.
    pub role: Option<&'static str>,
    /// The event in the metric set, and the factor that turns the file's values into its unit.
    id_and_factor: Option<(EventId, f64)>,
    /// The position of its PMU among the core PMUs.
    core_type: Option<usize>,
    is_one_box: bool,
}

impl BoundEvent {
    /// Whether the catalog knows the event, so that formulas can use it.
    pub fn is_known(&self) -> bool {
        self.id_and_factor.is_some()
    }

    /// The event's PMU, unless that is only a guess or no real PMU.
    fn known_pmu(&self) -> Option<&str> {
        let is_identified = self.is_known() || self.role.is_some();
        (is_identified && self.pmu != TOOL).then_some(&self.pmu)
    }
}

impl Binding {
    /// Binds the software events among `names`, and those others that `is_usable` accepts.
    pub fn new(
        catalog: Catalog,
        names: &[EventName],
        is_usable: &dyn Fn(&EventName) -> bool,
        selection: &Selection,
        extent: CountExtent,
    ) -> Self {
        let resolver = Resolver {
            catalog: &catalog,
            purpose: Purpose::Count,
            privilege: Privilege::default(),
        };
        let cores = catalog.machine.cores().into_iter();
        let core_pmus: Vec<_> = cores.map(|core| core.name.as_str()).collect();

        let resolved: Vec<_> = names
            .iter()
            .map(|name| {
                resolve(&resolver, name).filter(|event| is_usable(name) || is_software(event))
            })
            .collect();
        let privilege = common_privilege(&resolved, &core_pmus);

        let conditions = Conditions {
            supply: Supply::Requests,
            privilege,
            core_wide: extent == CountExtent::WholeCores,
            software: false,
        };
        let built = if core_pmus.is_empty() {
            Ok(MetricSet::default())
        } else {
            MetricSet::build(&catalog, &requests(&resolved), selection, conditions)
        };
        let selection_error = built.as_ref().err().cloned();
        let mut metric_set = built.unwrap_or_default();

        let core_types = core_types(names, &core_pmus);
        let mut events = Vec::new();
        for (name, event) in names.iter().zip(resolved) {
            let pmu = match &event {
                Some(event) if name.pmu.is_none() => event.pmu.clone(),
                _ => name.likely_pmu().to_owned(),
            };

            let mut role = name.role();
            if let Some(event) = &event
                && core_pmus.contains(&&*event.pmu)
                && event.scale.is_none()
                && (extent == CountExtent::WholeCores || !name.is_per_core())
            {
                role = role.or_else(|| role_by_encoding(&resolver, event));
            }

            events.push(BoundEvent {
                core_type: core_types.iter().position(|core| *core == pmu),
                pmu,
                role,
                id_and_factor: event.map(|event| add_event(&mut metric_set, event, &name.unit)),
                is_one_box: name.is_one_box(),
            });
        }

        Self {
            core_types: core_types.len(),
            catalog,
            metric_set,
            events,
            privilege,
            assumption: None,
            is_guess: false,
            selection_error,
        }
    }

    /// Adds the note that says which CPU was assumed.
    pub fn assuming(self, note: Note) -> Self {
        Self {
            assumption: Some(note),
            ..self
        }
    }

    /// The PMU that counts each event, where the catalog knows it.
    pub fn known_pmus(&self) -> Vec<Option<&str>> {
        self.events.iter().map(BoundEvent::known_pmu).collect()
    }

    /// Whether any node or metric can be computed from the file's events.
    pub fn has_metrics(&self) -> bool {
        self.metric_set
            .rows
            .iter()
            .any(|metric| metric.shown && metric.formula.is_ok() && !metric.events.is_empty())
    }

    /// Shares a task's counts out between the types of core of a hybrid CPU.
    ///
    /// perf scales each count as if the task had always run on that PMU. The best coverage on each
    /// PMU tells how the time was really shared.
    pub fn weigh_by_residency(&self, counts: &mut [Option<ImportedCount>]) {
        if self.core_types < 2 {
            return;
        }

        let mut best_coverages = vec![None; self.core_types];
        for (event, count) in self.events.iter().zip(&*counts) {
            if let Some(core_type) = event.core_type
                && let Some(count) = count
            {
                let best = &mut best_coverages[core_type];
                *best = Some(count.coverage.max(best.unwrap_or(0.0)));
            }
        }

        let total: Option<f64> = best_coverages.iter().copied().sum();
        let Some(total) = total.filter(|&total| total > 0.0 && total <= MOST_TOTAL_COVERAGE) else {
            return;
        };

        for (event, count) in self.events.iter().zip(counts) {
            if let Some(core_type) = event.core_type
                && let Some(share) = best_coverages[core_type]
                && let Some(count) = count
            {
                count.residency = Some(share / total);
                count.estimate = count.estimate.map(|estimate| estimate * share / total);
            }
        }
    }

    /// The totals for formulas, by `EventId`.
    ///
    /// Boxes add up, and the spellings of one event are averaged as its groups are.
    pub fn totals(
        &self,
        counts: &[Option<ImportedCount>],
        duration_s: Option<f64>,
    ) -> Vec<Option<Total>> {
        let mut totals: Vec<Option<Total>> = vec![None; self.metric_set.events.len()];

        for (event, count) in self.events.iter().zip(counts) {
            let (Some((id, factor)), Some(count)) = (event.id_and_factor, count) else {
                continue;
            };

            let residency = count.residency.filter(|&share| share > 0.0).unwrap_or(1.0);
            let total = Total {
                value: count.estimate.map(|estimate| estimate * factor),
                coverage: (count.coverage / residency).min(1.0),
                sources: (event.is_one_box || count.boxes > 1).then_some(count.boxes),
                present_s: count
                    .residency
                    .map(|share| share * duration_s.unwrap_or(1.0)),
                ..Total::default()
            };

            match &mut totals[id] {
                Some(earlier) if event.is_one_box => {
                    earlier.value = earlier.value.zip(total.value).map(|(a, b)| a + b);
                    earlier.sources = earlier.sources.map(|boxes| boxes + 1);
                }
                Some(earlier) if earlier.value.is_some() => average_into(earlier, &total),
                empty => *empty = Some(total),
            }
        }
        totals
    }
}

/// Averages two estimates of one event, each weighted by its coverage.
fn average_into(earlier: &mut Total, other: &Total) {
    let coverage = earlier.coverage + other.coverage;
    if let Some((a, b)) = earlier.value.zip(other.value)
        && coverage > 0.0
    {
        earlier.value = Some((a * earlier.coverage + b * other.coverage) / coverage);
        earlier.coverage = coverage.min(1.0);
    }
}

/// The catalog's event for a name, unless it is unknown or could be on several PMUs.
fn resolve(resolver: &Resolver, name: &EventName) -> Option<Event> {
    if name.is_percentage() {
        return None;
    }

    let request = name.request();
    // For an unknown name, `list` would look for the nearest ones, which takes milliseconds.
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

/// A request for each event that was found, as if the user had named it with `-e`.
fn requests(resolved: &[Option<Event>]) -> Vec<Request> {
    resolved
        .iter()
        .flatten()
        .map(|event| Request {
            events: vec![event.clone()],
            grouped: false,
        })
        .collect()
}

/// The PMU of each type of core. A file can show that it is from a hybrid CPU even if the catalog
/// is not that CPU's.
fn core_types<'a>(names: &'a [EventName], core_pmus: &[&'a str]) -> Vec<&'a str> {
    let named_in_file: BTreeSet<_> = names
        .iter()
        .filter(|name| name.role().is_some())
        .filter_map(|name| name.pmu.as_deref())
        .collect();

    if named_in_file.len() > core_pmus.len().max(1) {
        named_in_file.into_iter().collect()
    } else {
        core_pmus.to_vec()
    }
}

/// Whether an event means the same on every CPU.
fn is_software(event: &Event) -> bool {
    [SOFTWARE, TOOL].contains(&&*event.pmu)
}

/// The role of an event that is encoded as the cycles, the instructions or the slots are.
fn role_by_encoding(resolver: &Resolver, event: &Event) -> Option<&'static str> {
    ["cycles", "instructions", "slots"]
        .into_iter()
        .find(|role| {
            resolver
                .one(&event.pmu, role, &mut Vec::new())
                .is_ok_and(|other| other.identity().config == event.identity().config)
        })
}

/// The privilege that most events of the cores have. perf adds `:u` to all of them for a user who
/// may not count the kernel.
fn common_privilege(resolved: &[Option<Event>], core_pmus: &[&str]) -> Privilege {
    let identities: Vec<_> = resolved
        .iter()
        .flatten()
        .filter(|event| core_pmus.contains(&&*event.pmu))
        .map(Event::identity)
        .collect();
    let user_only = identities
        .iter()
        .filter(|event| event.user && !event.kernel);
    let kernel_only = identities
        .iter()
        .filter(|event| event.kernel && !event.user);

    Privilege {
        user: 2 * user_only.count() > identities.len(),
        kernel: 2 * kernel_only.count() > identities.len(),
    }
}

/// Adds an event to the metric set. Returns its id, and the factor for values printed in `unit`.
fn add_event(metric_set: &mut MetricSet, event: Event, unit: &str) -> (EventId, f64) {
    // perf applies a scale only where it prints the unit, which a raw code has not.
    let printed_scale = if unit == event.unit {
        event.scale.unwrap_or(1.0)
    } else {
        1.0
    };

    let id = metric_set.add(event);
    let wanted_scale = metric_set.events[id].scale.unwrap_or(1.0);
    (id, wanted_scale / printed_scale)
}
