//! Safe forms of the calls on signals, for which rustix has none, and of `fork`.
#![allow(unsafe_code)]

use libc::{SIG_DFL, SIG_IGN, c_int};
use rustix::process::Pid;
use std::{io, mem, ptr, sync::LazyLock};

/// How signals stood when we were started, which is how the command gets them.
struct InheritedSignals {
    ignored: u64,
    blocked: libc::sigset_t,
}

static INHERITED: LazyLock<InheritedSignals> = LazyLock::new(|| InheritedSignals {
    ignored: catchable()
        .filter(|&signal| exchange_action(signal, None).sa_sigaction == SIG_IGN)
        .map(bit)
        .sum(),
    blocked: change_mask(libc::SIG_BLOCK, &set_of([])),
});

static ALL_SIGNALS: LazyLock<libc::sigset_t> = LazyLock::new(|| set_of(1..=libc::SIGRTMAX()));

/// Notes how signals stand. It must be called before anything changes them.
pub fn save_inherited() {
    LazyLock::force(&INHERITED);
}

/// Whether we were started with this signal ignored, as by `nohup`.
pub fn was_ignored(signal: c_int) -> bool {
    INHERITED.ignored & bit(signal) != 0
}

/// Makes signals stand as they did when we were started.
pub fn restore_inherited() {
    for signal in catchable() {
        let handler = if was_ignored(signal) {
            SIG_IGN
        } else {
            SIG_DFL
        };
        exchange_action(signal, Some(&action_of(handler)));
    }
    change_mask(libc::SIG_SETMASK, &INHERITED.blocked);
}

/// The signals that can be caught, but for those that tell of a bad instruction or address.
pub fn catchable() -> impl Iterator<Item = c_int> {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSTOP};
    (1..32)
        .filter(|signal| ![SIGKILL, SIGSTOP, SIGILL, SIGFPE, SIGSEGV, SIGBUS].contains(signal))
        .chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
}

/// A signal's bit in a set of 64. A number that is no signal has none.
pub fn bit(signal: c_int) -> u64 {
    if (1..=64).contains(&signal) {
        1 << (signal - 1)
    } else {
        0
    }
}

/// Calls `handler` with the number, the `si_code` and the sender's pid whenever this signal comes.
///
/// The handler may only use atomics and make plain system calls.
pub(super) fn catch(signal: c_int, handler: fn(c_int, c_int, i32)) -> io::Result<()> {
    // SAFETY: the one handler, `relay::on_signal`, keeps to what is allowed. `si_pid` reads an
    // integer that the kernel has always filled in.
    unsafe {
        signal_hook_registry::register_sigaction(signal, move |info| {
            handler(signal, info.si_code, info.si_pid());
        })?;
    }

    // Handlers that interrupt each other would see pending signals in reverse order.
    let mut action = exchange_action(signal, None);
    action.sa_mask = *ALL_SIGNALS;
    exchange_action(signal, Some(&action));
    Ok(())
}

/// Has a signal do to us what it does by default. This returns if that is only to stop for a time.
pub fn take_default_action(signal: c_int) {
    let action = exchange_action(signal, Some(&action_of(SIG_DFL)));
    let mask = change_mask(libc::SIG_UNBLOCK, &set_of([signal]));
    // SAFETY: the call takes no pointer.
    unsafe { libc::raise(signal) };

    change_mask(libc::SIG_SETMASK, &mask);
    exchange_action(signal, Some(&action));
}

/// Sends any signal, also a real-time one. A negative `pid` is a process group.
pub fn send(pid: i32, signal: c_int) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(pid, signal) };
}

/// Takes one instance of a blocked signal, and tells whether there was one.
pub fn take_pending(signal: c_int) -> bool {
    // SAFETY: zeroes are a valid time, and the call takes null for the details.
    unsafe { libc::sigtimedwait(&set_of([signal]), ptr::null_mut(), &mem::zeroed()) == signal }
}

/// Blocks a signal in this thread, and in those that it starts.
pub fn block(signal: c_int) {
    change_mask(libc::SIG_BLOCK, &set_of([signal]));
}

/// Lets this thread receive every signal.
pub fn unblock_all() {
    change_mask(libc::SIG_SETMASK, &set_of([]));
}

/// Forks a process that does `work` with all signals blocked, and exits with the status it gives.
///
/// Our other threads may hold locks, so `work` must not allocate, lock or log.
pub fn fork(work: impl FnOnce() -> c_int) -> io::Result<Pid> {
    let mask = change_mask(libc::SIG_SETMASK, &ALL_SIGNALS);
    // SAFETY: the child has its own copy of the memory, and leaves without returning.
    let pid = unsafe {
        match libc::fork() {
            0 => libc::_exit(work()),
            pid => pid,
        }
    };
    let child = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error);

    change_mask(libc::SIG_SETMASK, &mask);
    child
}

/// Closes a forked process's copy of a descriptor.
pub fn close_in_fork(descriptor: &impl std::os::fd::AsRawFd) {
    // SAFETY: a forked process never drops the owner, since it leaves by exec or `_exit`.
    unsafe { libc::close(descriptor.as_raw_fd()) };
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: zeroes are the empty set, and `sigaddset` refuses a number that it cannot hold.
    unsafe {
        let mut set = mem::zeroed();
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Changes which signals this thread blocks, and gives those that it blocked before.
fn change_mask(how: c_int, signals: &libc::sigset_t) -> libc::sigset_t {
    let mut before = set_of([]);
    // SAFETY: both sets are valid.
    unsafe { libc::pthread_sigmask(how, signals, &mut before) };
    before
}

fn action_of(handler: libc::sighandler_t) -> libc::sigaction {
    // SAFETY: zeroes are a valid `sigaction`.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    action.sa_sigaction = handler;
    action
}

/// Gives a signal's action, and sets a new one if there is one.
fn exchange_action(signal: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    let mut old = action_of(SIG_DFL);
    // SAFETY: a new action is the default, to ignore, or has a handler that this gave before.
    unsafe { libc::sigaction(signal, new.map_or(ptr::null(), ptr::from_ref), &mut old) };
    old
}
