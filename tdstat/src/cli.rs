//! The command line, and the job that it describes.

use crate::judge::{JudgeArgs, MOST_REPEATS};
use shared::{
    Result,
    catalog::MachineArgs,
    event::Privilege,
    open::Breakdown,
    plan::metric_set::Selection,
    render::OutputArgs,
    run::{Timing, WindowArgs},
    target::{TargetArgs, named_files, split_command},
    tool::Host,
};
use std::{ffi::OsString, path::PathBuf, time::Duration};

const DEFAULT_LEVEL: u8 = 2;
/// How often `--listen` has new values, unless `-I` says.
const LISTEN_INTERVAL_MS: u64 = 5000;

const EXAMPLES: &str = "Examples:
  tdstat -l3 -- ./app
  tdstat -e cycles,instructions -p 1234 -I 1000
  tdstat --against ./old --fail-if-slower 3 -- ./new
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
    /// Run the command N times, and give the mean and its interval; with --against, N pairs
    #[arg(
        short,
        long,
        value_name = "N",
        help_heading = "Time",
        requires = "command"
    )]
    #[arg(conflicts_with_all = ["interval_print", "listen"])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_REPEATS)))]
    pub repeat: Option<u32>,
    /// Run this shell script before each run, and do not measure it
    #[arg(
        long,
        value_name = "SCRIPT",
        help_heading = "Time",
        requires = "command"
    )]
    pre: Option<OsString>,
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

        // Runs in turns end when their test says so.
        let repeats = match self.judge.against {
            Some(_) => MOST_REPEATS,
            None => self.repeat.unwrap_or(1),
        };
        Timing {
            interval: interval_ms.map(Duration::from_millis),
            repeats,
            pre: self.pre.clone(),
            ..self.window.timing()
        }
    }

    /// The target of `--against`, which has the new one's input and timeout.
    pub fn old_target(&self) -> Result<Option<TargetArgs>> {
        let Some(text) = &self.judge.against else {
            return Ok(None);
        };
        Ok(Some(TargetArgs {
            command: split_command(text).map_err(|error| error.at("--against"))?,
            ..self.target.clone()
        }))
    }

    /// The files that the commands and the script of `--pre` may name.
    pub fn named_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = self.target.files();
        if let Some(old) = self.old_target()? {
            files.extend(old.files());
        }
        if let Some(script) = &self.pre {
            files.extend(named_files(&["sh".into(), script.clone()]));
        }
        Ok(files)
    }

    /// Whether the result may be one side of a comparison, now or later.
    pub fn may_be_gated(&self, host: &Host) -> bool {
        let is_kept = host.keeps_results(&self.output) || self.judge.baseline.is_some();
        self.timing().repeats > 1 || (is_kept && !self.target.command.is_empty())
    }
}
