//! Puts records in order, while another thread aggregates them. Each takes about half of the time.

use super::{Origin, Samples, Wanted, aggregate::Aggregators, nests, order::OrderingQueue};
use crate::decode::{Decoder, KeptStack, Raw, SampledEvent};
use shared::{Error, Result, probe::regions::Transition};
use std::{
    mem, panic,
    path::PathBuf,
    sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel},
    thread::{self, JoinHandle},
};

/// Records go to the aggregating thread in batches of up to this size. Each may wake that thread,
/// which in a virtual machine costs as much as to aggregate hundreds of samples.
const BATCH_BYTES: usize = 512 << 10;
/// The ordering side waits when it is this many messages ahead.
const MAX_PENDING_MESSAGES: usize = 4;

/// Turns the records of live rings or of a file into [`Samples`].
///
/// [`push`](Self::push) each record, call [`end_round`](Self::end_round) after each pass over the
/// rings, and take the result from [`finish`](Self::finish).
pub struct Collector {
    decoder: Decoder,
    kept_stack: KeptStack,
    /// The buffer for a sample whose copy of the stack has been shrunk.
    shrunk_sample: Vec<u8>,
    queue: OrderingQueue,
    batches: BatchSender,
    aggregating_thread: JoinHandle<Samples>,
}

impl Collector {
    /// Starts a collection of the records of `events`.
    ///
    /// `arch` is the sampled machine's architecture as `uname -m` gives it, or empty if that is not
    /// known. This fails only if no thread can be started.
    pub fn new(
        events: &[SampledEvent],
        arch: &str,
        wanted: Wanted,
        origin: Origin,
    ) -> Result<Self> {
        let kept_stack = if wanted.stacks {
            KeptStack::Filled
        } else {
            KeptStack::Nothing
        };
        let aggregators = Aggregators::new(events, arch, wanted, origin);
        let (message_sender, message_receiver) = sync_channel(MAX_PENDING_MESSAGES);
        let (buffer_sender, buffer_receiver) = channel();

        let aggregating_thread = thread::Builder::new()
            .spawn(move || aggregate(aggregators, message_receiver, buffer_sender))
            .map_err(|error| Error::unmeasurable(format!("cannot start a thread: {error}")))?;

        Ok(Self {
            decoder: Decoder::new(events),
            kept_stack,
            shrunk_sample: Vec::new(),
            queue: OrderingQueue::default(),
            batches: BatchSender {
                batch: Vec::new(),
                messages: message_sender,
                empty_buffers: buffer_receiver,
            },
            aggregating_thread,
        })
    }

    /// Adds an event to a collection that has begun, at the next index of [`Samples::events`].
    ///
    /// Records that are pushed after this call may carry the event's ids. All events must have
    /// `PERF_SAMPLE_IDENTIFIER` and list their ids, even one that began alone.
    pub fn add_event(&mut self, event: SampledEvent) {
        self.decoder.add_event(&event);
        self.batches.send(Message::Event(event));
    }

    /// Tells which build id the file at `path` had, for the mappings that do not say.
    pub fn add_build_id(&mut self, path: PathBuf, build_id: Vec<u8>) {
        self.batches.send(Message::BuildId(path, build_id));
    }

    /// Takes a record of the kernel, which need not be newer than those before it.
    pub fn push(&mut self, raw: Raw) {
        let shrunk = self
            .decoder
            .shrink(raw, self.kept_stack, &mut self.shrunk_sample);
        let raw = shrunk.unwrap_or(raw);

        let time = self.decoder.time(raw);
        self.queue
            .push(raw, time, |record| self.batches.add(record));
    }

    /// Takes a thread's entry into a region, or its leaving of one, like a record of the kernel.
    pub fn push_transition(&mut self, transition: Transition) {
        if let Some(raw) = Raw::first(&nests::encode(transition)) {
            let time = Some(transition.time_ns);
            self.queue
                .push(raw, time, |record| self.batches.add(record));
        }
    }

    /// Tells that all rings have been emptied once more, which lets the older records go on.
    pub fn end_round(&mut self) {
        self.queue.end_round(|record| self.batches.add(record));
    }

    /// Has the records aggregated that are in order, without waiting for a full batch.
    pub fn flush(&mut self) {
        self.batches.flush();
    }

    /// Aggregates the records that are left, and gives the result.
    pub fn finish(mut self) -> Samples {
        self.queue.finish(|record| self.batches.add(record));
        self.batches.flush();

        // The thread ends when its channel closes.
        drop(self.batches);
        self.aggregating_thread
            .join()
            .unwrap_or_else(|cause| panic::resume_unwind(cause))
    }
}

/// What the ordering side tells the aggregating thread.
enum Message {
    /// Whole records, in the order of their times.
    Records(Vec<u8>),
    BuildId(PathBuf, Vec<u8>),
    Event(SampledEvent),
}

/// The body of the aggregating thread.
fn aggregate(
    mut aggregators: Aggregators,
    messages: Receiver<Message>,
    empty_buffers: Sender<Vec<u8>>,
) -> Samples {
    for message in messages {
        match message {
            Message::Records(mut records) => {
                for raw in Raw::all(&records) {
                    aggregators.add_record(raw);
                }
                records.clear();
                let _ = empty_buffers.send(records);
            }
            Message::BuildId(path, build_id) => aggregators.add_build_id(path, build_id),
            Message::Event(event) => aggregators.add_event(&event),
        }
    }
    aggregators.finish()
}

/// Gathers records into batches, and sends them to the aggregating thread.
struct BatchSender {
    batch: Vec<u8>,
    messages: SyncSender<Message>,
    /// Buffers come back to be used again, since new ones would fault in page by page.
    empty_buffers: Receiver<Vec<u8>>,
}

impl BatchSender {
    fn add(&mut self, record: &[u8]) {
        if self.batch.len() + record.len() > BATCH_BYTES {
            self.flush();
        }
        self.batch.extend_from_slice(record);
    }

    fn flush(&mut self) {
        if self.batch.is_empty() {
            return;
        }

        let next = self
            .empty_buffers
            .try_recv()
            .unwrap_or_else(|_| Vec::with_capacity(BATCH_BYTES));
        let batch = mem::replace(&mut self.batch, next);
        self.send(Message::Records(batch));
    }

    fn send(&self, message: Message) {
        // This fails only after a panic of the thread, which `Collector::finish` passes on.
        let _ = self.messages.send(message);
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
