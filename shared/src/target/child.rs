//! The command and its descendants, from the fork until they are collected.

use super::{
    Thread, procfs,
    resource_usage::ResourceUsage,
    signals::Request,
    suspended_child::{self, CommandSpec, SuspendedChild},
    sys,
};
use crate::{Error, Result};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};
use std::{
    fs, iter,
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    thread,
    time::{Duration, Instant},
};

/// How long the command has to obey each signal.
const GRACE: Duration = Duration::from_secs(1);

/// It stays on the thread that made it, and collects all of that thread's children.
pub struct Child {
    pid: Pid,
    suspended: Option<SuspendedChild>,
    /// Our children that are not of this command, such as a daemon from an earlier repeat.
    earlier_children: Vec<u32>,
    /// As a shell gives it, once the command is collected.
    pub status: Option<i32>,
    /// What those that we have collected used.
    pub collected: ResourceUsage,
}

impl Child {
    pub fn spawn_suspended(launch: CommandSpec) -> Result<Self> {
        // Orphans come to us, not to init, so that they can be counted and ended.
        let _ = process::set_child_subreaper(Some(process::getpid()));
        let earlier_children = our_children();
        let held = launch
            .spawn_suspended()
            .map_err(|error| Error::unmeasurable(format!("cannot start the command: {error}")))?;
        Ok(Self {
            pid: held.pid,
            suspended: Some(held),
            earlier_children,
            status: None,
            collected: ResourceUsage::default(),
        })
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid() as u32
    }

    /// Lets the command exec, and gives the time that it took to get there.
    pub fn release(&mut self) -> Result<Duration> {
        let Some(held) = self.suspended.take() else {
            return Ok(Duration::ZERO);
        };
        let released = Instant::now();
        Ok(held.release()?.saturating_duration_since(released))
    }

    /// The command and all that descends from it, each after its parent, with their threads.
    pub fn processes(&self) -> Vec<(u32, Vec<Thread>)> {
        let pid = self.pid();
        if self.suspended.is_some() {
            vec![(pid, vec![Thread { pid, tid: pid }])]
        } else {
            procfs::descend(self.roots()).collect()
        }
    }

    /// The command and the orphans that it has left, unless they are collected.
    fn roots(&self) -> Vec<u32> {
        let mut roots = our_children();
        roots.retain(|pid| *pid != self.pid() && !self.earlier_children.contains(pid));
        roots.extend(self.status.is_none().then(|| self.pid()));
        roots
    }

    /// It stays in /proc until `collect`.
    pub fn has_exited(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        self.status.is_some()
            || !matches!(process::waitid(WaitId::Pid(self.pid), options), Ok(None))
    }

    pub fn collect(&mut self) {
        for reaped in iter::from_fn(sys::reap) {
            if reaped.pid == self.pid() && self.status.is_none() {
                let status = ExitStatus::from_raw(reaped.status);
                self.status = status.code().or(status.signal().map(|signal| 128 + signal));
            }
            if !self.earlier_children.contains(&reaped.pid) {
                self.collected = self.collected + ResourceUsage::from(&reaped.usage);
            }
        }
    }

    /// Ends the command and all its descendants: by the signal that we got, then SIGTERM, then SIGKILL.
    pub fn end(&mut self, request: Option<Request>) {
        if self.suspended.is_none() {
            if let Some(request) = request.filter(|r| {
                r.signal != libc::SIGTERM && !suspended_child::inherits_ignored(r.signal)
            }) {
                if let Some(signal) =
                    Signal::from_named_raw(request.signal).filter(|_| !request.from_terminal)
                {
                    self.send(&[signal, Signal::CONT]);
                }
                // Only the command is waited for: a shell's background jobs ignore Ctrl-C.
                self.await_that(|child| child.status.is_some());
            }
            self.await_after(&[Signal::TERM, Signal::CONT]);
        }
        // Again and again, since a process may fork before the signal reaches it.
        self.await_that(|child| child.send(&[Signal::KILL]) == 0);
    }

    fn await_after(&mut self, signals: &[Signal]) {
        self.send(signals);
        self.await_that(|child| child.roots().is_empty());
    }

    fn await_that(&mut self, is_done: fn(&Self) -> bool) {
        let began = Instant::now();
        loop {
            self.collect();
            let is_late = began.elapsed() > GRACE;
            if is_done(self) || is_late {
                return;
            }
            thread::sleep(began.elapsed() / 16 + Duration::from_micros(200));
        }
    }

    /// Gives the number of processes that are left.
    fn send(&self, signals: &[Signal]) -> usize {
        let began = Instant::now();
        // In a PID namespace that kept the outer /proc, the numbers there are of other processes.
        let proc_is_ours =
            fs::read_link("/proc/self").is_ok_and(|link| *link == *std::process::id().to_string());
        let pids: Box<dyn Iterator<Item = Pid>> = if proc_is_ours {
            Box::new(procfs::descend(self.roots()).filter_map(|(pid, _)| Pid::from_raw(pid as i32)))
        } else {
            Box::new(self.status.is_none().then_some(self.pid).into_iter())
        };
        let send = |&pid: &Pid| {
            signals
                .iter()
                .for_each(|&signal| _ = process::kill_process(pid, signal))
        };
        pids.inspect(send)
            .take_while(|_| began.elapsed() < 10 * GRACE)
            .count()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.status.is_none() {
            self.end(None);
        }
    }
}

fn our_children() -> Vec<u32> {
    procfs::children(Thread::current())
}
