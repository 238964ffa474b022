//! A sample's branch stack: the last taken branches, each a `perf_branch_entry`.

use super::Words;

/// The `PERF_SAMPLE_BRANCH_*` bits of `branch_sample_type`.
pub mod branch_filter {
    /// Every taken branch is recorded.
    pub const ANY: u64 = 1 << 3;
    /// The stack holds the calls that have not returned.
    pub const CALL_STACK: u64 = 1 << 11;
    /// A word with the hardware's index comes before the entries.
    pub const HW_INDEX: u64 = 1 << 17;
    /// A word of event counts for each entry comes after them.
    pub const COUNTERS: u64 = 1 << 19;
}

/// Each branch is its source, its target and its flags.
pub(super) const WORDS_PER_BRANCH: u64 = 3;

const MISPREDICTED: u64 = 1;
const PREDICTED: u64 = 1 << 1;
const CYCLES_SHIFT: u32 = 4;

/// One taken branch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BranchEntry {
    /// The address of the branch instruction.
    pub from: u64,
    /// The address that it went to.
    pub to: u64,
    /// Whether it was mispredicted, if the CPU tells.
    pub mispredicted: Option<bool>,
    /// The cycles since the branch before it, or 0 if the CPU does not tell.
    pub cycles: u16,
}

impl BranchEntry {
    /// The entries in the words of a branch stack, the latest first.
    pub fn all(words: Words<'_>) -> impl Iterator<Item = Self> {
        let mut words = words.iter();
        std::iter::from_fn(move || {
            let (from, to, flags) = (words.next()?, words.next()?, words.next()?);
            let is_told = flags & (MISPREDICTED | PREDICTED) != 0;
            Some(Self {
                from,
                to,
                mispredicted: is_told.then_some(flags & MISPREDICTED != 0),
                cycles: (flags >> CYCLES_SHIFT) as u16,
            })
        })
    }

    /// Whether the hardware had nothing to put into this entry.
    pub fn is_empty(self) -> bool {
        self.from == 0 && self.to == 0
    }
}
