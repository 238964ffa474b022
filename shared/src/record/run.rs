//! The record that ends the output of each measuring tool.

use super::{Settings, is_false};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The bytes with which a `start` record begins.
pub const START_PREFIX: &str = r#"{"type":"start","#;

/// The first record that a measuring tool writes into a pipe, as its run begins. It tells the next
/// tool that more will come, and that a run of its own must wait for the end of this one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Start {
    /// The tool that measures.
    pub tool: String,
}

/// What was measured, where, and how it ended. It comes last, so a file that has it is whole.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Run {
    /// The tool that wrote the record, such as `tdstat`.
    pub tool: String,
    /// The workload's program and arguments. It is empty where only a live target or a file was
    /// read.
    pub command: Vec<String>,
    /// What was observed, if not the command: `process 12`, `all CPUs`, or a file's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The kind of target; absent where a file does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_kind: Option<TargetKind>,
    /// The privilege levels that the counters saw. It is absent for the software model, and where a
    /// file does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// The options that shaped a live run.
    #[serde(skip_serializing_if = "Settings::is_default")]
    pub settings: Settings,
    /// The CPU's marketing name.
    pub cpu: String,
    /// The CPU's id as perf spells it.
    pub cpuid: String,
    /// The machine's host name.
    pub host: String,
    /// The MPI or Slurm rank.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// Where the formulas came from.
    pub model: Model,
    /// The wall-clock time in seconds. With repeats, it is their mean.
    pub elapsed_s: Option<f64>,
    /// Half the 95% interval of `elapsed_s`, for an import of `perf stat -r`, which has no
    /// `repeats`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elapsed_error_s: Option<f64>,
    /// The workload's status as a shell gives it; null where there was no workload.
    pub exit_code: Option<i32>,
    /// Whether a signal ended the measurement early.
    #[serde(skip_serializing_if = "is_false")]
    pub interrupted: bool,
    /// Whether `--timeout` ended the measurement before the target had finished.
    #[serde(skip_serializing_if = "is_false")]
    pub timed_out: bool,
    /// How many runs the results are the mean or the sum of.
    pub runs: u32,
    /// The times of each run.
    pub repeats: Vec<Repeat>,
}

impl Run {
    /// Whether the slots and nodes of two runs mean the same.
    pub fn is_like(&self, other: &Self) -> bool {
        self.has_cpu_of(other) && self.has_view_of(other)
    }

    /// Whether two runs have the same mode and kind of target, as far as they say.
    pub fn has_view_of(&self, other: &Self) -> bool {
        agree(self.mode, other.mode) && self.has_target_of(other)
    }

    /// Whether two runs have the same kind of target, as far as they say. If they do not, their
    /// CPU times are of different work.
    pub fn has_target_of(&self, other: &Self) -> bool {
        agree(self.target_kind, other.target_kind)
    }

    /// Whether two runs are from the same model of CPU, as far as they say.
    pub fn has_cpu_of(&self, other: &Self) -> bool {
        agree(self.model_name(), other.model_name())
            && agree(
                self.cpuid_without_stepping(),
                other.cpuid_without_stepping(),
            )
    }

    fn model_name(&self) -> Option<&str> {
        Some(self.model.name.as_str()).filter(|name| !name.is_empty())
    }

    fn cpuid_without_stepping(&self) -> Option<String> {
        if self.cpuid.is_empty() {
            return None;
        }
        Some(self.cpuid.split('-').take(3).collect())
    }
}

/// Whether two facts are equal, or one of them is not known.
fn agree<T: PartialEq>(first: Option<T>, second: Option<T>) -> bool {
    first.is_none() || second.is_none() || first == second
}

/// The kind of thing that a run observed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TargetKind {
    /// A command that the tool started, and its children.
    Command,
    /// Processes or threads that were already running.
    Tasks,
    /// All that ran on some or all CPUs.
    Cpus,
    /// The tasks of some cgroups.
    Cgroups,
}

impl TargetKind {
    /// The kind in words, for a message.
    pub fn words(self) -> &'static str {
        match self {
            Self::Command => "a command",
            Self::Tasks => "running tasks",
            Self::Cpus => "whole CPUs",
            Self::Cgroups => "cgroups",
        }
    }
}

/// The privilege levels whose code is counted.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Both user mode and kernel mode.
    #[default]
    All,
    /// User mode only.
    User,
    /// Kernel mode only.
    Kernel,
}

impl Mode {
    /// The mode of the modifiers `u` and `k`. As in perf, to name neither is to name both.
    pub fn of(user: bool, kernel: bool) -> Self {
        match (user, kernel) {
            (true, false) => Self::User,
            (false, true) => Self::Kernel,
            _ => Self::All,
        }
    }

    /// Whether both user mode and kernel mode are counted.
    pub fn is_all(&self) -> bool {
        *self == Self::All
    }

    /// The mode in words, for a message.
    pub fn words(self) -> &'static str {
        match self {
            Self::All => "all modes",
            Self::User => "user mode",
            Self::Kernel => "kernel mode",
        }
    }
}

/// Where the formulas came from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Model {
    /// A short name such as `spr`.
    pub name: String,
    /// `built-in`, `intel-perfmon`, `linux` or `software`.
    pub source: String,
    /// The version of the source's files.
    pub version: String,
}

/// The times of one run of the workload.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Repeat {
    /// The wall-clock time, in seconds.
    pub elapsed_s: f64,
    /// The CPU time in user mode, in seconds.
    pub user_s: Option<f64>,
    /// The CPU time in kernel mode, in seconds.
    pub system_s: Option<f64>,
    /// The time for which no thread was running or ready to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_s: Option<f64>,
    /// The mean number of CPUs that the threads used or waited for while any of them did, up to
    /// the number that they were allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parallelism: Option<f64>,
}

impl Repeat {
    /// The CPU time in both modes.
    pub fn cpu_s(&self) -> Option<f64> {
        Some(self.user_s? + self.system_s?)
    }
}
