//! Adds up samples by code address and by call stack, while they come. Nothing is named yet.
//!
//! Samples are not kept, so memory grows with the number of different addresses and stacks, and
//! not with the length of a run. A [`Collector`] takes each record through three steps.
//!
//! **Ordering.** The kernel writes to one ring for each CPU. The reader empties the rings one
//! after another, and one such pass is a *round*. So a sample may be read before the mapping that
//! explains it. Records therefore wait in a queue. At the end of a round, those go on, sorted by
//! time, that are no newer than the newest of the round before: every ring has been emptied since
//! then, so nothing older can still come.
//!
//! **Address spaces.** An address means something only in one process at one time. The records of
//! mmap, fork and exec are replayed, so that each sampled address becomes a module and an offset
//! in its file. That [`CodeAddress`] is the same in every process, and gets a small [`AddressId`].
//!
//! **Aggregation.** The sample's period is added to its address and, if stacks are wanted, to its
//! stack. Stacks are nodes of one [`Tree`], in which they share their common callers.
//!
//! Here process 7 maps `app` on CPU 1 and then runs on CPU 0, where it forks process 8:
//!
//! ```text
//! round  ring   time  record
//!   1    CPU 0   20   sample   pid 7, ip 0x5010, period 100
//!        CPU 1   10   mmap     pid 7, 0x5000..0x6000 is app from offset 0x1000
//!        CPU 1   30   sample   pid 8, ip 0x5010, period 50
//!   2    CPU 0   25   fork     pid 8 from pid 7      (written after round 1 had left CPU 0)
//!        CPU 1   40   sample   pid 8, ip 0x5020, period 70
//!
//! end of round 1   nothing goes on; the newest time is 30
//! end of round 2   10, 20, 25 and 30 go on, so pid 8 has its parent's mapping in time
//! finish           40 goes on
//!
//! result           app+0x1010   period 150, 2 samples
//!                  app+0x1020   period  70, 1 sample
//! ```
//!
//! Ordering happens on the caller's thread, and the other two steps on a thread of the collector.
//! The result is [`Samples`], whose addresses [`crate::symbols`] then names, each of them once.

mod address_spaces;
mod aggregate;
mod branches;
mod collector;
mod data_source;
mod deferred;
mod generated;
mod interpreted;
mod memory;
mod modules;
mod nests;
mod order;
mod origin;
mod skid;
mod stack;
mod tasks;
mod thinning;
mod threads;
mod timeline;
mod tree;
mod unwind;

pub use address_spaces::{AddressId, AddressSpaces, CodeAddress};
pub use branches::{BranchSums, Branches, Passage};
pub use collector::Collector;
pub use data_source::Level;
pub use generated::RuntimeProcess;
pub use memory::{Accesses, Cost, Line, Lines, Touch};
pub use modules::{ModuleId, Modules};
pub use nests::NestSite;
pub use origin::Origin;
pub(crate) use stack::StackWalker;
pub use tasks::{Comm, ThreadSamples};
pub use threads::{ThreadTrace, ThreadTraces};
pub use timeline::{Moment, Timeline};
pub use tree::{NodeId, Tree};
pub use unwind::registers_for_unwinding;

use rustc_hash::FxHashMap;
use shared::{analyse::sampled::Cell, event::Access, probe::regions::NestId};

/// What a collection keeps beyond the weight of each address.
#[derive(Debug, Clone, Default)]
pub struct Wanted {
    /// Whether to keep the weight of each call stack.
    pub stacks: bool,
    /// Whether rare stacks may be merged, so that memory stays flat. They never are with a timeline.
    pub merges_rare_stacks: bool,
    /// Whether to keep every sample, with its time and its thread.
    pub timeline: bool,
    /// Whether to keep the branch records. A sampler then asks the CPU for them.
    pub branches: bool,
    /// The only kind of access to keep, from a PMU that samples all instructions alike.
    pub access: Option<Access>,
    /// The names of the only processes and threads whose samples are kept, if there are any.
    pub comms: Vec<String>,
    /// Whether to keep only the samples within regions.
    pub only_in_regions: bool,
}

/// The sum of some samples of one event.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SampleWeight {
    /// The sum of the samples' periods, which is how many events they stand for.
    pub period: u64,
    /// The number of samples.
    pub samples: u64,
}

impl SampleWeight {
    /// Adds the samples of `other` to these.
    pub fn add(&mut self, other: Self) {
        self.period = self.period.saturating_add(other.period);
        self.samples += other.samples;
    }

    /// This weight as a percentage of `whole`: by period, or by samples if `whole` has no period.
    pub fn percent_of(self, whole: Self) -> f64 {
        if whole.period == 0 {
            100.0 * self.samples as f64 / whole.samples.max(1) as f64
        } else {
            100.0 * self.period as f64 / whole.period as f64
        }
    }
}

/// The samples of one event, added up.
#[derive(Debug, Default)]
pub struct EventSamples {
    /// The weight of all the event's samples.
    pub total: SampleWeight,
    /// The weight of the samples at each code address.
    pub by_site: FxHashMap<AddressId, SampleWeight>,
    /// The weight of each call stack. It is empty unless stacks or a timeline were wanted.
    pub by_stack: FxHashMap<NodeId, SampleWeight>,
    /// The weight of the samples within regions.
    pub by_nest: FxHashMap<NestSite, SampleWeight>,
    /// The weight of the samples in the processes of each name.
    pub by_process_name: FxHashMap<Comm, SampleWeight>,
    /// The busiest threads, the busiest first.
    pub threads: Vec<ThreadSamples>,
    /// The weight of the samples of time in the kernel's idle task. No other sum has them.
    pub idle: SampleWeight,
    /// The number of samples in tasks whose names were not wanted. No other sum has them.
    pub unselected: u64,
    /// The number of samples outside the region that was wanted. No other sum has them.
    pub outside_region: u64,
    /// The levels and latencies of the samples that are loads or stores.
    pub accesses: Accesses,
    /// The samples' branch records, if they were wanted.
    pub branches: Branches,
    /// Whether the PMU vouched for the address of any sample.
    pub has_exact: bool,
    /// The number of samples whose stacks lack their outermost callers.
    pub cut_stacks: u64,
    /// The number of this event's own samples that were lost.
    pub lost: u64,
    /// The number of records, of any event, that a full ring dropped before one of this event's.
    pub ring_lost: u64,
    /// How often the kernel paused the event for interrupting too often.
    pub throttled: u64,
}

/// The result of a collection.
pub struct Samples {
    /// The samples of each event, in the order in which the collector was given the events.
    pub events: Vec<EventSamples>,
    /// The code addresses that were sampled or are callers, and their modules.
    pub spaces: AddressSpaces,
    /// How many samples the events of the functions' trees have at each address, by cell.
    pub cells: FxHashMap<(AddressId, Cell), u32>,
    /// The same for each nest of regions.
    pub cells_by_nest: FxHashMap<(NestId, Cell), u32>,
    /// The call stacks of all events. Each frame is an [`AddressId`].
    pub tree: Tree,
    /// The cache lines that sampled loads and stores accessed.
    pub lines: Lines,
    /// Every sample with its time, if a timeline was wanted.
    pub timeline: Timeline,
    /// A few stacks of each thread. Only a live run with stacks has them.
    pub thread_traces: ThreadTraces,
    /// The times of the first and the last sample, if there was any.
    pub span: Option<(u64, u64)>,
    /// The number of records that could not be decoded.
    pub damaged: u64,
}

impl Samples {
    /// The state before the first event and the first record.
    pub(crate) fn new(origin: Origin) -> Self {
        Self {
            events: Vec::new(),
            spaces: AddressSpaces::new(Modules::new(origin)),
            cells: FxHashMap::default(),
            cells_by_nest: FxHashMap::default(),
            tree: Tree::default(),
            lines: Lines::default(),
            timeline: Timeline::default(),
            thread_traces: ThreadTraces::default(),
            span: None,
            damaged: 0,
        }
    }
}
