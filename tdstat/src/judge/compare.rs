//! Two runs into `change` records. Each side's scopes are added up, since threads and CPUs differ from run to run.

use super::{
    explain::explain,
    side::{ASSUMED_NOISE, ASSUMED_NOISE_S, Side},
};
use crate::{pool::Pool, sample::MeanEstimate};
use rustc_hash::FxHashMap;
use shared::record::{
    ALL, Change, Count, Node, Note, NoteCode, Origin, Record, Run, TargetKind, Value,
};

/// Counters repeat so exactly that any difference is beyond their noise; less than this share is not called a change.
const LEAST_CHANGE: f64 = 0.005;

struct Pair<'a> {
    sides: [&'a Side; 2],
    pools: [Pool; 2],
    /// Both have one model of CPU, mode and kind of target, so that their slots and nodes mean the same.
    is_alike: bool,
}

pub fn compare(before: &Side, after: &Side) -> Vec<Record> {
    let sides = [before, after];
    let pair = Pair {
        sides,
        pools: sides.map(|side| Pool::of(&side.records)),
        is_alike: before.run.is_like(&after.run),
    };
    let mut changes = pair.times();
    let unlike_views = view_note(&before.run, &after.run);
    if unlike_views.is_none() {
        changes.extend(
            ["cycles", "instructions", "slots"]
                .into_iter()
                .filter_map(|role| pair.role(role)),
        );
        changes.extend(pair.counts());
        changes.extend(pair.values());
    }
    changes.extend(pair.nodes());
    let mut notes = Vec::from_iter(unlike_views.or_else(|| likeness_note(&before.run, &after.run)));
    if sides.iter().any(|side| side.runs() < 2) {
        let message = format!(
            "A single run shows no noise, so it is assumed to vary by {}% from run to run",
            100.0 * ASSUMED_NOISE
        );
        notes.push(Note::new(NoteCode::SingleRun, message).with_fix("measure both sides with -r5"));
    }
    notes.push(Note::new(NoteCode::Explanation, explain(&changes)));
    changes
        .into_iter()
        .map(Record::from)
        .chain(notes.into_iter().map(Record::from))
        .collect()
}

fn view_note(before: &Run, after: &Run) -> Option<Note> {
    let [old, new] = [before, after].map(|run| {
        let target = run.target_kind.map_or("its target", TargetKind::words);
        run.mode.map_or(target.into(), |mode| {
            format!("{target} in {}", mode.words())
        })
    });
    let message = format!(
        "The baseline counts {old} and this run {new}: only times and the shares of level 1 are compared"
    );
    let fix = "measure both with the same options and privileges";
    (!before.has_view_of(after)).then(|| Note::new(NoteCode::DifferentViews, message).with_fix(fix))
}

fn likeness_note(before: &Run, after: &Run) -> Option<Note> {
    let describe = |run: &Run| match (&*run.cpu, &*run.model.name) {
        ("", "") => "an unnamed CPU".into(),
        (only, "") | ("", only) => only.into(),
        (cpu, model) => format!("{cpu} ({model})"),
    };
    if !before.has_cpu_of(after) {
        let limit = "only times, counts and the shares of level 1 that both have are compared";
        let message = format!(
            "The baseline is from {} and this run from {}: {limit}",
            describe(before),
            describe(after)
        );
        return Some(Note::new(NoteCode::DifferentCpus, message));
    }
    let [old, new] = [before, after].map(|run| {
        format!("{} {}", run.model.source, run.model.version)
            .trim()
            .to_owned()
    });
    let message = format!(
        "The baseline's formulas are from {old} and this run's from {new}, so a node can differ for that alone"
    );
    (old != new && !old.is_empty() && !new.is_empty())
        .then(|| Note::new(NoteCode::DifferentModels, message))
}

fn change(
    name: &str,
    pmu: &str,
    unit: &str,
    [before, after]: [Option<MeanEstimate>; 2],
) -> Option<Change> {
    let (before, after) = before.zip(after)?;
    let size = before.mean.abs().max(after.mean.abs());
    let margin = before.margin(
        after,
        ASSUMED_NOISE * size
            + if unit == "seconds" {
                ASSUMED_NOISE_S
            } else {
                0.0
            },
    );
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

impl Pair<'_> {
    fn both<T>(&self, of: impl Fn(&Side, &Pool) -> T) -> [T; 2] {
        [0, 1].map(|at| of(self.sides[at], &self.pools[at]))
    }

    fn times(&self) -> Vec<Change> {
        let time = change("time", "", "seconds", self.both(|side, _| side.time()));
        let cpu_time = change("cpu_time", "", "seconds", self.both(Side::cpu_time));
        time.into_iter()
            .chain(cpu_time.filter(|_| self.sides[0].run.has_target_of(&self.sides[1].run)))
            .collect()
    }

    fn role(&self, role: &str) -> Option<Change> {
        let [before, after] = &self.pools;
        let (old, new) = (
            before.role_beside(role, after)?,
            after.role_beside(role, before)?,
        );
        // Older saved runs do not tell their modes.
        let is_one_mode =
            old.mode == new.mode || self.sides.iter().any(|side| side.run.mode.is_none());
        change(
            role,
            &new.origin.pmu,
            role,
            [self.sides[0].sample(&old), self.sides[1].sample(&new)],
        )
        .filter(|_| is_one_mode && (self.is_alike || role != "slots"))
    }

    /// Those that were asked for by name, or are in an imported file.
    fn counts(&self) -> Vec<Change> {
        let [before, after] = self.both(|_, pool| pool.counts(ALL));
        let before: FxHashMap<_, _> = before
            .iter()
            .map(|count| ((&count.origin.pmu, count.event.to_ascii_lowercase()), count))
            .collect();
        let is_whole = |count: &Count| {
            count.role.as_ref().is_some_and(|role| {
                self.pools[1]
                    .role(role)
                    .is_none_or(|all| all.mode == count.mode)
            })
        };
        let asked = after
            .iter()
            .filter(|count| !count.supporting && !is_whole(count));
        let changes = asked.filter_map(|new| {
            let old = before
                .get(&(&new.origin.pmu, new.event.to_ascii_lowercase()))
                .filter(|old| old.unit == new.unit)?;
            let mut change = change(
                &new.event,
                &new.origin.pmu,
                &new.unit,
                [self.sides[0].sample(old), self.sides[1].sample(new)],
            )?;
            // A few events more or less, such as context switches, are chance.
            change.significant &= !new.unit.is_empty()
                || (new.value? - old.value?).abs() > 2.0 * (new.value? + old.value?).sqrt();
            Some(change)
        });
        changes.collect()
    }

    /// Ratios do not add up, so these are compared scope by scope.
    fn values(&self) -> Vec<Change> {
        let [before, after] = self.sides.map(|side| {
            let values = side.records.iter().filter_map(|record| {
                if let Record::Value(value) = record {
                    Some(value)
                } else {
                    None
                }
            });
            values.map(|value: &Value| {
                (
                    value,
                    value
                        .value
                        .map(|mean| MeanEstimate::recorded(mean, &[], value.error, side.runs())),
                )
            })
        });
        let before: FxHashMap<_, _> = before
            .map(|(old, sample)| ((&old.name, &old.origin.pmu, &old.origin.scope), sample))
            .collect();
        let changes = after.filter_map(|(new, sample)| {
            let old = *before.get(&(&new.name, &new.origin.pmu, &new.origin.scope))?;
            Some(Change {
                origin: new.origin.clone(),
                ..change(&new.name, "", &new.unit, [old, sample])?
            })
        });
        changes.collect()
    }

    fn nodes(&self) -> Vec<Change> {
        let [before, after] = self.both(|_, pool| pool.nodes(ALL));
        // Different CPUs name their PMUs differently; a hybrid's first tree then stands for it.
        let has_pmu = |pmu: &String| before.iter().any(|old| old.origin.pmu == *pmu);
        let any_pmu = !after.iter().any(|new| has_pmu(&new.origin.pmu));
        let partner = |new: &Node| {
            before
                .iter()
                .find(|old| old.path == new.path && (any_pmu || old.origin.pmu == new.origin.pmu))
        };
        let comparable = after.iter().filter(|node| self.is_alike || node.level == 1);
        comparable
            .filter_map(|new| self.node([partner(new)?, new], [&before, &after]))
            .collect()
    }

    fn node(&self, nodes: [&Node; 2], trees: [&[Node]; 2]) -> Option<Change> {
        let [old, new] = nodes;
        let wholes = [0, 1].map(|at| nodes[at].whole(trees[at]));
        let by_amount = wholes[0]
            .zip(wholes[1])
            .filter(|_| self.is_alike && old.unit == new.unit);
        let sample = |at: usize| {
            let (node, scale) = (
                nodes[at],
                by_amount.and(wholes[at]).map_or(1.0, |whole| whole / 100.0),
            );
            let repeats = if by_amount.is_some() {
                &node.repeats[..]
            } else {
                &[]
            };
            Some(MeanEstimate::recorded(
                node.value? * scale,
                repeats,
                node.error.map(|error| error * scale),
                self.sides[at].runs(),
            ))
        };
        let change = change(
            &new.name,
            &new.origin.pmu,
            &new.unit,
            [sample(0), sample(1)],
        )?;
        let least = LEAST_CHANGE * by_amount.map_or(100.0, |(a, b)| a.max(b));
        Some(Change {
            path: new.path.clone(),
            before: old.value,
            after: new.value,
            amount_before: by_amount.and(change.before),
            amount_after: by_amount.and(change.after),
            error: by_amount.and(change.error),
            significant: change.significant && (change.after? - change.before?).abs() > least,
            ..change
        })
    }
}
