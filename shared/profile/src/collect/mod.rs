//! Records into tallies by site and by stack, as they come. Nothing is named yet.

mod collector;
mod fold;
mod memory;
mod modules;
mod order;
mod origin;
mod spaces;
mod tree;
mod unwind;
mod walk;

pub use collector::Collector;
pub use memory::{Accesses, Cost, Line, Lines};
pub use modules::{ModuleId, Modules};
pub use origin::Origin;
pub use spaces::{AddressId, AddressSpaces};
pub use tree::{NodeId, Tree};
pub use unwind::registers_for_unwinding;

use rustc_hash::FxHashMap;
use shared::event::Access;

/// What to keep beyond the tally of each site.
#[derive(Debug, Clone, Copy, Default)]
pub struct Wanted {
    pub stacks: bool,
    /// Every sample, with its time and thread.
    pub timeline: bool,
    /// Only these accesses, from a PMU that samples all instructions alike.
    pub access: Option<Access>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SampleWeight {
    pub period: u64,
    pub samples: u64,
}

impl SampleWeight {
    pub fn add(&mut self, other: Self) {
        self.period = self.period.saturating_add(other.period);
        self.samples += other.samples;
    }

    pub fn percent_of(self, whole: Self) -> f64 {
        match whole.period {
            0 => 100.0 * self.samples as f64 / whole.samples.max(1) as f64,
            period => 100.0 * self.period as f64 / period as f64,
        }
    }
}

/// The samples of one event.
#[derive(Debug, Default)]
pub struct EventSamples {
    pub total: SampleWeight,
    pub by_site: FxHashMap<AddressId, SampleWeight>,
    pub by_stack: FxHashMap<NodeId, SampleWeight>,
    pub accesses: Accesses,
    /// The PMU vouches for the address of some sample.
    pub has_exact: bool,
    /// The samples whose stacks lack their first callers.
    pub cut_stacks: u64,
    pub lost: u64,
    /// Records of any event that a full ring dropped before one of this event's.
    pub ring_lost: u64,
    pub throttled: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub event: usize,
    pub time: u64,
    pub period: u64,
    pub pid: u32,
    pub tid: u32,
    pub stack: NodeId,
}

pub struct Samples {
    pub events: Vec<EventSamples>,
    pub spaces: AddressSpaces,
    /// Its frames are sites.
    pub tree: Tree,
    pub lines: Lines,
    pub timeline: Vec<Moment>,
    /// Kept only for the timeline.
    pub thread_names: FxHashMap<u32, String>,
    /// The times of the first and the last sample.
    pub span: Option<(u64, u64)>,
    pub damaged: u64,
}
