//! One PMU's counters in all scopes, and which of its groups are on.

use super::{
    GroupDelta, Slice,
    plan_opener::{Failure, PlanOpener, Start, event_count},
    scheduler::TurnScheduler,
    scope_counters::{ReadState, ScopeCounters},
};
use crate::{
    kernel::Switch,
    machine::Pmu,
    open::{Scope, ScopeId, raise_descriptor_limit},
    plan::{metric_set::EventId, pack::PmuPlan},
    record::{Note, NoteCode},
    target::Subject,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    io, mem,
    time::Instant,
};

/// An enabled time that stands still for longer than this has stopped.
const STALL_NS: f64 = 1e6;

/// Which turns are on beside the reference group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ActiveTurn {
    /// One is on, and we switch them.
    One(usize),
    /// None is on, because a sampler has the counters.
    Lent,
    /// All are on, and the kernel rotates them if it must.
    All,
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
    /// Both are the CPU time of the tasks or cgroups.
    Tasks,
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
    /// The indexes of each turn's groups.
    turns: Vec<Vec<usize>>,
    active: ActiveTurn,
    scheduler: TurnScheduler,
    /// What the scheduler's present shares make each event weigh.
    weights: Vec<f64>,
    is_core: bool,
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
            scheduler: TurnScheduler::new(turns.len(), random),
            reference,
            turns,
            weights: Vec::new(),
            is_core,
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
        let active = self.active_groups();
        let on_exec = if self.start == Start::OnExec {
            &active[..]
        } else {
            &[]
        };

        for scope in opener.scopes(&self.plan) {
            let mut counters = opener.open_scope(&self.plan, scope, &wanted, on_exec)?;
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
        (self.active != ActiveTurn::All).then_some(self.turns.len())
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

    /// Starts or stops the counting.
    pub fn switch(&mut self, switch: Switch) {
        if mem::replace(&mut self.start, Start::OnEnable) == Start::OnEnable {
            let groups = self.active_groups();
            for counters in &mut self.scopes {
                counters.switch(&groups, switch, &mut self.reads);
            }
        }
        self.state = switch;
    }

    /// Leaves the turns to the kernel from now on, if a reference group keeps the time. Call it
    /// right after a step.
    pub fn leave_turns_to_kernel(&mut self) {
        if !self.can_lend() {
            return;
        }
        log::debug!(
            "{}: steps are too dear, so the kernel rotates the turns",
            self.plan.pmu
        );

        let already_on = self.groups_of(self.active);
        let mut others = self.turns.concat();
        others.retain(|index| !already_on.contains(index));
        if self.state == Switch::On {
            for counters in &mut self.scopes {
                counters.switch(&others, Switch::On, &mut self.reads);
            }
        }
        self.active = ActiveTurn::All;
        self.weights.clear();
    }

    /// Gives more time to the turns whose events have more `influence` on the errors.
    pub fn favour(&mut self, influence: &[f64]) {
        if self.active == ActiveTurn::All {
            return;
        }
        let mut turns: Vec<Vec<EventId>> = Vec::new();
        for turn in &self.plan.turns {
            turns.push(
                turn.iter()
                    .flat_map(|group| &group.events)
                    .copied()
                    .collect(),
            );
        }
        self.weights = self.scheduler.favour(&turns, influence);
    }

    /// Ends a slice in each scope, and begins the next. `observe` gets each scope's number, the
    /// scope, and its slice.
    pub fn step(
        &mut self,
        next: NextSlice,
        now: Instant,
        mut observe: impl FnMut(usize, &Scope, &Slice),
    ) {
        let elapsed_ns = (now - mem::replace(&mut self.slice_began, now)).as_nanos() as f64;
        let were_on = self.active_groups();
        let ending = &were_on[self.reference.len()..];

        let next = self.choose(next);
        let (to_disable, to_enable) = if next == self.active {
            (&[][..], Vec::new())
        } else {
            (ending, self.groups_of(next))
        };
        self.active = next;

        for index in 0..self.scopes.len() {
            // The ending groups are read last: once they are off, that disturbs nobody.
            let counters = &mut self.scopes[index];
            counters.switch(to_disable, Switch::Off, &mut self.reads);
            counters.read(&self.reference, &mut self.reads);
            counters.switch(&to_enable, Switch::On, &mut self.reads);
            counters.read(ending, &mut self.reads);

            if self.time_base == TimeBase::Cpus && self.state == Switch::On && elapsed_ns > STALL_NS
            {
                self.has_lost_cpu |= counters.has_stalled(&were_on);
            }

            let present_ns = self.present_ns(index, &were_on);
            let counters = &self.scopes[index];
            let deltas: Vec<_> = counters.deltas(&were_on).collect();
            let (work, phase_counts) = self.work_and_phase_counts(counters, &deltas, present_ns);
            let slice = Slice {
                elapsed_ns,
                present_ns,
                work,
                phase_counts,
                parts: &deltas,
                weights: &self.weights,
            };
            observe(counters.id, &counters.scope, &slice);
        }
    }

    fn choose(&mut self, next: NextSlice) -> ActiveTurn {
        if self.active == ActiveTurn::All || self.state == Switch::Off {
            return self.active;
        }
        match next {
            NextSlice::Same => self.active,
            NextSlice::Lent if self.can_lend() => ActiveTurn::Lent,
            NextSlice::Lent | NextSlice::NextTurn => ActiveTurn::One(self.scheduler.next_turn()),
        }
    }

    /// The time that a scope spent on this PMU during the slice that was just read.
    fn present_ns(&mut self, scope: usize, groups: &[usize]) -> f64 {
        let counters = &mut self.scopes[scope];
        if self.is_multiplexed
            && let Some(reference) = counters.deltas(&self.reference).next()
        {
            return reference.running_ns;
        }

        let enabled_ns = counters
            .deltas(groups)
            .map(|delta| delta.enabled_ns)
            .fold(0.0, f64::max);
        let running_ns = counters
            .deltas(groups)
            .map(|delta| delta.running_ns)
            .fold(0.0, f64::max);
        let present_ns = match self.time_base {
            TimeBase::HybridTasks => running_ns,
            TimeBase::Cpus | TimeBase::Tasks => enabled_ns,
        };
        counters.align(groups, enabled_ns, present_ns);
        present_ns
    }

    /// The reference group's leader measures the work, and its members tell the phases apart. A
    /// core's only group does the latter as well. Otherwise there is only the time.
    fn work_and_phase_counts<'a>(
        &'a self,
        counters: &'a ScopeCounters,
        deltas: &[&'a GroupDelta],
        present_ns: f64,
    ) -> (f64, &'a [f64]) {
        if let Some(reference) = counters.deltas(&self.reference).next()
            && let Some((work, members)) = reference.counts.split_first()
        {
            return (*work, members);
        }
        match deltas.first() {
            Some(only) if self.is_core && self.turns.len() == 1 => (present_ns, &only.counts),
            _ => (present_ns, &[]),
        }
    }

    /// The indexes of the groups that are on while counting is, the reference first.
    fn active_groups(&self) -> Vec<usize> {
        [self.reference.clone(), self.groups_of(self.active)].concat()
    }

    fn groups_of(&self, active: ActiveTurn) -> Vec<usize> {
        match active {
            ActiveTurn::One(turn) => self.turns[turn].clone(),
            ActiveTurn::Lent => Vec::new(),
            ActiveTurn::All => self.turns.concat(),
        }
    }

    /// The notes on what went wrong while counting.
    pub fn notes(&self) -> Vec<Note> {
        let pmu = &self.plan.pmu;
        let mut notes = Vec::new();

        let offline: BTreeSet<_> = self.scopes.iter().flat_map(|it| &it.offline_cpus).collect();
        for cpu in offline {
            let message = format!("CPU{cpu} is offline, and {pmu} was not counted there.");
            notes.push(Note::new(NoteCode::CpuOffline, message));
        }
        if self.has_lost_cpu {
            let message = format!("A CPU went offline, and its counts on {pmu} end there.");
            notes.push(Note::new(NoteCode::CpuOffline, message));
        }

        if self.scopes.iter().any(ScopeCounters::is_behind) {
            let message =
                format!("The last counts on {pmu} were lost: its tasks were forking or exiting.");
            notes.push(Note::new(NoteCode::CountingFailed, message));
        }
        if let Some(error) = &self.reads.error {
            let cause = match error.kind() {
                // The kernel evicts a pinned group from a CPU that goes offline too.
                io::ErrorKind::UnexpectedEof if self.time_base == TimeBase::Cpus => {
                    "a CPU went offline, or another user of the PMU holds the counters".into()
                }
                io::ErrorKind::UnexpectedEof => "another user of the PMU holds the counters".into(),
                _ => error.to_string(),
            };
            let message = format!("Some counts on {pmu} were lost: {cause}.");
            notes.push(Note::new(NoteCode::CountingFailed, message));
        }
        notes
    }
}

/// Numbers the plan's groups, and gives the reference group's index and each turn's indexes.
fn group_indexes(plan: &PmuPlan, only_turn: Option<usize>) -> (Vec<usize>, Vec<Vec<usize>>) {
    let mut next = usize::from(plan.reference.is_some());
    let reference = (0..next).collect();

    let mut turns = Vec::new();
    for turn in &plan.turns {
        turns.push((next..next + turn.len()).collect());
        next += turn.len();
    }
    if let Some(only) = only_turn
        && !turns.is_empty()
    {
        turns = vec![turns.swap_remove(only % plan.turns.len())];
    }
    (reference, turns)
}
