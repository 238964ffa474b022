//! Room for a descriptor for each counter.

use crate::{Error, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The standard streams, the output file and what a `Target` holds.
const OUR_OWN: u64 = 8;
/// For descriptors that we inherited or open in passing.
const SLACK: u64 = 128;

/// Makes room for this many counters in all. The command still gets the limit that we were given.
pub fn raise_descriptor_limit(needed: u64) -> Result<()> {
    let needed = needed.saturating_add(OUR_OWN);
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if let Some(hard) = maximum.filter(|&hard| hard < needed) {
        let message = format!("this needs {needed} file descriptors, and the hard limit is {hard}");
        let fix = format!(
            "Raise it as root (ulimit -n {}), or observe less.",
            needed.saturating_add(SLACK)
        );
        return Err(Error::unmeasurable(message).with_fix(fix));
    }
    // All that there is, since a sampler also keeps each sampled binary open.
    let raised = if current == maximum {
        Ok(())
    } else {
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: maximum,
                maximum,
            },
        )
    };
    match raised {
        Err(error) if current.is_some_and(|soft| soft < needed) => Err(Error::unmeasurable(
            format!("cannot make room for {needed} file descriptors: {error}"),
        )),
        _ => Ok(()),
    }
}
