//! `--waits`: the time that the target's threads spend blocked, by kind and by stack.

use crate::{baseline::Baseline, cli::Cli, input::Input, live::Sink, present};
use profile::{export, waits::WaitProbe};
use shared::{
    Error, Result,
    catalog::{Catalog, MachineArgs},
    record::{Note, NoteCode, Record},
    render::{Format, Output},
    run,
    tool::Host,
};

/// Runs the target, writes its waits after the records that were read, and gives the exit status.
pub fn run(
    cli: &Cli,
    mut input: Input,
    baseline: Option<&Baseline>,
    host: &Host,
    mut output: Output,
) -> Result<u8> {
    if matches!(output.format(), Format::PerfData | Format::Firefox) {
        return Err(
            Error::usage("this format holds samples, and --waits takes none")
                .with_fix("For a flame graph of the waits, use --format svg, folded or pprof."),
        );
    }

    let catalog = Catalog::open(&host.root, &host.folders, &MachineArgs::default())?;
    let job = crate::live::job(cli, &input, host.environment(&catalog), &output);
    let mut probe = WaitProbe::new(job.environment).showing_progress();
    let mut sink = Sink::new(cli, &input, host, &mut output);
    let mut measured = run::measure(&job, &mut [&mut probe], &mut sink)?;
    let mut notes = sink.into_notes();

    let waits = probe.finish();
    let report = waits.report(present::search_paths(cli, host))?;
    let ranked = waits.ranked(&report);
    notes.append(&mut measured.notes);
    notes.extend(waits.note());
    if ranked.is_empty() {
        notes.push(Note::new(NoteCode::NoWaits, "No thread was seen to wait."));
    }

    let mut records = Vec::new();
    if !input.has_regions() {
        waits.describe_regions(&mut measured.regions, &measured.marked.totals, &report);
        records.extend(measured.regions.drain(..).map(Record::from));
    }
    let status = measured.status();
    records.extend(ranked.into_iter().map(|ranked| Record::from(ranked.wait)));
    records.extend(notes.into_iter().map(Record::from));
    records.push(measured.run.into());

    input.drop_waits();
    input.pass_on(&mut output)?;
    if let Some(baseline) = baseline {
        baseline.compare(records.iter().cloned(), &mut output)?;
    } else if export::is_export(output.format()) {
        export::write(&report, &mut output)?;
    }
    for record in records {
        output.write(record)?;
    }
    output.finish()?;
    Ok(status)
}
