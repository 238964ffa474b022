//! Ctrl-C reaches every tool of a pipeline at once, and the last one must live to show the result so far.

use super::signals::{Catcher, die_of};
use crate::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::{io, thread};

/// The tool before us may take three seconds to end its workload.
const PATIENCE: Timespec = Timespec { tv_sec: 4, tv_nsec: 0 };

/// Lets `read` go on for a moment after a request to stop. The request stands, so no `Target` starts afterwards.
pub fn await_upstream<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    let failed = |error| Error::unmeasurable(format!("cannot catch signals: {error}"));
    let (catcher, (ended, reading)) = (Catcher::new().map_err(failed)?, io::pipe().map_err(failed)?);
    let obey = || catcher.request().inspect(|request| die_of(request.signal));
    let watch = || {
        let mut fds = [PollFd::new(&ended, PollFlags::IN), PollFd::from_borrowed_fd(catcher.fd(), PollFlags::IN)];
        let _ = rustix::io::retry_on_intr(|| poll(&mut fds, None));
        if rustix::io::retry_on_intr(|| poll(&mut fds[..1], Some(&PATIENCE))) == Ok(0) {
            obey();
        }
    };
    thread::scope(|scope| {
        let _closes_when_read = reading;
        thread::Builder::new().spawn_scoped(scope, watch).map_err(failed)?;
        // The signal is why the input was cut short.
        read().inspect_err(|_| _ = obey())
    })
}
