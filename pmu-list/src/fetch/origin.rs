//! Gets a file from the first of several sources that gives it, with retries.

use super::{
    pins::Pin,
    source::{Failure, INTEL_COMMIT, LINUX_TAG, Source, agent},
};
use shared::{Error, Result};
use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};
use ureq::Agent;

/// The pauses before the second and later attempts, unless a server asks for a longer one.
const PAUSES: [Duration; 3] = [
    Duration::from_millis(250),
    Duration::from_secs(1),
    Duration::from_secs(4),
];

/// A source that asks for a longer pause than this is given up.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// All sources of the files.
pub struct Origin {
    agent: Agent,
    sources: Vec<Candidate>,
}

struct Candidate {
    source: Source,
    /// Its last attempt failed, so other files try it last.
    is_failing: AtomicBool,
}

impl Origin {
    /// The sources that `--from` names, or else the vendors'.
    pub fn new(from: &[String]) -> Result<Self> {
        let mut sources = Vec::new();
        for text in from {
            sources.push(Source::parse(text)?);
        }
        if sources.is_empty() {
            sources = vec![Source::GitHub, Source::Fallback];
        }

        let candidates = sources.into_iter().map(|source| Candidate {
            source,
            is_failing: AtomicBool::new(false),
        });
        Ok(Self {
            agent: agent(),
            sources: candidates.collect(),
        })
    }

    /// Tells whether files may come over the network, and so are worth keeping after a failure.
    pub fn is_remote(&self) -> bool {
        let mut sources = self.sources.iter();
        sources.any(|candidate| !matches!(candidate.source, Source::Folder(_)))
    }

    /// Gets a file, and checks that it is the pinned one. Each source is tried before any is tried
    /// again.
    pub fn get(&self, pin: &Pin) -> Result<Vec<u8>> {
        let mut hopeful: Vec<_> = self.sources.iter().collect();
        hopeful.sort_by_key(|candidate| candidate.is_failing.load(Relaxed));

        let mut bytes = Vec::new();
        let mut given_up = Vec::new();
        let mut pauses = PAUSES.into_iter();
        while !hopeful.is_empty() {
            let usual_pause = pauses.next();
            let mut pause = Duration::ZERO;

            for candidate in std::mem::take(&mut hopeful) {
                let attempt = candidate.source.complete(&self.agent, pin, &mut bytes);
                candidate.is_failing.store(attempt.is_err(), Relaxed);
                let Err(failure) = attempt else {
                    return Ok(bytes);
                };

                match (usual_pause, failure.retry_after) {
                    (Some(usual), Some(wish)) if wish <= LONGEST_PAUSE => {
                        log::debug!("{} is to be tried again: {}", pin.path, failure.cause);
                        pause = pause.max(usual).max(wish);
                        hopeful.push(candidate);
                    }
                    _ => given_up.push((&candidate.source, failure)),
                }
            }
            thread::sleep(pause);
        }
        Err(cannot_fetch(pin, &given_up))
    }
}

/// The error for a file that no source gave.
fn cannot_fetch(pin: &Pin, failures: &[(&Source, Failure)]) -> Error {
    let mut causes = Vec::new();
    for (source, failure) in failures {
        let address = without_password(&source.address(&pin.path));
        causes.push(format!("{address}: {}", failure.cause));
    }
    let causes = causes.join("; nor ");
    let message = format!("cannot fetch {causes}; nothing was changed");

    let Some((source, failure)) = failures.last() else {
        return Error::usage(message);
    };
    let fix = match source {
        Source::GitHub | Source::Fallback => "check the network and HTTPS_PROXY and run this \
            again, which goes on where it stopped; or name a mirror with --from"
            .into(),
        Source::Server(_) | Source::Folder(_) => format!(
            "a mirror holds intel-perfmon/ at commit {INTEL_COMMIT:.12} \
             and linux-pmu-events/ of {LINUX_TAG}"
        ),
    };
    Error::new(failure.kind, message).with_fix(fix)
}

/// An address without its user and password, since messages end up in logs.
fn without_password(address: &str) -> String {
    if let Some((scheme, rest)) = address.split_once("://")
        && let Some((_, rest)) = rest.rsplit_once('@')
    {
        return format!("{scheme}://{rest}");
    }
    address.into()
}
