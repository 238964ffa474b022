//! The records of an interval, and of the whole file.

use super::{
    binding::{Binding, Meaning},
    cpu,
    ledger::{PerfStatImporter, Workload},
    name::Name,
    table::Scope,
    tally::{Absence, ImportedCount, Sum},
};
use crate::sample::MeanEstimate;
use shared::{
    Result,
    analyse::{Analysis, Totals, student_t95},
    record::{ALL, Count, Mode, Note, NoteCode, Origin, Record, Run, Span, TargetKind},
};

/// CSV and JSON do not say how many runs `-r` made. Few give the wider, and so the safer, interval.
const ASSUMED_RUNS: u32 = 3;

pub struct Interval<'a> {
    pub scope: &'a str,
    pub time_s: f64,
    pub duration_s: Option<f64>,
}

impl Interval<'_> {
    pub fn report(
        &self,
        names: &[Name],
        tallies: &[Option<ImportedCount>],
        binding: &Binding,
        analysis: &Analysis,
        out: &mut Vec<Record>,
    ) {
        let Self {
            scope, duration_s, ..
        } = *self;
        let time_s = Some(self.time_s);
        for ((name, meaning), tally) in names.iter().zip(&binding.meanings).zip(tallies) {
            out.extend(tally.map(|tally| count(name, meaning, &tally, scope, time_s).into()));
        }
        if binding.has_metrics() {
            let events = binding.totals(tallies, duration_s);
            analysis.metrics(
                &Totals {
                    scope: scope.into(),
                    time_s,
                    duration_s,
                    events,
                },
                out,
            );
        }
    }
}

fn count(
    name: &Name,
    meaning: &Meaning,
    tally: &ImportedCount,
    scope: &str,
    time_s: Option<f64>,
) -> Count {
    let reason = if tally.absence == Absence::Unsupported {
        "not supported"
    } else {
        "not counted"
    };
    Count {
        event: name.event.clone(),
        origin: Origin {
            pmu: meaning.pmu.clone(),
            scope: scope.into(),
            time_s,
        },
        value: tally.value.map(|value| {
            if name.unit.is_empty() && tally.is_pooled {
                value.round()
            } else {
                value
            }
        }),
        unit: name.unit.clone(),
        coverage: tally.coverage,
        reason: tally.value.is_none().then(|| reason.into()),
        residency: tally
            .residency
            .filter(|&share| share < 1.0 && tally.value.is_some()),
        role: meaning.role.map(Into::into),
        mode: meaning.role.map_or(Mode::All, |_| name.mode),
        ..Count::default()
    }
}

impl PerfStatImporter<'_> {
    /// `cut` is what shows that the file was cut off.
    pub fn finish(mut self, file: &str, cut: Option<String>) -> Result<()> {
        let binding = self.bind(true)?;
        let mut analysis = Analysis::new(&binding.catalog, &binding.metric_set);
        analysis.privilege = binding.privilege;
        let mut records = Vec::new();
        for scope in self.table.shown() {
            self.report(scope, &binding, &analysis, &mut records);
            records
                .drain(..)
                .try_for_each(|record| self.sink.record(record))?;
        }
        let cut = cut.map(|sign| {
            Note::new(
                NoteCode::CutOff,
                format!("{file} seems to be cut off: {sign}"),
            )
        });
        records.extend(
            cut.into_iter()
                .chain(self.notes(&binding))
                .map(Record::from),
        );
        records.push(self.run_record(file, &binding).into());
        records
            .into_iter()
            .try_for_each(|record| self.sink.record(record))
    }

    fn report(&self, scope: &Scope, binding: &Binding, analysis: &Analysis, out: &mut Vec<Record>) {
        let workload = &self.workloads[scope.workload];
        let label = match (self.workloads.len(), &*scope.label) {
            (1, label) => label.into(),
            (_, ALL) => workload.target.replace('\'', ""),
            (_, label) => format!("{} {label}", workload.target.replace('\'', "")),
        };
        for (at, (name, meaning)) in self.table.names.iter().zip(&binding.meanings).enumerate() {
            let sums: Vec<_> = scope.sums.iter().filter_map(|sums| sums.get(at)).collect();
            if let Some((tally, error, repeats)) = mean(&sums, workload) {
                out.push(
                    Count {
                        error,
                        repeats,
                        ..count(name, meaning, &tally, &label, None)
                    }
                    .into(),
                );
            }
        }
        if binding.has_metrics() {
            let duration_s = workload.elapsed_s();
            let totals = |sums: &Vec<Sum>| {
                let events =
                    binding.totals(&sums.iter().map(Sum::tally).collect::<Vec<_>>(), duration_s);
                Totals {
                    scope: label.clone(),
                    time_s: None,
                    duration_s,
                    events,
                }
            };
            let mut derived = Vec::new();
            analysis.report(
                &scope
                    .sums
                    .iter()
                    .filter(|sums| !sums.is_empty())
                    .map(totals)
                    .collect::<Vec<_>>(),
                &mut derived,
            );
            out.extend(
                derived
                    .into_iter()
                    .filter(|record| !matches!(record, Record::Count(_))),
            );
        }
    }

    fn notes(&self, binding: &Binding) -> Vec<Note> {
        let mut notes = Vec::from_iter(self.layout.assumption());
        let sums = || {
            self.table
                .scopes
                .iter()
                .flat_map(|scope| scope.sums.iter().flatten())
        };
        if let Some(boxes) = sums()
            .filter_map(Sum::tally)
            .map(|tally| tally.boxes)
            .max()
            .filter(|&boxes| boxes > 1)
        {
            let message = format!(
                "Up to {boxes} lines of one uncore event were taken to be its boxes, and added up"
            );
            notes.push(Note::new(NoteCode::BoxesMerged, message));
        }
        match &self.workloads[..] {
            [Workload { runs: 0 | 1, .. }] => {}
            [Workload { runs, .. }] => notes.push(Note::new(
                NoteCode::SeveralRuns,
                format!("The file's {runs} runs are taken as repeats"),
            )),
            all => notes.push(Note::new(
                NoteCode::SeveralRuns,
                format!("The file has {} workloads; each is a scope", all.len()),
            )),
        }
        if !binding.has_metrics() {
            notes.push(cpu::counts_only_note(binding, self.job));
            return notes;
        }
        notes.extend(
            binding
                .assumption
                .iter()
                .chain(&binding.catalog.all_notes())
                .chain(&binding.metric_set.notes)
                .cloned(),
        );
        let names = self.table.names.iter().zip(&binding.meanings);
        let unknown: Vec<_> = names
            .filter(|(_, meaning)| meaning.event.is_none())
            .map(|(name, _)| &name.event)
            .collect();
        if let Some(first) = unknown.first().filter(|_| !binding.is_guess) {
            let message = format!(
                "{} of the file's events, such as {first}, are unknown on this CPU and feed no node",
                unknown.len()
            );
            notes.push(Note {
                fix: binding.catalog.fetch_hint(),
                ..Note::new(NoteCode::UnknownEvents, message)
            });
        }
        notes
    }

    fn run_record(&self, file: &str, binding: &Binding) -> Run {
        let mut run = Run {
            tool: "tdstat".into(),
            target: Some(file.into()),
            runs: 1,
            ..Run::default()
        };
        if let [workload] = &self.workloads[..] {
            if !workload.target.is_empty() {
                run.target = Some(format!("{} in {file}", workload.target));
            }
            run.target_kind = self.target_kind(workload);
            run.runs = if workload.runs > 1 {
                workload.runs
            } else {
                workload.perf_runs.max(1)
            };
            run.elapsed_s = workload.elapsed_s();
            run.elapsed_error_s = workload
                .error_s
                .filter(|_| workload.runs == 1)
                .map(|error| error * quantile(workload));
            run.repeats = workload.repeats.clone();
        }
        let names = || self.table.names.iter().zip(&binding.meanings);
        let widest = names()
            .filter(|(_, meaning)| meaning.role.is_some())
            .map(|(name, _)| name.mode)
            .min();
        run.mode = widest.or_else(|| names().map(|(name, _)| name.mode).max());
        if binding.has_metrics() {
            run.model = binding.metric_set.model.clone();
            if !binding.is_guess {
                (run.cpu, run.cpuid) = (
                    binding.catalog.machine.cpu_name.clone(),
                    binding.catalog.machine.cpuid.clone(),
                );
            }
        }
        run
    }

    /// CSV and JSON do not say it, and a header does not tell of cgroups.
    fn target_kind(&self, workload: &Workload) -> Option<TargetKind> {
        let is_cpus = |scope: &Scope| scope.label == ALL || Span::of(&scope.label).is_hardware();
        match workload.target.as_str() {
            "" => None,
            _ if workload.is_system_wide() => self
                .table
                .scopes
                .iter()
                .all(is_cpus)
                .then_some(TargetKind::Cpus),
            target if target.starts_with('\'') => Some(TargetKind::Command),
            _ => Some(TargetKind::Tasks),
        }
    }
}

fn quantile(workload: &Workload) -> f64 {
    student_t95(
        f64::from(if workload.perf_runs > 1 {
            workload.perf_runs
        } else {
            ASSUMED_RUNS
        }) - 1.0,
    )
}

/// One event over the repeats, with its error and its value in each.
fn mean(sums: &[&Sum], workload: &Workload) -> Option<(ImportedCount, Option<f64>, Vec<f64>)> {
    let counted: Vec<_> = sums
        .iter()
        .filter_map(|sum| Some((sum.tally()?, sum.tally()?.value?, f64::from(sum.runs))))
        .collect();
    let [(first, ..), _, ..] = counted[..] else {
        let only = counted
            .first()
            .map(|(tally, ..)| *tally)
            .or_else(|| sums.iter().find_map(|sum| sum.tally()))?;
        return Some((
            only,
            only.value
                .zip(only.spread)
                .map(|(value, spread)| value * spread * quantile(workload)),
            Vec::new(),
        ));
    };
    let runs: f64 = counted.iter().map(|(.., runs)| runs).sum();
    let value = counted
        .iter()
        .map(|(_, value, runs)| value * runs)
        .sum::<f64>()
        / runs;
    let coverage = counted
        .iter()
        .map(|(tally, _, runs)| tally.coverage * runs)
        .sum::<f64>()
        / runs;
    let repeats: Vec<_> = counted.iter().map(|(_, value, _)| *value).collect();
    Some((
        ImportedCount {
            value: Some(value),
            coverage,
            is_pooled: true,
            ..first
        },
        MeanEstimate::of(&repeats)?.error(),
        repeats,
    ))
}
