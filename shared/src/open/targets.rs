//! Where a PMU's events are opened for a subject, and which scope each place counts for.

use super::{Breakdown, Opener, Scope, scope::place_of};
use crate::{kernel::PerfTarget, machine::Pmu, target::Subject};
use std::collections::{BTreeMap, BTreeSet};

/// How an event that follows a thread is bound to CPUs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// One event goes wherever the thread runs. That is enough for counting.
    AnyCpu,
    /// The thread gets an event on each CPU, since the kernel writes the samples of inherited
    /// events only to a ring that is bound to a CPU.
    EachCpu,
}

/// The places whose counts add up to one scope's.
pub struct ScopeTargets<'a> {
    /// The scope.
    pub scope: Scope,
    /// The PMU or uncore box. The software PMU has none where sysfs is hidden.
    pub pmu: Option<&'a Pmu>,
    /// The places.
    pub targets: Vec<PerfTarget<'a>>,
}

impl<'a> Opener<'a> {
    /// The places for a PMU that follows the subject: a core PMU, `software` or `msr`. On a hybrid
    /// CPU, they are only on the PMU's own CPUs.
    pub fn targets(
        &self,
        pmu: Option<&'a Pmu>,
        breakdown: Breakdown,
        placement: Placement,
    ) -> Vec<ScopeTargets<'a>> {
        let mut cpus = match self.subject {
            Subject::Cpus(cpus) | Subject::Cgroups { cpus, .. } => cpus.clone(),
            Subject::Command { .. } | Subject::Tasks => self.machine.online.clone(),
        };
        cpus.retain(|&cpu| pmu.is_none_or(|pmu| pmu.serves(cpu)));

        let mut by_scope = BTreeMap::<Scope, Vec<PerfTarget>>::new();
        match self.subject {
            Subject::Cpus(_) => {
                for cpu in cpus {
                    let scope = breakdown.scope_of(self.machine, cpu);
                    by_scope
                        .entry(scope)
                        .or_default()
                        .push(PerfTarget::Cpu(cpu));
                }
            }
            Subject::Cgroups { cgroups, .. } => {
                for (index, cgroup) in (0..).zip(cgroups) {
                    for &cpu in &cpus {
                        let group = breakdown.group_of(self.machine, cpu);
                        let scope = Scope::cgroup(index, &cgroup.name, group);
                        let target = PerfTarget::Cgroup {
                            folder: &cgroup.folder,
                            cpu,
                        };
                        by_scope.entry(scope).or_default().push(target);
                    }
                }
            }
            Subject::Command { .. } | Subject::Tasks => {
                let cpus = match placement {
                    Placement::AnyCpu => vec![None],
                    Placement::EachCpu => cpus.into_iter().map(Some).collect(),
                };
                // What a thread starts counts for it, unless each thread has its own result.
                let inherit = breakdown != Breakdown::Thread;
                for thread in self.threads {
                    let scope = if inherit {
                        Some(Scope::all())
                    } else {
                        Scope::living_thread(thread)
                    };
                    let Some(scope) = scope else { continue };
                    let on_cpu = |&cpu| PerfTarget::Task {
                        tid: thread.tid,
                        cpu,
                        inherit,
                    };
                    by_scope
                        .entry(scope)
                        .or_default()
                        .extend(cpus.iter().map(on_cpu));
                }
            }
        }

        by_scope
            .into_iter()
            .map(|(scope, targets)| ScopeTargets {
                scope,
                pmu,
                targets,
            })
            .collect()
    }

    /// The CPUs through which an uncore box is read: those of its cpumask, in the sockets that
    /// the subject touches.
    pub fn uncore_cpus(&self, pmu: &Pmu) -> Vec<u32> {
        let mut cpus = self.machine.cpus_of(pmu);
        if let Subject::Cpus(chosen) = self.subject
            && *chosen != self.machine.online
        {
            let sockets: BTreeSet<_> = chosen.iter().map(|&cpu| self.socket_of(cpu)).collect();
            cpus.retain(|&cpu| sockets.contains(&self.socket_of(cpu)));
        }
        cpus
    }

    /// The socket that a CPU is in.
    pub fn socket_of(&self, cpu: u32) -> u32 {
        place_of(self.machine, cpu).socket
    }
}
