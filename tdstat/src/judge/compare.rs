//! Compares two runs, and gives `change` records.
//!
//! The scopes of each run are added up, since threads and CPUs differ from run to run.

use super::{
    compared_run::{ASSUMED_NOISE, ASSUMED_NOISE_S, ComparedRun},
    explain::explain,
};
use crate::{mean_estimate::MeanEstimate, pool::Pool};
use rustc_hash::FxHashMap;
use shared::record::{
    ALL, Change, Count, Node, Note, NoteCode, Origin, Record, Run, TargetKind, Value,
};

/// The least share that is called a change. Counters repeat so exactly that any difference is
/// beyond their noise.
const LEAST_CHANGE: f64 = 0.005;

/// The baseline and the current run, each with its scopes added up.
struct Comparison<'a> {
    before: &'a ComparedRun,
    after: &'a ComparedRun,
    pool_before: Pool,
    pool_after: Pool,
    /// Whether both have one model of CPU, mode and kind of target, so that their slots and nodes
    /// mean the same.
    is_alike: bool,
}

/// The changes from `before` to `after`, and then the notes on them. Runs in turns also have the
/// change that their pairs show.
pub fn compare(before: &ComparedRun, after: &ComparedRun, paired: Option<Change>) -> Vec<Record> {
    let comparison = Comparison {
        before,
        after,
        pool_before: Pool::of(&before.records),
        pool_after: Pool::of(&after.records),
        is_alike: before.run.is_like(&after.run),
    };

    let mut changes = Vec::from_iter(paired);
    changes.extend(comparison.times());
    if before.run.has_view_of(&after.run) {
        for role in ["cycles", "instructions", "slots"] {
            changes.extend(comparison.role(role));
        }
        changes.extend(comparison.counts());
        changes.extend(comparison.values());
    }
    changes.extend(comparison.nodes());

    let mut notes = Vec::from_iter(before.several_runs.clone());
    notes.extend(difference_note(&before.run, &after.run));
    if before.repeat_count() < 2 || after.repeat_count() < 2 {
        let message = format!(
            "A single run shows no noise, so changes are marked as if it varied by {}%",
            100.0 * ASSUMED_NOISE
        );
        notes.push(Note::new(NoteCode::SingleRun, message).with_fix("measure both sides with -r5"));
    }
    notes.push(Note::new(NoteCode::Explanation, explain(&changes)));

    let mut records: Vec<_> = changes.into_iter().map(Record::from).collect();
    records.extend(notes.into_iter().map(Record::from));
    records
}

/// A note on the gravest way in which two runs were measured differently.
fn difference_note(before: &Run, after: &Run) -> Option<Note> {
    if !before.has_view_of(after) {
        let [old, new] = [before, after].map(describe_view);
        let message = format!(
            "The baseline counts {old} and this run {new}: \
             only times and the shares of level 1 are compared"
        );
        let fix = "measure both with the same options and privileges";
        return Some(Note::new(NoteCode::DifferentViews, message).with_fix(fix));
    }

    if !before.has_cpu_of(after) {
        let [old, new] = [before, after].map(describe_cpu);
        let message = format!(
            "The baseline is from {old} and this run from {new}: \
             only times, counts and the shares of level 1 that both have are compared"
        );
        return Some(Note::new(NoteCode::DifferentCpus, message));
    }

    let [old, new] = [before, after].map(describe_formulas);
    if old != new && !old.is_empty() && !new.is_empty() {
        let message = format!(
            "The baseline's formulas are from {old} and this run's from {new}, \
             so a node can differ for that alone"
        );
        return Some(Note::new(NoteCode::DifferentModels, message));
    }
    None
}

fn describe_view(run: &Run) -> String {
    let target = run.target_kind.map_or("its target", TargetKind::words);
    match run.mode {
        Some(mode) => format!("{target} in {}", mode.words()),
        None => target.into(),
    }
}

fn describe_cpu(run: &Run) -> String {
    match (&*run.cpu, &*run.model.name) {
        ("", "") => "an unnamed CPU".into(),
        (only, "") | ("", only) => only.into(),
        (cpu, model) => format!("{cpu} ({model})"),
    }
}

fn describe_formulas(run: &Run) -> String {
    format!("{} {}", run.model.source, run.model.version)
        .trim()
        .to_owned()
}

/// The change of one measure, if both runs have it.
fn change(
    name: &str,
    pmu: &str,
    unit: &str,
    before: Option<MeanEstimate>,
    after: Option<MeanEstimate>,
) -> Option<Change> {
    let (before, after) = before.zip(after)?;
    let size = before.mean.abs().max(after.mean.abs());

    let mut assumed_noise = ASSUMED_NOISE * size;
    if unit == "seconds" {
        assumed_noise += ASSUMED_NOISE_S;
    }
    let margin = before.margin(after, assumed_noise);

    Some(Change {
        name: name.into(),
        origin: Origin {
            pmu: pmu.into(),
            scope: ALL.into(),
            time_s: None,
        },
        before: Some(before.mean),
        after: Some(after.mean),
        unit: unit.into(),
        error: Some(margin),
        significant: (after.mean - before.mean).abs() > margin.max(LEAST_CHANGE * size),
        ..Change::default()
    })
}

impl Comparison<'_> {
    /// The changes of the elapsed time and the CPU time.
    fn times(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        let [before, after] = [self.before, self.after].map(ComparedRun::elapsed_time);
        changes.extend(change("time", "", "seconds", before, after));

        if self.before.run.has_target_of(&self.after.run) {
            let before = self.before.cpu_time(&self.pool_before);
            let after = self.after.cpu_time(&self.pool_after);
            changes.extend(change("cpu_time", "", "seconds", before, after));
        }
        changes
    }

    /// The change of the cycles, the instructions or the slots, over all PMUs.
    fn role(&self, role: &str) -> Option<Change> {
        if role == "slots" && !self.is_alike {
            return None;
        }
        let old = self
            .pool_before
            .role_comparable_with(role, &self.pool_after)?;
        let new = self
            .pool_after
            .role_comparable_with(role, &self.pool_before)?;

        // Older saved runs do not tell their modes.
        let are_modes_known = self.before.run.mode.is_some() && self.after.run.mode.is_some();
        if are_modes_known && old.mode != new.mode {
            return None;
        }

        change(
            role,
            &new.origin.pmu,
            role,
            self.before.estimate(&old),
            self.after.estimate(&new),
        )
    }

    /// The changes of the counts that were asked for by name, or are in an imported file.
    fn counts(&self) -> Vec<Change> {
        let old_counts = self.pool_before.counts(ALL);
        let old_by_key: FxHashMap<_, _> =
            old_counts.iter().map(|old| (count_key(old), old)).collect();

        let mut changes = Vec::new();
        for new in &self.pool_after.counts(ALL) {
            if !new.supporting
                && !self.is_compared_as_role(new)
                && let Some(old) = old_by_key.get(&count_key(new))
                && old.unit == new.unit
            {
                changes.extend(self.count(old, new));
            }
        }
        changes
    }

    fn is_compared_as_role(&self, count: &Count) -> bool {
        let Some(role) = &count.role else {
            return false;
        };
        self.pool_after
            .role(role)
            .is_none_or(|total| total.mode == count.mode)
    }

    fn count(&self, old: &Count, new: &Count) -> Option<Change> {
        let before = self.before.estimate(old);
        let after = self.after.estimate(new);
        let mut change = change(&new.event, &new.origin.pmu, &new.unit, before, after)?;

        // A few events more or less, such as context switches, are chance.
        if new.unit.is_empty() {
            let (old, new) = old.value.zip(new.value)?;
            change.significant &= (new - old).abs() > 2.0 * (new + old).sqrt();
        }
        Some(change)
    }

    /// The changes of the metrics outside the tree. Ratios do not add up, so these are compared
    /// scope by scope.
    fn values(&self) -> Vec<Change> {
        let old_by_key: FxHashMap<_, _> = values(self.before)
            .map(|old| (value_key(old), old))
            .collect();

        let mut changes = Vec::new();
        for new in values(self.after) {
            let Some(old) = old_by_key.get(&value_key(new)) else {
                continue;
            };

            let before = value_estimate(old, self.before);
            let after = value_estimate(new, self.after);
            if let Some(mut change) = change(&new.name, "", &new.unit, before, after) {
                change.origin = new.origin.clone();
                changes.push(change);
            }
        }
        changes
    }

    /// The changes of the nodes that both runs have, but only of level 1 if the runs are unlike.
    fn nodes(&self) -> Vec<Change> {
        let old_tree = self.pool_before.nodes(ALL);
        let new_tree = self.pool_after.nodes(ALL);
        // Different CPUs name their PMUs differently; a hybrid's first tree then stands for it.
        let have_common_pmu = new_tree
            .iter()
            .any(|new| old_tree.iter().any(|old| old.origin.pmu == new.origin.pmu));

        let mut changes = Vec::new();
        for new in new_tree
            .iter()
            .filter(|node| self.is_alike || node.level == 1)
        {
            let old = old_tree.iter().find(|old| {
                old.path == new.path && (!have_common_pmu || old.origin.pmu == new.origin.pmu)
            });
            let Some(old) = old else { continue };

            if self.is_alike
                && old.unit == new.unit
                && let Some(old_whole) = old.whole(&old_tree)
                && let Some(new_whole) = new.whole(&new_tree)
            {
                changes.extend(self.node_by_amount(old, old_whole, new, new_whole));
            } else {
                changes.extend(self.node_by_share(old, new));
            }
        }
        changes
    }

    /// The change of a node, judged by its slots, cycles or seconds. Each whole is the amount that
    /// makes 100% in its run.
    fn node_by_amount(
        &self,
        old: &Node,
        old_whole: f64,
        new: &Node,
        new_whole: f64,
    ) -> Option<Change> {
        let before = amount_estimate(old, old_whole, self.before)?;
        let after = amount_estimate(new, new_whole, self.after)?;
        let change = change(
            &new.name,
            &new.origin.pmu,
            &new.unit,
            Some(before),
            Some(after),
        )?;
        let least = LEAST_CHANGE * old_whole.max(new_whole);

        Some(Change {
            path: new.path.clone(),
            before: old.value,
            after: new.value,
            amount_before: Some(before.mean),
            amount_after: Some(after.mean),
            significant: change.significant && (after.mean - before.mean).abs() > least,
            ..change
        })
    }

    /// The change of a node whose amounts cannot be compared, judged by its percentage.
    fn node_by_share(&self, old: &Node, new: &Node) -> Option<Change> {
        let before = MeanEstimate::recorded(old.value?, &[], old.error, self.before.repeat_count());
        let after = MeanEstimate::recorded(new.value?, &[], new.error, self.after.repeat_count());
        let change = change(
            &new.name,
            &new.origin.pmu,
            &new.unit,
            Some(before),
            Some(after),
        )?;
        let least = LEAST_CHANGE * 100.0;

        Some(Change {
            path: new.path.clone(),
            error: None,
            significant: change.significant && (after.mean - before.mean).abs() > least,
            ..change
        })
    }
}

fn count_key(count: &Count) -> (&str, String) {
    (&count.origin.pmu, count.event.to_ascii_lowercase())
}

fn value_key(value: &Value) -> (&str, &str, &str) {
    (&value.name, &value.origin.pmu, &value.origin.scope)
}

fn values(run: &ComparedRun) -> impl Iterator<Item = &Value> {
    run.records.iter().filter_map(|record| match record {
        Record::Value(value) => Some(value),
        _ => None,
    })
}

fn value_estimate(value: &Value, run: &ComparedRun) -> Option<MeanEstimate> {
    Some(MeanEstimate::recorded(
        value.value?,
        &[],
        value.error,
        run.repeat_count(),
    ))
}

fn amount_estimate(node: &Node, whole: f64, run: &ComparedRun) -> Option<MeanEstimate> {
    let per_point = whole / 100.0;
    Some(MeanEstimate::recorded(
        node.value? * per_point,
        &node.repeats,
        node.error.map(|error| error * per_point),
        run.repeat_count(),
    ))
}
