//! The threads that have inherited the sampler's events, by their fork and exit records.
//!
//! An event that is added during the run has to be opened on each of them. /proc could not tell
//! which thread started which, and its numbers differ inside a PID namespace.

use super::process_filter::ProcessFilter;
use crate::decode::{Decoder, PerfEvent, Raw, SampledEvent};
use rustc_hash::FxHashMap;
use shared::{analyse::LatencySums, target::Thread};
use std::{cmp::Reverse, mem, ops::Range};

pub(super) struct ThreadTracker {
    decoder: Decoder,
    /// The number of samples of each living thread.
    living: FxHashMap<Thread, u64>,
    /// The number of samples of each event.
    samples: Vec<u64>,
    /// The retire latencies of the events that have them, which are wanted while the run goes on.
    pub latencies: FxHashMap<usize, LatencySums>,
    /// How many threads and processes have started, and how many have ended.
    pub forks: u64,
    pub exits: u64,
    /// How many of those ended in the last round.
    pub latest_exits: usize,
    /// It is there once some event sees all that runs on its CPU.
    filter: Option<ProcessFilter>,
    /// A full ring may have dropped a fork.
    has_lost_records: bool,
}

impl ThreadTracker {
    pub fn new(threads: &[Thread], events: &[SampledEvent]) -> Self {
        Self {
            decoder: Decoder::new(events),
            living: threads.iter().map(|&thread| (thread, 0)).collect(),
            samples: vec![0; events.len()],
            latencies: FxHashMap::default(),
            forks: 0,
            exits: 0,
            latest_exits: 0,
            filter: None,
            has_lost_records: false,
        }
    }

    pub fn add_event(&mut self, event: &SampledEvent) {
        self.decoder.add_event(event);
        self.samples.push(0);
    }

    /// Takes in that the rounds have the records of other processes too from now on.
    pub fn expect_other_processes(&mut self) {
        self.filter.get_or_insert_default();
    }

    /// Takes the records of other processes out of a round, if it can have any.
    pub fn drop_other_processes(&mut self, round: &mut Vec<u8>) {
        if let Some(filter) = &mut self.filter {
            let known = self.living.keys().map(|thread| thread.pid).collect();
            *round = filter.keep(round, &self.decoder, known);
        }
    }

    /// After a loss, takes in the threads that `list` gives. A child whose fork was lost would be
    /// taken for another program's for good.
    pub fn recover(&mut self, list: impl FnOnce() -> Vec<Thread>) {
        if mem::take(&mut self.has_lost_records) && self.filter.is_some() {
            for thread in list() {
                self.living.entry(thread).or_default();
            }
        }
    }

    /// Takes in one round of records. They come ring by ring, so a thread's exit may come before
    /// its fork, and the exits are left to the end.
    pub fn observe(&mut self, round: &[u8]) {
        let mut exited = Vec::new();
        for raw in Raw::all(round) {
            match self.decoder.decode(raw) {
                Some(PerfEvent::Fork { pid, tid, .. }) => {
                    self.forks += 1;
                    self.living.entry(Thread { pid, tid }).or_default();
                }
                Some(PerfEvent::RingFull { .. }) => self.has_lost_records = true,
                Some(PerfEvent::Exit { pid, tid }) => exited.push(Thread { pid, tid }),
                Some(PerfEvent::Sample(sample)) => {
                    self.samples[sample.event] += 1;
                    if let Some(cycles) = sample.retire_latency {
                        let sums = self.latencies.entry(sample.event).or_default();
                        sums.add(cycles, sample.period, sample.time);
                    }
                    let thread = Thread {
                        pid: sample.pid,
                        tid: sample.tid,
                    };
                    if let Some(samples) = self.living.get_mut(&thread) {
                        *samples += 1;
                    }
                }
                _ => {}
            }
        }
        self.latest_exits = exited.len();
        self.exits += exited.len() as u64;
        for thread in exited {
            self.living.remove(&thread);
        }
    }

    /// The living threads, those with the most samples first.
    pub fn busiest(&self) -> Vec<Thread> {
        let mut threads: Vec<_> = self.living.keys().copied().collect();
        threads.sort_unstable_by_key(|thread| (Reverse(self.living[thread]), *thread));
        threads
    }

    pub fn samples(&self, events: Range<usize>) -> u64 {
        self.samples[events].iter().sum()
    }
}
