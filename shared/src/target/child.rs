//! The command and its descendants, from the fork until they are collected.

use super::{
    TargetArgs, Thread, procfs,
    resource_usage::ResourceUsage,
    signals::{Activity, ActivityGuard, RunningCommand},
    suspended_child::{CommandSpec, SuspendedChild},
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

/// How long the command has to obey our SIGTERM. `docker stop` gives as long.
const TERM_GRACE: Duration = Duration::from_secs(10);
/// How long we go on sending SIGKILL, which a process that is stuck in the kernel outlives.
const KILL_FOR: Duration = Duration::from_secs(5);
/// How long we look for descendants at a time, since a fork storm may never run out of them.
const SEARCH_FOR: Duration = Duration::from_secs(1);

/// A command that we start. It stays on the thread that made it, and collects all of that thread's
/// children. Dropping it never ends a command that has been released.
pub struct Child {
    pid: Pid,
    suspended: Option<SuspendedChild>,
    /// Has our signals passed on to the command, until it is collected.
    relay: Option<ActivityGuard>,
    /// Our children that are not of this command, such as a daemon from an earlier repeat.
    earlier_children: Vec<u32>,
    /// How the command ended, once it is collected.
    pub status: Option<ExitStatus>,
    /// The resources that the collected processes used.
    pub collected: ResourceUsage,
}

impl Child {
    /// Forks the process that will run the command.
    pub fn spawn_suspended(command: CommandSpec, args: &TargetArgs) -> Result<Self> {
        let relay = ActivityGuard::begin(Activity::Command, &args.command)?;

        // Orphans come to us, not to init, so that they can be counted.
        let _ = process::set_child_subreaper(Some(process::getpid()));
        let earlier_children = our_children();

        let suspended = command
            .spawn_suspended()
            .map_err(|error| Error::unmeasurable(format!("cannot start the command: {error}")))?;
        relay.relay_to(RunningCommand {
            pid: suspended.pid,
            has_timeout: args.timeout.is_some(),
        });
        Ok(Self {
            pid: suspended.pid,
            suspended: Some(suspended),
            relay: Some(relay),
            earlier_children,
            status: None,
            collected: ResourceUsage::default(),
        })
    }

    /// The pid of the command's own process.
    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid() as u32
    }

    /// Whether the command has not been let run.
    pub fn is_suspended(&self) -> bool {
        self.suspended.is_some()
    }

    /// Lets the command exec, and gives the time that it took to get there.
    pub fn release(&mut self) -> Result<Duration> {
        let Some(suspended) = self.suspended.take() else {
            return Ok(Duration::ZERO);
        };
        let released = Instant::now();
        match suspended.release() {
            Ok(exec_time) => Ok(exec_time.saturating_duration_since(released)),
            Err(error) => {
                self.discard();
                Err(error)
            }
        }
    }

    /// The command and all that descends from it, each after its parent, with their threads.
    pub fn processes(&self) -> Vec<(u32, Vec<Thread>)> {
        let pid = self.pid();
        if self.is_suspended() {
            vec![(pid, vec![Thread { pid, tid: pid }])]
        } else {
            procfs::descend(self.roots()).collect()
        }
    }

    /// The command and the orphans that it has left, unless they are collected.
    fn roots(&self) -> Vec<u32> {
        let mut roots = our_children();
        roots.retain(|pid| *pid != self.pid() && !self.earlier_children.contains(pid));
        if self.status.is_none() {
            roots.push(self.pid());
        }
        roots
    }

    /// Whether the command has exited. It stays in /proc until `collect`.
    pub fn has_exited(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        self.status.is_some()
            || !matches!(process::waitid(WaitId::Pid(self.pid), options), Ok(None))
    }

    /// Collects the command and its orphans, as far as they have exited.
    pub fn collect(&mut self) {
        for reaped in iter::from_fn(sys::reap) {
            if reaped.pid == self.pid() && self.status.is_none() {
                let status = ExitStatus::from_raw(reaped.status);
                self.status = Some(status);
                if let Some(relay) = self.relay.take() {
                    relay.command_ended(status);
                }
            }
            if !self.earlier_children.contains(&reaped.pid) {
                self.collected = self.collected + ResourceUsage::from(&reaped.usage);
            }
        }
    }

    /// Ends the command and its descendants, but no daemon: by SIGTERM, and later by SIGKILL.
    pub fn terminate(&mut self) {
        // The status that we cause is not the command's own.
        self.relay = None;
        let sessions = [None, Some(self.pid)].map(sys::session_of);

        // A handler of SIGTERM may start helpers, so newcomers get theirs only after it has ended.
        let began = Instant::now();
        let mut signalled = Vec::new();
        while began.elapsed() < TERM_GRACE {
            self.collect();
            let left = self.processes_in(&sessions);
            if left.is_empty() {
                return;
            }
            if !left.iter().any(|pid| signalled.binary_search(pid).is_ok()) {
                send(&left, Signal::TERM);
                send(&left, Signal::CONT);
                signalled = left;
            }
            pause(began);
        }

        // A process may fork before the signal reaches it.
        log::debug!("the command has outlived SIGTERM by {TERM_GRACE:?}, so it gets SIGKILL");
        let began = Instant::now();
        while began.elapsed() < KILL_FOR {
            self.collect();
            let left = self.processes_in(&sessions);
            if left.is_empty() {
                return;
            }
            send(&left, Signal::KILL);
            pause(began);
        }
    }

    /// The sorted pids of the command and those of its descendants that are in one of these
    /// sessions. A daemon detaches by making a session of its own.
    fn processes_in(&self, sessions: &[Option<i32>]) -> Vec<i32> {
        let mut found = Vec::new();
        if self.status.is_none() {
            found.push(self.pid.as_raw_pid());
        }
        if !is_proc_ours() {
            return found;
        }

        let began = Instant::now();
        for (pid, _) in procfs::descend(self.roots()) {
            let session = sys::session_of(Pid::from_raw(pid as i32));
            if session.is_some() && sessions.contains(&session) {
                found.push(pid as i32);
            }
            if began.elapsed() > SEARCH_FOR {
                break;
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Ends and collects a child that has not run the command.
    fn discard(&mut self) {
        self.relay = None;
        let _ = process::kill_process(self.pid, Signal::KILL);
        let _ = process::waitid(WaitId::Pid(self.pid), WaitIdOptions::EXITED);
        self.status = Some(ExitStatus::from_raw(libc::SIGKILL));
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.is_suspended() && self.status.is_none() {
            self.discard();
        }
    }
}

fn our_children() -> Vec<u32> {
    procfs::children(Thread::current())
}

/// Whether the numbers in /proc are of our PID namespace, which may have kept the outer /proc.
fn is_proc_ours() -> bool {
    fs::read_link("/proc/self").is_ok_and(|link| *link == *std::process::id().to_string())
}

fn send(pids: &[i32], signal: Signal) {
    for pid in pids.iter().copied().filter_map(Pid::from_raw) {
        let _ = process::kill_process(pid, signal);
    }
}

/// Sleeps between two looks, the longer the longer we have waited.
fn pause(began: Instant) {
    thread::sleep(began.elapsed() / 16 + Duration::from_micros(200));
}
