//! One of the two runs that are compared.

use super::times::check_alike;
use crate::{
    import::{self, Job},
    mean_estimate::MeanEstimate,
    pool::Pool,
};
use shared::{
    Error, Result,
    plan::metric_set::Selection,
    probe::RecordSink,
    record::{Count, Note, NoteCode, Record, Repeat, Run},
};
use std::{io, path::Path};

/// How much a single run is assumed to vary, as a share of each measure.
pub const ASSUMED_NOISE: f64 = 0.01;
/// How much more the times of a single run are assumed to vary, for the program's start-up.
pub const ASSUMED_NOISE_S: f64 = 0.0005;

/// The baseline or the current run, without its intervals.
#[derive(Default)]
pub struct ComparedRun {
    pub run: Run,
    /// The counts, nodes and values of the whole run.
    pub records: Vec<Record>,
    /// What shows that its file was cut off.
    cut_off_reason: Option<String>,
    /// Whether the run has samples, as one of `tddrill` has.
    pub has_profile: bool,
    /// What became of the runs of a baseline's file, if it holds several.
    pub several_runs: Option<Note>,
}

impl ComparedRun {
    /// Imports a baseline, which must be a whole run.
    pub fn read(path: &Path, job: &Job) -> Result<Self> {
        if path == "-" {
            return Err(Error::usage("the baseline must be a file, not stdin"));
        }

        // A perf file gives every node that it can, and the metrics that this run is asked for.
        let job = Job {
            selection: Selection::default(),
            needed: job.selection.metrics.clone(),
            last_run_counts: true,
            ..job.clone()
        };
        let mut baseline = Self::default();
        import::import(&[path.into()], &job, &mut io::empty(), &mut baseline)
            .map_err(in_baseline)?;

        if let Some(reason) = baseline.cut_off_reason {
            return Err(in_baseline(Error::usage(reason)));
        }
        if baseline.records.is_empty() {
            let message = format!("{} holds no counts", path.display());
            return Err(in_baseline(Error::usage(message)));
        }
        Ok(baseline)
    }

    /// Keeps a record, if it is needed for a comparison.
    pub fn observe(&mut self, record: &Record) {
        match record {
            // A pipeline's file ends with the run of tdsample.
            Record::Run(run) if self.run.tool.is_empty() => self.run = run.clone(),
            Record::Hotspot(_) => self.has_profile = true,
            Record::Note(note) if note.code == NoteCode::CutOff => {
                self.cut_off_reason = Some(note.message.clone())
            }
            Record::Note(note) if note.code == NoteCode::SeveralRuns => {
                self.several_runs = Some(Note::new(NoteCode::BaselineRuns, &note.message))
            }
            _ if record.is_measurement()
                && record
                    .origin()
                    .is_some_and(|origin| origin.time_s.is_none()) =>
            {
                self.records.push(record.clone());
            }
            _ => {}
        }
    }

    /// Fails if the run ended early or did not do its work each time, since it would then look fast.
    pub fn check_complete(&self, name: &str) -> Result<()> {
        let problem = match self.run.exit_code {
            _ if self.cut_off_reason.is_some() => "is cut off".into(),
            _ if self.run.interrupted => "was interrupted".into(),
            _ if self.run.timed_out => "was stopped before it had finished".into(),
            Some(code @ 1..) => format!("failed with status {code}"),
            _ => return self.check_work(name),
        };
        Err(Error::unmeasurable(format!(
            "{name} {problem}, so its time means nothing"
        )))
    }

    /// Fails if a repeat was not observed, or did other work than the rest.
    pub fn check_work(&self, name: &str) -> Result<()> {
        check_alike(name, &self.run.repeats)
    }

    /// One kind of time for each repeat, unless some repeat lacks it.
    pub fn times(&self, of: impl Fn(&Repeat) -> Option<f64>) -> Option<Vec<f64>> {
        self.run
            .repeats
            .iter()
            .map(of)
            .collect::<Option<Vec<_>>>()
            .filter(|times| !times.is_empty())
    }

    /// The mean elapsed time.
    pub fn elapsed_time(&self) -> Option<MeanEstimate> {
        let repeats = self
            .times(|repeat| Some(repeat.elapsed_s))
            .unwrap_or_default();
        Some(MeanEstimate::recorded(
            self.run.elapsed_s?,
            &repeats,
            self.run.elapsed_error_s,
            self.run.runs as usize,
        ))
    }

    /// The mean CPU time, from the repeats or else from the `task-clock` in the run's `pool`.
    pub fn cpu_time(&self, pool: &Pool) -> Option<MeanEstimate> {
        if let Some(times) = self.times(Repeat::cpu_s) {
            return MeanEstimate::of(&times);
        }

        let counts = pool.counts("");
        let clock = counts.iter().find(|count| {
            count
                .event
                .trim_start_matches("software/")
                .starts_with("task-clock")
        })?;

        // Some releases of perf give nanoseconds, without a unit.
        let per_second = if clock.unit == "msec" { 1e3 } else { 1e9 };
        self.estimate(&Count {
            value: clock.value.map(|value| value / per_second),
            error: clock.error.map(|error| error / per_second),
            repeats: clock
                .repeats
                .iter()
                .map(|value| value / per_second)
                .collect(),
            ..Count::default()
        })
    }

    /// The mean of one of the run's counts, with its noise.
    pub fn estimate(&self, count: &Count) -> Option<MeanEstimate> {
        Some(MeanEstimate::recorded(
            count.value?,
            &count.repeats,
            count.error,
            self.repeat_count(),
        ))
    }

    /// The number of runs that the records' errors are over. Merged runs are parts of one run, and
    /// not its repeats.
    pub fn repeat_count(&self) -> usize {
        if self.run.elapsed_error_s.is_some() {
            self.run.runs as usize
        } else {
            self.run.repeats.len()
        }
    }
}

impl RecordSink for ComparedRun {
    fn record(&mut self, record: Record) -> Result<()> {
        self.observe(&record);
        Ok(())
    }

    fn end_interval(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Says that an error is about the baseline, and how to get a good one.
fn in_baseline(error: Error) -> Error {
    let mut error = error.at("baseline");
    error
        .fix
        .get_or_insert("save one with: tdstat -r5 -o FILE -- COMMAND".into());
    error
}
