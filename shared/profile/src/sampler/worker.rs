//! The thread that takes the rounds of records, so that the loop never waits for their sorting.

use super::SamplerOptions;
use crate::{
    collect::{Collector, Origin, Samples},
    decode::{Raw, SampledEvent},
    perfdata::{Header, Writer},
};
use shared::{Error, Result, probe::regions::Transition};
use std::{
    fs::File,
    io,
    sync::mpsc::{self, Receiver, SyncSender},
    thread::{self, JoinHandle},
};

/// The rounds that may wait while the collector loads a large binary's unwinding tables.
const BACKLOG: usize = 64;
const MOST_BACKLOG_BYTES: usize = 1 << 30;

enum Message {
    Round(Vec<u8>),
    Event(SampledEvent),
    Transitions(Vec<Transition>),
}

pub(super) struct Worker {
    sender: SyncSender<Message>,
    /// It is taken once the thread has stopped early, for its error.
    thread: Option<JoinHandle<Result<Samples>>>,
}

impl Worker {
    pub fn start(header: &Header, options: &SamplerOptions, largest_round: usize) -> Result<Self> {
        let collector = Collector::new(
            &header.sources,
            &header.arch,
            options.wanted.clone(),
            Origin::live(),
        )?;
        let backlog = BACKLOG.min(MOST_BACKLOG_BYTES / largest_round.max(1));
        let (sender, receiver) = mpsc::sync_channel(backlog);

        let perf_data = options.perf_data.clone();
        let header = header.clone();
        let thread = thread::Builder::new()
            .spawn(move || work(receiver, collector, perf_data.as_deref(), &header))
            .map_err(|error| Error::unmeasurable(format!("cannot start a thread: {error}")))?;
        Ok(Self {
            sender,
            thread: Some(thread),
        })
    }

    pub fn add_round(&mut self, records: Vec<u8>) -> Result<()> {
        self.send(Message::Round(records))
    }

    pub fn add_event(&mut self, event: SampledEvent) -> Result<()> {
        self.send(Message::Event(event))
    }

    pub fn add_transitions(&mut self, transitions: &[Transition]) -> Result<()> {
        self.send(Message::Transitions(transitions.into()))
    }

    pub fn finish(self) -> Result<Samples> {
        drop(self.sender);
        join(self.thread)
    }

    fn send(&mut self, message: Message) -> Result<()> {
        match self.sender.send(message) {
            Ok(()) => Ok(()),
            Err(_) => join(self.thread.take()).and(Err(stopped())),
        }
    }
}

fn work(
    messages: Receiver<Message>,
    mut collector: Collector,
    perf_data: Option<&File>,
    header: &Header,
) -> Result<Samples> {
    let mut writer = perf_data
        .map(|file| Writer::new(file, header))
        .transpose()
        .map_err(cannot_save)?;

    for message in messages {
        match message {
            Message::Event(event) => collector.add_event(event),
            Message::Transitions(transitions) => {
                for transition in transitions {
                    collector.push_transition(transition);
                }
            }
            Message::Round(records) => {
                if let Some(writer) = &mut writer {
                    writer.round(&records).map_err(cannot_save)?;
                }
                for raw in Raw::all(&records) {
                    collector.push(raw);
                }
                collector.end_round();
                collector.flush();
            }
        }
    }

    if let Some(writer) = writer {
        writer.finish().map_err(cannot_save)?;
    }
    Ok(collector.finish())
}

fn join(thread: Option<JoinHandle<Result<Samples>>>) -> Result<Samples> {
    thread.ok_or_else(stopped)?.join().map_err(|_| stopped())?
}

fn stopped() -> Error {
    Error::unmeasurable("the thread that counts the samples has stopped")
}

fn cannot_save(error: io::Error) -> Error {
    Error::system_io("cannot write the recording", error)
}
