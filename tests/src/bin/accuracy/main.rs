//! Measures how right the results are under vpmu, beside perf and toplev, and what switching costs a workload.
//!
//! `cargo run -p tests --release --bin accuracy -- [PART...]`, as root, with `TDTOOLS_MATERIAL` and `TDTOOLS_PEERS`.

mod bursts;
mod busy;
mod differences;
mod errors;
mod forks;
mod functions;
mod gates;
mod mixes;
mod overhead;
mod pairs;
mod peers;
mod regions;
mod services;
mod trials;
mod verdicts;

use clap::Parser;
use std::path::PathBuf;
use tests::Shell;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// The error of each node and the coverage of the intervals
    Errors,
    /// The same under silicon, for a program that changes at random times
    Mixes,
    /// The coverage of the intervals for the page faults of xz, sort and cc
    Bursts,
    /// tddrill's paths and ties
    Verdicts,
    /// The functions' trees, under silicon
    Functions,
    /// The regions' trees under silicon, and their calls and times
    Regions,
    /// The workload's slowdown on this machine's own kernel
    Overhead,
    /// The CPU time of programs that start many short threads or processes
    Forks,
    /// The slowdown under silicon with every CPU busy, beside perf
    Busy,
    /// The throughput that pgbench and a ping-pong lose, beside perf and strace
    Services,
    /// How often --fail-if-slower passes and fails when it should
    Gates,
    /// The same for --against beside busy neighbours, and for hyperfine
    Pairs,
    /// How often tdsample --baseline names the function that got slower, and no other
    Differences,
}

#[derive(Parser)]
struct Cli {
    /// [default: all]
    parts: Vec<Part>,
    #[arg(long, default_value_t = 10)]
    seeds: u32,
    /// Only these simulated machines
    #[arg(long, value_delimiter = ',')]
    machines: Vec<String>,
    /// How many of the seeds perf and toplev get too
    #[arg(long, default_value_t = 3)]
    peer_seeds: u32,
    /// The command whose errors are measured
    #[arg(long, default_value = "tdstat -l6")]
    command: String,
    /// Whether the NMI watchdog holds a counter, for `mixes`
    #[arg(long, value_name = "0|1", default_value = "1")]
    watchdog: String,
    /// Only these programs, for `pairs`
    #[arg(long, value_delimiter = ',')]
    programs: Vec<pairs::Program>,
    /// The trials of each case on this machine's own kernel [default: 100 for `pairs`, else 20]
    #[arg(long)]
    trials: Option<u32>,
    /// The busy threads that come and go beside those trials
    #[arg(long, default_value_t = 2)]
    neighbours: u32,
    /// Add those trials to this file, and count all that it holds
    #[arg(long, value_name = "FILE")]
    tally: Option<PathBuf>,
    /// Use the tools in this folder
    #[arg(long, value_name = "DIR", default_value = "a new build")]
    tools: PathBuf,
    #[command(flatten, next_help_heading = "Functions")]
    functions: functions::Options,
}

impl Cli {
    fn machines<'a>(&'a self, usual: &'a [&str]) -> Vec<&'a str> {
        if self.machines.is_empty() {
            usual.into()
        } else {
            self.machines.iter().map(String::as_str).collect()
        }
    }

    fn shell(&self, scene: &tests::Scene, seed: u32) -> Shell {
        let shell = scene.on(Shell::with_tools(&self.tools).peers().catalog());
        shell.options(&["--noise", "0.1", "--seed", &seed.to_string()])
    }
}

fn main() {
    let mut cli = Cli::parse();
    cli.tools = cli
        .tools
        .canonicalize()
        .unwrap_or_else(|_| tests::build_tools("release"));
    let parts: [(_, fn(&Cli)); _] = [
        (Part::Errors, errors::print),
        (Part::Mixes, mixes::print),
        (Part::Bursts, bursts::print),
        (Part::Verdicts, verdicts::print),
        (Part::Functions, functions::print),
        (Part::Regions, regions::print),
        (Part::Overhead, overhead::print),
        (Part::Forks, forks::print),
        (Part::Busy, busy::print),
        (Part::Services, services::print),
        (Part::Gates, gates::print),
        (Part::Pairs, pairs::print),
        (Part::Differences, differences::print),
    ];
    for (part, print) in parts {
        if cli.parts.is_empty() || cli.parts.contains(&part) {
            print(&cli);
            println!();
        }
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (count, sum) = values
        .into_iter()
        .fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    sum / count
}
