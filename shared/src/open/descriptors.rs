//! Room for file descriptors: each event takes one for each thread or CPU that it is opened on.

use crate::{Error, Result};
use rustix::{
    io::fcntl_dupfd_cloexec,
    process::{Resource, Rlimit, getrlimit, setrlimit},
    stdio::stderr,
};
use std::fs;

/// The standard streams, the output file and what a `Target` holds.
const OUR_OWN: u64 = 8;
/// Room for descriptors that we inherited or open in passing, such as those of sampled binaries.
const SLACK: u64 = 128;
/// The descriptors that the table has room for from the start. That takes 128 KiB.
const TABLE_SIZE: u64 = 16384;

/// Grows the kernel's table of our descriptors. It must be called before a second thread starts:
/// from then on each doubling of the table waits for an RCU grace period, which is about 10 ms.
pub fn grow_descriptor_table() {
    let _ = raise_descriptor_limit(0);
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let highest = limit.min(TABLE_SIZE).saturating_sub(1);
    let _ = fcntl_dupfd_cloexec(stderr(), highest as i32);
}

/// Makes room for this many events in all. The command still gets the limit that we were given.
pub fn raise_descriptor_limit(events: u64) -> Result<()> {
    let needed = events.saturating_add(OUR_OWN);
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if let Some(hard) = maximum
        && hard < needed
    {
        let message = format!("this needs {needed} file descriptors, and the hard limit is {hard}");
        let enough = needed.saturating_add(SLACK);
        let fix = format!("Raise it as root (ulimit -n {enough}), or observe less.");
        return Err(Error::unmeasurable(message).with_fix(fix));
    }
    if current == maximum {
        return Ok(());
    }

    // We take all that there is, since a sampler also keeps each sampled binary open.
    let raised = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
    match raised {
        Err(error) if current.is_some_and(|soft| soft < needed) => Err(Error::unmeasurable(
            format!("cannot make room for {needed} file descriptors: {error}"),
        )),
        _ => Ok(()),
    }
}

/// How many more events the hard limit has room for, beside all that is open now.
pub fn descriptors_left() -> u64 {
    let hard = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    let in_use = fs::read_dir("/proc/self/fd").map_or(OUR_OWN, |entries| entries.count() as u64);
    hard.saturating_sub(in_use)
        .saturating_sub(SLACK.min(hard / 8))
}
