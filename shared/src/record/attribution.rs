//! The records that charge samples to a line of the program, a system call or a process.

use super::{Place, is_false};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A line of the program, and the samples that it causes in libraries and in the kernel. The
/// largest comes first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Callsite {
    /// The event of the profile that the line belongs to.
    pub event: String,
    /// The PMU of the profile that the line belongs to.
    pub pmu: String,
    /// The line, which is the innermost frame of these samples in the program's own code.
    pub caller: Place,
    /// The line's text, where the source file can be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The number of samples beneath the line, outside the program's own code.
    pub samples: u64,
    /// The percent of the event that those samples are.
    pub share: f64,
    /// What the line calls or causes, the largest first.
    pub callees: Vec<Callee>,
}

/// Something that a line of the program calls or causes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Callee {
    /// A function, a system call, `page faults`, `interrupts` or `the kernel`.
    pub name: String,
    /// Its percent of the whole event, with all that it calls.
    pub share: f64,
}

/// The CPU time in the kernel of one system call, made from one line. The largest comes first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Syscall {
    /// The call's name, such as `write`, or `[unknown]`.
    pub name: String,
    /// The time on the CPU. It is null where cycles were sampled and the CPU time is not known.
    pub seconds: Option<f64>,
    /// The call's percent of the CPU time.
    pub share: f64,
    /// The number of samples that the figures rest on.
    pub samples: u64,
    /// The line of the program that makes the call. It is null where the stacks show none.
    pub caller: Option<Place>,
    /// Whether the kernel was not sampled, so that the time is a part of the run's system time and
    /// the name is that of the call's wrapper.
    #[serde(skip_serializing_if = "is_false")]
    pub estimated: bool,
}

/// The part of an event's samples that fell in the processes of one name, in a thread or in a
/// module. A grouping has records only if it has several parts. The largest comes first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Share {
    /// The event of the profile that the share belongs to.
    pub event: String,
    /// The PMU of the profile that the share belongs to.
    pub pmu: String,
    /// What the samples are grouped by.
    pub by: Grouping,
    /// The name of the processes or the thread, or the module's path.
    pub name: String,
    /// The process of a thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// The id of a thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tid: Option<u32>,
    /// The number of samples.
    pub samples: u64,
    /// The percent of the event, with samples weighed by their period.
    pub share: f64,
}

/// What samples are grouped by.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Grouping {
    /// The name of the process, which is that of its main thread.
    #[default]
    Process,
    /// The thread. Only the 256 busiest are listed.
    Thread,
    /// The program, the library or the kernel that holds the sampled code.
    Module,
}
