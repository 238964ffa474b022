//! A name or perf string and a purpose, into an attr and the perf string that means the same.

use crate::{
    Result,
    catalog::Catalog,
    kernel::{Attr, Period},
    record::Note,
};

/// An event that is ready to open.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Event {
    /// As asked for, or as its `name=` term says.
    pub name: String,
    /// A PMU, or a family whose every box is meant.
    pub pmu: String,
    /// For a family, with the first box's type.
    pub attr: Attr,
    /// The general counters that its event file allows; 0 if only the PMU's rules restrict it.
    pub counters: u64,
    pub scale: Option<f64>,
    pub unit: String,
    pub snapshot: bool,
    pub per_package: bool,
    pub pinned: bool,
    /// `:one_unit`: the mean of the boxes is meant, not their sum.
    pub box_mean: bool,
}

/// What an event counts, however it was spelled.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Identity {
    pub pmu: String,
    pub config: [u64; 4],
    pub user: bool,
    pub kernel: bool,
}

impl Event {
    /// `cycles`, `r3c`, `cpu/event=0x3c/` and `CPU_CLK_UNHALTED.THREAD` have the same.
    pub fn identity(&self) -> Identity {
        todo!()
    }

    /// For `perf -e`, in the PMU's format terms, with the name.
    pub fn perf(&self, _catalog: &Catalog) -> String {
        todo!()
    }
}

/// Events of one PMU that were asked for together: one alone, or a group in braces.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Request {
    pub events: Vec<Event>,
    pub grouped: bool,
}

#[derive(Debug, Clone, Copy, Default, clap::Args)]
pub struct Privilege {
    /// Only what happens in user mode
    #[arg(long, conflicts_with = "kernel")]
    pub user: bool,
    /// Only what happens in the kernel
    #[arg(long)]
    pub kernel: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Count,
    /// With this period, or else the event's own default.
    Sample(Option<Period>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Access {
    Loads,
    Stores,
}

pub struct Resolver<'a> {
    pub catalog: &'a Catalog,
    pub purpose: Purpose,
    /// For the events that have no modifier of their own.
    pub privilege: Privilege,
}

impl Resolver<'_> {
    /// A list as `perf -e` takes it. A name that several core PMUs have gives a request for each.
    pub fn list(&self, _text: &str, _notes: &mut Vec<Note>) -> Result<Vec<Request>> {
        todo!()
    }

    /// One event, on the core PMU `core` unless it belongs to another kind of PMU.
    pub fn one(&self, _core: &str, _text: &str, _notes: &mut Vec<Note>) -> Result<Event> {
        todo!()
    }

    /// What samples memory accesses on each PMU that can.
    pub fn memory(&self, _access: Access, _ldlat: Option<u32>, _notes: &mut Vec<Note>) -> Result<Vec<Request>> {
        todo!()
    }

    /// Event strings that locate a node in the code, from the nearest ancestor that has any.
    pub fn locators(&self, _core: &str, _node: &str) -> Vec<String> {
        todo!()
    }
}
