//! `--baseline`: which functions, callers and waits gained or lost time.
//!
//! Both sides are read from records, so a saved profile, a perf.data and a live run compare alike.
//! `snapshot` keeps what is needed of each, `matching` pairs their names, and `noise` tells a change
//! from chance.

mod explain;
mod matching;
mod noise;
mod snapshot;

use crate::{cli::Cli, present};
use matching::Matched;
use noise::Noise;
use profile::{collect::Wanted, export, perfdata, report::Report, sampler::CallGraph};
use shared::{
    Error, Result,
    compressed::decompressed,
    record::{ALL, Change, CodeKind, Note, NoteCode, Origin, Reader, Record, StackMethod},
    render::{Format, Output},
    tool::Host,
};
use snapshot::{Sampled, Snapshot};
use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufReader, Read},
    path::Path,
};

/// Code that has less than this share of the whole on both sides gets no record.
const LEAST_SHARE: f64 = 0.001;
/// Each interrupt adds a chain of small callers, so a caller needs more.
const LEAST_CALLER_SHARE: f64 = 0.01;

/// The profile and the waits that a run is compared with.
pub struct Baseline {
    snapshot: Snapshot,
}

impl Baseline {
    /// Reads the file of `--baseline`, if there is one, and has the run measured as that one was.
    pub fn prepare(cli: &mut Cli, format: Format, host: &Host) -> Result<Option<Self>> {
        let Some(path) = &cli.baseline.clone() else {
            return Ok(None);
        };
        if matches!(format, Format::Firefox | Format::Pprof) {
            return Err(Error::usage("this format cannot hold a comparison")
                .with_fix("For a differential flame graph, use --format svg or folded."));
        }

        let in_baseline = |mut error: Error| {
            let fix = "Save one with: tdsample -o FILE -- COMMAND";
            error.fix.get_or_insert(fix.into());
            error.at("baseline")
        };
        let snapshot = read(path, cli, host).map_err(in_baseline)?;
        let baseline = Self { snapshot };
        baseline
            .fit_options(cli)
            .map_err(|error| in_baseline(error.at(path.display())))?;
        Ok(Some(baseline))
    }

    fn fit_options(&self, cli: &mut Cli) -> Result<()> {
        let snapshot = &self.snapshot;
        let has_samples = !snapshot.events.is_empty();
        let is_live = cli.target.is_given();
        if is_live && !has_samples && !cli.selects() && !cli.target.is_by_cpu() {
            cli.waits = snapshot.waits.is_some();
        }

        if snapshot.run.is_none() {
            return Err(Error::usage("it is cut off: it has no `run` record"));
        }
        if cli.waits && snapshot.waits.is_none() {
            let fix = "Save one with: tdsample --waits -o FILE -- COMMAND";
            return Err(Error::usage("it holds no waits").with_fix(fix));
        }
        let needs_samples = (is_live && !cli.waits) || snapshot.waits.is_none();
        if needs_samples && !has_samples {
            return Err(Error::usage("it holds no samples"));
        }

        if is_live && !cli.stacks && cli.call_graph.is_none() {
            cli.call_graph = snapshot.stack_method().map(|method| match method {
                StackMethod::Fp => CallGraph::FramePointers,
                StackMethod::Dwarf => CallGraph::Dwarf { bytes: None },
            });
        }
        Ok(())
    }

    /// The event to sample if nothing else selects one. With cycles, the usual choice will do.
    pub fn event(&self) -> Option<&str> {
        let events = &self.snapshot.events;
        if events.iter().any(|it| it.event == "cycles") {
            return None;
        }
        let clock = events.iter().find(|it| it.unit() == "seconds");
        Some(clock.or(events.first())?.spelling())
    }

    /// Whether the baseline has stacks, so that a recording's are worth reading.
    pub fn has_stacks(&self) -> bool {
        self.snapshot.events.iter().any(Sampled::has_callers)
    }

    /// Writes the changes from the baseline to the run of these records, and the notes on them. In
    /// the formats of a flame graph, it writes the differential one.
    pub fn compare(
        &self,
        records: impl IntoIterator<Item = Record>,
        output: &mut Output,
    ) -> Result<()> {
        let before = &self.snapshot;
        let after = &Snapshot::of(records);
        let sampled = before.common_event(after);
        let waits = before.waits.as_ref().zip(after.waits.as_ref());

        let mut changes = Vec::new();
        let mut drift = None;
        if let Some([old, new]) = sampled {
            let functions = matching::pair(&old.functions, &new.functions);
            let noise = Noise::of_samples(&functions);
            changes.extend(changes_of(
                CodeKind::Function,
                &functions,
                &noise,
                new.unit(),
            ));
            drift = noise.common_change();

            if before.has_stacks_like(after) && old.has_callers() && new.has_callers() {
                let callers = matching::pair(&old.callers(), &new.callers());
                changes.extend(changes_of(CodeKind::Caller, &callers, &noise, new.unit()));
            }
        }
        if let Some((old, new)) = waits {
            let places = matching::pair(&old.places, &new.places);
            let noise = Noise::of_waits(&places);
            let of_waits = changes_of(CodeKind::Wait, &places, &noise, "seconds");
            let place = if outweighs(&of_waits, &changes) {
                0
            } else {
                changes.len()
            };
            changes.splice(place..place, of_waits);
        }

        let mut notes = before.notes_as_baseline();
        notes.extend(explain::different_views(before, after));
        notes.extend(explain::different_work(before, after));
        notes.push(if sampled.is_none() && waits.is_none() {
            explain::nothing_in_common(before)
        } else {
            explain::explanation(&changes, drift, before, after)
        });

        if export::is_export(output.format()) {
            let stacks = match (sampled, waits) {
                (Some([old, new]), _) => Sampled::comparable_stacks([old, new]),
                (None, Some((old, new))) => [old.stacks.clone(), new.stacks.clone()],
                (None, None) => Default::default(),
            };
            let unit = match sampled.map_or("seconds", |[_, new]| new.unit()) {
                "seconds" => "µs",
                _ => "events",
            };
            export::write_differential(&side_by_side(stacks), unit, output)?;
        }
        for change in changes {
            output.write(change.into())?;
        }
        for note in notes {
            output.write(note.into())?;
        }
        Ok(())
    }
}

/// So many bytes tell a perf.data from records.
const START_BYTES: u64 = 8;

/// Reads saved records, or a perf.data.
fn read(path: &Path, cli: &Cli, host: &Host) -> Result<Snapshot> {
    let name = path.display().to_string();
    let cannot_read = |error| Error::io(&name, error);
    let file = File::open(path).and_then(decompressed);
    let mut rest = file.map_err(cannot_read)?;
    let mut start = Vec::new();
    let mut first_bytes = rest.by_ref().take(START_BYTES);
    first_bytes.read_to_end(&mut start).map_err(cannot_read)?;
    let mut file = BufReader::new(start.as_slice().chain(rest));

    if !perfdata::is_recording(&start) {
        let lines = Reader::new(file, &name).among_other_lines();
        let records = lines.map(|line| Ok(line?.record));
        let records = records.collect::<Result<Vec<_>>>()?;
        if records.is_empty() {
            return Err(Error::usage("it holds no records, and is no perf.data").at(name));
        }
        return Ok(Snapshot::of(records));
    }

    let wanted = Wanted {
        stacks: true,
        comms: cli.comm.clone(),
        ..Wanted::default()
    };
    let progress = &mut host.progress();
    // A pipe cannot be opened again, since its first bytes have been read.
    let imported = if path.is_file() {
        perfdata::import(path, wanted, progress)?
    } else {
        perfdata::import_stream(&mut file, wanted, progress).map_err(|error| error.at(name))?
    };
    let gathered = crate::gather(path, imported);
    let paths = present::search_paths(cli, host);
    let report = Report::new(&gathered.header.sources, &gathered.samples, paths)?;

    let mut records: Vec<_> = report.records_with_lines_for(0).collect();
    let notes = gathered.notes.iter().cloned().chain(report.notes());
    records.extend(notes.map(Record::from));
    records.push(gathered.run.clone().into());
    Ok(Snapshot::of(records))
}

/// The records of one kind of code, the largest change first.
fn changes_of(kind: CodeKind, all: &[Matched], noise: &Noise, unit: &str) -> Vec<Change> {
    let least_share = match kind {
        CodeKind::Caller => LEAST_CALLER_SHARE,
        _ => LEAST_SHARE,
    };

    let mut changes = Vec::new();
    for matched in all {
        let Matched { code, old, new } = matched;
        if old.value.max(new.value) < least_share * noise.whole {
            continue;
        }

        changes.push(Change {
            name: code.name.clone(),
            kind: Some(kind),
            symbol: code.symbol.clone(),
            module: code.module.clone(),
            origin: Origin {
                scope: ALL.into(),
                ..Origin::default()
            },
            before: Some(old.value),
            after: Some(new.value),
            unit: unit.into(),
            error: Some(noise.error(matched)),
            significant: noise.is_exceeded_by(matched),
            ..Change::default()
        });
    }

    changes.sort_by(|a, b| explain::gain(b).abs().total_cmp(&explain::gain(a).abs()));
    changes
}

/// Whether the waits have changed, and by more time than any of the code has.
fn outweighs(waits: &[Change], code: &[Change]) -> bool {
    let largest = |changes: &[Change]| {
        let significant = changes.iter().filter(|change| change.significant);
        significant
            .map(|change| explain::gain(change).abs())
            .fold(0.0, f64::max)
    };
    largest(waits) > largest(code)
}

/// Each stack, with its weight in the baseline and in this run.
fn side_by_side(sides: [snapshot::Stacks; 2]) -> BTreeMap<Vec<String>, [u64; 2]> {
    let mut stacks = BTreeMap::<_, [u64; 2]>::new();
    for (side, own) in sides.into_iter().enumerate() {
        for (frames, weight) in own {
            stacks.entry(frames).or_default()[side] = weight.round() as u64;
        }
    }
    stacks
}

/// Whether a note tells of something that makes a baseline's numbers or names doubtful.
fn casts_doubt(note: &Note) -> bool {
    use NoteCode::{BinaryChanged, BinaryMissing, CutOff, SamplesLost, Throttled};
    [BinaryChanged, BinaryMissing, CutOff, SamplesLost, Throttled].contains(&note.code)
}
