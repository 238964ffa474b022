//! The command line.

use profile::{runtimes::RuntimeArgs, sampler::CallGraph};
use shared::{
    event::{Access, Privilege, USUAL_FREQUENCY},
    kernel::Period,
    render::{Format, OutputArgs},
    run::WindowArgs,
    target::TargetArgs,
    usage::{parse_frequency, parse_period},
};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  tddrill -- ./app | tdsample -- ./app     the bottleneck, then its lines
  tdsample --topdown -- ./app              each function's own bottleneck
  tdsample --annotate -- ./app             the hottest instructions
  tdsample -o flame.svg -- ./app           a flame graph
  tdsample --waits -- ./app                what it waits for, and where
  tdsample --mem loads -- ./app            slow loads and contended cache lines
  tdsample --baseline old.jsonl -- ./app   which function got slower
  tdsample --branches -- ./app             mispredicted branches and hot loops
  tdsample --import perf.data              what perf recorded";

/// The options that make no sense for a recording.
const LIVE: [&str; 20] = [
    "runtime",
    "event",
    "nodes",
    "count",
    "freq",
    "ldlat",
    "user",
    "kernel",
    "pid",
    "tid",
    "all_cpus",
    "cpu",
    "cgroup",
    "timeout",
    "stdin",
    "command",
    "call_graph",
    "delay",
    "control",
    "region",
];

/// The options that are about samples, or about targets that have no threads of their own.
const NOT_WITH_WAITS: [&str; 12] = [
    "event", "nodes", "mem", "count", "freq", "annotate", "import", "user", "kernel", "all_cpus",
    "cpu", "cgroup",
];

/// Find the functions, lines and instructions behind a bottleneck
///
/// Samples the events of the finding or the groups on stdin, or else those that the options name, or else cycles.
#[derive(Debug, clap::Parser)]
#[command(name = "tdsample", version, after_help = EXAMPLES)]
#[command(mut_arg("format", |arg| arg.value_parser(Format::parser(Format::SAMPLING))))]
pub struct Cli {
    /// Sample these events, spelled as for perf
    #[arg(short, long, value_name = "EVENTS")]
    pub event: Vec<String>,
    /// Sample the events that locate these nodes of the tree, and cycles
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub nodes: Vec<String>,
    /// Sample memory accesses, with their latency and the level that served them
    #[arg(long, value_name = "ACCESS", ignore_case = true)]
    pub mem: Option<Access>,
    /// Show the time that threads are blocked, by kind, call and stack, instead of their CPU time
    #[arg(long, conflicts_with_all = NOT_WITH_WAITS)]
    pub waits: bool,
    /// Give each hot function its own top-down tree, down to level 2
    #[arg(long, conflicts_with_all = ["waits", "import"])]
    pub topdown: bool,
    /// Read the CPU's branch records: the lines that mispredict, and the trips of hot loops
    #[arg(short, long, conflicts_with = "waits")]
    pub branches: bool,
    /// Only loads that take at least this long
    #[arg(long, value_name = "CYCLES", requires = "mem")]
    pub ldlat: Option<u32>,
    /// Take a sample after every N events
    #[arg(short, long, value_name = "N", conflicts_with = "freq", value_parser = parse_period)]
    pub count: Option<u64>,
    /// Take this many samples a second, or `max` [default: 4000, or 1000 with dwarf or --topdown]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = parse_frequency)]
    pub freq: Option<u64>,
    /// Give call stacks, by frame pointers
    #[arg(short = 'g')]
    pub stacks: bool,
    /// Give call stacks: fp, or `dwarf[,BYTES]` for code without frame pointers
    #[arg(long, value_name = "METHOD", value_parser = parse_call_graph)]
    pub call_graph: Option<CallGraph>,
    /// Show the instructions of this function, or of the hottest three
    #[arg(long, value_name = "SYMBOL")]
    pub annotate: Option<Option<String>>,
    /// Keep only the samples of the processes and threads with these names
    #[arg(long, alias = "comms", value_name = "NAMES", value_delimiter = ',')]
    #[arg(conflicts_with = "waits")]
    pub comm: Vec<String>,
    /// Show every function, line, stack and instruction, not only the hottest
    #[arg(short, long)]
    pub verbose: bool,
    /// Read a perf.data (- for stdin) instead of sampling
    #[arg(long, value_name = "FILE", conflicts_with_all = LIVE)]
    pub import: Option<PathBuf>,
    /// Show which functions, callers and waits changed since this saved profile or perf.data
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Look for split debug files here too
    #[arg(long, value_name = "DIR")]
    pub debug_dir: Vec<PathBuf>,
    #[command(flatten)]
    pub runtimes: RuntimeArgs,
    #[command(flatten)]
    pub privilege: Privilege,
    #[command(flatten)]
    pub window: WindowArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub target: TargetArgs,
}

impl Cli {
    /// A vendor's period gives a rare event hardly a sample and a common one too many. A frequency suits both.
    pub fn usual_period(&self) -> Period {
        Period::Hertz(
            if self.topdown || matches!(self.call_graph, Some(CallGraph::Dwarf { .. })) {
                1000
            } else {
                USUAL_FREQUENCY
            },
        )
    }

    pub fn period(&self) -> Option<Period> {
        self.count
            .map(Period::Events)
            .or(self.freq.map(Period::Hertz))
    }

    /// Whether an argument says what to sample, so that stdin is the workload's.
    pub fn selects(&self) -> bool {
        !self.event.is_empty()
            || !self.nodes.is_empty()
            || self.mem.is_some()
            || self.branches
            || self.waits
            || self.topdown
    }
}

fn parse_call_graph(text: &str) -> Result<CallGraph, &'static str> {
    let (method, size) = match text.split_once(',') {
        Some((method, size)) => (method, Some(size.trim().parse::<u32>())),
        None => (text, None),
    };
    match (method.to_lowercase().as_str(), size) {
        // perf takes a depth, to save space. Only sums are kept here, so whole stacks cost nothing.
        ("fp", None | Some(Ok(_))) => Ok(CallGraph::FramePointers),
        ("dwarf", None) => Ok(CallGraph::Dwarf { bytes: None }),
        ("dwarf", Some(Ok(bytes @ 1..=65_528))) => Ok(CallGraph::Dwarf {
            bytes: Some(bytes.next_multiple_of(8)),
        }),
        ("dwarf", _) => Err("the size is from 8 to 65528 bytes"),
        _ => Err("the methods are fp and dwarf[,BYTES]"),
    }
}
