//! Turns Ctrl-C, SIGTERM and SIGHUP into a request to stop, so that the result so far is printed.
#![allow(unsafe_code)]

use libc::{SIG_DFL, SIG_IGN, SIGCHLD, SIGHUP, SIGINT, SIGTERM, c_int, c_void};
use rustix::{
    event::{EventfdFlags, eventfd},
    time::{ClockId, clock_gettime},
};
use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicI32, AtomicI64, Ordering::SeqCst},
    },
};

/// Covers the gap between repeats, and the printing of a result.
const AFTER_TARGET_MS: i64 = 1000;
/// Covers the ending of a command. timeout(1) sends its signal twice.
const AFTER_REQUEST_MS: i64 = 3000;

/// Readable for good from the first request on.
static REQUEST_EVENT: OnceLock<OwnedFd> = OnceLock::new();
static RECEIVED: AtomicI32 = AtomicI32::new(0);
static FROM_TERMINAL: AtomicBool = AtomicBool::new(false);
/// After this time, a signal kills us as it would any program.
static CATCH_UNTIL_MS: AtomicI64 = AtomicI64::new(0);

#[derive(Clone, Copy)]
pub struct Request {
    pub signal: i32,
    /// Then the command has had it too.
    pub from_terminal: bool,
}

/// Catches the signals while it lives, and for a moment longer.
pub struct StopSignals(&'static OwnedFd);

impl StopSignals {
    pub fn new() -> io::Result<Self> {
        let spare = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let stop_signals = Self(REQUEST_EVENT.get_or_init(|| spare));
        stop_signals.catch_until(i64::MAX);
        let handler = on_signal as extern "C" fn(_, _, _) as usize;
        set_action(SIGINT, handler);
        set_action(SIGTERM, handler);
        // nohup is respected.
        if action(SIGHUP) != SIG_IGN {
            set_action(SIGHUP, handler);
        }
        // While SIGCHLD is ignored, the kernel discards the command's status.
        set_action(SIGCHLD, SIG_DFL);
        Ok(stop_signals)
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    pub fn request(&self) -> Option<Request> {
        let signal = RECEIVED.load(SeqCst);
        (signal != 0).then(|| Request {
            signal,
            from_terminal: FROM_TERMINAL.load(SeqCst),
        })
    }

    fn catch_until(&self, time_ms: i64) {
        if self.request().is_none() {
            CATCH_UNTIL_MS.store(time_ms, SeqCst);
        }
    }
}

impl Drop for StopSignals {
    fn drop(&mut self) {
        self.catch_until(now_ms() + AFTER_TARGET_MS);
    }
}

extern "C" fn on_signal(signal: c_int, info: &libc::siginfo_t, _context: *mut c_void) {
    let now = now_ms();
    if now > CATCH_UNTIL_MS.load(SeqCst) {
        die_of(signal);
    } else if RECEIVED.compare_exchange(0, signal, SeqCst, SeqCst).is_ok() {
        FROM_TERMINAL.store(signal == SIGINT && info.si_code == libc::SI_KERNEL, SeqCst);
        CATCH_UNTIL_MS.store(now + AFTER_REQUEST_MS, SeqCst);
        // The one write to an eventfd cannot fail, so errno stays as it was.
        let _ = REQUEST_EVENT
            .get()
            .map(|bell| rustix::io::write(bell, &1u64.to_ne_bytes()));
    }
}

pub fn die_of(signal: c_int) {
    set_action(signal, SIG_DFL);
    // SAFETY: `raise` may be called anywhere, also in a handler.
    unsafe { libc::raise(signal) };
}

fn now_ms() -> i64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec * 1000 + now.tv_nsec / 1_000_000
}

pub fn action(signal: c_int) -> usize {
    // SAFETY: zeroes are a valid `sigaction`, and without a new action the call only fills in the old one.
    unsafe {
        let mut old: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut old);
        old.sa_sigaction
    }
}

/// The signals that this thread blocks.
pub fn blocked() -> libc::sigset_t {
    // SAFETY: zeroes are a valid set, and without a new one the call only fills in the old one.
    unsafe {
        let mut old = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_SETMASK, std::ptr::null(), &mut old);
        old
    }
}

pub fn block_only(signals: &libc::sigset_t) {
    // SAFETY: the set is valid.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, signals, std::ptr::null_mut()) };
}

/// Does `work` with all signals blocked.
pub fn deferring<T>(work: impl FnOnce() -> T) -> T {
    let (before, mut all) = (blocked(), blocked());
    // SAFETY: the set is a local.
    unsafe { libc::sigfillset(&mut all) };
    block_only(&all);
    let result = work();
    block_only(&before);
    result
}

pub fn set_ignored(signal: c_int, ignored: bool) {
    set_action(signal, if ignored { SIG_IGN } else { SIG_DFL });
}

fn set_action(signal: c_int, action: usize) {
    // SAFETY: the action is SIG_DFL, SIG_IGN or a handler of this file, which makes only async-signal-safe calls.
    unsafe {
        let mut new: libc::sigaction = std::mem::zeroed();
        new.sa_sigaction = action;
        new.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        libc::sigaction(signal, &new, std::ptr::null_mut());
    }
}
