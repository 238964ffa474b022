//! The step from one slice to the next: it switches the groups, reads those that end, and works out
//! how much time and work the slice had.

use super::{ActiveTurn, NextSlice, PmuCounters, SliceGroups, TimeBase};
use crate::{
    kernel::Switch,
    measure::{Slice, scope_counters::ScopeCounters, starvation::TurnTimes},
    open::Scope,
};
use std::{mem, time::Instant};

/// An enabled time that stands still for longer than this has stopped.
const STALL_NS: f64 = 1e6;
/// The kernel's rotation comes to a group within this time for each group that is enabled.
const LONGEST_WAIT_NS: f64 = 12e6;

impl PmuCounters {
    /// Ends a slice in each scope, and begins the next. `observe` gets each scope's number, the
    /// scope, and its slice.
    pub fn step(
        &mut self,
        next: NextSlice,
        now: Instant,
        mut observe: impl FnMut(usize, &Scope, &Slice),
    ) {
        let elapsed_ns = (now - mem::replace(&mut self.slice_began, now)).as_nanos() as f64;
        let ending = self.slice_groups();
        let retired = self.change_turns();
        self.active = self.choose(next, now);
        let beginning = self.slice_groups();
        let to_disable = without(&ending.others, &beginning.others);
        let to_enable = without(&beginning.others, &ending.others);

        self.reads.elapsed_ns = elapsed_ns;
        self.reads.longest_wait_ns = LONGEST_WAIT_NS * ending.turn.len() as f64;
        let mut times = TurnTimes::default();
        let mut all_present_ns = 0.0;
        for index in 0..self.scopes.len() {
            // The ending groups are read last: once they are off, that disturbs nobody.
            let counters = &mut self.scopes[index];
            counters.switch(&to_disable, Switch::Off, &mut self.reads);
            counters.read(&self.reference, &mut self.reads);
            counters.switch(&to_enable, Switch::On, &mut self.reads);
            let gap = mem::take(&mut counters.gap);
            if self.time_base == TimeBase::Cpus && self.reference_sees_all && !to_enable.is_empty()
            {
                counters.measure_gap(&self.reference, &mut self.reads);
            }
            counters.read(&ending.others, &mut self.reads);

            self.check_times(index, &ending, elapsed_ns);
            let lost_ns = self.revive_groups(index, &ending, &beginning);
            let present_ns = self.present_ns(index, &ending);
            all_present_ns += present_ns;

            let counters = &self.scopes[index];
            times.running_ns += counters.running_ns(&ending.turn);
            times.due_ns += if ending.clock.is_empty() {
                present_ns
            } else {
                present_ns.min(counters.enabled_ns(&ending.clock))
            };

            let mut deltas: Vec<_> = counters.deltas(&ending.all).collect();
            if !self.closed.delta.events.is_empty() {
                deltas.push(&self.closed.delta);
            }
            let (work, phase_counts) = self.work_and_phase_counts(counters, &ending, present_ns);
            let slice = Slice {
                elapsed_ns,
                present_ns,
                lost_ns,
                gap,
                work,
                phase_counts,
                is_rotated: ending.active == ActiveTurn::All,
                parts: &deltas,
                weights: &self.weights,
            };
            observe(counters.id, &counters.scope, &slice);

            // Several scopes are in several phases at once, and a change of plan renumbers the turns.
            if let ActiveTurn::One(turn) = ending.active
                && self.scopes.len() == 1
                && retired.is_none()
            {
                self.scheduler.phase_visits.add(turn, work, phase_counts);
            }
        }

        self.closed.book(all_present_ns);
        if elapsed_ns > STALL_NS {
            self.cpus_busy = Some(all_present_ns / elapsed_ns);
        }
        match retired {
            Some(groups) => self.close(&groups),
            None => self.judge(&ending, times, elapsed_ns),
        }
    }

    pub(super) fn close(&mut self, groups: &[usize]) {
        for counters in &mut self.scopes {
            for &index in groups {
                counters.groups[index] = None;
            }
        }
    }

    fn choose(&mut self, next: NextSlice, now: Instant) -> ActiveTurn {
        if self.stays_with_kernel() || self.state == Switch::Off || next == NextSlice::Same {
            return self.active;
        }
        if next == NextSlice::Lent && self.can_lend() {
            return ActiveTurn::Lent;
        }
        if let Some(suspect) = self.suspect {
            return ActiveTurn::One(suspect.turn);
        }
        if self.fallback.is_some()
            && let Some(retry) = &mut self.retry
            && retry.take_due(now)
        {
            return ActiveTurn::Retry(retry.turn);
        }
        self.next_open_turn()
            .map_or(ActiveTurn::Lent, ActiveTurn::One)
    }

    /// Looks for times that cannot be those of a scope's slice that was just read.
    fn check_times(&mut self, scope: usize, ended: &SliceGroups, elapsed_ns: f64) {
        let counters = &mut self.scopes[scope];
        if self.time_base == TimeBase::Cpus && self.state == Switch::On && elapsed_ns > STALL_NS {
            self.has_lost_cpu |= counters.has_stalled(&ended.all);
        }
        if self.time_base != TimeBase::Cgroups || !counters.has_impossible_time(&ended.all) {
            return;
        }

        // The counts are true, and a group that had the counters to itself ran all the time. What
        // share of it the kernel's rotation gave to each of several is not known.
        self.has_impossible_times = true;
        let most_ns = elapsed_ns * counters.target_count() as f64;
        let present_ns = counters.enabled_ns(&ended.all).max(elapsed_ns).min(most_ns);
        let is_rotated = ended.active == ActiveTurn::All && !ended.is_only_turn;
        let running_ns = if is_rotated { 0.0 } else { present_ns };
        counters.set_times(&self.reference, present_ns, present_ns);
        counters.set_times(&ended.clock, present_ns, present_ns);
        counters.set_times(&ended.turn, present_ns, running_ns);
    }

    /// Enables those of a scope's pinned groups again that a rival has evicted. Gives the time that
    /// the reference group lost.
    fn revive_groups(&mut self, scope: usize, ended: &SliceGroups, next: &SliceGroups) -> f64 {
        let counters = &mut self.scopes[scope];
        if self.state == Switch::Off {
            return 0.0;
        }

        let is_fallback = !ended.clock.is_empty() && matches!(ended.active, ActiveTurn::One(_));
        if is_fallback && counters.enabled_ns(&ended.clock) > 0.0 {
            counters.mark_starved(&ended.turn);
            if ended.turn == next.turn {
                counters.switch(&next.turn, Switch::On, &mut self.reads);
            }
        }

        if !self.is_multiplexed || counters.deltas(&self.reference).next().is_none() {
            return 0.0;
        }
        counters.revive_reference(&self.reference, &ended.others, &mut self.reads)
    }

    /// The time that a scope spent on this PMU during the slice that was just read.
    fn present_ns(&mut self, scope: usize, ended: &SliceGroups) -> f64 {
        let counters = &mut self.scopes[scope];
        if self.is_multiplexed
            && let Some(reference) = counters.deltas(&self.reference).next()
        {
            return reference.running_ns;
        }
        if !ended.clock.is_empty() {
            return counters.enabled_ns(&ended.clock);
        }

        let enabled_ns = counters.enabled_ns(&ended.all);
        let present_ns = match self.time_base {
            TimeBase::HybridTasks => counters.running_ns(&ended.all),
            TimeBase::Cpus | TimeBase::Tasks | TimeBase::Cgroups => enabled_ns,
        };
        counters.align(&ended.all, enabled_ns, present_ns);
        present_ns
    }

    /// The reference group's leader measures the work, and its members tell the phases apart. A
    /// core's only group does the latter as well. Otherwise there is only the time.
    fn work_and_phase_counts<'a>(
        &self,
        counters: &'a ScopeCounters,
        ended: &SliceGroups,
        present_ns: f64,
    ) -> (f64, &'a [f64]) {
        if let Some(reference) = counters.deltas(&self.reference).next() {
            return match reference.counts.split_first() {
                Some((work, members)) if self.reference_sees_all => (*work, members),
                _ => (present_ns, &reference.counts),
            };
        }
        match counters.deltas(&ended.turn).next() {
            Some(only) if self.is_core && ended.is_only_turn => (present_ns, &only.counts),
            _ => (present_ns, &[]),
        }
    }
}

fn without(groups: &[usize], others: &[usize]) -> Vec<usize> {
    let kept = groups.iter().filter(|index| !others.contains(index));
    kept.copied().collect()
}
