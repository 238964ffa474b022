//! Where the time went, by the kernel's own accounts. They need no counters and no privilege.

mod faults;
mod processes;
mod source;
mod system;
mod task_list;
mod tasks;
mod threads;

pub use source::{Detail, Usage};

use crate::{
    kernel::{Clock, Switch},
    machine::Machine,
    open::{Breakdown, CpuGroup, Scope},
    record::{Repeat, Task, Time},
    target::{
        Subject, Target,
        resource_usage::{ResourceUsage, at_least_zero},
    },
};
use source::{Owner, Source};
use std::time::{Duration, Instant};

/// The `config` of each of the `tool` PMU's events that the code has to know.
pub mod tool_event {
    /// `duration_time`
    pub const DURATION: u64 = 1;
    /// `user_time`
    pub const USER_TIME: u64 = 2;
    /// `system_time`
    pub const SYSTEM_TIME: u64 = 3;
    /// `runqueue_time`
    pub const RUNQUEUE_TIME: u64 = 4;
    /// `blocked_time`
    pub const BLOCKED_TIME: u64 = 5;
    /// `fault_time`
    pub const FAULT_TIME: u64 = 6;
    /// `voluntary_switches` and `involuntary_switches`
    pub const SWITCHES: [u64; 2] = [8, 9];
}

/// The kernel's accounts of one run's target.
pub struct Accounting {
    source: Source,
    /// The reading at which observing was last switched on, while it is on.
    on_since: Option<Usage>,
    /// What was used in the stretches of observing that have ended.
    observed: Usage,
}

impl Accounting {
    /// Prepares the accounts of a target that has not started.
    pub fn new(target: &Target, initial: Switch) -> Self {
        Self {
            source: Source::new(&target.subject, &target.tasks),
            on_since: (initial == Switch::On).then(Usage::default),
            observed: Usage::default(),
        }
    }

    /// Asks for more than the duration and the user and system times. Call it before the start.
    pub fn keep(&mut self, detail: Detail) {
        self.source.keep(detail);
    }

    /// Takes the first reading, just before the target starts.
    pub fn start(&mut self, target: &Target) {
        self.tell_source();
        self.source.open(&target.subject, target.child.as_ref());
    }

    /// Leaves out the time that a held command took to reach its exec, which is no part of the run.
    pub fn forget_wait(&mut self, target: &Target, wait: Duration) {
        if matches!(target.subject, Subject::Command { .. }) {
            self.source.forget_wait(wait);
        }
    }

    /// The time by which `poll` should be called, if waiting would lose anything.
    pub fn deadline(&self, target: &Target) -> Option<Instant> {
        target.started().checked_add(self.source.due()?)
    }

    /// Looks at the threads if that is due, since their accounts leave /proc when they exit.
    pub fn poll(&mut self, target: &Target, clock: &dyn Clock) {
        let elapsed = target.elapsed(clock);
        if self.source.due().is_some_and(|due| due <= elapsed) {
            self.source.poll(target.child.as_ref(), elapsed);
        }
    }

    /// Reads the command's last thread, before it is collected.
    pub fn take_last_look(&mut self, target: &Target, clock: &dyn Clock) {
        if matches!(target.subject, Subject::Command { .. }) {
            self.source.read_last_thread(target.elapsed(clock));
        }
    }

    /// Begins or ends a stretch of time that counts for [`Self::times`].
    pub fn switch(&mut self, switch: Switch, target: &Target, clock: &dyn Clock) {
        if (switch == Switch::On) == self.on_since.is_some() {
            return;
        }
        let now = self
            .read(target, clock, false)
            .pop()
            .map(|(_, usage)| usage)
            .unwrap_or_default();
        match self.on_since.take() {
            Some(since) => self.observed = self.observed + now.since(&since),
            None => self.on_since = Some(now),
        }
        self.tell_source();
    }

    fn tell_source(&mut self) {
        if let Source::Tasks(tasks) = &mut self.source {
            tasks.is_paused = self.on_since.is_none();
        }
    }

    /// The `time` record of the stretches in which observing was on.
    pub fn time(&self) -> Time {
        let times = self.times();
        let mut time = Time {
            elapsed_s: times.elapsed_s,
            user_s: times.user_s,
            kernel_s: times.system_s,
            cpu_wait_s: self
                .observed
                .get(tool_event::RUNQUEUE_TIME)
                .map(|ns| ns / 1e9),
            blocked_s: times.blocked_s,
            cpus_allowed: rustix::thread::sched_getaffinity(None)
                .ok()
                .map(|cpus| cpus.count()),
            ..Time::default()
        };
        time.cpus_busy = time.cpu_s().map(|cpu_s| cpu_s / time.elapsed_s);
        if let Source::Tasks(tasks) = &self.source {
            time.threads = Some(tasks.most_threads).filter(|&threads| threads > 0);
        }
        time
    }

    /// The `task` records of the stretches in which observing was on.
    pub fn tasks(&self) -> Vec<Task> {
        match &self.source {
            Source::Tasks(tasks) => tasks.records(),
            Source::System(_) => Vec::new(),
        }
    }

    /// The times of the whole target, over the stretches in which observing was on.
    pub fn times(&self) -> Repeat {
        let seconds = |config| Some(self.observed.get(config)? / 1e9);
        Repeat {
            elapsed_s: seconds(tool_event::DURATION).unwrap_or(0.0),
            user_s: seconds(tool_event::USER_TIME),
            system_s: seconds(tool_event::SYSTEM_TIME),
            blocked_s: seconds(tool_event::BLOCKED_TIME),
        }
    }

    /// What has been used since the start. A scope can come several times, once for each CPU.
    pub fn by_scope(
        &mut self,
        target: &Target,
        clock: &dyn Clock,
        machine: &Machine,
        breakdown: Breakdown,
    ) -> Vec<(Scope, Usage)> {
        let is_split =
            breakdown != Breakdown::None || matches!(target.subject, Subject::Cgroups { .. });

        let mut scopes = Vec::new();
        for (owner, usage) in self.read(target, clock, is_split) {
            let scope = match owner {
                Owner::All => Scope::all(),
                Owner::Cpu(cpu) => breakdown.scope_of(machine, cpu),
                Owner::Cgroup { nth, name } => Scope::cgroup(nth, &name, CpuGroup::All),
                Owner::Thread { tid, name } => Scope::thread(tid, &name),
            };
            scopes.push((scope, usage));
        }
        scopes
    }

    fn read(&mut self, target: &Target, clock: &dyn Clock, split: bool) -> Vec<(Owner, Usage)> {
        let elapsed = target.elapsed(clock);
        self.source
            .report(&target.subject, target.child.as_ref(), elapsed, split)
    }
}
