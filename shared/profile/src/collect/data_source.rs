//! Reads the kernel's `perf_mem_data_src`: the kind of a sampled access, and what served it.

use shared::event::Access;
use std::fmt;

const OP_LOAD: u64 = 1 << 1;
const OP_STORE: u64 = 1 << 2;
const LEVEL_HIT: u64 = 1 << 6;
const LEVEL_MISS: u64 = 1 << 7;
/// From this bit on, each of `LEVELS_BY_BIT` has one.
const LEVEL_BITS_SHIFT: u32 = 8;
const SNOOP_HITM: u64 = 1 << 23;
/// The four bits from this one on are an index into `LEVELS_BY_NUMBER`.
const LEVEL_NUMBER_SHIFT: u32 = 33;
const REMOTE: u64 = 1 << 37;
const SNOOP_PEER: u64 = 1 << 39;

/// The names of the `PERF_MEM_LVLNUM_*` numbers. The numbers 0 and 15 name no level.
const LEVELS_BY_NUMBER: [&str; 16] = [
    "",
    "L1",
    "L2",
    "L3",
    "L4",
    "L2 MHB",
    "Memory-side cache",
    "L0",
    "Uncached",
    "CXL",
    "I/O",
    "Any cache",
    "LFB/MAB",
    "RAM",
    "PMEM",
    "",
];

/// The levels of the `PERF_MEM_LVL_*` bits, which are all that older kernels give.
const LEVELS_BY_BIT: [(&str, Node); 11] = [
    ("L1", Node::Local),
    ("LFB/MAB", Node::Local),
    ("L2", Node::Local),
    ("L3", Node::Local),
    ("RAM", Node::Local),
    ("RAM", Node::Remote),
    ("RAM", Node::Remote),
    ("Any cache", Node::Remote),
    ("Any cache", Node::Remote),
    ("I/O", Node::Local),
    ("Uncached", Node::Local),
];

/// The `perf_mem_data_src` of a sample.
#[derive(Debug, Clone, Copy)]
pub struct DataSource(pub u64);

impl DataSource {
    pub fn is(self, access: Access) -> bool {
        self.has(if access == Access::Loads {
            OP_LOAD
        } else {
            OP_STORE
        })
    }

    pub fn is_load_or_store(self) -> bool {
        self.has(OP_LOAD | OP_STORE)
    }

    /// Whether the line was modified in another core's cache, or was handed over by one.
    pub fn is_contended(self) -> bool {
        self.has(SNOOP_HITM | SNOOP_PEER)
    }

    pub fn level(self) -> Level {
        let numbered = LEVELS_BY_NUMBER[(self.0 >> LEVEL_NUMBER_SHIFT & 0xf) as usize];
        let (name, node) = if numbered.is_empty() {
            let lowest_bit = (self.0 >> LEVEL_BITS_SHIFT).trailing_zeros() as usize;
            LEVELS_BY_BIT
                .get(lowest_bit)
                .copied()
                .unwrap_or(("", Node::Local))
        } else if self.has(REMOTE) {
            (numbered, Node::Remote)
        } else {
            (numbered, Node::Local)
        };

        let is_miss = self.has(LEVEL_MISS) && !self.has(LEVEL_HIT);
        Level {
            name,
            node,
            is_miss,
        }
    }

    fn has(self, bits: u64) -> bool {
        self.0 & bits != 0
    }
}

/// The NUMA node that served an access, as seen from the CPU that made it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    Local,
    Remote,
}

/// The level of the memory hierarchy that an access hit or missed. It prints as `Remote RAM hit`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Level {
    /// The name is empty if the level is not known.
    name: &'static str,
    node: Node,
    is_miss: bool,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.name.is_empty() {
            return f.write_str("unknown");
        }

        let node = if self.node == Node::Remote {
            "Remote "
        } else {
            ""
        };
        let outcome = if self.is_miss { "miss" } else { "hit" };
        write!(f, "{node}{} {outcome}", self.name)
    }
}
