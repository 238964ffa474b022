//! The change to a fallback's turns while a rival starves the planned ones, and the change back.

use super::{ActiveTurn, PmuCounters, SliceGroups, events_by_turn, number_groups};
use crate::{
    catalog::Catalog,
    kernel::Switch,
    measure::{
        PlanOpener,
        scheduler::TurnScheduler,
        starvation::{Retry, Suspect, TurnTimes},
    },
    plan::{
        fallback::{Fallback, Starved},
        metric_set::EventId,
    },
    record::{Note, NoteCode},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    io, mem,
    time::{Duration, Instant},
};

/// A fallback whose groups are open.
pub(super) struct OpenFallback {
    pub plan: Fallback,
    /// The index of its clock. Those of its other groups follow.
    pub clock: usize,
    /// The indexes of each turn's groups.
    pub turns: Vec<Vec<usize>>,
}

/// A change of turns, which the next step makes.
pub(super) enum Change {
    ToFallback(OpenFallback),
    ToPlan,
}

impl PmuCounters {
    /// Whether a rival starves a turn, or may do so.
    pub fn is_contended(&self) -> bool {
        self.suspect.is_some() || self.fallback.is_some()
    }

    /// Whether a turn has been enabled for so long without running, and a fallback may cure that.
    pub fn has_starved_for(&self, patience: Duration) -> bool {
        self.change.is_none() && self.suspect.is_some_and(|it| it.has_starved_for(patience))
    }

    /// Opens the next fallback for the turn that starves, which the next step changes to. The
    /// opener has the threads that live now, since only those that come later inherit its groups.
    pub fn fall_back(&mut self, opener: &PlanOpener, catalog: &Catalog, now: Instant) {
        let Some(suspect) = self.suspect.take() else {
            return;
        };
        self.has_starved = true;
        if self.fallback.is_none() {
            self.retry = Some(Retry::new(suspect.turn, now, self.retry.as_ref()));
        }

        let starved = Starved {
            plan: &self.plan,
            turn: &self.present_plan()[suspect.turn],
            pinned: self.fallback.as_ref().is_some_and(|it| it.plan.pinned),
        };
        let next = Fallback::after(&starved, catalog, opener.metric_set, opener.opener.subject);
        let pmu = self.plan.pmu.clone();
        match next.map(|plan| self.open_fallback(opener, plan)) {
            Some(Ok(fallback)) => {
                log::debug!(
                    "{pmu}: a turn starves, so {} others are used, pinned: {}",
                    fallback.turns.len(),
                    fallback.plan.pinned
                );
                self.has_pinned_turns |= fallback.plan.pinned;
                self.change = Some(Change::ToFallback(fallback));
            }
            Some(Err(error)) => {
                log::debug!("{pmu}: a turn starves, and no others could be opened: {error}");
                self.may_fall_back = false;
            }
            None => {
                log::debug!("{pmu}: a turn starves, and no fallback is left");
                self.may_fall_back = false;
            }
        }
    }

    /// Opens a fallback's groups in all scopes, or else in none.
    fn open_fallback(&mut self, opener: &PlanOpener, plan: Fallback) -> io::Result<OpenFallback> {
        let clock = self.group_count;
        let mut opened = BTreeMap::new();
        for scope in opener.scopes(&self.plan) {
            opened.insert(scope.scope.id, opener.open_fallback(&plan, &scope, clock)?);
        }

        let turns = number_groups(&plan.turns, clock + 1);
        self.group_count += 1 + turns.concat().len();
        for counters in &mut self.scopes {
            let groups = opened.remove(&counters.scope.id).unwrap_or_default();
            counters.insert(clock, groups);
            counters.groups.resize_with(self.group_count, || None);
        }
        Ok(OpenFallback { plan, clock, turns })
    }

    /// Makes each event weigh as much more as a fallback counts it less often than the plan does.
    /// The part of the run before the rival came would otherwise outweigh the rest.
    pub(super) fn weigh_fallback(&mut self) {
        let Some(fallback) = &self.fallback else {
            return;
        };
        let planned = events_by_turn(&self.plan.turns);
        let present = events_by_turn(&fallback.plan.turns);
        for id in BTreeSet::from_iter(present.concat()) {
            if self.weights.len() <= id {
                self.weights.resize(id + 1, 1.0);
            }
            self.weights[id] *= share_of_turns(&planned, id) / share_of_turns(&present, id);
        }
    }

    /// Makes the change of turns that is due, if any. Gives the groups that it leaves unused.
    pub(super) fn change_turns(&mut self) -> Option<Vec<usize>> {
        if self.state == Switch::Off {
            return None;
        }
        let fallback = match self.change.take()? {
            Change::ToFallback(fallback) => Some(fallback),
            Change::ToPlan => None,
        };
        let retired = mem::replace(&mut self.fallback, fallback);

        self.scheduler = TurnScheduler::new(self.present_turns().len(), self.random.fork());
        self.weights.clear();
        self.weigh_fallback();
        self.close_unneeded();
        self.suspect = None;
        if self.fallback.is_none() && self.reference.is_empty() {
            self.active = ActiveTurn::All;
        } else if self.active != ActiveTurn::Lent {
            self.active = ActiveTurn::One(0);
        }
        Some(retired.map_or(Vec::new(), |it| {
            [vec![it.clock], it.turns.concat()].concat()
        }))
    }

    /// Learns from the slice that has ended whether a rival has come or left.
    pub(super) fn judge(&mut self, ended: &SliceGroups, times: TurnTimes, elapsed_ns: f64) {
        let turn = match ended.active {
            ActiveTurn::One(turn) => turn,
            ActiveTurn::All if ended.is_only_turn => 0,
            ActiveTurn::Retry(_) if times.ran_freely() && self.change.is_none() => {
                log::debug!("{}: the planned turns run again", self.plan.pmu);
                self.change = Some(Change::ToPlan);
                self.may_fall_back = true;
                return;
            }
            ActiveTurn::All => return self.judge_rotation(ended),
            ActiveTurn::Lent | ActiveTurn::Retry(_) => return,
        };
        if self.may_fall_back && self.closed.spares(&ended.turn) {
            self.suspect = Suspect::after(self.suspect, turn, times, elapsed_ns);
        }
    }

    pub(super) fn rival_note(&self) -> Note {
        let outcome = if !self.may_fall_back {
            "The errors cover the time in which they did not count."
        } else if self.has_pinned_turns {
            "They were pinned from then on, so that user may have counted less of this program."
        } else {
            "Smaller groups were used, so errors are larger."
        };
        let pmu = &self.plan.pmu;
        let message = format!("Another user of {pmu} kept groups off the counters. {outcome}");
        Note::new(NoteCode::CountersInUse, message)
    }
}

/// The share of the turns that count an event.
fn share_of_turns(turns: &[Vec<EventId>], id: EventId) -> f64 {
    turns.iter().filter(|turn| turn.contains(&id)).count() as f64 / turns.len() as f64
}
