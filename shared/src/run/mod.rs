//! The loop: measure a slice, analyse, and let a policy choose the next groups.

mod accounts;
mod caveats;
mod ledger;
mod policy;
mod repeat;
mod session;
mod setup;

pub use policy::{Policy, Survey};
pub use repeat::count;

use crate::{
    Result,
    catalog::Catalog,
    event::Privilege,
    kernel::Kernel,
    machine::fleet,
    measure::Breakdown,
    plan::metric_set::Selection,
    record::{Record, Run},
    target::{ChildStdio, Control, TargetArgs},
};
use std::time::Duration;

/// What to count, for whom, and when.
pub struct Job<'a> {
    pub tool: &'a str,
    pub kernel: &'a dyn Kernel,
    pub catalog: &'a Catalog,
    pub target: &'a TargetArgs,
    pub plumbing: ChildStdio,
    pub wanted: Wanted,
    pub timing: Timing,
}

#[derive(Debug, Clone, Default)]
pub struct Wanted {
    /// Lists as `perf -e` takes them.
    pub events: Vec<String>,
    /// Records that name events.
    pub records: Vec<Record>,
    pub selection: Selection,
    /// Fewer levels will do, if there are too few file descriptors for all.
    pub may_be_shallower: bool,
    pub privilege: Privilege,
    /// The software model, even where there is a PMU.
    pub software: bool,
    pub breakdown: Breakdown,
}

#[derive(Debug, Clone, Default)]
pub struct Timing {
    pub interval: Option<Duration>,
    /// Start counting this late; `Duration::MAX` leaves the start to `control`.
    pub delay: Option<Duration>,
    pub control: Option<Control>,
    /// 0 means 1.
    pub repeats: u32,
    /// Run the command once for each turn, instead of switching them.
    pub rerun: bool,
    /// Follow the time that a command is blocked, by which a gate tells a slower program from a busier machine.
    pub may_be_gated: bool,
}

/// Where the results go.
pub trait RecordSink {
    fn record(&mut self, record: Record) -> Result<()>;

    fn end_interval(&mut self) -> Result<()>;

    /// Whether it would show the results so far.
    fn wants_progress(&self) -> bool {
        false
    }

    fn progress(&mut self, _elapsed: Duration, _records: &[Record]) {}
}

/// What is known of a run before it starts.
pub fn describe(tool: &str, catalog: &Catalog, target: &TargetArgs) -> Run {
    let machine = &catalog.machine;
    Run {
        tool: tool.into(),
        command: target
            .command
            .iter()
            .map(|word| word.to_string_lossy().into())
            .collect(),
        cpu: if machine.cpu_name.is_empty() {
            &machine.cpuid
        } else {
            &machine.cpu_name
        }
        .clone(),
        cpuid: machine.cpuid.clone(),
        host: fleet::hostname(),
        rank: fleet::rank(),
        runs: 1,
        ..Run::default()
    }
}
