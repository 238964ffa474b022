//! Adds up records that come in the order of their times.

use super::{
    AddressId, EventSamples, Origin, SampleWeight, Samples, Tree, Wanted,
    data_source::DataSource,
    deferred::{DeferredSamples, Waiting, cookie, joined_chain},
    interpreted::charge_to_interpreted,
    nests::{NestSite, Nests, TRANSITION},
    stack::{Stack, StackWalker, sampled_address},
    tasks::Tasks,
    thinning::Thinning,
};
use crate::decode::{
    Bytes, Decoder, Layout, PerfEvent, Raw, Sample, SampledEvent, StandIn, Words, field, misc,
};
use rustc_hash::FxHashMap;
use shared::analyse::sampled::Cell;
use std::path::PathBuf;

/// The fields of a sample that can tell its callers.
const CALLER_FIELDS: u64 = field::CALLCHAIN | field::BRANCH_STACK | field::STACK_USER;

/// Keeps all the sums of [`Samples`] up to date, record by record.
pub struct Aggregators {
    decoder: Decoder,
    arch: String,
    wanted: Wanted,
    /// There is no walker for as long as no sample needs one.
    walker: Option<StackWalker>,
    /// It is None where each stack must keep its own weight.
    thinning: Option<Thinning>,
    /// The last count of each group member that its leader samples for, by id and thread.
    last_counts: FxHashMap<(u64, u32), u64>,
    tasks: Tasks,
    nests: Nests,
    /// Whether each event leaves out its samples of the idle task.
    skips_idle: Vec<bool>,
    /// Whether each event's samples may be taken for memory accesses without being asked to.
    may_show_memory: Vec<bool>,
    deferred: DeferredSamples,
    /// The events whose samples count for another, by their indexes.
    stand_ins: FxHashMap<usize, StandIn>,
    /// Whether each event serves the functions' trees.
    is_for_trees: Vec<bool>,
    samples: Samples,
}

impl Aggregators {
    pub fn new(events: &[SampledEvent], arch: &str, wanted: Wanted, origin: Origin) -> Self {
        let mut aggregators = Self {
            decoder: Decoder::default(),
            arch: arch.into(),
            walker: wanted.timeline.then(|| StackWalker::new(arch)),
            thinning: (wanted.merges_rare_stacks && !wanted.timeline).then(Thinning::new),
            last_counts: FxHashMap::default(),
            tasks: Tasks::new(&wanted.comms),
            nests: Nests::default(),
            skips_idle: Vec::new(),
            may_show_memory: Vec::new(),
            deferred: DeferredSamples::default(),
            stand_ins: FxHashMap::default(),
            is_for_trees: Vec::new(),
            wanted,
            samples: Samples::new(origin),
        };
        for event in events {
            aggregators.add_event(event);
        }
        aggregators
    }

    pub fn add_event(&mut self, event: &SampledEvent) {
        if let Some(stand_in) = event.stands_in {
            self.stand_ins.insert(self.samples.events.len(), stand_in);
        }
        self.decoder.add_event(event);
        self.samples.events.push(EventSamples::default());
        self.is_for_trees.push(event.is_for_trees);

        // Without the field, every sample seems to be of pid 0.
        let tells_idle = event.measures_time() && Layout::of(&event.attr).has(field::TID);
        self.skips_idle
            .push(tells_idle && !self.tasks.selects_idle());

        // On AMD, a plain profile of cycles has data sources if it has copies of the stack.
        let has_latency = Layout::of(&event.attr).has(field::WEIGHT | field::WEIGHT_STRUCT);
        self.may_show_memory
            .push(has_latency || !event.measures_time());

        if self.lacks_stacks() && Layout::of(&event.attr).has(CALLER_FIELDS) {
            self.make_stacks_of_addresses();
            self.walker = Some(StackWalker::new(&self.arch));
        }
    }

    pub fn add_build_id(&mut self, path: PathBuf, build_id: Vec<u8>) {
        self.samples.spaces.modules.add_build_id(path, build_id);
    }

    pub fn add_record(&mut self, raw: Raw) {
        if raw.kind == TRANSITION {
            return self.nests.follow(raw);
        }
        let record = self.decoder.decode(raw);
        // A thread's waiting samples must be counted while its mappings are there.
        if let Some(
            PerfEvent::Exit { tid, .. }
            | PerfEvent::Comm {
                tid, is_exec: true, ..
            },
        ) = record
        {
            self.release_samples(Words::default(), |waiting| waiting.tid == tid);
        }

        let Samples {
            spaces,
            events,
            timeline,
            damaged,
            ..
        } = &mut self.samples;

        match record {
            Some(PerfEvent::Sample(sample)) if self.is_for_trees[sample.event] => {
                self.add_tree_sample(&sample)
            }
            Some(PerfEvent::Sample(sample)) => self.add_or_hold(&sample, raw),
            Some(PerfEvent::UserFrames { cookie, frames }) => {
                self.release_samples(frames, |waiting| waiting.cookie == cookie);
            }
            Some(PerfEvent::Mmap(mmap)) => spaces.map(mmap, self.decoder.time(raw).unwrap_or(0)),
            Some(PerfEvent::Comm {
                pid,
                tid,
                name,
                is_exec,
            }) => {
                if is_exec {
                    spaces.exec(pid);
                    spaces
                        .modules
                        .exec(pid, self.decoder.time(raw).unwrap_or(0));
                    self.tasks.retire(tid, events);
                }
                self.tasks.rename(pid, tid, name);
                if self.wanted.timeline {
                    timeline.rename(tid, name);
                }
            }
            Some(PerfEvent::Fork {
                pid,
                tid,
                parent_pid,
                parent_tid,
                is_synthesized,
            }) => {
                if pid != parent_pid && !is_synthesized {
                    let time = self.decoder.time(raw).unwrap_or(0);
                    spaces.fork(pid, parent_pid);
                    spaces.modules.fork(pid, parent_pid, time);
                }
                if !is_synthesized {
                    self.tasks.fork(pid, tid, parent_tid, events);
                }
                timeline.fork(tid, parent_tid);
            }
            Some(PerfEvent::Exit { pid, tid }) => {
                if pid == tid {
                    spaces.exit(pid);
                    spaces.modules.exit(pid);
                }
                self.tasks.exit(tid, events);
                self.nests.forget(tid);
            }
            Some(PerfEvent::LostSamples { event, count }) => {
                events[event].lost = events[event].lost.saturating_add(count);
            }
            Some(PerfEvent::RingFull { event, count }) => {
                events[event].ring_lost = events[event].ring_lost.saturating_add(count);
            }
            Some(PerfEvent::Throttled { event }) => events[event].throttled += 1,
            Some(PerfEvent::Other) => {}
            None => *damaged += 1,
        }
    }

    pub fn finish(mut self) -> Samples {
        self.release_samples(Words::default(), |_| true);
        if self.lacks_stacks() {
            self.make_stacks_of_addresses();
        }

        let mut samples = self.samples;
        for (&index, stand_in) in &self.stand_ins {
            let own = std::mem::take(&mut samples.events[index]);
            let other = &mut samples.events[stand_in.event];
            other.lost = other.lost.saturating_add(own.lost);
            other.ring_lost = other.ring_lost.saturating_add(own.ring_lost);
            other.throttled += own.throttled;
        }
        self.tasks.finish(&mut samples.events);
        samples.tree.seal();
        log::debug!(
            "the samples have {} addresses, and their stacks {} nodes",
            samples.spaces.sites.len(),
            samples.tree.nodes.len()
        );
        let last_time = samples.span.map_or(0, |(_, last)| last);
        samples.spaces.modules.end_at(last_time);
        samples.spaces.modules.name_generated(&samples.spaces.sites);
        charge_to_interpreted(&mut samples);
        samples
    }

    /// Whether stacks are wanted, but the samples so far were counted without them.
    fn lacks_stacks(&self) -> bool {
        self.wanted.stacks && self.walker.is_none()
    }

    /// Gives the samples that were counted without a walker their stacks, of one frame each.
    fn make_stacks_of_addresses(&mut self) {
        let Samples { events, tree, .. } = &mut self.samples;
        for event in events {
            event.by_stack = event
                .by_site
                .iter()
                .map(|(&address, &weight)| (tree.extend(Tree::ROOT, [address]), weight))
                .collect();
        }
    }

    /// Adds a sample, unless its stack is wanted and is yet to come.
    fn add_or_hold(&mut self, sample: &Sample, raw: Raw) {
        let Some(cookie) = cookie(sample).filter(|_| self.walker.is_some()) else {
            return self.add_sample(sample);
        };
        if let Some(oldest) = self.deferred.hold(raw, sample.tid, cookie) {
            self.add_waiting(&oldest, Words::default());
        }
    }

    /// Adds the waiting samples that are due, with these frames of user mode.
    fn release_samples(&mut self, user_frames: Words, is_due: impl Fn(&Waiting) -> bool) {
        for waiting in self.deferred.release(is_due) {
            self.add_waiting(&waiting, user_frames);
        }
    }

    fn add_waiting(&mut self, waiting: &Waiting, user_frames: Words) {
        let record = Raw::first(&waiting.record).and_then(|raw| self.decoder.decode(raw));
        if let Some(PerfEvent::Sample(sample)) = record {
            let chain = joined_chain(sample.chain, user_frames);
            let chain = Bytes(&chain).remaining_words();
            self.add_sample(&Sample { chain, ..sample });
        }
    }

    fn add_sample(&mut self, sample: &Sample) {
        let Samples {
            spaces, tree, span, ..
        } = &mut self.samples;
        spaces.advance_to(sample.pid, sample.time);
        let address = sampled_address(sample, spaces);
        let stack = self
            .walker
            .as_mut()
            .map(|walker| walker.walk(sample, address, spaces, tree));

        let (first, last) = span.unwrap_or((sample.time, sample.time));
        *span = Some((first.min(sample.time), last.max(sample.time)));

        if let Some(stack) = stack
            && self.samples.spaces.modules.is_live()
        {
            self.samples
                .thread_traces
                .add(sample.tid, sample.time, stack.node);
        }

        if let Some(&StandIn { event, weight }) = self.stand_ins.get(&sample.event) {
            let sample = Sample {
                event,
                period: sample.period.saturating_mul(weight),
                ..*sample
            };
            self.count(&sample, address, stack);
        } else if sample.counts.is_empty() {
            self.count(sample, address, stack);
        } else {
            self.count_group(sample, address, stack);
        }

        if self.wanted.branches && self.tasks.selects(sample) && !self.is_outside_region(sample) {
            let Samples { events, spaces, .. } = &mut self.samples;
            events[sample.event].branches.add(sample, spaces);
        }

        if let (Some(thinning), Some(walker)) = (&mut self.thinning, &mut self.walker)
            && thinning.is_due(&self.samples.tree)
        {
            thinning.thin(&mut self.samples);
            walker.forget_tree();
        }
    }

    /// Whether `--region` leaves a sample out.
    fn is_outside_region(&self, sample: &Sample) -> bool {
        self.wanted.only_in_regions && self.nests.of(sample.tid).is_none()
    }

    /// Counts a sample in its cell. Its event's total has all samples, since it is compared with
    /// the event's count.
    fn add_tree_sample(&mut self, sample: &Sample) {
        let Samples {
            spaces,
            events,
            cells,
            cells_by_nest,
            ..
        } = &mut self.samples;
        events[sample.event].total.samples += 1;

        let nest = self.nests.of(sample.tid);
        if nest.is_none() && self.wanted.only_in_regions {
            return;
        }
        let is_idle = sample.pid == 0 && sample.mode == misc::KERNEL && !self.tasks.selects_idle();
        if !is_idle && self.tasks.add(sample, SampleWeight::default()) {
            spaces.advance_to(sample.pid, sample.time);
            let address = sampled_address(sample, spaces);
            let cell = Cell::new(sample.event, sample.time);
            *cells.entry((address, cell)).or_default() += 1;
            if let Some(nest) = nest {
                *cells_by_nest.entry((nest, cell)).or_default() += 1;
            }
        }
    }

    /// Counts a leader's sample once for each member of its group. The period is what the member
    /// has counted since the leader's last sample.
    fn count_group(&mut self, sample: &Sample, address: AddressId, stack: Option<Stack>) {
        for (id, count) in sample.counts.iter() {
            let Some(event) = self.decoder.event_of(id) else {
                continue;
            };

            let thread = if self.decoder.counts_by_thread(event) {
                sample.tid
            } else {
                0
            };
            let last_count = self.last_counts.insert((id, thread), count).unwrap_or(0);
            let period = count.saturating_sub(last_count);
            if period > 0 {
                self.count(
                    &Sample {
                        event,
                        period,
                        ..*sample
                    },
                    address,
                    stack,
                );
            }
        }
    }

    /// Adds a sample to the sums of its event.
    fn count(&mut self, sample: &Sample, address: AddressId, stack: Option<Stack>) {
        let source = DataSource(sample.data_source);
        let is_access = match self.wanted.access {
            Some(access) => source.is(access),
            None => source.is_load_or_store() && self.may_show_memory[sample.event],
        };

        // Other instructions are left out, but only once an access has shown that the PMU tells
        // them apart. Without that, a PMU that reports no data source would give no samples.
        if self.wanted.access.is_some() {
            let has_accesses = !self.samples.events[sample.event]
                .accesses
                .by_site
                .is_empty();
            if has_accesses && !is_access {
                return;
            }
            if is_access && !has_accesses {
                self.discard_samples(sample.event);
            }
        }

        let event = &mut self.samples.events[sample.event];
        let weight = SampleWeight {
            period: sample.period,
            samples: 1,
        };
        // A task of another PID namespace has pid 0 too, but the idle task never leaves the kernel.
        if sample.pid == 0 && sample.mode == misc::KERNEL && self.skips_idle[sample.event] {
            event.idle.add(weight);
            return;
        }
        let nest = self.nests.of(sample.tid);
        if nest.is_none() && self.wanted.only_in_regions {
            event.outside_region += 1;
            return;
        }
        if !self.tasks.add(sample, weight) {
            event.unselected += 1;
            return;
        }

        if is_access {
            event.accesses.add(address, sample);
            self.samples.lines.add(address, sample);
        }

        event.total.add(weight);
        event.has_exact |= sample.is_exact;
        event.by_site.entry(address).or_default().add(weight);
        if let Some(nest) = nest {
            let stack = stack.map(|stack| stack.node);
            let site = NestSite {
                nest,
                address,
                stack,
            };
            event.by_nest.entry(site).or_default().add(weight);
        }

        let Some(stack) = stack else { return };
        event.cut_stacks += u64::from(stack.is_cut);
        event.by_stack.entry(stack.node).or_default().add(weight);
        if self.wanted.timeline {
            self.samples.timeline.add(sample, stack.node);
        }
    }

    /// Forgets the samples that the event with this index has had so far.
    fn discard_samples(&mut self, index: usize) {
        let event = &mut self.samples.events[index];
        event.total = SampleWeight::default();
        event.by_site = FxHashMap::default();
        event.by_stack = FxHashMap::default();
        event.by_nest = FxHashMap::default();
        event.by_process_name.clear();
        event.threads.clear();
        self.tasks.discard(index);
        event.cut_stacks = 0;
        self.samples.timeline.discard(index);
    }
}
