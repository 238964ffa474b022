//! Sites into ranked functions and lines.

use super::{Report, Sampled, memory, names::FunctionId};
use crate::{
    collect::{AddressId, EventSamples, SampleWeight},
    symbols::SourceLocation,
};
use rustc_hash::FxHashMap;
use shared::record::{Hotspot, Instruction, SourceLine};
use std::{cmp::Reverse, hash::Hash};

const MOST_ADDRESSES: usize = 16;

/// The sites that have something in common.
#[derive(Debug, Default)]
pub struct Bucket {
    pub total: SampleWeight,
    pub sites: Vec<(AddressId, SampleWeight)>,
}

impl Bucket {
    fn ids(&self) -> impl Iterator<Item = AddressId> {
        self.sites.iter().map(|&(site, _)| site)
    }
}

/// Sites without a key are left out.
pub fn group<K: Hash + Eq>(
    sites: impl IntoIterator<Item = (AddressId, SampleWeight)>,
    key: impl Fn(AddressId) -> Option<K>,
) -> FxHashMap<K, Bucket> {
    let mut buckets = FxHashMap::<K, Bucket>::default();
    for (site, tally) in sites {
        let Some(key) = key(site) else { continue };
        let bucket = buckets.entry(key).or_default();
        bucket.total.add(tally);
        bucket.sites.push((site, tally));
    }
    buckets
}

/// The hottest first.
pub fn ranked<K: Ord>(buckets: FxHashMap<K, Bucket>) -> Vec<(K, Bucket)> {
    let mut buckets: Vec<_> = buckets.into_iter().collect();
    buckets.sort_unstable_by(|(a, first), (b, second)| {
        (Reverse(first.total), a).cmp(&(Reverse(second.total), b))
    });
    buckets
}

/// What one event's shares are measured against.
struct Wholes<'a> {
    event: &'a EventSamples,
    latency: u64,
    /// All cycles, and those of each function.
    cycles: Option<(SampleWeight, FxHashMap<FunctionId, Bucket>)>,
}

impl Report<'_> {
    pub(super) fn hotspots(
        &self,
        event: &Sampled,
        with_lines: usize,
    ) -> impl Iterator<Item = Hotspot> {
        let wholes = Wholes {
            event: event.samples,
            latency: memory::total_latency(&event.samples.accesses),
            cycles: self
                .cycles_beside(event)
                .map(|cycles| (cycles.total, self.names.by_function(cycles))),
        };
        ranked(self.names.by_function(event.samples))
            .into_iter()
            .enumerate()
            .map(move |(rank, (id, bucket))| {
                let function = self.names.function(id);
                let cycles =
                    |(all, by_function): &(_, FxHashMap<_, _>)| share(by_function.get(&id), *all);
                Hotspot {
                    event: event.source.name.clone(),
                    pmu: event.source.pmu.clone(),
                    symbol: function.name.clone(),
                    module: self.names.module_name(id).into(),
                    samples: bucket.total.samples,
                    share: bucket.total.percent_of(wholes.event.total),
                    cycles_share: wholes.cycles.as_ref().map(cycles),
                    lines: if rank < with_lines {
                        self.lines(id, &bucket, &wholes)
                    } else {
                        Vec::new()
                    },
                    addresses: if function.is_named {
                        Vec::new()
                    } else {
                        self.addresses(&bucket, MOST_ADDRESSES)
                    },
                    memory: memory::summary(&wholes.event.accesses, bucket.ids(), wholes.latency),
                }
            })
    }

    fn lines(&self, function: FunctionId, bucket: &Bucket, wholes: &Wholes) -> Vec<SourceLine> {
        let by_line =
            |bucket: &Bucket| group(bucket.sites.iter().copied(), |site| self.names.source(site));
        let cycles = wholes
            .cycles
            .as_ref()
            .map(|(all, it)| (*all, it.get(&function).map(by_line).unwrap_or_default()));
        let line = |(source, bucket): (&SourceLocation, Bucket)| {
            let (inlined, called_from) = self.inlining(&bucket).unzip();
            SourceLine {
                file: source.0.to_string(),
                line: source.1,
                samples: bucket.total.samples,
                share: bucket.total.percent_of(wholes.event.total),
                cycles_share: cycles
                    .as_ref()
                    .map(|(all, by_line)| share(by_line.get(source), *all)),
                text: self.sources.text(source, self.names.code(function)),
                inlined,
                called_from: called_from.flatten(),
                memory: memory::summary(&wholes.event.accesses, bucket.ids(), wholes.latency),
            }
        };
        ranked(by_line(bucket)).into_iter().map(line).collect()
    }

    /// The inlined function of a line, and the line of the outer function that most of its samples come through.
    fn inlining(&self, line: &Bucket) -> Option<(String, Option<String>)> {
        let path = |site| {
            let frames = self.names.frames(site);
            // Code that the compiler gave no line has that of its caller.
            let own = frames.iter().find(|frame| frame.source.is_some())?;
            Some(
                own.inlined
                    .as_ref()
                    .zip(frames.last().map(|outermost| outermost.source.as_ref())),
            )
        };
        let (name, caller) = ranked(group(line.sites.iter().copied(), path))
            .into_iter()
            .next()?
            .0?;
        Some((
            name.to_string(),
            caller.map(|(file, line)| format!("{file}:{line}")),
        ))
    }

    pub(super) fn addresses(&self, function: &Bucket, most: usize) -> Vec<Instruction> {
        let is_named = |site| self.names.function(self.names.function_of(site)).is_named;
        let address = |site| {
            Some(self.names.place(site).address).filter(|&address| address != 0 || is_named(site))
        };
        let by_address = ranked(group(function.sites.iter().copied(), address));
        let instruction = |(address, bucket): (u64, Bucket)| Instruction {
            address: format!("{address:#x}"),
            samples: bucket.total.samples,
            share: bucket.total.percent_of(function.total),
            ..Instruction::default()
        };
        by_address.into_iter().take(most).map(instruction).collect()
    }
}

pub fn share(part: Option<&Bucket>, whole: SampleWeight) -> f64 {
    part.map_or(0.0, |part| part.total.percent_of(whole))
}
