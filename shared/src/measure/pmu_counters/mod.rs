//! One PMU's counters in all scopes, and which of its groups are on.

mod closing;
mod handover;
mod notes;
mod rivals;
mod step;

pub use closing::Reopened;

use super::{
    plan_opener::{Failure, PlanOpener, Start, event_count, groups_of},
    scheduler::TurnScheduler,
    scope_counters::{ReadState, ScopeCounters},
    starvation::{Retry, Suspect},
};
use crate::{
    kernel::Switch,
    machine::Pmu,
    open::{Scope, ScopeId, raise_descriptor_limit},
    plan::{
        metric_set::EventId,
        pack::{Group, PmuPlan},
    },
    target::Subject,
};
use closing::Closed;
use rivals::{Change, OpenFallback};
use std::{collections::BTreeMap, io, mem, time::Instant};

/// Which turns are on beside the reference group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ActiveTurn {
    /// One is on, and we switch them.
    One(usize),
    /// None is on, because a sampler has the counters, or because all are closed.
    Lent,
    /// All are on, and the kernel rotates them if it must.
    All,
    /// This planned turn is on in place of a fallback's, to see whether the rival has left.
    Retry(usize),
}

/// The groups that are on during a slice, by their indexes.
struct SliceGroups {
    active: ActiveTurn,
    /// Those of the turn, or of all turns while the kernel rotates them.
    turn: Vec<usize>,
    /// The fallback's clock, if there is a fallback.
    clock: Vec<usize>,
    /// Those of the turn, and then the clock.
    others: Vec<usize>,
    /// The reference group, and then all others.
    all: Vec<usize>,
    /// There is no other turn.
    is_only_turn: bool,
}

/// What follows the slice that a step ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NextSlice {
    /// The same groups stay on.
    Same,
    /// The scheduler's next turn.
    NextTurn,
    /// No turn, so that a sampler finds counters.
    Lent,
}

/// How a group's enabled time relates to the time that the subject spent on the PMU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum TimeBase {
    /// Both follow the wall clock, until the kernel takes the groups off a CPU that goes offline.
    Cpus,
    /// Both are the CPU time of the tasks.
    Tasks,
    /// Both are the CPU time of the cgroups, by a clock that can stand still or jump.
    Cgroups,
    /// The tasks also run on another type of core, during which groups are enabled and not running.
    HybridTasks,
}

/// The open groups of one PMU's plan.
pub struct PmuCounters {
    plan: PmuPlan,
    scopes: Vec<ScopeCounters>,
    scopes_opened: usize,
    /// The index of the reference group, if there is one.
    reference: Vec<usize>,
    /// The indexes of each planned turn's groups.
    turns: Vec<Vec<usize>>,
    /// The turns that are used instead, while a rival starves the planned ones.
    fallback: Option<OpenFallback>,
    change: Option<Change>,
    closed: Closed,
    /// How many indexes groups have been given.
    group_count: usize,
    suspect: Option<Suspect>,
    /// It is there from the first fallback on.
    retry: Option<Retry>,
    /// A starved turn may still be cured by a fallback.
    may_fall_back: bool,
    /// Some fallback has had pinned turns.
    has_pinned_turns: bool,
    /// A turn has been starved for long enough to tell of.
    has_starved: bool,
    has_impossible_times: bool,
    /// The reference group counts in every mode that the turns count in, so it measures their work.
    reference_sees_all: bool,
    /// The seed of each further scheduler.
    random: fastrand::Rng,
    active: ActiveTurn,
    scheduler: TurnScheduler,
    /// What the scheduler's present shares make each event weigh.
    weights: Vec<f64>,
    is_core: bool,
    /// The groups are open on tasks, and not on CPUs.
    follows_tasks: bool,
    /// Whether the kernel's rotation costs little, once that has been tried.
    is_rotation_cheap: Option<bool>,
    /// The reason for which the turns were left to the kernel has gone.
    wants_turns_back: bool,
    /// A rival has kept a turn from running while the kernel rotated them.
    has_starved_in_rotation: bool,
    /// How many CPUs the subject kept busy on this PMU, in the last slice.
    cpus_busy: Option<f64>,
    /// Some groups are off their counters for a part of the time.
    is_multiplexed: bool,
    time_base: TimeBase,
    /// What the next start of the counting comes from.
    start: Start,
    state: Switch,
    slice_began: Instant,
    reads: ReadState,
    has_lost_cpu: bool,
}

impl PmuCounters {
    /// Opens the plan's groups for each scope, all of them disabled.
    pub fn open(
        opener: &PlanOpener,
        plan: &PmuPlan,
        now: Instant,
        random: fastrand::Rng,
    ) -> Result<Self, Box<Failure>> {
        let machine = opener.opener.machine;
        let pmu = machine.boxes(&plan.pmu).first().copied();
        let is_core = pmu.is_some_and(|pmu| pmu.core);
        let time_base = match opener.opener.subject {
            Subject::Cpus(_) => TimeBase::Cpus,
            Subject::Cgroups { .. } => TimeBase::Cgroups,
            subject if is_core && subject.is_tasks() && machine.is_hybrid() => {
                TimeBase::HybridTasks
            }
            _ => TimeBase::Tasks,
        };

        let (reference, turns) = group_indexes(plan, opener.only_turn);
        let has_reference = !reference.is_empty();
        let is_multiplexed =
            opener.only_turn.is_none() && turns.len() + usize::from(has_reference) > 1;
        // Under the kernel's rotation, only a reference could tell time on another type of core
        // from time without counters.
        let has_own_turns = is_multiplexed && (has_reference || time_base == TimeBase::HybridTasks);

        let mut counters = Self {
            plan: plan.clone(),
            scopes: Vec::new(),
            scopes_opened: 0,
            active: if has_own_turns {
                ActiveTurn::One(0)
            } else {
                ActiveTurn::All
            },
            scheduler: TurnScheduler::new(turns.len(), random.clone()),
            random,
            fallback: None,
            change: None,
            closed: Closed::default(),
            group_count: groups_of(plan).count(),
            suspect: None,
            retry: None,
            may_fall_back: is_core
                && opener.only_turn.is_none()
                && (has_reference || time_base != TimeBase::HybridTasks),
            has_pinned_turns: false,
            has_starved: false,
            has_impossible_times: false,
            reference_sees_all: reference_sees_all(plan, opener),
            reference,
            turns,
            weights: Vec::new(),
            is_core,
            follows_tasks: opener.opener.subject.is_tasks() && !pmu.is_some_and(Pmu::is_uncore),
            is_rotation_cheap: None,
            wants_turns_back: false,
            has_starved_in_rotation: false,
            cpus_busy: None,
            is_multiplexed,
            time_base,
            start: if pmu.is_some_and(Pmu::is_uncore) {
                Start::OnEnable
            } else {
                opener.start
            },
            state: Switch::Off,
            slice_began: now,
            reads: ReadState::default(),
            has_lost_cpu: false,
        };
        counters.add_scopes(opener)?;
        Ok(counters)
    }

    /// Opens the groups for each of the opener's scopes. They start at once if the others are on.
    fn add_scopes(&mut self, opener: &PlanOpener) -> Result<(), Box<Failure>> {
        let wanted = [self.reference.clone(), self.turns.concat()].concat();
        let active = self.slice_groups().all;
        let on_exec = if self.start == Start::OnExec {
            &active[..]
        } else {
            &[]
        };

        for scope in opener.scopes(&self.plan) {
            let mut counters = opener.open_scope(&self.plan, &scope, &wanted, on_exec)?;
            if let Some(fallback) = &self.fallback {
                match opener.open_fallback(&fallback.plan, &scope, fallback.clock) {
                    Ok(groups) => counters.insert(fallback.clock, groups),
                    Err(error) => self.reads.error = Some(error),
                }
            }
            counters.groups.resize_with(self.group_count, || None);
            counters.id = self.scopes_opened;
            self.scopes_opened += 1;
            if self.state == Switch::On {
                counters.switch(&active, Switch::On, &mut self.reads);
            }
            self.scopes.push(counters);
        }
        Ok(())
    }

    /// Keeps a breakdown by thread up to date. It closes the groups of threads that are not
    /// `living`, gives the others their present labels, and adds the opener's threads.
    pub fn follow_threads(&mut self, opener: &PlanOpener, living: &BTreeMap<ScopeId, String>) {
        let machine = opener.opener.machine;
        if machine
            .boxes(&self.plan.pmu)
            .iter()
            .any(|pmu| pmu.is_uncore())
        {
            return;
        }

        self.scopes
            .retain(|counters| living.contains_key(&counters.scope.id));
        for counters in &mut self.scopes {
            counters.scope.label.clone_from(&living[&counters.scope.id]);
        }

        // The other PMUs need their descriptors too, which this leaves room for.
        let open_now = (self.target_count() * event_count(&self.plan)) as u64;
        let pmus = machine.cores().len().max(1) as u64 * 2;
        let room = raise_descriptor_limit((opener.descriptors(&self.plan) + open_now) * pmus);
        if let Err(failure) = self.add_scopes(opener) {
            self.reads.error = Some(io::Error::other(room.err().unwrap_or(failure.error)));
        }
    }

    /// The scopes that are being counted.
    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.scopes.iter().map(|counters| &counters.scope)
    }

    /// The number of threads or CPUs that a step has to visit.
    pub fn target_count(&self) -> usize {
        self.scopes.iter().map(ScopeCounters::target_count).sum()
    }

    /// The number of turns, while we are the ones who switch them.
    pub fn own_turns(&self) -> Option<usize> {
        (self.active != ActiveTurn::All).then_some(self.present_turns().len())
    }

    /// Whether the turns can pause for a sampler. The reference group has to count the work then.
    pub fn can_lend(&self) -> bool {
        self.active != ActiveTurn::All && !self.reference.is_empty()
    }

    /// Whether some groups are off their counters for a part of the time.
    pub fn is_multiplexed(&self) -> bool {
        self.is_multiplexed
    }

    /// Whether the PMU is a core's, and not an uncore or software one.
    pub fn is_core(&self) -> bool {
        self.is_core
    }

    /// How many CPUs the subject kept busy on this PMU in the last slice, if there has been one.
    pub fn cpus_busy(&self) -> Option<f64> {
        self.cpus_busy
    }

    /// Starts or stops the counting.
    pub fn switch(&mut self, switch: Switch) {
        if mem::replace(&mut self.start, Start::OnEnable) == Start::OnEnable {
            let groups = self.slice_groups().all;
            for counters in &mut self.scopes {
                counters.switch(&groups, switch, &mut self.reads);
            }
        }
        self.state = switch;
    }

    /// Gives more time to the turns whose events have more `influence` on the errors.
    pub fn favour(&mut self, influence: &[f64]) {
        if self.active == ActiveTurn::All {
            return;
        }
        let turns = events_by_turn(self.present_plan());
        self.weights = self.scheduler.favour(&turns, influence);
        self.weigh_fallback();
    }

    /// The groups that are on while counting is.
    fn slice_groups(&self) -> SliceGroups {
        let turn = match self.active {
            ActiveTurn::One(turn) => self.present_turns()[turn].clone(),
            ActiveTurn::Retry(turn) => self.turns[turn].clone(),
            ActiveTurn::Lent => Vec::new(),
            ActiveTurn::All => self.turns.concat(),
        };
        let clock = Vec::from_iter(self.fallback.as_ref().map(|fallback| fallback.clock));
        let others = [&turn[..], &clock].concat();
        SliceGroups {
            active: self.active,
            all: [&self.reference[..], &others].concat(),
            is_only_turn: self.present_turns().len() == 1,
            turn,
            clock,
            others,
        }
    }

    /// The indexes of the groups of each turn that the scheduler chooses from.
    fn present_turns(&self) -> &[Vec<usize>] {
        self.fallback.as_ref().map_or(&self.turns, |it| &it.turns)
    }

    /// The groups of each turn that the scheduler chooses from.
    fn present_plan(&self) -> &[Vec<Group>] {
        let fallback = self.fallback.as_ref();
        fallback.map_or(&self.plan.turns, |it| &it.plan.turns)
    }
}

/// Whether the reference group's leader counts in each mode that some event of the plan counts in.
fn reference_sees_all(plan: &PmuPlan, opener: &PlanOpener) -> bool {
    let events = groups_of(plan).flat_map(|group| &group.events);
    let mut excludes = events.map(|&id| opener.metric_set.events[id].attr.exclude);
    let Some(leader) = excludes.next() else {
        return true;
    };
    excludes.all(|other| (other.user || !leader.user) && (other.kernel || !leader.kernel))
}

fn events_by_turn(turns: &[Vec<Group>]) -> Vec<Vec<EventId>> {
    let mut events = Vec::new();
    for turn in turns {
        events.push(turn.iter().flat_map(|it| &it.events).copied().collect());
    }
    events
}

/// Gives the indexes of each turn's groups, which count up from `next`.
fn number_groups(turns: &[Vec<Group>], mut next: usize) -> Vec<Vec<usize>> {
    let mut indexes = Vec::new();
    for turn in turns {
        indexes.push((next..next + turn.len()).collect());
        next += turn.len();
    }
    indexes
}

/// Numbers the plan's groups, and gives the reference group's index and each turn's indexes.
fn group_indexes(plan: &PmuPlan, only_turn: Option<usize>) -> (Vec<usize>, Vec<Vec<usize>>) {
    let first = usize::from(plan.reference.is_some());
    let reference = (0..first).collect();

    let mut turns = number_groups(&plan.turns, first);
    if let Some(only) = only_turn
        && !turns.is_empty()
    {
        turns = vec![turns.swap_remove(only % plan.turns.len())];
    }
    (reference, turns)
}
