//! What /proc tells of tasks. Any of them may be gone by the time that it is read.

use super::Thread;
use std::{
    fs::{self, File},
    io::Read,
};

/// From this many threads on, it may be less work to ask each process for its parent than each thread for its children.
const MANY_THREADS: usize = 100;

/// Lossy, since a task's name is any bytes.
pub fn read(path: &str) -> Option<String> {
    let mut bytes = Vec::with_capacity(2048);
    // Through `take`, the reader does not ask for a size, which these files lack.
    File::open(path)
        .ok()?
        .take(u64::MAX)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

/// The numbers on the line that starts with this word.
pub fn row(text: &str, key: &str) -> Option<Vec<f64>> {
    text.lines().find_map(|line| {
        let mut words = line.split_ascii_whitespace();
        (words.next()? == key).then(|| words.filter_map(|word| word.parse().ok()).collect())
    })
}

pub fn value(text: &str, key: &str) -> Option<f64> {
    row(text, key)?.first().copied()
}

pub fn ticks_to_ns(ticks: f64) -> f64 {
    ticks * 1e9 / rustix::param::clock_ticks_per_second() as f64
}

/// A `stat` file. Times are in nanoseconds.
pub struct Stat {
    pub comm: String,
    state: char,
    parent: u32,
    pub own: Totals,
    /// Of the children that it has waited for, and theirs.
    pub children: Totals,
}

pub struct Totals {
    pub user: f64,
    pub system: f64,
    pub faults: f64,
}

impl Stat {
    pub fn of_process(pid: u32) -> Option<Self> {
        Self::parse(&read(&format!("/proc/{pid}/stat"))?)
    }

    pub fn of_thread(thread: Thread) -> Option<Self> {
        Self::parse(&thread_file(thread, "stat")?)
    }

    fn parse(text: &str) -> Option<Self> {
        let (comm, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').take(15).collect();
        // Numbered as in proc_pid_stat(5).
        let field = |number: usize| fields.get(number - 3)?.parse::<f64>().ok();
        let totals = |user, system, minor, major| {
            let (user, system) = (ticks_to_ns(field(user)?), ticks_to_ns(field(system)?));
            Some(Totals {
                user,
                system,
                faults: field(minor)? + field(major)?,
            })
        };
        Some(Self {
            comm: comm.into(),
            state: rest.chars().next()?,
            parent: field(4)? as u32,
            own: totals(14, 15, 10, 12)?,
            children: totals(16, 17, 11, 13)?,
        })
    }

    pub fn is_runnable(&self) -> bool {
        self.state == 'R'
    }

    pub fn has_exited(&self) -> bool {
        matches!(self.state, 'Z' | 'X')
    }
}

pub fn thread_file(Thread { pid, tid }: Thread, name: &str) -> Option<String> {
    read(&format!("/proc/{pid}/task/{tid}/{name}"))
}

pub fn threads(pid: u32) -> Vec<Thread> {
    numbered(&format!("/proc/{pid}/task"))
        .into_iter()
        .map(|tid| Thread { pid, tid })
        .collect()
}

/// The processes that one thread has started or adopted.
pub fn children(thread: Thread) -> Vec<u32> {
    match thread_file(thread, "children") {
        Some(text) => text
            .split(' ')
            .filter_map(|word| word.parse().ok())
            .collect(),
        // Without CONFIG_PROC_CHILDREN, only the children know their parent.
        None if thread.pid == thread.tid
            && !fs::exists("/proc/thread-self/children").unwrap_or(true) =>
        {
            children_among(numbered("/proc"), thread.pid)
        }
        None => Vec::new(),
    }
}

fn children_among(mut processes: Vec<u32>, parent: u32) -> Vec<u32> {
    processes.retain(|&pid| {
        pid != parent && Stat::of_process(pid).is_some_and(|stat| stat.parent == parent)
    });
    processes
}

/// The children of the process that has these threads, sorted.
pub fn children_of_process(threads: &[Thread]) -> Vec<u32> {
    let processes = (threads.len() >= MANY_THREADS).then(|| numbered("/proc"));
    let mut found = match processes.filter(|all| all.len() < threads.len()) {
        Some(processes) => children_among(processes, threads[0].pid),
        None => threads.iter().copied().flat_map(children).collect(),
    };
    found.sort_unstable();
    found
}

/// These processes and their descendants, each after its parent, with their threads.
pub fn descend(mut pids: Vec<u32>) -> impl Iterator<Item = (u32, Vec<Thread>)> {
    std::iter::from_fn(move || {
        let pid = pids.pop()?;
        let threads = threads(pid);
        pids.extend(children_of_process(&threads));
        Some((pid, threads))
    })
}

pub fn numbered(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_look_like_the_fields_after_it() {
        let stat =
            Stat::parse("7 (a) Z 1 (\n) R 3 7 7 0 -1 0 10 200 1 20 0 0 0 0 20 0 1\n").unwrap();
        assert_eq!(
            (stat.comm.as_str(), stat.state, stat.parent),
            ("a) Z 1 (\n", 'R', 3)
        );
        assert_eq!((stat.own.faults, stat.children.faults), (11.0, 220.0));
        assert!(Stat::parse("7 (cut) R 3 7").is_none());
    }
}
