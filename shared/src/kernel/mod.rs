//! Attrs and targets into counters and rings. Nothing else calls `perf_event_open`.
//!
//! The kernel and its clock are behind traits, so that tests can put simulated ones in their place.

mod attr;
mod calls;
mod clock;
mod doubling;
mod guests;
mod linux;
mod ring;

pub use attr::{Attr, Exclude, Period, happens_only_in_kernel, pmu_type};
pub use clock::{Clock, SystemClock};
pub use doubling::Doubling;
pub use linux::Linux;

use std::{fs::File, io, os::fd::BorrowedFd};

/// Whom a group observes, and where.
#[derive(Debug, Clone, Copy)]
pub enum PerfTarget<'a> {
    /// A thread.
    Task {
        /// Its id, or 0 for the caller.
        tid: u32,
        /// The one CPU on which it is observed, or None for any.
        cpu: Option<u32>,
        /// Whether the threads and processes that it creates from now on are observed too.
        inherit: bool,
    },
    /// All that runs on a CPU.
    Cpu(u32),
    /// A cgroup's tasks on one CPU.
    Cgroup {
        /// The cgroup's open directory.
        folder: &'a File,
        /// The CPU.
        cpu: u32,
    },
}

impl PerfTarget<'_> {
    /// Where an event is opened only to see whether it can be.
    pub const THIS_THREAD: Self = Self::Task {
        tid: 0,
        cpu: None,
        inherit: false,
    };

    /// The CPU that the target is bound to, if any.
    pub fn cpu(self) -> Option<u32> {
        match self {
            Self::Task { cpu, .. } => cpu,
            Self::Cpu(cpu) | Self::Cgroup { cpu, .. } => Some(cpu),
        }
    }
}

/// How a group is opened. It always opens disabled.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Options {
    /// The group starts by itself when its task calls exec.
    pub start_on_exec: bool,
    /// The group keeps its counters, and takes no turns with others.
    pub pinned: bool,
    /// What the records of a sampling group hold. Their times are those of `CLOCK_MONOTONIC`.
    pub recording: Option<Recording>,
}

/// What a sampling group writes to its ring.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Recording {
    /// The fields of a sample, as `PERF_SAMPLE_*` bits.
    pub sample_type: u64,
    /// The user registers in a sample, as a mask.
    pub user_registers: u64,
    /// How much of the user stack a sample copies.
    pub user_stack_bytes: u32,
    /// The call chain has the frames of user mode even beside a copy of the stack.
    pub user_chain: bool,
    /// The registers of the event itself in a sample, as a mask.
    pub event_registers: u64,
    /// The branches that a sample's branch stack holds, as `PERF_SAMPLE_BRANCH_*` bits.
    pub branch_filter: u64,
    /// The last event also reports mappings, names, forks and exits.
    pub side_band: bool,
    /// Mappings carry their file's build id. Needs Linux 5.12.
    pub build_ids: bool,
    /// Each event counts the records that did not fit its ring. Needs Linux 6.0.
    pub count_lost: bool,
}

/// A group's totals since it was opened.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reading {
    /// The time for which it was enabled.
    pub enabled_ns: u64,
    /// The part of that time for which it had counters.
    pub running_ns: u64,
    /// Each event's count, in the order in which the attrs were given.
    pub counts: Vec<u64>,
}

/// The kernel would not open a member of a group.
#[derive(Debug)]
pub struct Refusal {
    /// The index of that member.
    pub member: usize,
    /// What the kernel answered.
    pub error: io::Error,
}

/// Whether something observes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Switch {
    /// It is enabled.
    On,
    /// It is disabled.
    Off,
}

impl Switch {
    /// Enables or disables a group.
    pub fn apply(self, group: &mut dyn Group) -> io::Result<()> {
        match self {
            Self::On => group.enable(),
            Self::Off => group.disable(),
        }
    }
}

/// The kernel's interface to performance events.
pub trait Kernel: Send + Sync {
    /// Opens `attrs` as one group, led by the first.
    fn open(
        &self,
        attrs: &[Attr],
        target: PerfTarget,
        options: &Options,
    ) -> Result<Box<dyn Group>, Refusal>;

    /// Tells of the threads and processes that have been started, which inherit open events.
    fn forks(&self) -> Option<Forks> {
        None
    }
}

/// The threads and processes that anyone has started in our PID namespace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Forks {
    /// A number that grows by one with each, until it wraps around.
    pub total: u64,
    /// The id of the latest.
    pub newest: u32,
}

/// Open events that the kernel puts on the counters together. Dropping it closes them.
pub trait Group: Send {
    /// Starts the group, also in the tasks that have inherited it.
    fn enable(&mut self) -> io::Result<()>;

    /// Stops the group, also in the tasks that have inherited it.
    fn disable(&mut self) -> io::Result<()>;

    /// Reads its totals. Fails with `UnexpectedEof` for a pinned group that has lost its counters.
    fn read(&mut self, into: &mut Reading) -> io::Result<()>;

    /// What a reader of this group's records must know of each event, the leader first.
    fn members(&self) -> Vec<Member> {
        Vec::new()
    }

    /// Gives the leader a ring of `bytes`, a power of two.
    fn map(&mut self, _bytes: usize) -> io::Result<Box<dyn Ring>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Sends the records of all events to another group's ring on the same CPU.
    fn redirect(&mut self, _ring: &dyn Ring) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// How many records each event has lost. It is empty without `Recording::count_lost`.
    fn lost(&mut self) -> io::Result<Vec<u64>> {
        Ok(Vec::new())
    }
}

/// One event of a sampling group.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    /// The number that its records are marked with.
    pub id: u64,
    /// The whole `perf_event_attr`, as perf.data holds it.
    pub attr: Vec<u8>,
}

/// A buffer into which the kernel writes records.
pub trait Ring: Send {
    /// A descriptor that is readable when the ring is half full.
    fn fd(&self) -> BorrowedFd<'_>;

    /// Moves all records, each whole, to the end of `into`.
    fn drain(&mut self, into: &mut Vec<u8>);
}
