//! The records of an interval, and of the whole file.

use super::{
    binding::{Binding, BoundEvent},
    cpu::{self, Counters},
    event_name::EventName,
    imported_count::{Absence, ImportedCount, Sum},
    importer::{Need, PerfStatImporter, Workload},
    printed_tree::PrintedTree,
    table::{ScopeCounts, Table},
};
use crate::{import::Job, mean_estimate::MeanEstimate};
use shared::{
    Result,
    analyse::{Analysis, Totals, student_t95},
    catalog::{SOFTWARE, TOOL},
    probe::RecordSink,
    record::{ALL, Count, Mode, Note, NoteCode, Origin, Record, Run, ScopeKind, TargetKind},
};

/// The number of runs that perf's `-r` is taken to have made, which CSV and JSON do not say. Few
/// runs give the wider, and so the safer, interval.
const ASSUMED_RUNS: u32 = 3;

/// Writes the counts and metrics of one interval, scope by scope.
pub struct IntervalWriter<'a> {
    binding: &'a Binding,
    analysis: Analysis<'a>,
    printed_tree: Option<PrintedTree<'a>>,
    /// The end of the interval. A run without `-I` has none, and nothing is written for it.
    time_s: Option<f64>,
    /// Room for the records of one scope.
    records: Vec<Record>,
}

impl<'a> IntervalWriter<'a> {
    pub fn new(
        binding: &'a Binding,
        names: &[EventName],
        job: &'a Job,
        time_s: Option<f64>,
    ) -> Self {
        Self {
            binding,
            analysis: Analysis::new(&binding.catalog, &binding.metric_set),
            printed_tree: PrintedTree::new(names, binding, job),
            time_s,
            records: Vec::new(),
        }
    }

    /// Writes the records of one scope, whose `counts` are by event.
    pub fn write(
        &mut self,
        table: &Table,
        scope: usize,
        counts: &[Option<ImportedCount>],
        duration_s: Option<f64>,
        sink: &mut dyn RecordSink,
    ) -> Result<()> {
        if self.time_s.is_none() {
            return Ok(());
        }
        let label = &table.scopes[scope].label;

        for ((name, event), count) in table.names.iter().zip(&self.binding.events).zip(counts) {
            if let Some(count) = count
                && !name.is_percentage()
            {
                let record = count_record(name, event, count, label, self.time_s);
                self.records.push(record.into());
            }
        }

        if self.binding.has_metrics() {
            let totals = Totals {
                scope: label.as_str().into(),
                scope_kind: ScopeKind::of_part(label),
                time_s: self.time_s,
                duration_s,
                events: self.binding.totals(counts, duration_s),
            };
            self.analysis.metrics(&totals, &mut self.records);
        }
        if let Some(tree) = &self.printed_tree {
            let origin = Origin {
                scope: label.clone(),
                time_s: self.time_s,
                ..Origin::default()
            };
            tree.add_to(&mut self.records, &table.names, counts, &origin);
        }

        for record in self.records.drain(..) {
            sink.record(record)?;
        }
        Ok(())
    }
}

fn count_record(
    name: &EventName,
    event: &BoundEvent,
    count: &ImportedCount,
    scope: &str,
    time_s: Option<f64>,
) -> Count {
    let value = if name.unit.is_empty() && count.is_mean {
        count.value.map(f64::round)
    } else {
        count.value
    };
    let reason = match (value, count.absence) {
        (Some(_), _) => None,
        (None, Absence::Unsupported) => Some("not supported".into()),
        (None, _) => Some("not counted".into()),
    };
    let mode = match event.role {
        Some(_) => name.mode,
        None => Mode::All,
    };

    Count {
        event: name.event.clone(),
        origin: Origin {
            pmu: event.pmu.clone(),
            scope: scope.into(),
            time_s,
        },
        value,
        unit: name.unit.clone(),
        coverage: count.coverage,
        reason,
        residency: value.and(count.residency).filter(|&share| share < 1.0),
        role: event.role.map(Into::into),
        mode,
        ..Count::default()
    }
}

impl PerfStatImporter<'_> {
    /// Writes the records of the whole file: each scope's results, the notes and the `run` record.
    pub fn finish(mut self, file: &str, cut_off_reason: Option<String>) -> Result<()> {
        let binding = self.take_binding(Need::Metrics)?;
        let mut analysis = Analysis::new(&binding.catalog, &binding.metric_set);
        analysis.privilege = binding.privilege;

        let printed_tree = PrintedTree::new(&self.table.names, &binding, self.job);
        let mut has_printed_nodes = false;

        for scope in self.table.shown_scopes() {
            let mut records = self.count_records(scope, &binding);
            if binding.has_metrics() {
                records.extend(self.metric_records(scope, &binding, &analysis));
            }
            if let Some(tree) = &printed_tree {
                has_printed_nodes |= self.add_printed_nodes(tree, scope, &mut records);
            }
            for record in records {
                self.sink.record(record)?;
            }
        }

        if let Some(reason) = cut_off_reason {
            let message = format!("{file} seems to be cut off: {reason}");
            self.sink
                .record(Note::new(NoteCode::CutOff, message).into())?;
        }
        let mut notes = self.notes(&binding);
        if has_printed_nodes {
            notes.push(PrintedTree::note());
        } else if !binding.has_metrics() {
            notes.push(cpu::counts_only_note(
                &binding,
                self.job,
                self.counters(&binding),
            ));
        }
        for note in notes {
            self.sink.record(note.into())?;
        }

        let run = self.run_record(file, &binding);
        self.sink.record(run.into())
    }

    /// The label of a scope, with its workload if the file has several.
    fn full_label(&self, scope: &ScopeCounts) -> String {
        if self.workloads.len() == 1 {
            return scope.label.clone();
        }

        let target = self.workloads[scope.workload].target.replace('\'', "");
        if scope.label == ALL {
            target
        } else {
            format!("{target} {}", scope.label)
        }
    }

    fn count_records(&self, scope: &ScopeCounts, binding: &Binding) -> Vec<Record> {
        let workload = &self.workloads[scope.workload];
        let label = self.full_label(scope);

        let mut records = Vec::new();
        for (id, (name, event)) in self.table.names.iter().zip(&binding.events).enumerate() {
            if let Some(mean) = MeanCount::of(scope, id, workload)
                && !name.is_percentage()
            {
                records.push(Record::from(Count {
                    error: mean.error,
                    repeats: mean.repeats,
                    ..count_record(name, event, &mean.count, &label, None)
                }));
            }
        }
        records
    }

    /// Adds the nodes of perf's percentages to a scope's records, and returns whether it has any.
    fn add_printed_nodes(
        &self,
        tree: &PrintedTree,
        scope: &ScopeCounts,
        records: &mut Vec<Record>,
    ) -> bool {
        let workload = &self.workloads[scope.workload];
        let means: Vec<_> = (0..self.table.names.len())
            .map(|id| Some(MeanCount::of(scope, id, workload)?.count))
            .collect();
        let origin = Origin {
            scope: self.full_label(scope),
            ..Origin::default()
        };
        tree.add_to(records, &self.table.names, &means, &origin)
    }

    fn metric_records(
        &self,
        scope: &ScopeCounts,
        binding: &Binding,
        analysis: &Analysis,
    ) -> Vec<Record> {
        let duration_s = self.workloads[scope.workload].elapsed_s();
        let label = self.full_label(scope);

        let mut repeats = Vec::new();
        for sums in scope.sums.iter().filter(|sums| !sums.is_empty()) {
            let counts: Vec<_> = sums.iter().map(Sum::count).collect();
            repeats.push(Totals {
                scope: label.clone(),
                scope_kind: ScopeKind::of_part(&label),
                time_s: None,
                duration_s,
                events: binding.totals(&counts, duration_s),
            });
        }

        let mut records = Vec::new();
        analysis.report(&repeats, &mut records);
        // The counts are given as the file spells them, and not as the catalog does.
        records.retain(|record| !matches!(record, Record::Count(_)));
        records
    }

    fn notes(&self, binding: &Binding) -> Vec<Note> {
        let mut notes = Vec::new();
        notes.extend(self.regrouper.assumption());
        notes.extend(self.boxes_note());
        notes.extend(self.several_runs_note());

        if binding.has_metrics() {
            notes.extend(binding.assumption.clone());
            notes.extend(binding.catalog.all_notes());
            notes.extend_from_slice(&binding.metric_set.notes);
            notes.extend(self.unknown_events_note(binding));
        }
        notes
    }

    fn counters(&self, binding: &Binding) -> Counters {
        let scopes = self.table.scopes.iter();
        let mut sums = scopes
            .flat_map(|scope| &scope.sums)
            .flat_map(|sums| sums.iter().zip(&binding.events));
        let has_hardware_count = sums.any(|(sum, event)| {
            sum.runs > 0 && ![SOFTWARE, TOOL, "tracepoint", "msr"].contains(&&*event.pmu)
        });

        if has_hardware_count {
            Counters::Seen
        } else {
            Counters::NotSeen
        }
    }

    fn boxes_note(&self) -> Option<Note> {
        let scopes = self.table.scopes.iter();
        let sums = scopes.flat_map(|scope| scope.sums.iter().flatten());
        let boxes = sums.filter_map(Sum::count).map(|count| count.boxes).max()?;
        if boxes <= 1 {
            return None;
        }

        let message = format!(
            "Up to {boxes} lines of one uncore event were taken to be its boxes, and added up"
        );
        Some(Note::new(NoteCode::BoxesMerged, message))
    }

    fn several_runs_note(&self) -> Option<Note> {
        let message = match &self.workloads[..] {
            [Workload { runs: 0 | 1, .. }] => return None,
            [Workload { runs, .. }] => format!("The file's {runs} runs are taken as repeats"),
            all => format!("The file has {} workloads; each is a scope", all.len()),
        };
        Some(Note::new(NoteCode::SeveralRuns, message))
    }

    fn unknown_events_note(&self, binding: &Binding) -> Option<Note> {
        if binding.is_guess {
            return None;
        }

        let events = self.table.names.iter().zip(&binding.events);
        let unknown: Vec<_> = events
            .filter(|(name, event)| !event.is_known() && !name.is_percentage())
            .map(|(name, _)| &name.event)
            .collect();
        let message = format!(
            "{} of the file's events, such as {}, are unknown on this CPU and feed no node",
            unknown.len(),
            unknown.first()?
        );
        Some(Note {
            fix: binding.catalog.fetch_hint(),
            ..Note::new(NoteCode::UnknownEvents, message)
        })
    }

    fn run_record(&self, file: &str, binding: &Binding) -> Run {
        let mut run = Run {
            tool: "tdstat".into(),
            target: Some(file.into()),
            runs: 1,
            mode: self.mode(binding),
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
            if workload.runs == 1 {
                run.elapsed_error_s = workload.error_s.map(|error| error * t_quantile(workload));
            }
            run.repeats = workload.repeats.clone();
        }

        if binding.has_metrics() {
            run.model = binding.metric_set.model.clone();
            if !binding.is_guess {
                run.cpu = binding.catalog.machine.cpu_name.clone();
                run.cpuid = binding.catalog.machine.cpuid.clone();
            }
        }
        run
    }

    /// The widest mode of the cycles, instructions and slots, or else the narrowest of any event.
    fn mode(&self, binding: &Binding) -> Option<Mode> {
        let events = self.table.names.iter().zip(&binding.events);
        let with_role = events.clone().filter(|(_, event)| event.role.is_some());
        let widest = with_role.map(|(name, _)| name.mode).min();

        widest.or_else(|| events.map(|(name, _)| name.mode).max())
    }

    /// The kind of target, if the file shows it. CSV and JSON have no header, and a header does
    /// not tell of cgroups.
    fn target_kind(&self, workload: &Workload) -> Option<TargetKind> {
        if workload.target.is_empty() {
            None
        } else if workload.is_system_wide() {
            let mut labels = self.table.scopes.iter().map(|scope| &scope.label);
            let has_only_cpus =
                labels.all(|label| label == ALL || ScopeKind::of(label).is_hardware());
            has_only_cpus.then_some(TargetKind::Cpus)
        } else if workload.target.starts_with('\'') {
            Some(TargetKind::Command)
        } else {
            Some(TargetKind::Tasks)
        }
    }
}

/// The factor that turns a standard error of perf's `-r` into half a 95% interval.
fn t_quantile(workload: &Workload) -> f64 {
    let runs = if workload.perf_runs > 1 {
        workload.perf_runs
    } else {
        ASSUMED_RUNS
    };
    student_t95(f64::from(runs) - 1.0)
}

/// One event in one scope, over all the repeats.
struct MeanCount {
    count: ImportedCount,
    /// Half the 95% interval of the value.
    error: Option<f64>,
    /// The value in each repeat, if there are several.
    repeats: Vec<f64>,
}

impl MeanCount {
    /// Averages the repeats of the event with the index `id`.
    fn of(scope: &ScopeCounts, id: usize, workload: &Workload) -> Option<Self> {
        let sums: Vec<_> = scope.sums.iter().filter_map(|sums| sums.get(id)).collect();
        let mut first_counted = None;
        let mut repeats = Vec::new();
        let mut total_runs = 0.0;
        let mut total_value = 0.0;
        let mut total_coverage = 0.0;

        for sum in &sums {
            if let Some(count) = sum.count()
                && let Some(value) = count.value
            {
                let runs = f64::from(sum.runs);
                first_counted.get_or_insert(count);
                repeats.push(value);
                total_runs += runs;
                total_value += value * runs;
                total_coverage += count.coverage * runs;
            }
        }

        let first = first_counted.or_else(|| sums.iter().find_map(|sum| sum.count()))?;
        if repeats.len() < 2 {
            return Some(Self::single(first, workload));
        }

        Some(Self {
            count: ImportedCount {
                value: Some(total_value / total_runs),
                coverage: total_coverage / total_runs,
                is_mean: true,
                ..first
            },
            error: MeanEstimate::of(&repeats)?.error(),
            repeats,
        })
    }

    /// The count of the only repeat, whose error is known only if perf itself repeated the run.
    fn single(count: ImportedCount, workload: &Workload) -> Self {
        let value_and_spread = count.value.zip(count.spread);
        Self {
            count,
            error: value_and_spread.map(|(value, spread)| value * spread * t_quantile(workload)),
            repeats: Vec::new(),
        }
    }
}
