//! What a run observed besides its command, and the label that `run.target` holds for it.
//!
//! ```text
//! target_kind   target                    as a type
//! tasks         process 12, thread 40     Tasks([Process(12), Thread(40)])
//! cpus          all CPUs                  AllCpus
//! cpus          CPU 0-3,8                 Cpus("0-3,8")
//! cgroups       cgroup /a, cgroup /b      Cgroups(["/a", "/b"])
//! (none)        process data.csv          Imported("process data.csv")
//! ```

use super::{Run, TargetKind};
use std::fmt;

const ALL_CPUS: &str = "all CPUs";
const CPU: &str = "CPU ";
const CGROUP: &str = "cgroup ";
const PROCESS: &str = "process ";
const THREAD: &str = "thread ";
const SEPARATOR: &str = ", ";

/// What a run observed, if not just its command. It displays as the label in [`Run::target`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RunTarget {
    /// Processes and threads that were already running.
    Tasks(Vec<TaskId>),
    /// Every online CPU.
    AllCpus,
    /// Some of the CPUs, as a list such as `0-3,8`.
    Cpus(String),
    /// Cgroups, by their names.
    Cgroups(Vec<String>),
    /// Results that were read from files. The text is for a person, and tells of no live target.
    Imported(String),
}

/// A whole process, or one thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TaskId {
    /// A process with all its threads, by its pid.
    Process(u32),
    /// One thread, by its tid.
    Thread(u32),
}

impl Run {
    /// What the run observed, if not just its command.
    ///
    /// A file may have any name, so a label counts as a live target only if `target_kind` says so.
    /// perf's files have a kind too, but their labels do not have the form of ours.
    pub fn typed_target(&self) -> Option<RunTarget> {
        let label = self.target.as_deref()?;
        let live = match self.target_kind {
            Some(TargetKind::Tasks) => parse_tasks(label),
            Some(TargetKind::Cpus) => parse_cpus(label),
            Some(TargetKind::Cgroups) => parse_cgroups(label),
            Some(TargetKind::Command) | None => None,
        };
        Some(live.unwrap_or_else(|| RunTarget::Imported(label.into())))
    }
}

impl fmt::Display for RunTarget {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let parts: Vec<_> = match self {
            Self::Tasks(tasks) => tasks.iter().map(TaskId::to_string).collect(),
            Self::AllCpus => vec![ALL_CPUS.into()],
            Self::Cpus(list) => vec![format!("{CPU}{list}")],
            Self::Cgroups(names) => names.iter().map(|name| format!("{CGROUP}{name}")).collect(),
            Self::Imported(label) => vec![label.clone()],
        };
        out.write_str(&parts.join(SEPARATOR))
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Process(pid) => write!(out, "{PROCESS}{pid}"),
            Self::Thread(tid) => write!(out, "{THREAD}{tid}"),
        }
    }
}

fn parse_tasks(label: &str) -> Option<RunTarget> {
    let tasks: Option<_> = label.split(SEPARATOR).map(parse_task).collect();
    tasks.map(RunTarget::Tasks)
}

fn parse_task(label: &str) -> Option<TaskId> {
    match label.strip_prefix(PROCESS) {
        Some(pid) => pid.parse().ok().map(TaskId::Process),
        None => label.strip_prefix(THREAD)?.parse().ok().map(TaskId::Thread),
    }
}

fn parse_cpus(label: &str) -> Option<RunTarget> {
    if label == ALL_CPUS {
        return Some(RunTarget::AllCpus);
    }

    let list = label.strip_prefix(CPU)?;
    let is_list = list.split([',', '-']).all(|cpu| cpu.parse::<u32>().is_ok());
    is_list.then(|| RunTarget::Cpus(list.into()))
}

fn parse_cgroups(label: &str) -> Option<RunTarget> {
    let between_names = [SEPARATOR, CGROUP].concat();
    let names = label.strip_prefix(CGROUP)?.split(&between_names);
    Some(RunTarget::Cgroups(names.map(String::from).collect()))
}
