//! The events that cannot be counted, before a run and during it, and what is left without them.

use super::Setup;
use crate::{
    Error, Result,
    analyse::Totals,
    catalog::{TOOL, WITHHELD},
    error::list_some,
    event::{self, Identity},
    measure::Failure,
    plan::{
        doubt,
        metric_set::{EventId, MetricSet},
        pack::PmuPlan,
        trial,
    },
    probe::Environment,
    record::{Note, NoteCode},
};

/// The most refused events that a note names.
const MOST_NAMED: usize = 3;

impl Setup {
    /// Leaves out the events that the kernel refuses by themselves.
    pub(super) fn refuse_events(&mut self, failure: &Failure) {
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

    /// Refuses `slots` and the topdown events where another user holds their one counter, so that
    /// general counters stand in. Tells whether any event was newly refused.
    pub(super) fn refuse_held_slots(&mut self, environment: Environment) -> bool {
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
            if *is_held.or_insert_with(|| trial::is_held(kernel, catalog, pmu, leader)) {
                let reason = format!("{}: another user of the PMU holds its counter", event.name);
                held.push((event.identity(), reason));
            }
        }

        let is_any_held = !held.is_empty();
        self.refused.extend(held);
        is_any_held
    }

    pub(super) fn refuse(&mut self, identity: Identity, reason: String) {
        if self.refused.iter().all(|(refused, _)| *refused != identity) {
            self.refused.push((identity, reason));
        }
    }

    pub(super) fn is_refused(&self, event: &event::Event) -> bool {
        self.refused
            .iter()
            .any(|(refused, _)| *refused == event.identity())
    }

    pub(super) fn remove_refused(&self, plan: &mut PmuPlan) {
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

    /// Drops the notes on refused events if substitutes have made up for them all, as in a guest
    /// that lists `slots` and refuses it. The note on the substitutes says enough.
    pub(super) fn forget_harmless_refusals(&mut self) {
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

    /// Has the PMUs tried whose events `zeros` have counted nothing in the run, and gives up those
    /// events whose 0 is the PMU's fault.
    pub fn doubt_zeros(&mut self, environment: Environment, mut zeros: Vec<EventId>) {
        let Environment {
            kernel, catalog, ..
        } = environment;
        zeros.retain(|id| !self.silent.contains(id));
        if zeros.is_empty() {
            return;
        }
        doubt::during_run(kernel, catalog, &self.metric_set, &zeros);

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

    /// Fails before the workload starts if there is nothing to wait for.
    pub(super) fn check_that_something_counts(&mut self) -> Result<()> {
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
