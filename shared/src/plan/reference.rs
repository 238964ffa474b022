//! The group that stays on beside every turn, so that the turns can be compared.

use super::{
    bins::{Bin, union},
    fit::CounterConstraints,
    metric_set::{EventId, Term},
    pack::Packer,
};

/// The fullest reference that leaves room for each of the `whole` groups; empty if none does.
pub(super) fn choose(packer: &mut Packer, led: &[Bin], whole: &[Bin]) -> Bin {
    let own = packer.own();
    let modes = |id: EventId| packer.metric_set.events[id].attr.exclude;
    let popularity = |id: &EventId| {
        own.iter()
            .filter(|&&other| modes(other) == modes(*id))
            .count()
    };
    // Any of a few events tells the usual modes, and to try them all would take quadratic time.
    let Some(like) = own.iter().copied().take(16).max_by_key(popularity) else {
        return Bin::new();
    };
    let pinned = Vec::from_iter(
        own.iter()
            .copied()
            .filter(|&id| packer.metric_set.events[id].pinned),
    );
    let slots = match led {
        [] => packer
            .board
            .has_slots()
            .then(|| packer.add("slots", like))
            .flatten()
            .into_iter()
            .collect(),
        [group, ..] => group.clone(),
    };
    let pinned = Vec::from_iter(
        pinned
            .into_iter()
            .filter(|&id| !packer.board.needs_slots(id)),
    );
    let with_slots = cheapest(packer, slots, like);
    let with_slots = with_signs(packer, with_slots, &own, led.is_empty());
    let has_room = |packer: &Packer, reference: &Bin| {
        let beside = |group: &[EventId]| packer.board.fits(&union(reference, group));
        led.iter().chain(whole).all(|group| beside(group)) && own.iter().all(|&id| beside(&[id]))
    };
    let fullest = union(&with_slots, &pinned);
    if has_room(packer, &fullest) {
        return fullest;
    }
    // `slots` cannot be in the reference without the events that it leads.
    let plain = cheapest(packer, Bin::new(), like);
    let shorter = |reference: &Bin, least: usize| {
        Vec::from_iter(
            (least.max(1)..=reference.len())
                .rev()
                .map(|length| reference[..length].to_vec()),
        )
    };
    let shrunk = [
        shorter(&with_slots, led.first().map_or(0, Vec::len)),
        shorter(&plain, 1),
    ]
    .concat();
    let with_pinned = shrunk.iter().map(|reference| union(reference, &pinned));
    with_pinned
        .chain(shrunk.clone())
        .find(|reference| has_room(packer, reference))
        .unwrap_or_default()
}

/// `start`, or else the cheapest clock; then instructions, and the clocks that cost no general counter.
fn cheapest(packer: &mut Packer, start: Bin, like: EventId) -> Bin {
    let mut reference = start;
    if reference.is_empty() {
        let clock = ["cycles", "ref-cycles"]
            .into_iter()
            .find(|clock| packer.is_free(clock, &[]));
        reference.extend(packer.add(clock.unwrap_or("cycles"), like));
    }
    if reference.is_empty() {
        return reference;
    }
    for name in ["instructions", "cycles", "ref-cycles"] {
        if reference.len() == 1 || packer.is_free(name, &reference) {
            reference = union(&reference, packer.add(name, like).as_slice());
        }
    }
    reference
}

/// Adds the cycles that a tree is made of. Where no topdown events tell phases apart, also adds the main event of
/// each level 1 node, as far as that leaves most of the general counters to the turns.
fn with_signs(packer: &Packer, mut reference: Bin, own: &[EventId], lacks_topdown: bool) -> Bin {
    let cycles = packer
        .metric_set
        .wholes
        .iter()
        .filter_map(|whole| whole.cycles)
        .find(|id| own.contains(id));
    reference = union(
        &reference,
        cycles.filter(|_| !reference.is_empty()).as_slice(),
    );
    let spare = packer
        .board
        .spare(&reference)
        .filter(|_| lacks_topdown && cycles.is_some())
        .unwrap_or(0);
    let top = packer
        .metric_set
        .rows
        .iter()
        .filter(|row| row.path.len() == 1 && row.events.iter().any(|id| own.contains(id)));
    for formula in top
        .filter_map(|row| row.formula.as_ref().ok())
        .take(spare.saturating_sub(1) as usize / 3)
    {
        let mut terms = Vec::new();
        formula.for_each_name(&mut |term| terms.push(*term));
        let new = terms.into_iter().find_map(|term| match term {
            Term::Event(id) if own.contains(&id) && !reference.contains(&id) => Some(id),
            _ => None,
        });
        reference.extend(new);
    }
    reference
}

/// Moves into the reference each event that most turns count and all have room for, such as cycles.
pub(super) fn absorb(board: &CounterConstraints, reference: &mut Bin, turns: &mut [Bin]) {
    if reference.is_empty() || turns.len() < 2 {
        return;
    }
    for id in turns.iter().fold(Bin::new(), |all, turn| union(&all, turn)) {
        let is_common = turns.iter().filter(|turn| turn.contains(&id)).count() * 2 > turns.len();
        let fits = |turn: &Bin| {
            board.fits(
                reference
                    .iter()
                    .chain([&id])
                    .chain(turn.iter().filter(|own| **own != id)),
            )
        };
        let leads = || {
            turns
                .iter()
                .flatten()
                .any(|&member| board.needs_slots(member))
        };
        if is_common && turns.iter().all(fits) && !leads() {
            reference.push(id);
            turns
                .iter_mut()
                .for_each(|turn| turn.retain(|own| *own != id));
        }
    }
}
