//! Waits for the tool before us in a pipeline.

use super::{
    procfs::{self, Stat},
    signals::{StopSignals, die_of},
};
use crate::{
    Error, Result,
    record::{Note, NoteCode},
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::{fs, io, os::unix::process::parent_id, process, thread, time::Duration};

/// The tool before us may take three seconds to end its workload.
const PATIENCE: Timespec = Timespec {
    tv_sec: 4,
    tv_nsec: 0,
};
/// The tools that run a workload, and write their records once it has ended.
const MEASURING: [&str; 3] = ["tddrill", "tdstat", "tdsample"];
/// How often, a millisecond apart, we look whether a copy of the shell has become its command.
const MOST_LOOKS: usize = 250;

/// Ctrl-C reaches every tool of a pipeline at once, and the last one must live to show the result so far.
/// This lets `read` go on for a moment after a request to stop. The request stands, so no `Target` starts afterwards.
pub fn await_upstream<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    let failed = |error| Error::unmeasurable(format!("cannot catch signals: {error}"));
    let (catcher, (ended, reading)) = (
        StopSignals::new().map_err(failed)?,
        io::pipe().map_err(failed)?,
    );
    let obey = || catcher.request().inspect(|request| die_of(request.signal));
    let watch = || {
        let mut fds = [
            PollFd::new(&ended, PollFlags::IN),
            PollFd::from_borrowed_fd(catcher.fd(), PollFlags::IN),
        ];
        let _ = rustix::io::retry_on_intr(|| poll(&mut fds, None));
        if rustix::io::retry_on_intr(|| poll(&mut fds[..1], Some(&PATIENCE))) == Ok(0) {
            obey();
        }
    };
    thread::scope(|scope| {
        let _closes_when_read = reading;
        thread::Builder::new()
            .spawn_scoped(scope, watch)
            .map_err(failed)?;
        // The signal is why the input was cut short.
        read().inspect_err(|_| _ = obey())
    })
}

/// Where stdin is the workload's and a measurement writes to it, waits for that to end, and reads nothing.
/// Any other writer may be waiting for the workload, so it is the writer that has to be known.
pub fn await_measurement() -> Option<Note> {
    let pipe = fs::read_link("/proc/self/fd/0")
        .ok()
        .filter(|file| file.to_string_lossy().starts_with("pipe:"))?;
    let is_pipe = |pid: u32, fd: u32| {
        fs::read_link(format!("/proc/{pid}/fd/{fd}")).is_ok_and(|file| file == pipe)
    };
    // The shell may be just moving it down to stdout, so the search goes down too.
    let has_pipe = |pid| {
        procfs::numbered(&format!("/proc/{pid}/fd"))
            .into_iter()
            .rev()
            .any(|fd| is_pipe(pid, fd))
    };
    let siblings = procfs::children_of_process(&procfs::threads(parent_id()));
    let tool = siblings
        .into_iter()
        .filter(|&pid| pid != process::id() && has_pipe(pid))
        .find_map(|pid| measuring_tool(&settled_command(pid).filter(|_| is_pipe(pid, 1))?))?;
    let mut stdin = [PollFd::from_borrowed_fd(
        rustix::stdio::stdin(),
        PollFlags::IN,
    )];
    rustix::io::retry_on_intr(|| poll(&mut stdin, None))
        .ok()
        .filter(|_| stdin[0].revents().contains(PollFlags::IN))?;
    let message = format!(
        "The records of {tool} went to the workload's stdin, since an option says what to sample."
    );
    Some(
        Note::new(NoteCode::RecordsUnread, message)
            .with_fix("To see both results, join the two commands by `;`, not by `|`."),
    )
}

/// The tool in a command line, if it runs a workload and has stdout for its records. It may come after `taskset`.
fn measuring_tool(command: &str) -> Option<&'static str> {
    let mut words = command.split_once("\0--\0")?.0.split('\0');
    let tool = words.find_map(|word| {
        MEASURING
            .into_iter()
            .find(|&tool| word.rsplit('/').next() == Some(tool))
    })?;
    let frees_stdout = |word: &str| {
        ["-o", "--output", "--format"]
            .iter()
            .any(|option| word.starts_with(option))
    };
    (!words.any(frees_stdout)).then_some(tool)
}

/// The shell has started what comes before us, but that may not have come to its exec yet.
fn settled_command(pid: u32) -> Option<String> {
    let command = |pid| procfs::read(&format!("/proc/{pid}/cmdline"));
    let shell = command(parent_id());
    for _ in 0..MOST_LOOKS {
        let (is_busy, own) = (Stat::of_process(pid)?.is_busy(), command(pid)?);
        if !is_busy || (!own.is_empty() && Some(&own) != shell.as_ref()) {
            return Some(own);
        }
        thread::sleep(Duration::from_millis(1));
    }
    None
}
