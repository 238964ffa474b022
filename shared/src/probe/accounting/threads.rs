//! The accounts of single threads, which leave /proc when the thread does.

use super::{Owner, ResourceUsage, at_least_zero, task_list::Reading};
use crate::target::{
    Thread,
    procfs::{self, Schedstat, Stat},
};
use rustix::{
    process::Pid,
    thread::{CpuSet, sched_getaffinity},
};
use std::{collections::BTreeMap, mem, sync::LazyLock};

/// How many dead threads keep a scope of their own.
const DEAD_LIMIT: usize = 65_536;

/// How much is read of each thread. Each step takes one more file.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Depth {
    /// How long it has run and waited to.
    #[default]
    Times,
    /// Also its name, its ticks and its state.
    State,
    /// Also its context switches.
    Switches,
}

/// What the threads did between two looks.
#[derive(Default)]
pub struct Activity {
    /// How many of them run or want to at the later look, if it read their states.
    pub runnable: Option<usize>,
    /// The number of CPUs that they may use, once one of them has run.
    pub cpus: Option<usize>,
    /// Whether all of them were stopped by a signal, at either look.
    pub was_stopped: bool,
    /// The longest time for which one of them ran or waited to.
    pub longest_busy: f64,
    /// The waits for a CPU, by process.
    pub waits: BTreeMap<u32, f64>,
}

/// All threads that a look has found. Times are in nanoseconds.
#[derive(Default)]
pub struct Threads {
    living: BTreeMap<Thread, Entry>,
    dead: Vec<(Owner, ResourceUsage)>,
    all_dead: ResourceUsage,
    are_stopped: bool,
    /// The most threads that ran between two looks, and the number of CPUs that those may use.
    widest: (usize, u32),
    /// How often they got a CPU between looks, and the CPU time of those stretches.
    pub switches: (u64, f64),
}

#[derive(Default)]
struct Entry {
    comm: String,
    /// What it had used before the run.
    before: ResourceUsage,
    latest: ResourceUsage,
    /// Times in the run. It is not known how long before the first a thread was born.
    first_seen: f64,
    last_seen: f64,
    /// While these stay the same, a sleeper has not run, and its other files need no reading.
    schedstat: Option<Schedstat>,
    depth: Depth,
    /// The letter of its state in /proc.
    state: char,
}

impl Entry {
    fn owner(&self, thread: Thread) -> Owner {
        Owner::Thread {
            tid: thread.tid,
            name: self.comm.clone(),
        }
    }

    fn used(&self) -> ResourceUsage {
        let used = self.latest - self.before;
        let blocked = at_least_zero(self.last_seen - self.first_seen - used.cpu() - used.runqueue);
        ResourceUsage { blocked, ..used }
    }

    /// How often it has got a CPU.
    fn switches(&self) -> u64 {
        self.schedstat.as_ref().map_or(0, |totals| totals.pcount)
    }

    fn has_exited(&self) -> bool {
        matches!(self.state, 'Z' | 'X')
    }

    /// Reads the thread again, and tells whether it is still there.
    fn update(&mut self, thread: Thread, depth: Depth) -> bool {
        let schedstat = procfs::schedstat(thread);
        match (&self.schedstat, &schedstat) {
            (Some(_), None) => return false,
            (Some(earlier), Some(now))
                if earlier.sum_exec_runtime == now.sum_exec_runtime
                    && earlier.pcount == now.pcount
                    && self.state != 'R'
                    && depth <= self.depth =>
            {
                return true;
            }
            _ => {}
        }
        self.schedstat = schedstat;
        self.depth = depth;

        if let (Depth::Times, Some(schedstat)) = (depth, &self.schedstat) {
            self.latest = with_schedstat(self.latest, schedstat);
            return true;
        }
        let Some(stat) = procfs::thread_stat(thread) else {
            return false;
        };
        let mut usage = usage_of(&stat, self.schedstat.as_ref());
        if depth == Depth::Switches
            && let Some(status) = procfs::thread_status(thread)
        {
            usage.voluntary = status.voluntary_ctxt_switches.unwrap_or(0) as f64;
            usage.involuntary = status.nonvoluntary_ctxt_switches.unwrap_or(0) as f64;
        }

        self.latest = usage.at_least(self.latest);
        self.state = stat.state;
        self.comm = stat.comm;
        true
    }
}

impl Threads {
    /// Reads these threads, and those that are known already.
    pub fn update(
        &mut self,
        threads: impl IntoIterator<Item = Thread>,
        now: f64,
        depth: Depth,
    ) -> Activity {
        for thread in threads {
            self.living.entry(thread).or_insert_with(|| Entry {
                first_seen: now,
                ..Entry::default()
            });
        }

        let mut activity = Activity::default();
        let mut ran = Vec::new();
        let mut gone = Vec::new();
        let mut has_raced = false;
        let mut longest_booked: f64 = 0.0;
        for (&thread, entry) in &mut self.living {
            let earlier = entry.used();
            let earlier_switches = entry.switches();
            let was_runnable = entry.state == 'R';
            let is_there = entry.update(thread, depth);
            has_raced |= entry.first_seen == now && !is_there;
            if !is_there {
                gone.push(thread);
                continue;
            }
            if !entry.has_exited() {
                entry.last_seen = now;
            }

            let change = entry.used() - earlier;
            if change.cpu() > 0.0 && now > 0.0 {
                ran.push(thread);
                self.switches.0 += entry.switches().saturating_sub(earlier_switches);
                self.switches.1 += change.cpu();

                // A wait is booked when it ends, so it may have begun before the last look.
                let sure_wait = if was_runnable { 0.0 } else { change.runqueue };
                activity.longest_busy = activity.longest_busy.max(change.cpu() + sure_wait);
                longest_booked = longest_booked.max(change.cpu() + change.runqueue);
                *activity.waits.entry(thread.pid).or_default() += change.runqueue;
            }
        }

        // For a lone thread, what one stretch gets too much the one before got too little.
        if ran.len() == 1 {
            activity.longest_busy = longest_booked;
        }
        for thread in gone {
            self.remove(thread);
        }
        if !ran.is_empty() && ran.len() >= self.widest.0 {
            self.widest = (ran.len(), cpus_allowed(&ran));
        }

        activity.cpus = Some(self.widest.1 as usize).filter(|&cpus| cpus > 0);
        activity.was_stopped = self.are_stopped;
        if depth >= Depth::State {
            let alive = self.living.values().filter(|entry| !entry.has_exited());
            let states: Vec<_> = alive.map(|entry| entry.state).collect();
            let runnable = states.iter().filter(|&&state| state == 'R').count();
            // A thread that this very look has listed and lost was running meanwhile.
            activity.runnable = Some(runnable.max(has_raced.into()));
            self.are_stopped = !states.is_empty() && states.iter().all(|&state| state == 'T');
            activity.was_stopped |= self.are_stopped;
        }
        activity
    }

    /// Whether one of these threads is new, or has run, since the last `update`.
    pub fn have_moved(&self, threads: impl IntoIterator<Item = Thread>) -> bool {
        let turns = |schedstat: &Schedstat| (schedstat.pcount, schedstat.sum_exec_runtime);
        threads.into_iter().any(|thread| {
            self.living.get(&thread).is_none_or(|entry| {
                entry.schedstat.as_ref().map(turns) != procfs::schedstat(thread).as_ref().map(turns)
            })
        })
    }

    fn remove(&mut self, thread: Thread) {
        let Some(entry) = self.living.remove(&thread) else {
            return;
        };
        self.all_dead = self.all_dead + entry.used();

        if !entry.comm.is_empty() && self.dead.len() < DEAD_LIMIT {
            // The polls do not read the switches.
            let used = ResourceUsage {
                voluntary: f64::NAN,
                involuntary: f64::NAN,
                ..entry.used()
            };
            self.dead.push((entry.owner(thread), used));
        }
    }

    /// Counts from the last `update` on.
    pub fn restart(&mut self) {
        for entry in self.living.values_mut() {
            entry.before = entry.latest;
        }
    }

    /// Takes a time off each living thread's wait for a CPU.
    pub fn forget_wait(&mut self, wait: f64) {
        for entry in self.living.values_mut() {
            entry.before.runqueue += wait;
        }
    }

    /// Takes a time for which all were stopped off each living thread's life.
    pub fn forget_stop(&mut self, stopped: f64) {
        for entry in self.living.values_mut() {
            entry.first_seen = (entry.first_seen + stopped).min(entry.last_seen);
        }
    }

    /// The number of CPUs that the threads were allowed when most of them ran.
    pub fn cpus_allowed(&self) -> Option<u32> {
        let (_, cpus) = self.widest;
        if cpus > 0 {
            return Some(cpus);
        }
        let idle: Vec<_> = self.living.keys().copied().take(1).collect();
        Some(cpus_allowed(&idle)).filter(|&cpus| cpus > 0)
    }

    /// What the living and the dead have used together.
    pub fn sum(&self) -> ResourceUsage {
        let living = self.living.values();
        living.fold(self.all_dead, |sum, entry| sum + entry.used())
    }

    /// The running totals of the living threads.
    pub fn readings(&self) -> Vec<Reading<'_>> {
        let mut readings = Vec::new();
        for (thread, entry) in &self.living {
            let used = entry.used();
            readings.push(Reading {
                pid: thread.pid,
                tid: Some(thread.tid),
                comm: &entry.comm,
                cpu: used.cpu(),
                cpu_wait: used.runqueue,
                lifetime: used.cpu() + used.runqueue + used.blocked,
                is_listed: false,
            });
        }

        for process in readings.chunk_by_mut(|a, b| a.pid == b.pid) {
            let has_several = process.len() > 1;
            for thread in process {
                thread.is_listed = has_several;
            }
        }
        readings
    }

    /// What each thread has used, dead or alive.
    pub fn each(&self) -> Vec<(Owner, ResourceUsage)> {
        let mut all = self.dead.clone();
        for (&thread, entry) in &self.living {
            all.push((entry.owner(thread), entry.used()));
        }
        all
    }
}

/// What a thread has used in its life, but for the context switches.
pub fn usage(thread: Thread) -> Option<ResourceUsage> {
    let schedstat = procfs::schedstat(thread);
    Some(usage_of(&procfs::thread_stat(thread)?, schedstat.as_ref()))
}

/// Whether the kernel keeps the time that threads wait for a CPU.
pub fn kernel_keeps_waits() -> bool {
    static KEEPS: LazyLock<bool> = LazyLock::new(|| procfs::schedstat(Thread::current()).is_some());
    *KEEPS
}

fn usage_of(stat: &Stat, schedstat: Option<&Schedstat>) -> ResourceUsage {
    let ticks = ResourceUsage::own(stat);
    schedstat.map_or(ticks, |schedstat| with_schedstat(ticks, schedstat))
}

fn with_schedstat(usage: ResourceUsage, schedstat: &Schedstat) -> ResourceUsage {
    ResourceUsage {
        runqueue: schedstat.run_delay as f64,
        ..usage.with_cpu(schedstat.sum_exec_runtime as f64)
    }
}

/// The number of CPUs that at least one of these threads may use.
fn cpus_allowed(threads: &[Thread]) -> u32 {
    let mut union = CpuSet::new();
    let mut previous = CpuSet::new();
    for thread in threads {
        let Ok(own) = sched_getaffinity(Pid::from_raw(thread.tid as i32)) else {
            continue;
        };
        if mem::replace(&mut previous, own) != own {
            for cpu in (0..CpuSet::MAX_CPU).filter(|&cpu| own.is_set(cpu)) {
                union.set(cpu);
            }
        }
    }
    union.count()
}
