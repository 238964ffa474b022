//! Attrs and places into counters and rings. Nothing else calls `perf_event_open`.

mod linux;

pub use linux::Linux;

use std::{fs::File, io};

/// The attr `type`s that the kernel fixes.
pub mod pmu_type {
    pub const HARDWARE: u32 = 0;
    pub const SOFTWARE: u32 = 1;
    pub const TRACEPOINT: u32 = 2;
    pub const CACHE: u32 = 3;
    pub const RAW: u32 = 4;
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
pub enum Place<'a> {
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

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Options {
    /// Groups open disabled. This one starts by itself when its task calls exec.
    pub start_on_exec: bool,
    pub pinned: bool,
    /// What the records of a sampling group hold.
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
    pub wakeup_bytes: u32,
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
    fn open(&self, attrs: &[Attr], place: Place, options: &Options) -> Result<Box<dyn Group>, Refusal>;
}

pub trait Group: Send {
    fn enable(&mut self) -> io::Result<()>;

    fn disable(&mut self) -> io::Result<()>;

    /// Fails with `UnexpectedEof` for a pinned group that has lost its counters.
    fn read(&mut self, into: &mut Reading) -> io::Result<()>;
}
