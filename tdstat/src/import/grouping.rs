//! Says so if an import's results are not grouped as `-A`, `--per-…` or `-I` asked.

use super::Job;
use shared::{
    Result,
    measure::Breakdown,
    record::{Note, NoteCode, Origin, Record, Span},
    run::RecordSink,
};

/// Timers drift, so the number of intervals may be off by this share, and by a last short one.
const DRIFT: f64 = 0.1;

pub struct Checked<'a> {
    job: &'a Job,
    sink: &'a mut dyn RecordSink,
    has_breakdown: bool,
    /// The ends of the first and the latest interval, and the number after the first.
    intervals: Option<(f64, f64, f64)>,
    is_checked: bool,
}

impl<'a> Checked<'a> {
    pub fn new(job: &'a Job, sink: &'a mut dyn RecordSink) -> Self {
        Self {
            job,
            sink,
            has_breakdown: job.breakdown == Breakdown::None,
            intervals: None,
            is_checked: false,
        }
    }

    fn observe(&mut self, Origin { scope, time_s, .. }: &Origin) {
        self.has_breakdown =
            self.has_breakdown || self.job.breakdown.span() == Span::of_part(scope);
        if let Some(time) = *time_s {
            let (_, latest, later) = self.intervals.get_or_insert((time, time, 0.0));
            *later += f64::from(std::mem::replace(latest, time) != time);
        }
    }

    fn breakdown_note(&self) -> Option<Note> {
        let (option, sources) = match self.job.breakdown {
            _ if self.has_breakdown => return None,
            Breakdown::Core => ("--per-core", ", or one of perf stat -A with --machine FILE"),
            Breakdown::Socket => (
                "--per-socket",
                " or --per-core, or one of perf stat -A with --machine FILE",
            ),
            Breakdown::Thread => ("--per-thread", ""),
            _ => ("-A", ""),
        };
        let note = Note::new(
            NoteCode::NotRegrouped,
            format!("{option} has no effect: the file's results cannot be grouped so"),
        );
        Some(note.with_fix(format!(
            "import a single run that was recorded with {option}{sources}"
        )))
    }

    fn interval_note(&self) -> Option<Note> {
        let length = self.job.interval_s?;
        let fault = match self.intervals {
            None => "there are no intervals".into(),
            Some((first, last, later))
                if (later - (last - first) / length).abs() > 1.0 + DRIFT * later =>
            {
                format!(
                    "the file's intervals stay at about {:.0} ms",
                    1e3 * (last - first) / later
                )
            }
            _ => return None,
        };
        let fix = "import a single run that was recorded with that -I, or one of perf stat with a shorter one";
        Some(Note::new(NoteCode::NotRegrouped, format!("-I has no effect: {fault}")).with_fix(fix))
    }
}

impl RecordSink for Checked<'_> {
    fn record(&mut self, record: Record) -> Result<()> {
        record.origin().inspect(|origin| self.observe(origin));
        if matches!(record, Record::Run(_)) && !std::mem::replace(&mut self.is_checked, true) {
            for note in [self.breakdown_note(), self.interval_note()]
                .into_iter()
                .flatten()
            {
                self.sink.record(note.into())?;
            }
        }
        self.sink.record(record)
    }

    fn end_interval(&mut self) -> Result<()> {
        self.sink.end_interval()
    }
}
