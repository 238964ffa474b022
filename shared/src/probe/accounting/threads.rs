//! The accounts of single threads, which leave /proc when the thread does.

use super::{Owner, ResourceUsage, at_least_zero, task_list::Reading};
use crate::target::{
    Thread,
    procfs::{self, Stat},
};
use std::collections::BTreeMap;

/// How many dead threads keep an entry of their own.
const DEAD_LIMIT: usize = 65_536;

/// How much is read of each thread. Each step takes one more file.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Depth {
    /// How long it has run and waited to.
    #[default]
    Times,
    /// Also its name, its ticks, and whether it is runnable.
    State,
    Switches,
}

#[derive(Default)]
pub struct Threads {
    live: BTreeMap<Thread, Entry>,
    dead: Vec<(Owner, ResourceUsage)>,
    all_dead: ResourceUsage,
    have_waits: bool,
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
    /// At the last look. While its `schedstat` stays the same, a sleeper has not run.
    schedstat: Option<Schedstat>,
    depth: Depth,
    is_runnable: bool,
    has_exited: bool,
}

/// How long a thread has run and waited to, and how often it has got a CPU.
type Schedstat = [f64; 3];

impl Entry {
    fn owner(&self, thread: Thread) -> Owner {
        Owner::Thread {
            tid: thread.tid,
            name: self.comm.clone(),
        }
    }

    fn spent(&self) -> ResourceUsage {
        let spent = self.latest - self.before;
        let blocked =
            at_least_zero(self.last_seen - self.first_seen - spent.cpu() - spent.runqueue);
        ResourceUsage { blocked, ..spent }
    }

    /// None if it has gone.
    fn update(&mut self, thread: Thread, depth: Depth) -> Option<()> {
        let schedstat = schedstat(thread);
        if schedstat.is_none() && self.schedstat.is_some() {
            return None;
        }
        if schedstat.is_some()
            && schedstat == self.schedstat
            && !self.is_runnable
            && depth <= self.depth
        {
            return Some(());
        }
        (self.schedstat, self.depth) = (schedstat, depth);
        if let (Depth::Times, Some([ran, runqueue, _])) = (depth, schedstat) {
            self.latest = ResourceUsage {
                runqueue,
                ..self.latest.with_cpu(ran)
            };
            return Some(());
        }
        let (stat, mut usage) = read(thread, schedstat)?;
        if let Some(status) = (depth == Depth::Switches)
            .then(|| procfs::thread_file(thread, "status"))
            .flatten()
        {
            usage.voluntary = procfs::value(&status, "voluntary_ctxt_switches:").unwrap_or(0.0);
            usage.involuntary =
                procfs::value(&status, "nonvoluntary_ctxt_switches:").unwrap_or(0.0);
        }
        (self.is_runnable, self.has_exited) = (stat.is_runnable(), stat.has_exited());
        (self.latest, self.comm) = (usage.at_least(self.latest), stat.comm);
        Some(())
    }
}

impl Threads {
    /// Reads these threads and those that are known already. Gives how many of them run or want to.
    pub fn update(
        &mut self,
        threads: impl IntoIterator<Item = Thread>,
        now: f64,
        depth: Depth,
    ) -> usize {
        for thread in threads {
            self.live.entry(thread).or_insert_with(|| Entry {
                first_seen: now,
                ..Entry::default()
            });
        }
        self.live.retain(|&thread, entry| {
            let is_there = entry.update(thread, depth).is_some();
            self.have_waits |= entry.schedstat.is_some();
            if is_there && !entry.has_exited {
                entry.last_seen = now;
            }
            if !is_there {
                self.all_dead = self.all_dead + entry.spent();
                if !entry.comm.is_empty() && self.dead.len() < DEAD_LIMIT {
                    // The polls do not read the switches.
                    let spent = ResourceUsage {
                        voluntary: f64::NAN,
                        involuntary: f64::NAN,
                        ..entry.spent()
                    };
                    self.dead.push((entry.owner(thread), spent));
                }
            }
            is_there
        });
        self.live.values().filter(|entry| entry.is_runnable).count()
    }

    /// Whether the kernel keeps the time that threads wait for a CPU.
    pub fn have_waits(&self) -> bool {
        self.have_waits
    }

    /// Counts from the last `update` on.
    pub fn restart(&mut self) {
        self.live
            .values_mut()
            .for_each(|entry| entry.before = entry.latest);
    }

    pub fn forget_wait(&mut self, ns: f64) {
        self.live
            .values_mut()
            .for_each(|entry| entry.before.runqueue += ns);
    }

    pub fn sum(&self) -> ResourceUsage {
        self.live
            .values()
            .fold(self.all_dead, |sum, entry| sum + entry.spent())
    }

    /// The running totals of the living threads, ordered by process.
    pub fn readings(&self) -> Vec<Reading<'_>> {
        let mut readings = Vec::new();
        for (thread, entry) in &self.live {
            let spent = entry.spent();
            readings.push(Reading {
                pid: thread.pid,
                tid: Some(thread.tid),
                comm: &entry.comm,
                cpu: spent.cpu(),
                cpu_wait: spent.runqueue,
                lifetime: spent.cpu() + spent.runqueue + spent.blocked,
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

    pub fn each(&self) -> Vec<(Owner, ResourceUsage)> {
        let live = self
            .live
            .iter()
            .map(|(&thread, entry)| (entry.owner(thread), entry.spent()));
        self.dead.iter().cloned().chain(live).collect()
    }
}

/// All but the switches.
pub fn read(thread: Thread, schedstat: Option<Schedstat>) -> Option<(Stat, ResourceUsage)> {
    let stat = Stat::of_thread(thread)?;
    let ticks = ResourceUsage::from(&stat.own);
    Some((
        stat,
        schedstat.map_or(ticks, |[ran, runqueue, _]| ResourceUsage {
            runqueue,
            ..ticks.with_cpu(ran)
        }),
    ))
}

/// A kernel that keeps no such accounts gives zeroes, or no file.
pub fn schedstat(thread: Thread) -> Option<Schedstat> {
    let text = procfs::thread_file(thread, "schedstat")?;
    let mut numbers = text
        .split_ascii_whitespace()
        .map_while(|word| word.parse().ok());
    Some([
        numbers.next().filter(|&ran| ran > 0.0)?,
        numbers.next()?,
        numbers.next()?,
    ])
}
