//! Where a PMU's groups are opened, and which scope each place counts for.

use crate::{
    Error, Result,
    kernel::PerfTarget,
    machine::{Machine, Pmu},
    record::{ALL, CpuPlace, Span},
    target::{Subject, Thread},
};
use std::collections::{BTreeMap, BTreeSet};

/// How results are broken down.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Breakdown {
    #[default]
    None,
    Cpu,
    Core,
    Socket,
    Thread,
}

/// A part of the target that has results of its own.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope {
    /// Tells scopes apart and orders them; a thread's label can change.
    pub key: [u32; 4],
    pub label: String,
}

impl Scope {
    pub fn all() -> Self {
        Self {
            key: [u32::MAX; 4],
            label: ALL.into(),
        }
    }

    pub fn thread(tid: u32, name: &str) -> Self {
        Self {
            key: [0, 0, 0, tid],
            label: format!("{name}-{tid}"),
        }
    }

    /// None once it has exited.
    pub fn of_living(thread: &Thread) -> Option<Self> {
        Some(Self::thread(thread.tid, &thread.name()?))
    }

    /// The nth cgroup, or its part on the CPUs of `within`.
    pub fn cgroup(nth: u32, name: &str, within: &Self) -> Self {
        let [_, socket, die, core] = within.key;
        let label = if *within == Self::all() {
            name.into()
        } else {
            format!("{name}:{}", within.label)
        };
        Self {
            key: [nth, socket, die, core],
            label,
        }
    }
}

impl Breakdown {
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

    /// Whether every scope holds all the threads of its cores.
    pub fn sums_siblings(self, machine: &Machine, subject: &Subject) -> bool {
        matches!(subject, Subject::Cpus(cpus) if *cpus == machine.online) && self != Self::Cpu
    }

    /// That of each of its scopes.
    pub fn span(self) -> Span {
        match self {
            Self::None => Span::Other,
            Self::Cpu => Span::Cpu,
            Self::Core => Span::Core,
            Self::Socket => Span::Socket,
            Self::Thread => Span::Thread,
        }
    }

    pub fn scope_of(self, machine: &Machine, cpu: u32) -> Scope {
        match self {
            Self::None | Self::Thread => Scope::all(),
            Self::Cpu => Scope {
                key: [0, 0, 0, cpu],
                label: format!("CPU{cpu}"),
            },
            Self::Socket => {
                let socket = place_of(machine, cpu).socket;
                Scope {
                    key: [0, socket, 0, 0],
                    label: format!("S{socket}"),
                }
            }
            Self::Core => {
                let CpuPlace {
                    socket, die, core, ..
                } = place_of(machine, cpu);
                Scope {
                    key: [0, socket, die, core],
                    label: format!("S{socket}-D{die}-C{core}"),
                }
            }
        }
    }
}

fn place_of(machine: &Machine, cpu: u32) -> CpuPlace {
    let topology = machine.topology();
    topology
        .binary_search_by_key(&cpu, |place| place.cpu)
        .map(|at| topology[at])
        .unwrap_or_default()
}

/// What one lane observes.
pub(super) struct ScopeTargets<'a> {
    pub scope: Scope,
    /// None for the software PMU where sysfs is hidden.
    pub pmu: Option<&'a Pmu>,
    pub places: Vec<PerfTarget<'a>>,
}

/// The sites of a PMU that follows the subject: a core PMU, `software` or `msr`.
pub(super) fn following<'a>(
    machine: &Machine,
    pmu: Option<&'a Pmu>,
    subject: &'a Subject,
    threads: &[Thread],
    breakdown: Breakdown,
) -> Vec<ScopeTargets<'a>> {
    let mut places = BTreeMap::<Scope, Vec<PerfTarget>>::new();
    let mut add = |scope, place| places.entry(scope).or_default().push(place);
    let served = |cpus: &'a [u32]| {
        cpus.iter()
            .copied()
            .filter(move |&cpu| pmu.is_none_or(|pmu| pmu.serves(cpu)))
    };
    let task = |tid, inherit| PerfTarget::Task {
        tid,
        cpu: None,
        inherit,
    };
    match subject {
        Subject::Cpus(cpus) => {
            served(cpus).for_each(|cpu| add(breakdown.scope_of(machine, cpu), PerfTarget::Cpu(cpu)))
        }
        Subject::Cgroups { cgroups, cpus } => {
            for (nth, cgroup) in (0..).zip(cgroups) {
                for cpu in served(cpus) {
                    let scope = Scope::cgroup(nth, &cgroup.name, &breakdown.scope_of(machine, cpu));
                    add(
                        scope,
                        PerfTarget::Cgroup {
                            folder: &cgroup.folder,
                            cpu,
                        },
                    );
                }
            }
        }
        _ if breakdown == Breakdown::Thread => {
            let living = threads
                .iter()
                .filter_map(|thread| Some((Scope::of_living(thread)?, thread.tid)));
            living.for_each(|(scope, tid)| add(scope, task(tid, false)))
        }
        Subject::Command { pid } => add(Scope::all(), task(*pid, true)),
        Subject::Tasks => threads
            .iter()
            .for_each(|thread| add(Scope::all(), task(thread.tid, true))),
    }
    places
        .into_iter()
        .map(|(scope, places)| ScopeTargets { scope, pmu, places })
        .collect()
}

/// An uncore box has a site for each CPU of its cpumask, in the sockets that the subject touches.
pub(super) fn uncore<'a>(
    machine: &Machine,
    pmu: &'a Pmu,
    subject: &Subject,
    breakdown: Breakdown,
    once_per_socket: bool,
) -> Vec<ScopeTargets<'a>> {
    let socket_of = |cpu: &u32| place_of(machine, *cpu).socket;
    let mut cpus = machine.cpus_of(pmu);
    if let Subject::Cpus(chosen) = subject
        && *chosen != machine.online
    {
        let sockets: BTreeSet<_> = chosen.iter().map(socket_of).collect();
        cpus.retain(|cpu| sockets.contains(&socket_of(cpu)));
    }
    let mut seen = BTreeSet::new();
    cpus.retain(|cpu| !once_per_socket || seen.insert(socket_of(cpu)));
    let site = |cpu| ScopeTargets {
        scope: breakdown.scope_of(machine, cpu),
        pmu: Some(pmu),
        places: vec![PerfTarget::Cpu(cpu)],
    };
    cpus.into_iter().map(site).collect()
}
