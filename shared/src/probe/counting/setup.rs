//! Finds the most that the kernel will count of what is wanted, and says what had to be given up.
//!
//! It plans, opens, and on a refusal steps down and tries again: without the events at fault, with
//! a group split in two, or at last with the software model. Events that open and never count are
//! given up in the same way.

use super::CountingOptions;
use crate::{
    Error, Result,
    analyse::{Analysis, Totals},
    catalog::{Catalog, TOOL, WITHHELD},
    error::list_some,
    event::{self, Identity, Privilege, Purpose, Resolver},
    kernel::{Switch, happens_only_in_kernel},
    measure::{Failure, PlanOpener, PmuCounters, Start},
    open::{Breakdown, Opener, descriptors_left, raise_descriptor_limit, step_down_to_user_mode},
    plan::{
        doubt::{self, Discovery},
        metric_set::{Conditions, EventId, MetricSet, Selection, Supply},
        pack::{Group, PmuPlan, Style},
        trial::{is_slots_held, pack_tried},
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
/// The most refused events that a note names.
const MOST_NAMED: usize = 3;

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

    /// Has the PMUs tried whose events `zeros` have counted nothing in the run, and gives up those
    /// events whose 0 is the PMU's fault.
    pub fn doubt_zeros(&mut self, environment: Environment, zeros: &[EventId]) {
        let Environment {
            kernel, catalog, ..
        } = environment;
        if zeros.is_empty() {
            return;
        }
        doubt::during_run(kernel, catalog, &self.metric_set, zeros);

        for id in 0..self.metric_set.events.len() {
            let event = &self.metric_set.events[id];
            let faults = catalog.faults(&event.pmu);
            let was_on_dead_counter = faults.has_dead_counter()
                && zeros.contains(&id)
                && !self.metric_set.doubled.contains(&event.attr);
            if (was_on_dead_counter || faults.is_silent(&event.attr)) && !self.is_refused(event) {
                let reason = format!("{} {WITHHELD}", event.name);
                self.refuse(event.identity(), reason.clone());
                self.give_up(&[id], &reason);
            }
        }
    }

    /// The depth of a tree whose lower levels may be given up during a run, or else 0. Nodes that
    /// the user named are what the run is for.
    pub fn dispensable_depth(&self) -> usize {
        if self.software || !self.selection.nodes.is_empty() {
            return 0;
        }
        self.selection.depth().into()
    }

    /// Leaves events without a value, which were open and saw too little of the run.
    pub fn give_up(&mut self, events: &[EventId], reason: &str) {
        for &id in events {
            self.metric_set.give_up(id, reason);
            self.silent.push(id);
        }
    }

    /// Leaves every event without a value.
    pub fn give_up_all(&mut self, reason: &str) {
        for id in 0..self.metric_set.events.len() {
            self.refuse(self.metric_set.events[id].identity(), reason.into());
            self.give_up(&[id], reason);
        }
    }

    /// Takes the values from the events that were found during the run to count nothing.
    pub fn hide_silent(&self, totals: &mut Totals) {
        for &id in &self.silent {
            if let Some(Some(total)) = totals.events.get_mut(id) {
                total.value = None;
            }
        }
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

    /// Refuses `slots` and the topdown events where another user holds their one counter, so that
    /// general counters stand in. Tells whether any event was newly refused.
    fn refuse_held_slots(&mut self, environment: Environment) -> bool {
        let Environment {
            kernel, catalog, ..
        } = environment;

        let mut held = Vec::new();
        for event in &self.metric_set.events {
            let Some(pmu) = catalog.machine.pmu(&event.pmu).filter(|pmu| pmu.core) else {
                continue;
            };
            let counters = catalog.counters(&event.pmu);
            let Some(slots) = counters.slots else {
                continue;
            };
            let config = event.attr.config[0];
            let needs_slots = config == slots || counters.slot_metrics.contains(&config);
            if !needs_slots || event.is_generic() || self.is_refused(event) {
                continue;
            }

            let mut leader = event.attr;
            leader.config[0] = slots;
            let is_held = self.slots_held.entry(pmu.name.clone());
            if *is_held.or_insert_with(|| is_slots_held(kernel, catalog, pmu, leader)) {
                let reason = format!("{}: another user of the PMU holds its counter", event.name);
                held.push((event.identity(), reason));
            }
        }

        let is_any_held = !held.is_empty();
        self.refused.extend(held);
        is_any_held
    }

    fn remove_refused(&self, plan: &mut PmuPlan) {
        for group in plan
            .reference
            .iter_mut()
            .chain(plan.turns.iter_mut().flatten())
        {
            group
                .events
                .retain(|&id| !self.is_refused(&self.metric_set.events[id]));
        }
        plan.reference.take_if(|group| group.events.is_empty());
        for turn in &mut plan.turns {
            turn.retain(|group| !group.events.is_empty());
        }
        plan.turns.retain(|turn| !turn.is_empty());
    }

    fn build_metric_set(&mut self, request: &Request) -> Result<MetricSet> {
        let catalog = request.environment.catalog;
        let options = request.options;
        let mut notes = Vec::new();
        let asked = self.resolve_asked_events(request, &mut notes)?;

        let refused = &self.refused;
        let conditions = Conditions {
            supply: if options.selection.is_empty() {
                Supply::Asked { refused }
            } else {
                Supply::Machine {
                    refused,
                    has_latencies: options.beside_sampler,
                }
            },
            privilege: self.privilege,
            core_wide: options
                .breakdown
                .sums_siblings(&catalog.machine, &request.target.subject),
            software: self.software,
        };
        let has_stepped_down = self.software && !options.software;
        let mut selection = self.selection.clone();
        if self.software && selection.depth() > 0 {
            notes.extend(leave_out_other_mode(&mut selection, options.privilege));
        }
        let mut metric_set = match MetricSet::build(catalog, &asked, &selection, conditions) {
            Err(error) if has_stepped_down => {
                let cause = self.why_software(catalog);
                return Err(Error::unmeasurable(format!("{error}: {cause}")));
            }
            built => built?,
        };

        if has_stepped_down {
            notes.push(self.software_model_note(catalog));
        } else {
            notes.extend(metric_set.lacks_depth(catalog, &options.selection));
        }
        metric_set.notes.extend(notes);
        Ok(metric_set)
    }

    /// The events that the user named. Those that are known not to count here are refused at once.
    fn resolve_asked_events(
        &mut self,
        request: &Request,
        notes: &mut Vec<Note>,
    ) -> Result<Vec<event::Request>> {
        let resolver = Resolver {
            catalog: request.environment.catalog,
            purpose: Purpose::Count,
            privilege: self.privilege,
        };
        let mut asked = Vec::new();
        for list in &request.options.events {
            asked.extend(resolver.list_with_absent(list, notes)?);
        }
        if !request.options.records.is_empty() {
            asked.extend(resolver.records(&request.options.records, notes)?);
        }

        for event in asked.iter().flat_map(|request| &request.events) {
            let name = &event.name;
            let attr = &event.attr;
            if let Some(cause) = &event.absent {
                let message = format!("{name} could not be counted: {cause}");
                notes.push(Note::new(NoteCode::Refused, message));
                self.refuse(event.identity(), format!("{name}: {cause}"));
            } else if let Some(reason) = resolver.catalog.why_silent(event) {
                self.refuse(event.identity(), reason);
            } else if attr.exclude.kernel && happens_only_in_kernel(attr.type_id, attr.config[0]) {
                let reason = format!("{name} happen in the kernel, and only user mode was counted");
                self.refuse(event.identity(), reason);
            }
        }
        Ok(asked)
    }

    fn software_model_note(&self, catalog: &Catalog) -> Note {
        let cause = self.why_software(catalog);
        let message = format!("The tree shows where the time went, because {cause}.");
        let fix = match &self.cause {
            Some(refusal) => refusal.fix.clone(),
            None if catalog.machine.cores().is_empty() || has_faults(catalog) => None,
            None => catalog.fetch_hint(),
        };
        Note {
            fix,
            ..Note::new(NoteCode::NoPmu, message)
        }
    }

    fn why_software(&self, catalog: &Catalog) -> String {
        match &self.cause {
            _ if catalog.machine.cores().is_empty() => "this machine has no counters".into(),
            Some(cause) => format!("the hardware counters cannot be used: {cause}"),
            None if has_faults(catalog) => "the events of the hardware's tree do not count".into(),
            None => "this CPU has no top-down events that we know".into(),
        }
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

    /// Leaves out the events that the kernel refuses by themselves.
    fn refuse_events(&mut self, failure: &Failure) {
        let Some((_, first)) = failure.refused.first() else {
            return;
        };
        self.cause.get_or_insert_with(|| first.clone());

        let names = failure
            .refused
            .iter()
            .map(|(id, _)| &self.metric_set.events[*id].name);
        let message = format!(
            "{} could not be counted: {first}",
            list_some(names, MOST_NAMED)
        );
        log::debug!("stepping down: {message}");
        self.notes.push(Note {
            fix: first.fix.clone(),
            ..Note::new(NoteCode::Refused, message)
        });

        for (id, error) in &failure.refused {
            let event = &self.metric_set.events[*id];
            self.refuse(event.identity(), format!("{}: {error}", event.name));
        }
    }

    /// Drops the notes on refused events if substitutes have made up for them all, as in a guest
    /// that lists `slots` and refuses it. The note on the substitutes says enough.
    fn forget_harmless_refusals(&mut self) {
        if self.refused.is_empty() {
            return;
        }
        let set = &self.metric_set;
        let is_refusal = |reason: &String| self.refused.iter().any(|(_, it)| it == reason);

        let mut reasons = set.rows.iter().filter_map(|row| row.formula.as_ref().err());
        let mut asked = set.asked.iter().map(|asked| &set.events[asked.id]);
        let is_missed = reasons.any(is_refusal) || asked.any(|event| self.is_refused(event));
        let mut codes = set.notes.iter().map(|note| &note.code);
        if !is_missed && codes.any(|code| *code == NoteCode::Substituted) {
            self.notes.retain(|note| note.code != NoteCode::Refused);
        }
    }

    fn refuse(&mut self, identity: Identity, reason: String) {
        if self.refused.iter().all(|(refused, _)| *refused != identity) {
            self.refused.push((identity, reason));
        }
    }

    fn is_refused(&self, event: &event::Event) -> bool {
        self.refused
            .iter()
            .any(|(refused, _)| *refused == event.identity())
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

    /// Fails before the workload starts if there is nothing to wait for.
    fn check_that_something_counts(&mut self) -> Result<()> {
        let MetricSet {
            events,
            rows,
            asked,
            ..
        } = &self.metric_set;
        if self.plans.is_empty() {
            // Nothing is counted in any mode, and the note on the software model has the cause.
            self.notes.retain(|note| match note.code {
                NoteCode::UserOnly => false,
                NoteCode::Refused => !asked.is_empty(),
                _ => true,
            });
        }

        let has_events = !self.plans.is_empty() || events.iter().any(|event| event.pmu == TOOL);
        let has_metrics = rows
            .iter()
            .any(|metric| metric.shown && metric.formula.is_ok());
        if has_metrics || (!asked.is_empty() && has_events) {
            return Ok(());
        }

        let of_metrics = rows
            .iter()
            .filter_map(|metric| metric.formula.as_ref().err());
        let reason = of_metrics
            .chain(self.refused.iter().map(|(_, reason)| reason))
            .next();
        let reason = reason.map_or("nothing is selected", String::as_str);
        Err(Error {
            fix: self.cause.take().and_then(|cause| cause.fix),
            ..Error::unmeasurable(format!("nothing can be measured: {reason}"))
        })
    }
}

/// Applies `--user` or `--kernel` to the software model, whose accounts always have both modes.
fn leave_out_other_mode(selection: &mut Selection, asked: Privilege) -> Option<Note> {
    let (option, node) = match (asked.user, asked.kernel) {
        (true, false) => ("--user", "Kernel_Code"),
        (false, true) => ("--kernel", "User_Code"),
        _ => return None,
    };
    selection.nodes.push(format!("-{node}"));
    let message = format!("{option} leaves out {node}. The shares are still of all the time.");
    Some(Note::new(NoteCode::OneMode, message))
}

fn slots_held_note(pmu: &str) -> Note {
    let message = format!(
        "Another user of {pmu} holds its one counter for slots, so the topdown events are not \
         counted."
    );
    Note::new(NoteCode::CountersInUse, message)
}

fn has_faults(catalog: &Catalog) -> bool {
    let cores = catalog.machine.cores();
    cores.iter().any(|pmu| catalog.faults(&pmu.name).any())
}
