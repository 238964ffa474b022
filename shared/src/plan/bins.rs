//! Sets of events into few groups: bin packing, where sets that share events also share their counters.

use super::{fit::CounterConstraints, metric_set::EventId};
use std::{cmp::Reverse, collections::BTreeSet};

/// Only so many of the latest bins are tried, which keeps the time linear. All of a vendor's metrics need fewer.
const OPEN_BINS: usize = 128;

/// The events of one group, the leader first.
pub(super) type Bin = Vec<EventId>;

/// `first`, and then what `second` adds to it.
pub(super) fn union(first: &[EventId], second: &[EventId]) -> Bin {
    let mut all = first.to_vec();
    for id in second {
        if !all.contains(id) {
            all.push(*id);
        }
    }
    all
}

pub(super) fn holds(bin: &[EventId], set: &[EventId]) -> bool {
    set.iter().all(|id| bin.contains(id))
}

/// The first groups beside `always`: those that `slots` leads, and the user's, which share one where they fit.
pub(super) fn seeds(
    board: &CounterConstraints,
    always: &[EventId],
    led: &[Bin],
    whole: &[Bin],
) -> Vec<Bin> {
    let rotating =
        |group: &Bin| Vec::from_iter(group.iter().copied().filter(|id| !always.contains(id)));
    let mut packing = Packing {
        board,
        always,
        bins: Vec::new(),
        fixed: 0,
    };
    packing
        .bins
        .extend(led.iter().map(rotating).filter(|bin| !bin.is_empty()));
    for group in whole.iter().map(rotating).filter(|group| !group.is_empty()) {
        if !packing.join(&group) {
            packing.bins.push(group);
        }
    }
    packing.bins
}

/// Groups that each fit beside `always`, and that hold `seeds`, each of `sets` that fits one group, and `loose`.
pub(super) fn fill(
    board: &CounterConstraints,
    always: &[EventId],
    seeds: Vec<Bin>,
    sets: &[Bin],
    loose: &[EventId],
) -> Vec<Bin> {
    let start = Packing {
        board,
        always,
        fixed: seeds.len(),
        bins: seeds,
    };
    let is_inside = |at: usize, set: &Bin, among: &[&Bin]| {
        let mut others = among.iter().enumerate();
        others.any(|(other, bigger)| (bigger.len(), at) > (set.len(), other) && holds(bigger, set))
    };
    let possible = Vec::from_iter(
        sets.iter()
            .filter(|set| board.fits(always.iter().chain(*set))),
    );
    let widest = possible
        .iter()
        .enumerate()
        .filter(|(at, set)| !is_inside(*at, set, &possible));
    let in_tree_order = Vec::from_iter(widest.map(|(_, set)| *set));
    let mut hardest_first = in_tree_order.clone();
    hardest_first
        .sort_by_cached_key(|set| Reverse(set.iter().map(|&id| start.weight(id)).sum::<u32>()));
    let mut loose = loose.to_vec();
    loose.sort_by_key(|&id| board.choices(id));
    // The tree's order keeps a branch together, so it wins a tie.
    let packings = [in_tree_order, hardest_first].map(|order| start.clone().filled(&order, &loose));
    packings
        .into_iter()
        .min_by_key(Vec::len)
        .unwrap_or_default()
}

#[derive(Clone)]
struct Packing<'a> {
    board: &'a CounterConstraints<'a>,
    always: &'a [EventId],
    bins: Vec<Bin>,
    /// So many bins at the start hold seeds, and stay.
    fixed: usize,
}

impl Packing<'_> {
    /// How much of a group an event takes, in arbitrary units.
    fn weight(&self, id: EventId) -> u32 {
        match self.board.spare([&id]) == self.board.spare([]) {
            true => 0,
            false => 120 / self.board.choices(id).max(1),
        }
    }

    fn filled(mut self, sets: &[&Bin], loose: &[EventId]) -> Vec<Bin> {
        let mut placed = Vec::new();
        for &set in sets {
            let mut set = set.clone();
            if !self.join(&set) {
                // What is tied to a seed stays there, and the rest stays together.
                set.retain(|&id| !self.board.is_tied(id));
                self.place(&set);
            }
            placed.push(set);
        }
        let held = BTreeSet::from_iter(self.bins.concat());
        loose
            .iter()
            .filter(|id| !held.contains(id))
            .for_each(|&id| self.place(&[id]));
        self.dissolve(&placed, loose);
        self.bins
    }

    fn first_open(&self) -> usize {
        self.bins.len().saturating_sub(OPEN_BINS)
    }

    fn place(&mut self, set: &[EventId]) {
        if !set.is_empty() && !self.join(set) {
            self.bins.push(set.to_vec());
        }
    }

    /// Puts a set into the bin to which it adds the least. False if none has room.
    fn join(&mut self, set: &[EventId]) -> bool {
        let mut best: Option<(usize, usize)> = None;
        for (at, bin) in self.bins.iter().enumerate().skip(self.first_open()) {
            let added = set.iter().filter(|id| !bin.contains(id));
            let count = added.clone().count();
            if count == 0 {
                return true;
            }
            if best.is_none_or(|(_, least)| count < least)
                && !added.clone().any(|&id| self.board.is_tied(id))
                && self.board.fits(self.always.iter().chain(bin).chain(added))
            {
                best = Some((at, count));
            }
        }
        best.map(|(at, _)| self.bins[at] = union(&self.bins[at], set))
            .is_some()
    }

    /// Removes each bin whose contents the others can take.
    fn dissolve(&mut self, sets: &[Bin], loose: &[EventId]) {
        for at in (self.fixed.max(self.first_open())..self.bins.len()).rev() {
            let mut rest = self.clone();
            let bin = rest.bins.remove(at);
            let mut inside = sets.iter().filter(|set| holds(&bin, set));
            if inside.all(|set| rest.join(set))
                && bin
                    .iter()
                    .all(|id| !loose.contains(id) || rest.join(&[*id]))
            {
                *self = rest;
            }
        }
    }
}
