//! `pmu-list`: finds events, metrics and PMUs, and installs the vendors' catalog.

mod check;
mod fetch;
mod list;
mod query;

use shared::{
    Result,
    catalog::{Catalog, MachineArgs},
    record::Note,
    render::{Format, Output, OutputArgs, View},
    tool::Host,
};

const EXAMPLES: &str = "\
Examples:
  pmu-list 'l2_rqsts.*'                  events by name
  pmu-list --precise mispredict          events by a word in their name or description
  pmu-list --metrics Memory_Bound        a node's formula, and what to sample
  pmu-list --model spr --pmu cha         the events of another CPU's uncore
  pmu-list --fetch                       install every event and metric of this CPU
  pmu-list --check                       test this machine's counters";

/// List the events, metrics and PMUs of a CPU
#[derive(Debug, clap::Parser)]
#[command(version, after_help = EXAMPLES)]
#[command(mut_arg("format", |arg| arg.value_parser(Format::parser(Format::LISTING))))]
pub struct Cli {
    /// Names or globs, of which any may match, and words, which must all be in the name or
    /// description
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,
    /// Only these PMUs, by name or glob; `uncore_` may be left out
    #[arg(long, value_name = "PMU", value_delimiter = ',')]
    pmu: Vec<String>,
    /// Only events that can be sampled precisely
    #[arg(long, conflicts_with_all = ["metrics", "pmus"])]
    precise: bool,
    /// List the top-down tree and the other metrics
    #[arg(long, conflicts_with = "pmus")]
    metrics: bool,
    /// List the PMUs; as JSON, this is the snapshot that --machine reads
    #[arg(long)]
    pmus: bool,
    /// Show all that is known of each: encoding, counters, formula, what to sample
    #[arg(short = 'v', long)]
    long: bool,
    /// Download and install the vendors' events and metrics for this CPU
    #[arg(long, conflicts_with_all = ["patterns", "pmu", "precise", "metrics", "pmus", "long"])]
    fetch: bool,
    /// Fetch them for every CPU
    #[arg(long, requires = "fetch")]
    all: bool,
    /// Fetch from a mirror that holds intel-perfmon/ and linux-pmu-events/; repeat it for a second
    #[arg(long, value_name = "DIR|URL", requires = "fetch")]
    from: Vec<String>,
    /// Measure workloads whose bottleneck is known, and say whether the counters find it
    #[arg(long, conflicts_with_all = ["patterns", "pmu", "precise", "metrics", "pmus", "long"])]
    #[arg(conflicts_with_all = ["fetch", "model", "machine"])]
    check: bool,
    #[command(flatten)]
    machine: MachineArgs,
    #[command(flatten)]
    output: OutputArgs,
}

/// Runs the tool, and gives its exit status.
pub fn run(cli: Cli, host: &mut Host) -> Result<u8> {
    let mut output = host
        .output(Format::LISTING, &cli.output, View::default())?
        .sparing(&cli.machine.machine)?;
    let catalog = Catalog::open(&host.root, &host.folders, &cli.machine)?;

    let mut status = 0;
    if cli.check {
        let notes = check::check(&catalog, host)?;
        status = check::status(&notes);
        write_notes(&mut output, notes)?;
    } else if cli.fetch {
        let machine = if cli.all {
            None
        } else {
            Some(&catalog.machine)
        };
        let notes = fetch::fetch(machine, &cli.from, host)?;
        write_notes(&mut output, notes)?;
        catalog.warm_cache();
    } else {
        list::list(&cli, &catalog, &*host.kernel, &mut output)?;
    }

    output.finish()?;
    Ok(status)
}

fn write_notes(output: &mut Output, notes: impl IntoIterator<Item = Note>) -> Result<()> {
    for note in notes {
        output.write(note.into())?;
    }
    Ok(())
}
