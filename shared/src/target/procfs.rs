//! What /proc tells of tasks. Any of them may be gone by the time that it is read.
//!
//! The `procfs` crate parses the files. They are opened here, since its handles cost a further open
//! for each task, and since it refuses a `status` file whose task has a name that is not UTF-8.
//!
//! Every id that goes in or comes out is one of our own PID namespace. Under `unshare -pf`, /proc
//! is still that of an outer namespace, where the same tasks have other numbers.

use super::Thread;
use procfs::FromRead;
pub use procfs::process::{Schedstat, Stat, Status};
use rustc_hash::FxHashMap;
use rustix::{
    process::{Pid, PidfdFlags, pidfd_open},
    time::{ClockId, clock_gettime},
};
use std::{
    cell::RefCell,
    fs::{self, File, Metadata},
    io::{self, Read},
    os::fd::AsRawFd,
    sync::LazyLock,
    time::{Duration, Instant},
};

/// From this many threads on, it may be less work to ask each process for its parent than each
/// thread for its children.
pub const MANY_THREADS: usize = 100;

/// Attaching asks for the descendants several times in a row, and a process seldom changes its
/// parent. So each is asked only once in this time, while a new one is still found at once.
const PARENTS_LAST: Duration = Duration::from_millis(100);

thread_local! {
    /// The parents of the entries of /proc, and the time of the first reading among them.
    static KNOWN_PARENTS: RefCell<(Instant, FxHashMap<u32, Option<u32>>)> =
        RefCell::new((Instant::now(), FxHashMap::default()));
}

/// How many PID namespaces ours lies below the one that /proc shows.
static NAMESPACE_DEPTH: LazyLock<usize> = LazyLock::new(|| {
    let ids = parse::<Status>("/proc/self/status").and_then(|status| status.nspid);
    ids.map_or(0, |ids| ids.len().saturating_sub(1))
});

/// Reads a whole file. What is not UTF-8 is replaced, since a task's name may be any bytes.
pub fn read(path: &str) -> Option<String> {
    let mut bytes = Vec::with_capacity(2048);
    // Through `take`, the reader does not ask for a size, which these files lack.
    let mut file = File::open(path).ok()?.take(u64::MAX);
    file.read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

fn parse<T: FromRead>(path: &str) -> Option<T> {
    T::from_read(read(path)?.as_bytes()).ok()
}

/// The number after `key` in a file of `key number` lines, such as a cgroup's `cpu.stat`.
pub fn value(text: &str, key: &str) -> Option<f64> {
    let mut pairs = text.lines().filter_map(|line| line.split_once([' ', '\t']));
    let (_, number) = pairs.find(|(word, _)| *word == key)?;
    number.trim().parse().ok()
}

/// Converts a time in the unit of /proc to nanoseconds.
pub fn ticks_to_ns(ticks: f64) -> f64 {
    ticks * 1e9 / procfs::ticks_per_second() as f64
}

/// How long ago the task with this `stat` file began. That may be up to one of /proc's ticks less.
pub fn age(stat: &Stat) -> Option<Duration> {
    let after_boot = Duration::from_nanos(ticks_to_ns(stat.starttime as f64) as u64);
    let uptime = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?;
    Some(uptime.saturating_sub(after_boot))
}

/// The `stat` file of a process, whose totals include its dead threads.
pub fn process_stat(pid: u32) -> Option<Stat> {
    parse(&format!("/proc/{}/stat", shown_id(pid)?))
}

/// The `status` file of a process, or of any thread.
pub fn status(id: u32) -> Option<Status> {
    parse(&format!("/proc/{}/status", shown_id(id)?))
}

/// The file that a process runs. It is refused to those who may not observe the process.
pub fn program(pid: u32) -> io::Result<Metadata> {
    let shown = shown_id(pid).ok_or(io::ErrorKind::NotFound)?;
    fs::metadata(format!("/proc/{shown}/exe"))
}

/// The `stat` file of one thread.
pub fn thread_stat(thread: Thread) -> Option<Stat> {
    parse(&thread_path(thread, "stat")?)
}

/// The `status` file of one thread.
pub fn thread_status(thread: Thread) -> Option<Status> {
    parse(&thread_path(thread, "status")?)
}

/// The scheduler's totals of a thread. A kernel that keeps none gives zeroes, or has no such file.
pub fn schedstat(thread: Thread) -> Option<Schedstat> {
    let totals: Schedstat = parse(&thread_path(thread, "schedstat")?)?;
    (totals.sum_exec_runtime > 0).then_some(totals)
}

/// Reads any file in a thread's folder.
pub fn thread_file(thread: Thread, name: &str) -> Option<String> {
    read(&thread_path(thread, name)?)
}

/// Whether a task has exited, and only waits to be collected.
pub fn has_exited(stat: &Stat) -> bool {
    matches!(stat.state, 'Z' | 'X')
}

/// The parent of the process that has this `stat` file.
pub fn parent(stat: &Stat) -> Option<u32> {
    own_id(stat.ppid.try_into().ok()?)
}

/// The process that a thread belongs to.
pub fn process_of(tid: u32) -> Option<u32> {
    own_id(status(tid)?.tgid.try_into().ok()?)
}

/// The processes that /proc shows, but for those outside our namespace.
pub fn processes() -> Vec<u32> {
    let shown = numbered("/proc").into_iter();
    shown
        .filter(|&shown| own_id(shown).and_then(shown_id) == Some(shown))
        .filter_map(own_id)
        .collect()
}

/// The threads of a process.
pub fn threads(pid: u32) -> Vec<Thread> {
    let Some(shown) = shown_id(pid) else {
        return Vec::new();
    };
    let tids = numbered(&format!("/proc/{shown}/task")).into_iter();
    tids.filter_map(own_id)
        .map(|tid| Thread { pid, tid })
        .collect()
}

/// The processes that one thread has started or adopted.
pub fn children(thread: Thread) -> Vec<u32> {
    if let Some(text) = thread_file(thread, "children") {
        let shown = text.split(' ').filter_map(|word| word.parse().ok());
        return shown.filter_map(own_id).collect();
    }

    // Without CONFIG_PROC_CHILDREN, only the children know their parent.
    if thread.pid == thread.tid && !fs::exists("/proc/thread-self/children").unwrap_or(true) {
        return children_among(numbered("/proc"), thread.pid);
    }
    Vec::new()
}

/// The children of `parent` among these entries of /proc.
fn children_among(mut entries: Vec<u32>, parent: u32) -> Vec<u32> {
    let Some(parent) = shown_id(parent) else {
        return Vec::new();
    };
    KNOWN_PARENTS.with_borrow_mut(|(since, parents)| {
        if since.elapsed() > PARENTS_LAST {
            *since = Instant::now();
            parents.clear();
        }
        // The parent's own file is dear, since the kernel adds up all its threads for it.
        entries.retain(|&entry| {
            entry != parent
                && *parents.entry(entry).or_insert_with(|| shown_parent(entry)) == Some(parent)
        });
    });
    entries.into_iter().filter_map(own_id).collect()
}

fn shown_parent(entry: u32) -> Option<u32> {
    parse::<Stat>(&format!("/proc/{entry}/stat"))?
        .ppid
        .try_into()
        .ok()
}

/// The children of the process that has these threads.
pub fn children_of_process(threads: &[Thread]) -> Vec<u32> {
    if threads.len() >= MANY_THREADS {
        let entries = numbered("/proc");
        if entries.len() < threads.len() {
            return children_among(entries, threads[0].pid);
        }
    }
    threads.iter().copied().flat_map(children).collect()
}

/// These processes and their descendants, each after its parent, with their threads. The tool is
/// no descendant of the shell that it observes, and nor is its command.
pub fn descend(mut pids: Vec<u32>) -> impl Iterator<Item = (u32, Vec<Thread>)> {
    let tool = std::process::id();
    std::iter::from_fn(move || {
        let pid = pids.pop()?;
        let threads = threads(pid);
        pids.extend(
            children_of_process(&threads)
                .into_iter()
                .filter(|&child| child != tool),
        );
        Some((pid, threads))
    })
}

/// The entries of a folder whose names are numbers.
fn numbered(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

/// The path of an entry in a thread's folder.
pub fn thread_path(Thread { pid, tid }: Thread, name: &str) -> Option<String> {
    let tasks = format!("/proc/{}/task", shown_id(pid)?);
    // Before Linux 6.9, only the first thread of a process has a pidfd.
    let shown = shown_id(tid).or_else(|| {
        let mut entries = numbered(&tasks).into_iter();
        entries.find(|&entry| own_id(entry) == Some(tid))
    })?;
    Some(format!("{tasks}/{shown}/{name}"))
}

/// The path of an entry in a process's folder, such as `exe` or `fd/3`.
pub fn process_path(pid: u32, name: &str) -> Option<String> {
    Some(format!("/proc/{}/{name}", shown_id(pid)?))
}

/// The number under which /proc shows a task of our namespace.
fn shown_id(id: u32) -> Option<u32> {
    const PIDFD_THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);
    if *NAMESPACE_DEPTH == 0 {
        return Some(id);
    }

    let pid = Pid::from_raw(id.try_into().ok()?)?;
    let pidfd = pidfd_open(pid, PidfdFlags::empty())
        .or_else(|_| pidfd_open(pid, PIDFD_THREAD))
        .ok()?;
    let about = read(&format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd()))?;
    let shown = value(&about, "Pid:")?;
    (shown > 0.0).then_some(shown as u32)
}

/// The id in our namespace of a task that /proc shows under this number.
fn own_id(shown: u32) -> Option<u32> {
    if *NAMESPACE_DEPTH == 0 {
        return Some(shown);
    }
    let ids = parse::<Status>(&format!("/proc/{shown}/status"))?.nspid?;
    (*ids.get(*NAMESPACE_DEPTH)?).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_be_any_bytes() {
        let named = std::thread::spawn(|| {
            rustix::thread::set_name(c"a) Z 1 (\n:\xff").unwrap();
            let thread = Thread::current();
            let stat = thread_stat(thread).unwrap();
            assert_eq!(
                (stat.comm.as_str(), stat.state),
                ("a) Z 1 (\n:\u{fffd}", 'R')
            );
            assert_eq!(process_of(thread.tid), Some(std::process::id()));
        });
        named.join().unwrap();
    }
}
