//! The events of a recording, and the part that each plays.

use super::Layout;

/// The events that measure time.
const CLOCKS: [&str; 4] = ["cycles", "cpu-cycles", "cpu-clock", "task-clock"];
/// Those that are open only to carry records, or so that another can be sampled. A file tells them only by name.
const HELPERS: [&str; 2] = ["dummy", "mem-loads-aux"];

/// An event whose records are in a stream.
#[derive(Debug, Clone, Default)]
pub struct SampledEvent {
    pub name: String,
    pub pmu: String,
    /// The whole `perf_event_attr`.
    pub attr: Vec<u8>,
    /// One for each CPU and thread that it was opened on.
    pub ids: Vec<u64>,
    /// A live run knows this whatever the name is.
    pub is_known_as_cycles: bool,
}

impl SampledEvent {
    pub fn measures_time(&self) -> bool {
        self.is_known_as_cycles
            || Layout::of(&self.attr)
                .generic_name()
                .is_some_and(|name| CLOCKS.contains(&name))
            || self
                .name
                .split(['/', ':', ','])
                .any(|word| CLOCKS.contains(&word))
    }
}

pub fn is_helper(event: &str) -> bool {
    event
        .split(['/', ':', ',', '.'])
        .any(|word| HELPERS.contains(&word))
}
