//! Keeps the trees' events from a program that starts many threads or processes.
//!
//! The kernel copies every event for each new task, and there is one for each member of each turn
//! on each CPU. So the events are not opened while tasks come and go quickly, and are closed if that
//! begins later. Before they are open, only tasks that have ended count: a pool of threads that
//! stays costs its copies once. After that it counts too, since a large machine's events would take
//! megabytes in each of its threads.

use crate::sampler::Sampler;
use shared::{Error, Result, kernel::Clock, probe::Context};
use std::time::Duration;

/// About what it takes the kernel to copy one event, and to free it.
const COPY_S: f64 = 2e-6;
/// The copies may take this part of the program's CPU time.
const BUDGET: f64 = 0.01;
/// Once the events are open, copies may take this much more before they are given up.
const ALLOWANCE_S: f64 = 0.02;
/// The CPU time comes from /proc, so it is not read for every burst.
const READ_EVERY: Duration = Duration::from_millis(200);

pub(super) struct CopyBudget {
    pub events_per_thread: u64,
    /// The most events of the sampler that a new task can afford, if a counting probe has told.
    pub affordable: usize,
    /// The forks before the events were allowed, once they have been.
    forks_before: Option<u64>,
    has_refused: bool,
    cpu_s: f64,
    next_read: Duration,
}

impl CopyBudget {
    pub fn new(events_per_thread: u64) -> Self {
        Self {
            events_per_thread,
            affordable: usize::MAX,
            forks_before: None,
            has_refused: false,
            cpu_s: 0.0,
            next_read: READ_EVERY,
        }
    }

    /// Whether the events may be open now. It fails if they are open and must be closed.
    pub fn allows_events(
        &mut self,
        sampler: &Sampler,
        context: &mut Context,
        clock: &dyn Clock,
    ) -> Result<bool> {
        // The events of a CPU or a cgroup are not copied.
        let Some(tracker) = sampler
            .tracker()
            .filter(|_| context.target.subject.is_tasks())
        else {
            return Ok(true);
        };

        let each_s = COPY_S * self.events_per_thread as f64;
        if let Some(before) = self.forks_before {
            let cost_s = each_s * (tracker.forks - before) as f64 - ALLOWANCE_S;
            return self
                .fits(cost_s, context, clock)
                .then_some(true)
                .ok_or_else(too_many);
        }

        let inherited = sampler.inherited_events() + self.events_per_thread as usize;
        self.has_refused = inherited > self.affordable
            || !self.fits(each_s * tracker.exits as f64, context, clock);
        self.forks_before = (!self.has_refused).then_some(tracker.forks);
        Ok(!self.has_refused)
    }

    /// Why the events were never opened, if forks are the cause.
    pub fn refusal(&self) -> Option<Error> {
        self.has_refused.then(too_many)
    }

    /// Whether a cost is within the budget. Nobody feels what is small beside the elapsed time.
    fn fits(&mut self, cost_s: f64, context: &mut Context, clock: &dyn Clock) -> bool {
        let elapsed = context.target.elapsed(clock);
        if cost_s <= BUDGET * elapsed.as_secs_f64() {
            return true;
        }

        let may_close = self.forks_before.is_some() && cost_s > BUDGET * self.cpu_s;
        if elapsed >= self.next_read || may_close {
            self.cpu_s = context.accounting.cpu_s_so_far(context.target, clock);
            self.next_read = elapsed + READ_EVERY;
        }
        cost_s <= BUDGET * self.cpu_s
    }
}

pub(super) fn too_many() -> Error {
    let message = "the program starts so many threads or processes that their copies of the \
                   events would slow it down";
    Error::unmeasurable(message).with_fix("Observe its CPUs or its cgroup, with -a or -G.")
}
