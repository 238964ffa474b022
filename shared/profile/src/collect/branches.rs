//! Adds up the branch records of samples.
//!
//! A sample has the last 16 or 32 taken branches. Between the target of one and the source of the
//! next, the code ran straight on. So each entry is counted together with the end of that *run*:
//!
//! ```text
//! entries, the oldest first    passage
//! 0x30 -> 0x10                 0x30 -> 0x10, then on to 0x30
//! 0x30 -> 0x10                 0x30 -> 0x10, then on to 0x48
//! 0x48 -> 0x90                 0x48 -> 0x90, and the rest is unknown
//! ```

use super::{AddressId, AddressSpaces};
use crate::decode::{BranchEntry, Sample};
use rustc_hash::FxHashMap;

/// A taken branch, and the straight run of code after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Passage {
    /// The branch instruction.
    pub from: AddressId,
    /// Its target, at which the run starts.
    pub to: AddressId,
    /// The next taken branch, at which the run ends. The latest entry of a sample has none.
    pub next: Option<AddressId>,
}

/// The sums of some entries.
#[derive(Debug, Clone, Copy, Default)]
pub struct BranchSums {
    /// The number of entries.
    pub taken: u64,
    /// The number of those that were mispredicted.
    pub mispredicted: u64,
    /// The cycles of the runs before them.
    pub cycles_before: u64,
    /// The cycles of the runs after them.
    pub cycles_after: u64,
}

impl BranchSums {
    /// Adds the entries of `other` to these.
    pub fn add(&mut self, other: Self) {
        self.taken += other.taken;
        self.mispredicted += other.mispredicted;
        self.cycles_before += other.cycles_before;
        self.cycles_after += other.cycles_after;
    }
}

/// The branch records of one event, added up.
#[derive(Debug, Default)]
pub struct Branches {
    /// The sums of each passage.
    pub by_passage: FxHashMap<Passage, BranchSums>,
    /// The address of each source and target, in the first process that was seen there.
    pub process_addresses: FxHashMap<AddressId, u64>,
    /// Whether any entry told if it was predicted.
    pub has_predictions: bool,
    /// Whether any entry had cycles.
    pub has_cycles: bool,
}

impl Branches {
    /// Adds the entries of a sample.
    pub(super) fn add(&mut self, sample: &Sample, spaces: &mut AddressSpaces) {
        let mut next = None;
        let mut cycles_after = 0;

        for entry in BranchEntry::all(sample.branches) {
            if entry.is_empty() {
                (next, cycles_after) = (None, 0);
                continue;
            }
            let from = spaces.in_process(sample.pid, entry.from);
            let to = spaces.in_process(sample.pid, entry.to);

            let sums = self.by_passage.entry(Passage { from, to, next });
            let sums = sums.or_insert_with(|| {
                self.process_addresses.entry(from).or_insert(entry.from);
                self.process_addresses.entry(to).or_insert(entry.to);
                BranchSums::default()
            });
            sums.add(BranchSums {
                taken: 1,
                mispredicted: (entry.mispredicted == Some(true)).into(),
                cycles_before: entry.cycles.into(),
                cycles_after,
            });
            self.has_predictions |= entry.mispredicted.is_some();
            self.has_cycles |= entry.cycles > 0;

            (next, cycles_after) = (Some(from), entry.cycles.into());
        }
    }
}
