//! What an event is, in the kernel's terms.

use std::fmt;

/// The attr `type`s that the kernel fixes. Other PMUs get theirs at boot.
pub mod pmu_type {
    /// Generic hardware events, such as cycles.
    pub const HARDWARE: u32 = 0;
    /// Events that the kernel counts itself, such as page faults.
    pub const SOFTWARE: u32 = 1;
    /// The kernel's tracepoints.
    pub const TRACEPOINT: u32 = 2;
    /// Generic cache events.
    pub const CACHE: u32 = 3;
    /// Event codes of the core PMU.
    pub const RAW: u32 = 4;
}

const CONTEXT_SWITCHES: u64 = 3;
const CPU_MIGRATIONS: u64 = 4;
const DUMMY: u64 = 9;
const CGROUP_SWITCHES: u64 = 11;

/// Whether an event is one that user mode never has, so that a count of user mode would be 0.
pub fn happens_only_in_kernel(type_id: u32, config: u64) -> bool {
    type_id == pmu_type::SOFTWARE
        && [CONTEXT_SWITCHES, CPU_MIGRATIONS, CGROUP_SWITCHES].contains(&config)
}

/// The part of `perf_event_attr` that says what an event is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Attr {
    /// The PMU's number.
    pub type_id: u32,
    /// `config` to `config3`.
    pub config: [u64; 4],
    /// How little skid its samples may have, from 0 to 3.
    pub precise_ip: u8,
    /// The code that it does not see.
    pub exclude: Exclude,
    /// How often it samples. An event that only counts has None.
    pub period: Option<Period>,
}

impl Attr {
    /// The software event that counts nothing, and so only carries records.
    pub const DUMMY: Self = Self {
        type_id: pmu_type::SOFTWARE,
        config: [DUMMY, 0, 0, 0],
        precise_ip: 0,
        exclude: Exclude {
            user: false,
            kernel: true,
            hypervisor: true,
            idle: false,
            host: false,
            guest: false,
        },
        period: Some(Period::Events(1)),
    };
}

/// The form for `--debug`: the fields that are set, under the kernel's names.
impl fmt::Display for Attr {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "type={} config={:#x}", self.type_id, self.config[0])?;
        for (number, config) in self.config.iter().enumerate().skip(1) {
            if *config != 0 {
                write!(out, " config{number}={config:#x}")?;
            }
        }
        if self.precise_ip > 0 {
            write!(out, " precise_ip={}", self.precise_ip)?;
        }

        let exclusions = [
            (self.exclude.user, "user"),
            (self.exclude.kernel, "kernel"),
            (self.exclude.hypervisor, "hv"),
            (self.exclude.idle, "idle"),
            (self.exclude.host, "host"),
            (self.exclude.guest, "guest"),
        ];
        for (is_excluded, name) in exclusions {
            if is_excluded {
                write!(out, " exclude_{name}")?;
            }
        }

        match self.period {
            Some(Period::Events(period)) => write!(out, " sample_period={period}"),
            Some(Period::Hertz(frequency)) => write!(out, " sample_freq={frequency}"),
            None => Ok(()),
        }
    }
}

/// The `exclude_*` bits of an attr.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Exclude {
    /// Leaves out user mode.
    pub user: bool,
    /// Leaves out the kernel.
    pub kernel: bool,
    /// Leaves out the hypervisor.
    pub hypervisor: bool,
    /// Leaves out the idle task.
    pub idle: bool,
    /// Leaves out the host of virtual machines.
    pub host: bool,
    /// Leaves out virtual machines.
    pub guest: bool,
}

/// How often an event is sampled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Period {
    /// After every so many events.
    Events(u64),
    /// So many times a second, for which the kernel keeps adjusting the period.
    Hertz(u64),
}
