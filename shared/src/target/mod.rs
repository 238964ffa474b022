//! Whom to observe: a command that we start, running tasks, CPUs or cgroups.

mod args;
mod cgroup;
mod child;
mod control;
mod held;
mod limit;
mod procfs;
mod signals;
mod stdin;
mod subject;
mod sys;
mod tasks;
mod upstream;
mod usage;

pub use args::TargetArgs;
pub use cgroup::Cgroup;
pub use control::{Command, Control};
pub use limit::raise_descriptor_limit;
pub(crate) use signals::before_leaving_terminal;
pub use stdin::{InputLeft, PipedStdin, Spool};
pub use subject::Subject;
pub(crate) use sys::{own_cpu_time, tick, with_cpu_cost};
pub use tasks::Thread;
pub use upstream::{await_measurement, await_upstream};
pub use usage::{Detail, Usage, Whose};

use crate::{
    Error, Result,
    machine::Machine,
    record::{Note, NoteCode},
};
use child::Child;
use held::Launch;
use rustc_hash::FxHashSet;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
};
use signals::StopSignals;
use std::{
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::{Duration, Instant},
};
use tasks::Task;
use usage::Meter;

/// How often orphans are collected and cgroups are checked, and how often an exit is looked for that no descriptor tells of.
const COLLECT_EVERY: Duration = Duration::from_millis(100);
const LOOK_EVERY: Duration = Duration::from_millis(4);
const ATTACH_TRIES: usize = 4;

/// What the command gets for its streams.
#[derive(Debug, Clone, Copy, Default)]
pub struct ChildStdio {
    /// Our stdout carries records, so the command's goes to stderr.
    pub stdout_to_stderr: bool,
    /// We have read our stdin, so the command gets none.
    pub stdin_taken: bool,
}

/// Why `Target::wait` returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wake {
    Deadline,
    /// One of the descriptors is readable.
    Ready,
    /// The command, the tasks or the cgroups are gone, the time is up, or a signal asked us to stop.
    Ended,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Outcome {
    /// The command's status as a shell gives it, but 0 if we ended it, and 128 + n if signal n made us do so.
    pub exit_code: Option<i32>,
    /// The signal that asked us to stop.
    pub interrupted: Option<i32>,
    /// The target was still running when its time was up.
    pub timed_out: bool,
    pub elapsed: Duration,
}

impl Outcome {
    /// What the tool exits with, unless it has a failure of its own. Without a command, a signal is the usual end.
    pub fn status(&self) -> u8 {
        self.exit_code.unwrap_or(0) as u8
    }

    pub fn is_whole(&self) -> bool {
        self.status() == 0 && self.interrupted.is_none()
    }
}

/// Dropping it leaves no command held or running. A thread has one at a time, and keeps it to itself.
pub struct Target {
    pub subject: Subject,
    pub notes: Vec<Note>,
    label: Option<String>,
    tasks: Vec<Task>,
    child: Option<Child>,
    /// The command, or else the tasks that are still alive, with the last one's notice of exit.
    awaited: Vec<Task>,
    exit_notice: Option<OwnedFd>,
    catcher: StopSignals,
    meter: Meter,
    timeout: Option<Duration>,
    started: Instant,
    ended: Option<Instant>,
}

impl Target {
    /// Checks the options, and starts the command held.
    pub fn prepare(args: &TargetArgs, machine: &Machine, plumbing: ChildStdio) -> Result<Self> {
        let mut notes = Vec::new();
        let (subject, tasks) = (args.subject(machine, &mut notes)?, args.tasks(&mut notes)?);
        let launch = Launch::new(args, plumbing)?;
        let catcher = StopSignals::new()
            .map_err(|error| Error::unmeasurable(format!("cannot catch signals: {error}")))?;
        let child = launch.map(Child::hold).transpose()?;
        let pid = child.as_ref().map(Child::pid);
        let subject = subject
            .or(pid.map(|pid| Subject::Command { pid }))
            .ok_or_else(|| {
                Error::usage("nothing to observe")
                    .with_fix("Give a command after --, or one of -p, -t, -a, -C and -G.")
            })?;
        let awaited = pid.map_or_else(|| tasks.clone(), |pid| vec![Task { pid, tid: None }]);
        Ok(Self {
            label: subject.label(&tasks, machine),
            meter: Meter::new(&subject, &tasks),
            exit_notice: awaited.last().and_then(Task::exit_notice),
            timeout: args.timeout.map(Duration::from_millis),
            started: Instant::now(),
            ended: None,
            subject,
            notes,
            tasks,
            child,
            awaited,
            catcher,
        })
    }

    /// For the `run` record; None for a command.
    pub fn label(&self) -> Option<String> {
        self.label.clone()
    }

    /// The threads that the command, with its children, or the tasks have now. Some may have exited.
    pub fn threads(&self) -> Vec<Thread> {
        match (&self.subject, &self.child) {
            (Subject::Command { .. }, Some(child)) => child
                .processes()
                .into_iter()
                .flat_map(|(_, threads)| threads)
                .collect(),
            _ => self.attached_threads(),
        }
    }

    /// Those that need counters of their own: the threads of running tasks. A command's inherit theirs.
    pub fn attached_threads(&self) -> Vec<Thread> {
        self.tasks.iter().flat_map(Task::threads).collect()
    }

    /// Has `open` attach to those threads. One that is born meanwhile may be missed, or get only a part of a group,
    /// so it then starts again. The note tells if that did not help.
    pub fn attach<T>(
        &self,
        mut open: impl FnMut(&[Thread]) -> Result<T>,
    ) -> Result<(T, Option<Note>)> {
        for _ in 1..ATTACH_TRIES {
            let before = self.attached_threads();
            let (opened, known) = (
                open(&before)?,
                FxHashSet::from_iter(before.iter().map(|thread| thread.tid)),
            );
            if self
                .attached_threads()
                .iter()
                .all(|thread| known.contains(&thread.tid))
            {
                return Ok((opened, None));
            }
        }
        let message =
            "The target starts threads all the time; some born while we attached may be missing.";
        Ok((
            open(&self.attached_threads())?,
            Some(Note::new(NoteCode::MissedThreads, message)),
        ))
    }

    /// Starts to keep the accounts that `usage` gives. Call it before `start`.
    /// Without it, only the duration and the user and system times are known, and not by thread.
    pub fn keep_accounts(&mut self, detail: Detail) {
        self.meter.keep(detail);
    }

    /// Lets the command exec, and starts the clock. After a request to stop, the command is not run.
    pub fn start(&mut self) -> Result<()> {
        self.meter.open(&self.subject, self.child.as_ref());
        let child = self
            .child
            .as_mut()
            .filter(|_| self.catcher.request().is_none());
        let released = Instant::now();
        self.started = child.map_or(Ok(released), Child::release)?;
        if matches!(self.subject, Subject::Command { .. }) {
            self.meter
                .forget_wait(self.started.saturating_duration_since(released));
        }
        Ok(())
    }

    pub fn wait(&mut self, deadline: Option<Instant>, also: &[BorrowedFd]) -> Result<Wake> {
        let time_up = self
            .timeout
            .and_then(|timeout| self.started.checked_add(timeout));
        while self.ended.is_none() {
            let chores = self
                .meter
                .due()
                .and_then(|due| self.started.checked_add(due));
            let (may_have_exited, ready) = self.sleep(
                [deadline, time_up, chores].into_iter().flatten().min(),
                also,
            )?;
            let now = Instant::now();
            let has_come = |time: Option<Instant>| time.is_some_and(|time| time <= now);
            let is_gone = (may_have_exited && self.all_exited())
                || self.awaits_cgroups().is_some_and(all_removed);
            if is_gone || self.catcher.request().is_some() || has_come(time_up) {
                self.ended = Some(now);
            }
            if self.ended.is_some() && matches!(self.subject, Subject::Command { .. }) {
                self.meter.see_off(now - self.started);
            } else if self.ended.is_none() && has_come(chores) {
                self.meter.poll(self.child.as_ref(), now - self.started);
            }
            self.child.iter_mut().for_each(Child::collect);
            if self.ended.is_none() && (ready || has_come(deadline)) {
                return Ok(if ready { Wake::Ready } else { Wake::Deadline });
            }
        }
        Ok(Wake::Ended)
    }

    /// Tells whether what we await may have exited, and whether one of `also` is readable.
    fn sleep(&self, until: Option<Instant>, also: &[BorrowedFd]) -> Result<(bool, bool)> {
        let must_look = self.exit_notice.is_none() && !self.awaited.is_empty();
        let has_chores = self.child.is_some() || self.awaits_cgroups().is_some();
        let longest = if must_look {
            Some(LOOK_EVERY)
        } else {
            has_chores.then_some(COLLECT_EVERY)
        };
        let left = until
            .map(|time| time.saturating_duration_since(Instant::now()))
            .into_iter()
            .chain(longest)
            .min();
        let ours = [self.catcher.fd()]
            .into_iter()
            .chain(self.exit_notice.as_ref().map(AsFd::as_fd));
        let mut fds: Vec<_> = also
            .iter()
            .copied()
            .chain(ours)
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
            .collect();
        match poll(
            &mut fds,
            left.and_then(|left| Timespec::try_from(left).ok()).as_ref(),
        ) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => {
                return Err(Error::unmeasurable(format!(
                    "cannot wait for the target: {error}"
                )));
            }
        }
        let any_ready = |fds: &[PollFd]| fds.iter().any(|fd| !fd.revents().is_empty());
        let (theirs, ours) = fds.split_at(also.len());
        Ok((must_look || any_ready(ours), any_ready(theirs)))
    }

    /// Without a command, a run lasts as long as these do.
    fn awaits_cgroups(&self) -> Option<&[Cgroup]> {
        match &self.subject {
            Subject::Cgroups { cgroups, .. } if self.child.is_none() => Some(cgroups),
            _ => None,
        }
    }

    fn all_exited(&mut self) -> bool {
        if let Some(child) = &self.child {
            return child.has_exited();
        }
        while self.awaited.pop_if(|task| !task.is_alive()).is_some() {
            self.exit_notice = self.awaited.last().and_then(Task::exit_notice);
        }
        self.awaited.is_empty()
    }

    /// The kernel's accounts since `start`: one entry, or one for each CPU, cgroup or thread.
    pub fn usage(&mut self, split: bool) -> Vec<(Whose, Usage)> {
        let elapsed = self.elapsed();
        self.meter
            .report(&self.subject, self.child.as_ref(), elapsed, split)
    }

    fn elapsed(&self) -> Duration {
        self.ended.unwrap_or_else(Instant::now) - self.started
    }

    /// What has gone wrong since the start.
    pub fn late_notes(&self) -> Vec<Note> {
        let Subject::Cgroups { cgroups, .. } = &self.subject else {
            return Vec::new();
        };
        let note = |name| {
            Note::new(
                NoteCode::CgroupRemoved,
                format!("The cgroup {name} was removed; its results end there."),
            )
        };
        cgroups
            .iter()
            .filter(|cgroup| !cgroup.exists())
            .map(|cgroup| note(&cgroup.name))
            .collect()
    }

    /// Ends the command if it still runs, and collects it. What it left running when it exited is left alone.
    pub fn finish(mut self) -> Outcome {
        let (elapsed, request) = (self.elapsed(), self.catcher.request());
        let is_late = request.is_none() && self.timeout.is_some_and(|timeout| elapsed >= timeout);
        let mut timed_out = is_late && self.child.is_none();
        let exit_code = self.child.as_mut().map(|child| {
            child.collect();
            child
                .status
                .filter(|_| request.is_none())
                .unwrap_or_else(|| {
                    timed_out = is_late;
                    child.end(request);
                    request.map_or(0, |request| 128 + request.signal)
                })
        });
        Outcome {
            exit_code,
            interrupted: request.map(|request| request.signal),
            timed_out,
            elapsed,
        }
    }
}

fn all_removed(cgroups: &[Cgroup]) -> bool {
    !cgroups.iter().any(Cgroup::exists)
}
