//! `tddrill`: a program's bottleneck, down to the leaf, in one run.

mod drill;

use drill::Drill;
use shared::{
    Result,
    catalog::{Catalog, MachineArgs},
    event::Privilege,
    plan::metric_set::Selection,
    render::{Format, LiveOutput, OutputArgs, View},
    run::{self, Job, Timing, Wanted},
    target::{ChildStdio, TargetArgs},
    tool::Host,
};

const EXAMPLES: &str = "Examples:
  tddrill -- ./app | tdsample -- ./app
  tddrill -p 1234";

/// Find a program's bottleneck in one run
#[derive(Debug, clap::Parser)]
#[command(version, after_help = EXAMPLES, arg_required_else_help = true)]
pub struct Cli {
    /// Go no deeper than this level
    #[arg(short, long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u8).range(1..=6))]
    level: u8,
    #[command(flatten)]
    privilege: Privilege,
    /// Show where the time went (user code, kernel, waiting), even if there are hardware counters
    #[arg(long)]
    software: bool,
    /// Start counting after MS milliseconds
    #[arg(short = 'D', long, value_name = "MS")]
    delay: Option<u64>,
    #[command(flatten, next_help_heading = "Target")]
    target: TargetArgs,
    #[command(flatten, next_help_heading = "Output")]
    output: OutputArgs,
    /// Also show the nodes under their threshold
    #[arg(short, long)]
    verbose: bool,
}

pub fn run(cli: Cli, host: &mut Host) -> Result<u8> {
    let output = host
        .output(
            Format::COUNTING,
            &cli.output,
            View {
                all_nodes: cli.verbose,
            },
        )?
        .sparing(cli.target.files())?;
    let selection = Selection {
        level: Some(cli.level),
        ..Selection::default()
    };
    let job = Job {
        tool: "tddrill",
        kernel: &*host.kernel,
        catalog: &Catalog::open(&host.root, &host.folders, &MachineArgs::default())?,
        target: &cli.target,
        plumbing: ChildStdio {
            stdout_to_stderr: output.owns_stdout(),
            stdin_taken: false,
        },
        wanted: Wanted {
            selection,
            may_be_shallower: true,
            privilege: cli.privilege,
            software: cli.software,
            ..Wanted::default()
        },
        timing: Timing {
            delay: cli.delay.map(std::time::Duration::from_millis),
            may_be_gated: host.keeps_results(&cli.output) && !cli.target.command.is_empty(),
            ..Timing::default()
        },
    };
    let mut stage = LiveOutput::new(output, host.stderr_is_terminal);
    let status = run::count(
        &job,
        &mut Drill::new(cli.target.timeout.is_some()),
        &mut stage,
    )?;
    stage.finish().map(|()| status)
}
