//! Where the time went, by the kernel's own accounts. They need no counters and no privilege.
//!
//! CPUs and cgroups have running totals, which `system` reads at the start and at the end. A tree
//! of processes has none, so `tasks` puts them together from a *look* at /proc every few
//! milliseconds. Each quantity is kept by the kernel in another way:
//!
//! - CPU time and faults stay with a process when its threads die, and go to the parent that waits
//!   for it. So their sums are exact, unless nobody waits for a child (`processes`).
//! - The split into user and kernel time comes from the scheduler's ticks. A process that ends
//!   before its first tick is booked as all user time, which `short_processes` corrects.
//! - The wait for a CPU goes when its thread does, so the looks have to catch it (`threads`).
//! - Blocked time, in which no thread runs or wants to, is not kept at all (`timeline`).
//!
//! Take a shell that runs a compiler, and then sleeps. The times are running totals in ms.
//!
//! ```text
//! look at   sh: own  children   cc: own  wait   CPU time   wait   blocked
//!   100          2       0          78    20        80      20       0
//!   200          2       0         168    30       170      30       0
//!   300          2     218           (gone)        220      30      50
//! ```
//!
//! The compiler's last 50 ms reach the total through the shell. No look saw whose they were, so
//! among the `task` records (`task_list`) they are `(unseen)`.
//!
//! With `-D` or `--control`, a look is also taken at each switch, and only the changes between
//! "on" and "off" are added up.

mod faults;
mod processes;
mod room;
mod short_processes;
mod system;
mod task_list;
mod tasks;
mod threads;
mod timeline;
mod usage;

pub use room::CpuRoom;
pub use usage::Usage;

use crate::{
    kernel::{Clock, Switch},
    machine::Machine,
    open::{Breakdown, CpuGroup, Scope},
    record::{Note, NoteCode, Repeat, Task, Time},
    target::{
        Subject, Target,
        resource_usage::{ResourceUsage, at_least_zero},
    },
};
use std::time::{Duration, Instant};
use system::SystemAccounting;
use tasks::TaskAccounting;

/// An estimate or a gap gets a note from this share of the time on.
const NOTEWORTHY: f64 = 0.05;

/// The `config` of each of the `tool` PMU's events.
pub mod tool_event {
    /// The config of `duration_time`.
    pub const DURATION: u64 = 1;
    /// The config of `user_time`.
    pub const USER_TIME: u64 = 2;
    /// The config of `system_time`.
    pub const SYSTEM_TIME: u64 = 3;
    /// The config of `runqueue_time`.
    pub const RUNQUEUE_TIME: u64 = 4;
    /// The config of `blocked_time`.
    pub const BLOCKED_TIME: u64 = 5;
    /// The config of `fault_time`.
    pub const FAULT_TIME: u64 = 6;
    /// The config of `faults_taken`.
    pub const FAULTS: u64 = 7;
    /// The config of `voluntary_switches`.
    pub const VOLUNTARY_SWITCHES: u64 = 8;
    /// The config of `involuntary_switches`.
    pub const INVOLUNTARY_SWITCHES: u64 = 9;
}

/// How closely the target is followed. Each step has more files read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Following {
    /// Only the user and kernel times, at the start and at the end.
    #[default]
    Totals,
    /// Each process, during the run.
    Processes,
    /// Each thread too, unless the target has so many at the start that the user would wait.
    FewThreads,
    /// Each thread, which gives the wait for a CPU and the blocked time.
    Threads,
}

/// What a probe wants of the accounts.
#[derive(Debug, Clone, Copy, Default)]
pub struct Detail {
    /// How closely the target is followed.
    pub following: Following,
    /// Faults of huge pages are told from the others, for a better `fault_time`.
    pub faults: bool,
    /// The context switches are read.
    pub switches: bool,
    /// Each thread is a scope of its own.
    pub by_thread: bool,
    /// The `task` records are made.
    pub tasks: bool,
    /// A note names the processes that could not be sampled.
    pub unsampled: bool,
    /// The time for which the tool waits for a CPU after a command's exit is not called blocked.
    pub exact_end: bool,
}

/// The part of the target that an account belongs to.
#[derive(Debug, Clone)]
enum Owner {
    Cpu(u32),
    Cgroup { index: u32, name: String },
    Thread { tid: u32, name: String },
}

/// Where the accounts of a kind of target come from.
enum Source {
    Tasks(Box<TaskAccounting>),
    System(Box<SystemAccounting>),
}

/// The kernel's accounts of one run's target.
pub struct Accounting {
    source: Source,
    detail: Detail,
    /// The reading at which observing was last switched on, while it is on.
    on_since: Option<Usage>,
    /// What was used in the stretches of observing that have ended.
    observed: Usage,
}

impl Accounting {
    /// Prepares the accounts of a target that has not started.
    pub fn new(target: &Target, initial: Switch) -> Self {
        let source = if target.subject.is_tasks() {
            Source::Tasks(Box::new(TaskAccounting::new(initial)))
        } else {
            Source::System(Box::default())
        };
        Self {
            source,
            detail: Detail::default(),
            on_since: (initial == Switch::On).then(Usage::default),
            observed: Usage::default(),
        }
    }

    /// Adds to what other probes have asked for. Call it before the start.
    pub fn keep(&mut self, detail: Detail) {
        let kept = &mut self.detail;
        kept.following = kept.following.max(detail.following);
        kept.faults |= detail.faults;
        kept.switches |= detail.switches;
        kept.by_thread |= detail.by_thread;
        kept.unsampled |= detail.unsampled;
        kept.tasks |= detail.tasks;
        kept.exact_end |= detail.exact_end;
    }

    /// Takes the first reading, just before the target starts.
    pub fn start(&mut self, target: &Target) {
        match &mut self.source {
            Source::Tasks(tasks) => tasks.start(target, self.detail),
            Source::System(system) => system.start(&target.subject, self.detail.following),
        }
    }

    /// Leaves out the time that a held command took to reach its exec, which is no part of the run.
    pub fn forget_wait(&mut self, target: &Target, wait: Duration) {
        if let (Source::Tasks(tasks), Subject::Command { .. }) = (&mut self.source, &target.subject)
        {
            tasks.forget_wait(wait);
        }
    }

    /// The time by which `poll` should be called, if waiting would lose anything.
    pub fn deadline(&self, target: &Target) -> Option<Instant> {
        match &self.source {
            Source::Tasks(tasks) => target.started().checked_add(tasks.next_look()?),
            Source::System(_) => None,
        }
    }

    /// Looks at the tasks if that is due, since their accounts leave /proc when they exit.
    pub fn poll(&mut self, target: &Target, clock: &dyn Clock) {
        if let Source::Tasks(tasks) = &mut self.source {
            tasks.poll(target, target.elapsed(clock));
        }
    }

    /// Whether the tool's work finds a CPU that the target leaves idle, as far as the looks tell.
    pub fn room(&self) -> CpuRoom {
        match &self.source {
            Source::Tasks(tasks) => tasks.room(),
            Source::System(_) => CpuRoom::Spare,
        }
    }

    /// Reads the command's last thread, before it is collected.
    pub fn take_last_look(&mut self, target: &Target, clock: &dyn Clock) {
        if let (Source::Tasks(tasks), Subject::Command { .. }) = (&mut self.source, &target.subject)
        {
            tasks.look_before_collection(target, target.elapsed(clock));
        }
    }

    /// Begins or ends a stretch of time that counts for the times and the tasks.
    pub fn switch(&mut self, switch: Switch, target: &Target, clock: &dyn Clock) {
        if (switch == Switch::On) == self.on_since.is_some() {
            return;
        }

        let now = self.total(target, clock);
        match self.on_since.take() {
            Some(since) => self.observed = self.observed + now.since(&since),
            None => self.on_since = Some(now),
        }
        if let Source::Tasks(tasks) = &mut self.source {
            tasks.observing = switch;
        }
    }

    /// The times of the whole target for the `run` record, while observing was on.
    pub fn times(&self) -> Repeat {
        Repeat {
            elapsed_s: self.seconds(tool_event::DURATION).unwrap_or(0.0),
            user_s: self.seconds(tool_event::USER_TIME),
            system_s: self.seconds(tool_event::SYSTEM_TIME),
            blocked_s: self.seconds(tool_event::BLOCKED_TIME),
            parallelism: self.observed.parallelism(),
        }
    }

    /// The `time` record of the stretches in which observing was on.
    pub fn time(&self, target: &Target) -> Time {
        let stopped_s = self.observed.stopped() / 1e9;
        let mut time = Time {
            elapsed_s: self.seconds(tool_event::DURATION).unwrap_or(0.0),
            user_s: self.seconds(tool_event::USER_TIME),
            kernel_s: self.seconds(tool_event::SYSTEM_TIME),
            page_faults_s: self.seconds(tool_event::FAULT_TIME),
            cpu_wait_s: self.seconds(tool_event::RUNQUEUE_TIME),
            blocked_s: self.seconds(tool_event::BLOCKED_TIME),
            stopped_s: (stopped_s > 0.0).then_some(stopped_s),
            ..Time::default()
        };

        if time.elapsed_s > stopped_s {
            time.cpus_busy = time
                .cpu_s()
                .map(|cpu_s| cpu_s / (time.elapsed_s - stopped_s));
        }
        if let Subject::Cpus(cpus) | Subject::Cgroups { cpus, .. } = &target.subject {
            time.cpus_allowed = Some(cpus.len() as u32);
            // The CPUs' accounts move in ticks, which a short run can overshoot.
            time.cpus_busy = time.cpus_busy.map(|busy| busy.min(cpus.len() as f64));
        } else if let Source::Tasks(tasks) = &self.source {
            time.cpus_allowed = tasks.cpus_allowed();
            time.threads = tasks.most_threads();
        }
        time
    }

    /// How often the followed threads have been given a CPU so far, and their CPU time in seconds.
    pub fn switches_and_cpu_s(&self) -> (u64, f64) {
        match &self.source {
            Source::Tasks(tasks) => {
                let (switches, cpu_ns) = tasks.switches();
                (switches, cpu_ns / 1e9)
            }
            Source::System(_) => (0, 0.0),
        }
    }

    /// The `task` records of the stretches in which observing was on, if they were asked for.
    pub fn tasks(&self) -> Vec<Task> {
        match &self.source {
            Source::Tasks(tasks) if self.detail.tasks => tasks.records(self.cpu_s()),
            _ => Vec::new(),
        }
    }

    /// The notes on what the times leave out, or hold only as an estimate.
    pub fn notes(&self) -> Vec<Note> {
        let mut notes = Vec::new();
        let Source::Tasks(tasks) = &self.source else {
            return notes;
        };
        if self.detail.following < Following::FewThreads {
            return notes;
        }

        let stopped_s = self.observed.stopped() / 1e9;
        if stopped_s > NOTEWORTHY * self.times().elapsed_s {
            let message = format!(
                "The program was stopped for {stopped_s:.1} s, as by Ctrl-Z. That time is in no share."
            );
            notes.push(Note::new(NoteCode::Stopped, message));
        }
        if self.observed.inferred_system() / 1e9 > NOTEWORTHY * self.cpu_s() {
            let message = "Many short-lived processes ran, which the kernel books as user time. \
                           The split between user code and the kernel is an estimate.";
            notes.push(Note::new(NoteCode::ShortProcesses, message));
        }
        if tasks.share_extrapolated() > NOTEWORTHY {
            let message = format!(
                "The kernel keeps no account of children that nobody waits for, so {:.0}% of the \
                 CPU time is an estimate.",
                100.0 * tasks.share_extrapolated()
            );
            notes.push(Note::new(NoteCode::UncollectedChildren, message));
        }
        notes
    }

    /// Names the processes that the kernel took all events off, with their share of the CPU time.
    pub fn unsampled_note(&self) -> Option<Note> {
        let Source::Tasks(tasks) = &self.source else {
            return None;
        };
        let (names, cpu) = tasks.unsampled();
        let percent = (100.0 * cpu / 1e9 / self.cpu_s()).min(100.0);
        if !self.detail.unsampled || names.is_empty() || percent.is_nan() || percent < 1.0 {
            return None;
        }

        let message = format!(
            "The profile lacks {}, with {percent:.0}% of the CPU time. The kernel does not sample \
             a program that gains privileges, as a set-uid one does.",
            crate::error::list_some(names.iter(), 3)
        );
        let fix = "As root, use -a, or attach with -p once it runs.";
        Some(Note::new(NoteCode::UnsampledProcesses, message).with_fix(fix))
    }

    /// What has been used since the start. A scope can come several times, once for each CPU.
    pub fn by_scope(
        &mut self,
        target: &Target,
        clock: &dyn Clock,
        machine: &Machine,
        breakdown: Breakdown,
    ) -> Vec<(Scope, Usage)> {
        if breakdown == Breakdown::None && !matches!(target.subject, Subject::Cgroups { .. }) {
            return vec![(Scope::all(), self.total(target, clock))];
        }

        let elapsed = target.elapsed(clock);
        let parts = match &mut self.source {
            Source::Tasks(tasks) => tasks.by_thread(target, elapsed),
            Source::System(system) => system.by_owner(&target.subject, elapsed),
        };

        let mut scopes = Vec::new();
        for (owner, resources) in parts {
            let scope = match owner {
                Owner::Cpu(cpu) => breakdown.scope_of(machine, cpu),
                Owner::Cgroup { index, name } => Scope::cgroup(index, &name, CpuGroup::All),
                Owner::Thread { tid, name } => Scope::thread(tid, &name),
            };
            scopes.push((scope, Usage::new(resources, elapsed)));
        }
        scopes
    }

    /// The CPU time that the whole target has used since the start, in seconds.
    pub fn cpu_s_so_far(&mut self, target: &Target, clock: &dyn Clock) -> f64 {
        let usage = self.total(target, clock);
        let parts = [tool_event::USER_TIME, tool_event::SYSTEM_TIME];
        parts
            .iter()
            .filter_map(|&part| usage.get(part))
            .sum::<f64>()
            / 1e9
    }

    /// What the whole target has used since the start.
    fn total(&mut self, target: &Target, clock: &dyn Clock) -> Usage {
        let elapsed = target.elapsed(clock);
        let resources = match &mut self.source {
            Source::Tasks(tasks) => tasks.total(target, elapsed),
            Source::System(system) => system.total(&target.subject, elapsed),
        };
        Usage::new(resources, elapsed)
    }

    fn seconds(&self, config: u64) -> Option<f64> {
        Some(self.observed.get(config)? / 1e9)
    }

    fn cpu_s(&self) -> f64 {
        let parts = [tool_event::USER_TIME, tool_event::SYSTEM_TIME];
        parts
            .into_iter()
            .filter_map(|part| self.seconds(part))
            .sum()
    }
}
