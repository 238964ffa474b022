//! Running processes and threads, as `-p` and `-t` name them.

use super::procfs;
use crate::{Error, Result};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::{os::fd::OwnedFd, time::Duration};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
}

impl Thread {
    pub(super) fn current() -> Self {
        Self {
            pid: std::process::id(),
            tid: rustix::thread::gettid().as_raw_pid() as u32,
        }
    }

    /// The CPU time that it has used since it began.
    pub fn cpu_time(&self) -> Duration {
        let stat = procfs::Stat::of_thread(*self);
        Duration::from_nanos(stat.map_or(0.0, |stat| stat.own.user + stat.own.system) as u64)
    }

    /// None once it has exited.
    pub fn name(&self) -> Option<String> {
        procfs::Stat::of_thread(*self)
            .filter(|stat| !stat.has_exited())
            .map(|stat| stat.comm)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Task {
    pub pid: u32,
    /// None for the whole process.
    pub tid: Option<u32>,
}

impl Task {
    /// The id of any of its threads will do.
    pub fn process(id: u32) -> Result<Self> {
        let task = process_of(id).map(|pid| Self { pid, tid: None });
        task.filter(Self::is_alive)
            .ok_or_else(|| Error::usage(format!("no such process: {id}")))
    }

    pub fn thread(tid: u32) -> Result<Self> {
        let task = process_of(tid).map(|pid| Self {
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

    pub fn threads(&self) -> Vec<Thread> {
        self.tid.map_or_else(
            || procfs::threads(self.pid),
            |tid| vec![Thread { pid: self.pid, tid }],
        )
    }

    pub fn is_alive(&self) -> bool {
        let is_alive = |thread: Thread| thread.name().is_some();
        is_alive(Thread {
            pid: self.pid,
            tid: self.tid.unwrap_or(self.pid),
        }) || self.threads().into_iter().any(is_alive)
    }

    /// Readable once it has exited. None for a thread, or where the kernel or a sandbox refuses.
    pub fn exit_notice(&self) -> Option<OwnedFd> {
        let pid = Pid::from_raw(self.pid.try_into().ok()?).filter(|_| self.tid.is_none())?;
        pidfd_open(pid, PidfdFlags::empty()).ok()
    }
}

fn process_of(tid: u32) -> Option<u32> {
    procfs::value(&procfs::read(&format!("/proc/{tid}/status"))?, "Tgid:").map(|pid| pid as u32)
}
