//! Keeps a breakdown by thread up to date while threads come and go.

use super::{CHORE_BUDGET, CountingRun, Pmus, Shared};
use crate::{measure::NextSlice, open::Scope, probe::Context};
use std::{collections::BTreeMap, time::Duration};

const RESCAN_EVERY: Duration = Duration::from_millis(10);
/// The budget is smaller after new threads were found: more of their pool are likely on the way.
const BURST_BUDGET: u32 = 5;

impl CountingRun {
    /// Follows the threads, and sets the time at which that is next done.
    pub(super) fn rescan(&mut self, shared: &mut Shared, context: &mut Context) {
        let before = shared.cpu_time();
        let new_threads = self.follow_threads(shared, context);
        let cost = shared.cpu_time().saturating_sub(before);
        let budget = if new_threads > 0 {
            BURST_BUDGET
        } else {
            CHORE_BUDGET
        };
        self.deadlines.rescan = Some(shared.now() + RESCAN_EVERY.max(cost * budget));
    }

    /// Gives each new thread counters of its own, and closes those of the threads that have gone.
    /// Gives the number of new threads.
    fn follow_threads(&mut self, shared: &mut Shared, context: &mut Context) -> usize {
        let mut living = BTreeMap::new();
        let mut new_threads = Vec::new();
        for thread in context.target.threads() {
            let Some(scope) = Scope::living_thread(&thread) else {
                continue;
            };
            if !self.attached.contains(&scope.id) {
                new_threads.push(thread);
            }
            living.insert(scope.id, scope.label);
        }

        // A thread that has gone is read once more.
        if self.attached.iter().any(|id| !living.contains_key(id)) {
            self.step(shared, NextSlice::Same, Pmus::All);
        }

        let opener = shared.opener(context.target, &new_threads);
        for pmu in &mut self.pmus {
            pmu.follow_threads(&opener, &living);
        }
        self.attached = living.into_keys().collect();
        new_threads.len()
    }
}
