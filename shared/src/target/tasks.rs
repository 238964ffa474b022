//! Running processes and threads, as `-p` and `-t` name them.

use super::{Subject, Target, procfs, resource_usage::ResourceUsage};
use crate::{Error, Result};
use rustc_hash::FxHashSet;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::{io::ErrorKind, os::fd::OwnedFd, time::Duration};

/// A task that is further below the subject than this is not recognised by its ancestors.
const MOST_GENERATIONS: usize = 32;

/// One thread of one process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Thread {
    /// The id of its process.
    pub pid: u32,
    /// Its own id.
    pub tid: u32,
}

impl Thread {
    /// The calling thread.
    pub(crate) fn current() -> Self {
        Self {
            pid: std::process::id(),
            tid: rustix::thread::gettid().as_raw_pid() as u32,
        }
    }

    /// The CPU time that it has used since it began.
    pub fn cpu_time(&self) -> Duration {
        let stat = procfs::thread_stat(*self);
        Duration::from_nanos(stat.map_or(0.0, |stat| ResourceUsage::own(&stat).cpu()) as u64)
    }

    /// Its name, unless it has exited.
    pub fn name(&self) -> Option<String> {
        procfs::thread_stat(*self)
            .filter(|stat| !procfs::has_exited(stat))
            .map(|stat| stat.comm)
    }
}

/// A running process, or one of its threads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Task {
    /// The id of the process.
    pub pid: u32,
    /// The id of the thread, unless the whole process is meant.
    pub tid: Option<u32>,
}

impl Task {
    /// Finds a living process by the id of any of its threads.
    pub fn process(id: u32) -> Result<Self> {
        let task = procfs::process_of(id).map(|pid| Self { pid, tid: None });
        task.filter(Self::is_alive)
            .ok_or_else(|| Error::usage(format!("no such process: {id}")))
    }

    /// Finds a living thread.
    pub fn thread(tid: u32) -> Result<Self> {
        let task = procfs::process_of(tid).map(|pid| Self {
            pid,
            tid: Some(tid),
        });
        task.filter(Self::is_alive)
            .ok_or_else(|| Error::usage(format!("no such thread: {tid}")))
    }

    /// Leaves out what would be counted twice.
    pub fn distinct(mut tasks: Vec<Self>) -> Vec<Self> {
        tasks.sort_unstable();
        tasks.dedup_by(|later, earlier| {
            later == earlier || (later.pid == earlier.pid && earlier.tid.is_none())
        });
        tasks
    }

    /// The threads that it has now.
    pub fn threads(&self) -> Vec<Thread> {
        self.tid.map_or_else(
            || procfs::threads(self.pid),
            |tid| vec![Thread { pid: self.pid, tid }],
        )
    }

    /// Whether any of its threads has not exited.
    pub fn is_alive(&self) -> bool {
        let is_alive = |thread: Thread| thread.name().is_some();
        is_alive(Thread {
            pid: self.pid,
            tid: self.tid.unwrap_or(self.pid),
        }) || self.threads().into_iter().any(is_alive)
    }

    /// A descriptor that is readable once the process has exited. A thread has none, and the kernel
    /// or a sandbox may refuse it.
    pub fn exit_notice(&self) -> Option<OwnedFd> {
        if self.tid.is_some() {
            return None;
        }
        let pid = Pid::from_raw(self.pid.try_into().ok()?)?;
        pidfd_open(pid, PidfdFlags::empty()).ok()
    }
}

/// Processes with their threads, each after its parent.
pub(super) type Listing = Vec<(u32, Vec<Thread>)>;

impl Target {
    /// Whether the subject is processes, each with all its threads.
    pub fn is_whole_processes(&self) -> bool {
        self.subject.is_tasks() && self.tasks.iter().all(|task| task.tid.is_none())
    }

    /// The subject's processes with their threads, each after its parent: the command or the
    /// processes of `-p`, and all that descends from them.
    pub(crate) fn processes(&self) -> Listing {
        if let (Subject::Command { .. }, Some(child)) = (&self.subject, &self.child) {
            return child.processes();
        }
        if self.has_started {
            return self.list_processes();
        }
        let mut listing = self.listing.borrow_mut();
        listing.get_or_insert_with(|| self.list_processes()).clone()
    }

    /// Whether a thread belongs to the subject or descends from it. It is None once it has gone.
    pub(crate) fn has_task(&self, tid: u32) -> Option<bool> {
        let tool = std::process::id();
        let is_command = matches!(self.subject, Subject::Command { .. });

        let mut pid = procfs::process_of(tid)?;
        for _ in 0..MOST_GENERATIONS {
            if pid == tool {
                break;
            }
            if self.tasks.iter().any(|task| task.pid == pid)
                || self
                    .child
                    .as_ref()
                    .is_some_and(|it| is_command && it.pid() == pid)
            {
                return Some(true);
            }
            match procfs::parent(&procfs::process_stat(pid)?) {
                // The command's orphans become our children.
                Some(parent) if parent == tool => return Some(is_command),
                Some(parent) if parent > 0 => pid = parent,
                _ => break,
            }
        }
        Some(false)
    }

    fn list_processes(&self) -> Listing {
        // A list from pidof names parents and children alike. A child that was listed before its
        // parent is listed again after it.
        let mut processes = Listing::new();
        let mut listed = FxHashSet::default();
        for task in self.tasks.iter().filter(|task| task.tid.is_none()) {
            if listed.contains(&task.pid) {
                continue;
            }
            let tree: Vec<_> = procfs::descend(vec![task.pid]).collect();
            let members: FxHashSet<_> = tree.iter().map(|(pid, _)| *pid).collect();
            if !members.is_disjoint(&listed) {
                processes.retain(|(pid, _)| !members.contains(pid));
            }
            processes.extend(tree);
            listed.extend(members);
        }
        processes
    }

    /// The threads of `-t` that belong to none of these processes.
    pub(crate) fn lone_threads(&self, processes: &[(u32, Vec<Thread>)]) -> Vec<Thread> {
        let mut threads = Vec::new();
        for &Task { pid, tid } in &self.tasks {
            if let Some(tid) = tid
                && processes.iter().all(|(listed, _)| *listed != pid)
            {
                threads.push(Thread { pid, tid });
            }
        }
        threads
    }

    /// The threads of `-p` and `-t`, with those of the descendants that this user may observe. One
    /// descendant under sudo would otherwise have the kernel refuse the whole run.
    pub(super) fn attached_threads(&self) -> Vec<Thread> {
        let processes = self.processes();
        let mut threads = self.lone_threads(&processes);
        for (pid, own) in processes {
            let is_named = self.tasks.iter().any(|task| task.pid == pid);
            if is_named || !is_closed_to_us(pid) {
                threads.extend(own);
            }
        }
        threads
    }
}

fn is_closed_to_us(pid: u32) -> bool {
    procfs::program(pid).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}
