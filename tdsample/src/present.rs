//! Writes the report of a recording in the format that the options ask for.

use crate::{Gathered, baseline::Baseline, cli::Cli};
use profile::{
    decode::is_helper,
    export,
    report::{Report, SearchPaths},
};
use rustc_hash::FxHashSet;
use shared::{
    Result,
    error::Kind,
    record::{Note, NoteCode, Record},
    render::{Format, Output},
    tool::Host,
};

/// Names the samples, writes the result, and returns the exit status.
pub fn conclude(
    cli: &Cli,
    baseline: Option<&Baseline>,
    host: &Host,
    mut output: Output,
    gathered: Gathered,
) -> Result<u8> {
    let workload_status = gathered.run.exit_code.unwrap_or(0) as u8;
    write_distinct_notes(&gathered.notes, &mut output)?;

    let paths = search_paths(cli, host);
    let report = Report::new(&gathered.header.sources, &gathered.samples, paths)?
        .with_times_of(&gathered.run);

    if let Some(baseline) = baseline {
        let records = report.records_with_lines_for(0);
        baseline.compare(records.chain([gathered.run.clone().into()]), &mut output)?;
    } else if export::is_export(output.format()) {
        export::write(&report, &mut output)?;
    }
    if shows_records(host, &output) {
        let mut regions = gathered.regions.records();
        report.describe_regions(&mut regions, &gathered.regions, gathered.trees.as_ref());
        for region in regions {
            output.write(region.into())?;
        }
        for record in gathered
            .trees
            .iter()
            .flat_map(|it| report.function_trees(it))
        {
            output.write(record)?;
        }
        write_records(&report, &mut output)?;
    }

    // A function that is not found still leaves a result worth having.
    let annotated = match write_annotations(cli, &report, &mut output) {
        Err(error) if error.kind != Kind::NoMatch => return Err(error),
        annotated => annotated,
    };

    let mut notes = report.notes();
    if gathered
        .notes
        .iter()
        .any(|note| matches!(note.code, NoteCode::RunsDiffer | NoteCode::NoSuchRegion))
    {
        drop_advice_to_run_longer(&mut notes);
    }
    write_distinct_notes(&notes, &mut output)?;
    output.write(gathered.run.into())?;
    output.finish()?;

    if workload_status == 0 {
        annotated?;
    }
    Ok(workload_status)
}

/// Where debug files and the cache are.
pub fn search_paths(cli: &Cli, host: &Host) -> SearchPaths {
    SearchPaths {
        debug_folders: cli.debug_dir.clone(),
        cache_folder: host.folders.cache.clone(),
    }
}

/// Whether the format is made from the samples themselves, and not from records.
pub fn is_raw(format: Format) -> bool {
    export::is_export(format) || format == Format::PerfData
}

/// Whether records reach the user: in the result, or in a terminal's summary of a file.
fn shows_records(host: &Host, output: &Output) -> bool {
    let has_summary = host.console.stdout_is_terminal && !output.owns_stdout();
    has_summary || !is_raw(output.format())
}

fn write_records(report: &Report, output: &mut Output) -> Result<()> {
    let format = output.format();

    for record in report.records_with_lines_for(output.functions_with_lines()) {
        if format == Format::Json || !is_empty_helper_profile(&record) {
            output.write(record)?;
        }
    }
    Ok(())
}

/// Whether the record is the profile of an event such as `dummy`, which tells a person nothing.
fn is_empty_helper_profile(record: &Record) -> bool {
    matches!(record, Record::Profile(profile) if profile.samples == 0 && is_helper(&profile.event))
}

fn write_annotations(cli: &Cli, report: &Report, output: &mut Output) -> Result<()> {
    let Some(symbol) = &cli.annotate else {
        return Ok(());
    };

    for record in report.annotations(symbol.as_deref())? {
        output.write(record)?;
    }
    Ok(())
}

/// A run that did other work than the first, or missed its region, lacks samples for that reason,
/// which its own note gives.
fn drop_advice_to_run_longer(notes: &mut [Note]) {
    for note in notes {
        if matches!(note.code, NoteCode::NoSamples | NoteCode::FewSamples) {
            note.fix = None;
        }
    }
}

fn write_distinct_notes(notes: &[Note], output: &mut Output) -> Result<()> {
    let mut written = FxHashSet::default();
    for note in notes {
        if written.insert(&note.message) {
            output.write(note.clone().into())?;
        }
    }
    Ok(())
}
