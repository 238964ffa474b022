//! The notes that sum a comparison up.

use super::snapshot::Snapshot;
use shared::{
    error::list_some,
    record::{Change, CodeKind, Note, NoteCode, Run, TargetKind},
};

/// The most changes that the explanation names.
const MOST_NAMED: usize = 3;
/// A change that all functions share is told from this percentage on.
const NOTABLE_DRIFT: f64 = 5.0;
/// More time off the CPU is told from this share of the baseline's time on.
const NOTABLE_WAITING: f64 = 0.2;
/// A running target's windows are alike unless one is longer by this factor.
const UNLIKE_WINDOWS: f64 = 1.1;

/// How much a change added.
pub fn gain(change: &Change) -> f64 {
    change.after.unwrap_or(0.0) - change.before.unwrap_or(0.0)
}

/// Names what changed most. `drift` is the percentage by which most functions changed.
pub fn explanation(
    changes: &[Change],
    drift: Option<f64>,
    before: &Snapshot,
    after: &Snapshot,
) -> Note {
    // A caller's change is that of its callees, so it is named only if none of those is.
    let (callers, mut named): (Vec<_>, Vec<_>) = changes
        .iter()
        .filter(|change| change.significant)
        .partition(|change| change.kind == Some(CodeKind::Caller));
    if named.is_empty() {
        named = callers;
    }

    let mut sentences = Vec::new();
    for (opening, sign) in [("Slower", 1.0), ("Faster", -1.0)] {
        let moved = named.iter().filter(|change| sign * gain(change) > 0.0);
        let list = list_some(moved.map(|change| change.summary()), MOST_NAMED);
        if !list.is_empty() {
            sentences.push(format!("{opening}: {list}."));
        }
    }
    if named.is_empty() {
        sentences.push("Nothing changed beyond its noise.".into());
    }
    if let Some(drift) = drift.filter(|drift| drift.abs() >= NOTABLE_DRIFT) {
        sentences.push(format!(
            "Most functions changed by about {drift:+.0}%, as with other work or a machine's drift."
        ));
    }

    let mut note = Note::new(NoteCode::Explanation, sentences.join(" "));
    let has_compared_waits = before.waits.is_some() && after.waits.is_some();
    if named.is_empty() && !has_compared_waits && waits_more(before, after) == Some(true) {
        let fix = "The run spent more time off the CPU. To see where, give both sides --waits.";
        note.fix = Some(fix.into());
    }
    note
}

fn waits_more(before: &Snapshot, after: &Snapshot) -> Option<bool> {
    let old = before.run.as_ref()?.repeats.first()?;
    let new = after.run.as_ref()?.repeats.first()?;
    let added_s = (new.elapsed_s - new.cpu_s()?) - (old.elapsed_s - old.cpu_s()?);
    Some(added_s > NOTABLE_WAITING * old.elapsed_s)
}

/// The note for two sides that sampled different events.
pub fn nothing_in_common(before: &Snapshot) -> Note {
    let message = "Nothing is compared: the run and the baseline have no sampled event in common.";
    Note {
        fix: before
            .events
            .first()
            .map(|it| format!("Sample with -e {}.", it.spelling())),
        ..Note::new(NoteCode::Explanation, message)
    }
}

/// Tells of sides that saw different modes or kinds of target.
pub fn different_views(before: &Snapshot, after: &Snapshot) -> Option<Note> {
    if before.run.as_ref()?.has_view_of(after.run.as_ref()?) {
        return None;
    }
    let message = "The baseline saw another mode or kind of target, \
                   so some functions may be missing from one side.";
    let fix = "Measure both with the same options and privileges.";
    Some(Note::new(NoteCode::DifferentViews, message).with_fix(fix))
}

/// Tells why one side may hold less work than the other, whatever the code does.
pub fn different_work(before: &Snapshot, after: &Snapshot) -> Option<Note> {
    let runs = [before.run.as_ref()?, after.run.as_ref()?];
    for (name, run) in ["The baseline's run", "This run"].into_iter().zip(runs) {
        if has_ended_early(run) {
            let message = format!("{name} failed or was stopped, so it may lack work.");
            return Some(Note::new(NoteCode::RunsDiffer, message));
        }
    }

    let [old, new] = [runs[0].elapsed_s?, runs[1].elapsed_s?];
    if !runs.into_iter().any(is_window) || old.max(new) < UNLIKE_WINDOWS * old.min(new) {
        return None;
    }
    let message = format!(
        "The baseline was observed for {old:.2} s and this run for {new:.2} s, \
         and the amounts grow with that time."
    );
    let fix = "Give both the same --timeout, under the same load.";
    Some(Note::new(NoteCode::RunsDiffer, message).with_fix(fix))
}

/// Whether a run saw a stretch of something that was running anyway.
fn is_window(run: &Run) -> bool {
    run.target_kind
        .is_some_and(|kind| kind != TargetKind::Command)
}

fn has_ended_early(run: &Run) -> bool {
    let has_failed = run.exit_code.is_some_and(|code| code != 0);
    !is_window(run) && (has_failed || run.interrupted || run.timed_out)
}
