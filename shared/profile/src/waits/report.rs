//! The totals of a run's waits, into records and into a profile for flame graphs.

use super::{
    kinds,
    totals::{MOST_NAMED, PlaceTotal, Totals, WaitPlace},
};
use crate::{
    collect::{EventSamples, SampleWeight, Samples},
    decode::SampledEvent,
    report::{Report, SearchPaths},
};
use rustc_hash::FxHashMap;
use shared::{
    Result,
    catalog::SOFTWARE,
    probe::regions::RegionTotals,
    record::{Note, NoteCode, Region, RegionWait, Wait, WaitKind},
};
use std::cmp::Reverse;

/// The name of the event that stands for blocked time in a profile.
pub(crate) const EVENT: &str = "blocked (µs)";

/// The most waits that a region lists.
const MOST_OF_REGION: usize = 10;

/// The waits of a run, whose stacks have no names yet.
pub struct Waits {
    totals: Totals,
    /// The stacks, as the samples of one event that counts blocked time.
    samples: Samples,
    event: [SampledEvent; 1],
}

/// A wait, and how much it holds the program up.
#[derive(Debug, Clone)]
pub struct RankedWait {
    /// The record.
    pub wait: Wait,
    /// Its seconds, of which those of a thread count less the less that thread ran. The busiest
    /// thread's count in full, and those of one that only stands by count next to nothing.
    pub weighted_s: f64,
}

impl Waits {
    pub(super) fn new(totals: Totals, mut samples: Samples) -> Self {
        // Threads that wait for work would fill the graph, unless they are all that there is.
        let is_idle = |place: &WaitPlace| place.kind == WaitKind::Idle;
        let only_idle = totals.places.iter().all(|(place, _)| is_idle(place));

        let mut event = EventSamples::default();
        for (place, total) in &totals.places {
            let weight = SampleWeight {
                period: total.blocked_ns as u64 / 1000,
                samples: 1,
            };
            let Some(stack) = place.stack else { continue };
            if weight.period == 0 || (is_idle(place) && !only_idle) {
                continue;
            }
            event.total.add(weight);
            event.by_stack.entry(stack).or_default().add(weight);
            for leaf in samples.tree.frames(stack).take(1) {
                event.by_site.entry(leaf).or_default().add(weight);
            }
        }
        samples.events.push(event);

        let event = SampledEvent {
            name: EVENT.into(),
            pmu: SOFTWARE.into(),
            ..SampledEvent::default()
        };
        Self {
            totals,
            samples,
            event: [event],
        }
    }

    /// The blocked time of all threads together.
    pub fn seconds(&self) -> f64 {
        self.totals
            .places
            .iter()
            .map(|(_, total)| total.blocked_ns as f64 / 1e9)
            .sum()
    }

    /// Names the stacks. The report's one profile is the blocked time, for the export formats.
    pub fn report(&self, paths: SearchPaths) -> Result<Report<'_>> {
        Report::new(&self.event, &self.samples, paths)
    }

    /// The waits under the names of a [`Self::report`], the longest first.
    pub fn ranked(&self, report: &Report) -> Vec<RankedWait> {
        let mut ranked: Vec<RankedWait> = Vec::new();
        let mut indexes = FxHashMap::default();
        for (place, total) in self
            .totals
            .places
            .iter()
            .filter(|(_, total)| total.blocked_ns > 0)
        {
            let wait = record(place, total, report);
            let weighted_s = self.totals.weighted_s(total);

            // Stacks that differ only in addresses have the same names.
            let key = (
                wait.kind,
                wait.call.clone(),
                wait.caller.clone(),
                wait.frames.clone(),
            );
            let index = *indexes.entry(key).or_insert(ranked.len());
            match ranked.get_mut(index) {
                Some(same) => {
                    same.wait.absorb(&wait);
                    same.weighted_s += weighted_s;
                }
                None => ranked.push(RankedWait { wait, weighted_s }),
            }
        }

        ranked.sort_by(|a, b| b.wait.seconds.total_cmp(&a.wait.seconds));
        ranked
    }

    /// Adds their waits to the records of the regions of `totals`.
    pub fn describe_regions(&self, regions: &mut [Region], totals: &RegionTotals, report: &Report) {
        let mut by_region = FxHashMap::<&str, Vec<Wait>>::default();
        for (place, total) in self.totals.places.iter().filter(|it| it.1.blocked_ns > 0) {
            for name in totals.names_of(place.nest) {
                by_region
                    .entry(name)
                    .or_default()
                    .push(record(place, total, report));
            }
        }

        for region in regions {
            let waits = by_region.get(region.name.as_str()).into_iter().flatten();
            for wait in Wait::by_caller(waits).into_iter().take(MOST_OF_REGION) {
                region.waits.push(RegionWait {
                    kind: wait.kind,
                    call: wait.call,
                    seconds: wait.seconds,
                    caller: wait.caller,
                });
            }
        }
    }

    /// The note on waits whose calls the kernel would not tell, if there are any.
    pub fn note(&self) -> Option<Note> {
        let mut places = self.totals.places.iter();
        if !places.any(|(place, total)| place.stack.is_none() && total.blocked_ns > 0) {
            return None;
        }
        let message = "Some waits have no call and no caller: the kernel shows those only for a \
                       process that this user may trace.";
        let fix =
            "Run as root, or start the program under this tool, or set kernel.yama.ptrace_scope=0.";
        Some(Note::new(NoteCode::NoWaitStacks, message).with_fix(fix))
    }
}

fn record(place: &WaitPlace, total: &PlaceTotal, report: &Report) -> Wait {
    let frames = place
        .stack
        .map(|stack| report.frame_names(stack))
        .unwrap_or_default();
    let mut kind = place.kind;
    if place.call == "futex" && kind != WaitKind::Child {
        kind = kinds::of_futex_frames(&frames).unwrap_or(kind);
    }

    let mut holders = if kind == WaitKind::Lock {
        total.holders.clone()
    } else {
        Vec::new()
    };
    holders.sort_by_key(|(looks, ..)| Reverse(*looks));
    Wait {
        kind,
        call: place.call.to_string(),
        seconds: total.blocked_ns as f64 / 1e9,
        caller: place.stack.and_then(|stack| report.caller(stack)),
        frames,
        thread_count: total.thread_count,
        threads: total.waiters.iter().map(|(_, name)| name.clone()).collect(),
        holders: holders
            .into_iter()
            .take(MOST_NAMED)
            .map(|(.., name)| name)
            .collect(),
    }
}
