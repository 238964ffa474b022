//! The change from our switching of the turns to the kernel's rotation, and the change back.

use super::{ActiveTurn, PmuCounters, SliceGroups};
use crate::{
    kernel::{Clock, Switch},
    measure::{PlanOpener, rotation},
};

/// A turn has starved if it waited in vain for this share of a slice.
const STARVED: f64 = 0.5;

impl PmuCounters {
    /// The number of turns that the plan has.
    pub fn planned_turns(&self) -> usize {
        self.turns.len()
    }

    /// Leaves the turns to the kernel from now on, if a reference group keeps the time and the
    /// kernel's rotation is cheap. Call it right after a step.
    pub fn leave_turns_to_kernel(&mut self, opener: &PlanOpener, clock: &dyn Clock) {
        if self.has_starved_in_rotation {
            return;
        }
        self.wants_turns_back = false;
        if !self.can_lend() || self.is_contended() || self.change.is_some() {
            return;
        }
        let try_rotation = || rotation::is_cheap(&self.plan, opener, clock);
        if !*self.is_rotation_cheap.get_or_insert_with(try_rotation) {
            return;
        }
        log::debug!(
            "{}: steps are too dear, so the kernel rotates the turns",
            self.plan.pmu
        );

        let already_on = self.slice_groups().turn;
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

    /// Has the next step switch the turns itself again, if they were left to the kernel.
    pub fn take_turns_back(&mut self) {
        let was_left = self.active == ActiveTurn::All && self.is_rotation_cheap == Some(true);
        if was_left && !self.wants_turns_back {
            log::debug!("{}: we switch the turns again", self.plan.pmu);
            self.wants_turns_back = true;
        }
    }

    /// Takes the turns back for good if one of them has starved in the kernel's rotation, since only
    /// our own switching can fall back to smaller ones.
    pub(super) fn judge_rotation(&mut self, ended: &SliceGroups) {
        let mut deltas = self.scopes.iter().flat_map(|it| it.deltas(&ended.turn));
        if self.is_rotation_cheap == Some(true) && deltas.any(|it| it.starved_share > STARVED) {
            self.has_starved_in_rotation = true;
            self.wants_turns_back = true;
        }
    }

    /// Whether the kernel rotates the turns, and goes on doing so.
    pub(super) fn stays_with_kernel(&self) -> bool {
        self.active == ActiveTurn::All && !self.wants_turns_back
    }
}
