//! The command line, and the job that it describes.

use crate::judge::JudgeArgs;
use shared::{
    catalog::MachineArgs,
    event::Privilege,
    open::Breakdown,
    plan::metric_set::Selection,
    render::OutputArgs,
    run::{Timing, WindowArgs},
    target::TargetArgs,
    tool::Host,
};
use std::{path::PathBuf, time::Duration};

const DEFAULT_LEVEL: u8 = 2;
/// How often `--listen` has new values, unless `-I` says.
const LISTEN_INTERVAL_MS: u64 = 5000;

const EXAMPLES: &str = "Examples:
  tdstat -l3 -- ./app
  tdstat -e cycles,instructions -p 1234 -I 1000
  tdstat -r5 --baseline main.jsonl --fail-if-slower 3 -- ./bench
  tdstat --import perf-stat.csv --model spr";

/// Count events and show the top-down tree
#[derive(Debug, clap::Parser)]
#[command(version, after_help = EXAMPLES, arg_required_else_help = true)]
pub struct Cli {
    #[command(flatten, next_help_heading = "What to measure")]
    pub selection: Selection,
    /// Count these events, spelled as for perf or evgen; `-` reads records from stdin
    #[arg(short, long, value_name = "EVENTS")]
    pub event: Vec<String>,
    #[command(flatten)]
    pub privilege: Privilege,
    /// Show where the time went (user code, kernel, waiting), even if there are hardware counters
    #[arg(long)]
    pub software: bool,
    /// Explain a node or metric, and measure nothing
    #[arg(long, value_name = "NODE", conflicts_with_all = ["import", "command"])]
    pub describe: Option<String>,

    #[command(flatten, next_help_heading = "Target")]
    pub target: TargetArgs,
    /// Show each CPU by itself
    #[arg(short = 'A', long, group = "breakdown")]
    no_aggr: bool,
    /// Show each core by itself
    #[arg(long, group = "breakdown")]
    per_core: bool,
    /// Show each socket by itself
    #[arg(long, group = "breakdown")]
    per_socket: bool,
    /// Show each thread by itself
    #[arg(long, group = "breakdown", conflicts_with_all = ["repeat", "no_multiplex"])]
    per_thread: bool,

    /// Also give the results of every MS milliseconds, as they come
    #[arg(short = 'I', long, value_name = "MS", help_heading = "Time")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    pub interval_print: Option<u64>,
    /// Run the command N times, and give the mean and its interval
    #[arg(
        short,
        long,
        value_name = "N",
        help_heading = "Time",
        requires = "command"
    )]
    #[arg(conflicts_with_all = ["interval_print", "listen"])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=10_000))]
    repeat: Option<u32>,
    #[command(flatten, next_help_heading = "Time")]
    window: WindowArgs,
    /// Run the command once for each set of counters, instead of switching them
    #[arg(long, help_heading = "Time", requires = "command")]
    #[arg(conflicts_with_all = ["interval_print", "listen"])]
    pub no_multiplex: bool,

    /// Read the output of perf stat or toplev, or saved runs, instead of measuring; `-` is stdin
    #[arg(long, value_name = "FILE", num_args = 1.., help_heading = "Files")]
    #[arg(conflicts_with_all = ["command", "pid", "tid", "listen", "software"])]
    // A file's counts are what they are, and these would seem to choose among them.
    #[arg(conflicts_with_all = ["event", "cpu", "cgroup", "user", "kernel"])]
    #[arg(conflicts_with_all = ["delay", "control", "timeout", "stdin"])]
    pub import: Vec<PathBuf>,
    #[command(flatten, next_help_heading = "Files")]
    pub machine: MachineArgs,
    #[command(flatten, next_help_heading = "Compare")]
    pub judge: JudgeArgs,

    #[command(flatten, next_help_heading = "Output")]
    pub output: OutputArgs,
    /// Also show the nodes under their threshold
    #[arg(short, long)]
    pub verbose: bool,
    /// Serve the latest interval to Prometheus; a bare port means loopback
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
}

impl Cli {
    /// What a live run measures, with the names that the gates need.
    pub fn live_selection(&self, gated: Vec<String>) -> Selection {
        let mut selection = self.selection.clone();
        if self.software || (self.event.is_empty() && selection.metrics.is_empty()) {
            selection.level.get_or_insert(DEFAULT_LEVEL);
        }
        selection.metrics.extend(gated);
        selection
    }

    /// The scopes that get results of their own.
    pub fn breakdown(&self) -> Breakdown {
        if self.no_aggr {
            Breakdown::Cpu
        } else if self.per_core {
            Breakdown::Core
        } else if self.per_socket {
            Breakdown::Socket
        } else if self.per_thread {
            Breakdown::Thread
        } else {
            Breakdown::default()
        }
    }

    /// When a live run is observed, in which intervals, and how often.
    pub fn timing(&self) -> Timing {
        let mut interval_ms = self.interval_print;
        if self.listen.is_some() {
            interval_ms.get_or_insert(LISTEN_INTERVAL_MS);
        }

        Timing {
            interval: interval_ms.map(Duration::from_millis),
            repeats: self.repeat.unwrap_or(1),
            ..self.window.timing()
        }
    }

    /// Whether the result may be one side of a comparison, now or later.
    pub fn may_be_gated(&self, host: &Host) -> bool {
        let is_kept = host.keeps_results(&self.output) || self.judge.baseline.is_some();
        self.repeat > Some(1) || (is_kept && !self.target.command.is_empty())
    }
}
