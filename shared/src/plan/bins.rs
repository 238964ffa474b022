//! Packs sets of events into few groups.
//!
//! This is bin packing in which items overlap: a *set* holds the events of one formula, and sets
//! that share an event also share its counter if they are in one *bin*. The method is greedy:
//!
//! 1. A set that lies within another is dropped, and so is one that no bin could hold.
//! 2. Each set goes into the bin to which it adds the fewest events, or else starts a new one.
//! 3. The events that are in no bin yet fill the gaps, those with the fewest counters first.
//! 4. A bin is dissolved if the others can take all that it holds.
//!
//! ```text
//! four counters   {a b c}   starts bin 1            1: a b c
//!                 {a b}     lies within {a b c}
//!                 {d e f}   has no room in bin 1    2: d e f
//!                 {c g}     adds only g to bin 1    1: a b c g
//!                 h         fills the gap           2: d e f h
//! ```
//!
//! The outcome depends on the order of the sets, so two orders are tried.

use super::{fit::CounterConstraints, metric_set::EventId};
use std::{cmp::Reverse, collections::BTreeSet};

/// Only so many of the latest bins are tried, which keeps the time linear. All of a vendor's
/// metrics need fewer.
const OPEN_BINS: usize = 128;

/// The events of one group, the leader first.
pub(super) type Bin = Vec<EventId>;

/// Returns the events of `first`, and then those that `second` adds to it.
pub(super) fn union(first: &[EventId], second: &[EventId]) -> Bin {
    let mut all = first.to_vec();
    for id in second {
        if !all.contains(id) {
            all.push(*id);
        }
    }
    all
}

/// Tells whether a bin has every event of a set.
pub(super) fn holds(bin: &[EventId], set: &[EventId]) -> bool {
    set.iter().all(|id| bin.contains(id))
}

/// Tells whether an event is in any of the bins.
pub(super) fn any_has(bins: &[Bin], id: EventId) -> bool {
    bins.iter().any(|bin| bin.contains(&id))
}

fn without(bin: &[EventId], left_out: &[EventId]) -> Bin {
    bin.iter()
        .copied()
        .filter(|id| !left_out.contains(id))
        .collect()
}

/// Returns the first bins beside `always_on`: one for each slots group, and then the user's
/// groups, which share a bin where they fit.
pub(super) fn seeds(
    constraints: &CounterConstraints,
    always_on: &[EventId],
    slots_groups: &[Bin],
    user_groups: &[Bin],
) -> Vec<Bin> {
    let bins = slots_groups
        .iter()
        .map(|group| without(group, always_on))
        .filter(|bin| !bin.is_empty());

    let mut packing = Packing::new(constraints, always_on, bins.collect());
    for group in user_groups {
        packing.place(&without(group, always_on));
    }
    packing.bins
}

/// Returns bins that each fit beside `always_on`. They hold the `seeds`, each of `sets` that one
/// bin can hold, and all of `singles`.
pub(super) fn fill(
    constraints: &CounterConstraints,
    always_on: &[EventId],
    seeds: Vec<Bin>,
    sets: &[Bin],
    singles: &[EventId],
) -> Vec<Bin> {
    let start = Packing::new(constraints, always_on, seeds);

    let possible: Vec<_> = sets
        .iter()
        .filter(|set| constraints.fits(always_on.iter().chain(*set)))
        .collect();
    let in_tree_order = maximal_sets(&possible);
    let mut hardest_first = in_tree_order.clone();
    hardest_first
        .sort_by_cached_key(|set| Reverse(set.iter().map(|&id| start.cost(id)).sum::<u32>()));

    let mut singles = singles.to_vec();
    singles.sort_by_key(|&id| constraints.choices(id));

    // The tree's order keeps a branch together, so it wins a tie.
    let by_tree = start.clone().filled(&in_tree_order, &singles);
    let by_cost = start.filled(&hardest_first, &singles);
    if by_cost.len() < by_tree.len() {
        by_cost
    } else {
        by_tree
    }
}

/// Returns the sets that lie within no other. Of equal sets, the first stays.
fn maximal_sets<'a>(sets: &[&'a Bin]) -> Vec<&'a Bin> {
    let mut maximal = Vec::new();
    for (index, &set) in sets.iter().enumerate() {
        let is_within_another = sets.iter().enumerate().any(|(other_index, other)| {
            let goes_first =
                other.len() > set.len() || (other.len() == set.len() && other_index < index);
            goes_first && holds(other, set)
        });
        if !is_within_another {
            maximal.push(set);
        }
    }
    maximal
}

/// Bins that are being filled.
#[derive(Clone)]
struct Packing<'a> {
    constraints: &'a CounterConstraints<'a>,
    /// The events that every bin must fit beside.
    always_on: &'a [EventId],
    bins: Vec<Bin>,
    /// How many of the first bins were given, and are never dissolved.
    seed_count: usize,
}

impl<'a> Packing<'a> {
    fn new(
        constraints: &'a CounterConstraints<'a>,
        always_on: &'a [EventId],
        seeds: Vec<Bin>,
    ) -> Self {
        Self {
            constraints,
            always_on,
            seed_count: seeds.len(),
            bins: seeds,
        }
    }

    /// Returns how much of a bin an event takes, in arbitrary units. The fewer counters can take
    /// it, the more it costs.
    fn cost(&self, id: EventId) -> u32 {
        let takes_general_counter = self.constraints.spare([&id]) != self.constraints.spare([]);
        if takes_general_counter {
            120 / self.constraints.choices(id).max(1)
        } else {
            0
        }
    }

    fn filled(mut self, sets: &[&Bin], singles: &[EventId]) -> Vec<Bin> {
        let mut placed_sets = Vec::new();
        for &set in sets {
            let mut set = set.clone();
            if !self.join(&set) {
                // What is tied to a seed stays there, and the rest stays together.
                set.retain(|&id| !self.constraints.is_tied(id));
                self.place(&set);
            }
            placed_sets.push(set);
        }

        let placed_events = BTreeSet::from_iter(self.bins.concat());
        for &id in singles {
            if !placed_events.contains(&id) {
                self.place(&[id]);
            }
        }

        self.dissolve(&placed_sets, singles);
        self.bins
    }

    fn first_open(&self) -> usize {
        self.bins.len().saturating_sub(OPEN_BINS)
    }

    /// Puts a set into a bin that has room, or else into a new one.
    fn place(&mut self, set: &[EventId]) {
        if !set.is_empty() && !self.join(set) {
            self.bins.push(set.to_vec());
        }
    }

    /// Puts a set into the bin to which it adds the least, and tells whether any had room.
    fn join(&mut self, set: &[EventId]) -> bool {
        let mut best = None;
        let mut fewest_added = usize::MAX;
        for (index, bin) in self.bins.iter().enumerate().skip(self.first_open()) {
            let added = set.iter().filter(|id| !bin.contains(id));
            let added_count = added.clone().count();
            if added_count == 0 {
                return true;
            }
            if added_count < fewest_added
                && !added.clone().any(|&id| self.constraints.is_tied(id))
                && self
                    .constraints
                    .fits(self.always_on.iter().chain(bin).chain(added))
            {
                best = Some(index);
                fewest_added = added_count;
            }
        }

        let Some(index) = best else {
            return false;
        };
        self.bins[index] = union(&self.bins[index], set);
        true
    }

    /// Removes each bin whose contents the others can take.
    fn dissolve(&mut self, sets: &[Bin], singles: &[EventId]) {
        let first = self.seed_count.max(self.first_open());
        for index in (first..self.bins.len()).rev() {
            let mut others = self.clone();
            let bin = others.bins.remove(index);
            if others.take_over(&bin, sets, singles) {
                *self = others;
            }
        }
    }

    /// Moves the sets and singles of a removed bin into the other bins, and tells whether all
    /// found room.
    fn take_over(&mut self, bin: &[EventId], sets: &[Bin], singles: &[EventId]) -> bool {
        for set in sets {
            if holds(bin, set) && !self.join(set) {
                return false;
            }
        }
        for &id in bin {
            if singles.contains(&id) && !self.join(&[id]) {
                return false;
            }
        }
        true
    }
}
