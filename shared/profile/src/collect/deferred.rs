//! Joins samples with the user frames that the kernel sends later, after `--call-graph fp,defer`.
//!
//! Such a sample's chain ends in a cookie. When its thread returns to user mode, the kernel walks
//! the stack once for all samples with that cookie:
//!
//! ```text
//! SAMPLE               KERNEL, copy_page, do_fault, USER_DEFERRED, 7
//! CALLCHAIN_DEFERRED   7: fill, main
//!
//! joined               KERNEL, copy_page, do_fault, USER, fill, main
//! ```

use super::stack::CONTEXT_USER;
use crate::decode::{Raw, Sample, Words, bytes_of};
use std::collections::VecDeque;

/// In a call chain, the marker that a cookie follows.
const CONTEXT_USER_DEFERRED: u64 = -640i64 as u64;
/// Past this many waiting samples, the oldest goes on with the kernel's frames alone.
const MAX_WAITING: usize = 4096;

/// A sample that waits for its user frames.
pub struct Waiting {
    pub tid: u32,
    pub cookie: u64,
    /// The whole record.
    pub record: Vec<u8>,
}

/// The samples that wait, the oldest first.
#[derive(Default)]
pub struct DeferredSamples(VecDeque<Waiting>);

impl DeferredSamples {
    /// Keeps a sample. Gives the oldest one back if too many wait.
    pub fn hold(&mut self, raw: Raw, tid: u32, cookie: u64) -> Option<Waiting> {
        self.0.push_back(Waiting {
            tid,
            cookie,
            record: raw.whole.into(),
        });
        if self.0.len() > MAX_WAITING {
            return self.0.pop_front();
        }
        None
    }

    /// Takes out the samples that are to wait no longer.
    pub fn release(&mut self, is_due: impl Fn(&Waiting) -> bool) -> VecDeque<Waiting> {
        let (due, waiting) = self.0.drain(..).partition(is_due);
        self.0 = waiting;
        due
    }
}

/// The cookie at the end of a sample's chain, if its user frames come later.
pub fn cookie(sample: &Sample) -> Option<u64> {
    let marker = sample.chain.iter().len().checked_sub(2)?;
    if sample.chain.get(marker)? != CONTEXT_USER_DEFERRED {
        return None;
    }
    sample.chain.get(marker + 1)
}

/// The bytes of a chain in which `user_frames` have taken the place of the cookie.
pub fn joined_chain(chain: Words, user_frames: Words) -> Vec<u8> {
    let kernel_frames = chain.iter().take_while(|&it| it != CONTEXT_USER_DEFERRED);
    let joined = kernel_frames
        .chain([CONTEXT_USER])
        .chain(user_frames.iter());
    bytes_of(&Vec::from_iter(joined))
}
