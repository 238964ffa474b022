//! Chooses the reference group, which stays on beside every turn.
//!
//! The estimator learns from it how much work each slice did, and which phase the program was in.
//! More events tell phases apart better, but each general counter that they take is lost to every
//! turn. So the group is built in order of worth:
//!
//! 1. A measure of work: `slots` with its topdown events, or else the cheapest clock.
//! 2. Instructions, and the clocks that have a fixed counter free.
//! 3. The cycles that the tree is made of.
//! 4. Without topdown events, the main events of level 1: one if 4 to 6 general counters are
//!    spare, and two if 7 to 9 are. With topdown events of level 1 alone, that of `Memory_Bound`.
//!    A deep tree has that one also where only 3 are spare.
//! 5. The events that the user pinned.
//!
//! If that leaves no room for some event or for a group of the user's, it is cut from the end. The
//! pinned events are given up last.

use super::{
    bins::{Bin, union},
    fit::CounterConstraints,
    metric_set::{EventId, Term},
    packer::Packer,
};
use crate::formula::Expr;

/// Any of a few events tells the usual modes, and to try them all would take quadratic time.
const MODE_CANDIDATES: usize = 16;
/// Code that waits for memory and code that waits for the core look alike at level 1.
const MEMORY_BOUND: [&str; 2] = ["Backend_Bound", "Memory_Bound"];
/// With this many events each is seen so seldom that to tell phases apart is worth a third of the
/// turns' counters.
const DEEP_TREE_EVENTS: usize = 40;

/// Returns the fullest reference group that leaves room for each given group and each event. It
/// is empty if none does.
pub(super) fn choose(packer: &mut Packer, slots_groups: &[Bin], user_groups: &[Bin]) -> Bin {
    let own = packer.own_events();
    let Some(like) = event_in_usual_modes(packer, &own) else {
        return Bin::new();
    };
    let mut pinned = own.clone();
    pinned.retain(|&id| packer.metric_set.events[id].pinned && !packer.constraints.needs_slots(id));

    let mut start = slots_groups.first().cloned().unwrap_or_default();
    if start.is_empty() && packer.has_free_slots() {
        start.extend(packer.add("slots", like));
    }
    let mut preferred = with_clocks(packer, start, like);
    if let Some(cycles) = cycles_of_tree(packer, &own) {
        if !preferred.is_empty() {
            preferred = union(&preferred, &[cycles]);
        }
        add_phase_events(packer, &mut preferred, &own, slots_groups);
    }

    let groups = [slots_groups, user_groups].concat();
    let fullest = union(&preferred, &pinned);
    if leaves_room(&packer.constraints, &fullest, &groups, &own) {
        return fullest;
    }

    // `slots` cannot be in the reference without the events that it leads.
    let mut shorter = prefixes(&preferred, slots_groups.first().map_or(1, Vec::len));
    shorter.extend(prefixes(&with_clocks(packer, Bin::new(), like), 1));
    // Instructions measure work too, and may have the last fixed counter that others leave.
    shorter.extend(packer.add("instructions", like).map(|id| vec![id]));
    let with_pinned: Vec<_> = shorter
        .iter()
        .map(|reference| union(reference, &pinned))
        .collect();
    with_pinned
        .into_iter()
        .chain(shorter)
        .find(|reference| leaves_room(&packer.constraints, reference, &groups, &own))
        .unwrap_or_default()
}

/// Returns an event that counts in the modes that most events count in.
fn event_in_usual_modes(packer: &Packer, own: &[EventId]) -> Option<EventId> {
    own.iter().copied().take(MODE_CANDIDATES).max_by_key(|&id| {
        own.iter()
            .filter(|&&other| packer.exclude(other) == packer.exclude(id))
            .count()
    })
}

/// Tells whether each of the groups, and each of the events, fits beside a reference group.
fn leaves_room(
    constraints: &CounterConstraints,
    reference: &[EventId],
    groups: &[Bin],
    events: &[EventId],
) -> bool {
    groups
        .iter()
        .all(|group| constraints.fits(&union(reference, group)))
        && events
            .iter()
            .all(|&id| constraints.fits(&union(reference, &[id])))
}

/// Returns the beginnings of a group that have at least `shortest` events, the longest first.
fn prefixes(group: &[EventId], shortest: usize) -> Vec<Bin> {
    (shortest..=group.len())
        .rev()
        .map(|length| group[..length].to_vec())
        .collect()
}

/// Returns `reference`, or the cheapest clock if that is empty, with instructions and the clocks
/// that cost no general counter.
fn with_clocks(packer: &mut Packer, mut reference: Bin, like: EventId) -> Bin {
    if reference.is_empty() {
        // A clock with a free fixed counter goes first, and else cycles take a general one.
        let mut clocks = Vec::from(["cycles", "ref-cycles"]);
        clocks.retain(|clock| packer.has_fixed_counter_for(clock, &[]));
        clocks.push("cycles");
        let Some(clock) = clocks.into_iter().find_map(|clock| packer.add(clock, like)) else {
            return reference;
        };
        reference.push(clock);
    }

    for name in ["instructions", "cycles", "ref-cycles"] {
        // One event gives no rate, so a second is worth a general counter.
        let is_worth_it = reference.len() == 1 || packer.has_fixed_counter_for(name, &reference);
        if is_worth_it && let Some(id) = packer.add(name, like) {
            reference = union(&reference, &[id]);
        }
    }
    reference
}

/// Returns the cycles event of this PMU's tree, if a tree is wanted.
fn cycles_of_tree(packer: &Packer, own: &[EventId]) -> Option<EventId> {
    let wholes = packer.metric_set.wholes.iter();
    wholes
        .filter_map(|whole| whole.cycles)
        .find(|id| own.contains(id))
}

/// Adds the events that tell phases apart, as far as that leaves most of the general counters to the
/// turns.
fn add_phase_events(packer: &Packer, reference: &mut Bin, own: &[EventId], slots_groups: &[Bin]) {
    let spare = packer.constraints.spare(&*reference).unwrap_or(0) as usize;
    let affordable = spare.saturating_sub(1) / 3;
    let is_memory_bound = |path: &[String]| path == MEMORY_BOUND;

    if !slots_groups.is_empty() {
        add_main_events(packer, reference, own, affordable, is_memory_bound);
    } else if affordable > 0 {
        add_main_events(packer, reference, own, affordable, |path| path.len() == 1);
    } else if spare == 3 && own.len() >= DEEP_TREE_EVENTS {
        add_main_events(packer, reference, own, 1, is_memory_bound);
    }
}

/// Adds the main event of the first `most` chosen nodes.
fn add_main_events(
    packer: &Packer,
    reference: &mut Bin,
    own: &[EventId],
    most: usize,
    is_chosen: impl Fn(&[String]) -> bool,
) {
    let formulas = packer
        .metric_set
        .rows
        .iter()
        .filter(|metric| is_chosen(&metric.path) && metric.events.iter().any(|id| own.contains(id)))
        .filter_map(|metric| metric.formula.as_ref().ok());
    for formula in formulas.take(most) {
        let mut events = events_as_written(formula).into_iter();
        if let Some(main) = events.find(|id| own.contains(id) && !reference.contains(id)) {
            reference.push(main);
        }
    }
}

fn events_as_written(formula: &Expr<Term>) -> Vec<EventId> {
    let mut events = Vec::new();
    formula.for_each_name(&mut |term| {
        if let Term::Event(id) = term {
            events.push(*id);
        }
    });
    events
}

/// Moves into the reference group each event that most turns count and all have room for, such as
/// cycles.
pub(super) fn hoist_common_events(
    constraints: &CounterConstraints,
    reference: &mut Bin,
    turns: &mut [Bin],
) {
    if reference.is_empty() || turns.len() < 2 {
        return;
    }

    for id in union(&[], &turns.concat()) {
        let is_common = turns.iter().filter(|turn| turn.contains(&id)).count() * 2 > turns.len();
        if is_common && can_hoist(constraints, reference, turns, id) {
            reference.push(id);
            for turn in turns.iter_mut() {
                turn.retain(|&member| member != id);
            }
        }
    }
}

fn can_hoist(
    constraints: &CounterConstraints,
    reference: &[EventId],
    turns: &[Bin],
    id: EventId,
) -> bool {
    // A turn with topdown events must not lose its leader.
    if turns
        .iter()
        .flatten()
        .any(|&member| constraints.needs_slots(member))
    {
        return false;
    }
    turns.iter().all(|turn| {
        let others = turn.iter().filter(|&&member| member != id);
        constraints.fits(reference.iter().chain([&id]).chain(others))
    })
}
