//! Waits for the tool before us in a pipeline.

use super::signals::{StopSignals, die_of};
use crate::{Error, Result, record::START_PREFIX};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{FileType, fstat},
    io::retry_on_intr,
    pipe::{SpliceFlags, tee},
    stdio::stdin,
};
use std::{
    io::{self, Read},
    thread,
    time::{Duration, SystemTime},
};

/// The tool before us may take three seconds to end its workload.
const PATIENCE: Timespec = Timespec {
    tv_sec: 4,
    tv_nsec: 0,
};
/// A measuring tool has written its `start` record by this long after the shell made the pipe.
const START_RECORD_WITHIN: Duration = Duration::from_secs(1);

/// Ctrl-C reaches every tool of a pipeline at once, and the last one must live to show the result so far.
/// This lets `read` go on for a moment after a request to stop. The request stands, so no `Target` starts afterwards.
pub fn await_upstream<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    let failed = |error| Error::unmeasurable(format!("cannot catch signals: {error}"));
    let (stop_signals, (ended, reading)) = (
        StopSignals::new().map_err(failed)?,
        io::pipe().map_err(failed)?,
    );
    let obey = || {
        stop_signals
            .request()
            .inspect(|request| die_of(request.signal))
    };
    let watch = || {
        let mut fds = [
            PollFd::new(&ended, PollFlags::IN),
            PollFd::from_borrowed_fd(stop_signals.fd(), PollFlags::IN),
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
    let patience = Timespec::try_from(START_RECORD_WITHIN.saturating_sub(age)).unwrap_or_default();
    let mut polled = [PollFd::from_borrowed_fd(stdin(), PollFlags::IN)];
    let _ = retry_on_intr(|| poll(&mut polled, Some(&patience)));

    peek(START_PREFIX.len()).is_ok_and(|start| start == START_PREFIX.as_bytes())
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
