//! The regions, in the order and the words that text and HTML share.

use super::number::{percent, quantity};
use crate::record::{Region, RegionHotspot, RegionWait};
use rustc_hash::FxHashMap;

/// No region is drawn further in than this.
const DEEPEST_SHOWN: usize = 8;

/// Each region with its depth, under the region in which it spent most of its time.
pub(super) fn nested(regions: &[Region]) -> Vec<(usize, &Region)> {
    let mut children = FxHashMap::<Option<&str>, Vec<usize>>::default();
    for (index, region) in regions.iter().enumerate() {
        children
            .entry(region.main_parent())
            .or_default()
            .push(index);
    }

    // Regions that are within each other have no root, and come last.
    let roots = children.remove(&None).unwrap_or_default();
    let starts = roots.into_iter().chain(0..regions.len());
    let mut pending = Vec::from_iter(starts.rev().map(|index| (0, index)));

    let mut is_listed = vec![false; regions.len()];
    let mut listed = Vec::new();
    while let Some((depth, index)) = pending.pop() {
        if std::mem::replace(&mut is_listed[index], true) {
            continue;
        }
        let region = &regions[index];
        listed.push((depth.min(DEEPEST_SHOWN), region));
        let inner = children.remove(&Some(&region.name)).unwrap_or_default();
        pending.extend(inner.into_iter().rev().map(|index| (depth + 1, index)));
    }
    listed
}

impl Region {
    /// The region within which it spent more time than at the top or within any other.
    fn main_parent(&self) -> Option<&str> {
        let at_top_s = self.seconds - self.within.iter().map(|it| it.seconds).sum::<f64>();
        let parent = self.within.first().filter(|it| it.seconds >= at_top_s)?;
        Some(&parent.name)
    }

    /// Its calls in words, with its threads if it has several.
    pub(super) fn calls_in_words(&self) -> String {
        let calls = match self.calls {
            1 => "1 call".into(),
            calls => format!("{calls} calls"),
        };
        match self.threads.len() {
            0 | 1 => calls,
            threads => format!("{calls} in {threads} threads"),
        }
    }
}

impl RegionHotspot {
    pub(super) fn in_words(&self) -> String {
        format!("{} in {}", percent(Some(self.share)), self.symbol)
    }
}

impl RegionWait {
    pub(super) fn in_words(&self) -> String {
        let wait = format!("{} {}", quantity(self.seconds, "seconds"), self.kind.name());
        match &self.caller {
            Some(caller) => format!("{wait} in {caller}"),
            None => format!("{wait} in {}", self.call),
        }
    }
}
