//! The options that shaped a live run, from which the same run can be asked for again.

use super::{Mode, Run, is_false};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What shaped a live run besides its target. A field is absent where its option was not given.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The command's exact words, if one is not UTF-8 and so is altered in the run's `command`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<Word>,
    /// The file of `--stdin`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdin: Option<Word>,
    /// Whether there was data on the command's stdin as it started, from a file or a pipe.
    #[serde(skip_serializing_if = "is_false")]
    pub had_input: bool,
    /// The CPUs of `-C`, where they narrow the cgroups of `-G`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup_cpus: Option<String>,
    /// The value of `--timeout`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    /// The value of `-D`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay_ms: Option<i64>,
    /// The name of `--region`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The value of `--control`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control: Option<String>,
    /// The script of `--pre`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pre: Option<Word>,
    /// The words of `--against`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub against: Vec<String>,
    /// The file of `--baseline`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<String>,
    /// The mode that `--user` or `--kernel` asked the counters for.
    #[serde(skip_serializing_if = "Mode::is_all")]
    pub mode: Mode,
    /// The names of `--runtime`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runtime: Vec<String>,
    /// How `tdsample` took stacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_graph: Option<StackMethod>,
    /// The names of `--comm`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub comm: Vec<String>,
    /// Whether `--software` was given.
    #[serde(skip_serializing_if = "is_false")]
    pub software: bool,
}

impl Settings {
    pub(super) fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// A way to take call stacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StackMethod {
    /// By frame pointers.
    Fp,
    /// By unwinding a copy of the stack.
    Dwarf,
}

/// A word of a command line: a string, or the list of its bytes if they are not UTF-8.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Word {
    /// A word that is UTF-8.
    Text(String),
    /// The bytes of any other word.
    Bytes(Vec<u8>),
}

impl From<&[u8]> for Word {
    fn from(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) => Self::Text(text.into()),
            Err(_) => Self::Bytes(bytes.into()),
        }
    }
}

impl AsRef<[u8]> for Word {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

impl Run {
    /// The command's words, byte for byte.
    pub fn exact_command(&self) -> Vec<&[u8]> {
        if self.settings.command.is_empty() {
            self.command.iter().map(String::as_bytes).collect()
        } else {
            self.settings.command.iter().map(Word::as_ref).collect()
        }
    }
}
