//! Where a plan's groups are opened, with which attrs, and what a refusal comes from.

use super::{
    Breakdown,
    site::{self, ScopeTargets},
};
use crate::{
    Error,
    kernel::{Attr, Kernel, Options, PerfTarget},
    machine::{Machine, Pmu, explain},
    plan::{
        metric_set::{EventId, MetricSet},
        pack::{Group, PmuPlan},
    },
    target::{Subject, Thread},
};
use std::{collections::BTreeSet, io};

/// All that opening takes.
#[derive(Clone, Copy)]
pub struct Opener<'a> {
    pub kernel: &'a dyn Kernel,
    pub machine: &'a Machine,
    pub metric_set: &'a MetricSet,
    pub subject: &'a Subject,
    /// The subject's threads, where each is attached by itself.
    pub threads: &'a [Thread],
    pub breakdown: Breakdown,
    /// The subject is a held command, to be counted from its exec.
    pub on_exec: bool,
    /// Open this turn alone, and leave the others to other runs.
    pub only_turn: Option<usize>,
}

/// A group that the kernel refused.
pub struct Failure {
    pub pmu: String,
    pub event: EventId,
    pub errno: Option<i32>,
    pub error: Error,
    /// The events of this PMU that it refuses by themselves too. If `event` is not among them, its group is at fault.
    pub refused: Vec<(EventId, Error)>,
}

impl Opener<'_> {
    pub(super) fn sites(&self, plan: &PmuPlan) -> Vec<ScopeTargets<'_>> {
        let boxes = self.machine.boxes(&plan.pmu);
        if boxes.first().is_none_or(|pmu| !pmu.is_uncore()) {
            return site::following(
                self.machine,
                boxes.first().copied(),
                self.subject,
                self.threads,
                self.breakdown,
            );
        }
        let per_package = groups_of(plan)
            .flat_map(|group| &group.events)
            .all(|&id| self.metric_set.events[id].per_package);
        boxes
            .into_iter()
            .flat_map(|pmu| {
                site::uncore(self.machine, pmu, self.subject, self.breakdown, per_package)
            })
            .collect()
    }

    pub fn descriptors(&self, plan: &PmuPlan) -> u64 {
        let places: usize = Self {
            breakdown: Breakdown::None,
            ..*self
        }
        .sites(plan)
        .iter()
        .map(|site| site.places.len())
        .sum();
        (places
            * groups_of(plan)
                .map(|group| group.events.len())
                .sum::<usize>()) as u64
    }

    pub(super) fn attrs(&self, events: &[EventId], pmu: Option<&Pmu>) -> Vec<Attr> {
        let events = events.iter().map(|&id| &self.metric_set.events[id]);
        events
            .map(|event| {
                pmu.filter(|pmu| pmu.is_uncore())
                    .map_or(event.attr, |pmu| event.attr_on(pmu))
            })
            .collect()
    }

    /// Finds all the events at fault in one pass, by opening each alone or, failing that, under its leader.
    pub(super) fn diagnose(
        &self,
        plan: &PmuPlan,
        pmu: Option<&Pmu>,
        place: PerfTarget,
        event: EventId,
        error: io::Error,
    ) -> Failure {
        let explain =
            |id, error: &io::Error| explain(error, &self.attrs(&[id], pmu)[0], place, self.machine);
        let open = |events: &[EventId]| {
            self.kernel
                .open(&self.attrs(events, pmu), place, &Options::default())
        };
        let mut tried = BTreeSet::new();
        let members =
            groups_of(plan).flat_map(|group| group.events.iter().map(|&id| (group.events[0], id)));
        let refused = members
            .filter(|(_, id)| tried.insert(*id))
            .filter_map(|(leader, id)| {
                let refusal = open(&[id])
                    .err()
                    .filter(|_| leader == id || open(&[leader, id]).is_err())?;
                Some((id, explain(id, &refusal.error)))
            });
        let refused = refused.collect();
        Failure {
            pmu: plan.pmu.clone(),
            event,
            errno: error.raw_os_error(),
            error: explain(event, &error),
            refused,
        }
    }
}

/// The reference first, then each turn's.
pub(super) fn groups_of(plan: &PmuPlan) -> impl Iterator<Item = &Group> {
    plan.reference.iter().chain(plan.turns.iter().flatten())
}
