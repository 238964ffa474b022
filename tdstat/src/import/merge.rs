//! Several runs, such as the ranks of an MPI job, into one tree. A single run passes through as it is.

use super::{
    Job,
    findings::{findings, saved_at},
    input::Input,
    notes::Notes,
    outliers::Outliers,
};
use crate::pool::Pool;
use rustc_hash::{FxHashMap, FxHashSet};
use shared::{
    Result,
    record::{ALL, Count, Finding, Mode, Note, NoteCode, Record, Run, TargetKind},
    run::RecordSink,
};

pub struct Runs<'a> {
    job: &'a Job,
    sink: &'a mut dyn RecordSink,
    is_merging: bool,
    /// Of the input that is being read.
    file: String,
    is_live: bool,
    /// Another run may follow in the same file.
    is_saved_run: bool,
    /// The records that wait to see whether they are of the only run, or for the end of their run.
    held: Vec<Record>,
    /// The file of the held run, once that has ended.
    ended_in: Option<String>,
    kinds: Vec<Kind>,
    notes: Notes,
    has_values: bool,
}

/// The runs with one model of CPU, mode and kind of target, as only their slots are alike.
#[derive(Default)]
struct Kind {
    run: Run,
    pool: Pool,
    /// For each PMU, the number of runs that have a value on it, and of those that have one for each event.
    counted: FxHashMap<String, (u32, FxHashMap<String, u32>)>,
    /// One for each PMU and path.
    findings: Vec<Finding>,
    outliers: Outliers,
}

impl<'a> Runs<'a> {
    pub fn new(job: &'a Job, is_merging: bool, sink: &'a mut dyn RecordSink) -> Self {
        Self {
            job,
            sink,
            file: String::new(),
            is_live: false,
            is_saved_run: false,
            is_merging,
            held: Vec::new(),
            ended_in: None,
            kinds: Vec::new(),
            notes: Notes::default(),
            has_values: false,
        }
    }

    pub fn start(&mut self, input: &Input) {
        (self.file, self.is_live, self.is_saved_run) =
            (input.name.clone(), input.is_live, input.is_saved_run);
    }

    fn merge_held(&mut self, file: &str) {
        let held = std::mem::take(&mut self.held);
        let run = held.iter().find_map(|record| {
            if let Record::Run(run) = record {
                Some(run)
            } else {
                None
            }
        });
        let Some(run) = run.filter(|_| held.iter().any(Record::is_measurement)) else {
            return;
        };
        let at = self
            .kinds
            .iter()
            .position(|kind| kind.run.is_like(run))
            .unwrap_or_else(|| {
                self.kinds.push(Kind {
                    run: Run {
                        runs: 0,
                        ..run.clone()
                    },
                    ..Kind::default()
                });
                self.kinds.len() - 1
            });
        let kind = &mut self.kinds[at];
        join(&mut kind.run, run, 1);
        (kind.run.mode, kind.run.target_kind) = (
            kind.run.mode.or(run.mode),
            kind.run.target_kind.or(run.target_kind),
        );
        kind.pool.add(&held);
        let own = Pool::of(&held);
        kind.outliers.add(run, file, &own);
        let mut pmus = FxHashSet::default();
        for count in own
            .counts(ALL)
            .into_iter()
            .filter(|count| count.value.is_some())
        {
            let (runs, events) = kind.counted.entry(count.origin.pmu.clone()).or_default();
            *runs += u32::from(pmus.insert(count.origin.pmu));
            *events.entry(count.event).or_default() += 1;
        }
        for record in held {
            match record {
                Record::Note(note) => self.notes.add(note),
                Record::Finding(finding)
                    if saved_at(&kind.findings, &finding.origin.pmu, &finding.path).is_none() =>
                {
                    // These are of one run alone.
                    kind.findings.push(Finding {
                        residency: None,
                        needs_s: None,
                        ..finding
                    })
                }
                Record::Value(_) => self.has_values = true,
                _ => {}
            }
        }
    }

    pub fn finish(mut self) -> Result<()> {
        if !self.is_merging {
            return self
                .held
                .into_iter()
                .try_for_each(|record| self.sink.record(record));
        }
        let file = self.ended_in.take().unwrap_or_default();
        self.merge_held(&file);
        let Some(first) = self.kinds.first() else {
            return Err(shared::Error::usage("the files hold no counts to merge"));
        };
        let mut run = Run {
            runs: 0,
            repeats: Vec::new(),
            elapsed_error_s: None,
            tool: "tdstat".into(),
            ..first.run.clone()
        };
        let (mut records, mut notes) = (Vec::new(), self.notes.finish());
        for kind in &self.kinds {
            let scope = if self.kinds.len() == 1 {
                ALL.into()
            } else {
                kind.label(&self.kinds)
            };
            kind.report(&scope, self.job, &mut records);
            join(&mut run, &kind.run, kind.run.runs);
        }
        run.target = Some(format!("{} merged runs", run.runs));
        if self
            .kinds
            .iter()
            .any(|kind| !kind.run.has_view_of(&first.run))
        {
            let message = "The runs differ in their mode or kind of target, so they do not add up; each has its own tree";
            notes.push(Note::new(NoteCode::SeveralViews, message));
            (run.mode, run.target_kind) = (None, None);
        }
        if self
            .kinds
            .iter()
            .any(|kind| !kind.run.has_cpu_of(&first.run))
        {
            let message = "The runs are from several kinds of CPU, whose slots do not add up; each has its own tree";
            notes.push(Note::new(NoteCode::SeveralCpus, message));
            (run.cpu, run.cpuid, run.model) = Default::default();
        }
        if self.has_values {
            notes.push(Note::new(
                NoteCode::NotMerged,
                "Metrics outside the tree are ratios that do not add up, and are left out",
            ));
        }
        records.extend(notes.into_iter().map(Record::from).chain([run.into()]));
        records
            .into_iter()
            .try_for_each(|record| self.sink.record(record))
    }
}

impl RecordSink for Runs<'_> {
    fn record(&mut self, record: Record) -> Result<()> {
        if record.is_measurement()
            && let Some(file) = self.ended_in.take()
        {
            self.is_merging = true;
            self.merge_held(&file);
        }
        let is_interval = record
            .origin()
            .is_some_and(|origin| origin.time_s.is_some());
        if !self.is_merging
            && (is_interval
                || !self.is_saved_run
                || (self.held.is_empty() && !record.is_measurement()))
        {
            return self.sink.record(record);
        }
        if matches!(record, Record::Run(_)) {
            self.ended_in.get_or_insert_with(|| self.file.clone());
        }
        self.held.extend((!is_interval).then_some(record));
        Ok(())
    }

    /// Nobody waits for the next interval of a file, so its output is best written in large pieces.
    fn end_interval(&mut self) -> Result<()> {
        if self.is_live && !self.is_merging {
            self.sink.end_interval()
        } else {
            Ok(())
        }
    }
}

/// The runs are taken to be side by side, so the longest is the time of all.
fn join(all: &mut Run, run: &Run, runs: u32) {
    all.runs = all.runs.saturating_add(runs);
    all.elapsed_s = if run.elapsed_s > all.elapsed_s {
        run.elapsed_s
    } else {
        all.elapsed_s
    };
    all.exit_code = all
        .exit_code
        .filter(|&code| code != 0)
        .or(run.exit_code)
        .or(all.exit_code);
    all.interrupted |= run.interrupted;
    all.timed_out |= run.timed_out;
    all.rank = None;
    if all.host != run.host {
        all.host.clear();
    }
    if all.command != run.command {
        all.command.clear();
    }
}

impl Kind {
    fn label(&self, all: &[Self]) -> String {
        let Run {
            model,
            cpuid,
            mode,
            target_kind,
            ..
        } = &self.run;
        let mut label = if model.name.is_empty() {
            "unknown CPU"
        } else {
            &model.name
        }
        .to_owned();
        let namesakes = || {
            all.iter()
                .map(|kind| &kind.run)
                .filter(|run| run.model.name == model.name)
        };
        if namesakes().any(|run| !run.has_cpu_of(&self.run)) {
            label += &format!(" {cpuid}");
        }
        let target = target_kind.filter(|_| namesakes().any(|run| run.target_kind != *target_kind));
        let mode = mode.filter(|_| namesakes().any(|run| run.mode != *mode));
        let parts = [
            Some(&*label),
            target.map(TargetKind::words),
            mode.map(Mode::words),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    fn report(&self, scope: &str, job: &Job, out: &mut Vec<Record>) {
        let (mut counts, nodes) = (self.pool.counts(scope), self.pool.nodes(scope));
        let findings = findings(&nodes, &counts, &self.findings, job);
        let note = self.set_partial_apart(&mut counts);
        out.extend(counts.into_iter().map(Record::from));
        out.extend(
            nodes
                .into_iter()
                .map(Record::from)
                .chain(findings.into_iter().map(Record::from)),
        );
        out.extend(
            self.outliers
                .notes()
                .into_iter()
                .chain(note)
                .map(Record::from),
        );
    }

    /// A sum over only some of the runs that used its PMU is no total, and would give a wrong IPC.
    fn set_partial_apart(&self, counts: &mut [Count]) -> Option<Note> {
        let mut names = Vec::new();
        for count in counts {
            let Some((all, events)) = self.counted.get(&count.origin.pmu) else {
                continue;
            };
            if events.get(&count.event).is_some_and(|runs| runs < all) {
                (count.role, count.mode) = Default::default();
                names.extend((!count.supporting).then_some(&count.event));
            }
        }
        let message = format!(
            "{} of the counts, such as {}, are sums over only some runs",
            names.len(),
            names.first()?
        );
        Some(Note::new(NoteCode::PartialCounts, message))
    }
}
