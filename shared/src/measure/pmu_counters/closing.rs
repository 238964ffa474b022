//! Closes groups during a run, so that new tasks do not inherit them, and opens them again.
//!
//! Only tasks inherit, and they make one scope. The time for which an event is closed is handed to
//! the estimator as time in which it starved, since nothing is known of either.

use super::PmuCounters;
use crate::{
    Error, Result,
    kernel::Switch,
    measure::{GroupDelta, PlanOpener, plan_opener::groups_of, scope_counters::GroupCounters},
    plan::{metric_set::EventId, pack::Group},
};
use std::collections::{BTreeMap, BTreeSet};

/// An open turn is sought among so many rounds of the scheduler.
const MOST_ROUNDS: usize = 32;

/// The groups of a PMU that are closed, and what their events have missed.
#[derive(Default)]
pub(super) struct Closed {
    /// The only events that are wanted, once any group has been closed.
    needed: Option<BTreeSet<EventId>>,
    /// The indexes of the groups.
    groups: BTreeSet<usize>,
    /// The events that no open group has, as a part of each slice.
    pub delta: GroupDelta,
    /// The time on the PMU so far, and the part of it for which each event was closed.
    present_ns: f64,
    missed_ns: BTreeMap<EventId, f64>,
}

impl Closed {
    /// Whether any of a turn's groups is open.
    pub fn spares(&self, turn: &[usize]) -> bool {
        turn.iter().any(|index| !self.groups.contains(index))
    }

    /// Adds the time of a slice.
    pub fn book(&mut self, present_ns: f64) {
        self.present_ns += present_ns;
        for &id in &self.delta.events {
            *self.missed_ns.entry(id).or_default() += present_ns;
        }
    }
}

/// Groups that have been opened again and are still off.
pub struct Reopened {
    /// The events that they were opened for.
    needed: BTreeSet<EventId>,
    /// The groups, by their indexes.
    groups: Vec<(usize, Option<GroupCounters>)>,
}

impl PmuCounters {
    /// How many events a new task inherits.
    pub fn inherited_events(&self) -> usize {
        self.count_events(|index| !self.closed.groups.contains(&index))
    }

    /// How many it would inherit if only the `needed` ones were wanted.
    pub fn events_for(&self, needed: &BTreeSet<EventId>) -> usize {
        let kept = self.groups_for(needed);
        self.count_events(|index| kept.contains(&index))
    }

    /// Closes the groups that the `needed` events can do without. Call it between two steps that
    /// follow each other at once: what such a group has counted since the first is lost.
    pub fn keep_only(&mut self, needed: &BTreeSet<EventId>) {
        self.closed.needed = Some(needed.clone());
        self.close_unneeded();
    }

    /// Does so again for turns that have changed.
    pub(super) fn close_unneeded(&mut self) {
        let Some(needed) = &self.closed.needed else {
            return;
        };
        let kept = self.groups_for(needed);
        let mut unneeded = Vec::from_iter(self.indexed_groups().map(|(index, _)| index));
        unneeded.retain(|index| !kept.contains(index));

        self.close(&unneeded);
        self.closed.groups.extend(unneeded);
        self.suspect = None;
        self.list_closed_events();
    }

    /// Opens the closed groups that the `needed` events take, on the opener's threads.
    pub fn open_closed(&self, opener: &PlanOpener, needed: &BTreeSet<EventId>) -> Result<Reopened> {
        let kept = self.groups_for(needed);
        let wanted = Vec::from_iter(self.closed.groups.intersection(&kept).copied());
        let needed = needed.clone();
        let scopes = opener.scopes(&self.plan);
        let (Some(scope), false) = (scopes.first(), wanted.is_empty()) else {
            return Ok(Reopened {
                needed,
                groups: Vec::new(),
            });
        };

        let mut counters = opener
            .open_scope(&self.plan, scope, &wanted, &[])
            .map_err(|failure| failure.error)?;
        if let Some(fallback) = &self.fallback {
            let groups = opener
                .open_fallback(&fallback.plan, scope, fallback.clock)
                .map_err(|error| Error::unmeasurable(error.to_string()))?;
            counters.insert(fallback.clock, groups);
        }

        let mut groups = Vec::from_iter(counters.groups.into_iter().enumerate());
        groups.retain(|(index, _)| wanted.contains(index));
        Ok(Reopened { needed, groups })
    }

    /// Takes groups into use again. Call it right after a step.
    pub fn restore(&mut self, Reopened { needed, groups }: Reopened) {
        self.closed.needed = Some(needed);
        let mut due = self.slice_groups().others;
        let Some(counters) = self.scopes.first_mut() else {
            return;
        };
        due.retain(|index| self.closed.groups.contains(index));

        for (index, group) in groups {
            counters.groups[index] = group;
            self.closed.groups.remove(&index);
        }
        if self.state == Switch::On {
            counters.switch(&due, Switch::On, &mut self.reads);
        }
        self.list_closed_events();
    }

    /// For each event that has been closed, the share of the time on the PMU that it missed.
    pub fn closed_shares(&self) -> impl Iterator<Item = (EventId, f64)> {
        let missed = self.closed.missed_ns.iter();
        missed.map(|(&id, missed_ns)| (id, missed_ns / self.closed.present_ns.max(1.0)))
    }

    /// The scheduler's next turn that has an open group, if there is one.
    pub(super) fn next_open_turn(&mut self) -> Option<usize> {
        let turns = self.present_turns();
        let first_open = turns.iter().position(|turn| self.closed.spares(turn))?;
        for _ in 0..MOST_ROUNDS * turns.len() {
            let turn = self.scheduler.next_turn();
            if self.closed.spares(&self.present_turns()[turn]) {
                return Some(turn);
            }
            self.scheduler.phase_visits.count_visit(turn);
        }
        Some(first_open)
    }

    /// The indexes of the groups that the `needed` events take. Unless all are needed, those are the
    /// reference group and the first group that has each, in the plan and in a fallback.
    fn groups_for(&self, needed: &BTreeSet<EventId>) -> BTreeSet<usize> {
        let mut planned = groups_of(&self.plan).flat_map(|group| &group.events);
        let is_optional =
            self.is_core && self.is_multiplexed && !planned.all(|id| needed.contains(id));
        let fallback_start = self.fallback.as_ref().map(|fallback| fallback.clock + 1);
        let mut in_turns = needed.clone();
        if let Some(group) = &self.plan.reference {
            in_turns.retain(|id| !group.events.contains(id));
        }

        let mut kept = BTreeSet::from_iter(self.reference.iter().copied());
        let mut missing = in_turns.clone();
        for (index, group) in self.indexed_groups() {
            if Some(index) == fallback_start {
                missing.clone_from(&in_turns);
            }
            let before = missing.len();
            missing.retain(|id| !group.events.contains(id));
            if missing.len() < before || !is_optional {
                kept.insert(index);
            }
        }
        kept
    }

    fn list_closed_events(&mut self) {
        let mut closed = BTreeSet::<EventId>::new();
        let mut open = BTreeSet::new();
        let in_use = [self.reference.clone(), self.present_turns().concat()].concat();
        for (index, group) in self.indexed_groups() {
            if self.closed.groups.contains(&index) {
                closed.extend(&group.events);
            } else if in_use.contains(&index) {
                open.extend(&group.events);
            }
        }

        let events = Vec::from_iter(closed.difference(&open).copied());
        self.closed.delta = GroupDelta {
            counts: vec![0.0; events.len()],
            events,
            starved_share: 1.0,
            ..GroupDelta::default()
        };
    }

    fn count_events(&self, is_chosen: impl Fn(usize) -> bool) -> usize {
        if !self.follows_tasks {
            return 0;
        }
        let groups = self.indexed_groups();
        groups
            .filter(|(index, _)| is_chosen(*index))
            .map(|(_, group)| group.events.len())
            .sum()
    }

    /// The plan's groups and then a fallback's, each with its index.
    fn indexed_groups(&self) -> impl Iterator<Item = (usize, &Group)> {
        let of_fallback = self
            .fallback
            .iter()
            .flat_map(|fallback| (fallback.clock + 1..).zip(fallback.plan.turns.iter().flatten()));
        groups_of(&self.plan).enumerate().chain(of_fallback)
    }
}
