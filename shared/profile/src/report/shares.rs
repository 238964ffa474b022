//! Makes the `share` records: an event's samples by process name, by thread and by module.

use super::{
    EventProfile, Report,
    groups::{by_weight, group_by},
};
use crate::collect::SampleWeight;
use rustc_hash::FxHashMap;
use shared::record::{Grouping, Share};

impl Report<'_> {
    /// The shares of each grouping that has several parts, the largest first.
    pub(super) fn shares(&self, profile: &EventProfile) -> Vec<Share> {
        let groupings = [
            process_shares(profile),
            thread_shares(profile),
            self.module_shares(profile),
        ];
        let with_several = groupings.into_iter().filter(|parts| parts.len() > 1);
        with_several.flatten().collect()
    }

    fn module_shares(&self, profile: &EventProfile) -> Vec<Share> {
        let addresses = profile.samples.by_site.iter();
        let by_module = group_by(addresses.map(|(&id, &weight)| (id, weight)), |address| {
            Some(self.symbols.function_id(address).module)
        });

        // A file that was rebuilt during the run is several modules of one name.
        let mut by_name = FxHashMap::<_, SampleWeight>::default();
        for (module, group) in by_module {
            let name = self.symbols.module(module).name();
            by_name.entry(name).or_default().add(group.total);
        }

        by_weight(by_name)
            .into_iter()
            .map(|(name, weight)| share(profile, Grouping::Module, name.into(), weight))
            .collect()
    }
}

fn process_shares(profile: &EventProfile) -> Vec<Share> {
    by_weight(profile.samples.by_process_name.clone())
        .into_iter()
        .map(|(name, weight)| share(profile, Grouping::Process, name.text(), weight))
        .collect()
}

fn thread_shares(profile: &EventProfile) -> Vec<Share> {
    let threads = profile.samples.threads.iter();
    threads
        .map(|thread| Share {
            pid: Some(thread.pid),
            tid: Some(thread.tid),
            ..share(profile, Grouping::Thread, thread.name.text(), thread.weight)
        })
        .collect()
}

fn share(profile: &EventProfile, by: Grouping, name: String, weight: SampleWeight) -> Share {
    Share {
        event: profile.event.name.clone(),
        pmu: profile.event.pmu.clone(),
        by,
        name,
        pid: None,
        tid: None,
        samples: weight.samples,
        share: weight.percent_of(profile.samples.total),
    }
}
