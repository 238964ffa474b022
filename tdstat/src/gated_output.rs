//! The sink of tdstat's records: they pass the gates and the listener on their way to the output.

use crate::{
    judge::{Judge, OldSide},
    listen::Listener,
};
use shared::{
    Result,
    error::Kind,
    probe::RecordSink,
    record::{Note, Record, Start},
    render::{LiveOutput, Stream},
};
use std::time::Duration;

/// An output whose records are also judged by the gates, and served to Prometheus.
pub struct GatedOutput {
    output: LiveOutput,
    judge: Judge,
    listener: Option<Listener>,
    /// The `run` record is held back, because it must follow the judge's records.
    held_run: Option<Record>,
    /// Whether a result that fails a gate must leave the file of `-o` as it was.
    replaces_only_if_passed: bool,
    /// Where the gates' verdicts are told, unless the output itself puts them there.
    stderr: Option<Stream>,
}

impl GatedOutput {
    /// Puts the judge, and the listener of `--listen`, in front of `output`.
    pub fn new(output: LiveOutput, judge: Judge, listener: Option<Listener>) -> Self {
        Self {
            output,
            judge,
            listener,
            held_run: None,
            replaces_only_if_passed: false,
            stderr: None,
        }
    }

    /// Has the gates' verdicts told on `stderr` too, where the log of a CI job shows them.
    pub fn tell_verdicts(&mut self, stderr: Stream) {
        self.stderr = Some(stderr);
    }

    /// Has the run compared with the old side of `--against`.
    pub fn compare_with(&mut self, old: OldSide) {
        self.judge.compare_with(old);
    }

    /// Keeps the file of `-o` unless the gates pass. A baseline that a failed result replaced would
    /// let the same gate pass at the next try.
    pub fn replace_only_if_passed(&mut self) {
        self.replaces_only_if_passed = true;
    }

    /// Ends the output of a measurement that ended with the workload's `status`, and gives the
    /// tool's. The workload's own failure comes before a gate's.
    pub fn finish(mut self, status: Result<u8>) -> Result<u8> {
        let status = status.map_err(|error| self.judge.blame(error))?;

        let conclusion = self.judge.conclude();

        let gates = conclusion.gates.iter().cloned().map(Record::from);
        let mut records = conclusion
            .comparison
            .into_iter()
            .chain(gates)
            .chain(self.held_run);
        if self.replaces_only_if_passed && !conclusion.passed {
            self.output.fail();
        }
        let written = records
            .try_for_each(|record| self.output.record(record))
            .and_then(|()| self.output.finish());

        if let Some(stderr) = &mut self.stderr {
            for gate in conclusion.gates.iter().map(Note::masked) {
                stderr.say(&format!("tdstat: {}", gate.message), gate.fix.as_deref());
            }
        }

        let status = if status == 0 {
            conclusion.status
        } else {
            status
        };
        match written {
            // A reader that has gone must not turn a gate that failed into a success.
            Err(error) if error.kind != Kind::ClosedPipe || status == 0 => Err(error),
            _ => Ok(status),
        }
    }
}

impl RecordSink for GatedOutput {
    fn announce(&mut self, start: Start) {
        self.output.announce(start);
    }

    fn record(&mut self, record: Record) -> Result<()> {
        if !self.judge.observe(&record) {
            return Ok(());
        }
        if let Some(listener) = &mut self.listener {
            listener.observe(&record);
        }

        if let Some(earlier_run) = self.held_run.take() {
            self.output.record(earlier_run)?;
        }
        if matches!(record, Record::Run(_)) {
            self.held_run = Some(record);
            return Ok(());
        }
        self.output.record(record)
    }

    fn end_interval(&mut self) -> Result<()> {
        if let Some(listener) = &mut self.listener {
            listener.publish();
        }
        self.output.end_interval()
    }

    fn wants_progress(&self) -> bool {
        self.output.wants_progress()
    }

    fn progress(&mut self, elapsed: Duration, records: &[Record]) {
        self.output.progress(elapsed, records);
    }
}
