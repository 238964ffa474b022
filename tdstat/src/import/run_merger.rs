//! Merges several runs, such as the ranks of an MPI job, into one tree.
//!
//! A single run passes through as it is. But one file may hold several saved runs, so the results
//! of a saved run are held back until it is known whether another follows.

use super::{Job, findings::findings, input::Input, merged_notes::MergedNotes, outliers::Outliers};
use crate::pool::Pool;
use rustc_hash::{FxHashMap, FxHashSet};
use shared::{
    Error, Result,
    probe::RecordSink,
    record::{ALL, Count, Finding, Mode, Note, NoteCode, Record, Run, TargetKind},
};
use std::mem;

/// A sink that passes on a single run, or the sum of several.
pub struct RunMerger<'a> {
    job: &'a Job,
    sink: &'a mut dyn RecordSink,
    /// Whether there is known to be more than one run.
    is_merging: bool,
    /// The name of the file that is being read.
    file: String,
    /// Whether that file may still be being written.
    is_live: bool,
    /// Whether that file holds our own records, so that another run may follow in it.
    is_saved_run: bool,
    /// The records that wait for the end of their run, or to see whether it is the only one.
    held: Vec<Record>,
    /// The file of the held run, once that run has ended.
    ended_in: Option<String>,
    groups: Vec<RunGroup>,
    notes: MergedNotes,
    /// Whether any run had metrics outside the tree.
    has_values: bool,
    /// How many runs were dropped for a later one.
    superseded: u32,
}

/// The runs with one model of CPU, mode and kind of target, as only their slots are alike.
#[derive(Default)]
struct RunGroup {
    /// The `run` record of all of them together.
    run: Run,
    pool: Pool,
    runs_by_pmu: FxHashMap<String, RunsOnPmu>,
    /// The first finding for each PMU and path.
    findings: Vec<Finding>,
    outliers: Outliers,
}

/// How many runs have a value on one PMU.
#[derive(Default)]
struct RunsOnPmu {
    with_any_event: u32,
    by_event: FxHashMap<String, u32>,
}

impl<'a> RunMerger<'a> {
    pub fn new(job: &'a Job, file_count: usize, sink: &'a mut dyn RecordSink) -> Self {
        Self {
            job,
            sink,
            is_merging: file_count > 1,
            file: String::new(),
            is_live: false,
            is_saved_run: false,
            held: Vec::new(),
            ended_in: None,
            groups: Vec::new(),
            notes: MergedNotes::default(),
            has_values: false,
            superseded: 0,
        }
    }

    /// Says which file the next records come from.
    pub fn start_file(&mut self, input: &Input) {
        self.file = input.name.clone();
        self.is_live = input.is_live;
        self.is_saved_run = input.is_saved_run;
    }

    /// Adds the held run, which is from `file`, to the group of those that are like it.
    fn merge_held_run(&mut self, file: &str) {
        let records = mem::take(&mut self.held);
        if !records.iter().any(Record::is_measurement) {
            return;
        }
        let Some(run) = records.iter().find_map(as_run) else {
            return;
        };

        let index = self.group_index(run);
        let group = &mut self.groups[index];
        group.add_results(run, file, &records);

        for record in records {
            match record {
                Record::Note(note) => self.notes.add(note),
                Record::Finding(finding) => group.add_finding(finding),
                Record::Value(_) => self.has_values = true,
                _ => {}
            }
        }
    }

    /// The index of a run's group, which is added if it is new.
    fn group_index(&mut self, run: &Run) -> usize {
        if let Some(index) = self.groups.iter().position(|group| group.run.is_like(run)) {
            return index;
        }

        self.groups.push(RunGroup {
            run: Run {
                runs: 0,
                ..run.clone()
            },
            ..RunGroup::default()
        });
        self.groups.len() - 1
    }

    /// Writes what is held back, or the merged results.
    pub fn finish(mut self) -> Result<()> {
        if let Some(note) = self.several_runs_note() {
            self.sink.record(note.into())?;
        }
        let records = if self.is_merging {
            self.merged_records()?
        } else {
            self.held
        };

        for record in records {
            self.sink.record(record)?;
        }
        Ok(())
    }

    /// Tells what became of the runs of a file that was meant to hold one.
    fn several_runs_note(&self) -> Option<Note> {
        let file = &self.file;
        let message = if self.superseded > 0 {
            let runs = self.superseded + 1;
            format!("{file} holds {runs} runs, and only the last is the baseline")
        } else if self.is_merging && self.job.last_run_counts {
            format!("{file} holds several runs, which are merged as the ranks of one job")
        } else {
            return None;
        };
        Some(Note::new(NoteCode::SeveralRuns, message))
    }

    /// Makes way for the next run, now that the held one, from `file`, is known not to be the last.
    fn end_held_run(&mut self, file: &str) {
        let mut runs = self.held.iter().filter_map(as_run);
        let is_rank = runs.any(|run| run.rank.is_some());
        if self.job.last_run_counts && !is_rank && !self.is_merging {
            self.held.clear();
            self.superseded += 1;
        } else {
            self.is_merging = true;
            self.merge_held_run(file);
        }
    }

    fn merged_records(&mut self) -> Result<Vec<Record>> {
        let file = self.ended_in.take().unwrap_or_default();
        self.merge_held_run(&file);
        let Some(RunGroup { run: first, .. }) = self.groups.first() else {
            return Err(Error::usage("the files hold no counts to merge"));
        };

        let mut records = Vec::new();
        let mut run = Run {
            runs: 0,
            repeats: Vec::new(),
            elapsed_error_s: None,
            tool: "tdstat".into(),
            ..first.clone()
        };
        for group in &self.groups {
            group.report(&group.label(&self.groups), self.job, &mut records);
            add_runs(&mut run, &group.run, group.run.runs);
        }
        run.target = Some(format!("{} merged runs", run.runs));

        let mut notes = mem::take(&mut self.notes).finish();
        if self
            .groups
            .iter()
            .any(|group| !group.run.has_view_of(first))
        {
            let message = "The runs differ in their mode or kind of target, \
                           so they do not add up; each has its own tree";
            notes.push(Note::new(NoteCode::SeveralViews, message));
            run.mode = None;
            run.target_kind = None;
        }
        if self.groups.iter().any(|group| !group.run.has_cpu_of(first)) {
            let message = "The runs are from several kinds of CPU, \
                           whose slots do not add up; each has its own tree";
            notes.push(Note::new(NoteCode::SeveralCpus, message));
            run.cpu.clear();
            run.cpuid.clear();
            run.model = Default::default();
        }
        if self.has_values {
            let message =
                "Metrics outside the tree are ratios that do not add up, and are left out";
            notes.push(Note::new(NoteCode::NotMerged, message));
        }

        records.extend(notes.into_iter().map(Record::from));
        records.push(run.into());
        Ok(records)
    }
}

impl RecordSink for RunMerger<'_> {
    fn record(&mut self, record: Record) -> Result<()> {
        // A result after a `run` record starts another run.
        if record.is_measurement()
            && let Some(file) = self.ended_in.take()
        {
            self.end_held_run(&file);
        }

        let is_interval = record
            .origin()
            .is_some_and(|origin| origin.time_s.is_some());
        let is_before_results = self.held.is_empty() && !record.is_measurement();
        if !self.is_merging && (is_interval || !self.is_saved_run || is_before_results) {
            return self.sink.record(record);
        }

        if matches!(record, Record::Run(_)) && self.ended_in.is_none() {
            self.ended_in = Some(self.file.clone());
        }
        if !is_interval {
            self.held.push(record);
        }
        Ok(())
    }

    fn end_interval(&mut self) -> Result<()> {
        // Nobody waits for the next interval of a file, so its output is written in large pieces.
        if self.is_live && !self.is_merging {
            self.sink.end_interval()?;
        }
        Ok(())
    }
}

fn as_run(record: &Record) -> Option<&Run> {
    match record {
        Record::Run(run) => Some(run),
        _ => None,
    }
}

/// Adds `run`, which stands for so many `runs`, to the record of all of them.
fn add_runs(all: &mut Run, run: &Run, runs: u32) {
    all.runs = all.runs.saturating_add(runs);
    // The runs are taken to be side by side, so the longest is the time of all.
    if run.elapsed_s > all.elapsed_s {
        all.elapsed_s = run.elapsed_s;
    }

    // The first failure is kept.
    if matches!(all.exit_code, None | Some(0)) {
        all.exit_code = run.exit_code.or(all.exit_code);
    }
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

impl RunGroup {
    /// Adds the counts and nodes of one run.
    fn add_results(&mut self, run: &Run, file: &str, records: &[Record]) {
        add_runs(&mut self.run, run, 1);
        self.run.mode = self.run.mode.or(run.mode);
        self.run.target_kind = self.run.target_kind.or(run.target_kind);
        self.pool.add(records);

        let alone = Pool::of(records);
        self.outliers.add(run, file, &alone);

        let mut seen_pmus = FxHashSet::default();
        for count in alone.counts(ALL) {
            if count.value.is_none() {
                continue;
            }
            let runs = self
                .runs_by_pmu
                .entry(count.origin.pmu.clone())
                .or_default();
            if seen_pmus.insert(count.origin.pmu) {
                runs.with_any_event += 1;
            }
            *runs.by_event.entry(count.event).or_default() += 1;
        }
    }

    /// Keeps a finding for its advice and events, without the fields that hold for one run alone.
    /// A cause, and its advice, stay only if all runs with that finding agree on it.
    fn add_finding(&mut self, finding: Finding) {
        let mut kept = self.findings.iter_mut();
        match kept.find(|it| it.origin.pmu == finding.origin.pmu && it.path == finding.path) {
            Some(earlier) if earlier.cause != finding.cause => {
                earlier.cause = None;
                earlier.advice.clear();
            }
            Some(_) => {}
            None => self.findings.push(Finding {
                residency: None,
                needs_s: None,
                evidence: None,
                ..finding
            }),
        }
    }

    /// The scope of the group's results, which says only as much as tells it from the others.
    fn label(&self, groups: &[Self]) -> String {
        if groups.len() == 1 {
            return ALL.into();
        }

        let run = &self.run;
        let namesakes: Vec<_> = groups
            .iter()
            .map(|group| &group.run)
            .filter(|other| other.model.name == run.model.name)
            .collect();

        let mut cpu = match run.model.name.as_str() {
            "" => "unknown CPU".to_owned(),
            name => name.to_owned(),
        };
        if namesakes.iter().any(|other| !other.has_cpu_of(run)) {
            cpu += &format!(" {}", run.cpuid);
        }

        let mut parts = vec![cpu.as_str()];
        if namesakes
            .iter()
            .any(|other| other.target_kind != run.target_kind)
        {
            parts.extend(run.target_kind.map(TargetKind::words));
        }
        if namesakes.iter().any(|other| other.mode != run.mode) {
            parts.extend(run.mode.map(Mode::words));
        }
        parts.join(", ")
    }

    fn report(&self, scope: &str, job: &Job, out: &mut Vec<Record>) {
        let mut counts = self.pool.counts(scope);
        let nodes = self.pool.nodes(scope);
        let findings = findings(&nodes, &counts, &self.findings, job);
        let partial_note = self.strip_partial_roles(&mut counts);

        out.extend(counts.into_iter().map(Record::from));
        out.extend(nodes.into_iter().map(Record::from));
        out.extend(findings.into_iter().map(Record::from));
        out.extend(self.outliers.notes().into_iter().map(Record::from));
        out.extend(partial_note.map(Record::from));
    }

    /// Takes the role from each sum over only some of the runs that used its PMU, since it would
    /// give a wrong IPC. Returns the note that tells of such sums.
    fn strip_partial_roles(&self, counts: &mut [Count]) -> Option<Note> {
        let mut names = Vec::new();
        for count in counts {
            if let Some(runs) = self.runs_by_pmu.get(&count.origin.pmu)
                && let Some(&with_event) = runs.by_event.get(&count.event)
                && with_event < runs.with_any_event
            {
                count.role = None;
                count.mode = Mode::default();
                if !count.supporting {
                    names.push(&count.event);
                }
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
