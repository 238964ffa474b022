//! Attrs and places into counters and rings. Nothing else calls `perf_event_open`.

mod calls;
mod linux;
mod ring;

pub use linux::Linux;

use std::{fs::File, io, os::fd::BorrowedFd};

/// The attr `type`s that the kernel fixes.
pub mod pmu_type {
    pub const HARDWARE: u32 = 0;
    pub const SOFTWARE: u32 = 1;
    pub const TRACEPOINT: u32 = 2;
    pub const CACHE: u32 = 3;
    pub const RAW: u32 = 4;
}

/// Whether an event is one of context switches, migrations and cgroup switches, which user mode never has.
pub fn happens_only_in_kernel(type_id: u32, config: u64) -> bool {
    type_id == pmu_type::SOFTWARE && [3, 4, 11].contains(&config)
}

/// The part of `perf_event_attr` that says what an event is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Attr {
    pub type_id: u32,
    /// `config` to `config3`.
    pub config: [u64; 4],
    pub precise_ip: u8,
    pub exclude: Exclude,
    /// None for an event that only counts.
    pub period: Option<Period>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Exclude {
    pub user: bool,
    pub kernel: bool,
    pub hypervisor: bool,
    pub idle: bool,
    pub host: bool,
    pub guest: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Period {
    Events(u64),
    Hertz(u64),
}

/// Whom a group observes, and where.
#[derive(Debug, Clone, Copy)]
pub enum PerfTarget<'a> {
    /// A thread (0 is the caller), on one CPU or on any. With `inherit`, also all that it creates from now on.
    Task {
        tid: u32,
        cpu: Option<u32>,
        inherit: bool,
    },
    Cpu(u32),
    /// `folder` is the cgroup's open directory.
    Cgroup {
        folder: &'a File,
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
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Options {
    /// Groups open disabled. This one starts by itself when its task calls exec.
    pub start_on_exec: bool,
    pub pinned: bool,
    /// What the records of a sampling group hold. Their times are those of `CLOCK_MONOTONIC`.
    pub recording: Option<Recording>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Recording {
    /// `PERF_SAMPLE_*` bits.
    pub sample_type: u64,
    pub user_registers: u64,
    pub user_stack_bytes: u32,
    /// The leader also reports mappings, names, forks and exits.
    pub side_band: bool,
    /// Mappings carry their file's build id. Needs Linux 5.12.
    pub build_ids: bool,
    /// Each event counts the records that did not fit its ring. Needs Linux 6.0.
    pub count_lost: bool,
}

/// A group's totals since it was opened.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reading {
    pub enabled_ns: u64,
    pub running_ns: u64,
    /// In the order in which the attrs were given.
    pub counts: Vec<u64>,
}

/// The kernel would not open the attr at index `member`.
#[derive(Debug)]
pub struct Refusal {
    pub member: usize,
    pub error: io::Error,
}

pub trait Kernel: Send + Sync {
    /// Opens `attrs` as one group, led by the first.
    fn open(
        &self,
        attrs: &[Attr],
        place: PerfTarget,
        options: &Options,
    ) -> Result<Box<dyn Group>, Refusal>;
}

pub trait Group: Send {
    fn enable(&mut self) -> io::Result<()>;

    fn disable(&mut self) -> io::Result<()>;

    /// Fails with `UnexpectedEof` for a pinned group that has lost its counters.
    fn read(&mut self, into: &mut Reading) -> io::Result<()>;

    /// For a tool that is about to exit, which closes all descriptors without a call for each.
    fn abandon(self: Box<Self>) {}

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

    /// How many records each event has lost; empty without `Recording::count_lost`.
    fn lost(&mut self) -> io::Result<Vec<u64>> {
        Ok(Vec::new())
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    /// What its records are marked with.
    pub id: u64,
    /// The whole `perf_event_attr`, as perf.data holds it.
    pub attr: Vec<u8>,
}

pub trait Ring: Send {
    /// Readable when the ring is half full.
    fn fd(&self) -> BorrowedFd<'_>;

    /// Moves all records, each whole, to the end of `into`.
    fn drain(&mut self, into: &mut Vec<u8>);
}
