//! The tables of the Firefox Profiler's processed format, in its version 55.
//!
//! A table is an object with an array for each column. Those that grow with the samples are structs,
//! which serde writes without a copy. The rest is small, and is plain JSON.

use serde::Serialize;
use serde_json::{Value, json};
use std::time::{SystemTime, UNIX_EPOCH};

#[derive(Serialize)]
pub struct Profile {
    pub threads: Vec<Thread>,
    #[serde(flatten)]
    pub header: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Thread {
    pub samples: SampleTable,
    pub stack_table: StackTable,
    #[serde(flatten)]
    pub identity: Value,
    #[serde(flatten)]
    pub functions: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SampleTable {
    pub length: usize,
    /// Indexes into the thread's stack table.
    pub stack: Vec<u32>,
    /// The milliseconds since the thread's last sample, or since the start of the profile.
    pub time_deltas: Vec<f64>,
    /// Without weights, each sample weighs 1.
    pub weight: Option<Vec<u32>>,
    pub weight_type: &'static str,
}

#[derive(Serialize)]
pub struct StackTable {
    pub length: usize,
    /// The stack without its innermost frame.
    pub prefix: Vec<Option<u32>>,
    /// The innermost frame, as an index of the thread's functions.
    pub frame: Vec<u32>,
}

/// All that a profile has beside its threads.
pub fn header(product: &str, interval_ms: f64) -> Value {
    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    json!({
        "meta": {
            "categories": [{"name": "Other", "color": "grey", "subcategories": ["Other"]}],
            "debug": false,
            "extensions": empty_table(&["baseURL", "id", "name"]),
            "interval": interval_ms,
            "markerSchema": [],
            "pausedRanges": [],
            "preprocessedProfileVersion": 55,
            "processType": 0,
            "product": product,
            "sourceCodeIsNotOnSearchfox": true,
            "startTime": now.unwrap_or_default().as_secs_f64() * 1e3,
            "symbolicated": true,
            "usesOnlyOneStackType": true,
            "version": 24,
        },
        "counters": [],
        "libs": [],
        "pages": [],
        "profilerOverhead": [],
    })
}

/// A thread or a process.
pub struct Task {
    pub id: u32,
    pub name: String,
    /// The time of its first sample, from the start of the profile.
    pub start_ms: f64,
}

/// Says which thread of which process a track is.
pub fn identity(process: &Task, thread: &Task) -> Value {
    json!({
        "isMainThread": thread.id == process.id,
        "markers": empty_table(&["category", "data", "endTime", "name", "phase", "startTime"]),
        "name": thread.name,
        "pausedRanges": [],
        "pid": process.id.to_string(),
        "processName": process.name,
        "processShutdownTime": null,
        "processStartupTime": process.start_ms,
        "processType": "default",
        "registerTime": thread.start_ms,
        "showMarkersInTimeline": false,
        "tid": thread.id.to_string(),
        "unregisterTime": null,
    })
}

/// The tables of a thread's functions. Frame `n` is function `n`, whose name is string `n`.
pub fn functions(names: &[&str]) -> Value {
    let length = names.len();
    let indexes = Vec::from_iter(0..length);
    let all = |value: Value| vec![value; length];
    json!({
        "frameTable": {
            "length": length,
            "address": all(json!(-1)),
            "category": all(json!(0)),
            "column": all(Value::Null),
            "func": indexes,
            "inlineDepth": all(json!(0)),
            "innerWindowID": all(json!(0)),
            "line": all(Value::Null),
            "nativeSymbol": all(Value::Null),
            "subcategory": all(json!(0)),
        },
        "funcTable": {
            "length": length,
            "columnNumber": all(Value::Null),
            "fileName": all(Value::Null),
            "isJS": all(json!(false)),
            "lineNumber": all(Value::Null),
            "name": indexes,
            "relevantForJS": all(json!(false)),
            "resource": all(json!(-1)),
        },
        "nativeSymbols": empty_table(&["address", "functionSize", "libIndex", "name"]),
        "resourceTable": empty_table(&["host", "lib", "name", "type"]),
        "stringArray": names,
    })
}

fn empty_table(columns: &[&str]) -> Value {
    let mut table = json!({"length": 0});
    for &column in columns {
        table[column] = json!([]);
    }
    table
}
