//! `tdsample`: the functions, lines and instructions behind a bottleneck.
//!
//! It reads the records of the tool before it, if there is one. It then samples a `live` run or
//! imports a perf.data, and writes the report.

mod baseline;
mod cli;
mod difference;
mod input;
mod live;
mod present;
mod select;
mod stack_secrets;
mod waits;

pub use cli::Cli;

use baseline::Baseline;
use input::Input;
use live::Sampling;
use profile::{
    collect::{Samples, Wanted},
    decode::Layout,
    export,
    perfdata::{self, Header, Imported},
    runtimes::{Purpose, Switches},
    sampler::{CallGraph, not_sampled},
    symbols::Module,
};
use shared::{
    Error, Result,
    analyse::sampled::TreeEstimator,
    probe::regions::RegionTotals,
    record::{Note, Run},
    render::{Format, Output, View},
    target::{await_upstream, stdin_announces_a_run},
    tool::Host,
};
use std::path::Path;

/// What a run or an import gave.
struct Gathered {
    header: Header,
    samples: Samples,
    /// What makes the functions' trees, if their events were sampled.
    trees: Option<TreeEstimator>,
    /// The regions that a command marked.
    regions: RegionTotals,
    notes: Vec<Note>,
    run: Run,
}

/// Runs the tool, and gives its exit status.
pub fn run(mut cli: Cli, host: &mut Host) -> Result<u8> {
    let view = View {
        all_nodes: cli.verbose,
    };
    let mut output = host
        .output(Format::SAMPLING, &cli.output, view)?
        .sparing(cli.import.iter().chain(&cli.baseline))?
        .sparing(cli.target.files())?
        .naming_baseline(cli.baseline.as_deref());
    let format = output.format();
    if cli.topdown && present::is_raw(format) {
        let error = Error::usage("this format has no place for the trees of --topdown");
        return Err(error.with_fix("Write text, JSON, CSV or HTML."));
    }

    let baseline = Baseline::prepare(&mut cli, format, host)?;
    let baseline = baseline.as_ref();

    let mut input = read_input(&cli, host)?;
    if baseline.is_some() {
        input.drop_comparison();
    }
    let needs_samples =
        format == Format::PerfData || (export::is_export(format) && baseline.is_none());
    if !cli.target.is_given() && input.has_results() && !needs_samples {
        if let Some(baseline) = baseline {
            baseline.compare(input.records().cloned(), &mut output)?;
        }
        let status = input.failure().map_or(0, |(_, status)| status);
        return pass_on(&input, None, output).map(|()| status);
    }
    if let Some((note, status)) = input.failure() {
        return pass_on(&input, Some(note), output).map(|()| status);
    }
    if cli.import.is_none() && !cli.selects() && host.stdin_is_data {
        input.check_that_it_selects()?;
    }

    if cli.waits {
        return waits::run(&cli, input, baseline, host, output);
    }

    if !cli.selects() && input.is_empty() {
        cli.event
            .extend(baseline.and_then(Baseline::event).map(String::from));
    }

    let stacks = cli.stacks
        || cli.call_graph.is_some()
        || export::is_export(format)
        || (cli.import.is_some() && baseline.is_some_and(Baseline::has_stacks))
        || select::needs_callers(&cli, &input);
    let mut wanted = Wanted {
        stacks,
        timeline: format == Format::Firefox,
        branches: cli.branches,
        access: cli.mem,
        comms: cli.comm.clone(),
        ..Wanted::default()
    };
    let mut gathered = if let Some(path) = &cli.import {
        if format == Format::PerfData {
            return Err(Error::usage("the recording is a perf.data already"));
        }
        import(path, wanted, host)?
    } else {
        let purpose = if stacks {
            Purpose::Stacks
        } else {
            Purpose::Functions
        };
        let switches = Switches::set(&cli.runtimes, purpose, &mut cli.target);
        if switches.needs_stacks() {
            wanted.stacks = true;
            cli.call_graph
                .get_or_insert(CallGraph::Dwarf { bytes: None });
        } else if stacks && cli.call_graph.is_none() {
            cli.call_graph = Some(select::stack_method(&cli, &input));
        }
        output.expect_run(&cli.target);
        match live::sample(&cli, &input, wanted, switches, host, &mut output)? {
            Sampling::Done(gathered) => *gathered,
            // The tree that was read is still an answer.
            Sampling::Refused(error) if input.has_results() && !present::is_raw(format) => {
                let note = Some(not_sampled(error)).filter(|note| !input.has_note(&note.code));
                return pass_on(&input, note, output).map(|()| 0);
            }
            Sampling::Refused(error) => return Err(error),
        }
    };

    if let Some(first) = input.first_run() {
        gathered
            .notes
            .extend(difference::note(first, &gathered.run));
    }

    // The regions that were read have waits and trees, which only --topdown gives again.
    if cli.topdown {
        input.drop_regions();
    } else if input.has_regions() {
        gathered.regions = RegionTotals::default();
    }
    input.drop_profile();
    if cli.topdown {
        input.drop_function_trees();
    }
    input.pass_on(&mut output)?;
    let binaries = gathered
        .samples
        .spaces
        .modules
        .all
        .iter()
        .filter_map(Module::binary);
    let output = output.sparing(binaries.map(|binary| &binary.path))?;
    present::conclude(&cli, baseline, host, output, gathered)
}

/// Reads the records on stdin. Where an option says what to sample, stdin is the workload's,
/// unless a measuring tool is writing to it: the two runs must not overlap.
fn read_input(cli: &Cli, host: &mut Host) -> Result<Input> {
    let has_records = cli.import.is_none() && host.stdin_is_data;
    if !has_records || (cli.selects() && !stdin_announces_a_run()) {
        return Ok(Input::default());
    }
    await_upstream(&cli.target.command, || Input::read(&mut host.stdin))
}

/// Shows the records that were read, without a profile of ours.
fn pass_on(input: &Input, note: Option<Note>, mut output: Output) -> Result<()> {
    input.pass_on(&mut output)?;
    if let Some(note) = note {
        output.write(note.into())?;
    }
    output.finish()
}

fn import(path: &Path, wanted: Wanted, host: &mut Host) -> Result<Gathered> {
    let progress = &mut host.progress();
    let needs_branches = wanted.branches;
    let imported = if path == Path::new("-") {
        perfdata::import_stream(&mut host.stdin, wanted, progress)
            .map_err(|error| error.at("stdin"))?
    } else {
        perfdata::import(path, wanted, progress)?
    };

    let events = &imported.header.sources;
    let mut layouts = events.iter().map(|event| Layout::of(&event.attr));
    if needs_branches && !layouts.any(|layout| layout.records_branches()) {
        let error = Error::usage("the recording has no branch records").at(path.display());
        return Err(error.with_fix("Record with `tdsample -b -o FILE.data` or `perf record -b`."));
    }

    Ok(gather(path, imported))
}

/// Gives the recording that was read from `path` its `run` record.
fn gather(path: &Path, imported: Imported) -> Gathered {
    let Imported {
        header,
        samples,
        notes,
    } = imported;

    let run = Run {
        tool: "tdsample".into(),
        target: Some(path.display().to_string()),
        cpu: header.cpu_name.clone(),
        host: header.hostname.clone(),
        elapsed_s: samples
            .span
            .map(|(first, last)| last.saturating_sub(first) as f64 / 1e9),
        runs: 1,
        ..Run::default()
    };
    Gathered {
        header,
        samples,
        trees: None,
        regions: RegionTotals::default(),
        notes,
        run,
    }
}
