//! Whom the counters observe.

use super::{Cgroup, tasks::Task};
use crate::{
    machine::{Machine, format_cpu_list},
    record::{RunTarget, TargetKind, TaskId},
};

/// What a run observes.
pub enum Subject {
    /// The held command, which has not called exec yet.
    Command {
        /// The id of its process.
        pid: u32,
    },
    /// Running processes or threads; see `Target::threads`.
    Tasks,
    /// All that runs on these CPUs.
    Cpus(Vec<u32>),
    /// The tasks of some cgroups.
    Cgroups {
        /// The cgroups, in the user's order.
        cgroups: Vec<Cgroup>,
        /// The CPUs on which they are observed.
        cpus: Vec<u32>,
    },
}

impl Subject {
    /// Whether counters follow tasks, and not CPUs.
    pub fn is_tasks(&self) -> bool {
        matches!(self, Self::Command { .. } | Self::Tasks)
    }

    /// Whether one of its cgroups lies within another, so that a task counts for both at once.
    pub fn has_nested_cgroups(&self) -> bool {
        let Self::Cgroups { cgroups, .. } = self else {
            return false;
        };
        let mut paths: Vec<_> = cgroups.iter().filter_map(Cgroup::path).collect();
        paths.sort();
        paths.windows(2).any(|pair| pair[1].starts_with(&pair[0]))
    }

    /// The kind of target, as the `run` record has it.
    pub fn kind(&self) -> TargetKind {
        match self {
            Self::Command { .. } => TargetKind::Command,
            Self::Tasks => TargetKind::Tasks,
            Self::Cpus(_) => TargetKind::Cpus,
            Self::Cgroups { .. } => TargetKind::Cgroups,
        }
    }

    /// The subject in words. A command needs none.
    pub(super) fn label(&self, tasks: &[Task], machine: &Machine) -> Option<String> {
        let target = match self {
            Self::Command { .. } => return None,
            Self::Tasks => RunTarget::Tasks(tasks.iter().map(task_id).collect()),
            Self::Cpus(cpus) if *cpus == machine.online => RunTarget::AllCpus,
            Self::Cpus(cpus) => RunTarget::Cpus(format_cpu_list(cpus)),
            Self::Cgroups { cgroups, .. } => {
                RunTarget::Cgroups(cgroups.iter().map(|cgroup| cgroup.name.clone()).collect())
            }
        };
        Some(target.to_string())
    }
}

fn task_id(task: &Task) -> TaskId {
    match task.tid {
        Some(tid) => TaskId::Thread(tid),
        None => TaskId::Process(task.pid),
    }
}
