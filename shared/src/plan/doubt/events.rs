//! The trial that finds the events which never count.

use super::{Trial, base_name, exercise::Exercise};
use crate::{
    catalog::{CounterHealth, EventCode, Occurs},
    event::Event,
    formula::{Expr, is_true},
    kernel::{Attr, Doubling, Kernel, Options, PerfTarget, Reading},
    plan::fit::CounterConstraints,
};

/// An event is silent if it stays at 0 for this much of the exercise.
const PATIENCE_NS: u64 = 4_000_000;

/// The exercise ends after so many rounds, even if the group has hardly run.
const MOST_ROUNDS: usize = 2000;

/// How long a group is given.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Patience {
    /// One round, which is enough for most events.
    Glance,
    /// Until each event has counted, or [`PATIENCE_NS`] have passed.
    UntilCounted,
    /// All of [`PATIENCE_NS`], so that the rates can be compared.
    Whole,
}

/// Tries those of the named events that are of these `kinds` and have not been tried, and records
/// the outcome in the catalog.
pub(super) fn try_named(trial: Trial, names: &[&str], kinds: &[Occurs]) {
    let pmu = &trial.pmu.name;
    if trial.catalog.faults(pmu).counters == Some(CounterHealth::AllDead) {
        return;
    }

    let mut suspects = Vec::new();
    for name in names {
        if trial.occurs(name).is_some_and(|kind| kinds.contains(&kind))
            && let Some(event) = plainest_form(trial, name)
            && (trial.catalog.faults(pmu).tried).insert(EventCode::of(&event.attr))
        {
            suspects.push(event);
        }
    }

    let mut exercise = Exercise::default();
    for patience in [Patience::Glance, Patience::UntilCounted] {
        let mut rates = rates(trial, &suspects, patience, &mut exercise).into_iter();
        suspects.retain(|_| rates.next() == Some(Some(0.0)));
    }

    let mut excuses = Excuses::default();
    for event in suspects {
        if excuses.holds_for(trial, &event, &mut exercise) {
            log::debug!("trial of {}: the exercise did not provoke it", event.name);
            continue;
        }
        log::debug!("trial of {} on {pmu}: it never counts", event.name);
        let mut faults = trial.catalog.faults(pmu);
        faults.silent.insert(EventCode::of(&event.attr));
        faults.untold.push(event.name);
    }
}

/// Resolves an event without its modifiers, since a threshold such as `:c12` may make it rare. One
/// whose modifiers change its code keeps them.
fn plainest_form(trial: Trial, name: &str) -> Option<Event> {
    let event = trial.resolve(name)?;
    if base_name(name) == name {
        return Some(event);
    }
    match trial.resolve(base_name(name)) {
        Some(base) if EventCode::of(&base.attr) == EventCode::of(&event.attr) => Some(base),
        _ => Some(event),
    }
}

/// The `unless` conditions that have been evaluated, each with its outcome.
#[derive(Default)]
struct Excuses(Vec<(String, bool)>);

impl Excuses {
    /// Tells whether related events account for an event's 0, as hits in a large cache do for the
    /// lack of misses.
    fn holds_for(&mut self, trial: Trial, event: &Event, exercise: &mut Exercise) -> bool {
        let expectation = (trial.catalog).expectation(&trial.pmu.name, base_name(&event.name));
        let Some(condition) = expectation.and_then(|it| it.unless.as_ref()) else {
            return false;
        };
        if let Some((_, holds)) = self.0.iter().find(|(known, _)| known == condition) {
            return *holds;
        }

        let holds = evaluate(trial, condition, exercise).is_some_and(is_true);
        self.0.push((condition.clone(), holds));
        holds
    }
}

/// Evaluates a formula on the rates of its events in the exercise.
fn evaluate(trial: Trial, formula: &str, exercise: &mut Exercise) -> Option<f64> {
    let formula = formula.parse::<Expr>().ok()?;
    let mut names = Vec::new();
    formula.for_each_name(&mut |name| {
        if !names.contains(&name) {
            names.push(name);
        }
    });

    let events = names.iter().map(|name| trial.resolve(name));
    let events = events.collect::<Option<Vec<_>>>()?;
    let rates = rates(trial, &events, Patience::Whole, exercise);

    Some(formula.evaluate(&|name| {
        let index = names.iter().position(|known| *known == name);
        index.and_then(|index| rates[index]).unwrap_or(f64::NAN)
    }))
}

/// Returns each event's count for a nanosecond of the exercise, or None where that is not known.
fn rates(
    trial: Trial,
    events: &[Event],
    patience: Patience,
    exercise: &mut Exercise,
) -> Vec<Option<f64>> {
    let mut constraints = CounterConstraints::new(trial.catalog, &trial.pmu.name, 0);
    constraints.learn(events);
    let doubled: Vec<_> = (0..events.len())
        .filter(|&index| constraints.is_doubled(index))
        .map(|index| events[index].attr)
        .collect();
    let kernel = Doubling::new(trial.kernel, &doubled);

    let mut rates = vec![None; events.len()];
    let mut groups = first_fit(&constraints, events.len());
    while let Some(mut group) = groups.pop() {
        let attrs: Vec<_> = group.iter().map(|&index| events[index].attr).collect();
        match count(&kernel, &attrs, patience, exercise) {
            Some(reading) if patience == Patience::Glance || is_conclusive(&reading) => {
                for (&index, &count) in group.iter().zip(&reading.counts) {
                    rates[index] = Some(count as f64 / reading.running_ns.max(1) as f64);
                }
            }
            Some(_) => {}
            // One of the events may be refused, or others may hold counters.
            None if group.len() > 1 => groups.extend([group.split_off(group.len() / 2), group]),
            None => {}
        }
    }
    rates
}

/// Puts each of so many events into the first group that has room for it.
fn first_fit(constraints: &CounterConstraints, count: usize) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for index in (0..count).filter(|&index| !constraints.needs_slots(index)) {
        let has_room = |group: &&mut Vec<usize>| constraints.fits(group.iter().chain([&index]));
        match groups.iter_mut().find(has_room) {
            Some(group) => group.push(index),
            None => groups.push(vec![index]),
        }
    }
    groups
}

/// Counts a group over the exercise. Gives None if it does not open, or finds no room.
fn count(
    kernel: &dyn Kernel,
    attrs: &[Attr],
    patience: Patience,
    exercise: &mut Exercise,
) -> Option<Reading> {
    let options = Options {
        pinned: true,
        ..Options::default()
    };
    let mut group = kernel.open(attrs, PerfTarget::THIS_THREAD, &options).ok()?;
    group.enable().ok()?;

    let mut reading = Reading::default();
    for _ in 0..MOST_ROUNDS {
        exercise.round();
        group.read(&mut reading).ok()?;

        let is_done = match patience {
            Patience::Glance => true,
            Patience::UntilCounted => is_conclusive(&reading),
            Patience::Whole => reading.running_ns >= PATIENCE_NS,
        };
        if is_done {
            break;
        }
    }
    Some(reading)
}

fn is_conclusive(reading: &Reading) -> bool {
    reading.running_ns >= PATIENCE_NS || !reading.counts.contains(&0)
}
