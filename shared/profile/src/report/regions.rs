//! Gives the `region` records their hotspots and their own trees.

use super::{Report, symbolized::FunctionId};
use crate::collect::SampleWeight;
use rustc_hash::FxHashMap;
use shared::{
    analyse::sampled::{PartSamples, TreeEstimator},
    probe::regions::RegionTotals,
    record::{Region, RegionHotspot, RegionTree},
};
use std::cmp::Reverse;

/// The most functions that a region lists.
const MOST_HOTSPOTS: usize = 10;

type Functions = FxHashMap<FunctionId, SampleWeight>;

impl Report<'_> {
    /// Adds what the samples tell to the records of the regions of `totals`.
    pub fn describe_regions(
        &self,
        regions: &mut [Region],
        totals: &RegionTotals,
        estimator: Option<&TreeEstimator>,
    ) {
        let functions = self.functions_by_region(totals);
        let mut parts = FxHashMap::<&str, PartSamples>::default();
        for (&(nest, cell), &samples) in &self.samples.cells_by_nest {
            for name in totals.names_of(nest) {
                parts.entry(name).or_default().add(cell, samples);
            }
        }

        for region in regions {
            if let Some(functions) = functions.get(region.name.as_str()) {
                region.hotspots = self.hottest_of(functions);
            }
            if let (Some(estimator), Some(part)) = (estimator, parts.get(region.name.as_str())) {
                let mut trees = trees_of(part, estimator).into_iter();
                region.tree = trees.next();
                region.other_trees = trees.collect();
            }
        }
    }

    /// Each region's samples of CPU time, or else of the first event, by function.
    fn functions_by_region<'t>(&self, totals: &'t RegionTotals) -> FxHashMap<&'t str, Functions> {
        let mut profiles = Vec::from_iter(self.profiles.iter().filter(|it| it.is_cycles));
        if profiles.is_empty() {
            profiles.extend(self.profiles.iter().find(|it| !it.is_helper()));
        }

        let mut by_region = FxHashMap::<_, Functions>::default();
        for (site, &weight) in profiles.iter().flat_map(|it| &it.samples.by_nest) {
            let function = self.symbols.function_id(site.address);
            for name in totals.names_of(site.nest) {
                let functions = by_region.entry(name).or_default();
                functions.entry(function).or_default().add(weight);
            }
        }
        by_region
    }

    fn hottest_of(&self, functions: &Functions) -> Vec<RegionHotspot> {
        let mut whole = SampleWeight::default();
        for &weight in functions.values() {
            whole.add(weight);
        }

        let mut ranked = Vec::from_iter(functions);
        ranked.sort_unstable_by_key(|&(id, weight)| (Reverse(weight), id));
        let hottest = ranked.into_iter().take(MOST_HOTSPOTS);
        let hotspots = hottest.map(|(&id, weight)| RegionHotspot {
            symbol: self.symbols.function(id).name.clone(),
            module: self.symbols.module_name(id).into(),
            samples: weight.samples,
            share: weight.percent_of(whole),
        });
        hotspots.collect()
    }
}

/// A region's tree on each type of core that it has samples on, the one with most first.
fn trees_of(part: &PartSamples, estimator: &TreeEstimator) -> Vec<RegionTree> {
    let mut trees = Vec::new();
    for pmu in estimator.pmus() {
        let tree = estimator.tree(pmu, part);
        if tree.samples > 0 {
            trees.push(RegionTree {
                pmu: pmu.into(),
                tree,
            });
        }
    }
    trees.sort_by_key(|it| Reverse(it.tree.samples));
    trees
}
