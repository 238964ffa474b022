//! Samples into the result that the options ask for.

use crate::{Gathered, cli::Cli};
use profile::{
    collect::Samples,
    export,
    report::{Report, Sampled, Stacks, Symbolized},
    symbols::{Depth, Lookup, Unpack},
};
use shared::{
    Result,
    error::Kind,
    render::{Format, Output},
    tool::Host,
};

/// Names the samples and writes the result. Gives the exit status.
pub fn conclude(cli: &Cli, host: &Host, mut output: Output, gathered: Gathered) -> Result<u8> {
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
