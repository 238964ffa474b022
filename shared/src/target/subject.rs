//! Whom the counters observe.

use super::{Cgroup, tasks::Task};
use crate::{
    machine::{Machine, format_cpu_list},
    record::TargetKind,
};

pub enum Subject {
    /// The held command, which has not called exec yet.
    Command {
        pid: u32,
    },
    /// Running processes or threads; see `Target::threads`.
    Tasks,
    Cpus(Vec<u32>),
    Cgroups {
        cgroups: Vec<Cgroup>,
        cpus: Vec<u32>,
    },
}

impl Subject {
    /// Whether counters follow tasks, and not CPUs.
    pub fn is_tasks(&self) -> bool {
        matches!(self, Self::Command { .. } | Self::Tasks)
    }

    pub fn kind(&self) -> TargetKind {
        match self {
            Self::Command { .. } => TargetKind::Command,
            Self::Tasks => TargetKind::Tasks,
            Self::Cpus(_) => TargetKind::Cpus,
            Self::Cgroups { .. } => TargetKind::Cgroups,
        }
    }

    pub(super) fn label(&self, tasks: &[Task], machine: &Machine) -> Option<String> {
        let task = |task: &Task| {
            task.tid.map_or_else(
                || format!("process {}", task.pid),
                |tid| format!("thread {tid}"),
            )
        };
        let parts: Vec<_> = match self {
            Self::Command { .. } => return None,
            Self::Tasks => tasks.iter().map(task).collect(),
            Self::Cpus(cpus) if *cpus == machine.online => vec!["all CPUs".into()],
            Self::Cpus(cpus) => vec![format!("CPU {}", format_cpu_list(cpus))],
            Self::Cgroups { cgroups, .. } => cgroups
                .iter()
                .map(|cgroup| format!("cgroup {}", cgroup.name))
                .collect(),
        };
        Some(parts.join(", "))
    }
}
