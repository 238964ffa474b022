//! One of the two runs that are compared.

use crate::{
    import::{self, Job},
    pool::Pool,
    sample::MeanEstimate,
};
use shared::{
    Error, Result,
    plan::metric_set::Selection,
    record::{Count, NoteCode, Record, Repeat, Run},
    run::RecordSink,
};
use std::{io, path::Path};

/// How much a single run is assumed to vary: a share of each measure, and for times a little more, for start-up.
pub const ASSUMED_NOISE: f64 = 0.01;
pub const ASSUMED_NOISE_S: f64 = 0.0005;

#[derive(Default)]
pub struct Side {
    pub run: Run,
    /// The counts, nodes and values of the whole run.
    pub records: Vec<Record>,
    /// What shows that its file was cut off.
    cut: Option<String>,
}

impl Side {
    pub fn read(path: &Path, job: &Job) -> Result<Self> {
        if path == "-" {
            return Err(Error::usage("the baseline must be a file, not stdin"));
        }
        let mut side = Self::default();
        // A perf file gives every node that it can, and the metrics that this run is asked for.
        let job = Job {
            selection: Selection::default(),
            needed: job.selection.metrics.clone(),
            ..job.clone()
        };
        let fix = "save one with: tdstat -r5 -o FILE -- COMMAND";
        let with_context = |error: Error| Error {
            fix: error.fix.clone().or(Some(fix.into())),
            ..error.at("baseline")
        };
        import::import(&[path.into()], &job, &mut io::empty(), &mut side).map_err(with_context)?;
        let fault = side.cut.take().or_else(|| {
            side.records
                .is_empty()
                .then(|| format!("{} holds no counts", path.display()))
        });
        fault.map_or(Ok(side), |fault| Err(with_context(Error::usage(fault))))
    }

    pub fn observe(&mut self, record: &Record) {
        match record {
            // A pipeline's file ends with the run of tdsample.
            Record::Run(run) if self.run.tool.is_empty() => self.run = run.clone(),
            Record::Note(note) if note.code == NoteCode::CutOff => {
                self.cut = Some(note.message.clone())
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

    /// A run that ended early would look fast.
    pub fn check_complete(&self, name: &str) -> Result<()> {
        let fault = match self.run.exit_code {
            _ if self.cut.is_some() => "is cut off".into(),
            _ if self.run.interrupted => "was interrupted".into(),
            _ if self.run.timed_out => "was stopped before it had finished".into(),
            Some(code @ 1..) => format!("failed with status {code}"),
            _ => return Ok(()),
        };
        Err(Error::unmeasurable(format!(
            "{name} {fault}, so its time means nothing"
        )))
    }

    /// None unless each repeat has it.
    pub fn times(&self, of: impl Fn(&Repeat) -> Option<f64>) -> Option<Vec<f64>> {
        self.run
            .repeats
            .iter()
            .map(of)
            .collect::<Option<Vec<_>>>()
            .filter(|times| !times.is_empty())
    }

    pub fn time(&self) -> Option<MeanEstimate> {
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

    pub fn cpu_time(&self, pool: &Pool) -> Option<MeanEstimate> {
        self.times(cpu_s)
            .and_then(|times| MeanEstimate::of(&times))
            .or_else(|| {
                let counts = pool.counts("");
                let clock = counts.iter().find(|count| {
                    count
                        .event
                        .trim_start_matches("software/")
                        .starts_with("task-clock")
                })?;
                // Some releases of perf give nanoseconds, without a unit.
                let seconds = |value: f64| value / if clock.unit == "msec" { 1e3 } else { 1e9 };
                let repeats = clock.repeats.iter().copied().map(seconds).collect();
                self.sample(&Count {
                    value: clock.value.map(seconds),
                    error: clock.error.map(seconds),
                    repeats,
                    ..Count::default()
                })
            })
    }

    pub fn sample(&self, count: &Count) -> Option<MeanEstimate> {
        Some(MeanEstimate::recorded(
            count.value?,
            &count.repeats,
            count.error,
            self.runs(),
        ))
    }

    /// The runs that the records' errors are over. Merged runs are parts of one run, and not its repeats.
    pub fn runs(&self) -> usize {
        if self.run.elapsed_error_s.is_some() {
            self.run.runs as usize
        } else {
            self.run.repeats.len()
        }
    }
}

impl RecordSink for Side {
    fn record(&mut self, record: Record) -> Result<()> {
        self.observe(&record);
        Ok(())
    }

    fn end_interval(&mut self) -> Result<()> {
        Ok(())
    }
}

pub fn cpu_s(repeat: &Repeat) -> Option<f64> {
    Some(repeat.user_s? + repeat.system_s?)
}
