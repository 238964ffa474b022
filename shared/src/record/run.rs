//! The record that ends the output of each measuring tool.

use super::is_false;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What was measured, where, and how it ended. It comes last, so a file that has it is whole.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Run {
    pub tool: String,
    /// Empty where a live target or a file was read.
    pub command: Vec<String>,
    /// What was observed, if not the command: `pid 12`, `all CPUs`, a file's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The kind of target; absent where a file does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_kind: Option<TargetKind>,
    /// What the counters saw; absent for the software model, and where a file does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// The CPU's marketing name.
    pub cpu: String,
    pub cpuid: String,
    pub host: String,
    /// The MPI or Slurm rank.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    pub model: Model,
    /// The mean over the repeats.
    pub elapsed_s: Option<f64>,
    /// Half its 95% interval, for an import of `perf stat -r`, which has no `repeats`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elapsed_error_s: Option<f64>,
    /// The workload's status as a shell gives it; null where there was no workload.
    pub exit_code: Option<i32>,
    /// A signal ended the measurement early.
    #[serde(skip_serializing_if = "is_false")]
    pub interrupted: bool,
    /// The target had not finished when `--timeout` ended the measurement.
    #[serde(skip_serializing_if = "is_false")]
    pub timed_out: bool,
    pub runs: u32,
    pub repeats: Vec<Repeat>,
}

impl Run {
    /// Whether their slots and nodes mean the same.
    pub fn is_like(&self, other: &Self) -> bool {
        self.has_cpu_of(other) && self.has_view_of(other)
    }

    /// Whether both have one mode and one kind of target, as far as they say.
    pub fn has_view_of(&self, other: &Self) -> bool {
        self.mode
            .zip(other.mode)
            .is_none_or(|(own, others)| own == others)
            && self.has_target_of(other)
    }

    /// Whether both have one kind of target, as far as they say. If not, their CPU times are of different work.
    pub fn has_target_of(&self, other: &Self) -> bool {
        self.target_kind
            .zip(other.target_kind)
            .is_none_or(|(own, others)| own == others)
    }

    /// Whether both have one model of CPU, as far as they say.
    pub fn has_cpu_of(&self, other: &Self) -> bool {
        let (own, others) = (&self.model.name, &other.model.name);
        let but_stepping = |run: &Self| run.cpuid.split('-').take(3).collect::<String>();
        let is_unknown = self.cpuid.is_empty() || other.cpuid.is_empty();
        (own == others || own.is_empty() || others.is_empty())
            && (is_unknown || but_stepping(self) == but_stepping(other))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TargetKind {
    Command,
    Tasks,
    Cpus,
    Cgroups,
}

impl TargetKind {
    pub fn words(self) -> &'static str {
        match self {
            Self::Command => "a command",
            Self::Tasks => "running tasks",
            Self::Cpus => "whole CPUs",
            Self::Cgroups => "cgroups",
        }
    }
}

/// The code that is counted.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    #[default]
    All,
    User,
    Kernel,
}

impl Mode {
    /// As with perf's modifiers, to name neither is to name both.
    pub fn of(user: bool, kernel: bool) -> Self {
        match (user, kernel) {
            (true, false) => Self::User,
            (false, true) => Self::Kernel,
            _ => Self::All,
        }
    }

    pub fn is_all(&self) -> bool {
        *self == Self::All
    }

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
    pub version: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Repeat {
    pub elapsed_s: f64,
    pub user_s: Option<f64>,
    pub system_s: Option<f64>,
    /// The time for which no thread was running or ready to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_s: Option<f64>,
}
