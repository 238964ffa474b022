//! Resolves event names and perf's event strings into attrs, and writes them back for perf.
//!
//! [`Resolver`] is the way in. A string passes through these steps:
//!
//! ```text
//! syntax     "cycles:u" becomes a spec: the word `cycles` and the modifier `u`
//! lookup     the word is found on each PMU that has it, such as cpu_core and cpu_atom
//! resolve    terms and modifiers are encoded, which gives an `Event` for each of those PMUs
//! sampling   an event that is to be sampled gets a precise level and a period
//! spell      an event is written as a string that perf takes to mean the same
//! ```
//!
//! A *box* is one of several equal PMUs, such as `uncore_imc_0`. Together they are a *family*,
//! such as `uncore_imc`.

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
mod tracepoints;

pub use generic::{generic_events, generic_name, is_unmapped};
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
    /// The name that was asked for, or that a `name=` term gives.
    pub name: String,
    /// A PMU, or a family whose every box is meant.
    pub pmu: String,
    /// The attr to open it with. For a family, it has the first box's type.
    pub attr: Attr,
    /// The general counters that its event file allows; 0 if only the PMU's rules restrict it.
    pub counters: u64,
    /// The factor from the raw count to `unit`, if there is one.
    pub scale: Option<f64>,
    /// The unit of the scaled count; empty for a plain count.
    pub unit: String,
    /// Whether a reading is a level, such as an occupancy, and not a running total.
    pub snapshot: bool,
    /// Whether all CPUs of a package read the same counter.
    pub per_package: bool,
    /// Whether it keeps its counter and takes no turns, as `:D` asks.
    pub pinned: bool,
    /// Whether its samples hold the counts of its whole group, as `:S` asks.
    pub reads_group: bool,
    /// Whether the mean of the boxes is meant and not their sum, as `:one_unit` asks.
    pub box_mean: bool,
    /// Why it is sampled as it is, a sentence each.
    pub reasons: Vec<String>,
    /// How the event is best written for perf.
    pub spelling: Spelling,
    /// Why it cannot be opened at all: the CPU has it, but this machine does not offer it.
    pub absent: Option<String>,
}

/// What an event counts, however it was spelled.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Identity {
    /// The PMU, or the family of boxes.
    pub pmu: String,
    /// The attr's `config` to `config3`.
    pub config: [u64; 4],
    /// Whether user mode is counted.
    pub user: bool,
    /// Whether kernel mode is counted.
    pub kernel: bool,
    /// Whether the idle task, the host and guests are left out.
    pub without: [bool; 3],
    /// Whether this machine does not offer the event.
    pub absent: bool,
}

impl Event {
    /// Returns what the event counts. `cycles`, `r3c`, `cpu/event=0x3c/` and
    /// `CPU_CLK_UNHALTED.THREAD` have one identity.
    pub fn identity(&self) -> Identity {
        let Attr {
            type_id,
            mut config,
            exclude,
            ..
        } = self.attr;
        if self.is_generic() {
            // Its number is not an event code, and must not be taken for one.
            config = [config[0], 0, 0, !u64::from(type_id)];
        }

        Identity {
            pmu: self.pmu.clone(),
            config,
            user: !exclude.user,
            kernel: !exclude.kernel,
            without: [exclude.idle, exclude.host, exclude.guest],
            absent: self.absent.is_some(),
        }
    }

    /// Returns the attr for one box of the event's family.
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

    /// Tells whether this is a generic hardware or cache event, whose code only the kernel knows.
    pub fn is_generic(&self) -> bool {
        matches!(self.attr.type_id, pmu_type::HARDWARE | pmu_type::CACHE)
    }
}

/// Events of one PMU that were asked for together: one alone, or a group in braces.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Request {
    /// The events, the leader first.
    pub events: Vec<Event>,
    /// Whether the events must be opened as one group.
    pub grouped: bool,
}

/// The options that limit events to user or kernel mode.
#[derive(Debug, Clone, Copy, Default, clap::Args)]
pub struct Privilege {
    /// Only what happens in user mode
    #[arg(long, conflicts_with = "kernel")]
    pub user: bool,
    /// Only what happens in the kernel
    #[arg(long)]
    pub kernel: bool,
}

/// What an event is resolved for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The event is to be counted.
    Count,
    /// The event is to be sampled, with this period or else its own default.
    Sample(Option<Period>),
}

/// A kind of memory access to sample.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Access {
    /// Reads of memory
    #[value(help = None)]
    Loads,
    /// Writes to memory
    #[value(help = None)]
    Stores,
}

/// Resolves event strings and records for one machine and one purpose.
#[derive(Clone, Copy)]
pub struct Resolver<'a> {
    /// The machine and the events that it knows.
    pub catalog: &'a Catalog,
    /// Whether the events are to be counted or sampled.
    pub purpose: Purpose,
    /// The modes of the events that have no modifier of their own.
    pub privilege: Privilege,
}
