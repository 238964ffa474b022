//! Records, in the order of their times, into tallies.

use super::{
    AddressId, AddressSpaces, EventSamples, Lines, Modules, Moment, Origin, SampleWeight, Samples,
    Tree, Wanted,
    memory::DataSource,
    walk::{Walk, Walked},
};
use crate::decode::{Decoder, Layout, PerfEvent, Raw, Sample, SampledEvent, field};
use rustc_hash::FxHashMap;
use shared::event::Access;

pub struct Aggregators {
    decoder: Decoder,
    arch: String,
    wanted: Wanted,
    /// None where no sample needs it.
    walk: Option<Walk>,
    /// The last count of each group member that its leader samples for, by id and thread.
    totals: FxHashMap<(u64, u32), u64>,
    pub samples: Samples,
}

impl Aggregators {
    pub fn new(sources: &[SampledEvent], arch: &str, wanted: Wanted, origin: Origin) -> Self {
        let samples = Samples {
            events: Vec::new(),
            spaces: AddressSpaces::new(Modules::new(origin)),
            tree: Tree::default(),
            lines: Lines::default(),
            timeline: Vec::new(),
            thread_names: FxHashMap::default(),
            span: None,
            damaged: 0,
        };
        let mut aggregators = Self {
            decoder: Decoder::default(),
            arch: arch.into(),
            wanted,
            walk: wanted.timeline.then(|| Walk::new(arch)),
            totals: FxHashMap::default(),
            samples,
        };
        for event in sources {
            aggregators.add_event(event);
        }
        aggregators
    }

    pub fn add_event(&mut self, event: &SampledEvent) {
        self.decoder.add_event(event);
        self.samples.events.push(EventSamples::default());

        let callers = field::CALLCHAIN | field::BRANCH_STACK | field::STACK_USER;
        if self.wanted.stacks && self.walk.is_none() && Layout::of(&event.attr).has(callers) {
            self.make_stacks_of_leaves();
            self.walk = Some(Walk::new(&self.arch));
        }
    }

    /// Gives the samples that were counted without a walk their stacks, of one frame each.
    fn make_stacks_of_leaves(&mut self) {
        let Samples { events, tree, .. } = &mut self.samples;
        for event in events {
            for (&address, &weight) in &event.by_site {
                let stack = tree.extend(Tree::ROOT, [address]);
                event.by_stack.insert(stack, weight);
            }
        }
    }

    pub fn finish(mut self) -> Samples {
        if self.wanted.stacks && self.walk.is_none() {
            self.make_stacks_of_leaves();
        }
        let mut samples = self.samples;
        samples.tree.seal();
        samples
            .spaces
            .modules
            .end_at(samples.span.map_or(0, |(_, last)| last));
        samples
    }

    pub fn record(&mut self, raw: Raw) {
        let Samples {
            spaces,
            events,
            thread_names,
            damaged,
            ..
        } = &mut self.samples;
        match self.decoder.decode(raw) {
            Some(PerfEvent::Sample(sample)) => self.sample(sample),
            Some(PerfEvent::Map(map)) => spaces.map(map, self.decoder.time(raw).unwrap_or(0)),
            Some(PerfEvent::Name {
                pid,
                tid,
                name,
                exec,
            }) => {
                if exec {
                    spaces.exec(pid);
                }
                if self.wanted.timeline {
                    thread_names.insert(tid, String::from_utf8_lossy(name).into());
                }
            }
            Some(PerfEvent::Fork {
                pid,
                tid,
                parent_pid,
                parent_tid,
                made_up,
            }) => {
                if pid != parent_pid && !made_up {
                    spaces.fork(pid, parent_pid);
                }
                thread_names.extend(
                    thread_names
                        .get(&parent_tid)
                        .cloned()
                        .map(|name| (tid, name)),
                );
            }
            Some(PerfEvent::Exit { pid, tid }) if pid == tid => spaces.exit(pid),
            Some(PerfEvent::Lost { event, count }) => {
                events[event].lost = events[event].lost.saturating_add(count)
            }
            Some(PerfEvent::RingFull { event, count }) => {
                events[event].ring_lost = events[event].ring_lost.saturating_add(count);
            }
            Some(PerfEvent::Throttled { event }) => events[event].throttled += 1,
            Some(PerfEvent::Exit { .. } | PerfEvent::Other) => {}
            None => *damaged += 1,
        }
    }

    fn sample(&mut self, sample: Sample) {
        let samples = &mut self.samples;
        let site = Walk::leaf(&sample, &mut samples.spaces);
        let stack = self
            .walk
            .as_mut()
            .map(|walk| walk.stack(&sample, site, samples));
        samples.span = Some((
            samples.span.map_or(sample.time, |(first, _)| first),
            sample.time,
        ));
        if sample.counts.is_empty() {
            return self.count(&sample, site, stack);
        }
        for (id, total) in sample.counts.iter() {
            let Some(event) = self.decoder.event_of(id) else {
                continue;
            };
            let thread = if self.decoder.counts_by_thread(event) {
                sample.tid
            } else {
                0
            };
            let period = total.saturating_sub(self.totals.insert((id, thread), total).unwrap_or(0));
            if period > 0 {
                self.count(
                    &Sample {
                        event,
                        period,
                        ..sample
                    },
                    site,
                    stack,
                );
            }
        }
    }

    fn count(&mut self, sample: &Sample, site: AddressId, stack: Option<Walked>) {
        let Samples {
            events,
            lines,
            timeline,
            ..
        } = &mut self.samples;
        let (event, source) = (&mut events[sample.event], DataSource(sample.data_source));
        let is_access = match self.wanted.access {
            Some(access) => source.is(access),
            None => source.is(Access::Loads) || source.is(Access::Stores),
        };
        // Other instructions are left out once it is plain that the PMU tells them from accesses.
        match (
            self.wanted.access,
            is_access,
            event.accesses.by_site.is_empty(),
        ) {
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
        let tally = SampleWeight {
            period: sample.period,
            samples: 1,
        };
        event.total.add(tally);
        event.has_exact |= sample.is_exact;
        event.by_site.entry(site).or_default().add(tally);
        if let Some(Walked { stack, is_cut }) = stack {
            event.cut_stacks += u64::from(is_cut);
            event.by_stack.entry(stack).or_default().add(tally);
            let Sample {
                event,
                time,
                period,
                pid,
                tid,
                ..
            } = *sample;
            timeline.extend(self.wanted.timeline.then_some(Moment {
                event,
                time,
                period,
                pid,
                tid,
                stack,
            }));
        }
    }
}
