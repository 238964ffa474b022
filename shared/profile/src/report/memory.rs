//! Sums up sampled loads and stores: their latencies and levels, and the contended cache lines.

use super::Report;
use crate::collect::{Accesses, AddressId, Cost, Line};
use shared::record::{Cacheline, Level, LineAccess, Memory};
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

/// At most this many cache lines are reported.
const MAX_CACHELINES: usize = 100;

/// The sum of all sampled latencies, in cycles.
pub fn total_latency(accesses: &Accesses) -> u64 {
    accesses
        .by_site
        .values()
        .flat_map(BTreeMap::values)
        .fold(0, |sum, cost| sum.saturating_add(cost.latency))
}

/// The latency and the levels of the accesses that the code at some addresses made, if it made any.
pub fn summary(
    accesses: &Accesses,
    addresses: impl Iterator<Item = AddressId>,
    total_latency: u64,
) -> Option<Memory> {
    let mut total = Cost::default();
    let mut by_level = BTreeMap::<_, Cost>::new();
    for costs in addresses.filter_map(|address| accesses.by_site.get(&address)) {
        for (level, &cost) in costs {
            total.add(cost);
            by_level.entry(level).or_default().add(cost);
        }
    }
    if total.samples == 0 {
        return None;
    }

    let mut levels: Vec<_> = by_level
        .into_iter()
        .map(|(level, cost)| Level {
            level: level.to_string(),
            samples: cost.samples,
            mean_latency: cost.mean_latency(),
        })
        .collect();
    levels.sort_by_key(|level| Reverse(level.samples));

    let latency_share = match total_latency {
        0 => None,
        whole => Some(100.0 * total.latency as f64 / whole as f64),
    };
    Some(Memory {
        mean_latency: total.mean_latency(),
        latency_share,
        levels,
    })
}

impl Report<'_> {
    /// The contended cache lines, the worst first.
    pub(super) fn cachelines(&self) -> impl Iterator<Item = Cacheline> {
        let tracked = self.samples.lines.0.iter();
        let mut contended: Vec<_> = tracked.filter(|(_, line)| line.is_contended()).collect();
        contended.sort_unstable_by_key(|&(key, line)| (Reverse(line.rank()), key));

        contended
            .into_iter()
            .take(MAX_CACHELINES)
            .map(|(&(pid, address), line)| self.cacheline(pid, address, line))
    }

    fn cacheline(&self, pid: u32, address: u64, line: &Line) -> Cacheline {
        let mut offsets = BTreeSet::new();
        let mut threads = BTreeSet::new();
        let mut pairs = BTreeSet::new();
        for touch in &line.touches {
            offsets.insert(touch.offset);
            threads.insert(touch.tid);
            pairs.insert((touch.offset, touch.tid));
        }

        // Sharing is false if several threads use the line, and no two of them the same offset.
        let false_sharing = threads.len() > 1 && offsets.len() == pairs.len();

        Cacheline {
            address: format!("{address:#x}"),
            pid,
            samples: line.cost.samples,
            hitm: line.hitm,
            stores: line.stores,
            threads: threads.len() as u32,
            false_sharing,
            mean_latency: line.cost.mean_latency(),
            accesses: self.line_accesses(line),
        }
    }

    /// The accesses to a cache line, one for each offset, function and source line.
    fn line_accesses(&self, line: &Line) -> Vec<LineAccess> {
        let mut accesses = BTreeMap::new();
        for touch in &line.touches {
            let function = self.symbols.function_id(touch.site);
            let source = self.symbols.source(touch.site);
            let access = accesses
                .entry((touch.offset, function, source))
                .or_insert_with(|| LineAccess {
                    offset: touch.offset,
                    symbol: self.symbols.function(function).name.clone(),
                    file: source.map(|source| source.file.to_string()),
                    line: source.map(|source| source.line),
                    ..LineAccess::default()
                });

            access.samples += touch.samples;
            if let Err(position) = access.tids.binary_search(&touch.tid) {
                access.tids.insert(position, touch.tid);
            }
        }
        accesses.into_values().collect()
    }
}
