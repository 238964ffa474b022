//! The sink of a live run: its output, and the progress display that must make way for it.

use super::{Output, Progress};
use crate::{
    Result,
    probe::RecordSink,
    record::{Record, Start},
};
use std::time::Duration;

/// The output of a live run, with a progress display that lasts until the first result.
pub struct LiveOutput {
    output: Output,
    progress: Progress,
}

impl LiveOutput {
    /// Adds a progress display to `output`.
    pub fn new(output: Output, progress: Progress) -> Self {
        Self { output, progress }
    }

    /// Marks the run as failed, as [`Output::fail`] does.
    pub fn fail(&mut self) {
        self.output.fail();
    }

    /// Clears the progress display, and finishes the output.
    pub fn finish(self) -> Result<()> {
        drop(self.progress);
        self.output.finish()
    }
}

impl RecordSink for LiveOutput {
    fn announce(&mut self, start: Start) {
        self.output.announce(start);
    }

    fn record(&mut self, record: Record) -> Result<()> {
        if !matches!(record, Record::Note(_)) {
            self.progress = Progress::hidden();
        }
        self.output.write(record)
    }

    fn end_interval(&mut self) -> Result<()> {
        self.output.flush()
    }

    fn wants_progress(&self) -> bool {
        self.progress.wanted()
    }

    fn progress(&mut self, elapsed: Duration, records: &[Record]) {
        self.progress.show(elapsed, records);
    }
}
