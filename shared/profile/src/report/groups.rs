//! Groups sampled addresses by a key, such as their function or their line, and ranks the groups.

use crate::collect::{AddressId, SampleWeight};
use rustc_hash::FxHashMap;
use std::{cmp::Reverse, hash::Hash};

/// Groups of addresses, by what those of each have in common.
pub type Groups<Key> = FxHashMap<Key, AddressGroup>;

/// Sampled addresses that have something in common.
#[derive(Debug, Default)]
pub struct AddressGroup {
    pub total: SampleWeight,
    members: Vec<(AddressId, SampleWeight)>,
}

impl AddressGroup {
    pub fn addresses(&self) -> impl Iterator<Item = AddressId> {
        self.members.iter().map(|&(address, _)| address)
    }

    /// Divides the group by a further key. Addresses without a key are left out.
    pub fn split_by<Key: Hash + Eq>(&self, key: impl Fn(AddressId) -> Option<Key>) -> Groups<Key> {
        group_by(self.members.iter().copied(), key)
    }
}

/// Groups addresses by a key. Addresses without a key are left out.
pub fn group_by<Key: Hash + Eq>(
    addresses: impl IntoIterator<Item = (AddressId, SampleWeight)>,
    key: impl Fn(AddressId) -> Option<Key>,
) -> Groups<Key> {
    let mut groups = Groups::default();
    for (address, weight) in addresses {
        if let Some(key) = key(address) {
            let group = groups.entry(key).or_default();
            group.total.add(weight);
            group.members.push((address, weight));
        }
    }
    groups
}

/// The groups, the hottest first. Ties are in the order of their keys.
pub fn ranked<Key: Ord>(groups: Groups<Key>) -> Vec<(Key, AddressGroup)> {
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_unstable_by(|(key_a, a), (key_b, b)| {
        (Reverse(a.total), key_a).cmp(&(Reverse(b.total), key_b))
    });
    groups
}

/// The keys and their weights, the heaviest first. Ties are in the order of their keys.
pub fn by_weight<Key: Ord>(weights: FxHashMap<Key, SampleWeight>) -> Vec<(Key, SampleWeight)> {
    let mut weights: Vec<_> = weights.into_iter().collect();
    weights.sort_unstable_by(|(key_a, a), (key_b, b)| (b, key_a).cmp(&(a, key_b)));
    weights
}

/// Groups, and the weight that their shares are measured against.
pub struct Shares<Key> {
    pub groups: Groups<Key>,
    pub whole: SampleWeight,
}

impl<Key: Hash + Eq> Shares<Key> {
    /// The share of a key in percent, which is 0 for a key without samples.
    pub fn percent(&self, key: &Key) -> f64 {
        let group = self.groups.get(key);
        group.map_or(0.0, |group| group.total.percent_of(self.whole))
    }
}
