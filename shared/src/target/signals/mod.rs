//! Signals reach the command as they would without us, and we outlive it to print the result.
//!
//! The command stays in our process group, so most signals need no help. We catch them all, and
//! the `relay` thread passes on only those that the command has not had:
//!
//! ```text
//! sent by                       reaches              the relay
//! Ctrl-C, kill -- -PGID         us and the command   does nothing
//! systemctl stop                us and the command   does nothing
//! kill PID, docker stop         us alone             sends it to the command's own process
//! ```
//!
//! The kernel does not say which row a signal is of. So a `witness` process sits in the group:
//! nobody knows its pid, and a signal that it has too was not meant for us alone.
//!
//! The command decides what a signal means, and the run lasts until the command ends. Take Ctrl-C
//! in `for f in *; do tdstat -- gzip $f; done`. gzip dies of SIGINT, we print the result so far,
//! and then we die of SIGINT too: only that makes the shell leave its loop. In the same way we
//! stop when the command stops, which is the work of `job_control`.
//!
//! What a signal does while no command runs depends on what we are waiting for; see [`Activity`].
//!
//! All this is for a process that is a tool, which [`run_as_tool`] declares. Any other user of the
//! library keeps its own handling of signals.

mod job_control;
pub(super) mod os;
mod relay;
mod witness;

use crate::{Error, Result};
use libc::{SIGHUP, SIGINT, SIGTERM, c_int};
use rustix::{
    event::{EventfdFlags, eventfd},
    process::{self, DumpableBehavior, Pid},
};
use std::{
    ffi::OsString,
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    process::ExitStatus,
    sync::{
        Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU64, Ordering::SeqCst},
    },
};
use witness::Witness;

/// The tool's name, for messages.
static TOOL: OnceLock<String> = OnceLock::new();
/// Exists once signals are caught, and is readable once `END_REQUEST` is set.
static END_EVENT: OnceLock<OwnedFd> = OnceLock::new();
/// The signal that ends a run without a command, or 0.
static END_REQUEST: AtomicI32 = AtomicI32::new(0);
/// One bit for each signal that we have received.
static RECEIVED: AtomicU64 = AtomicU64::new(0);
/// The present [`Activity`], in a form that a handler can read.
static ACTIVITY: AtomicU8 = AtomicU8::new(Activity::OwnWork as u8);
/// Whether stdin began with the `start` record of a measuring tool.
static UPSTREAM_MEASURES: AtomicBool = AtomicBool::new(false);

static COMMAND: Mutex<Option<RunningCommand>> = Mutex::new(None);
static LAST_STATUS: Mutex<Option<ExitStatus>> = Mutex::new(None);
static WITNESS: Mutex<Option<Witness>> = Mutex::new(None);

/// What the tool is doing, which decides what a signal means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    /// It prepares a run or writes a result. A request to end leaves it a moment to finish.
    OwnWork,
    /// It runs a command, which decides.
    Command,
    /// It observes without a command. Any signal that would end a program ends the run.
    Observing,
    /// It reads stdin. Ctrl-C reaches a whole pipeline, whose last tool must show the result.
    Reading,
}

/// The command that gets the signals that are sent to us.
#[derive(Clone, Copy)]
pub(super) struct RunningCommand {
    pub pid: Pid,
    /// Whether we must stay awake to enforce `--timeout`, even if the command stops itself.
    pub has_timeout: bool,
}

/// Declares an [`Activity`] until it is dropped.
pub(super) struct ActivityGuard(());

impl ActivityGuard {
    /// Begins an activity, and catches signals from here on. `command` is the command's words.
    pub fn begin(activity: Activity, command: &[OsString]) -> Result<Self> {
        if is_tool() {
            ACTIVITY.store(activity as u8, SeqCst);
            start_catching(activity, command)
                .map_err(|error| Error::unmeasurable(format!("cannot catch signals: {error}")))?;
        }
        Ok(Self(()))
    }

    /// Names the process that stands for us.
    pub fn relay_to(&self, command: RunningCommand) {
        *lock(&COMMAND) = Some(command);
    }

    /// Ends the activity, since the command has been collected.
    pub fn command_ended(self, status: ExitStatus) {
        *lock(&LAST_STATUS) = Some(status);
    }
}

impl Drop for ActivityGuard {
    fn drop(&mut self) {
        ACTIVITY.store(Activity::OwnWork as u8, SeqCst);
        *lock(&COMMAND) = None;
    }
}

fn start_catching(activity: Activity, command: &[OsString]) -> io::Result<()> {
    if END_EVENT.get().is_some() {
        return Ok(());
    }
    let event = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
    END_EVENT.get_or_init(|| event);

    if activity != Activity::Observing {
        match Witness::spawn(command) {
            Ok(witness) => *lock(&WITNESS) = Some(witness),
            Err(error) => log::debug!("no witness of the group's signals: {error}"),
        }
    }
    relay::start()
}

/// Catches signals from here on, for a tool that starts another command before the one with which
/// its own command line ends.
pub fn catch_signals_for(command: &[OsString]) -> Result<()> {
    ActivityGuard::begin(Activity::OwnWork, command).map(drop)
}

/// Runs `work` as the whole of a tool's life, and gives the status to exit with.
///
/// If that status stands for a signal that we received, the process dies of the signal instead.
pub fn run_as_tool(name: &str, work: impl FnOnce() -> u8) -> u8 {
    TOOL.get_or_init(|| name.into());
    let mut status = work();
    let last = *lock(&LAST_STATUS);

    // A reader that has gone ends a tool quietly, but must not hide that the command failed.
    if let Some(last) = last
        && status == 0
    {
        status = shell_status(last) as u8;
    }

    let signal = i32::from(status) - 128;
    let command_chose_it = last.and_then(|last| last.code()) == Some(status.into());
    if was_received(signal) && !command_chose_it {
        die_of(signal);
    }
    *lock(&WITNESS) = None;
    status
}

/// The signal, if one has come, after which no further run may start.
///
/// A server that saves its state after SIGTERM and exits with 0 must not be started again.
pub fn stop_request() -> Option<i32> {
    [SIGINT, SIGTERM, SIGHUP]
        .into_iter()
        .find(|&signal| was_received(signal) && !os::was_ignored(signal))
}

/// The signal, if one has come, that ends a run without a command.
pub(super) fn end_request() -> Option<i32> {
    Some(END_REQUEST.load(SeqCst)).filter(|&signal| signal != 0)
}

/// A descriptor that is readable once there is an [`end_request`].
pub(super) fn end_event() -> Option<BorrowedFd<'static>> {
    END_EVENT.get().map(AsFd::as_fd)
}

/// Whether this signal has been sent to us.
pub(super) fn was_received(signal: c_int) -> bool {
    RECEIVED.load(SeqCst) & os::bit(signal) != 0
}

/// Tells that the tool before us in the pipeline has begun a run, whose result is worth any wait.
pub(super) fn upstream_began_a_run() {
    UPSTREAM_MEASURES.store(true, SeqCst);
}

/// Ends the process as the signal would have. Only the first process of a container survives this.
pub(super) fn die_of(signal: c_int) {
    *lock(&WITNESS) = None;
    // Our core would take the place of the command's.
    let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    os::take_default_action(signal);
}

/// A status as a shell gives it: 128 + n after signal n.
pub(super) fn shell_status(status: ExitStatus) -> i32 {
    status.code().unwrap_or(128 + status.signal().unwrap_or(0))
}

/// Says something on stderr at once, where a note would come too late.
pub(super) fn tell(message: &str, fix: &str) {
    if let Some(tool) = TOOL.get() {
        let text = format!("{tool}: {message}\n  {fix}\n");
        let _ = rustix::io::write(rustix::stdio::stderr(), text.as_bytes());
    }
}

fn is_tool() -> bool {
    TOOL.get().is_some()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
