//! The accounts of whole processes, which keep those of their dead threads and collected children.
//!
//! The total is the sum over the living, each with the children that it has waited for. A process
//! that is gone is in that sum only if its parent waited. Where the parent ignores SIGCHLD, or is
//! no part of the target, the last look at the process is all that is left, and it is kept here.

use super::{ResourceUsage, at_least_zero, task_list::Reading};
use crate::{
    kernel::Switch,
    target::{
        Thread,
        procfs::{self, Stat},
        sys,
    },
};
use rustix::process::geteuid;
use std::{
    collections::{BTreeMap, BTreeSet},
    io::ErrorKind,
    mem,
    os::unix::fs::MetadataExt,
};

/// How many names of unsampled processes are kept.
const MOST_NAMES: usize = 100;

/// All processes that a look has found. Times are in nanoseconds.
#[derive(Default)]
pub struct Processes {
    living: BTreeMap<u32, Process>,
    last_look: f64,
    /// What the dead that are in no parent's account have used.
    uncollected: ResourceUsage,
    /// The part of that CPU time which no look saw.
    extrapolated: f64,
    /// What the looks saw the dead use themselves.
    seen_of_dead: ResourceUsage,
    unsampled_names: BTreeSet<String>,
    unsampled_cpu: f64,
}

#[derive(Default, Clone)]
struct Process {
    comm: String,
    parent: Option<u32>,
    /// Its start time, which tells it from a later process with the same id.
    birth: u64,
    own: ResourceUsage,
    /// What the children that it has waited for used, with theirs.
    children: ResourceUsage,
    /// What it had used itself before the run, and its CPU time when a look first found it.
    before: ResourceUsage,
    first_cpu: f64,
    cpu_wait: f64,
    lifetime: f64,
    is_runnable: bool,
    ignores_children: bool,
    /// It was there before the run, so the perf events were opened on it.
    is_preexisting: bool,
    /// It or an ancestor has lost its perf events.
    is_unsampled: bool,
}

impl Processes {
    /// Adds the known processes that still live but have left the tree, with their descendants.
    pub fn add_orphans(&self, listing: &mut Vec<(u32, Vec<Thread>)>) {
        let mut listed: BTreeSet<_> = listing.iter().map(|(pid, _)| *pid).collect();
        for (&pid, process) in &self.living {
            if !listed.contains(&pid)
                && procfs::process_stat(pid).is_some_and(|stat| stat.starttime == process.birth)
            {
                listing.extend(procfs::descend(vec![pid]).filter(|(pid, _)| listed.insert(*pid)));
            }
        }
    }

    /// Reads these processes. Parents come first, so that a child which is collected meanwhile is
    /// missed this once, and never counted twice. `running_share` is the part of its runnable time
    /// for which a thread has a CPU.
    pub fn update(
        &mut self,
        pids: impl Iterator<Item = u32>,
        now: f64,
        running_share: f64,
        observing: Switch,
    ) {
        let interval = now - mem::replace(&mut self.last_look, now);
        let earlier = mem::take(&mut self.living);

        for pid in pids {
            let Some(stat) = procfs::process_stat(pid) else {
                continue;
            };
            let known = earlier
                .get(&pid)
                .filter(|known| known.birth == stat.starttime);
            let mut process = Process::read(pid, stat, known, interval);

            let parent = process.parent.and_then(|parent| self.living.get(&parent));
            let has_unsampled_parent = parent.is_some_and(|parent| parent.is_unsampled);
            if known.is_none() && has_unsampled_parent {
                process.is_unsampled = true;
            }
            if process.is_unsampled && observing == Switch::On {
                self.add_unsampled(&process, known);
            }
            self.living.insert(pid, process);
        }

        for (pid, process) in &earlier {
            if self
                .living
                .get(pid)
                .is_none_or(|now| now.birth != process.birth)
            {
                self.seen_of_dead = self.seen_of_dead + (process.own - process.before);
                if !self.was_collected(process, &earlier) {
                    self.keep_uncollected(process, interval * running_share);
                }
            }
        }
    }

    /// Whether a process that is gone is in the account of an ancestor, or of the tool.
    fn was_collected<'a>(
        &self,
        mut process: &'a Process,
        earlier: &'a BTreeMap<u32, Process>,
    ) -> bool {
        let faults = process.own.faults + process.children.faults;
        for _ in 0..earlier.len() {
            let Some(pid) = process.parent else { break };
            let Some(parent) = earlier.get(&pid) else {
                return pid == std::process::id();
            };
            if parent.ignores_children {
                return false;
            }

            // /proc does not show SA_NOCLDWAIT, but the faults of collected children are exact.
            // They are read afresh, since the child may have gone after its parent was read.
            if self.living.contains_key(&pid) {
                return procfs::process_stat(pid).is_none_or(|stat| {
                    ResourceUsage::of_children(&stat).faults - parent.children.faults >= faults
                });
            }
            process = parent;
        }
        false
    }

    /// Keeps the last totals of a process, with an estimate of what no look saw.
    ///
    /// Each look that finds such a process running stands for a whole interval of running. That
    /// covers its end, and also its like which lived and died between two looks.
    fn keep_uncollected(&mut self, process: &Process, cpu_in_interval: f64) {
        let mut own = process.own;
        if process.is_runnable && !process.is_preexisting {
            let unseen = at_least_zero(cpu_in_interval - process.first_cpu);
            own.faults *= 1.0 + unseen / own.cpu().max(1e5);
            own = own.with_cpu(own.cpu() + unseen);
            self.extrapolated += unseen;
        }
        self.uncollected = self.uncollected + own + process.children;
    }

    fn add_unsampled(&mut self, process: &Process, earlier: Option<&Process>) {
        let counted = earlier.filter(|earlier| earlier.is_unsampled);
        self.unsampled_cpu += process.own.cpu() - counted.map_or(0.0, |earlier| earlier.own.cpu());
        if self.unsampled_names.len() < MOST_NAMES {
            self.unsampled_names.insert(process.comm.clone());
        }
    }

    /// Counts from the last `update` on.
    pub fn restart(&mut self) {
        self.unsampled_names.clear();
        self.unsampled_cpu = 0.0;
        for process in self.living.values_mut() {
            process.before = process.own;
            process.is_preexisting = true;
            process.is_unsampled = false;
        }
    }

    /// Adds the threads' latest waits for a CPU, and takes the time stopped off each life.
    pub fn add_waits(&mut self, waits: &BTreeMap<u32, f64>, stopped: f64) {
        for (pid, process) in &mut self.living {
            process.cpu_wait += waits.get(pid).unwrap_or(&0.0);
            process.lifetime = at_least_zero(process.lifetime - stopped);
        }
    }

    /// What all have used in their lives, but for those that the tool has collected.
    pub fn total(&self) -> ResourceUsage {
        let living = self.living.values();
        living.fold(self.uncollected, |sum, process| {
            sum + process.own + process.children
        })
    }

    /// What the looks have seen each process use itself since the start.
    pub fn seen(&self) -> ResourceUsage {
        let living = self.living.values();
        living.fold(self.seen_of_dead, |sum, process| {
            sum + (process.own - process.before)
        })
    }

    /// The CPU time in the total that is an estimate.
    pub fn extrapolated(&self) -> f64 {
        self.extrapolated
    }

    /// The names of the processes that have lost their perf events, and their observed CPU time.
    pub fn unsampled(&self) -> (&BTreeSet<String>, f64) {
        (&self.unsampled_names, self.unsampled_cpu)
    }

    /// The running totals of the living processes.
    pub fn readings(&self) -> impl Iterator<Item = Reading<'_>> {
        self.living.iter().map(|(&pid, process)| Reading {
            pid,
            tid: None,
            comm: &process.comm,
            cpu: (process.own - process.before).cpu(),
            cpu_wait: process.cpu_wait,
            lifetime: process.lifetime,
            is_listed: true,
        })
    }
}

impl Process {
    /// Makes the entry of a process from its `stat` file, and from its entry an interval ago.
    fn read(pid: u32, stat: Stat, earlier: Option<&Self>, interval: f64) -> Self {
        let ticks = ResourceUsage::own(&stat);
        let own = sys::cpu_time(pid).map_or(ticks, |cpu| ticks.with_cpu(cpu));
        let mut process = earlier.cloned().unwrap_or_default();

        if earlier.is_none() {
            process.birth = stat.starttime;
            process.first_cpu = own.cpu();
            process.lifetime = own.cpu().max(interval / 2.0).min(interval);
        } else if !procfs::has_exited(&stat) || stat.num_threads > 1 {
            process.lifetime += interval;
        } else {
            process.lifetime += at_least_zero(own.cpu() - process.own.cpu()).min(interval);
        }

        // A new name is the sign of an exec.
        if interval > 0.0 && process.comm != stat.comm {
            process.is_unsampled |= has_gained_privileges(pid);
        }

        process.own = own.at_least(process.own);
        process.children = ResourceUsage::of_children(&stat);
        process.parent = procfs::parent(&stat);
        process.is_runnable = stat.state == 'R';
        process.ignores_children = stat.sigignore & (1 << (libc::SIGCHLD - 1)) != 0;
        process.comm = stat.comm;
        process
    }
}

/// Whether a process runs a program that changed its user, group or capabilities. The kernel takes
/// all perf events off a process that does so.
fn has_gained_privileges(pid: u32) -> bool {
    match procfs::program(pid) {
        Ok(file) if file.mode() & (libc::S_ISUID | libc::S_ISGID) != 0 => {
            procfs::status(pid).is_some_and(|ids| ids.ruid != ids.suid || ids.rgid != ids.sgid)
        }
        Err(error) if error.kind() == ErrorKind::PermissionDenied && !geteuid().is_root() => {
            procfs::status(pid).is_some_and(|ids| {
                ids.suid != geteuid().as_raw() || ids.rgid != ids.sgid || ids.capprm != 0
            })
        }
        _ => false,
    }
}
