//! The parts of a target that have results of their own.

use crate::{
    Error, Result,
    machine::Machine,
    record::{ALL, CpuPlace, ScopeKind},
    target::{Subject, Thread},
};

/// How results are broken down.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Breakdown {
    /// One result for the whole target, or one for each cgroup.
    #[default]
    None,
    /// One for each CPU.
    Cpu,
    /// One for each core, with all its hardware threads.
    Core,
    /// One for each socket.
    Socket,
    /// One for each software thread.
    Thread,
}

/// CPUs whose counts are added up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CpuGroup {
    /// One CPU, by its number.
    Cpu(u32),
    /// The hardware threads of one core.
    Core {
        /// The number of its socket.
        socket: u32,
        /// The number of its die in that socket.
        die: u32,
        /// Its own number in that die.
        core: u32,
    },
    /// The CPUs of one socket.
    Socket(u32),
    /// All the CPUs that are observed.
    All,
}

/// What a scope is. Results come in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ScopeId {
    /// A thread, by its id.
    Thread(u32),
    /// A cgroup's work on some CPUs.
    Cgroup {
        /// The cgroup's place in the user's list.
        index: u32,
        /// The CPUs.
        cpus: CpuGroup,
    },
    /// All of the target's work on some CPUs.
    Cpus(CpuGroup),
}

/// A part of the target that has results of its own.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope {
    /// What tells it from other scopes.
    pub id: ScopeId,
    /// Its name in records, as perf spells it. A thread's can change during a run.
    pub label: String,
}

impl ScopeId {
    /// The kind of thing that the scope covers, which decides the formulas that hold for it.
    pub fn kind(self) -> ScopeKind {
        let cpus = match self {
            Self::Thread(_) => return ScopeKind::Thread,
            Self::Cgroup { cpus, .. } | Self::Cpus(cpus) => cpus,
        };
        match cpus {
            CpuGroup::Cpu(_) => ScopeKind::Cpu,
            CpuGroup::Core { .. } => ScopeKind::Core,
            CpuGroup::Socket(_) => ScopeKind::Socket,
            CpuGroup::All => ScopeKind::Other,
        }
    }
}

impl Scope {
    /// The whole target.
    pub fn all() -> Self {
        Self::cpus(CpuGroup::All)
    }

    /// The target's work on some CPUs.
    pub fn cpus(cpus: CpuGroup) -> Self {
        let label = match cpus {
            CpuGroup::Cpu(cpu) => format!("CPU{cpu}"),
            CpuGroup::Core { socket, die, core } => format!("S{socket}-D{die}-C{core}"),
            CpuGroup::Socket(socket) => format!("S{socket}"),
            CpuGroup::All => ALL.into(),
        };
        Self {
            id: ScopeId::Cpus(cpus),
            label,
        }
    }

    /// One thread.
    pub fn thread(tid: u32, name: &str) -> Self {
        Self {
            id: ScopeId::Thread(tid),
            label: format!("{name}-{tid}"),
        }
    }

    /// One thread under its present name, unless it has exited.
    pub fn living_thread(thread: &Thread) -> Option<Self> {
        Some(Self::thread(thread.tid, &thread.name()?))
    }

    /// The work on some CPUs of the cgroup that has this place in the user's list.
    pub fn cgroup(index: u32, name: &str, cpus: CpuGroup) -> Self {
        let label = match cpus {
            CpuGroup::All => name.into(),
            _ => format!("{name}:{}", Self::cpus(cpus).label),
        };
        Self {
            id: ScopeId::Cgroup { index, cpus },
            label,
        }
    }
}

impl Breakdown {
    /// Fails if the subject cannot be broken down in this way.
    pub fn check(self, subject: &Subject) -> Result<()> {
        match self {
            Self::Cpu | Self::Core | Self::Socket if subject.is_tasks() => Err(Error::usage(
                "a breakdown by CPU, core or socket needs CPUs to observe",
            )
            .with_fix("add -a or -C")),
            Self::Thread if !subject.is_tasks() => {
                Err(Error::usage("--per-thread needs a command, -p or -t"))
            }
            _ => Ok(()),
        }
    }

    /// Whether every scope holds all the hardware threads of its cores.
    pub fn sums_siblings(self, machine: &Machine, subject: &Subject) -> bool {
        matches!(subject, Subject::Cpus(cpus) if *cpus == machine.online) && self != Self::Cpu
    }

    /// The kind of thing that each of its scopes covers.
    pub fn kind(self) -> ScopeKind {
        match self {
            Self::None => ScopeKind::Other,
            Self::Cpu => ScopeKind::Cpu,
            Self::Core => ScopeKind::Core,
            Self::Socket => ScopeKind::Socket,
            Self::Thread => ScopeKind::Thread,
        }
    }

    /// The CPUs whose counts are added to those of `cpu`.
    pub fn group_of(self, machine: &Machine, cpu: u32) -> CpuGroup {
        match self {
            Self::None | Self::Thread => CpuGroup::All,
            Self::Cpu => CpuGroup::Cpu(cpu),
            Self::Socket => CpuGroup::Socket(place_of(machine, cpu).socket),
            Self::Core => {
                let CpuPlace {
                    socket, die, core, ..
                } = place_of(machine, cpu);
                CpuGroup::Core { socket, die, core }
            }
        }
    }

    /// The scope that `cpu` counts for.
    pub fn scope_of(self, machine: &Machine, cpu: u32) -> Scope {
        Scope::cpus(self.group_of(machine, cpu))
    }
}

/// Reading the topology takes a file for each CPU, so only the breakdowns that need it come here.
pub(super) fn place_of(machine: &Machine, cpu: u32) -> CpuPlace {
    let topology = machine.topology();
    match topology.binary_search_by_key(&cpu, |place| place.cpu) {
        Ok(index) => topology[index],
        Err(_) => CpuPlace::default(),
    }
}
