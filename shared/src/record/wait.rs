//! The time that threads spend blocked.

use super::Place;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The waits of one kind, in one system call and with one stack. The longest come first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Wait {
    /// What the threads waited for.
    pub kind: WaitKind,
    /// The system call that blocked, `page fault`, or `unknown` where the kernel does not tell.
    pub call: String,
    /// The blocked time, summed over threads. It leaves out the wait for a CPU after each wake-up.
    pub seconds: f64,
    /// The innermost frame in the program's own code.
    pub caller: Option<Place>,
    /// The functions of the stack, the outermost first.
    pub frames: Vec<String>,
    /// How many threads waited here.
    pub thread_count: u32,
    /// The threads that waited longest, as `name-tid`.
    pub threads: Vec<String>,
    /// The threads that were most often seen to hold the lock, where the lock records its owner.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holders: Vec<String>,
}

/// What a thread waits for.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum WaitKind {
    /// A lock that another thread or process holds.
    Lock,
    /// A file or a disk.
    Disk,
    /// A pipe or a FIFO.
    Pipe,
    /// A socket, local or not.
    Network,
    /// A timer.
    Sleep,
    /// The end of another process or thread.
    Child,
    /// Work to do: a condition, a queue or a signal.
    Idle,
    /// Anything else, such as a terminal.
    #[default]
    Other,
}

impl WaitKind {
    /// The kind as records spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lock => "lock",
            Self::Disk => "disk",
            Self::Pipe => "pipe",
            Self::Network => "network",
            Self::Sleep => "sleep",
            Self::Child => "child",
            Self::Idle => "idle",
            Self::Other => "other",
        }
    }

    /// The last name in the path of a finding about this kind. Two kinds are never a finding.
    pub fn finding_name(self) -> Option<&'static str> {
        match self {
            Self::Lock => Some("Lock"),
            Self::Disk => Some("Disk"),
            Self::Pipe => Some("Pipe"),
            Self::Network => Some("Network"),
            Self::Sleep => Some("Sleep"),
            Self::Child => Some("Child"),
            Self::Idle | Self::Other => None,
        }
    }

    /// Every kind.
    pub const ALL: [Self; 8] = [
        Self::Lock,
        Self::Disk,
        Self::Pipe,
        Self::Network,
        Self::Sleep,
        Self::Child,
        Self::Idle,
        Self::Other,
    ];
}

impl Wait {
    /// Whether the threads wait for work, or for the end of others. That is seldom what a reader is
    /// after.
    pub fn is_standing_by(&self) -> bool {
        matches!(self.kind, WaitKind::Idle | WaitKind::Child)
    }

    /// Adds the waits of another stack, for a view that shows only kinds, calls and callers.
    pub fn absorb(&mut self, other: &Self) {
        self.seconds += other.seconds;
        self.thread_count = self.thread_count.max(other.thread_count);
        for (names, others) in [
            (&mut self.threads, &other.threads),
            (&mut self.holders, &other.holders),
        ] {
            for name in others {
                if !names.contains(name) {
                    names.push(name.clone());
                }
            }
        }
        self.thread_count = self.thread_count.max(self.threads.len() as u32);
    }

    /// Adds up the waits that have the same kind, call and caller. The longest come first.
    pub fn by_caller<'a>(waits: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let mut sums = std::collections::BTreeMap::new();
        for wait in waits {
            sums.entry((wait.kind, &wait.call, &wait.caller))
                .and_modify(|sum: &mut Self| sum.absorb(wait))
                .or_insert_with(|| wait.clone());
        }

        let mut sums: Vec<_> = sums.into_values().collect();
        sums.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        sums
    }
}
