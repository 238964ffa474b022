//! Where and when samples were taken, which decides whether a file can be the one that was sampled.

use std::{
    ffi::CStr,
    time::{Duration, SystemTime},
};

/// perf's clock is not steered as the monotonic one is, and may lag it by one part in this many.
const CLOCK_DRIFT: u64 = 10_000;

/// Where the records of a collection come from.
#[derive(Debug, Clone, Copy)]
pub enum Origin {
    /// The rings of a run on this machine.
    Live {
        /// The wall time at which the records' clock read 0.
        boot: SystemTime,
        /// The wall time at which sampling began.
        started: SystemTime,
    },
    /// A recording.
    File {
        /// The wall time at which the file was last written.
        written: SystemTime,
        /// Whether the file names no other host and no other kernel than this machine's.
        same_host: bool,
        /// Whether its times are those of a real clock. A file that names its host comes from a
        /// recorder, and has such times.
        has_clock: bool,
    },
}

impl Origin {
    /// The origin of a run that begins on this machine at this moment.
    pub fn live() -> Self {
        Self::Live {
            boot: boot_time(),
            started: SystemTime::now(),
        }
    }

    /// The origin of a recording. `hostname` and `os_release` are empty if it does not say them.
    pub fn file(hostname: &str, os_release: &str, written: SystemTime) -> Self {
        let here = rustix::system::uname();
        Self::File {
            written,
            same_host: may_be(hostname, here.nodename()) && may_be(os_release, here.release()),
            has_clock: !hostname.is_empty(),
        }
    }

    /// Whether the samples were taken on this machine, as far as is known.
    pub(super) fn is_here(self) -> bool {
        match self {
            Self::Live { .. } => true,
            Self::File { same_host, .. } => same_host,
        }
    }

    /// The latest wall time at which a binary can have changed, if it is the one that a mapping of
    /// this `time` means.
    pub(super) fn not_after(self, time: u64) -> SystemTime {
        match self {
            Self::Live { boot, started } => started.max(boot + Duration::from_nanos(time)),
            Self::File { written, .. } => written,
        }
    }

    /// The earliest wall time that a record's `time` can mean, in a recording that went on until
    /// `later`. It is not known for a recording from before this boot.
    pub(super) fn not_before(self, time: u64, later: u64) -> Option<SystemTime> {
        match self {
            Self::Live { boot, .. } => boot.checked_add(Duration::from_nanos(time)),
            Self::File { written, .. } => {
                // The records' clock stands still while the machine is suspended.
                let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
                let boot = SystemTime::now().checked_sub(uptime.try_into().ok()?)?;
                let earliest = |time: u64| boot + Duration::from_nanos(time - time / CLOCK_DRIFT);
                (earliest(later) <= written).then(|| earliest(time))
            }
        }
    }

    /// The wall time at which a recording ended, from the time of its last sample.
    ///
    /// A copy or a stream is newer than its recording, so this may date it better than its file
    /// does. After another boot, the result is only later than the true time.
    pub(super) fn end(self, last_sample: u64) -> Option<SystemTime> {
        let has_clock = matches!(
            self,
            Self::File {
                has_clock: true,
                ..
            }
        );
        if !has_clock || last_sample == 0 {
            return None;
        }

        let drift = Duration::from_nanos(last_sample / CLOCK_DRIFT);
        Some(boot_time() + Duration::from_nanos(last_sample) + drift)
    }
}

/// Whether a name in a recording may be this machine's. A file that was cut off has empty names.
fn may_be(recorded: &str, ours: &CStr) -> bool {
    recorded.is_empty() || recorded.as_bytes() == ours.to_bytes()
}

/// The wall time at which the monotonic clock read 0.
fn boot_time() -> SystemTime {
    let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    SystemTime::now() - Duration::try_from(uptime).unwrap_or_default()
}
