//! Records through the reader and each renderer.

mod browser;
mod files;
mod html;
mod page;
mod records;
mod second_run;
mod secrets;
mod streams;
mod tables;
mod terminal;
mod text;

use serde_json::{Value, json};
use shared::{
    kernel::Linux,
    record::Reader,
    render::{Format, OutputArgs, View},
    tool::Host,
};
use std::sync::Arc;
use tests::{InProcess, Output};

const STORY: &str = include_str!("story.jsonl");
const SAMPLES: &str = include_str!("samples.jsonl");

/// A tool whose results are the records on its input.
#[derive(clap::Parser)]
struct Echo {
    #[command(flatten)]
    output: OutputArgs,
    #[arg(short)]
    verbose: bool,
}

fn echo(cli: Echo, host: &mut Host) -> shared::Result<u8> {
    let mut output = host.output(
        Format::COUNTING,
        &cli.output,
        View {
            all_nodes: cli.verbose,
        },
    )?;
    Reader::new(&mut host.stdin, "input").try_for_each(|line| output.write(line?.record))?;
    output.finish().map(|()| 0)
}

fn render(records: &str, arguments: &[&str]) -> Output {
    InProcess::new(Arc::new(Linux), "/")
        .with_stdin(records)
        .run(echo, arguments)
}

fn on_terminal(records: &str, arguments: &[&str]) -> Output {
    InProcess {
        terminal: true,
        ..InProcess::new(Arc::new(Linux), "/")
    }
    .with_stdin(records)
    .run(echo, arguments)
}

/// The records of one run that both counted and sampled: the tree, the profile, and one `run`.
fn tree_and_profile() -> String {
    let (tree, run) = STORY.trim_end().rsplit_once('\n').unwrap();
    let (profile, _) = SAMPLES.trim_end().rsplit_once('\n').unwrap();
    format!("{tree}\n{profile}\n{run}\n")
}

fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records
        .into_iter()
        .map(|record| format!("{record}\n"))
        .collect()
}

/// A tree of two nodes, of 1000 slots in all.
fn small_tree(time_s: Option<f64>, scope: &str, retiring: f64) -> [Value; 2] {
    [("Backend_Bound", 100.0 - retiring), ("Retiring", retiring)].map(|(name, value)| {
        json!({"type": "node", "name": name, "path": [name], "level": 1, "pmu": "cpu", "scope": scope,
            "time_s": time_s, "value": value, "unit": "slots", "amount": value * 10.0})
    })
}

/// A node of level 3, whose parent is not measured.
fn orphan(time_s: Option<f64>) -> Value {
    json!({"type": "node", "name": "LSD", "path": ["Frontend_Bound", "Fetch_Bandwidth", "LSD"], "level": 3,
        "pmu": "cpu", "scope": "all", "time_s": time_s, "value": 7, "unit": "slots", "amount": 70})
}

fn count(time_s: Option<f64>, scope: &str, event: &str, value: f64) -> Value {
    json!({"type": "count", "event": event, "pmu": "cpu", "scope": scope, "time_s": time_s, "value": value, "coverage": 1})
}
