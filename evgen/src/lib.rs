//! `evgen`: turns names, records and metrics into groups that perf and the kernel accept.

mod choose;
mod explain;
mod write;

use shared::{
    Error, Result,
    catalog::{Catalog, MachineArgs},
    event::{Access, Privilege, Purpose, Resolver},
    kernel::Period,
    plan::metric_set::Selection,
    record::{Reader, Record},
    render::{Format, OutputArgs},
    tool::Host,
};

const EXAMPLES: &str = "\
Examples:
  evgen --explain --sample br_misp_retired.all_branches   the attr, and why each modifier is there
  perf record -e \"$(evgen --mem loads --perf)\" -d ./app   sample loads on every kind of core
  perf stat -e \"$(evgen -l3 --perf)\" ./app                the groups for three levels of the tree
  pmu-list 'l2_rqsts.*' | evgen | tdstat -e - -- ./app    count all that a search finds";

/// Turn event and metric names into groups that perf and the kernel accept
#[derive(Debug, clap::Parser)]
#[command(
    version,
    after_help = EXAMPLES,
    mut_arg("format", |arg| arg.value_parser(Format::parser(Format::LISTING)))
)]
pub struct Cli {
    /// Names, or lists in perf's syntax; with nothing to select, records are read from stdin
    #[arg(value_name = "EVENT")]
    names: Vec<String>,
    /// The same, as perf takes them
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    /// Events to sample, with precision and a period; for a node, those that locate it in the code
    #[arg(long)]
    sample: bool,
    /// Sample once in N events [default: the vendor's period]
    #[arg(short, long, visible_alias = "period", value_name = "N")]
    #[arg(value_parser = shared::usage::parse_period)]
    count: Option<u64>,
    /// Sample N times a second
    #[arg(short = 'F', long, value_name = "N", conflicts_with = "count")]
    #[arg(value_parser = shared::usage::parse_frequency)]
    freq: Option<u64>,
    /// Sample memory accesses, on each PMU that can
    #[arg(long, value_name = "ACCESS", ignore_case = true)]
    mem: Option<Access>,
    /// Only loads that take at least this many cycles
    #[arg(long, value_name = "CYCLES", requires = "mem")]
    ldlat: Option<u32>,
    #[command(flatten)]
    privilege: Privilege,
    /// Say why each term and modifier is there
    #[arg(long)]
    explain: bool,
    /// Print only the string for `perf -e`; notes go to stderr
    #[arg(long, conflicts_with_all = ["json", "format"])]
    perf: bool,
    #[command(flatten)]
    machine: MachineArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Cli {
    fn purpose(&self) -> Purpose {
        let period = self
            .count
            .map(Period::Events)
            .or(self.freq.map(Period::Hertz));
        if self.sample || self.mem.is_some() || period.is_some() {
            Purpose::Sample(period)
        } else {
            Purpose::Count
        }
    }

    fn selects_anything(&self) -> bool {
        !self.names.is_empty()
            || !self.events.is_empty()
            || !self.selection.is_empty()
            || self.mem.is_some()
    }
}

/// Runs `evgen`, and returns its exit status.
pub fn run(cli: Cli, host: &mut Host) -> Result<u8> {
    let output = write::open(&cli, host)?;
    let catalog = Catalog::open(&host.root, &host.folders, &cli.machine)?;
    let resolver = Resolver {
        catalog: &catalog,
        purpose: cli.purpose(),
        privilege: cli.privilege,
    };
    let records = if cli.selects_anything() {
        Vec::new()
    } else {
        read_records(host)?
    };

    let mut notes = Vec::new();
    let mut requests = resolver.records(&records, &mut notes)?;
    for list in cli.names.iter().chain(&cli.events) {
        requests.extend(resolver.list(list, &mut notes)?);
    }
    if let Some(access) = cli.mem {
        requests.extend(resolver.memory(access, cli.ldlat, &mut notes)?);
    }

    let groups = match resolver.purpose {
        Purpose::Count => {
            let selection = choose::with_metrics(&cli.selection, &records, &catalog, &mut notes);
            choose::to_count(&*host.kernel, resolver, requests, &selection, &mut notes)?
        }
        Purpose::Sample(_) => choose::to_sample(resolver, requests, &cli.selection, &mut notes)?,
    };
    if cli.explain {
        notes.extend(explain::explain(&catalog, &groups));
    }

    let notes = [catalog.all_notes(), notes].concat();
    if cli.perf {
        write::perf_string(output, &catalog, groups, notes)?;
    } else {
        write::records(output, &catalog, &groups, notes)?;
    }
    Ok(0)
}

/// Reads the records on stdin that name an event or a metric. Fails if there are none.
fn read_records(host: &mut Host) -> Result<Vec<Record>> {
    if !host.stdin_is_data {
        return Err(nothing_selected("no event or metric was named"));
    }

    let mut records = Vec::new();
    for line in Reader::new(&mut host.stdin, "stdin") {
        match line?.record {
            Record::Finding(finding) if finding.sample_events.is_empty() => {}
            record @ (Record::Event(_)
            | Record::Metric(_)
            | Record::Group(_)
            | Record::Finding(_)) => records.push(record),
            _ => {}
        }
    }

    if records.is_empty() {
        return Err(nothing_selected(
            "stdin holds no record that names an event or a metric",
        ));
    }
    Ok(records)
}

fn nothing_selected(message: &str) -> Error {
    Error::usage(message).with_fix("name events (`evgen -e cycles`) or a level (`evgen -l2`)")
}
