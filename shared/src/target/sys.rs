//! Safe forms of a few system calls.
#![allow(unsafe_code)]

use rustix::{
    process::Pid,
    termios::tcgetpgrp,
    time::{ClockId, clock_getres, clock_gettime},
};
use std::{
    fs::File,
    io,
    os::fd::{AsFd, FromRawFd},
    time::Duration,
};

/// Our own copy of a descriptor that we inherited.
pub fn duplicate(number: i32) -> io::Result<File> {
    // SAFETY: the call is harmless for any number, and nothing else owns the descriptor that it gives.
    match unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) } {
        -1 => Err(io::Error::last_os_error()),
        copy => Ok(unsafe { File::from_raw_fd(copy) }),
    }
}

/// The session of a process, or our own. It is 0 if its leader is outside our PID namespace, or if
/// init never made one. rustix's calls cannot give that number, here and for a process group.
pub fn session_of(pid: Option<Pid>) -> Option<i32> {
    // SAFETY: the call takes no pointer.
    let session = unsafe { libc::getsid(Pid::as_raw(pid)) };
    (session >= 0).then_some(session)
}

/// The process group of a process, or our own. Like a session, it may be 0.
pub fn group_of(pid: Option<Pid>) -> Option<i32> {
    // SAFETY: the call takes no pointer.
    let group = unsafe { libc::getpgid(Pid::as_raw(pid)) };
    (group >= 0).then_some(group)
}

/// Whether this process leads our process group.
pub fn leads_our_group(pid: Pid) -> bool {
    group_of(None) == Some(pid.as_raw_pid())
}

/// Whether our process group is the one that has this terminal.
pub fn is_in_foreground(terminal: impl AsFd) -> bool {
    tcgetpgrp(terminal).is_ok_and(leads_our_group)
}

/// A child that has exited and been collected.
pub struct Reaped {
    /// The pid that it had.
    pub pid: u32,
    /// Its status, as `wait` gives it.
    pub status: i32,
    /// What it used, with the children that it collected.
    pub usage: libc::rusage,
}

/// Collects a child of this thread that has exited, if there is one.
pub fn reap() -> Option<Reaped> {
    // SAFETY: zeroes are a valid `rusage`, and both pointers are to locals.
    unsafe {
        let (mut status, mut usage) = (0, std::mem::zeroed());
        let pid = libc::wait4(
            -1,
            &mut status,
            libc::WNOHANG | libc::__WNOTHREAD,
            &mut usage,
        );
        (pid > 0).then_some(Reaped {
            pid: pid as u32,
            status,
            usage,
        })
    }
}

/// The CPU time of any process, with its dead threads, in nanoseconds. /proc has it only in ticks.
pub fn cpu_time(pid: u32) -> Option<f64> {
    let (mut clock, mut time) = (
        0,
        libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        },
    );
    // SAFETY: both pointers are to locals.
    let read = unsafe {
        libc::clock_getcpuclockid(pid as i32, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    read.then_some(time.tv_sec as f64 * 1e9 + time.tv_nsec as f64)
}

/// The kernel's tick, which is the step of its coarse clocks.
pub fn tick() -> Duration {
    clock_getres(ClockId::MonotonicCoarse)
        .try_into()
        .unwrap_or_default()
}

/// The CPU time of the calling thread.
pub fn own_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime)
        .try_into()
        .unwrap_or_default()
}

/// What `work` gives, and the CPU time that it takes. On a busy machine, the clock would also count others' turns.
pub fn with_cpu_cost<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let before = own_cpu_time();
    (work(), own_cpu_time().saturating_sub(before))
}

/// Whether a thread or process has this id, be it only a zombie.
pub fn task_exists(id: u32) -> bool {
    let pid = i32::try_from(id).ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| rustix::process::test_kill_process(pid) != Err(rustix::io::Errno::SRCH))
}
