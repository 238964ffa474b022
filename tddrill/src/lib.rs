//! `tddrill`: a program's bottleneck, and the functions and lines behind it, from one run.

mod callers;
mod conclude;
mod drill;
mod imbalance;
mod locator;
mod region;
mod waiting;

use conclude::{Detail, Results};
use drill::Drill;
use locator::Locator;
use profile::{
    report::SearchPaths,
    runtimes::{Purpose, RuntimeArgs, Switches},
    waits::WaitProbe,
};
use shared::{
    Result,
    catalog::{Catalog, MachineArgs},
    event::Privilege,
    plan::metric_set::Selection,
    probe::{
        Probe, RecordSink,
        counting::{CountingOptions, CountingProbe},
    },
    render::{Format, OutputArgs, View},
    run::{self, Job, WindowArgs},
    target::{ChildStdio, TargetArgs},
    tool::Host,
};
use std::path::PathBuf;

const EXAMPLES: &str = "Examples:
  tddrill -- ./app
  tddrill -p 1234
  tddrill -- ./app | tdsample -g -- ./app";

/// Find a program's bottleneck, and its functions and lines, in one run
#[derive(Debug, clap::Parser)]
#[command(version, after_help = EXAMPLES, arg_required_else_help = true)]
pub struct Cli {
    /// Go no deeper than this level
    #[arg(short, long, value_name = "N", default_value_t = 6)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=6))]
    level: u8,
    #[command(flatten)]
    privilege: Privilege,
    /// Show where the time went (user code, kernel, waiting), even if there are hardware counters
    #[arg(long)]
    software: bool,
    /// Only count: give the tree, and no functions, lines or waits
    #[arg(long)]
    no_sample: bool,
    /// Give functions and lines only for the processes and threads with these names
    #[arg(long, alias = "comms", value_name = "NAMES", value_delimiter = ',')]
    #[arg(conflicts_with = "no_sample")]
    comm: Vec<String>,
    /// Look for split debug files here too
    #[arg(long, value_name = "DIR", conflicts_with = "no_sample")]
    debug_dir: Vec<PathBuf>,
    #[command(flatten)]
    runtimes: RuntimeArgs,
    #[command(flatten, next_help_heading = "Time")]
    window: WindowArgs,
    #[command(flatten, next_help_heading = "Target")]
    target: TargetArgs,
    #[command(flatten, next_help_heading = "Output")]
    output: OutputArgs,
    /// Also show the nodes under their threshold, and every function and line
    #[arg(short, long)]
    verbose: bool,
}

/// Runs the tool, and gives its exit status.
pub fn run(mut cli: Cli, host: &mut Host) -> Result<u8> {
    let view = View {
        all_nodes: cli.verbose,
    };
    let output = host
        .output(Format::COUNTING, &cli.output, view)?
        .sparing(cli.target.files())?;
    let detail = Detail {
        functions_with_lines: output.functions_with_lines(),
        stacks: cli.verbose || output.format() == Format::Html,
    };
    let catalog = Catalog::open(&host.root, &host.folders, &MachineArgs::default())?;
    let switches = set_switches(&mut cli, host);
    let job = Job {
        tool: "tddrill",
        environment: host.environment(&catalog),
        target: &cli.target,
        stdio: ChildStdio {
            stdout_to_stderr: output.owns_stdout(),
            stdin_taken: false,
        },
        timing: cli.window.timing(),
    };

    let mut drill = Drill::new(cli.target.timeout.is_none().then_some(drill::LONGEST));
    let mut counting =
        CountingProbe::new(job.environment, counting_options(&cli, host), &mut drill);
    let mut locator = Locator::new(job.environment, &cli);
    let mut waits = WaitProbe::new(job.environment);
    let mut probes: Vec<&mut dyn Probe> = vec![&mut counting];
    if !cli.no_sample {
        probes.push(&mut locator);
        probes.push(&mut waits);
    }

    let mut output = host.live_output(output, &cli.target);
    let mut measured = run::measure(&job, &mut probes, &mut output)?;
    measured.run.settings.runtime = cli.runtimes.runtime;
    measured.run.settings.comm = cli.comm;

    let mut tree = Vec::new();
    let findings = counting.report(&mut measured, &mut tree)?;
    let results = Results {
        tree,
        located: locator.finish(&findings)?,
        waits: waits.finish(),
    };
    if let Some(located) = &results.located {
        switches.remove_files(&located.recorded.samples);
        measured.notes.extend(located.comm_note());
    }
    let paths = SearchPaths {
        debug_folders: cli.debug_dir,
        cache_folder: host.folders.cache.clone(),
    };
    for record in conclude::records(results, &mut measured, &catalog, &paths, &detail)? {
        output.record(record)?;
    }

    switches.name_slower_command(&measured.run, &mut measured.notes);
    measured.notes.extend(switches.notes);

    let status = measured.status();
    measured.write(&mut output)?;
    output.finish()?;
    Ok(status)
}

/// Has the command's runtimes name their functions, if there will be samples to name.
fn set_switches(cli: &mut Cli, host: &Host) -> Switches {
    if cli.no_sample {
        return Switches::none();
    }

    let mut switches = Switches::set(&cli.runtimes, Purpose::Measurement, &mut cli.target);
    switches.withdraw_if_forbidden(&*host.kernel, &mut cli.target);
    switches
}

fn counting_options(cli: &Cli, host: &Host) -> CountingOptions {
    CountingOptions {
        selection: Selection {
            level: Some(cli.level),
            ..Selection::default()
        },
        may_be_shallower: true,
        lists_tasks: true,
        privilege: cli.privilege,
        software: cli.software,
        may_be_gated: host.keeps_results(&cli.output) && !cli.target.command.is_empty(),
        beside_sampler: !cli.no_sample,
        ..CountingOptions::default()
    }
}
