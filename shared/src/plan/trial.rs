//! Tries a plan on the live kernel, since no file tells of the counters that a hypervisor or
//! another user holds.

use super::{
    doubt::in_user_mode,
    fit::CounterConstraints,
    metric_set::{EventId, MetricSet},
    pack::{Group, PmuPlan, Style, describe, pack},
};
use crate::{
    Result,
    catalog::Catalog,
    event::Event,
    kernel::{Attr, Doubling, Kernel, Options, PerfTarget, Reading},
    machine::Pmu,
    record::{Note, NoteCode},
};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::{collections::BTreeMap, fmt, io};

/// Packs, and packs again with a counter less for as long as the fullest turn of a core PMU does
/// not run. The metric set gets a note if that was needed, and the events that counted nothing.
/// A plan for another machine is not tried.
pub fn pack_tried(
    kernel: &dyn Kernel,
    catalog: &Catalog,
    metric_set: &mut MetricSet,
    style: Style,
) -> Result<Vec<PmuPlan>> {
    let mut lost = LostCounters::default();
    let mut plans = pack(catalog, metric_set, style, &|_| 0)?;

    if catalog.machine.root().is_some() {
        while let Some(plan) = plans
            .iter()
            .find(|plan| lacks_counters(kernel, catalog, metric_set, plan, lost.on(&plan.pmu)))
        {
            if !shut_out_held_event(kernel, catalog, metric_set, plan) {
                lost.add_one(&plan.pmu);
            }
            plans = pack(catalog, metric_set, style, &|pmu| lost.on(pmu))?;
        }
    }

    metric_set.notes.extend(lost.notes());
    Ok(plans)
}

/// Gives up an event of the reference group whose one counter another user has pinned, since the
/// whole group would never run. Tells whether there was one.
fn shut_out_held_event(
    kernel: &dyn Kernel,
    catalog: &Catalog,
    metric_set: &mut MetricSet,
    plan: &PmuPlan,
) -> bool {
    let (Some(reference), Some(pmu)) = (&plan.reference, catalog.machine.pmu(&plan.pmu)) else {
        return false;
    };
    let mut constraints = CounterConstraints::new(catalog, &plan.pmu, 0);
    constraints.learn(&metric_set.events);

    for id in on_counters(&constraints, metric_set, reference) {
        let Event { name, attr, .. } = &metric_set.events[id];
        // Whether `slots` is free was found out before the formulas were bound.
        let is_slots = catalog.counters(&plan.pmu).slots == Some(attr.config[0]);
        let is_in_doubt = !is_slots && !metric_set.shut_out.contains(&id);

        if is_in_doubt
            && constraints.needs_fixed_counter(id)
            && is_held(kernel, catalog, pmu, *attr)
        {
            let reason = format!("{name}: another user of the PMU holds its counter");
            metric_set.give_up(id, &reason);
            metric_set
                .notes
                .push(Note::new(NoteCode::CountersInUse, reason));
            metric_set.shut_out.push(id);
            return true;
        }
    }
    false
}

/// Tells whether another user has pinned the one counter of a core PMU that can take an event.
pub fn is_held(kernel: &dyn Kernel, catalog: &Catalog, pmu: &Pmu, attr: Attr) -> bool {
    let groups = [vec![in_user_mode(attr)]];
    let outcome = on_cpus_of(pmu, catalog, || try_groups(kernel, &groups));
    if let Some(outcome) = &outcome {
        log::debug!("trial on {} of {attr}: {outcome}", pmu.name);
    }
    matches!(outcome, Some(Outcome::NoRoom))
}

/// How many general counters of each PMU others were found to hold.
#[derive(Default)]
struct LostCounters(BTreeMap<String, u8>);

impl LostCounters {
    fn on(&self, pmu: &str) -> u8 {
        self.0.get(pmu).copied().unwrap_or(0)
    }

    fn add_one(&mut self, pmu: &str) {
        *self.0.entry(pmu.into()).or_default() += 1;
    }

    fn notes(&self) -> impl Iterator<Item = Note> {
        self.0.iter().map(|(pmu, count)| {
            let message = format!(
                "something else holds {count} of the counters of {pmu}, so groups are smaller"
            );
            Note::new(NoteCode::CountersInUse, message)
        })
    }
}

/// Tells whether a core PMU has no room for its fullest turn, which was packed without `lost`
/// counters.
pub(super) fn lacks_counters(
    kernel: &dyn Kernel,
    catalog: &Catalog,
    metric_set: &mut MetricSet,
    plan: &PmuPlan,
    lost: u8,
) -> bool {
    let Some(pmu) = catalog.machine.pmu(&plan.pmu).filter(|pmu| pmu.core) else {
        return false;
    };
    let mut constraints = CounterConstraints::new(catalog, &plan.pmu, lost);
    constraints.learn(&metric_set.events);

    let fullest = plan
        .turns
        .iter()
        .map(|turn| Vec::from_iter(plan.reference.iter().chain(turn)))
        .min_by_key(|groups| spare_beside(&constraints, groups));
    let (Some(fullest), Some(available)) = (fullest, constraints.spare([])) else {
        return false;
    };

    // A turn of one counter cannot shrink. One that leaves half of them is not worth a trial,
    // unless a hypervisor may offer far fewer than the CPU has.
    let spare = spare_beside(&constraints, &fullest);
    let needed = available.saturating_sub(spare);
    let is_small = lost == 0 && spare * 2 >= available && !catalog.machine.may_be_guest();
    if needed <= 1 || is_small {
        log::debug!(
            "no trial on {}: a turn needs at most {needed} of {available} general counters",
            pmu.name
        );
        return false;
    }

    let groups: Vec<_> = fullest
        .iter()
        .map(|group| on_counters(&constraints, metric_set, group))
        .collect();
    let attrs: Vec<Vec<_>> = groups
        .iter()
        .map(|ids| ids.iter().map(|&id| metric_set.events[id].attr))
        .map(|attrs| attrs.map(in_user_mode).collect())
        .collect();
    let doubled = Vec::from_iter(metric_set.doubled.iter().copied().map(in_user_mode));
    let kernel = Doubling::new(kernel, &doubled);

    let outcome = on_cpus_of(pmu, catalog, || try_groups(&kernel, &attrs));
    let outcome = outcome.unwrap_or_else(|| Outcome::Unknown("its CPUs are not allowed".into()));
    log::debug!(
        "trial on {} of {}, with {lost} counters given up: {outcome}",
        pmu.name,
        describe(metric_set, fullest)
    );

    if let Outcome::Runs(counts) = &outcome {
        for (id, count) in groups.concat().into_iter().zip(counts) {
            if *count == 0 {
                metric_set.zeros_in_trial.push(id);
            }
        }
    }
    matches!(outcome, Outcome::NoRoom)
}

/// What a trial showed.
enum Outcome {
    /// The groups ran, and their members counted so much.
    Runs(Vec<u64>),
    NoRoom,
    /// The trial failed for this other reason, which says nothing about the counters.
    Unknown(String),
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Runs(_) => f.write_str("it runs"),
            Self::NoRoom => f.write_str("it has no room"),
            Self::Unknown(cause) => write!(f, "it shows nothing, as {cause}"),
        }
    }
}

fn spare_beside(constraints: &CounterConstraints, groups: &[&Group]) -> u32 {
    let events = groups.iter().flat_map(|group| &group.events);
    constraints.spare(events).unwrap_or(0)
}

/// Returns those of a group's events that take a counter, which topdown events do not.
fn on_counters(
    constraints: &CounterConstraints,
    metric_set: &MetricSet,
    group: &Group,
) -> Vec<EventId> {
    let mut ids = group.events.clone();
    ids.retain(|&id| metric_set.events[id].pmu == group.pmu && !constraints.needs_slots(id));
    ids
}

/// Finds out whether the kernel has room for these groups at once.
fn try_groups(kernel: &dyn Kernel, groups: &[Vec<Attr>]) -> Outcome {
    // Pinned groups go before all that would merely take turns with them, and a read of one that
    // found no room gives the end of the file.
    let options = Options {
        pinned: true,
        ..Options::default()
    };

    let mut opened = Vec::new();
    for attrs in groups {
        match kernel.open(attrs, PerfTarget::THIS_THREAD, &options) {
            Ok(group) => opened.push(group),
            Err(refusal) => {
                // A member that is invalid in the group, and opens alone, was one too many.
                let is_invalid =
                    refusal.member > 0 && refusal.error.raw_os_error() == Some(libc::EINVAL);
                let alone = attrs
                    .get(refusal.member..=refusal.member)
                    .unwrap_or_default();
                if is_invalid
                    && kernel
                        .open(alone, PerfTarget::THIS_THREAD, &options)
                        .is_ok()
                {
                    return Outcome::NoRoom;
                }
                let cause = format!("member {} did not open: {}", refusal.member, refusal.error);
                return Outcome::Unknown(cause);
            }
        }
    }

    for group in &mut opened {
        if let Err(error) = group.enable() {
            return Outcome::Unknown(format!("a group was not enabled: {error}"));
        }
    }

    let mut counts = Vec::new();
    for group in &mut opened {
        let mut reading = Reading::default();
        match group.read(&mut reading) {
            Ok(()) => counts.extend(reading.counts),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Outcome::NoRoom,
            Err(error) => return Outcome::Unknown(format!("a group was not read: {error}")),
        }
    }
    Outcome::Runs(counts)
}

/// Does `work` with this thread on the PMU's own cores, if it may run there.
pub(super) fn on_cpus_of<T>(pmu: &Pmu, catalog: &Catalog, work: impl FnOnce() -> T) -> Option<T> {
    if !catalog.machine.is_hybrid() {
        return Some(work());
    }

    let allowed = sched_getaffinity(None).ok()?;
    let mut own = CpuSet::new();
    for &cpu in pmu.cpus().iter() {
        let cpu = cpu as usize;
        if cpu < CpuSet::MAX_CPU && allowed.is_set(cpu) {
            own.set(cpu);
        }
    }

    sched_setaffinity(None, &own).ok()?;
    let result = work();
    sched_setaffinity(None, &allowed).ok()?;
    Some(result)
}
