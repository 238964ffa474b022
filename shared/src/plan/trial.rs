//! A plan, tried on the live kernel: no file tells of the counters that a hypervisor or another user holds.

use super::{
    fit::CounterConstraints,
    metric_set::{EventId, MetricSet},
    pack::{Group, PmuPlan, Style, pack},
};
use crate::{
    Result,
    catalog::Catalog,
    kernel::{Attr, Exclude, Kernel, Options, PerfTarget, Reading},
    machine::Pmu,
    record::{Note, NoteCode},
};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::{collections::BTreeMap, io};

/// Packs, and packs again with a counter less for as long as the fullest turn of a core PMU does not run.
/// The metric set gets a note if that was needed.
pub fn pack_tried(
    kernel: &dyn Kernel,
    catalog: &Catalog,
    metric_set: &mut MetricSet,
    style: Style,
) -> Result<Vec<PmuPlan>> {
    let mut lost: BTreeMap<String, u8> = BTreeMap::new();
    loop {
        let lost_on = |pmu: &str| lost.get(pmu).copied().unwrap_or(0);
        let plans = pack(catalog, metric_set, style, &lost_on)?;
        let is_short =
            |plan: &&PmuPlan| lacks_counters(kernel, catalog, metric_set, plan, lost_on(&plan.pmu));
        let Some(plan) = plans
            .iter()
            .filter(|_| catalog.machine.root().is_some())
            .find(is_short)
        else {
            metric_set.notes.extend(lost.iter().map(|(pmu, count)| {
                let message = format!(
                    "something else holds {count} of the counters of {pmu}, so groups are smaller"
                );
                Note::new(NoteCode::CountersInUse, message)
            }));
            return Ok(plans);
        };
        *lost.entry(plan.pmu.clone()).or_default() += 1;
    }
}

fn lacks_counters(
    kernel: &dyn Kernel,
    catalog: &Catalog,
    metric_set: &MetricSet,
    plan: &PmuPlan,
    lost: u8,
) -> bool {
    let Some(pmu) = catalog.machine.pmu(&plan.pmu).filter(|pmu| pmu.core) else {
        return false;
    };
    let mut board = CounterConstraints::new(catalog, &plan.pmu, lost);
    board.learn(&metric_set.events);
    let turns = plan
        .turns
        .iter()
        .map(|turn| Vec::from_iter(plan.reference.iter().chain(turn)));
    let spare = |groups: &Vec<&Group>| {
        board
            .spare(groups.iter().flat_map(|group| &group.events))
            .unwrap_or(0)
    };
    let (Some(fullest), Some(all)) = (turns.min_by_key(spare), board.spare([])) else {
        return false;
    };
    let needs_few =
        all.saturating_sub(spare(&fullest)) <= 1 || (lost == 0 && spare(&fullest) * 2 >= all);
    let exclude = Exclude {
        kernel: true,
        hypervisor: true,
        ..Exclude::default()
    };
    // Topdown events take no counter.
    let on_counter =
        |id: &&EventId| metric_set.events[**id].pmu == plan.pmu && !board.needs_slots(**id);
    let attrs = |group: &&Group| {
        group
            .events
            .iter()
            .filter(on_counter)
            .map(|&id| Attr {
                exclude,
                ..metric_set.events[id].attr
            })
            .collect()
    };
    !needs_few
        && on_cpus_of(pmu, catalog, || {
            is_crowded_out(kernel, fullest.iter().map(attrs))
        })
        .unwrap_or(false)
}

/// Pinned, the groups go before all that would merely take turns with them, and tell at once if they have no room.
fn is_crowded_out(kernel: &dyn Kernel, groups: impl Iterator<Item = Vec<Attr>>) -> bool {
    let options = Options {
        pinned: true,
        ..Options::default()
    };
    let mut opened = Vec::new();
    for attrs in groups {
        match kernel.open(&attrs, PerfTarget::THIS_THREAD, &options) {
            Ok(group) => opened.push(group),
            Err(refusal) => {
                let is_invalid =
                    refusal.member > 0 && refusal.error.raw_os_error() == Some(libc::EINVAL);
                let alone = attrs
                    .get(refusal.member..=refusal.member)
                    .unwrap_or_default();
                return is_invalid
                    && kernel
                        .open(alone, PerfTarget::THIS_THREAD, &options)
                        .is_ok();
            }
        }
    }
    let has_no_room = |error: io::Error| error.kind() == io::ErrorKind::UnexpectedEof;
    opened.iter_mut().all(|group| group.enable().is_ok())
        && opened
            .iter_mut()
            .any(|group| group.read(&mut Reading::default()).is_err_and(has_no_room))
}

/// Does `work` with this thread on the PMU's own cores. None if it may not run there.
fn on_cpus_of<T>(pmu: &Pmu, catalog: &Catalog, work: impl FnOnce() -> T) -> Option<T> {
    if !catalog.machine.is_hybrid() {
        return Some(work());
    }
    let (before, mut own) = (sched_getaffinity(None).ok()?, CpuSet::new());
    let cpus = pmu.cpus().iter().map(|&cpu| cpu as usize);
    cpus.filter(|&cpu| cpu < CpuSet::MAX_CPU && before.is_set(cpu))
        .for_each(|cpu| own.set(cpu));
    sched_setaffinity(None, &own).ok()?;
    let result = work();
    sched_setaffinity(None, &before).ok().map(|()| result)
}
