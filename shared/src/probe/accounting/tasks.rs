//! The accounts of a command or of running tasks.
//!
//! A process keeps the CPU time and the faults of its dead threads and children, so those totals are exact. The time
//! spent waiting for a CPU dies with each thread, so it is polled, and estimated for what no poll has seen.

use super::{
    Detail, Owner, ResourceUsage, at_least_zero, faults,
    processes::{Attached, sum_of},
    task_list::{self, Reading, TaskList},
    threads::{Depth, Threads},
};
use crate::target::{child::Child, sys, tasks::Task};
use std::time::Duration;

/// Polls come a sixteenth of the run so far apart, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A thread's own result lacks what it did after its last poll.
const LONGEST_PAUSE_BY_THREAD: Duration = Duration::from_millis(10);
/// However many threads there are, polling takes no more than this fraction of a CPU.
const CPU_FRACTION: u32 = 50;

#[derive(Default)]
pub struct TaskAccounting {
    /// None where only the CPU time is wanted.
    pub detail: Option<Detail>,
    /// When to poll next, from the start. None if nothing would be lost without it.
    pub due: Option<Duration>,
    /// The time of the latest result, which stands still once the run has ended.
    settled: Option<Duration>,
    /// Empty for a command.
    attached: Vec<Attached>,
    pub threads: Threads,
    /// The totals of the processes, at the start and now.
    before: ResourceUsage,
    latest: ResourceUsage,
    huge_faults_before: f64,
    last_look: Look,
    /// The number of runnable threads, summed over time.
    demand: f64,
    /// The time between two looks that found no thread runnable, less what was used in between.
    quiet: f64,
    pub is_paused: bool,
    pub most_threads: u32,
    process_list: TaskList,
    thread_list: TaskList,
}

#[derive(Default, Clone, Copy)]
struct Look {
    time: f64,
    runnable: usize,
    busy: f64,
}

impl TaskAccounting {
    pub fn new(tasks: &[Task]) -> Self {
        Self {
            attached: tasks.iter().copied().map(Attached::new).collect(),
            ..Self::default()
        }
    }

    pub fn open(&mut self, child: Option<&Child>) {
        if self.detail.is_some() || !self.attached.is_empty() {
            self.take_and_plan(child, Duration::ZERO, self.depth());
            self.threads.restart();
            (self.before, self.last_look.busy) = (self.latest, 0.0);
            self.huge_faults_before = self.huge_faults();
            // A held command is about to run.
            self.last_look.runnable += usize::from(self.attached.is_empty());
        }
    }

    pub fn poll(&mut self, child: Option<&Child>, elapsed: Duration) {
        self.take_and_plan(child, elapsed, Depth::State);
    }

    pub fn settle(&mut self, child: Option<&Child>, elapsed: Duration) {
        if self.settled.replace(elapsed) != Some(elapsed) {
            self.take(child, elapsed, self.depth());
        }
    }

    pub fn read_last_thread(&mut self, elapsed: Duration) {
        self.threads
            .update([], elapsed.as_nanos() as f64, self.depth());
        self.list_tasks();
    }

    /// What a result needs of each thread. The tool's user waits for it, unlike for a poll.
    fn depth(&self) -> Depth {
        match self.detail {
            Some(Detail { switches: true, .. }) => Depth::Switches,
            Some(Detail {
                by_thread: true, ..
            }) => Depth::State,
            _ => Depth::Times,
        }
    }

    fn huge_faults(&self) -> f64 {
        if self.detail.is_some_and(|detail| detail.faults) {
            faults::machine_wide().1
        } else {
            0.0
        }
    }

    fn take_and_plan(&mut self, child: Option<&Child>, elapsed: Duration, depth: Depth) {
        let ((), cost) = sys::with_cpu_cost(|| self.take(child, elapsed, depth));
        let longest = if self.detail.is_some_and(|it| it.by_thread) {
            LONGEST_PAUSE_BY_THREAD
        } else {
            LONGEST_PAUSE
        };
        self.due = Some(
            elapsed
                + (elapsed / 16)
                    .clamp(SHORTEST_PAUSE, longest)
                    .max(cost * CPU_FRACTION),
        );
    }

    fn take(&mut self, child: Option<&Child>, elapsed: Duration, depth: Depth) {
        let (mut threads, in_full) = (Vec::new(), self.detail.is_some());
        let total = match child.filter(|_| self.attached.is_empty()) {
            Some(child) => child.collected + sum_of(child.processes(), &mut threads),
            None => self
                .attached
                .iter_mut()
                .fold(ResourceUsage::default(), |sum, task| {
                    sum + task.read(&mut threads, in_full)
                }),
        };
        self.latest = total.at_least(self.latest);
        if !in_full {
            return;
        }
        // What a task that is not our child did after the last look is lost, so that time is not called blocked.
        let is_lost = threads.is_empty() && !self.attached.is_empty();
        let time = if is_lost {
            self.last_look.time
        } else {
            elapsed.as_nanos() as f64
        };
        let runnable = self.threads.update(threads, time, depth);
        if elapsed > Duration::ZERO {
            self.list_tasks();
        }
        let look = Look {
            time,
            runnable,
            busy: (self.latest - self.before).cpu() + self.threads.sum().runqueue,
        };
        let last = std::mem::replace(&mut self.last_look, look);
        self.demand += (time - last.time) * (runnable + last.runnable) as f64 / 2.0;
        if runnable + last.runnable == 0 {
            self.quiet += at_least_zero(time - last.time - (look.busy - last.busy));
        }
    }

    pub fn total(&self) -> ResourceUsage {
        let (exact, seen) = (self.latest - self.before, self.threads.sum());
        if self.detail.is_none() {
            return ResourceUsage {
                user: exact.user,
                system: exact.system,
                ..ResourceUsage::UNKNOWN
            };
        }
        // Threads that came and went between the looks waited as the states of the others suggest.
        let seen_cpu = if self.threads.have_waits() {
            seen.cpu()
        } else {
            0.0
        };
        let unseen = at_least_zero(1.0 - seen_cpu / exact.cpu().max(1.0));
        let runqueue = seen.runqueue + unseen * at_least_zero(self.demand - exact.cpu());
        ResourceUsage {
            runqueue,
            blocked: (self.last_look.time - exact.cpu() - runqueue).max(self.quiet),
            huge_faults: (self.huge_faults() - self.huge_faults_before).min(exact.faults),
            voluntary: exact.voluntary.max(seen.voluntary),
            involuntary: exact.involuntary.max(seen.involuntary),
            ..exact
        }
    }

    fn list_tasks(&mut self) {
        use crate::kernel::Switch;
        let switch = if self.is_paused {
            Switch::Off
        } else {
            Switch::On
        };
        let threads = self.threads.readings();
        self.most_threads = self.most_threads.max(threads.len() as u32);
        let processes = threads
            .chunk_by(|a, b| a.pid == b.pid)
            .map(|threads| Reading {
                tid: None,
                cpu: threads.iter().map(|thread| thread.cpu).sum(),
                cpu_wait: threads.iter().map(|thread| thread.cpu_wait).sum(),
                is_listed: true,
                ..threads[0]
            });
        self.process_list.update(processes, switch);
        self.thread_list.update(threads.into_iter(), switch);
    }

    pub fn records(&self) -> Vec<crate::record::Task> {
        let mut records = [self.process_list.records(), self.thread_list.records()].concat();
        task_list::sort(&mut records);
        records
    }

    pub fn by_thread(&self) -> Vec<(Owner, ResourceUsage)> {
        self.threads.each()
    }
}
