//! The events of a report: the `profile` record of each, and how they relate to each other.

use super::{Report, memory};
use crate::{
    collect::EventSamples,
    decode::{Layout, SampledEvent, is_helper},
};
use shared::record::{Latency, Profile};

/// The precise level at which a sample has the very instruction of its event.
const NO_SKID: u8 = 2;

/// An event and its samples.
pub struct EventProfile<'a> {
    pub event: &'a SampledEvent,
    pub samples: &'a EventSamples,
    /// Whether it measures time, so that the other events are compared with it.
    pub is_cycles: bool,
}

impl<'a> EventProfile<'a> {
    pub(super) fn new(event: &'a SampledEvent, samples: &'a EventSamples) -> Self {
        Self {
            event,
            samples,
            is_cycles: event.measures_time(),
        }
    }

    pub fn has_samples(&self) -> bool {
        self.samples.total.samples > 0
    }

    pub(super) fn layout(&self) -> Layout {
        Layout::of(&self.event.attr)
    }

    /// A key that is equal for one event on each PMU of a hybrid CPU.
    pub(super) fn name_without_pmu(&self) -> String {
        self.event.name.replace(&self.event.pmu, "")
    }

    /// Whether the event was opened only to carry records, or so that another can be sampled.
    pub(super) fn is_helper(&self) -> bool {
        is_helper(&self.event.name) && !self.has_samples()
    }
}

impl<'a> Report<'a> {
    pub(super) fn profile_record(&self, profile: &EventProfile, lost: u64) -> Profile {
        let samples = profile.samples;
        let accesses = &samples.accesses;
        // IBS is exact without being asked for a precise level.
        let precise_ip = match profile.layout().precise_ip {
            0 if samples.has_exact => NO_SKID,
            level => level,
        };

        // perf asks any PMU for a precise level, and some ignore it. A live run asks only those
        // that have it.
        let is_imported = !self.samples.spaces.modules.is_live();
        let inexact = is_imported && precise_ip > 0 && profile.has_samples() && !samples.has_exact;

        let mut with_idle = samples.total;
        with_idle.add(samples.idle);

        Profile {
            event: profile.event.name.clone(),
            pmu: profile.event.pmu.clone(),
            precise_ip,
            inexact,
            samples: samples.total.samples,
            lost,
            throttled: samples.throttled,
            period: samples.total.period,
            idle_samples: samples.idle.samples,
            idle_share: (samples.idle.samples > 0).then(|| samples.idle.percent_of(with_idle)),
            coverage: profile.event.coverage,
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

    /// The number of samples that each event lost.
    pub(super) fn lost_samples(&self) -> Vec<u64> {
        // Where the kernel counts each event's losses, the rings report the same losses again.
        let is_counted_by_event = self
            .profiles
            .iter()
            .any(|profile| profile.samples.lost > 0 && profile.layout().counts_lost());

        let mut lost = Vec::new();
        let mut reported_by_helpers = 0u64;
        for profile in &self.profiles {
            let in_rings = if is_counted_by_event {
                0
            } else {
                profile.samples.ring_lost
            };

            if profile.is_helper() {
                reported_by_helpers = reported_by_helpers.saturating_add(in_rings);
                lost.push(0);
            } else {
                lost.push(profile.samples.lost.saturating_add(in_rings));
            }
        }

        // A helper has no samples to lose, so what it reports goes to the first real event.
        if let Some(first) = self.profiles.iter().position(|it| !it.is_helper()) {
            lost[first] = lost[first].saturating_add(reported_by_helpers);
        }
        lost
    }

    /// The samples of the cycles that an event is compared with: those of the same cores.
    pub(super) fn cycles_beside(&self, profile: &EventProfile) -> Option<&'a EventSamples> {
        if profile.is_cycles {
            return None;
        }

        let candidates: Vec<_> = self.profiles.iter().filter(|it| it.is_cycles).collect();
        let cycles = match candidates[..] {
            [only] => only,
            _ => candidates
                .into_iter()
                .find(|cycles| cycles.event.pmu == profile.event.pmu)?,
        };
        cycles.has_samples().then_some(cycles.samples)
    }

    /// The first event that has samples, and the same event on the other PMUs of a hybrid CPU.
    pub(crate) fn main_profiles(&self) -> Vec<&EventProfile<'a>> {
        let indexes = self.main_profile_indexes().into_iter();
        indexes.map(|index| &self.profiles[index]).collect()
    }

    /// The positions of [`Self::main_profiles`] among all events.
    pub(crate) fn main_profile_indexes(&self) -> Vec<usize> {
        let Some(first) = self.profiles.iter().find(|it| it.has_samples()) else {
            return Vec::new();
        };

        let name = first.name_without_pmu();
        self.profiles
            .iter()
            .enumerate()
            .filter(|(_, profile)| profile.has_samples() && profile.name_without_pmu() == name)
            .map(|(index, _)| index)
            .collect()
    }
}
