//! The events of a recording, and the part that each plays.

use super::Layout;

/// The events that measure time.
const CLOCKS: [&str; 4] = ["cycles", "cpu-cycles", "cpu-clock", "task-clock"];
/// The events that are open only to carry records, or so that another event can be sampled.
const HELPERS: [&str; 2] = ["dummy", "mem-loads-aux"];

/// An event whose records are in a ring or a file.
#[derive(Debug, Clone, Default)]
pub struct SampledEvent {
    /// The name that reports show, such as `cycles:u`.
    pub name: String,
    /// The name of the event's PMU, such as `cpu_core`.
    pub pmu: String,
    /// The bytes of the event's whole `perf_event_attr`.
    pub attr: Vec<u8>,
    /// The ids that its records carry: one for each CPU and thread that it was opened on.
    pub ids: Vec<u64>,
    /// Whether the event is known to count cycles whatever its name is, as a live run can know.
    pub is_known_as_cycles: bool,
    /// Whether its samples serve the functions' trees or a retire latency, and make no profile.
    pub is_for_trees: bool,
    /// The part of a live run in which the event was on, unless that was all of it.
    pub coverage: Option<f64>,
    /// The event whose place it takes, if its samples count for another.
    pub stands_in: Option<StandIn>,
}

/// How the samples of one event count for another.
#[derive(Debug, Clone, Copy)]
pub struct StandIn {
    /// The index of the other event.
    pub event: usize,
    /// The factor for each sample's period.
    pub weight: u64,
}

impl SampledEvent {
    /// Whether the event counts cycles or is a clock, so that its samples show where time goes.
    pub fn measures_time(&self) -> bool {
        let generic_name = Layout::of(&self.attr).generic_name();
        let mut words = self.name.split(['/', ':', ',']);

        self.is_known_as_cycles
            || generic_name.is_some_and(|name| CLOCKS.contains(&&*name))
            || words.any(|word| CLOCKS.contains(&word))
    }
}

/// Whether the event of this name is open only to carry records, or so that another event can be
/// sampled. A file tells such events by nothing but their names.
pub fn is_helper(event: &str) -> bool {
    event
        .split(['/', ':', ',', '.'])
        .any(|word| HELPERS.contains(&word))
}
