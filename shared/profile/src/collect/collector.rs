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
