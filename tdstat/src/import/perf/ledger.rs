//! Folds counts into intervals, intervals into runs, and runs of one workload into its repeats.

use super::{
    binding::Binding,
    cpu,
    regroup::{Layout, Window},
    report,
    table::Table,
    tally::{Absence, ImportedCount, Sum},
};
use crate::import::{
    Job,
    syntax::{Reading, is_duration},
};
use rustc_hash::FxHashMap;
use shared::{
    Result,
    analyse::Analysis,
    record::{ALL, Repeat, Span},
    run::RecordSink,
};

/// Further runs are averaged into these, in turn.
const MOST_REPEATS: u32 = 100;

pub struct PerfStatImporter<'a> {
    pub run: OpenRun,
    pub(super) job: &'a Job,
    pub(super) sink: &'a mut dyn RecordSink,
    pub(super) table: Table,
    pub(super) workloads: Vec<Workload>,
    pub(super) layout: Layout,
    binding: Option<Binding>,
    workload_ids: FxHashMap<String, usize>,
    named_cpu: Option<String>,
    /// Where the intervals of earlier runs ended.
    offset_s: f64,
}

#[derive(Default)]
pub struct OpenRun {
    /// The end of the open interval.
    pub time_s: Option<f64>,
    pub elapsed_s: Option<f64>,
    pub error_s: Option<f64>,
    pub user_s: Option<f64>,
    pub system_s: Option<f64>,
    target: String,
    perf_runs: u32,
    /// Known from the first count on.
    workload: Option<usize>,
    /// The end of the interval before the open one, and the length of all up to there.
    start_s: f64,
    counted_s: Option<f64>,
    /// The open interval's `duration_time`.
    duration_s: Option<f64>,
    /// How long one CPU counted, which is all that CSV and JSON may say of the time.
    running_s: Option<f64>,
    window: Window,
    lines: usize,
    lines_before: usize,
    /// perf leaves out the threads that did not run, so intervals differ in their lines.
    has_threads: bool,
}

/// All the runs that have one header.
#[derive(Default)]
pub struct Workload {
    /// As in the header: `'sleep 1'`, `process id '12'`.
    pub target: String,
    pub runs: u32,
    /// The runs that each of those is the mean of, after `-r`.
    pub perf_runs: u32,
    pub error_s: Option<f64>,
    pub repeats: Vec<Repeat>,
    /// The sum of the times, and the number of runs that have one.
    elapsed: (f64, u32),
}

impl Workload {
    pub fn elapsed_s(&self) -> Option<f64> {
        (self.elapsed.1 > 0).then(|| self.elapsed.0 / f64::from(self.elapsed.1))
    }

    pub fn is_system_wide(&self) -> bool {
        self.target.starts_with("'system wide") || self.target.starts_with("'CPU(s)")
    }
}

impl<'a> PerfStatImporter<'a> {
    pub fn new(job: &'a Job, sink: &'a mut dyn RecordSink) -> Self {
        let (run, table, workloads, layout, workload_ids) = Default::default();
        Self {
            run,
            job,
            sink,
            table,
            workloads,
            layout,
            binding: None,
            workload_ids,
            named_cpu: None,
            offset_s: 0.0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.table.names.is_empty()
    }

    pub fn knows(&self, event: &str) -> bool {
        self.table.knows(event)
    }

    pub fn has_open_run(&self) -> bool {
        self.run.workload.is_some()
    }

    pub fn has_intervals(&self) -> bool {
        self.run.time_s.is_some()
    }

    pub fn is_interval_short(&self) -> bool {
        self.run.lines < self.run.lines_before && !self.run.has_threads
    }

    pub fn name_run(&mut self, target: &str, runs: u32) {
        (self.run.target, self.run.perf_runs) = (target.into(), runs);
    }

    pub fn name_cpu(&mut self, model: &str) {
        self.named_cpu.get_or_insert_with(|| model.into());
    }

    pub fn add(
        &mut self,
        reading: &Reading,
        value: Result<f64, Absence>,
        coverage: f64,
    ) -> Result<()> {
        let (run, span) = (&mut self.run, Span::of(&reading.scope));
        let workload = *run.workload.get_or_insert_with(|| {
            run.has_threads = !reading.scope.is_empty() && !span.is_hardware();
            *self
                .workload_ids
                .entry(run.target.clone())
                .or_insert_with(|| {
                    self.workloads.push(Workload {
                        target: run.target.clone(),
                        ..Workload::default()
                    });
                    self.workloads.len() - 1
                })
        });
        (run.time_s, run.lines) = (reading.time_s, run.lines + 1);
        // Over several CPUs or threads, some releases give its sum, so an interval's own time is better there.
        let is_single = reading.scope.is_empty() || span == Span::Cpu;
        if is_duration(&reading.event) && (is_single || reading.time_s.is_none()) {
            let cpus = f64::from(reading.cpus.unwrap_or(1).max(1));
            run.duration_s = run
                .duration_s
                .or(value.ok().filter(|&ns| ns > 0.0).map(|ns| ns / 1e9 / cpus));
        }
        if span == Span::Cpu && reading.cgroup.is_empty() && coverage == 1.0 {
            run.running_s = run.running_s.or(reading
                .running_ns
                .filter(|&ns| ns >= 1e6)
                .map(|ns| ns / 1e9));
        }
        self.table
            .cell(workload, reading)?
            .add(value, coverage, reading.spread);
        Ok(())
    }

    /// Binds the names anew if there are more of them, and either the nodes or a hybrid CPU's shares are needed now.
    pub(super) fn bind(&mut self, needs_nodes: bool) -> Result<Binding> {
        let will_do = |binding: &Binding| {
            binding.meanings.len() == self.table.names.len()
                || !(needs_nodes || binding.core_types > 1)
        };
        if let Some(binding) = self.binding.take().filter(will_do) {
            return Ok(binding);
        }
        let label = self.table.shown().next().map_or("", |scope| &scope.label);
        let is_summed = label == ALL
            && self
                .workloads
                .iter()
                .all(|workload| workload.target.starts_with("'system wide"));
        let core_wide = is_summed || Span::of(label).is_aggregate();
        let mut binding = cpu::bind(
            &self.table.names,
            self.named_cpu.as_deref(),
            self.job,
            core_wide,
        )?;
        binding.refusal.take().map_or(Ok(binding), Err)
    }

    /// Emits the open interval's records, if it has a time and ends one of `-I`, and adds it to the sums.
    pub fn end_interval(&mut self, whole: bool, is_last: bool) -> Result<()> {
        let Some(at) = self.run.workload else {
            return Ok(());
        };
        self.layout.group(&mut self.table, self.job)?;
        let binding = self.bind(self.has_intervals())?;
        let (run, workload) = (&mut self.run, &self.workloads[at]);
        let duration_s = run
            .duration_s
            .take()
            .or(run.time_s.map(|time| time - run.start_s))
            .or(run.running_s);
        let weight = duration_s.unwrap_or(1.0).max(1e-9);
        let time_s = run.time_s.map(|time| time + self.offset_s);
        let length_s = time_s.and(self.job.interval_s);
        let (analysis, mut records) = (
            Analysis::new(&binding.catalog, &binding.metric_set),
            Vec::new(),
        );
        let mut show =
            |table: &Table, scope: usize, tallies: &[Option<ImportedCount>], duration_s| {
                let Some(time_s) = time_s else { return Ok(()) };
                let interval = report::Interval {
                    scope: &table.scopes[scope].label,
                    time_s,
                    duration_s,
                };
                interval.report(&table.names, tallies, &binding, &analysis, &mut records);
                records
                    .drain(..)
                    .try_for_each(|record| self.sink.record(record))
            };
        self.table
            .close_all(&binding.sure_pmus(), |table, scope, tallies| {
                if !workload.is_system_wide() && !Span::of(&table.scopes[scope].label).is_hardware()
                {
                    binding.weigh_by_residency(tallies);
                }
                let add_to = |sums: &mut [Sum]| {
                    let present = sums
                        .iter_mut()
                        .zip(&*tallies)
                        .filter_map(|(sum, tally)| Some((sum, tally.as_ref()?)));
                    present.for_each(|(sum, tally)| sum.add(tally, workload.runs, weight, whole));
                };
                add_to(table.sums(scope, (workload.runs % MOST_REPEATS) as usize));
                if length_s.is_none() {
                    return show(table, scope, tallies, duration_s);
                }
                add_to(run.window.sums(scope, tallies.len()));
                Ok(())
            })?;
        let end_s = run.time_s.unwrap_or(0.0);
        let is_due =
            is_last || length_s.is_none_or(|length_s| Window::is_due(run.start_s, end_s, length_s));
        run.window.duration_s += weight;
        if is_due {
            let window = std::mem::take(&mut run.window);
            window.tallies().try_for_each(|(scope, all)| {
                show(&self.table, scope, &all, Some(window.duration_s))
            })?;
        }
        run.counted_s = duration_s.map(|duration| duration + run.counted_s.unwrap_or(0.0));
        (run.start_s, run.lines_before, run.lines) = (end_s, run.lines, 0);
        self.binding = Some(binding);
        if time_s.is_some() && is_due {
            self.sink.end_interval()
        } else {
            Ok(())
        }
    }

    pub fn end_run(&mut self, whole: bool) -> Result<()> {
        self.end_interval(whole, true)?;
        let run = std::mem::take(&mut self.run);
        let Some(workload) = run.workload.map(|at| &mut self.workloads[at]) else {
            return Ok(());
        };
        self.offset_s += run.start_s;
        workload.runs = workload.runs.saturating_add(1);
        (workload.perf_runs, workload.error_s) = (run.perf_runs, run.error_s);
        if let Some(elapsed_s) = run.elapsed_s.or(run.counted_s) {
            workload.elapsed = (
                workload.elapsed.0 + elapsed_s,
                workload.elapsed.1.saturating_add(1),
            );
            if workload.runs <= MOST_REPEATS && run.perf_runs <= 1 {
                workload.repeats.push(Repeat {
                    elapsed_s,
                    user_s: run.user_s,
                    system_s: run.system_s,
                    ..Repeat::default()
                });
            }
        }
        Ok(())
    }
}
