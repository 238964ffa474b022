//! Waits for the tool before us in a pipeline.

use super::signals::{self, Activity, ActivityGuard};
use crate::{Result, record::START_PREFIX};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{FileType, fstat},
    io::retry_on_intr,
    pipe::{SpliceFlags, tee},
    stdio::stdin,
};
use std::{
    ffi::OsString,
    io::{self, Read},
    os::fd::AsFd,
    time::{Duration, SystemTime},
};

/// A measuring tool has written its `start` record by this long after the shell made the pipe.
const START_RECORD_WITHIN: Duration = Duration::from_secs(1);
/// How long an input may be silent before we say that we are waiting for it.
const TELL_AFTER: Duration = Duration::from_millis(1500);

/// An input that may never end. When it falls silent, the user is told once what we wait for.
///
/// We cannot give up on it. A pipe that ssh or a CI server has left open looks just like one from
/// `tddrill | jq`, which is silent until its run has ended.
pub struct AwaitedInput<R> {
    input: R,
    name: String,
    has_begun: bool,
    must_tell: bool,
}

impl<R> AwaitedInput<R> {
    /// Wraps an input, whose `name` is for the message.
    pub fn new(input: R, name: impl Into<String>) -> Self {
        Self {
            input,
            name: name.into(),
            has_begun: false,
            must_tell: true,
        }
    }
}

impl<R: Read + AsFd> Read for AwaitedInput<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.must_tell && !becomes_readable(&self.input, TELL_AFTER) {
            self.must_tell = false;
            signals::tell(
                &format!("waiting for {}, which is open but silent", self.name),
                "If nothing is to come from there, end this and add </dev/null to the command.",
            );
        }
        let length = self.input.read(buffer)?;

        // A measuring tool is silent until its run has ended, and shows its own progress.
        if !self.has_begun && buffer[..length].starts_with(START_PREFIX.as_bytes()) {
            self.must_tell = false;
            signals::upstream_began_a_run();
        }
        self.has_begun = true;
        Ok(length)
    }
}

/// Has `read` read stdin, and lets it go on after a signal that reached the whole pipeline: the
/// last tool must live to show the result so far. `command` is the words of our own command.
///
/// Afterwards, [`stop_request`](super::stop_request) tells whether a run may start.
pub fn await_upstream<T>(command: &[OsString], read: impl FnOnce() -> Result<T>) -> Result<T> {
    let _reading = ActivityGuard::begin(Activity::Reading, command)?;
    let result = read();

    // The signal is why the input was cut short.
    if result.is_err()
        && let Some(signal) = signals::stop_request()
    {
        signals::die_of(signal);
    }
    result
}

/// Whether stdin is a pipe that begins with the `start` record of a measuring tool.
///
/// Stdin may be the workload's input, so nothing is taken from it. Its writer may be waiting for
/// the workload, so a silent pipe is waited for only while it is new.
pub fn stdin_announces_a_run() -> bool {
    let Ok(pipe) = fstat(stdin()) else {
        return false;
    };
    if FileType::from_raw_mode(pipe.st_mode) != FileType::Fifo {
        return false;
    }

    let made = Duration::new(pipe.st_ctime as u64, pipe.st_ctime_nsec as u32);
    let age = (SystemTime::UNIX_EPOCH + made)
        .elapsed()
        .unwrap_or_default();
    becomes_readable(stdin(), START_RECORD_WITHIN.saturating_sub(age));

    peek(START_PREFIX.len()).is_ok_and(|start| start == START_PREFIX.as_bytes())
}

fn becomes_readable(input: impl AsFd, within: Duration) -> bool {
    let timeout = Timespec::try_from(within).unwrap_or_default();
    let mut polled = [PollFd::new(&input, PollFlags::IN)];
    retry_on_intr(|| poll(&mut polled, Some(&timeout))) != Ok(0)
}

/// Copies up to so many of the bytes that wait in the pipe on stdin, and leaves them there.
fn peek(length: usize) -> io::Result<Vec<u8>> {
    let (mut reader, writer) = io::pipe()?;
    tee(stdin(), &writer, length, SpliceFlags::NONBLOCK)?;
    drop(writer);

    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes)?;
    Ok(bytes)
}
