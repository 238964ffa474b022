//! The names and nests of a run's regions, with their calls and times.

use super::faults::Fault;
use crate::record::{Note, Region, RegionParent, RegionThread};
use rustc_hash::FxHashMap;
use std::{cmp::Reverse, hash::Hash, iter};

/// The most regions, and the most nests.
pub(super) const MOST_NAMES: usize = 4096;
pub(super) const MOST_NESTS: usize = 16_384;
/// The most pairs of a region and a thread that have sums of their own.
const MOST_THREAD_SUMS: usize = 65_536;
/// The most threads that a record lists.
const MOST_LISTED: usize = 256;

/// The place of a name among those of a run.
pub(super) type NameId = usize;

/// A list of regions, each within the one before.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NestId(pub u32);

impl NestId {
    /// The empty list, of a thread that is in no region.
    pub const OUTSIDE: Self = Self(0);

    fn index(self) -> Option<usize> {
        (self.0 as usize).checked_sub(1)
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Sum {
    calls: u64,
    ns: u64,
}

impl Sum {
    fn add(&mut self, calls: u64, ns: u64) {
        self.calls += calls;
        self.ns = self.ns.saturating_add(ns);
    }

    fn seconds(self) -> f64 {
        self.ns as f64 / 1e9
    }
}

#[derive(Default)]
struct Named {
    name: String,
    sum: Sum,
    own: Sum,
    unfinished: u64,
    by_thread: FxHashMap<u32, Sum>,
}

struct Nest {
    outer: NestId,
    /// Its innermost region, whose calls `sum` has.
    name: NameId,
    sum: Sum,
}

/// The regions of one run.
#[derive(Default)]
pub struct RegionTotals {
    regions: Vec<Named>,
    ids: FxHashMap<String, NameId>,
    nests: Vec<Nest>,
    /// The nest that a thread comes to from another by entering a region.
    steps: FxHashMap<(NestId, NameId), NestId>,
    thread_sums: usize,
    /// The notes on the marks that could not be used.
    pub notes: Vec<Note>,
}

impl RegionTotals {
    /// The region of this name, and the nest that entering it leads to from `outer`.
    pub(super) fn enter(&mut self, outer: NestId, name: &[u8]) -> Result<(NameId, NestId), Fault> {
        let name = self.id_of(&String::from_utf8_lossy(name))?;
        if let Some(&nest) = self.steps.get(&(outer, name)) {
            return Ok((name, nest));
        }
        if self.regions_of(outer).any(|other| other == name) {
            return Ok((name, outer));
        }
        if self.nests.len() == MOST_NESTS {
            return Err(Fault::TooManyNames);
        }

        let sum = Sum::default();
        self.nests.push(Nest { outer, name, sum });
        let nest = NestId(self.nests.len() as u32);
        self.steps.insert((outer, name), nest);
        Ok((name, nest))
    }

    fn id_of(&mut self, name: &str) -> Result<NameId, Fault> {
        if let Some(&id) = self.ids.get(name) {
            return Ok(id);
        }
        if self.regions.len() == MOST_NAMES {
            return Err(Fault::TooManyNames);
        }
        self.ids.insert(name.into(), self.regions.len());
        self.regions.push(Named {
            name: name.into(),
            ..Named::default()
        });
        Ok(self.regions.len() - 1)
    }

    pub(super) fn name(&self, id: NameId) -> &str {
        &self.regions[id].name
    }

    /// Adds a call of a nest's innermost region. Of its length, `own_ns` was in no other region.
    pub(super) fn add_call(&mut self, nest: NestId, tid: u32, length_ns: u64, own_ns: u64) {
        if let Some(nest) = nest.index().map(|index| &mut self.nests[index]) {
            nest.sum.add(1, length_ns);
            let name = nest.name;
            self.add(name, tid, length_ns, own_ns);
        }
    }

    /// Adds a call whose length is a part of another call of the same region.
    pub(super) fn add_call_within_itself(&mut self, name: NameId, tid: u32, own_ns: u64) {
        self.add(name, tid, 0, own_ns);
    }

    pub(super) fn add_unfinished(&mut self, name: NameId) {
        self.regions[name].unfinished += 1;
    }

    fn add(&mut self, name: NameId, tid: u32, length_ns: u64, own_ns: u64) {
        let region = &mut self.regions[name];
        region.sum.add(1, length_ns);
        region.own.add(1, own_ns);

        if let Some(sum) = region.by_thread.get_mut(&tid) {
            sum.add(1, length_ns);
        } else if self.thread_sums < MOST_THREAD_SUMS {
            self.thread_sums += 1;
            region.by_thread.entry(tid).or_default().add(1, length_ns);
        }
    }

    fn nest(&self, id: NestId) -> Option<&Nest> {
        self.nests.get(id.index()?)
    }

    /// The regions of a nest, the innermost first.
    fn regions_of(&self, nest: NestId) -> impl Iterator<Item = NameId> {
        iter::successors(self.nest(nest), |nest| self.nest(nest.outer)).map(|nest| nest.name)
    }

    /// The names of a nest's regions, the innermost first. What happened in it counts for each.
    pub fn names_of(&self, nest: NestId) -> impl Iterator<Item = &str> {
        self.regions_of(nest).map(|id| self.name(id))
    }

    /// The time in the outermost regions, summed over threads.
    pub(super) fn seconds(&self) -> f64 {
        let outermost = self.nests.iter().filter(|it| it.outer == NestId::OUTSIDE);
        outermost.map(|nest| nest.sum.seconds()).sum()
    }

    /// A record with the calls and times of each region, the longest first.
    pub fn records(&self) -> Vec<Region> {
        let mut by_parent = vec![FxHashMap::<NameId, Sum>::default(); self.regions.len()];
        for nest in self.nests.iter().filter(|nest| nest.sum.calls > 0) {
            if let Some(outer) = self.nest(nest.outer) {
                let sum = by_parent[nest.name].entry(outer.name).or_default();
                sum.add(nest.sum.calls, nest.sum.ns);
            }
        }

        let mut records = Vec::new();
        for (region, parents) in self.regions.iter().zip(&by_parent) {
            if region.sum.calls > 0 {
                records.push(self.record(region, parents));
            }
        }
        records.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        records
    }

    fn record(&self, region: &Named, parents: &FxHashMap<NameId, Sum>) -> Region {
        let within = longest_first(parents).map(|(name, sum)| RegionParent {
            name: self.name(name).into(),
            calls: sum.calls,
            seconds: sum.seconds(),
        });
        let threads = longest_first(&region.by_thread).map(|(tid, sum)| RegionThread {
            tid,
            calls: sum.calls,
            seconds: sum.seconds(),
        });
        Region {
            name: region.name.clone(),
            calls: region.sum.calls,
            seconds: region.sum.seconds(),
            own_seconds: region.own.seconds(),
            unfinished: region.unfinished,
            within: within.collect(),
            threads: threads.take(MOST_LISTED).collect(),
            ..Region::default()
        }
    }
}

fn longest_first<Key: Copy + Ord + Hash>(
    sums: &FxHashMap<Key, Sum>,
) -> impl Iterator<Item = (Key, Sum)> {
    let mut sums = Vec::from_iter(sums.iter().map(|(&key, &sum)| (key, sum)));
    sums.sort_unstable_by_key(|&(key, sum)| (Reverse(sum.ns), key));
    sums.into_iter()
}
