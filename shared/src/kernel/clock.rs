//! Time, behind a trait, so that a test can run the loop on a simulated clock.

use rustix::{
    event::{PollFd, Timespec, poll},
    io::Errno,
    time::{ClockId, clock_gettime},
};
use std::{
    io,
    time::{Duration, Instant},
};

/// The source of time for a run: reading it, and waiting for it to pass.
pub trait Clock: Send + Sync {
    /// The present time.
    fn now(&self) -> Instant;

    /// The present time as samples and marks tell it: the nanoseconds of `CLOCK_MONOTONIC`.
    fn monotonic_ns(&self) -> u64 {
        let now = Duration::try_from(clock_gettime(ClockId::Monotonic));
        now.unwrap_or_default().as_nanos() as u64
    }

    /// The CPU time that the calling thread has used. It measures what our own work costs, where
    /// the wall clock would also count other programs' turns.
    fn cpu_time(&self) -> Duration;

    /// Sleeps until one of `fds` is ready, a signal comes, or `timeout` has passed.
    fn poll(&self, fds: &mut [PollFd], timeout: Option<Duration>) -> io::Result<()>;
}

/// The machine's own monotonic clock.
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn cpu_time(&self) -> Duration {
        clock_gettime(ClockId::ThreadCPUTime)
            .try_into()
            .unwrap_or_default()
    }

    fn poll(&self, fds: &mut [PollFd], timeout: Option<Duration>) -> io::Result<()> {
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        match poll(fds, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}
