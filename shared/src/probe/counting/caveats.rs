//! The notes on what a finished run's counts leave out.

use super::{setup::Setup, tool_events};
use crate::{
    analyse::Totals,
    catalog::SOFTWARE,
    machine::{Machine, Pmu},
    open::Breakdown,
    record::{Finding, Note, NoteCode, Repeat, Run, TargetKind},
};

/// Reruns whose work differs by more than this share were not alike.
const ALIKE: f64 = 0.05;
/// Missed CPU time is worth a note from this share on.
const MISSED: f64 = 0.02;
/// Time that a rival took from an event is worth a note from this share on.
pub(super) const CROWDED_OUT: f64 = 0.1;
/// The kernel's accounts can be off by this much.
const TICK_S: f64 = 0.01;
/// The counters never see a process start or end, which can be much of a script's time, but not
/// this much.
const DETACHED: f64 = 0.5;

/// The result of a job's first repeat, which stands for them all.
pub(super) struct FirstRepeat<'a> {
    pub machine: &'a Machine,
    pub setup: &'a Setup,
    pub breakdown: Breakdown,
    pub run: &'a Run,
    pub scopes: &'a [Totals],
}

impl FirstRepeat<'_> {
    /// Whether the result is a hardware tree of some tasks as a whole.
    pub fn has_one_hardware_tree(&self) -> bool {
        let follows_tasks = matches!(
            self.run.target_kind,
            Some(TargetKind::Command | TargetKind::Tasks)
        );
        let has_hardware_tree = !self.setup.software && self.setup.metric_set.has_tree();
        follows_tasks && has_hardware_tree && self.breakdown != Breakdown::Thread
    }

    /// A hardware tree says nothing of the time that a program spends off the CPU.
    pub fn mostly_waiting(&self) -> Option<Note> {
        if !self.has_one_hardware_tree() {
            return None;
        }

        let elapsed_s = self.run.repeats.first()?.elapsed_s;
        let share = self.counted_s()? / elapsed_s;
        if elapsed_s <= 0.05 || share >= 0.5 {
            return None;
        }
        let message = format!(
            "The program was on a CPU for {:.0}% of the time, and the tree describes only that part.",
            100.0 * share
        );
        Some(
            Note::new(NoteCode::MostlyWaiting, message)
                .with_fix("--software shows where the rest went"),
        )
    }

    /// Holds the time that the counters saw against the kernel's accounts.
    pub fn missed_time(&self) -> Option<Note> {
        let times = self.run.repeats.first()?;
        let used_s = times.user_s? + times.system_s?;
        let seen_s = self
            .counted_s()
            .or_else(|| tool_events::cpu_s(&self.setup.metric_set, self.scopes))?;
        if used_s - seen_s <= TICK_S {
            return None;
        }

        let share = (used_s - seen_s) / used_s;
        let percent = 100.0 * share;
        if self.breakdown == Breakdown::Thread && share > MISSED {
            let message = format!(
                "{percent:.0}% of the CPU time is in no thread's counts: threads used it before \
                 they were found, or after the last look."
            );
            let fix = "leave out --per-thread, and all is counted";
            return Some(Note::new(NoteCode::MissedThreads, message).with_fix(fix));
        }
        if self.run.target_kind == Some(TargetKind::Command) && share > DETACHED {
            let message = format!(
                "{percent:.0}% of the CPU time was not counted. The kernel takes the counters off \
                 a program that gains privileges, as sudo does, and off one that another user of \
                 the PMU crowds out."
            );
            let fix = format!(
                "put sudo before {}, or stop the other profiler",
                self.run.tool
            );
            return Some(Note::new(NoteCode::MissedTime, message).with_fix(fix));
        }
        None
    }

    /// Tells of events that a rival kept off the counters for much of the run. That, and not the
    /// length of the run, is then why errors are large. We ourselves kept some closed for
    /// `closed_share` of it.
    pub fn crowded_out(&self, closed_share: f64) -> Option<Note> {
        let totals = self.scopes.iter().flat_map(|scope| &scope.events).flatten();
        let share = totals.map(|total| total.missed).fold(0.0, f64::max) - closed_share;
        if share <= CROWDED_OUT {
            return None;
        }
        let message = format!(
            "Another user of the PMU kept some events from counting for {:.0}% of the time. The \
             errors allow for whatever happened then.",
            100.0 * share
        );
        Some(Note::new(NoteCode::CountersInUse, message).with_fix("stop the other profiler"))
    }

    /// Tells of a kernel that drives the PMU as it would any of its vendor's. Such a kernel lists
    /// no topdown events, so the others are spared a look at their capabilities.
    pub fn old_kernel(&self) -> Option<Note> {
        let is_generic = |pmu: &&Pmu| {
            self.setup.plans.iter().any(|plan| plan.pmu == pmu.name)
                && !pmu.event_files().has("topdown-retiring")
                && (pmu.caps().get("pmu_name")).is_some_and(|name| name.starts_with("generic_arch"))
        };
        self.machine.cores().into_iter().find(is_generic)?;

        let message = "This kernel does not know the CPU. It may put an event on a counter that \
                       cannot count it, and it offers no topdown counters or precise samples.";
        Some(Note::new(NoteCode::OldKernel, message).with_fix("use a newer kernel"))
    }

    /// Tells of a run that ended within the delay of `-D`.
    pub fn never_on(&self) -> Option<Note> {
        if self
            .scopes
            .iter()
            .any(|totals| totals.duration_s != Some(0.0))
        {
            return None;
        }
        let message = "The run ended before counting began.";
        Some(Note::new(NoteCode::ShortRun, message).with_fix("shorten -D"))
    }

    /// The CPU time that the counters saw. It is known if some PMU, or all types of core together,
    /// followed the tasks wherever they ran.
    pub fn counted_s(&self) -> Option<f64> {
        let cores = self.machine.cores();
        let on_cores: Option<f64> = cores.iter().map(|core| self.time_on(&core.name)).sum();
        match on_cores {
            Some(seconds) if !cores.is_empty() => Some(seconds),
            _ => self.time_on(SOFTWARE),
        }
    }

    fn time_on(&self, pmu: &str) -> Option<f64> {
        if self.setup.plans.iter().all(|plan| plan.pmu != pmu) {
            return None;
        }
        let metric_set = &self.setup.metric_set;
        Some(
            self.scopes
                .iter()
                .filter_map(|scope| scope.present_s(metric_set, pmu))
                .sum(),
        )
    }
}

/// Tells of reruns that did unlike work. `instructions` has the running sum after each, and the
/// times stand in where one is missing.
pub(super) fn unlike_runs(instructions: &[Option<f64>], runs: &[Repeat]) -> Option<Note> {
    let mut measure = "time";
    let mut amounts: Vec<_> = runs.iter().map(|times| times.elapsed_s).collect();
    if let Some(mut sums) = instructions.iter().copied().collect::<Option<Vec<_>>>() {
        sums.insert(0, 0.0);
        measure = "instructions";
        amounts = sums.windows(2).map(|pair| pair[1] - pair[0]).collect();
    }

    let most = amounts.iter().copied().fold(0.0, f64::max);
    let least = amounts.iter().copied().fold(f64::INFINITY, f64::min);
    let spread = most / least - 1.0;
    if spread.is_nan() || spread <= ALIKE {
        return None;
    }
    let message = format!(
        "The {} runs differ by {:.0}% in {measure}, so nodes that combine them may be off by as much.",
        amounts.len(),
        100.0 * spread
    );
    Some(Note::new(NoteCode::RunsDiffer, message).with_fix("leave out --no-multiplex"))
}

/// Tells of a run that was too short, from each scope's strongest finding. One scope with enough
/// data will do, since the others may just be idle.
pub(super) fn short_run(strongest: &[Finding]) -> Option<Note> {
    let mut needs = Vec::new();
    for finding in strongest {
        needs.push((finding.needs_s?, finding.path.last()));
    }

    let (seconds, node) = needs.into_iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(match node {
        None => Note::new(NoteCode::ShortRun, "The run was too short for a verdict."),
        Some(node) => Note::new(
            NoteCode::ShortRun,
            format!("The run was too short to go below {node}."),
        )
        .with_fix(format!("give the program about {seconds} s of work")),
    })
}
