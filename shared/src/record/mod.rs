//! The JSON Lines that join the tools: a contract, described in `docs/records.md`.
//!
//! Each type of record is a struct, and a line of the `records!` list below gives its `type` tag.
//! The doc comments of these structs are the descriptions in `docs/records.schema.json`, which
//! `UPDATE_SCHEMA=1 cargo test -p tests committed` writes again. A new field needs
//! `#[serde(default)]`, so that the files of earlier releases still open.

mod amounts;
mod attribution;
mod branch;
mod cause;
mod change;
mod counting;
mod function;
mod listing;
mod note;
mod phase;
mod place;
mod region;
mod round;
mod run;
mod sampling;
mod scope;
mod secrets;
mod settings;
mod stream;
mod target;
mod text;
mod time;
mod wait;

pub use attribution::*;
pub use branch::{Branch, BranchEnd, Loop};
pub use cause::{CauseShare, EventRate, Evidence};
pub use change::{Change, CodeKind};
pub use counting::*;
pub use function::{Function, SampledNode, SampledTree, Unattributed};
pub use listing::*;
pub use note::{Note, NoteCode};
pub use phase::{Phase, PhaseNode};
pub use place::Place;
pub use region::*;
pub use run::*;
pub use sampling::*;
pub use scope::{ALL, ScopeKind};
pub use secrets::{SecretArgument, secret_arguments};
pub use settings::{Settings, StackMethod, Word};
pub(crate) use stream::write_number;
pub use stream::{Line, Reader, write_line};
pub use target::{RunTarget, TaskId};
pub use text::plain_text;
pub use time::{Task, Time};
pub use wait::{Wait, WaitKind};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The `v` of every record that this release writes, and the newest that it reads.
pub const VERSION: u32 = 1;

macro_rules! records {
    ($($name:ident = $tag:literal),* $(,)?) => {
        /// One line of a tool's output.
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(tag = "type")]
        #[allow(clippy::large_enum_variant, reason = "records are written as they are made")]
        pub enum Record {
            $(
                #[doc = concat!("A `", $tag, "` record.")]
                #[serde(rename = $tag)]
                $name($name),
            )*
            /// A type from a later release or another program.
            #[serde(other, skip_serializing)]
            #[schemars(skip)]
            Unknown,
        }

        impl Record {
            /// Reads a record whose tag is known, which spares serde a copy of all its fields.
            fn parse(tag: &str, json: &str) -> serde_json::Result<Self> {
                match tag {
                    $($tag => serde_json::from_str(json).map(Self::$name),)*
                    _ => serde_json::from_str::<serde::de::IgnoredAny>(json).map(|_| Self::Unknown),
                }
            }

            fn write(&self, out: &mut impl std::io::Write) -> std::io::Result<()> {
                match self {
                    $(Self::$name(fields) => stream::write_tagged(out, $tag, fields),)*
                    Self::Unknown => Ok(()),
                }
            }
        }

        $(impl From<$name> for Record {
            fn from(record: $name) -> Self {
                Self::$name(record)
            }
        })*
    };
}

records! {
    Machine = "machine",
    Pmu = "pmu",
    Event = "event",
    Metric = "metric",
    Group = "group",
    Start = "start",
    Run = "run",
    Time = "time",
    Task = "task",
    Count = "count",
    Node = "node",
    Value = "value",
    Finding = "finding",
    Phase = "phase",
    Change = "change",
    Wait = "wait",
    Region = "region",
    Function = "function",
    Unattributed = "unattributed",
    Profile = "profile",
    Stack = "stack",
    Hotspot = "hotspot",
    Callsite = "callsite",
    Syscall = "syscall",
    Share = "share",
    Annotation = "annotation",
    Cacheline = "cacheline",
    Branch = "branch",
    Note = "note",
}

impl Record {
    /// Where and when a result of counting was measured.
    pub fn origin(&self) -> Option<&Origin> {
        match self {
            Self::Count(Count { origin, .. })
            | Self::Node(Node { origin, .. })
            | Self::Value(Value { origin, .. })
            | Self::Finding(Finding { origin, .. })
            | Self::Phase(Phase { origin, .. })
            | Self::Change(Change { origin, .. }) => Some(origin),
            _ => None,
        }
    }

    /// The path in the tree of a node, a finding, a phase or a change, and else an empty one.
    pub fn path(&self) -> &[String] {
        match self {
            Self::Node(Node { path, .. })
            | Self::Finding(Finding { path, .. })
            | Self::Phase(Phase { path, .. })
            | Self::Change(Change { path, .. }) => path,
            _ => &[],
        }
    }

    /// Whether the record is a count, a node or a metric's value.
    pub fn is_measurement(&self) -> bool {
        matches!(self, Self::Count(_) | Self::Node(_) | Self::Value(_))
    }
}

/// The JSON Schema of one line of output.
pub fn schema() -> serde_json::Value {
    let generator = schemars::generate::SchemaSettings::draft2020_12()
        .for_serialize()
        .into_generator();
    let mut schema = generator.into_root_schema_for::<Record>();

    schema.insert("title".into(), "A tdtools record".into());
    schema.insert(
        "properties".into(),
        serde_json::json!({ "v": { "const": VERSION } }),
    );
    schema.insert("required".into(), serde_json::json!(["type", "v"]));
    schema.into()
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

fn is_false(flag: &bool) -> bool {
    !flag
}
