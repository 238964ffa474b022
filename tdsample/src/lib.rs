//! Finds the functions, lines and instructions behind a bottleneck.
//!
//! Records come from `live` rings or from a `perfdata` file. `decode` reads them and `collect` tallies them by site.
//! Then `symbols` names each site once, and `report` or `export` writes the result.

mod cli;
mod collect;
mod decode;
mod export;
mod files;
mod input;
mod live;
mod perfdata;
mod record;
mod report;
mod select;
mod symbols;

pub use cli::Cli;
pub use files::fail_on_lost_pages;

use collect::{Samples, Wanted};
use input::Input;
use perfdata::Header;
use report::{Report, Sampled, Stacks, Symbolized};
use select::stack_method;
use shared::{
    Error, Result,
    error::Kind,
    record::{Note, Run},
    render::{Format, Output, Progress, View},
    target::await_upstream,
    tool::Host,
};
use std::path::Path;
use symbols::{Depth, Lookup, Module, Unpack};

/// What a run or an import gave.
struct Gathered {
    header: Header,
    samples: Samples,
    notes: Vec<Note>,
    run: Run,
}

pub fn run(mut cli: Cli, host: &mut Host) -> Result<u8> {
    let mut output = host
        .output(
            Format::SAMPLING,
            &cli.output,
            View {
                all_nodes: cli.verbose,
            },
        )?
        .sparing(cli.import.iter().chain(&cli.target.files()))?;
    let format = output.format();
    let takes_stdin = cli.import.is_none() && !cli.selects() && host.stdin_is_data;
    let input = if takes_stdin {
        await_upstream(|| Input::read(&mut host.stdin))?
    } else {
        Input::default()
    };
    input
        .lines
        .iter()
        .try_for_each(|line| output.pass(line.clone()))?;
    if let Some((note, status)) = input.failure() {
        output.write(note.into())?;
        return output.finish().map(|()| status);
    }
    let stacks = cli.stacks || cli.call_graph.is_some() || export::is_export(format);
    let wanted = Wanted {
        stacks,
        timeline: format == Format::Firefox,
        access: cli.mem,
    };
    let gathered = match &cli.import {
        Some(_) if format == Format::PerfData => {
            return Err(Error::usage("the recording is a perf.data already"));
        }
        Some(path) => import(path, wanted, host)?,
        None => {
            cli.call_graph = cli
                .call_graph
                .or_else(|| stacks.then(|| stack_method(&cli, &input)));
            record::record(&cli, &input, wanted, host, &mut output)?
        }
    };
    let binaries = gathered
        .samples
        .spaces
        .modules
        .all
        .iter()
        .filter_map(Module::binary);
    conclude(
        &cli,
        host,
        output.sparing(binaries.map(|binary| &binary.path))?,
        gathered,
    )
}

/// Names the samples and writes the result. Gives the exit status.
fn conclude(cli: &Cli, host: &Host, mut output: Output, gathered: Gathered) -> Result<u8> {
    let (format, status) = (output.format(), gathered.run.exit_code.unwrap_or(0) as u8);
    // A terminal shows a summary of what went to a file.
    let is_summed_up = host.console.stdout_is_terminal && !output.owns_stdout();
    let has_records = is_summed_up || !(export::is_export(format) || format == Format::PerfData);
    let Samples { tree, events, .. } = &gathered.samples;
    let is_flat =
        tree.nodes.is_empty() && events.iter().all(|event| event.accesses.by_site.is_empty());
    let is_thorough = cli.verbose || tree.has_callers();
    let depth = match format {
        Format::PerfData if !has_records => Depth::Function,
        Format::Text | Format::PerfData if is_flat && !cli.verbose => Depth::HottestLines,
        Format::Folded | Format::Svg | Format::Firefox if !has_records => {
            if is_thorough {
                Depth::Inlined
            } else {
                Depth::Function
            }
        }
        _ => Depth::Line,
    };
    let unpack = if is_thorough {
        Unpack::All
    } else {
        Unpack::Little
    };
    let lookup = Lookup {
        debug_folders: &cli.debug_dir,
        cache: host.folders.cache.as_deref(),
        unpack,
        depth,
    };
    // A function that is not found still leaves a result worth having.
    let missed = match present(cli, &gathered, lookup, has_records, &mut output) {
        Err(error) if error.kind != Kind::NoMatch => return Err(error),
        missed => missed,
    };
    output.write(gathered.run.into())?;
    output.finish()?;
    if status == 0 {
        missed.map(|()| 0)
    } else {
        Ok(status)
    }
}

fn import(path: &Path, wanted: Wanted, host: &mut Host) -> Result<Gathered> {
    let progress = &mut Progress::new(host.stderr_is_terminal);
    let perfdata::Imported {
        header,
        samples,
        notes,
    } = match path == Path::new("-") {
        true => perfdata::import_stream(&mut host.stdin, wanted, progress)
            .map_err(|error| error.at("stdin"))?,
        false => perfdata::import(path, wanted, progress)?,
    };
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
    Ok(Gathered {
        header,
        samples,
        notes,
        run,
    })
}

fn present(
    cli: &Cli,
    gathered: &Gathered,
    lookup: Lookup,
    has_records: bool,
    output: &mut Output,
) -> Result<()> {
    let Gathered {
        header,
        samples,
        notes,
        ..
    } = gathered;
    let mut said = rustc_hash::FxHashSet::default();
    notes
        .iter()
        .filter(|note| said.insert(&note.message))
        .try_for_each(|note| output.write(note.clone().into()))?;
    let events = header
        .sources
        .iter()
        .zip(&samples.events)
        .map(|(source, it)| Sampled::new(source, it))
        .collect();
    let report = Report::new(
        events,
        samples,
        Symbolized::resolve(samples, lookup, cli.verbose)?,
    );
    let format = output.format();
    let stacks = Stacks::new(samples, &report.names);
    if export::is_export(format) {
        export::write(&report, &stacks, output)?;
    }
    if has_records {
        // A program that reads our records may expect every event of the file.
        let lists_helpers = cli.import.is_some() && format == Format::Json;
        report.write(&stacks, lists_helpers, output)?;
    }
    let annotated = cli
        .annotate
        .as_ref()
        .map_or(Ok(()), |symbol| report.annotate(symbol.as_deref(), output));
    report
        .caveats()
        .into_iter()
        .try_for_each(|note| output.write(note.into()))?;
    annotated
}
