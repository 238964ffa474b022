//! A name or perf string and a purpose, into an attr and the perf string that means the same.

mod absent;
mod generic;
mod locate;
mod lookup;
mod records;
mod resolve;
mod sampling;
mod spell;
mod suggest;
pub mod syntax;

pub use generic::{generic_events, is_unmapped};
pub use records::metric_names;
pub use sampling::USUAL_FREQUENCY;
pub use spell::perf_group;

use crate::{
    catalog::Catalog,
    kernel::{Attr, Period, pmu_type},
    machine::{Pmu, encode},
};
use spell::Spelling;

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
    /// Why it is sampled as it is, a sentence each.
    pub reasons: Vec<String>,
    pub spelling: Spelling,
    /// Why it cannot be opened at all: the CPU has it, but this machine does not offer it.
    pub absent: Option<String>,
}

/// What an event counts, however it was spelled.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Identity {
    pub pmu: String,
    pub config: [u64; 4],
    pub user: bool,
    pub kernel: bool,
    /// Whether the idle task, the host and guests are left out.
    pub without: [bool; 3],
    pub absent: bool,
}

impl Event {
    /// `cycles`, `r3c`, `cpu/event=0x3c/` and `CPU_CLK_UNHALTED.THREAD` have the same.
    pub fn identity(&self) -> Identity {
        let Attr {
            type_id,
            mut config,
            exclude,
            ..
        } = self.attr;
        if self.is_generic() {
            // Its number is not an event code.
            config = [config[0], 0, 0, !u64::from(type_id)];
        }
        let without = [exclude.idle, exclude.host, exclude.guest];
        let (pmu, absent) = (self.pmu.clone(), self.absent.is_some());
        Identity {
            pmu,
            config,
            user: !exclude.user,
            kernel: !exclude.kernel,
            without,
            absent,
        }
    }

    /// The attr for one box of its family.
    pub fn attr_on(&self, pmu: &Pmu) -> Attr {
        if self.is_generic() {
            self.attr
        } else {
            Attr {
                type_id: pmu.type_id(),
                ..self.attr
            }
        }
    }

    /// Only the kernel knows its event code.
    pub fn is_generic(&self) -> bool {
        matches!(self.attr.type_id, pmu_type::HARDWARE | pmu_type::CACHE)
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

#[derive(Clone, Copy)]
pub struct Resolver<'a> {
    pub catalog: &'a Catalog,
    pub purpose: Purpose,
    /// For the events that have no modifier of their own.
    pub privilege: Privilege,
}
