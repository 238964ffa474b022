//! Whom to observe: a command that we start, running tasks, CPUs or cgroups.

mod args;
mod cgroup;
pub(crate) mod child;
mod control;
mod environment;
mod named_files;
pub mod procfs;
pub(crate) mod resource_usage;
mod signals;
mod stdin;
mod subject;
mod suspended_child;
pub(crate) mod sys;
pub(crate) mod tasks;
mod upstream;

pub use args::{TargetArgs, split_command};
pub use cgroup::Cgroup;
pub use control::{Command, Control};
pub use named_files::{is_program, named_files};
pub use signals::{catch_signals_for, run_as_tool, stop_request};
pub use stdin::{InputLeft, PipedStdin, Spool};
pub use subject::Subject;
pub use tasks::Thread;
pub use upstream::{AwaitedInput, await_upstream, stdin_announces_a_run};

use crate::{
    Error, Result,
    error::Kind,
    kernel::Clock,
    machine::Machine,
    record::{Note, NoteCode},
};
use child::Child;
use rustc_hash::FxHashSet;
use rustix::event::{PollFd, PollFlags};
use signals::{Activity, ActivityGuard};
use std::{
    cell::RefCell,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    process::ExitStatus,
    time::{Duration, Instant},
};
use suspended_child::CommandSpec;
use tasks::Listing;
use tasks::Task;

/// How often orphans are collected and cgroups are checked.
const COLLECT_EVERY: Duration = Duration::from_millis(100);
/// How often we look for an exit that no descriptor tells of.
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
    /// Time has passed, up to the deadline at most.
    Deadline,
    /// One of the descriptors is readable.
    Ready,
    /// The command, the tasks or the cgroups are gone, the time is up, or a signal has ended a
    /// run without a command.
    Ended,
}

/// How a run ended.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Outcome {
    /// The command's status as a shell gives it, but 0 if we ended it.
    pub exit_code: Option<i32>,
    /// The signal that was sent to us and ended the run.
    pub interrupted: Option<i32>,
    /// The target was still running when its time was up.
    pub timed_out: bool,
}

impl Outcome {
    /// The outcome of a run that was not started, since this signal had asked us to stop.
    pub fn not_run(signal: i32) -> Self {
        Self {
            exit_code: Some(128 + signal),
            interrupted: Some(signal),
            timed_out: false,
        }
    }

    /// The outcome of a command that ended by itself. A handler may exit with 128 + n for signal n.
    fn of_command(status: ExitStatus) -> Self {
        let exit_code = signals::shell_status(status);
        Self {
            exit_code: Some(exit_code),
            interrupted: Some(exit_code - 128).filter(|&signal| signals::was_received(signal)),
            timed_out: false,
        }
    }

    /// Whether the run neither failed nor was interrupted.
    pub fn is_whole(&self) -> bool {
        self.exit_code.unwrap_or(0) == 0 && self.interrupted.is_none()
    }
}

/// The subject of one run, with the command that we start for it, if any.
///
/// Dropping it leaves a command that has started running. A thread has one at a time, and keeps it
/// to itself.
pub struct Target {
    /// Whom the probes observe.
    pub subject: Subject,
    /// What was asked for and is not there, such as an offline CPU.
    pub notes: Vec<Note>,
    label: Option<String>,
    /// The processes and threads of `-p` and `-t`.
    pub(crate) tasks: Vec<Task>,
    /// The latest listing of those processes before the start. Several steps of attaching need it,
    /// and it takes a file for each thread.
    listing: RefCell<Option<Listing>>,
    has_started: bool,
    /// The command, which need not be the subject.
    pub(crate) child: Option<Child>,
    /// The command, or else the tasks that are still alive.
    awaited: Vec<Task>,
    /// A descriptor that is readable once the last of those has exited.
    exit_notice: Option<OwnedFd>,
    /// Lets a signal end a run that has no command.
    _observing: Option<ActivityGuard>,
    timeout: Option<Duration>,
    started: Instant,
    ended: Option<Instant>,
}

impl Target {
    /// Checks the options, and forks the command suspended.
    pub fn prepare(args: &TargetArgs, machine: &Machine, stdio: ChildStdio) -> Result<Self> {
        let mut notes = Vec::new();
        let subject = args.subject(machine, &mut notes)?;
        let tasks = args.tasks(&mut notes)?;

        let mut child = None;
        let mut observing = None;
        match CommandSpec::new(args, stdio)? {
            Some(command) => child = Some(Child::spawn_suspended(command, args)?),
            None => observing = Some(ActivityGuard::begin(Activity::Observing, &[])?),
        }

        let pid = child.as_ref().map(Child::pid);
        let Some(subject) = subject.or(pid.map(|pid| Subject::Command { pid })) else {
            return Err(Error::usage("nothing to observe")
                .with_fix("Give a command after --, or one of -p, -t, -a, -C and -G."));
        };

        let awaited = match pid {
            Some(pid) => vec![Task { pid, tid: None }],
            None => tasks.clone(),
        };
        Ok(Self {
            label: subject.label(&tasks, machine),
            exit_notice: awaited.last().and_then(Task::exit_notice),
            timeout: args.timeout.map(Duration::from_millis),
            started: Instant::now(),
            ended: None,
            subject,
            notes,
            tasks,
            listing: RefCell::default(),
            has_started: false,
            child,
            awaited,
            _observing: observing,
        })
    }

    /// The subject in words, for the `run` record. A command has none.
    pub fn label(&self) -> Option<String> {
        self.label.clone()
    }

    /// Whether a command runs, whose end is the end of the run.
    pub fn has_command(&self) -> bool {
        self.child.is_some()
    }

    /// The threads that the subject has now: those of the command with its children, or of the
    /// running tasks. Some may have exited.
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

    /// Has `open` attach to the subject's threads. One that is born meanwhile may be missed, or get
    /// only a part of a group, so it then starts again. The note tells if that did not help.
    pub fn attach<T>(
        &self,
        mut open: impl FnMut(&[Thread]) -> Result<T>,
    ) -> Result<(T, Option<Note>)> {
        for _ in 1..ATTACH_TRIES {
            let before = self.threads();
            let opened = open(&before)?;

            self.listing.take();
            let known = FxHashSet::from_iter(before.iter().map(|thread| thread.tid));
            if self
                .threads()
                .iter()
                .all(|thread| known.contains(&thread.tid))
            {
                return Ok((opened, None));
            }
            log::debug!("a thread was born while we attached, so we start again");
        }

        let message =
            "The target starts threads all the time; some born while we attached may be missing.";
        Ok((
            open(&self.threads())?,
            Some(Note::new(NoteCode::MissedThreads, message)),
        ))
    }

    /// Lets the command exec, which is the start of the run. After a request to stop, the command
    /// is not run. Gives the time that the command still took before its exec.
    pub fn start(&mut self, clock: &dyn Clock) -> Result<Duration> {
        self.has_started = true;
        let released = clock.now();
        self.started = released;
        if let Some(child) = &mut self.child
            && stop_request().is_none()
        {
            let before_exec = child.release()?;
            self.started = (released + before_exec).min(clock.now());
        }
        Ok(self.started - released)
    }

    /// The time at which the run started.
    pub fn started(&self) -> Instant {
        self.started
    }

    /// The time since the start, which stands still once the run has ended.
    pub fn elapsed(&self, clock: &dyn Clock) -> Duration {
        self.ended
            .unwrap_or_else(|| clock.now())
            .saturating_duration_since(self.started)
    }

    /// Sleeps until the deadline, until one of `descriptors` is readable, or until the run ends.
    /// It may return earlier, so that orphans are collected.
    pub fn wait(
        &mut self,
        clock: &dyn Clock,
        deadline: Option<Instant>,
        descriptors: &[BorrowedFd],
    ) -> Result<Wake> {
        if self.child.as_ref().is_some_and(Child::is_suspended) {
            self.stop_clock(clock);
            return Ok(Wake::Ended);
        }

        let time_up = self
            .timeout
            .and_then(|timeout| self.started.checked_add(timeout));
        let must_look = self.exit_notice.is_none() && !self.awaited.is_empty();
        let next_look = if must_look {
            Some(LOOK_EVERY)
        } else if self.child.is_some() || self.awaited_cgroups().is_some() {
            Some(COLLECT_EVERY)
        } else {
            None
        };
        let until = deadline.into_iter().chain(time_up).min();
        let time_left = until.map(|time| time.saturating_duration_since(clock.now()));

        let mut polled = descriptors.to_vec();
        polled.extend(signals::end_event());
        polled.extend(self.exit_notice.as_ref().map(AsFd::as_fd));
        let mut polled: Vec<_> = polled
            .into_iter()
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
            .collect();
        clock
            .poll(&mut polled, time_left.into_iter().chain(next_look).min())
            .map_err(|error| Error::unmeasurable(format!("cannot wait for the target: {error}")))?;

        let (theirs, ours) = polled.split_at(descriptors.len());
        let is_ready = any_ready(theirs);
        let may_have_exited = must_look || any_ready(ours);

        let now = clock.now();
        let is_gone = (may_have_exited && self.all_exited())
            || self
                .awaited_cgroups()
                .is_some_and(|cgroups| !cgroups.iter().any(Cgroup::exists));
        let is_late = time_up.is_some_and(|time| time <= now);
        if is_gone || is_late || signals::end_request().is_some() {
            self.ended = Some(now);
            return Ok(Wake::Ended);
        }
        Ok(if is_ready {
            Wake::Ready
        } else {
            Wake::Deadline
        })
    }

    /// Ends the run now, if it has not ended by itself.
    pub fn stop_clock(&mut self, clock: &dyn Clock) {
        self.ended.get_or_insert_with(|| clock.now());
    }

    /// Collects the command and its orphans, as far as they have exited.
    pub fn collect(&mut self) {
        if let Some(child) = &mut self.child {
            child.collect();
        }
    }

    /// Without a command, a run on cgroups lasts as long as they do.
    fn awaited_cgroups(&self) -> Option<&[Cgroup]> {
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

    /// The notes on what has gone wrong since the start.
    pub fn late_notes(&self) -> Vec<Note> {
        let mut notes = Vec::new();
        if let Subject::Cgroups { cgroups, .. } = &self.subject {
            for cgroup in cgroups.iter().filter(|cgroup| !cgroup.exists()) {
                let name = &cgroup.name;
                let message = format!("The cgroup {name} was removed; its results end there.");
                notes.push(Note::new(NoteCode::CgroupRemoved, message));
            }
        }
        notes
    }

    /// Lets the command run to its end unobserved, after a failure of ours. `--timeout` holds.
    pub fn finish_unobserved(mut self, clock: &dyn Clock, cause: &Error) {
        let Some(child) = &self.child else { return };
        if self.ended.is_none() && !child.has_exited() && !child.is_suspended() {
            if cause.kind != Kind::ClosedPipe {
                let message = crate::render::printable(&cause.message);
                signals::tell(&message, "The command runs on to its end, unobserved.");
            }
            if self.await_end(clock).is_err() {
                return;
            }
        }
        self.finish();
    }

    /// Sleeps until the run ends.
    pub fn await_end(&mut self, clock: &dyn Clock) -> Result<()> {
        while self.wait(clock, None, &[])? != Wake::Ended {
            self.collect();
        }
        Ok(())
    }

    /// Collects the command. It is ended if it still runs, which it does only after `--timeout` or
    /// a controller's `stop`. What it left running when it exited by itself is left alone.
    pub fn finish(mut self) -> Outcome {
        let elapsed = self
            .ended
            .map(|ended| ended.saturating_duration_since(self.started));
        let timed_out = self.timeout.is_some() && elapsed >= self.timeout;

        let Some(child) = &mut self.child else {
            let interrupted = signals::end_request();
            return Outcome {
                exit_code: None,
                interrupted,
                timed_out: timed_out && interrupted.is_none(),
            };
        };
        if child.is_suspended() {
            return stop_request().map(Outcome::not_run).unwrap_or_default();
        }

        child.collect();
        if let Some(status) = child.status {
            return Outcome::of_command(status);
        }
        child.terminate();
        Outcome {
            exit_code: Some(0),
            interrupted: None,
            timed_out,
        }
    }
}

fn any_ready(descriptors: &[PollFd]) -> bool {
    descriptors
        .iter()
        .any(|descriptor| !descriptor.revents().is_empty())
}
