//! The JSON Lines that join the tools: a contract, described in `docs/records.md`.

mod counting;
mod listing;
mod note;
mod round;
mod run;
mod sampling;
mod scope;
mod stream;
mod text;
mod whole;

pub use counting::*;
pub use listing::*;
pub use note::{Note, NoteCode};
pub use run::*;
pub use sampling::*;
pub use scope::{ALL, Span};
pub(crate) use stream::write_number;
pub use stream::{Line, Reader, write_line};
pub use text::plain_text;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The `v` of every record that this release writes, and the newest that it reads.
pub const VERSION: u32 = 1;

macro_rules! records {
    ($($name:ident = $tag:literal),* $(,)?) => {
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(tag = "type")]
        #[allow(clippy::large_enum_variant, reason = "records are written as they are made")]
        pub enum Record {
            $(#[serde(rename = $tag)] $name($name),)*
            /// A type from a later release or another program.
            #[serde(other, skip_serializing)]
            #[schemars(skip)]
            Unknown,
        }

        impl Record {
            /// Reads the fields of a record whose type is known, which spares serde a copy of them all.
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
    Run = "run",
    Count = "count",
    Node = "node",
    Value = "value",
    Finding = "finding",
    Change = "change",
    Profile = "profile",
    Stack = "stack",
    Hotspot = "hotspot",
    Annotation = "annotation",
    Cacheline = "cacheline",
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
            | Self::Change(Change { origin, .. }) => Some(origin),
            _ => None,
        }
    }

    /// The place in the tree of a node, or of what is said about one. Empty for all else.
    pub fn path(&self) -> &[String] {
        match self {
            Self::Node(Node { path, .. })
            | Self::Finding(Finding { path, .. })
            | Self::Change(Change { path, .. }) => path,
            _ => &[],
        }
    }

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

fn is_false(flag: &bool) -> bool {
    !flag
}
