//! Puts records in order, while another thread counts them. Each of the two takes about half of the time.

use super::{Origin, Samples, Wanted, fold::Aggregators, order::Queue};
use crate::decode::{Decoder, Raw, SampledEvent};
use shared::{Error, Result};
use std::{
    mem, panic,
    path::PathBuf,
    sync::mpsc::{Receiver, SyncSender, channel, sync_channel},
    thread::{self, JoinHandle},
};

const BATCH_BYTES: usize = 64 << 10;
const MOST_BATCHES: usize = 32;

pub struct Collector {
    decoder: Decoder,
    keeps_stacks: bool,
    /// Room for a sample without its stack.
    shortened: Vec<u8>,
    queue: Queue,
    outbox: Outbox,
    folding: JoinHandle<Samples>,
}

enum Work {
    Records(Vec<u8>),
    BuildId(PathBuf, Vec<u8>),
    Event(SampledEvent),
}

struct Outbox {
    records: Vec<u8>,
    /// It fails only after a panic, which `finish` passes on.
    sender: SyncSender<Work>,
    /// Buffers come back, since new ones would fault in page by page.
    emptied: Receiver<Vec<u8>>,
}

impl Collector {
    pub fn new(
        sources: &[SampledEvent],
        arch: &str,
        wanted: Wanted,
        origin: Origin,
    ) -> Result<Self> {
        let (mut fold, (sender, works)) = (
            Aggregators::new(sources, arch, wanted, origin),
            sync_channel(MOST_BATCHES),
        );
        let (give_back, emptied) = channel();
        let folding = thread::Builder::new().spawn(move || {
            for work in works {
                match work {
                    Work::Records(mut records) => {
                        Raw::all(&records).for_each(|raw| fold.record(raw));
                        records.clear();
                        let _ = give_back.send(records);
                    }
                    Work::BuildId(path, id) => fold.samples.spaces.modules.expect(path, id),
                    Work::Event(event) => fold.add_event(&event),
                }
            }
            fold.finish()
        });
        Ok(Self {
            decoder: Decoder::new(sources),
            keeps_stacks: wanted.stacks,
            shortened: Vec::new(),
            queue: Queue::default(),
            outbox: Outbox {
                records: Vec::new(),
                sender,
                emptied,
            },
            folding: folding
                .map_err(|error| Error::unmeasurable(format!("cannot start a thread: {error}")))?,
        })
    }

    /// Adds an event to a collection that has begun, at the next index of [`Samples::events`].
    ///
    /// Records that are pushed after this call may carry the event's ids. All events must have
    /// `PERF_SAMPLE_IDENTIFIER` and list their ids, even one that began alone.
    pub fn add_event(&mut self, event: SampledEvent) {
        self.decoder.add_event(&event);
        let _ = self.outbox.sender.send(Work::Event(event));
    }

    /// The file at `path` had this build id.
    pub fn expect(&mut self, path: PathBuf, build_id: Vec<u8>) {
        let _ = self.outbox.sender.send(Work::BuildId(path, build_id));
    }

    pub fn push(&mut self, raw: Raw) {
        let shortened =
            (!self.keeps_stacks).then(|| self.decoder.without_stack(raw, &mut self.shortened));
        let raw = shortened.flatten().unwrap_or(raw);
        self.queue.push(raw, self.decoder.time(raw), |record| {
            self.outbox.add(record)
        });
    }

    /// All rings have been emptied once more.
    pub fn end_round(&mut self) {
        self.queue.end_round(|record| self.outbox.add(record));
    }

    /// Has the records counted that are in order, however few.
    pub fn flush(&mut self) {
        self.outbox.send();
    }

    pub fn finish(self) -> Samples {
        let Self {
            queue,
            mut outbox,
            folding,
            ..
        } = self;
        queue.finish(|record| outbox.add(record));
        outbox.send();
        drop(outbox);
        folding
            .join()
            .unwrap_or_else(|cause| panic::resume_unwind(cause))
    }
}

impl Outbox {
    fn add(&mut self, record: &[u8]) {
        if self.records.len() + record.len() > BATCH_BYTES {
            self.send();
        }
        self.records.extend_from_slice(record);
    }

    fn send(&mut self) {
        if !self.records.is_empty() {
            let next = self
                .emptied
                .try_recv()
                .unwrap_or_else(|_| Vec::with_capacity(BATCH_BYTES));
            let _ = self
                .sender
                .send(Work::Records(mem::replace(&mut self.records, next)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode::{
        field::{CALLCHAIN, IDENTIFIER, IP, STACK_USER, TIME},
        testing::{event, kernel_sample},
    };

    fn push_sample(collector: &mut Collector, words: &[u64]) {
        collector.push(Raw::first(&kernel_sample(words)).unwrap());
    }

    /// Collects two samples of a plain event, and between them one of an event that joins.
    fn collect_with_late_event(wanted: Wanted) -> Samples {
        let plain = IDENTIFIER | IP | TIME;
        let first = [event(plain, 7)];
        let mut collector = Collector::new(&first, "x86_64", wanted, Origin::live()).unwrap();
        push_sample(&mut collector, &[7, 0x100, 1]);
        collector.end_round();
        collector.end_round();
        collector.flush();

        collector.add_event(event(plain | CALLCHAIN | STACK_USER, 8));
        let chain = [2, 0x200, 0x301];
        let stack = [8, 0xabc, 0];
        push_sample(&mut collector, &[[8, 0x200, 2], chain, stack].concat());
        push_sample(&mut collector, &[7, 0x100, 3]);
        collector.finish()
    }

    fn stacks_of(samples: &Samples, event: usize) -> Vec<(Vec<u64>, u64)> {
        let offset = |frame| samples.spaces.sites[frame as usize].offset;
        let stacks = samples.events[event].by_stack.iter();
        stacks
            .map(|(&stack, weight)| {
                (
                    samples.tree.frames(stack).map(offset).collect(),
                    weight.samples,
                )
            })
            .collect()
    }

    #[test]
    fn an_event_joins_a_collection_of_one() {
        let samples = collect_with_late_event(Wanted::default());

        let totals: Vec<_> = samples.events.iter().map(|it| it.total.samples).collect();
        assert_eq!(totals, [2, 1]);
        assert_eq!(samples.damaged, 0);
        assert_eq!(samples.span, Some((1, 3)));
    }

    #[test]
    fn the_first_event_with_callers_may_join_late() {
        let samples = collect_with_late_event(Wanted {
            stacks: true,
            ..Wanted::default()
        });

        assert_eq!(stacks_of(&samples, 0), [(vec![0x100], 2)]);
        assert_eq!(stacks_of(&samples, 1), [(vec![0x200, 0x300], 1)]);
    }
}
