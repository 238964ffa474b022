//! Makes the `function` records: the hot functions, each with its own tree.

use super::{Report, symbolized::FunctionId};
use crate::{collect::SampleWeight, symbols::Module};
use rustc_hash::FxHashMap;
use shared::{
    analyse::sampled::{PartSamples, TreeEstimator},
    record::{Function, Record, Unattributed},
};
use std::cmp::Reverse;

/// A function with a smaller percent of the cycles is not listed.
const LEAST_SHARE: f64 = 0.5;

impl Report<'_> {
    /// For each PMU, the hot functions with their trees, and then the cycles that they leave.
    pub fn function_trees(&self, estimator: &TreeEstimator) -> Vec<Record> {
        let mut parts = FxHashMap::<FunctionId, PartSamples>::default();
        for (&(address, cell), &samples) in &self.samples.cells {
            let function = self.symbols.function_id(address);
            parts.entry(function).or_default().add(cell, samples);
        }

        let mut records = Vec::new();
        for pmu in estimator.pmus() {
            let mut sizes: Vec<_> = parts
                .iter()
                .map(|(&id, part)| (Reverse(estimator.cycles(pmu, part) as u64), id))
                .collect();
            sizes.sort_unstable();
            let all: u64 = sizes.iter().map(|(cycles, _)| cycles.0).sum();

            let kernel = if estimator.leaves_out_kernel() {
                self.kernel_share(pmu)
            } else {
                0.0
            };
            let unsampled = (100.0 - kernel) * estimator.unsampled(pmu);
            let mut rest = Unattributed {
                pmu: pmu.into(),
                share: kernel + unsampled,
                kernel,
                unsampled,
            };
            for (Reverse(cycles), id) in sizes {
                let share = (100.0 - kernel - unsampled) * cycles as f64 / all.max(1) as f64;
                if share < LEAST_SHARE {
                    rest.share += share;
                    continue;
                }
                records.push(Record::from(Function {
                    symbol: self.symbols.function(id).name.clone(),
                    module: self.symbols.module_name(id).into(),
                    pmu: pmu.into(),
                    share,
                    tree: estimator.tree(pmu, &parts[&id]),
                }));
            }
            if all > 0 {
                records.push(rest.into());
            }
        }
        records
    }

    /// The kernel's percent of the profile of a PMU's cycles, or else of any profile of time.
    fn kernel_share(&self, pmu: &str) -> f64 {
        let of_time = || self.profiles.iter().filter(|profile| profile.is_cycles);
        let own = of_time().find(|profile| profile.event.pmu == pmu);
        let Some(profile) = own.or_else(|| of_time().next()) else {
            return 0.0;
        };

        let mut in_kernel = SampleWeight::default();
        for (&address, &weight) in &profile.samples.by_site {
            let module = self.symbols.function_id(address).module;
            if matches!(self.symbols.module(module), Module::Kernel(_)) {
                in_kernel.add(weight);
            }
        }
        in_kernel.percent_of(profile.samples.total)
    }
}
