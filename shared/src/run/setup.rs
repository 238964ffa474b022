//! Finds the most that the kernel will count of what is wanted, and says what had to be given up.

use super::Job;
use crate::{
    Error, Result,
    catalog::TOOL,
    event::{Identity, Privilege, Purpose, Resolver},
    kernel::happens_only_in_kernel,
    measure::{Breakdown, Failure, Opener, PmuCounters},
    plan::{
        metric_set::{Conditions, MetricSet, Selection, Supply},
        pack::{Group, PmuPlan, Style},
        trial::pack_tried,
    },
    record::{Note, NoteCode},
    target::{Subject, Target, Thread, raise_descriptor_limit},
};

#[derive(Default)]
pub(super) struct Setup {
    pub metric_set: MetricSet,
    pub plans: Vec<PmuPlan>,
    pub privilege: Privilege,
    pub refused: Vec<(Identity, String)>,
    pub notes: Vec<Note>,
    pub software: bool,
    selection: Selection,
    /// The first refusal, which explains a run that can count nothing.
    cause: Option<Error>,
}

impl Setup {
    pub fn new(job: &Job, target: &Target) -> Result<(Self, Vec<PmuCounters>)> {
        job.wanted.breakdown.check(&target.subject)?;
        let mut setup = Self {
            privilege: job.wanted.privilege,
            software: job.wanted.software,
            ..Self::default()
        };
        setup.selection = job.wanted.selection.clone();
        setup.plan(job, target)?;
        if job.wanted.may_be_shallower {
            setup.fit_descriptors(job, target)?;
        }
        // Each failure refuses an event, drops a privilege or splits a group, so this ends.
        loop {
            let mut notes = Vec::new();
            match setup.try_open(job, target, None, &mut notes)? {
                Ok(banks) => return setup.finish(notes).map(|setup| (setup, banks)),
                Err(failure) if setup.give_up(job, target, &failure) => setup.plan(job, target)?,
                Err(failure) => setup.split(*failure)?,
            }
        }
    }

    /// For a further run of the same plan.
    pub fn open(
        &self,
        job: &Job,
        target: &Target,
        only_turn: Option<usize>,
    ) -> Result<Vec<PmuCounters>> {
        self.try_open(job, target, only_turn, &mut Vec::new())?
            .map_err(|failure| failure.error)
    }

    pub fn opener<'a>(
        &'a self,
        job: &'a Job,
        subject: &'a Subject,
        threads: &'a [Thread],
    ) -> Opener<'a> {
        Opener {
            kernel: job.kernel,
            machine: &job.catalog.machine,
            metric_set: &self.metric_set,
            subject,
            threads,
            breakdown: job.wanted.breakdown,
            on_exec: matches!(subject, Subject::Command { .. }) && job.timing.delay.is_none(),
            only_turn: None,
        }
    }

    fn raise_descriptor_limit(&self, opener: &Opener) -> Result<()> {
        raise_descriptor_limit(self.plans.iter().map(|plan| opener.descriptors(plan)).sum())
    }

    /// Drops levels from the bottom until the descriptors suffice, or only the first is left.
    fn fit_descriptors(&mut self, job: &Job, target: &Target) -> Result<()> {
        let threads = target.attached_threads();
        let shortage = |setup: &Self| {
            setup
                .raise_descriptor_limit(&setup.opener(job, &target.subject, &threads))
                .err()
        };
        let Some(cause) = shortage(self) else {
            return Ok(());
        };
        while self.selection.depth() > 1 && shortage(self).is_some() {
            self.selection.level = Some(self.selection.depth() - 1);
            self.plan(job, target)?;
        }
        let message = format!(
            "The tree ends at level {}. To go deeper, {}.",
            self.selection.depth(),
            cause.message
        );
        self.notes.push(Note {
            fix: cause.fix,
            ..Note::new(NoteCode::Shallower, message)
        });
        Ok(())
    }

    fn plan(&mut self, job: &Job, target: &Target) -> Result<()> {
        self.software |= !self.selection.is_empty() && job.catalog.machine.cores().is_empty();
        self.metric_set = self.metric_set(job, target)?;
        if self.selection.depth() > 0 && !self.metric_set.has_tree() && !self.software {
            self.software = true;
            self.metric_set = self.metric_set(job, target)?;
        }
        self.plans = pack_tried(
            job.kernel,
            job.catalog,
            &mut self.metric_set,
            Style::Referenced,
        )?;
        let is_refused = |id: &usize| {
            self.refused
                .iter()
                .any(|(refused, _)| *refused == self.metric_set.events[*id].identity())
        };
        let prune = |group: &mut Group| {
            group.events.retain(|id| !is_refused(id));
            !group.events.is_empty()
        };
        for plan in &mut self.plans {
            plan.reference.take_if(|group| !prune(group));
            plan.turns
                .iter_mut()
                .for_each(|turn| turn.retain_mut(prune));
            plan.turns.retain(|turn| !turn.is_empty());
        }
        self.plans
            .retain(|plan| plan.reference.is_some() || !plan.turns.is_empty());
        Ok(())
    }

    fn metric_set(&mut self, job: &Job, target: &Target) -> Result<MetricSet> {
        let (catalog, wanted) = (job.catalog, &job.wanted);
        let resolver = Resolver {
            catalog,
            purpose: Purpose::Count,
            privilege: self.privilege,
        };
        let (mut notes, mut requests) = (Vec::new(), Vec::new());
        for list in &wanted.events {
            requests.extend(resolver.list_with_absent(list, &mut notes)?);
        }
        if !wanted.records.is_empty() {
            requests.extend(resolver.records(&wanted.records, &mut notes)?);
        }
        for event in requests.iter().flat_map(|request| &request.events) {
            if let Some(cause) = &event.absent {
                notes.push(Note::new(
                    NoteCode::Refused,
                    format!("{} could not be counted: {cause}", event.name),
                ));
                self.refuse(event.identity(), format!("{}: {cause}", event.name));
            } else if event.attr.exclude.kernel
                && happens_only_in_kernel(event.attr.type_id, event.attr.config[0])
            {
                self.refuse(
                    event.identity(),
                    format!(
                        "{} happen in the kernel, and only user mode was counted",
                        event.name
                    ),
                );
            }
        }
        let refused = &self.refused;
        let conditions = Conditions {
            supply: if wanted.selection.is_empty() {
                Supply::Asked { refused }
            } else {
                Supply::Machine { refused }
            },
            privilege: self.privilege,
            core_wide: wanted
                .breakdown
                .sums_siblings(&catalog.machine, &target.subject),
            software: self.software,
        };
        let mut metric_set = MetricSet::build(catalog, &requests, &self.selection, conditions)
            .map_err(|error| match self.software {
                true if !wanted.software => {
                    Error::unmeasurable(format!("{}: {}", error.message, self.why_software(job)))
                }
                _ => error,
            })?;
        metric_set.notes.extend(notes);
        if self.software && !wanted.software {
            let note = Note::new(
                NoteCode::NoPmu,
                format!(
                    "The tree shows where the time went, because {}.",
                    self.why_software(job)
                ),
            );
            let has_no_model = self.cause.is_none() && !catalog.machine.cores().is_empty();
            let fix = if has_no_model {
                catalog.fetch_hint()
            } else {
                self.cause.clone().and_then(|cause| cause.fix)
            };
            metric_set.notes.push(Note { fix, ..note });
        } else {
            metric_set
                .notes
                .extend(metric_set.lacks_depth(catalog, &wanted.selection));
        }
        Ok(metric_set)
    }

    fn why_software(&self, job: &Job) -> String {
        match &self.cause {
            _ if job.catalog.machine.cores().is_empty() => {
                "this machine offers no hardware counters".into()
            }
            Some(cause) => format!("the hardware counters cannot be used: {}", cause.message),
            None => "this CPU has no top-down events that we know".into(),
        }
    }

    fn try_open(
        &self,
        job: &Job,
        target: &Target,
        only_turn: Option<usize>,
        notes: &mut Vec<Note>,
    ) -> Result<Result<Vec<PmuCounters>, Box<Failure>>> {
        let open = |threads: &[Thread]| {
            let opener = Opener {
                only_turn,
                ..self.opener(job, &target.subject, threads)
            };
            self.raise_descriptor_limit(&opener)?;
            Ok(self
                .plans
                .iter()
                .map(|plan| PmuCounters::open(&opener, plan))
                .collect())
        };
        if self.plans.is_empty() {
            return open(&[]);
        }
        // A breakdown by thread finds the late ones as it goes.
        if job.wanted.breakdown == Breakdown::Thread {
            return open(&target.threads());
        }
        let (banks, note) = target.attach(open)?;
        notes.extend(note);
        Ok(banks)
    }

    /// Drops kernel mode, or the events at fault. False if it is a group that is at fault.
    fn give_up(&mut self, job: &Job, target: &Target, failure: &Failure) -> bool {
        let follows_tasks = target.subject.is_tasks()
            && job
                .catalog
                .machine
                .boxes(&failure.pmu)
                .iter()
                .all(|pmu| !pmu.is_uncore());
        let paranoid = job.catalog.machine.paranoid;
        if failure.errno == Some(libc::EACCES)
            && follows_tasks
            && paranoid >= 2
            && !self.privilege.user
            && !self.privilege.kernel
        {
            self.privilege.user = true;
            let message = format!(
                "Only user mode was counted, because kernel.perf_event_paranoid is {paranoid}."
            );
            self.notes.push(
                Note::new(NoteCode::UserOnly, message)
                    .with_fix("sudo sysctl kernel.perf_event_paranoid=1"),
            );
            return true;
        }
        let Some((_, first)) = failure.refused.first() else {
            return false;
        };
        self.cause.get_or_insert_with(|| first.clone());
        let names: Vec<_> = failure
            .refused
            .iter()
            .map(|(id, _)| &*self.metric_set.events[*id].name)
            .collect();
        let names = crate::error::list_some(names, 3);
        let message = format!("{names} could not be counted: {}", first.message);
        self.notes.push(Note {
            fix: first.fix.clone(),
            ..Note::new(NoteCode::Refused, message)
        });
        for (id, error) in &failure.refused {
            let event = &self.metric_set.events[*id];
            self.refuse(
                event.identity(),
                format!("{}: {}", event.name, error.message),
            );
        }
        true
    }

    fn refuse(&mut self, identity: Identity, reason: String) {
        if self.refused.iter().all(|(refused, _)| *refused != identity) {
            self.refused.push((identity, reason));
        }
    }

    /// The kernel's rules are tighter than we know: the event that did not fit, and the rest of its group, get a turn.
    fn split(&mut self, failure: Failure) -> Result<()> {
        let plan = self.plans.iter_mut().find(|plan| plan.pmu == failure.pmu);
        let place = |group: &Group| {
            group
                .events
                .iter()
                .position(|&id| id == failure.event)
                .filter(|&at| at > 0)
        };
        let Some(plan) = plan.filter(|_| failure.errno == Some(libc::EINVAL)) else {
            return Err(failure.error);
        };
        let mut groups = plan
            .reference
            .iter_mut()
            .chain(plan.turns.iter_mut().flatten());
        let Some((at, group)) = groups.find_map(|group| Some((place(group)?, group))) else {
            return Err(failure.error);
        };
        if self.metric_set.groups.contains(&group.events) {
            return Err(failure.error.at(format!(
                "the group of {}",
                self.metric_set.events[failure.event].name
            )));
        }
        let rest = Group {
            pmu: failure.pmu,
            events: group.events.split_off(at),
        };
        plan.turns.push(vec![rest]);
        Ok(())
    }

    /// Fails before the workload starts if there is nothing to wait for.
    fn finish(mut self, notes: Vec<Note>) -> Result<Self> {
        self.notes.extend(notes);
        let has_accounts = self.metric_set.events.iter().any(|event| event.pmu == TOOL);
        if self.plans.is_empty() {
            // Nothing is counted in any mode, and the note on the software model has the cause.
            self.notes.retain(|note| {
                note.code != NoteCode::UserOnly
                    && (note.code != NoteCode::Refused || !self.metric_set.asked.is_empty())
            });
        }
        let has_rows = self
            .metric_set
            .rows
            .iter()
            .any(|row| row.shown && row.formula.is_ok());
        if has_rows
            || (!self.metric_set.asked.is_empty() && (has_accounts || !self.plans.is_empty()))
        {
            return Ok(self);
        }
        let reasons = self
            .metric_set
            .rows
            .iter()
            .filter_map(|row| row.formula.as_ref().err());
        let reason = reasons
            .chain(self.refused.iter().map(|(_, reason)| reason))
            .next();
        let message = format!(
            "nothing can be measured: {}",
            reason.map_or("nothing is selected", |reason| reason)
        );
        Err(Error {
            fix: self.cause.and_then(|cause| cause.fix),
            ..Error::unmeasurable(message)
        })
    }
}
