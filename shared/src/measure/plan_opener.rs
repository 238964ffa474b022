//! Opens a plan's groups for each scope, and finds the events that a refusal comes from.

use super::scope_counters::{GroupCounters, ScopeCounters};
use crate::{
    Error,
    kernel::{Attr, Doubling, Options, PerfTarget},
    machine::{Pmu, explain},
    open::{Breakdown, OpenGroups, Opener, Placement, Refused, ScopeTargets},
    plan::{
        fallback::Fallback,
        metric_set::{EventId, MetricSet},
        pack::{Group, PmuPlan},
    },
};
use std::{collections::BTreeSet, io};

/// What makes the first groups start counting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// The exec of a held command, so that none of our own work is counted.
    OnExec,
    /// A call of ours.
    OnEnable,
}

/// Opens the groups of a plan.
#[derive(Clone, Copy)]
pub struct PlanOpener<'a> {
    /// The kernel and the subject.
    pub opener: Opener<'a>,
    /// The events that the plan refers to.
    pub metric_set: &'a MetricSet,
    /// How the subject is divided into scopes.
    pub breakdown: Breakdown,
    /// What starts the counting.
    pub start: Start,
    /// The one turn to open, where the others are left to other runs of the command.
    pub only_turn: Option<usize>,
}

/// A group that the kernel refused.
pub struct Failure {
    /// The PMU of the plan.
    pub pmu: String,
    /// The member at which it failed.
    pub event: EventId,
    /// What the kernel answered.
    pub errno: Option<i32>,
    /// The explanation of that answer.
    pub error: Error,
    /// The events of this PMU that the kernel refuses by themselves too. If `event` is not among
    /// them, its group is at fault.
    pub refused: Vec<(EventId, Error)>,
}

impl<'a> PlanOpener<'a> {
    /// The scopes that have counts on the plan's PMU. Each uncore box has its own.
    pub(super) fn scopes(&self, plan: &PmuPlan) -> Vec<ScopeTargets<'a>> {
        let machine = self.opener.machine;
        let boxes = machine.boxes(&plan.pmu);
        if boxes.first().is_none_or(|pmu| !pmu.is_uncore()) {
            return self
                .opener
                .targets(boxes.first().copied(), self.breakdown, Placement::AnyCpu);
        }

        let mut events = groups_of(plan).flat_map(|group| &group.events);
        let is_per_package = events.all(|&id| self.metric_set.events[id].per_package);

        let mut scopes = Vec::new();
        for pmu in boxes {
            let mut sockets = BTreeSet::new();
            for cpu in self.opener.uncore_cpus(pmu) {
                if is_per_package && !sockets.insert(self.opener.socket_of(cpu)) {
                    continue;
                }
                scopes.push(ScopeTargets {
                    scope: self.breakdown.scope_of(machine, cpu),
                    pmu: Some(pmu),
                    targets: vec![PerfTarget::Cpu(cpu)],
                });
            }
        }
        scopes
    }

    /// How many file descriptors the plan takes.
    pub fn descriptors(&self, plan: &PmuPlan) -> u64 {
        let whole = Self {
            breakdown: Breakdown::None,
            ..*self
        };
        let targets: usize = whole
            .scopes(plan)
            .iter()
            .map(|scope| scope.targets.len())
            .sum();
        (targets * (event_count(plan) + self.copy_count(plan))) as u64
    }

    /// How many of the plan's events are opened a second time at each place.
    fn copy_count(&self, plan: &PmuPlan) -> usize {
        let MetricSet {
            events, doubled, ..
        } = self.metric_set;
        groups_of(plan)
            .flat_map(|group| &group.events)
            .filter(|&&id| doubled.contains(&events[id].attr))
            .count()
    }

    /// Opens the groups whose indexes are `wanted`. Those in `on_exec` start by themselves.
    pub(super) fn open_scope(
        &self,
        plan: &PmuPlan,
        scope: &ScopeTargets,
        wanted: &[usize],
        on_exec: &[usize],
    ) -> Result<ScopeCounters, Box<Failure>> {
        let mut counters = ScopeCounters::new(scope.scope.clone());
        for (index, group) in groups_of(plan).enumerate() {
            if !wanted.contains(&index) {
                counters.groups.push(None);
                continue;
            }

            let is_reference = index == 0 && plan.reference.is_some();
            let options = Options {
                start_on_exec: on_exec.contains(&index),
                pinned: is_reference || self.metric_set.events[group.events[0]].pinned,
                ..Options::default()
            };
            let opened = self
                .open_group(&self.attrs(&group.events, scope.pmu), scope, &options)
                .map_err(|refused| self.diagnose(plan, scope.pmu, group, refused))?;

            counters.offline_cpus.extend(opened.offline_cpus);
            counters
                .groups
                .push(GroupCounters::new(index, &group.events, opened.groups));
        }
        Ok(counters)
    }

    /// Opens a fallback's groups in one scope, with indexes from `first` on. The first of them is
    /// its *clock*: a software event, whose time goes on whoever has the counters.
    pub(super) fn open_fallback(
        &self,
        fallback: &Fallback,
        scope: &ScopeTargets,
        first: usize,
    ) -> io::Result<Vec<Option<GroupCounters>>> {
        let clock = Attr {
            period: None,
            ..Attr::DUMMY
        };
        let opened = self
            .open_group(&[clock], scope, &Options::default())
            .map_err(|refused| refused.error)?;
        let mut groups = vec![GroupCounters::new(first, &[], opened.groups)];

        let options = Options {
            pinned: fallback.pinned,
            ..Options::default()
        };
        for (group, index) in fallback.turns.iter().flatten().zip(first + 1..) {
            let opened = self
                .open_group(&self.attrs(&group.events, scope.pmu), scope, &options)
                .map_err(|refused| refused.error)?;
            let counters = GroupCounters::new(index, &group.events, opened.groups);
            groups.push(counters.map(GroupCounters::expecting_eviction));
        }
        Ok(groups)
    }

    fn open_group<'t>(
        &self,
        attrs: &[Attr],
        scope: &ScopeTargets<'t>,
        options: &Options,
    ) -> Result<OpenGroups, Refused<'t>> {
        let kernel = &Doubling::new(self.opener.kernel, &self.metric_set.doubled);
        let opener = Opener {
            kernel,
            ..self.opener
        };
        opener.open(attrs, &scope.targets, options)
    }

    pub(super) fn attrs(&self, events: &[EventId], pmu: Option<&Pmu>) -> Vec<Attr> {
        let events = events.iter().map(|&id| &self.metric_set.events[id]);
        match pmu {
            Some(pmu) if pmu.is_uncore() => events.map(|event| event.attr_on(pmu)).collect(),
            _ => events.map(|event| event.attr).collect(),
        }
    }

    /// Finds all the events at fault in one pass, by opening each alone or, failing that, under
    /// its leader.
    fn diagnose(
        &self,
        plan: &PmuPlan,
        pmu: Option<&Pmu>,
        failed: &Group,
        refused: Refused,
    ) -> Box<Failure> {
        let Opener {
            kernel, machine, ..
        } = self.opener;
        let target = refused.target;
        let event = failed.events[refused.member];
        let mut failure = Failure {
            pmu: plan.pmu.clone(),
            event,
            errno: refused.error.raw_os_error(),
            error: explain(
                &refused.error,
                &self.attrs(&[event], pmu)[0],
                target,
                machine,
            ),
            refused: Vec::new(),
        };

        let mut tried = BTreeSet::new();
        for group in groups_of(plan) {
            let leader = group.events[0];
            for &id in &group.events {
                if !tried.insert(id) {
                    continue;
                }
                let alone = self.attrs(&[id], pmu);
                let Err(refusal) = kernel.open(&alone, target, &Options::default()) else {
                    continue;
                };
                let under_leader = self.attrs(&[leader, id], pmu);
                if leader == id
                    || kernel
                        .open(&under_leader, target, &Options::default())
                        .is_err()
                {
                    failure
                        .refused
                        .push((id, explain(&refusal.error, &alone[0], target, machine)));
                }
            }
        }
        Box::new(failure)
    }
}

/// The plan's groups in the order of their indexes: the reference first, then each turn's.
pub(super) fn groups_of(plan: &PmuPlan) -> impl Iterator<Item = &Group> {
    plan.reference.iter().chain(plan.turns.iter().flatten())
}

/// How many events the plan opens at each place.
pub(super) fn event_count(plan: &PmuPlan) -> usize {
    groups_of(plan).map(|group| group.events.len()).sum()
}
