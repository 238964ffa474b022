//! Records into tallies by site and by stack, as they come. Nothing is named yet.

mod memory;
mod modules;
mod order;
mod origin;
mod spaces;
mod tree;
mod unwind;
mod walk;

pub use memory::{Accesses, Cost, Line, Lines};
pub use modules::{ModuleId, Modules};
pub use origin::Origin;
pub use spaces::{SiteId, Spaces};
pub use tree::{NodeId, Tree};
pub use unwind::registers_for_unwinding;

use crate::decode::{Decoder, Raw, Record, Sample, Source};
use memory::DataSource;
use order::Queue;
use rustc_hash::FxHashMap;
use shared::event::Access;
use std::path::PathBuf;
use walk::{Walk, Walked};

/// What to keep beyond the tally of each site.
#[derive(Debug, Clone, Copy, Default)]
pub struct Wanted {
    pub stacks: bool,
    /// Every sample, with its time and thread.
    pub timeline: bool,
    /// Only these accesses, from a PMU that samples all instructions alike.
    pub access: Option<Access>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tally {
    pub period: u64,
    pub samples: u64,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.period = self.period.saturating_add(other.period);
        self.samples += other.samples;
    }

    pub fn percent_of(self, whole: Self) -> f64 {
        match whole.period {
            0 => 100.0 * self.samples as f64 / whole.samples.max(1) as f64,
            period => 100.0 * self.period as f64 / period as f64,
        }
    }
}

/// The samples of one event.
#[derive(Debug, Default)]
pub struct EventSamples {
    pub total: Tally,
    pub by_site: FxHashMap<SiteId, Tally>,
    pub by_stack: FxHashMap<NodeId, Tally>,
    pub accesses: Accesses,
    /// The PMU vouches for the address of some sample.
    pub has_exact: bool,
    /// The samples whose stacks lack their first callers.
    pub cut_stacks: u64,
    pub lost: u64,
    /// Records of any event that a full ring dropped before one of this event's.
    pub ring_lost: u64,
    pub throttled: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub event: usize,
    pub time: u64,
    pub period: u64,
    pub pid: u32,
    pub tid: u32,
    pub stack: NodeId,
}

pub struct Samples {
    pub events: Vec<EventSamples>,
    pub spaces: Spaces,
    /// Its frames are sites.
    pub tree: Tree,
    pub lines: Lines,
    pub timeline: Vec<Moment>,
    /// Kept only for the timeline.
    pub thread_names: FxHashMap<u32, String>,
    /// The times of the first and the last sample.
    pub span: Option<(u64, u64)>,
    pub damaged: u64,
}

pub struct Collector {
    queue: Queue,
    fold: Fold,
    /// Room for a sample without its stack.
    shortened: Vec<u8>,
}

impl Collector {
    pub fn new(sources: &[Source], arch: &str, wanted: Wanted, origin: Origin) -> Self {
        let samples = Samples {
            events: sources.iter().map(|_| EventSamples::default()).collect(),
            spaces: Spaces::new(Modules::new(origin)),
            tree: Tree::default(),
            lines: Lines::default(),
            timeline: Vec::new(),
            thread_names: FxHashMap::default(),
            span: None,
            damaged: 0,
        };
        let (decoder, walk) = (Decoder::new(sources), Walk::new(arch));
        Self {
            queue: Queue::default(),
            shortened: Vec::new(),
            fold: Fold { decoder, wanted, walk, totals: FxHashMap::default(), samples },
        }
    }

    /// The file at `path` had this build id.
    pub fn expect(&mut self, path: PathBuf, build_id: Vec<u8>) {
        self.fold.samples.spaces.modules.expect(path, build_id);
    }

    pub fn push(&mut self, raw: Raw) {
        let shortened = (!self.fold.wanted.stacks).then(|| self.fold.decoder.without_stack(raw, &mut self.shortened));
        let raw = shortened.flatten().unwrap_or(raw);
        self.queue.push(raw, self.fold.decoder.time(raw), |raw, time| self.fold.record(raw, time));
    }

    /// All rings have been emptied once more.
    pub fn end_round(&mut self) {
        self.queue.end_round(|raw, time| self.fold.record(raw, time));
    }

    pub fn finish(mut self) -> Samples {
        self.queue.finish(|raw, time| self.fold.record(raw, time));
        let mut samples = self.fold.samples;
        samples.tree.seal();
        samples.spaces.modules.end_at(samples.span.map_or(0, |(_, last)| last));
        samples
    }
}

/// Takes records in the order of their times.
struct Fold {
    decoder: Decoder,
    wanted: Wanted,
    walk: Walk,
    /// The last count of each group member that its leader samples for, by id and thread.
    totals: FxHashMap<(u64, u32), u64>,
    samples: Samples,
}

impl Fold {
    fn record(&mut self, raw: Raw, time: u64) {
        let Samples { spaces, events, thread_names, damaged, .. } = &mut self.samples;
        match self.decoder.decode(raw) {
            Some(Record::Sample(sample)) => self.sample(sample),
            Some(Record::Map(map)) => spaces.map(map, time),
            Some(Record::Name { pid, tid, name, exec }) => {
                if exec {
                    spaces.exec(pid);
                }
                if self.wanted.timeline {
                    thread_names.insert(tid, String::from_utf8_lossy(name).into());
                }
            }
            Some(Record::Fork { pid, tid, parent_pid, parent_tid, made_up }) => {
                if pid != parent_pid && !made_up {
                    spaces.fork(pid, parent_pid);
                }
                thread_names.extend(thread_names.get(&parent_tid).cloned().map(|name| (tid, name)));
            }
            Some(Record::Exit { pid, tid }) if pid == tid => spaces.exit(pid),
            Some(Record::Lost { event, count }) => events[event].lost = events[event].lost.saturating_add(count),
            Some(Record::RingFull { event, count }) => {
                events[event].ring_lost = events[event].ring_lost.saturating_add(count);
            }
            Some(Record::Throttled { event }) => events[event].throttled += 1,
            Some(Record::Exit { .. } | Record::Other) => {}
            None => *damaged += 1,
        }
    }

    fn sample(&mut self, sample: Sample) {
        let samples = &mut self.samples;
        let site = Walk::leaf(&sample, &mut samples.spaces);
        let stack = self.wanted.stacks.then(|| self.walk.stack(&sample, site, samples));
        samples.span = Some((samples.span.map_or(sample.time, |(first, _)| first), sample.time));
        if sample.counts.is_empty() {
            return self.count(&sample, site, stack);
        }
        for (id, total) in sample.counts.iter() {
            let Some(event) = self.decoder.event_of(id) else { continue };
            let thread = if self.decoder.counts_by_thread(event) { sample.tid } else { 0 };
            let period = total.saturating_sub(self.totals.insert((id, thread), total).unwrap_or(0));
            if period > 0 {
                self.count(&Sample { event, period, ..sample }, site, stack);
            }
        }
    }

    fn count(&mut self, sample: &Sample, site: SiteId, stack: Option<Walked>) {
        let Samples { events, lines, timeline, .. } = &mut self.samples;
        let (event, source) = (&mut events[sample.event], DataSource(sample.data_source));
        let is_access = match self.wanted.access {
            Some(access) => source.is(access),
            None => source.is(Access::Loads) || source.is(Access::Stores),
        };
        // Other instructions are left out once it is plain that the PMU tells them from accesses.
        match (self.wanted.access, is_access, event.accesses.by_site.is_empty()) {
            (Some(_), false, false) => return,
            (Some(_), true, true) => {
                (event.total, event.by_site, event.by_stack, event.cut_stacks) = Default::default();
                timeline.retain(|moment| moment.event != sample.event);
            }
            _ => {}
        }
        if is_access {
            event.accesses.add(site, sample);
            lines.add(site, sample);
        }
        let tally = Tally { period: sample.period, samples: 1 };
        event.total.add(tally);
        event.has_exact |= sample.is_exact;
        event.by_site.entry(site).or_default().add(tally);
        if let Some(Walked { stack, is_cut }) = stack {
            event.cut_stacks += u64::from(is_cut);
            event.by_stack.entry(stack).or_default().add(tally);
            let Sample { event, time, period, pid, tid, .. } = *sample;
            timeline.extend(self.wanted.timeline.then_some(Moment { event, time, period, pid, tid, stack }));
        }
    }
}
