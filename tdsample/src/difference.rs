//! Tells when our run is plainly unlike the one whose records we read. The tree is then of one
//! piece of work, and the profile of another.

use shared::record::{Note, NoteCode, Run, RunTarget, TargetKind};

/// CPU times are unlike if one is this many times the other.
const UNLIKE_RATIO: f64 = 3.0;
/// Smaller differences in CPU time come from start-up and from sampling itself.
const UNLIKE_SECONDS: f64 = 0.03;

/// One way in which two runs differ.
struct Difference {
    what: String,
    fix: &'static str,
}

/// The note on how `ours` differs from the `first` run, if it plainly does.
pub fn note(first: &Run, ours: &Run) -> Option<Note> {
    if !is_live(first) || !is_live(ours) {
        return None;
    }

    let differences: Vec<_> = [of_subject, of_input, of_window, of_work]
        .iter()
        .filter_map(|difference| difference(first, ours))
        .collect();
    let fix = differences.first()?.fix;

    let facts: Vec<_> = differences.into_iter().map(|it| it.what).collect();
    let message = format!(
        "This run differs from the one that was read, so its profile may be of other work: {}.",
        facts.join("; ")
    );
    Some(Note::new(NoteCode::RunsDiffer, message).with_fix(fix))
}

/// Whether a run observed something itself. An import does not say how it was made.
fn is_live(run: &Run) -> bool {
    match run.typed_target() {
        Some(RunTarget::Imported(_)) => false,
        Some(_) => true,
        None => !run.command.is_empty(),
    }
}

fn of_subject(first: &Run, ours: &Run) -> Option<Difference> {
    let what = if first.target != ours.target {
        format!("it observed {}, not {}", subject(ours), subject(first))
    } else if ours.target.is_none() && first.masked().command != ours.masked().command {
        "it ran another command".into()
    } else {
        return None;
    };
    Some(Difference {
        what,
        fix: "Give both tools the same command or target.",
    })
}

fn subject(run: &Run) -> &str {
    run.target.as_deref().unwrap_or("a command")
}

fn of_input(first: &Run, ours: &Run) -> Option<Difference> {
    let (theirs, own) = (&first.settings, &ours.settings);
    let what = if theirs.had_input && !own.had_input && !ours.command.is_empty() {
        "the first had input on stdin, and this one had none"
    } else if theirs.stdin.is_some() && own.stdin.is_some() && theirs.stdin != own.stdin {
        "its input on stdin was another file"
    } else {
        return None;
    };
    Some(Difference {
        what: what.into(),
        fix: "Give both tools the same --stdin FILE.",
    })
}

fn of_window(first: &Run, ours: &Run) -> Option<Difference> {
    let (theirs, own) = (&first.settings, &ours.settings);
    let mut options = Vec::new();
    if theirs.delay_ms != own.delay_ms {
        options.push("-D");
    }
    if theirs.region != own.region {
        options.push("--region");
    }
    if theirs.control.is_some() != own.control.is_some() {
        options.push("--control");
    }

    // A live target is seen in another window whatever the options say, and that is expected.
    let was_ended = ours.target.is_none() && (first.timed_out || ours.timed_out);
    if was_ended && theirs.timeout_ms != own.timeout_ms {
        options.push("--timeout");
    }

    if options.is_empty() {
        return None;
    }
    Some(Difference {
        what: format!(
            "it observed another window of time ({})",
            options.join(", ")
        ),
        fix: "Give both tools the same -D, --region, --control and --timeout.",
    })
}

fn of_work(first: &Run, ours: &Run) -> Option<Difference> {
    let (theirs, own) = (command_cpu_s(first)?, command_cpu_s(ours)?);
    let (less, more) = (theirs.min(own), theirs.max(own));
    if more < less * UNLIKE_RATIO || more - less < UNLIKE_SECONDS {
        return None;
    }

    let share = if own < theirs {
        "a fraction of"
    } else {
        "several times"
    };
    Some(Difference {
        what: format!("it did {share} the work, {own:.3} s of CPU time against {theirs:.3} s"),
        fix: "Give it the same input (--stdin) and state as the first, or take the tree and the \
            profile from one run of tddrill.",
    })
}

/// The CPU time of one run of the command, if that was the target.
fn command_cpu_s(run: &Run) -> Option<f64> {
    if run.target_kind != Some(TargetKind::Command) {
        return None;
    }
    let repeat = run.repeats.last()?;
    Some(repeat.user_s? + repeat.system_s?)
}
