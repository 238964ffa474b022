//! Knows the regions that each thread is in, at the time of the sample that is being added.
//!
//! A thread's transitions become records of a kind of our own. They are put in order together with
//! the kernel's, so the latest one before a sample tells its nest.

use super::{AddressId, NodeId};
use crate::decode::Raw;
use rustc_hash::FxHashMap;
use shared::probe::regions::{NestId, Transition};

/// A kind of record that neither the kernel nor perf has.
pub(super) const TRANSITION: u32 = u32::from_le_bytes(*b"nest");
const RECORD_BYTES: usize = Raw::HEADER + 8;

/// Where a sample within some regions was taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct NestSite {
    /// The regions.
    pub nest: NestId,
    /// The address that it is charged to.
    pub address: AddressId,
    /// Its stack, if it has one.
    pub stack: Option<NodeId>,
}

/// The record of a transition. Its time goes beside it.
pub(super) fn encode(transition: Transition) -> [u8; RECORD_BYTES] {
    let word = u64::from(transition.tid) << 32 | u64::from(transition.nest.0);
    let mut record = [0; RECORD_BYTES];
    record[..Raw::HEADER].copy_from_slice(&Raw::header(TRANSITION, 0, RECORD_BYTES as u16));
    record[Raw::HEADER..].copy_from_slice(&word.to_le_bytes());
    record
}

/// The nest of each thread that is in one.
#[derive(Default)]
pub(super) struct Nests(FxHashMap<u32, NestId>);

impl Nests {
    /// Takes in a record that [`encode`] made.
    pub fn follow(&mut self, raw: Raw) {
        let Some(&word) = raw.whole.last_chunk() else {
            return;
        };
        let word = u64::from_le_bytes(word);
        let (tid, nest) = ((word >> 32) as u32, NestId(word as u32));
        if nest == NestId::OUTSIDE {
            self.forget(tid);
        } else {
            self.0.insert(tid, nest);
        }
    }

    pub fn forget(&mut self, tid: u32) {
        self.0.remove(&tid);
    }

    pub fn of(&self, tid: u32) -> Option<NestId> {
        self.0.get(&tid).copied()
    }
}
