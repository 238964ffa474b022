//! Finds the most that the kernel will count of what is wanted, and says what had to be given up.
//!
//! It plans, opens, and on a refusal steps down and tries again: without the events at fault, with
//! a group split in two, or at last with the software model. Events that open and never count are
//! given up in the same way.

mod refusals;
mod wanted;

use super::CountingOptions;
use crate::{
    Error, Result,
    analyse::Analysis,
    catalog::Catalog,
    event::{self, Identity, Privilege},
    kernel::Switch,
    measure::{Failure, PlanOpener, PmuCounters, Start},
    open::{Breakdown, Opener, descriptors_left, raise_descriptor_limit, step_down_to_user_mode},
    plan::{
        doubt::{self, Discovery},
        metric_set::{EventId, MetricSet, Selection},
        pack::{Group, PmuPlan, Style},
        trial::pack_tried,
    },
    probe::Environment,
    record::{Note, NoteCode},
    target::{Subject, Target, Thread},
};
use std::collections::BTreeMap;

/// The descriptors that a sampler needs on each CPU: for its ring, and for each thread's side band,
/// cycles and a few events.
const SAMPLER_RING_DESCRIPTORS: u64 = 2;
const SAMPLER_THREAD_DESCRIPTORS: u64 = 5;

/// What a plan is made for.
pub(super) struct Request<'a> {
    pub environment: Environment<'a>,
    pub options: &'a CountingOptions,
    pub target: &'a Target,
    /// Whether counting is on from the start.
    pub initial: Switch,
}

/// A plan that the kernel has accepted.
#[derive(Default)]
pub(super) struct Setup {
    pub metric_set: MetricSet,
    pub plans: Vec<PmuPlan>,
    pub privilege: Privilege,
    /// The tree is the software model's.
    pub software: bool,
    /// The events that cannot be counted, each with the reason.
    refused: Vec<(Identity, String)>,
    /// For each PMU whose `slots` was tried, whether another user holds its counter.
    slots_held: BTreeMap<String, bool>,
    /// The events that are open, and were found during the run to count nothing or too little.
    silent: Vec<EventId>,
    notes: Vec<Note>,
    selection: Selection,
    /// The first refusal, which explains a run that can count nothing.
    cause: Option<Error>,
}

/// The outcome of opening a plan, where a refusal may still be worked around.
type Attempt = std::result::Result<Vec<PmuCounters>, Box<Failure>>;

impl Setup {
    /// Makes the plan, and gives it with its counters open on the target.
    pub fn new(request: &Request, random: &mut fastrand::Rng) -> Result<(Self, Vec<PmuCounters>)> {
        let options = request.options;
        options.breakdown.check(&request.target.subject)?;

        let mut setup = Self {
            privilege: options.privilege,
            software: options.software,
            selection: options.selection.clone(),
            ..Self::default()
        };
        setup.plan(request)?;
        setup.fit_privilege(request)?;
        if options.may_be_shallower {
            setup.fit_descriptors(request)?;
        }

        // Each failure refuses an event or splits a group, so this ends.
        loop {
            match setup.try_open(request, None, random)? {
                (Ok(counters), note) => {
                    setup.notes.extend(note);
                    setup.forget_harmless_refusals();
                    setup.check_that_something_counts()?;
                    return Ok((setup, counters));
                }
                (Err(failure), _) if failure.refused.is_empty() => setup.split_group(*failure)?,
                (Err(failure), _) => {
                    setup.refuse_events(&failure);
                    setup.plan(request)?;
                }
            }
        }
    }

    /// Opens the same plan for a further run, or only one turn of it.
    pub fn open(
        &self,
        request: &Request,
        only_turn: Option<usize>,
        random: &mut fastrand::Rng,
    ) -> Result<Vec<PmuCounters>> {
        let (attempt, _) = self.try_open(request, only_turn, random)?;
        attempt.map_err(|failure| failure.error)
    }

    /// An opener of this plan on these threads, or on the target's CPUs or cgroups.
    pub fn opener<'a>(&'a self, request: &Request<'a>, threads: &'a [Thread]) -> PlanOpener<'a> {
        let subject = &request.target.subject;
        let start = match (subject, request.initial) {
            (Subject::Command { .. }, Switch::On) => Start::OnExec,
            _ => Start::OnEnable,
        };
        PlanOpener {
            opener: Opener {
                kernel: request.environment.kernel,
                machine: &request.environment.catalog.machine,
                subject,
                threads,
            },
            metric_set: &self.metric_set,
            breakdown: request.options.breakdown,
            start,
            only_turn: None,
        }
    }

    /// What turns this plan's totals into records.
    pub fn analysis<'a>(&'a self, catalog: &'a Catalog) -> Analysis<'a> {
        let mut analysis = Analysis::new(catalog, &self.metric_set);
        analysis.privilege = self.privilege;
        analysis.refused = &self.refused;
        analysis
    }

    /// The number of turns on the PMU that has the most.
    pub fn most_turns(&self) -> usize {
        self.plans
            .iter()
            .map(|plan| plan.turns.len())
            .fold(1, usize::max)
    }

    /// The events that never pause: each PMU's reference group, or else its only turn.
    pub fn held_events(&self) -> Vec<event::Event> {
        let mut groups = Vec::new();
        for plan in &self.plans {
            match (&plan.reference, &plan.turns[..]) {
                (Some(reference), _) => groups.push(reference),
                (None, [only]) => groups.extend(only),
                (None, _) => {}
            }
        }
        let ids = groups.into_iter().flat_map(|group| &group.events);
        ids.map(|&id| self.metric_set.events[id].clone()).collect()
    }

    /// The notes on all that was given up.
    pub fn all_notes(&self) -> Vec<Note> {
        [&self.notes[..], &self.metric_set.notes].concat()
    }

    /// The depth of a tree whose lower levels may be given up during a run, or else 0. Nodes that
    /// the user named are what the run is for.
    pub fn dispensable_depth(&self) -> usize {
        if self.software || !self.selection.nodes.is_empty() {
            return 0;
        }
        self.selection.depth().into()
    }

    /// Leaves out the kernel's mode if this user may not count it. For CPUs, cgroups and uncore
    /// events that would not help.
    fn fit_privilege(&mut self, request: &Request) -> Result<()> {
        let Environment {
            kernel, catalog, ..
        } = request.environment;
        let machine = &catalog.machine;
        let follows_tasks =
            |plan: &PmuPlan| machine.boxes(&plan.pmu).iter().all(|pmu| !pmu.is_uncore());
        if !request.target.subject.is_tasks() || !self.plans.iter().any(follows_tasks) {
            return Ok(());
        }

        if let Some(note) = step_down_to_user_mode(kernel, machine, &mut self.privilege) {
            self.notes.push(note);
            self.plan(request)?;
        }
        Ok(())
    }

    /// Drops levels from the bottom until the descriptors suffice, or only the first is left.
    fn fit_descriptors(&mut self, request: &Request) -> Result<()> {
        let threads = request.target.threads();
        let mut reserved = 0;
        if request.options.beside_sampler && !self.plans.is_empty() {
            let cpus = request.environment.catalog.machine.online.len() as u64;
            let per_thread = SAMPLER_THREAD_DESCRIPTORS * threads.len().max(1) as u64;
            // With many threads, the tree comes first, and only the busiest are sampled.
            reserved = (cpus * (SAMPLER_RING_DESCRIPTORS + per_thread)).min(descriptors_left() / 3);
        }
        let make_room = |setup: &Self| {
            raise_descriptor_limit(setup.descriptors(&setup.opener(request, &threads)) + reserved)
        };

        let Err(shortage) = make_room(self) else {
            return Ok(());
        };
        while self.selection.depth() > 1 && make_room(self).is_err() {
            self.selection.level = Some(self.selection.depth() - 1);
            self.plan(request)?;
        }

        let level = self.selection.depth();
        log::debug!("stepping down to {level} levels: {shortage}");
        let message = format!("The tree ends at level {level}. To go deeper, {shortage}.");
        self.notes.push(Note {
            fix: shortage.fix,
            ..Note::new(NoteCode::Shallower, message)
        });
        Ok(())
    }

    fn descriptors(&self, opener: &PlanOpener) -> u64 {
        self.plans.iter().map(|plan| opener.descriptors(plan)).sum()
    }

    /// Plans for what is left after the steps down so far, and again for each fault of the PMU that
    /// the trials find. No counter or event is tried twice, so this ends.
    fn plan(&mut self, request: &Request) -> Result<()> {
        let Environment {
            kernel, catalog, ..
        } = request.environment;
        loop {
            self.plan_once(request)?;
            if doubt::before_run(kernel, catalog, &self.metric_set) == Discovery::Nothing {
                return Ok(());
            }
        }
    }

    fn plan_once(&mut self, request: &Request) -> Result<()> {
        let Environment {
            kernel, catalog, ..
        } = request.environment;
        if !self.selection.is_empty() && catalog.machine.cores().is_empty() {
            self.software = true;
        }
        self.metric_set = self.build_metric_set(request)?;
        while self.refuse_held_slots(request.environment) {
            self.metric_set = self.build_metric_set(request)?;
        }
        let has_tree = self.metric_set.has_tree() && !self.metric_set.is_top_withheld();
        if self.selection.depth() > 0 && !has_tree && !self.software {
            log::debug!(
                "no node of the hardware's tree is left: stepping down to the software model"
            );
            self.software = true;
            self.metric_set = self.build_metric_set(request)?;
        }

        for (pmu, &is_held) in &self.slots_held {
            if is_held {
                self.metric_set.slots_held.push(pmu.clone());
                self.metric_set.notes.push(slots_held_note(pmu));
            }
        }

        let style = if request.target.subject.has_nested_cgroups() {
            Style::Rotated
        } else if request.options.beside_sampler {
            Style::BesideSampler
        } else {
            Style::Referenced
        };
        let mut plans = pack_tried(kernel, catalog, &mut self.metric_set, style)?;
        for plan in &mut plans {
            self.remove_refused(plan);
        }
        plans.retain(|plan| plan.reference.is_some() || !plan.turns.is_empty());
        self.plans = plans;
        Ok(())
    }

    /// Opens every PMU's groups. The note tells of threads that may have been missed.
    fn try_open(
        &self,
        request: &Request,
        only_turn: Option<usize>,
        random: &mut fastrand::Rng,
    ) -> Result<(Attempt, Option<Note>)> {
        if self.plans.is_empty() {
            return Ok((Ok(Vec::new()), None));
        }

        let now = request.environment.clock.now();
        let mut open = |threads: &[Thread]| {
            let opener = PlanOpener {
                only_turn,
                ..self.opener(request, threads)
            };
            raise_descriptor_limit(self.descriptors(&opener))?;
            let plans = self.plans.iter();
            Ok(plans
                .map(|plan| PmuCounters::open(&opener, plan, now, random.fork()))
                .collect())
        };

        // A breakdown by thread finds the late ones as it goes.
        if request.options.breakdown == Breakdown::Thread {
            return Ok((open(&request.target.threads())?, None));
        }
        request.target.attach(open)
    }

    /// The kernel's rules are tighter than we know. The event that did not fit, and the rest of its
    /// group, get a turn of their own.
    fn split_group(&mut self, failure: Failure) -> Result<()> {
        let plan = self.plans.iter_mut().find(|plan| plan.pmu == failure.pmu);
        let (Some(plan), Some(libc::EINVAL)) = (plan, failure.errno) else {
            return Err(failure.error);
        };
        let name = &self.metric_set.events[failure.event].name;

        for group in plan
            .reference
            .iter_mut()
            .chain(plan.turns.iter_mut().flatten())
        {
            let place = group.events.iter().position(|&id| id == failure.event);
            let Some(place @ 1..) = place else { continue };

            // A group that the user wrote has to stay whole.
            if self.metric_set.groups.contains(&group.events) {
                return Err(failure.error.at(format!("the group of {name}")));
            }
            log::debug!("{name} does not fit its group, so the group is split there");
            let rest = Group {
                pmu: failure.pmu,
                events: group.events.split_off(place),
            };
            plan.turns.push(vec![rest]);
            return Ok(());
        }
        Err(failure.error)
    }
}

fn slots_held_note(pmu: &str) -> Note {
    let message = format!(
        "Another user of {pmu} holds its one counter for slots, so the topdown events are not \
         counted."
    );
    Note::new(NoteCode::CountersInUse, message)
}
