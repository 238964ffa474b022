//! Where and when samples were taken, which decides whether a file can be the one that was sampled.

use std::time::{Duration, SystemTime};

/// perf's clock is not steered as the monotonic one is, and may lag it by one part in this many.
const CLOCK_DRIFT: u64 = 10_000;

#[derive(Debug, Clone, Copy)]
pub enum Origin {
    /// Here and now. `boot` is the wall time at which the records' clock read 0.
    Live {
        boot: SystemTime,
        started: SystemTime,
    },
    File {
        written: SystemTime,
        same_host: bool,
        /// It names its host, as a recorder's file does, so its times are those of a real clock.
        has_clock: bool,
    },
}

impl Origin {
    pub fn live() -> Self {
        Self::Live {
            boot: boot(),
            started: SystemTime::now(),
        }
    }

    pub fn file(hostname: &str, os_release: &str, written: SystemTime) -> Self {
        let here = rustix::system::uname();
        // A file that was cut off does not say.
        let fits = |said: &str, ours: &std::ffi::CStr| {
            said.is_empty() || said.as_bytes() == ours.to_bytes()
        };
        Self::File {
            written,
            same_host: fits(hostname, here.nodename()) && fits(os_release, here.release()),
            has_clock: !hostname.is_empty(),
        }
    }

    pub(super) fn is_here(self) -> bool {
        matches!(
            self,
            Self::Live { .. }
                | Self::File {
                    same_host: true,
                    ..
                }
        )
    }

    /// A file that has changed after this is not the one that a record of this time means.
    pub(super) fn not_after(self, time: u64) -> SystemTime {
        match self {
            Self::Live { boot, started } => started.max(boot + Duration::from_nanos(time)),
            Self::File { written, .. } => written,
        }
    }

    /// A copy or a stream is newer than its recording, so the time of the last sample dates a file too.
    /// After another boot, that date is only later than the true one.
    pub(super) fn end(self, last_sample: u64) -> Option<SystemTime> {
        let is_dated = matches!(
            self,
            Self::File {
                has_clock: true,
                ..
            }
        ) && last_sample > 0;
        is_dated.then(|| {
            boot()
                + Duration::from_nanos(last_sample)
                + Duration::from_nanos(last_sample / CLOCK_DRIFT)
        })
    }
}

/// The wall time at which the monotonic clock read 0.
fn boot() -> SystemTime {
    let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    SystemTime::now() - Duration::try_from(uptime).unwrap_or_default()
}
