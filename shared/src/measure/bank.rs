//! One PMU's lanes, and which of its groups are on.

use super::{
    GroupDelta, Scope, Slice,
    deck::TurnScheduler,
    lane::{Counted, ScopeCounters, Trouble},
    opener::{Failure, Opener, groups_of},
};
use crate::{
    kernel::{self, Options, PerfTarget, Reading},
    machine::Pmu,
    plan::{
        metric_set::EventId,
        pack::{Group, PmuPlan},
    },
    record::{Note, NoteCode},
    target::{Subject, raise_descriptor_limit},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    time::Instant,
};

/// An enabled time that stands still for longer than this has stopped.
const STALL_NS: f64 = 1e6;

pub struct PmuCounters {
    plan: PmuPlan,
    lanes: Vec<ScopeCounters>,
    lanes_opened: usize,
    /// The indexes of the reference group, and of each turn's groups.
    reference: Vec<usize>,
    turns: Vec<Vec<usize>>,
    /// The turn that is on. None where all are, and the kernel rotates them if it must.
    turn: Option<usize>,
    deck: TurnScheduler,
    weights: Vec<f64>,
    is_core: bool,
    /// Its groups' enabled times follow the clock, until the kernel takes them off a CPU that goes offline.
    observes_cpus: bool,
    has_lost_cpu: bool,
    /// Its tasks also run on another type of core, during which its groups are enabled and not running.
    is_part_time: bool,
    /// Its groups start when the command calls exec.
    starts_by_itself: bool,
    is_on: bool,
    slice_began: Instant,
    /// The CPUs that were offline when it was opened.
    missed: BTreeSet<String>,
    scratch: Reading,
    trouble: Trouble,
}

impl PmuCounters {
    pub fn open(opener: &Opener, plan: &PmuPlan) -> Result<Self, Box<Failure>> {
        let mut next = 0..;
        let reference: Vec<_> = next.by_ref().take(plan.reference.iter().len()).collect();
        let mut turns: Vec<Vec<_>> = plan
            .turns
            .iter()
            .map(|turn| next.by_ref().take(turn.len()).collect())
            .collect();
        if let Some(only) = opener.only_turn.filter(|_| !turns.is_empty()) {
            turns = vec![turns.swap_remove(only % plan.turns.len())];
        }
        let pmu = opener.machine.boxes(&plan.pmu).first().copied();
        let is_core = pmu.is_some_and(|pmu| pmu.core);
        let is_part_time = is_core && opener.subject.is_tasks() && opener.machine.is_hybrid();
        let mut bank = Self {
            plan: plan.clone(),
            lanes: Vec::new(),
            lanes_opened: 0,
            // Under the kernel's rotation, only a reference could tell time on another core type from waiting.
            turn: (turns.len() > 1 && (!reference.is_empty() || is_part_time)).then_some(0),
            deck: TurnScheduler::new(turns.len()),
            weights: Vec::new(),
            is_core,
            observes_cpus: matches!(opener.subject, Subject::Cpus(_)),
            has_lost_cpu: false,
            is_part_time,
            starts_by_itself: opener.on_exec && !pmu.is_some_and(Pmu::is_uncore),
            is_on: false,
            slice_began: Instant::now(),
            reference,
            turns,
            missed: BTreeSet::new(),
            scratch: Reading::default(),
            trouble: None,
        };
        bank.attach(opener)?;
        Ok(bank)
    }

    /// Opens a lane for each of the opener's sites. Each starts at once if the others are on.
    fn attach(&mut self, opener: &Opener) -> Result<(), Box<Failure>> {
        let (wanted, first) = (
            [&self.reference[..], &self.turns.concat()].concat(),
            self.enabled(),
        );
        for site in opener.sites(&self.plan) {
            let mut groups = Vec::new();
            for (at, group) in groups_of(&self.plan).enumerate() {
                let attrs = opener.attrs(&group.events, site.pmu);
                let pinned = self.reference.contains(&at)
                    || opener.metric_set.events[group.events[0]].pinned;
                let start_on_exec = self.starts_by_itself && !self.is_on && first.contains(&at);
                let mut opened = Vec::new();
                for &place in site.places.iter().filter(|_| wanted.contains(&at)) {
                    match opener.kernel.open(
                        &attrs,
                        place,
                        &Options {
                            start_on_exec,
                            pinned,
                            ..Options::default()
                        },
                    ) {
                        Ok(group) => opened.push((group, Reading::default())),
                        Err(refusal) if has_gone(&refusal.error, place) && !opener.on_exec => {
                            self.missed.extend(label(place))
                        }
                        Err(kernel::Refusal { member, error }) => {
                            return Err(opener
                                .diagnose(&self.plan, site.pmu, place, group.events[member], error)
                                .into());
                        }
                    }
                }
                let part = GroupDelta {
                    group: at,
                    events: group.events.clone(),
                    counts: vec![0.0; attrs.len()],
                    ..GroupDelta::default()
                };
                groups.push((!opened.is_empty()).then_some(Counted {
                    opened,
                    part,
                    is_behind: false,
                    has_stalled: false,
                }));
            }
            let mut lane = ScopeCounters {
                id: self.lanes_opened,
                scope: site.scope,
                groups,
            };
            self.lanes_opened += 1;
            if self.is_on {
                lane.switch(&first, true, &mut self.trouble);
            }
            self.lanes.push(lane);
        }
        Ok(())
    }

    /// In a breakdown by thread: keeps the lanes of the `living`, under their present names, and adds the opener's.
    pub fn follow(&mut self, opener: &Opener, living: &BTreeMap<[u32; 4], String>) {
        if opener
            .machine
            .boxes(&self.plan.pmu)
            .iter()
            .any(|pmu| pmu.is_uncore())
        {
            return;
        }
        self.lanes.retain_mut(|lane| {
            living
                .get(&lane.scope.key)
                .map(|label| lane.scope.label.clone_from(label))
                .is_some()
        });
        let descriptors =
            opener.descriptors(&self.plan) + (self.places() * self.events().count()) as u64;
        let attached =
            raise_descriptor_limit(descriptors * opener.machine.cores().len().max(1) as u64 * 2);
        if let Err(error) = self
            .attach(opener)
            .map_err(|failure| attached.err().unwrap_or(failure.error))
        {
            self.trouble = Some(io::Error::other(error));
        }
    }

    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.lanes.iter().map(|lane| &lane.scope)
    }

    fn enabled(&self) -> Vec<usize> {
        let turns = self
            .turn
            .map_or(&self.turns[..], |turn| &self.turns[turn..=turn]);
        self.reference
            .iter()
            .chain(turns.iter().flatten())
            .copied()
            .collect()
    }

    fn events(&self) -> impl Iterator<Item = EventId> {
        groups_of(&self.plan).flat_map(|group| group.events.iter().copied())
    }

    pub fn places(&self) -> usize {
        self.lanes
            .iter()
            .filter_map(|lane| Some(lane.groups.iter().flatten().next()?.opened.len()))
            .sum()
    }

    /// The number of turns, while we are the ones who switch them.
    pub fn own_turns(&self) -> Option<usize> {
        self.turn.map(|_| self.turns.len())
    }

    /// Whether error bars need it read often: it is multiplexed, or it feeds formulas.
    pub fn is_watched(&self, has_formulas: bool) -> bool {
        self.turns.len() > 1 || (self.is_core && has_formulas)
    }

    pub fn switch(&mut self, on: bool) {
        if !std::mem::take(&mut self.starts_by_itself) {
            let groups = self.enabled();
            self.lanes
                .iter_mut()
                .for_each(|lane| lane.switch(&groups, on, &mut self.trouble));
        }
        self.is_on = on;
    }

    /// Leaves the turns to the kernel from now on, if a reference keeps the time. Call it right after a step.
    pub fn rotate(&mut self) {
        if let Some(turn) = self.turn.take_if(|_| !self.reference.is_empty()) {
            let others: Vec<_> = self
                .turns
                .concat()
                .into_iter()
                .filter(|at| !self.turns[turn].contains(at))
                .collect();
            self.lanes
                .iter_mut()
                .filter(|_| self.is_on)
                .for_each(|lane| lane.switch(&others, true, &mut self.trouble));
            self.weights.clear();
        }
    }

    /// Gives more time to the turns whose events have more `influence` on the errors.
    pub fn favour(&mut self, influence: &[f64]) {
        if self.turn.is_some() {
            let events =
                |turn: &Vec<Group>| turn.iter().flat_map(|group| group.events.clone()).collect();
            self.weights = self.deck.favour(
                &Vec::from_iter(self.plan.turns.iter().map(events)),
                influence,
            );
        }
    }

    /// Ends a slice on each lane and, with `advance`, begins the next turn.
    pub fn step(&mut self, advance: bool, sink: &mut impl FnMut(usize, &Scope, &Slice)) {
        let groups = self.enabled();
        let ending = &groups[self.reference.len()..];
        let next = self
            .turn
            .filter(|_| advance && self.is_on)
            .map(|_| self.deck.draw())
            .filter(|&next| Some(next) != self.turn);
        let now = Instant::now();
        let elapsed_ns = (now - std::mem::replace(&mut self.slice_began, now)).as_nanos() as f64;
        let Self {
            lanes,
            reference,
            turns,
            scratch,
            trouble,
            ..
        } = self;
        for lane in lanes {
            // The ending groups are read last: once they are off, that disturbs nobody.
            if next.is_some() {
                lane.switch(ending, false, trouble);
            }
            lane.read(reference, scratch, trouble);
            if let Some(next) = next {
                lane.switch(&turns[next], true, trouble);
            }
            lane.read(ending, scratch, trouble);
            self.has_lost_cpu |= self.observes_cpus
                && self.is_on
                && elapsed_ns > STALL_NS
                && lane.has_stalled(&groups);
            let kept_time = lane
                .parts(reference)
                .next()
                .map(|part| part.running_ns)
                .filter(|_| turns.len() > 1);
            let present_ns = kept_time.unwrap_or_else(|| lane.align(&groups, self.is_part_time));
            let parts: Vec<_> = lane.parts(&groups).collect();
            let (work, phase_counts) = match (
                lane.parts(reference)
                    .next()
                    .and_then(|part| part.counts.split_first()),
                &parts[..],
            ) {
                (Some((work, phase_counts)), _) => (*work, phase_counts),
                (None, [first, ..]) if self.is_core && turns.len() == 1 => {
                    (present_ns, &first.counts[..])
                }
                _ => (present_ns, &[][..]),
            };
            sink(
                lane.id,
                &lane.scope,
                &Slice {
                    elapsed_ns,
                    present_ns,
                    work,
                    phase_counts,
                    parts: &parts,
                    weights: &self.weights,
                },
            );
        }
        self.turn = next.or(self.turn);
    }

    /// For a tool that is about to exit.
    pub fn abandon(self) {
        let counted = self
            .lanes
            .into_iter()
            .flat_map(|lane| lane.groups)
            .flatten();
        counted
            .flat_map(|counted| counted.opened)
            .for_each(|(group, _)| group.abandon());
    }

    pub fn notes(&self) -> impl Iterator<Item = Note> {
        let pmu = &self.plan.pmu;
        let missed = self.missed.iter().map(move |cpu| {
            Note::new(
                NoteCode::CpuOffline,
                format!("{cpu} is offline, and {pmu} was not counted there."),
            )
        });
        let lost = format!("A CPU went offline, and its counts on {pmu} end there.");
        let missed = missed.chain(
            self.has_lost_cpu
                .then(|| Note::new(NoteCode::CpuOffline, lost)),
        );
        let is_behind = self
            .lanes
            .iter()
            .flat_map(|lane| lane.groups.iter().flatten())
            .any(|group| group.is_behind);
        let behind = is_behind
            .then(|| format!("The last counts on {pmu} were lost: its tasks were forking."));
        let missed =
            missed.chain(behind.map(|message| Note::new(NoteCode::CountingFailed, message)));
        missed.chain(self.trouble.iter().map(move |error| {
            let cause = match error.kind() {
                io::ErrorKind::UnexpectedEof => "another user of the PMU holds the counters".into(),
                _ => error.to_string(),
            };
            Note::new(
                NoteCode::CountingFailed,
                format!("Some counts on {pmu} were lost: {cause}."),
            )
        }))
    }
}

fn has_gone(error: &io::Error, place: PerfTarget) -> bool {
    let errno = if matches!(place, PerfTarget::Task { .. }) {
        libc::ESRCH
    } else {
        libc::ENODEV
    };
    error.raw_os_error() == Some(errno)
}

/// A thread that has exited is no news.
fn label(place: PerfTarget) -> Option<String> {
    match place {
        PerfTarget::Task { .. } => None,
        PerfTarget::Cpu(cpu) | PerfTarget::Cgroup { cpu, .. } => Some(format!("CPU{cpu}")),
    }
}
