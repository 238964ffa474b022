//! Tallies and their names into records.

mod annotate;
mod caveats;
mod hotspots;
mod lacks;
mod memory;
mod names;
mod sources;
mod stacks;

pub use crate::symbols::SearchPaths;
pub use names::Symbolized;
pub use stacks::Stacks;

use crate::{
    collect::{EventSamples, Samples},
    decode::{Layout, SampledEvent, is_helper},
};
use shared::{
    Result,
    record::{Latency, Profile, Record},
};
use sources::Sources;

/// A sampled event.
pub struct Sampled<'a> {
    pub source: &'a SampledEvent,
    pub samples: &'a EventSamples,
    /// It measures time, so the other events are compared with it.
    pub is_cycles: bool,
}

impl<'a> Sampled<'a> {
    pub fn new(source: &'a SampledEvent, samples: &'a EventSamples) -> Self {
        Self {
            source,
            samples,
            is_cycles: source.measures_time(),
        }
    }

    /// The same for one event on each PMU of a hybrid CPU.
    fn family(&self) -> String {
        self.source.name.replace(&self.source.pmu, "")
    }

    fn is_helper(&self) -> bool {
        is_helper(&self.source.name) && self.samples.total.samples == 0
    }
}

pub struct Report<'a> {
    /// In the order of `Samples::events`.
    pub events: Vec<Sampled<'a>>,
    pub samples: &'a Samples,
    pub names: Symbolized<'a>,
    sources: Sources,
}

impl<'a> Report<'a> {
    /// Names the samples. `events` are in the order of `Samples::events`.
    pub fn new(
        events: &'a [SampledEvent],
        samples: &'a Samples,
        paths: SearchPaths,
    ) -> Result<Self> {
        let events = events.iter().zip(&samples.events);
        Ok(Self {
            events: events
                .map(|(event, samples)| Sampled::new(event, samples))
                .collect(),
            samples,
            names: Symbolized::resolve(&samples.spaces, paths)?,
            sources: Sources::default(),
        })
    }

    /// Each event's `profile`, followed by its `hotspot` and `stack` records, the hottest first.
    /// The `cacheline` records come last.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        self.records_with_lines_for(usize::MAX)
    }

    /// Like [`Self::records`], but only the first `functions` hotspots of each event have their
    /// lines. A view that shows no others is spared the debug information of the other modules.
    pub fn records_with_lines_for(&self, functions: usize) -> impl Iterator<Item = Record> {
        let stacks = Stacks::new(self.samples, &self.names);
        self.names.prefetch_frames(
            self.hottest_functions(functions)
                .into_iter()
                .map(|(module, _)| module),
        );

        // A reader of an imported file's records may expect every event of that file.
        let is_imported = !self.samples.spaces.modules.is_live();
        let events = self.events.iter().zip(self.lost());
        events
            .filter(move |(event, _)| is_imported || !event.is_helper())
            .flat_map(move |(event, lost)| {
                let stacks: Vec<_> = stacks.records(event).map(Record::from).collect();
                std::iter::once(self.profile(event, lost).into())
                    .chain(self.hotspots(event, functions).map(Record::from))
                    .chain(stacks)
            })
            .chain(self.cachelines().map(Record::from))
    }

    /// The first `count` functions of each event.
    fn hottest_functions(&self, count: usize) -> Vec<names::FunctionId> {
        self.events
            .iter()
            .flat_map(|event| {
                hotspots::ranked(self.names.by_function(event.samples))
                    .into_iter()
                    .take(count)
            })
            .map(|(function, _)| function)
            .collect()
    }

    fn profile(&self, event: &Sampled, lost: u64) -> Profile {
        let EventSamples {
            total,
            throttled,
            accesses,
            has_exact,
            ..
        } = event.samples;
        let precise_ip = Layout::of(&event.source.attr).precise_ip;
        Profile {
            event: event.source.name.clone(),
            pmu: event.source.pmu.clone(),
            precise_ip,
            // perf asks any PMU for a level, and some ignore it. A live run asks only those that have it.
            inexact: precise_ip > 0
                && total.samples > 0
                && !has_exact
                && !self.samples.spaces.modules.is_live(),
            samples: total.samples,
            lost,
            throttled: *throttled,
            period: total.period,
            memory: memory::summary(
                accesses,
                accesses.by_site.keys().copied(),
                memory::total_latency(accesses),
            ),
            latencies: accesses
                .latencies
                .iter()
                .map(|(&cycles, &samples)| Latency { cycles, samples })
                .collect(),
        }
    }

    /// Where the kernel counts each event's losses, those of the rings are the same ones again.
    fn lost(&self) -> Vec<u64> {
        let counted = self
            .events
            .iter()
            .any(|it| it.samples.lost > 0 && Layout::of(&it.source.attr).counts_lost());
        let in_rings = |it: &EventSamples| if counted { 0 } else { it.ring_lost };
        let own = |it: &Sampled| it.samples.lost.saturating_add(in_rings(it.samples));
        let mut lost: Vec<_> = self
            .events
            .iter()
            .map(|it| if it.is_helper() { 0 } else { own(it) })
            .collect();
        // An event that only carries records is merely the messenger.
        let helpers = self.events.iter().filter(|it| it.is_helper());
        let unowned = helpers
            .map(|it| in_rings(it.samples))
            .fold(0, u64::saturating_add);
        if let Some(first) = self.events.iter().position(|it| !it.is_helper()) {
            lost[first] = lost[first].saturating_add(unowned);
        }
        lost
    }

    /// The cycles of the same cores.
    fn cycles_beside(&self, event: &Sampled) -> Option<&'a EventSamples> {
        let cycles: Vec<_> = self
            .events
            .iter()
            .filter(|it| it.is_cycles && !event.is_cycles)
            .collect();
        let only = cycles.first().filter(|_| cycles.len() == 1);
        let found = cycles
            .iter()
            .find(|it| it.source.pmu == event.source.pmu)
            .or(only)?;
        Some(found.samples).filter(|samples| samples.total.samples > 0)
    }

    /// The first event that has samples, and the same event on the other PMUs of a hybrid CPU.
    pub fn leading(&self) -> Vec<(usize, &Sampled<'a>)> {
        let sampled = self
            .events
            .iter()
            .enumerate()
            .filter(|(_, event)| event.samples.total.samples > 0);
        let first = sampled.clone().next().map(|(_, event)| event.family());
        sampled
            .filter(|(_, event)| Some(event.family()) == first)
            .collect()
    }
}
