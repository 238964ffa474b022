//! Times each job beside its peers, and prints a Markdown table.
//!
//! `cargo run -p tests --bin bench -- [WORD...]`, as root, with `TDTOOLS_MATERIAL` and `TDTOOLS_PEERS` set.

mod job;
mod stopwatch;
mod table;

mod counting;
mod importing;
mod listing;
mod sampling;

use clap::Parser;
use job::Job;
use std::{path::PathBuf, process::ExitCode};

type Topic = (&'static str, fn() -> Vec<Job>);

#[rustfmt::skip]
const TOPICS: &[Topic] = &[
    ("listing", listing::jobs),
    ("counting", counting::jobs),
    ("importing", importing::jobs),
    ("sampling", sampling::jobs),
];

/// Times the tools beside perf and toplev
#[derive(Parser)]
struct Cli {
    /// Run only the jobs whose topic or name has one of these words
    words: Vec<String>,
    /// Only name the jobs
    #[arg(long)]
    list: bool,
    /// Time each command this often, not as often as fits in a few seconds
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// Use the tools in this folder, not a new release build
    #[arg(long, value_name = "DIR")]
    tools: Option<PathBuf>,
    /// Be the stopwatch, which runs on the job's machine
    #[arg(long, hide = true)]
    race: Option<String>,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    if let Some(race) = &cli.race {
        return stopwatch::main(race);
    }
    let jobs = TOPICS
        .iter()
        .flat_map(|(topic, jobs)| jobs().into_iter().map(move |job| (topic, job)));
    let is_chosen =
        |name: String| cli.words.is_empty() || cli.words.iter().any(|word| name.contains(word));
    let jobs: Vec<_> = jobs
        .filter(|(topic, job)| is_chosen(format!("{topic}: {}", job.name)))
        .collect();
    if jobs.is_empty() {
        eprintln!("bench: no such job; see --list");
        return ExitCode::FAILURE;
    }
    if cli.list {
        jobs.iter()
            .for_each(|(topic, job)| println!("{topic}: {}", job.name));
        return ExitCode::SUCCESS;
    }
    let tools = cli.tools.map_or_else(
        || tests::build_tools("release"),
        |folder| folder.canonicalize().unwrap(),
    );
    let mut status = ExitCode::SUCCESS;
    println!("{}", table::HEAD);
    for (_, job) in &jobs {
        match job.run(&tools, cli.runs) {
            Ok(results) => println!("{}", table::row(job, &results)),
            Err(reason) => {
                eprintln!("bench: {} failed: {reason}", job.name);
                status = ExitCode::FAILURE;
            }
        }
    }
    status
}
