//! Where the time went, by the kernel's own accounts. These records need no counters.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How the target spent the time for which it was observed. With repeats, the times are means.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Time {
    /// The wall-clock time, in seconds.
    pub elapsed_s: f64,
    /// The CPU time in user mode, summed over all threads.
    pub user_s: Option<f64>,
    /// The CPU time in the kernel, summed over all threads.
    pub kernel_s: Option<f64>,
    /// The estimated part of `kernel_s` that served page faults, where it can be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page_faults_s: Option<f64>,
    /// The time for which threads were ready to run and had no CPU, summed over all of them.
    pub cpu_wait_s: Option<f64>,
    /// The time for which no thread was running or ready to run.
    pub blocked_s: Option<f64>,
    /// The time for which the target was stopped, as by Ctrl-Z. It is a part of `elapsed_s` only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped_s: Option<f64>,
    /// The mean number of CPUs that ran the target.
    pub cpus_busy: Option<f64>,
    /// The number of CPUs that the target was allowed to use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus_allowed: Option<u32>,
    /// The most threads that the target was seen to have at once, in all its processes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads: Option<u32>,
}

impl Time {
    /// The CPU time in both modes.
    pub fn cpu_s(&self) -> Option<f64> {
        Some(self.user_s? + self.kernel_s?)
    }

    /// The sum that the software model's nodes are shares of.
    pub fn whole_s(&self) -> Option<f64> {
        Some(self.cpu_s()? + self.cpu_wait_s? + self.blocked_s?)
    }
}

/// A process, or a thread of a process that has several. The largest CPU time comes first.
///
/// The processes add up to the target's CPU time, and a thread's times are also in its process's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Task {
    /// The id of the process. It is 0 in a record that stands for several tasks.
    pub pid: u32,
    /// The id of the thread, or 0 for several threads. A process has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tid: Option<u32>,
    /// The task's name. `(unseen)` has the time of processes that ended between two readings.
    pub comm: String,
    /// The CPU time, in seconds.
    pub cpu_s: f64,
    /// The time for which the task was ready to run and had no CPU.
    pub cpu_wait_s: f64,
    /// The time for which the task was neither running nor ready to run.
    pub blocked_s: f64,
    /// The part of the observed time in which the task was seen to exist.
    pub lifetime_s: f64,
    /// How many lesser tasks of this name the record adds up, where there were too many to list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folded: Option<u64>,
}
