//! The kind of a wait, from the call's arguments, the thread's state and the names in its stack.

use super::{
    calls::{self, Clue},
    look::{self, Call},
    stacks::StackReader,
};
use shared::{
    record::WaitKind,
    target::{
        Thread,
        procfs::{process_path, thread_path},
    },
};
use std::{
    fs::{self, File},
    io::Read,
    path::Path,
};

/// A call may watch thousands of descriptors. The first few tell what it is for.
const MOST_DESCRIPTORS: usize = 16;

/// When a call watches several things, the first of these kinds among them names the wait. A
/// signal's pipe or a timer beside a socket is not what the program is after.
const PRECEDENCE: [WaitKind; 6] = [
    WaitKind::Network,
    WaitKind::Disk,
    WaitKind::Pipe,
    WaitKind::Child,
    WaitKind::Other,
    WaitKind::Sleep,
];

/// The kinds of the files that have no path, by the start of their link in /proc.
const LINKS: [(&str, WaitKind); 7] = [
    ("socket:", WaitKind::Network),
    ("pipe:", WaitKind::Pipe),
    ("anon_inode:[timerfd]", WaitKind::Sleep),
    ("anon_inode:[pidfd]", WaitKind::Child),
    ("anon_inode:", WaitKind::Idle),
    ("/dev/pts/", WaitKind::Other),
    ("/dev/tty", WaitKind::Other),
];

/// The kinds of the kernel's functions that sleep, by a part of their name.
const KERNEL_FUNCTIONS: [(&str, WaitKind); 12] = [
    ("pipe", WaitKind::Pipe),
    ("fifo", WaitKind::Pipe),
    ("wait_for_partner", WaitKind::Pipe),
    ("nanosleep", WaitKind::Sleep),
    ("do_wait", WaitKind::Child),
    ("futex", WaitKind::Idle),
    ("sk_wait", WaitKind::Network),
    ("unix_", WaitKind::Network),
    ("inet_", WaitKind::Network),
    ("lock_inode", WaitKind::Lock),
    ("rwsem", WaitKind::Other),
    ("mmap", WaitKind::Other),
];

/// A futex serves locks and idle workers alike, and its callers tell which. The first of these that
/// is in the name of a frame decides, so a lock that is built on a condition comes before those.
const FUTEX_FRAMES: [(&str, WaitKind); 19] = [
    ("take_gil", WaitKind::Lock),
    ("ObjectMonitor::enter", WaitKind::Lock),
    ("ObjectMonitor::EnterI", WaitKind::Lock),
    ("ReentrantLock", WaitKind::Lock),
    ("LWLockAcquire", WaitKind::Lock),
    ("lock_contended", WaitKind::Lock),
    ("lock_slow", WaitKind::Lock),
    ("LockSlow", WaitKind::Lock),
    ("_rwlock_", WaitKind::Lock),
    ("pthread_mutex_lock", WaitKind::Lock),
    ("lll_lock_wait", WaitKind::Lock),
    ("clockjoin", WaitKind::Child),
    ("thread::join", WaitKind::Child),
    ("Thread::join", WaitKind::Child),
    ("JVM_Sleep", WaitKind::Sleep),
    ("pthread_cond_", WaitKind::Idle),
    ("Condvar", WaitKind::Idle),
    ("barrier", WaitKind::Idle),
    ("gomp_", WaitKind::Idle),
];

/// The bits of a futex's operation that say what it does.
const FUTEX_COMMAND: u64 = 0x7f;
const FUTEX_PRIVATE: u64 = 0x80;
const FUTEX_LOCK_PI: [u64; 2] = [6, 13];
/// The value of a mutex that is held and has waiters, in glibc and in Rust's library.
const CONTENDED: u32 = 2;
/// The bits of a priority-inheriting futex that hold its owner.
const FUTEX_OWNER: u32 = 0x3fff_ffff;
/// Where glibc keeps the owner in a `pthread_mutex_t`.
const MUTEX_OWNER_OFFSET: u64 = 8;

/// The kind of the wait of a thread that is blocked in this call.
pub(super) fn of_call(thread: Thread, call: &Call, memory: &StackReader) -> WaitKind {
    let [first, second, third, ..] = call.arguments;
    match calls::describe(call.number).1 {
        Clue::Always(kind) => kind,
        Clue::State => of_hidden_call(thread),
        Clue::Descriptor => of_descriptor(thread, first as i32),
        Clue::PollArray => of_descriptors(thread, &polled(memory, thread.pid, first, second)),
        Clue::SelectSets => of_descriptors(
            thread,
            &selected(memory, thread.pid, first, [second, third]),
        ),
        Clue::Epoll => of_descriptors(thread, &watched_by_epoll(thread.pid, first as i32)),
        Clue::Futex => of_futex(thread, second, third as u32),
    }
}

/// The kind of a wait whose call says nothing, or cannot be seen.
pub(super) fn of_hidden_call(thread: Thread) -> WaitKind {
    if let Some(kind) = first_match(&KERNEL_FUNCTIONS, &[look::kernel_function(thread)]) {
        return kind;
    }
    if look::state(thread) == Some('D') {
        WaitKind::Disk
    } else {
        WaitKind::Other
    }
}

/// The kind that the names in the stack of a wait on a futex show, if they show one.
pub(super) fn of_futex_frames(frames: &[String]) -> Option<WaitKind> {
    first_match(&FUTEX_FRAMES, frames)
}

/// The thread that holds the lock which this call waits for, where the lock records it.
pub(super) fn lock_holder(
    thread: Thread,
    call: &Call,
    kind: WaitKind,
    memory: &StackReader,
) -> Option<Thread> {
    if kind != WaitKind::Lock || calls::describe(call.number).1 != Clue::Futex {
        return None;
    }
    let [address, operation, ..] = call.arguments;
    let inherits_priority = FUTEX_LOCK_PI.contains(&(operation & FUTEX_COMMAND));
    let offset = if inherits_priority {
        0
    } else {
        MUTEX_OWNER_OFFSET
    };

    // Another library's lock has something else there, which is hardly the id of a sibling.
    let word = memory
        .read(thread.pid, address.wrapping_add(offset), 4)
        .try_into()
        .ok()?;
    let holder = Thread {
        pid: thread.pid,
        tid: u32::from_ne_bytes(word) & FUTEX_OWNER,
    };
    (holder != thread && exists(holder)).then_some(holder)
}

fn first_match(rules: &[(&str, WaitKind)], names: &[String]) -> Option<WaitKind> {
    let rule = rules
        .iter()
        .find(|(part, _)| names.iter().any(|name| name.contains(part)));
    rule.map(|&(_, kind)| kind)
}

fn of_futex(thread: Thread, operation: u64, value: u32) -> WaitKind {
    // A join waits for the word that holds the other thread's id, and which the kernel clears.
    let joined = Thread {
        pid: thread.pid,
        tid: value,
    };
    if FUTEX_LOCK_PI.contains(&(operation & FUTEX_COMMAND)) {
        WaitKind::Lock
    } else if operation & FUTEX_PRIVATE == 0 && exists(joined) {
        WaitKind::Child
    } else if value == CONTENDED {
        WaitKind::Lock
    } else {
        WaitKind::Idle
    }
}

fn exists(thread: Thread) -> bool {
    thread_path(thread, "").is_some_and(|folder| Path::new(&folder).exists())
}

fn of_descriptor(thread: Thread, descriptor: i32) -> WaitKind {
    match of_link(thread.pid, descriptor) {
        // A path may be that of a FIFO or a device. To ask its file system could hang us too.
        WaitKind::Disk => first_match(&KERNEL_FUNCTIONS, &[look::kernel_function(thread)])
            .unwrap_or(WaitKind::Disk),
        kind => kind,
    }
}

/// A call that watches nothing is a way to sleep. Files on a disk are always ready, so a path among
/// those that it watches is a FIFO's.
fn of_descriptors(thread: Thread, descriptors: &[i32]) -> WaitKind {
    if descriptors.is_empty() {
        return WaitKind::Sleep;
    }
    let mut kinds = Vec::new();
    for &descriptor in descriptors {
        match of_link(thread.pid, descriptor) {
            WaitKind::Disk => kinds.push(WaitKind::Pipe),
            kind => kinds.push(kind),
        }
    }

    // An event loop waits for work on an eventfd or a signalfd, and its pipe brings signals or tells
    // of its parent's end.
    if kinds.contains(&WaitKind::Idle) {
        kinds.retain(|&kind| kind != WaitKind::Pipe);
    }
    PRECEDENCE
        .into_iter()
        .find(|kind| kinds.contains(kind))
        .unwrap_or(WaitKind::Idle)
}

fn of_link(pid: u32, descriptor: i32) -> WaitKind {
    let path = process_path(pid, &format!("fd/{descriptor}"));
    let Some(Ok(link)) = path.map(fs::read_link) else {
        return WaitKind::Other;
    };
    let link = link.to_string_lossy();
    LINKS
        .iter()
        .find(|(start, _)| link.starts_with(start))
        .map_or(WaitKind::Disk, |&(_, kind)| kind)
}

/// The descriptors in an array of `struct pollfd`, each of which takes eight bytes.
fn polled(memory: &StackReader, pid: u32, array: u64, count: u64) -> Vec<i32> {
    let bytes = memory.read(
        pid,
        array,
        8 * (count as u32 as usize).min(MOST_DESCRIPTORS),
    );
    let entries = bytes.as_chunks::<8>().0.iter();
    let descriptors = entries.map(|&[a, b, c, d, ..]| i32::from_ne_bytes([a, b, c, d]));
    descriptors.filter(|&descriptor| descriptor >= 0).collect()
}

/// The descriptors below `limit` in `select`'s sets for reading and for writing.
fn selected(memory: &StackReader, pid: u32, limit: u64, sets: [u64; 2]) -> Vec<i32> {
    let limit = (limit as u32 as usize).min(libc::FD_SETSIZE);
    let mut descriptors = Vec::new();
    for set in sets {
        let bits = memory.read(pid, set, limit.div_ceil(8));
        for descriptor in 0..limit {
            if bits
                .get(descriptor / 8)
                .is_some_and(|byte| byte >> (descriptor % 8) & 1 == 1)
            {
                descriptors.push(descriptor as i32);
            }
        }
    }
    descriptors.truncate(MOST_DESCRIPTORS);
    descriptors
}

/// /proc describes an epoll instance with a line `tfd: NUMBER ...` for each descriptor.
fn watched_by_epoll(pid: u32, instance: i32) -> Vec<i32> {
    let mut text = String::new();
    let path = process_path(pid, &format!("fdinfo/{instance}"));
    if let Some(Ok(file)) = path.map(File::open) {
        let _ = file.take(4096).read_to_string(&mut text);
    }
    let number = |line: &str| {
        line.strip_prefix("tfd:")?
            .split_ascii_whitespace()
            .next()?
            .parse()
            .ok()
    };
    text.lines()
        .filter_map(number)
        .take(MOST_DESCRIPTORS)
        .collect()
}
