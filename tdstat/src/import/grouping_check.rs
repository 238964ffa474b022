//! Adds a note if an import's results are not grouped as `-A`, `--per-…` or `-I` asked.

use super::Job;
use shared::{
    Result,
    open::Breakdown,
    probe::RecordSink,
    record::{Note, NoteCode, Origin, Record, ScopeKind},
};

/// Timers drift, so the number of intervals may be off by this share, and by a last short one.
const TIMER_DRIFT: f64 = 0.1;

/// A sink that passes all records on, and puts its notes before the first `run` record.
pub struct GroupingCheck<'a> {
    job: &'a Job,
    sink: &'a mut dyn RecordSink,
    /// Whether a result has had the kind of scope that was asked for.
    has_breakdown: bool,
    intervals: Option<SeenIntervals>,
    is_done: bool,
}

struct SeenIntervals {
    first_end_s: f64,
    last_end_s: f64,
    /// The number of intervals after the first.
    later: f64,
}

impl<'a> GroupingCheck<'a> {
    pub fn new(job: &'a Job, sink: &'a mut dyn RecordSink) -> Self {
        Self {
            job,
            sink,
            has_breakdown: job.breakdown == Breakdown::None,
            intervals: None,
            is_done: false,
        }
    }

    fn observe(&mut self, origin: &Origin) {
        if !self.has_breakdown {
            self.has_breakdown = self.job.breakdown.kind() == ScopeKind::of_part(&origin.scope);
        }

        if let Some(time_s) = origin.time_s {
            let seen = self.intervals.get_or_insert(SeenIntervals {
                first_end_s: time_s,
                last_end_s: time_s,
                later: 0.0,
            });
            if time_s != seen.last_end_s {
                seen.last_end_s = time_s;
                seen.later += 1.0;
            }
        }
    }

    fn breakdown_note(&self) -> Option<Note> {
        if self.has_breakdown {
            return None;
        }

        let (option, alternatives) = match self.job.breakdown {
            Breakdown::Core => ("--per-core", ", or one of perf stat -A with --machine FILE"),
            Breakdown::Socket => (
                "--per-socket",
                " or --per-core, or one of perf stat -A with --machine FILE",
            ),
            Breakdown::Thread => ("--per-thread", ""),
            _ => ("-A", ""),
        };
        let message = format!("{option} has no effect: the file's results cannot be grouped so");
        let fix = format!("import a single run that was recorded with {option}{alternatives}");
        Some(Note::new(NoteCode::NotRegrouped, message).with_fix(fix))
    }

    fn interval_note(&self) -> Option<Note> {
        let wanted_s = self.job.interval_s?;
        let reason = match &self.intervals {
            None => "there are no intervals".into(),
            Some(seen) => {
                let total_s = seen.last_end_s - seen.first_end_s;
                if (seen.later - total_s / wanted_s).abs() > 1.0 + TIMER_DRIFT * seen.later {
                    let length_ms = 1e3 * total_s / seen.later;
                    format!("the file's intervals stay at about {length_ms:.0} ms")
                } else {
                    return None;
                }
            }
        };

        let message = format!("-I has no effect: {reason}");
        let fix = "import a single run that was recorded with that -I, \
                   or one of perf stat with a shorter one";
        Some(Note::new(NoteCode::NotRegrouped, message).with_fix(fix))
    }
}

impl RecordSink for GroupingCheck<'_> {
    fn record(&mut self, record: Record) -> Result<()> {
        if let Some(origin) = record.origin() {
            self.observe(origin);
        }

        if matches!(record, Record::Run(_)) && !self.is_done {
            self.is_done = true;
            let notes = [self.breakdown_note(), self.interval_note()];
            for note in notes.into_iter().flatten() {
                self.sink.record(note.into())?;
            }
        }
        self.sink.record(record)
    }

    fn end_interval(&mut self) -> Result<()> {
        self.sink.end_interval()
    }
}
