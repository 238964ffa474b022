//! Accesses into latencies, levels and contended cache lines.

use super::Report;
use crate::collect::{Accesses, AddressId, Cost, Line};
use shared::record::{Cacheline, Level, LineAccess, Memory};
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

const MOST_LINES: usize = 100;

pub fn total_latency(accesses: &Accesses) -> u64 {
    accesses
        .by_site
        .values()
        .flat_map(BTreeMap::values)
        .fold(0, |sum, cost| sum.saturating_add(cost.latency))
}

/// None if the sites made no access.
pub fn summary(
    accesses: &Accesses,
    sites: impl Iterator<Item = AddressId>,
    total_latency: u64,
) -> Option<Memory> {
    let (mut all, mut by_level) = (Cost::default(), BTreeMap::<_, Cost>::new());
    for (level, &cost) in sites
        .filter_map(|site| accesses.by_site.get(&site))
        .flatten()
    {
        all.add(cost);
        by_level.entry(level).or_default().add(cost);
    }
    let mut levels: Vec<_> = (by_level.into_iter())
        .map(|(level, cost)| Level {
            level: level.to_string(),
            samples: cost.samples,
            mean_latency: cost.mean_latency(),
        })
        .collect();
    levels.sort_by_key(|level| Reverse(level.samples));
    let latency_share =
        (total_latency > 0).then(|| 100.0 * all.latency as f64 / total_latency as f64);
    (all.samples > 0).then(|| Memory {
        mean_latency: all.mean_latency(),
        latency_share,
        levels,
    })
}

impl Report<'_> {
    pub(super) fn cachelines(&self) -> impl Iterator<Item = Cacheline> {
        let mut lines: Vec<_> = self
            .samples
            .lines
            .0
            .iter()
            .filter(|(_, line)| line.is_contended())
            .collect();
        lines.sort_unstable_by_key(|&(key, line)| (Reverse(line.rank()), key));
        lines
            .into_iter()
            .take(MOST_LINES)
            .map(|(&(pid, address), line)| self.cacheline(pid, address, line))
    }

    fn cacheline(&self, pid: u32, address: u64, line: &Line) -> Cacheline {
        let mut accesses = BTreeMap::new();
        for touch in &line.touches {
            let (function, source) = (
                self.names.function_of(touch.site),
                self.names.source(touch.site),
            );
            let access = accesses
                .entry((touch.offset, function, source))
                .or_insert_with(|| LineAccess {
                    offset: touch.offset,
                    symbol: self.names.function(function).name.clone(),
                    file: source.map(|(file, _)| file.to_string()),
                    line: source.map(|&(_, line)| line),
                    ..LineAccess::default()
                });
            access.samples += touch.samples;
            if let Err(at) = access.tids.binary_search(&touch.tid) {
                access.tids.insert(at, touch.tid);
            }
        }
        let uses: BTreeSet<_> = line
            .touches
            .iter()
            .map(|touch| (touch.offset, touch.tid))
            .collect();
        let (offsets, threads): (BTreeSet<_>, BTreeSet<_>) = uses.iter().copied().unzip();
        Cacheline {
            address: format!("{address:#x}"),
            pid,
            samples: line.cost.samples,
            hitm: line.hitm,
            stores: line.stores,
            threads: threads.len() as u32,
            false_sharing: threads.len() > 1 && offsets.len() == uses.len(),
            mean_latency: line.cost.mean_latency(),
            accesses: accesses.into_values().collect(),
        }
    }
}
