//! The times that the kernel does not keep: blocked, stopped, and the waits of unseen threads.
//!
//! The threads' totals only bound the blocked time. Four threads that were each busy for 20 of 100
//! ms left 20 ms blocked if they took turns, and 80 ms if they ran together. Each look is a sample
//! of whether any thread is runnable, and those samples pick the value between the bounds. With
//! one thread the bounds meet, and the result is exact.

use super::{ResourceUsage, at_least_zero, threads::Activity};
use crate::target::sys::tick;

/// An unseen process is taken to wait for a CPU at most this many times as much as the others do.
const MOST_WAIT_RATIO: f64 = 4.0;
/// Threads compete with each other if they ask for this many times the CPUs that they can have.
const OVERSUBSCRIBED: f64 = 1.1;
/// A smaller share of idle time is not worth close looks.
const REAL_REST: f64 = 0.1;

/// What the looks so far say of the time between them. Times are in nanoseconds.
#[derive(Default)]
pub struct Timeline {
    /// The time of the last look, and what it found.
    end: f64,
    runnable: usize,
    unseen_cpu: f64,
    /// The number of runnable threads, summed over time.
    demand: f64,
    /// The same, but never more at a time than there are CPUs for them.
    usable_demand: f64,
    /// The time in which the looks found no thread runnable.
    sampled_idle: f64,
    /// The time that would be idle if all threads had been busy together.
    most_idle: f64,
    /// The part of that between the last two looks.
    last_idle: f64,
    /// The time between those looks.
    last_length: f64,
    stopped: f64,
    /// Some look has found several threads runnable.
    has_overlap: bool,
}

impl Timeline {
    /// A timeline that begins with so many runnable threads.
    pub fn starting_with(runnable: usize) -> Self {
        Self {
            runnable,
            ..Self::default()
        }
    }

    /// Adds the time up to a look, and gives the part of it for which the target was stopped.
    /// `unseen_cpu` is the CPU time so far that is not in `seen`, the sum of the known threads.
    pub fn advance(
        &mut self,
        now: f64,
        activity: &Activity,
        unseen_cpu: f64,
        seen: &ResourceUsage,
    ) -> f64 {
        let length = now - self.end;
        let unseen_busy = at_least_zero(unseen_cpu - self.unseen_cpu) * (1.0 + wait_per_cpu(seen));
        let idle = at_least_zero(length - activity.longest_busy - unseen_busy);
        let stopped = if activity.was_stopped { idle } else { 0.0 };

        let runnable = activity.runnable.unwrap_or(self.runnable);
        let half = (length - stopped) / 2.0;
        for count in [self.runnable, runnable] {
            self.demand += half * count as f64;
            self.usable_demand += half * count.min(activity.cpus.unwrap_or(count)) as f64;
            if count == 0 {
                self.sampled_idle += half;
            }
        }
        self.last_idle = idle - stopped;
        self.last_length = length;
        self.most_idle += self.last_idle;
        self.stopped += stopped;

        self.end = now;
        self.runnable = runnable;
        self.has_overlap |= runnable > 1;
        self.unseen_cpu = unseen_cpu;
        stopped
    }

    /// The time of the last look.
    pub fn end(&self) -> f64 {
        self.end
    }

    /// The time for which all threads were stopped by a signal.
    pub fn stopped(&self) -> f64 {
        self.stopped
    }

    /// The wait for a CPU of all threads, which ran for `cpu` in all.
    pub fn cpu_wait(&self, cpu: f64, seen: &ResourceUsage) -> f64 {
        // A kernel that keeps no waits leaves only the states that the looks found.
        let sampled = at_least_zero(self.demand - cpu);
        if seen.runqueue == 0.0 && seen.cpu() > 0.0 && !super::threads::kernel_keeps_waits() {
            return sampled;
        }

        // A short process is often gone before a look gets to it, so the samples are too low for
        // those. They are taken to wait as the others do, as far as there is time left for it.
        let unseen_cpu = at_least_zero(cpu - seen.cpu());
        let unexplained = at_least_zero(self.end - self.stopped - cpu - seen.runqueue);
        let like_seen = (unseen_cpu * wait_per_cpu(seen)).min(unexplained);

        // They may well wait for longer than their parent. Time that no look found idle is theirs,
        // within a bound that keeps the chance in those looks from making up a wait.
        let not_idle =
            at_least_zero(unexplained - self.sampled_idle).min(MOST_WAIT_RATIO * like_seen);
        seen.runqueue
            + like_seen
                .max(not_idle)
                .max(sampled * unseen_cpu / cpu.max(1.0))
    }

    /// The time in which no thread ran or wanted to, given the sum of the times in which they did.
    pub fn blocked(&self, busy: f64) -> f64 {
        let least_idle = at_least_zero(self.end - self.stopped - busy);
        log::debug!(
            "blocked: {:.0} ns by the looks, and from {least_idle:.0} to {:.0} by the totals",
            self.sampled_idle,
            self.most_idle
        );
        self.sampled_idle.min(self.most_idle).max(least_idle)
    }

    /// Whether threads have been seen both to run together and to rest. The blocked time then
    /// depends on the looks, since the bounds are far apart.
    pub fn is_sampled(&self) -> bool {
        self.sampled_idle > 0.0 && self.has_overlap
    }

    /// Whether all threads may have rested at once for a real part of the time between the last two
    /// looks.
    pub fn may_have_rested(&self) -> bool {
        // The kernel books a running thread's time only at its ticks.
        self.last_idle > (REAL_REST * self.last_length).max(tick().as_nanos() as f64)
    }

    /// The most time between the last two looks in which no thread can have run or wanted to.
    pub fn last_idle(&self) -> f64 {
        self.last_idle
    }

    /// The mean number of CPUs that the threads could have used while they were not `blocked`.
    /// `busy` is the sum of the times in which they ran or wanted to.
    ///
    /// That sum is exact, but it includes their waits for each other if they outnumber the CPUs.
    /// Only the looks tell those apart.
    pub fn parallelism(&self, busy: f64, blocked: f64) -> f64 {
        let running = self.end - self.stopped;
        let exact = busy / (running - blocked);
        if self.demand > OVERSUBSCRIBED * self.usable_demand {
            exact.min(self.usable_demand / (running - self.sampled_idle))
        } else {
            exact
        }
    }
}

/// How long the known threads waited for each nanosecond that they ran. A millisecond more keeps
/// the ratio of threads that hardly ran from being chance.
fn wait_per_cpu(seen: &ResourceUsage) -> f64 {
    seen.runqueue / (seen.cpu() + 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Four threads that are each busy for a fifth of the time, in 100 looks that are 10 apart.
    fn pool(runnable_at: fn(usize) -> usize) -> f64 {
        let mut timeline = Timeline::starting_with(runnable_at(0));
        for look in 1..=100 {
            let activity = Activity {
                runnable: Some(runnable_at(look)),
                longest_busy: 2.0,
                ..Activity::default()
            };
            timeline.advance(
                10.0 * look as f64,
                &activity,
                0.0,
                &ResourceUsage::default(),
            );
        }
        timeline.blocked(800.0)
    }

    #[test]
    fn short_children_wait_for_a_cpu_in_the_time_that_no_look_found_idle() {
        // In a second, a parent runs and waits for 100 ms each, and its children run for 300 ms.
        let parent = ResourceUsage {
            user: 100e6,
            runqueue: 100e6,
            ..ResourceUsage::default()
        };
        let activity = Activity {
            runnable: Some(1),
            ..Activity::default()
        };
        let mut timeline = Timeline::starting_with(1);
        timeline.advance(1e9, &activity, 300e6, &parent);

        let cpu_wait = timeline.cpu_wait(400e6, &parent);
        assert_eq!((cpu_wait, timeline.blocked(400e6 + cpu_wait)), (600e6, 0.0));
    }

    #[test]
    fn threads_that_outnumber_the_cpus_are_no_more_parallel_than_those() {
        // Eight threads on two CPUs, for half of the time, and one for the rest.
        let mut timeline = Timeline::starting_with(8);
        for look in 1..=100 {
            let activity = Activity {
                runnable: Some(if look % 2 == 0 { 8 } else { 1 }),
                cpus: Some(2),
                ..Activity::default()
            };
            timeline.advance(look.into(), &activity, 0.0, &ResourceUsage::default());
        }
        assert_eq!(timeline.parallelism(450.0, 0.0), 1.5);
    }

    #[test]
    fn a_pool_is_blocked_whenever_none_of_its_threads_is_runnable() {
        assert_eq!(pool(|look| if look % 5 == 0 { 4 } else { 0 }), 800.0);
        assert_eq!(pool(|look| usize::from(look % 5 != 0)), 200.0);
        assert_eq!(pool(|look| if look % 5 < 2 { 2 } else { 0 }), 600.0);
    }
}
