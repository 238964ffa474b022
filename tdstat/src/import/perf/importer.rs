//! Adds counts into intervals, intervals into runs, and the runs of one workload into its repeats.

use super::{
    binding::{Binding, CountExtent},
    cpu,
    imported_count::{Absence, Completeness, ImportedCount, Sum},
    printed_tree::weigh_percentages,
    regrouper::Regrouper,
    report::IntervalWriter,
    table::Table,
    window::Window,
};
use crate::import::{
    Job,
    syntax::{Reading, is_duration},
};
use rustc_hash::FxHashMap;
use shared::{
    Result,
    probe::RecordSink,
    record::{ALL, Repeat, ScopeKind},
};
use std::mem;

/// The most repeats that are kept apart. Further runs are averaged into these, in turn.
const MOST_REPEATS: u32 = 100;

/// All that is known of a file of `perf stat` so far.
pub struct PerfStatImporter<'a> {
    pub run: OpenRun,
    pub job: &'a Job,
    pub sink: &'a mut dyn RecordSink,
    pub table: Table,
    pub workloads: Vec<Workload>,
    pub regrouper: Regrouper,
    /// The binding of the last interval, which is kept since it takes milliseconds to make.
    binding: Option<Binding>,
    /// The index of each workload, by its target.
    workload_ids: FxHashMap<String, usize>,
    /// The CPU that the file says it is from.
    named_cpu: Option<String>,
    /// The time at which the intervals of earlier runs ended, and from which this run's go on.
    offset_s: f64,
}

/// The run that is being read.
#[derive(Default)]
pub struct OpenRun {
    /// The end of the open interval, if the run has intervals.
    pub time_s: Option<f64>,
    pub elapsed_s: Option<f64>,
    /// The standard error of the elapsed time, after perf's `-r`.
    pub error_s: Option<f64>,
    pub user_s: Option<f64>,
    pub system_s: Option<f64>,
    target: String,
    perf_runs: u32,
    /// The index of the run's workload, which is known from the first count on.
    workload: Option<usize>,
    /// The start of the open interval.
    start_s: f64,
    /// The length of all the intervals before the open one.
    counted_s: Option<f64>,
    /// The open interval's `duration_time`.
    duration_s: Option<f64>,
    /// How long one CPU counted, which is all that CSV and JSON may say of the time.
    running_s: Option<f64>,
    window: Window,
    /// The number of counts in the open interval.
    lines: usize,
    /// The number of counts in the interval before the open one.
    previous_lines: usize,
    /// Whether the scopes are threads, of which perf leaves out those that did not run.
    has_threads: bool,
}

/// All the runs that have one header.
#[derive(Default)]
pub struct Workload {
    /// The target as the header gives it: `'sleep 1'`, `process id '12'`.
    pub target: String,
    /// The number of its runs in the file.
    pub runs: u32,
    /// The number of runs that each of those is the mean of, after perf's `-r`.
    pub perf_runs: u32,
    /// The standard error of the last run's elapsed time, after perf's `-r`.
    pub error_s: Option<f64>,
    pub repeats: Vec<Repeat>,
    total_elapsed_s: f64,
    /// The number of runs whose elapsed time is known.
    timed_runs: u32,
}

/// What ends an interval. A run without `-I` is one interval.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IntervalEnd {
    /// A count with a later time.
    NextInterval,
    /// The end of the run, which may have come before all of the interval's counts.
    EndOfRun(Completeness),
}

/// What the counts of an ending interval are used for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// They are only added to the sums.
    Counts,
    /// Formulas are evaluated on them.
    Metrics,
}

/// An interval that is being closed.
struct EndedInterval {
    workload: usize,
    /// Its end, from the start of the file's first run. A run without `-I` has none.
    time_s: Option<f64>,
    duration_s: Option<f64>,
    /// The length that our own `-I` asks for, if the file has intervals to be joined.
    window_length_s: Option<f64>,
    completeness: Completeness,
}

impl EndedInterval {
    /// How much the interval counts in a mean over time, which is never 0.
    fn weight(&self) -> f64 {
        self.duration_s.unwrap_or(1.0).max(1e-9)
    }

    /// Adds one scope's counts to `sums`, as a part of the workload's run number `run`.
    fn add_to(&self, sums: &mut [Sum], counts: &[Option<ImportedCount>], run: u32) {
        let weight = self.weight();
        for (sum, count) in sums.iter_mut().zip(counts) {
            if let Some(count) = count {
                sum.add(count, run, weight, self.completeness);
            }
        }
    }
}

impl OpenRun {
    /// Keeps what a count tells of the length of its interval.
    fn learn_duration(
        &mut self,
        reading: &Reading,
        kind: ScopeKind,
        value: Result<f64, Absence>,
        coverage: f64,
    ) {
        // Some releases sum `duration_time` over CPUs or threads, so an interval's own time is
        // better there.
        let is_unsummed = reading.scope.is_empty() || kind == ScopeKind::Cpu;
        if self.duration_s.is_none()
            && is_duration(&reading.event)
            && (is_unsummed || reading.time_s.is_none())
            && let Ok(ns) = value
            && ns > 0.0
        {
            let cpus = f64::from(reading.cpus.unwrap_or(1).max(1));
            self.duration_s = Some(ns / 1e9 / cpus);
        }

        let ran_throughout = kind == ScopeKind::Cpu && reading.cgroup.is_empty() && coverage == 1.0;
        if self.running_s.is_none()
            && ran_throughout
            && let Some(ns) = reading.running_ns
            && ns >= 1e6
        {
            self.running_s = Some(ns / 1e9);
        }
    }

    /// The length of the open interval, by the best evidence that the file has.
    fn interval_duration_s(&self) -> Option<f64> {
        self.duration_s
            .or(self.time_s.map(|time_s| time_s - self.start_s))
            .or(self.running_s)
    }

    /// Whether the open interval is the last of those that make one of our own `-I`.
    fn fills_window(&self, interval: &EndedInterval) -> bool {
        let end_s = self.time_s.unwrap_or(0.0);
        interval
            .window_length_s
            .is_none_or(|length_s| Window::is_due(self.start_s, end_s, length_s))
    }

    fn start_next_interval(&mut self, ended: &EndedInterval) {
        let earlier_s = self.counted_s.unwrap_or(0.0);
        self.counted_s = ended.duration_s.map(|duration_s| duration_s + earlier_s);
        self.start_s = self.time_s.unwrap_or(0.0);
        self.duration_s = None;
        self.previous_lines = mem::take(&mut self.lines);
    }
}

impl Workload {
    /// The mean elapsed time of the runs that have one.
    pub fn elapsed_s(&self) -> Option<f64> {
        (self.timed_runs > 0).then(|| self.total_elapsed_s / f64::from(self.timed_runs))
    }

    /// Whether CPUs were counted, all or some, and not tasks.
    pub fn is_system_wide(&self) -> bool {
        self.has_all_cpus() || self.target.starts_with("'CPU(s)")
    }

    fn has_all_cpus(&self) -> bool {
        self.target.starts_with("'system wide")
    }

    fn add_run(&mut self, run: &OpenRun) {
        self.runs = self.runs.saturating_add(1);
        self.perf_runs = run.perf_runs;
        self.error_s = run.error_s;

        let Some(elapsed_s) = run.elapsed_s.or(run.counted_s) else {
            return;
        };
        self.total_elapsed_s += elapsed_s;
        self.timed_runs = self.timed_runs.saturating_add(1);

        if self.runs <= MOST_REPEATS && run.perf_runs <= 1 {
            self.repeats.push(Repeat {
                elapsed_s,
                user_s: run.user_s,
                system_s: run.system_s,
                ..Repeat::default()
            });
        }
    }
}

impl<'a> PerfStatImporter<'a> {
    pub fn new(job: &'a Job, sink: &'a mut dyn RecordSink) -> Self {
        Self {
            run: OpenRun::default(),
            job,
            sink,
            table: Table::default(),
            workloads: Vec::new(),
            regrouper: Regrouper::default(),
            binding: None,
            workload_ids: FxHashMap::default(),
            named_cpu: None,
            offset_s: 0.0,
        }
    }

    /// Whether the file has had no count yet.
    pub fn is_empty(&self) -> bool {
        self.table.names.is_empty()
    }

    /// Whether the run that is being read has had a count.
    pub fn has_open_run(&self) -> bool {
        self.run.workload.is_some()
    }

    /// Whether the run that is being read was recorded with `-I`.
    pub fn has_intervals(&self) -> bool {
        self.run.time_s.is_some()
    }

    /// Whether the open interval has all its counts, as far as the interval before it shows.
    pub fn completeness(&self) -> Completeness {
        if self.run.lines < self.run.previous_lines && !self.run.has_threads {
            Completeness::Partial
        } else {
            Completeness::Complete
        }
    }

    /// Takes what a header says: the target, and the number of runs of perf's `-r`.
    pub fn name_run(&mut self, target: &str, runs: u32) {
        self.run.target = target.into();
        self.run.perf_runs = runs;
    }

    /// Takes a CPU that the file names. The first one holds.
    pub fn name_cpu(&mut self, model: &str) {
        self.named_cpu.get_or_insert_with(|| model.into());
    }

    /// Adds a line to the open interval.
    pub fn add(
        &mut self,
        reading: &Reading,
        value: Result<f64, Absence>,
        coverage: f64,
    ) -> Result<()> {
        let kind = ScopeKind::of(&reading.scope);
        let workload = match self.run.workload {
            Some(workload) => workload,
            None => {
                self.run.has_threads = !reading.scope.is_empty() && !kind.is_hardware();
                self.assign_workload()
            }
        };

        self.run.time_s = reading.time_s;
        self.run.lines += 1;
        self.run.learn_duration(reading, kind, value, coverage);

        let cell = self.table.cell(workload, reading)?;
        cell.add(value, coverage, reading.spread);
        Ok(())
    }

    /// Gives the open run to the workload that has its target, and returns that one's index.
    fn assign_workload(&mut self) -> usize {
        let target = &self.run.target;
        let next = self.workloads.len();
        let workload = *self.workload_ids.entry(target.clone()).or_insert(next);
        if workload == next {
            self.workloads.push(Workload {
                target: target.clone(),
                ..Workload::default()
            });
        }

        self.run.workload = Some(workload);
        workload
    }

    /// Takes out the kept binding if it still serves, or else makes one.
    ///
    /// A binding that lacks the newest names serves for counts alone, except on a hybrid CPU,
    /// where the counts depend on each event's PMU.
    pub fn take_binding(&mut self, need: Need) -> Result<Binding> {
        if let Some(binding) = self.binding.take() {
            let has_all_names = binding.events.len() == self.table.names.len();
            if has_all_names || (need == Need::Counts && binding.core_types <= 1) {
                return Ok(binding);
            }
        }

        let mut binding = cpu::bind(
            &self.table.names,
            self.named_cpu.as_deref(),
            self.job,
            self.count_extent(),
        )?;
        match binding.selection_error.take() {
            Some(error) => Err(error),
            None => Ok(binding),
        }
    }

    fn count_extent(&self) -> CountExtent {
        let first_scope = self.table.shown_scopes().next();
        let label = first_scope.map_or("", |scope| &scope.label);
        let is_whole_machine = label == ALL && self.workloads.iter().all(Workload::has_all_cpus);

        if is_whole_machine || ScopeKind::of(label).is_aggregate() {
            CountExtent::WholeCores
        } else {
            CountExtent::Threads
        }
    }

    /// Adds the open interval to the sums of its run, and writes the records that are due.
    pub fn end_interval(&mut self, end: IntervalEnd) -> Result<()> {
        let Some(interval) = self.ended_interval(end) else {
            return Ok(());
        };

        self.regrouper.group(&mut self.table, self.job)?;
        let need = match interval.time_s {
            Some(_) => Need::Metrics,
            None => Need::Counts,
        };
        let binding = self.take_binding(need)?;
        let mut writer =
            IntervalWriter::new(&binding, &self.table.names, self.job, interval.time_s);

        self.close_scopes(&interval, &binding, &mut writer)?;

        let is_due = end != IntervalEnd::NextInterval || self.run.fills_window(&interval);
        self.run.window.duration_s += interval.weight();
        if is_due {
            self.write_window(&mut writer)?;
        }

        self.run.start_next_interval(&interval);
        self.binding = Some(binding);

        if is_due && interval.time_s.is_some() {
            self.sink.end_interval()?;
        }
        Ok(())
    }

    /// Describes the open interval, unless the run has had no count.
    fn ended_interval(&self, end: IntervalEnd) -> Option<EndedInterval> {
        let time_s = self.run.time_s.map(|time_s| time_s + self.offset_s);

        Some(EndedInterval {
            workload: self.run.workload?,
            time_s,
            duration_s: self.run.interval_duration_s(),
            window_length_s: time_s.and(self.job.interval_s),
            completeness: match end {
                IntervalEnd::NextInterval => Completeness::Complete,
                IntervalEnd::EndOfRun(completeness) => completeness,
            },
        })
    }

    /// Adds each scope's counts to the sums of the run, and then writes them or, if intervals are
    /// being joined, adds them to the window.
    fn close_scopes(
        &mut self,
        interval: &EndedInterval,
        binding: &Binding,
        writer: &mut IntervalWriter,
    ) -> Result<()> {
        let workload = &self.workloads[interval.workload];
        let repeat = (workload.runs % MOST_REPEATS) as usize;

        self.table
            .close_interval(&binding.known_pmus(), |table, scope, counts| {
                if !workload.is_system_wide()
                    && !ScopeKind::of(&table.scopes[scope].label).is_hardware()
                {
                    binding.weigh_by_residency(counts);
                }
                weigh_percentages(&table.names, counts, interval.weight());
                interval.add_to(table.sums(scope, repeat), counts, workload.runs);

                if interval.window_length_s.is_some() {
                    let sums = self.run.window.sums(scope, counts.len());
                    interval.add_to(sums, counts, workload.runs);
                    Ok(())
                } else {
                    writer.write(table, scope, counts, interval.duration_s, self.sink)
                }
            })
    }

    /// Writes the joined intervals as one, and empties the window.
    fn write_window(&mut self, writer: &mut IntervalWriter) -> Result<()> {
        let window = mem::take(&mut self.run.window);
        for (scope, counts) in window.counts() {
            writer.write(
                &self.table,
                scope,
                &counts,
                Some(window.duration_s),
                self.sink,
            )?;
        }
        Ok(())
    }

    /// Ends the open run, of whose last interval `completeness` tells.
    pub fn end_run(&mut self, completeness: Completeness) -> Result<()> {
        self.end_interval(IntervalEnd::EndOfRun(completeness))?;

        let run = mem::take(&mut self.run);
        if let Some(workload) = run.workload {
            self.offset_s += run.start_s;
            self.workloads[workload].add_run(&run);
        }
        Ok(())
    }
}
