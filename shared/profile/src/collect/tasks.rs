//! Follows the names of threads, and adds up the samples of each thread and each process name.
//!
//! A sample is added only to its thread. The thread's sums go to the events when it runs another
//! program, some time after its exit, and at the end. An event keeps only its busiest threads, so
//! memory does not grow with the number of short processes.

use super::{EventSamples, SampleWeight};
use crate::decode::Sample;
use rustc_hash::FxHashMap;
use std::{cmp::Reverse, collections::VecDeque, mem};

/// Samples trail a thread's exit, so this many exited threads keep their names.
const MAX_EXITED_THREADS: usize = 4096;
/// An event keeps this many of its busiest threads.
const MAX_THREADS: usize = 256;
/// The processes with further names than these are added up as [`Comm::OTHERS`].
const MAX_PROCESS_NAMES: usize = 16_384;

/// The name of a thread, which the kernel cuts to 15 bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Comm([u8; 15]);

impl Comm {
    /// The name that perf gives to the kernel's idle task.
    const IDLE: Self = Self::new(b"swapper");
    const UNKNOWN: Self = Self::new(b"[unknown]");
    const OTHERS: Self = Self::new(b"[others]");

    const fn new(name: &[u8]) -> Self {
        let mut bytes = [0; 15];
        let mut index = 0;
        while index < name.len() && index < bytes.len() {
            bytes[index] = name[index];
            index += 1;
        }
        Self(bytes)
    }

    /// The name as text.
    pub fn text(&self) -> String {
        let name = String::from_utf8_lossy(&self.0);
        name.trim_end_matches('\0').into()
    }
}

/// The samples of one event in one thread, while that ran one program.
#[derive(Debug, Clone, Copy)]
pub struct ThreadSamples {
    /// The thread's process.
    pub pid: u32,
    /// The thread's id.
    pub tid: u32,
    /// The thread's last name.
    pub name: Comm,
    /// The weight of its samples.
    pub weight: SampleWeight,
}

struct Thread {
    pid: u32,
    name: Comm,
    /// The name of the main thread of its process.
    process_name: Comm,
    has_exited: bool,
    /// The weight of its samples, by the index of their event.
    weights: Vec<SampleWeight>,
}

impl Thread {
    /// Whether it or its process has one of these names. Any does, if there are none.
    fn is_among(&self, names: &[Comm]) -> bool {
        names.is_empty() || names.contains(&self.name) || names.contains(&self.process_name)
    }
}

/// The threads that are alive, and those that exited lately.
pub struct Tasks {
    threads: FxHashMap<u32, Thread>,
    /// The threads that have exited, the earliest first.
    exited: VecDeque<u32>,
    /// The names whose samples are kept. Without any, all are.
    selected: Vec<Comm>,
}

impl Tasks {
    pub fn new(selected: &[String]) -> Self {
        Self {
            threads: FxHashMap::default(),
            exited: VecDeque::new(),
            selected: selected.iter().map(|it| Comm::new(it.as_bytes())).collect(),
        }
    }

    /// Whether the idle task was asked for by its name.
    pub fn selects_idle(&self) -> bool {
        self.selected.contains(&Comm::IDLE)
    }

    /// Adds a sample to its thread. Gives false, and adds nothing, if its names are not selected.
    pub fn add(&mut self, sample: &Sample, weight: SampleWeight) -> bool {
        let thread = match self.threads.get_mut(&sample.tid) {
            Some(thread) => thread,
            None => {
                let name = match sample.pid {
                    0 => Comm::IDLE,
                    pid => self.name_of(pid),
                };
                let thread = self.new_thread(sample.pid, sample.tid, name);
                self.threads.entry(sample.tid).or_insert(thread)
            }
        };

        let is_selected = thread.is_among(&self.selected);
        if is_selected {
            if thread.weights.len() <= sample.event {
                thread.weights.resize(sample.event + 1, Default::default());
            }
            thread.weights[sample.event].add(weight);
        }
        is_selected
    }

    /// Whether the names of a sample's thread are selected, once the sample has been added.
    pub fn selects(&self, sample: &Sample) -> bool {
        match self.threads.get(&sample.tid) {
            Some(thread) => thread.is_among(&self.selected),
            None => self.selected.is_empty(),
        }
    }

    /// Starts a thread, which has the name of the one that made it.
    pub fn fork(&mut self, pid: u32, tid: u32, parent_tid: u32, events: &mut [EventSamples]) {
        let name = self.name_of(parent_tid);
        self.retire(tid, events);
        self.rename(pid, tid, &name.0);
    }

    /// Names a thread. Its earlier samples go by the new name too, unless it was retired.
    pub fn rename(&mut self, pid: u32, tid: u32, name: &[u8]) {
        let mut renamed = self.new_thread(pid, tid, Comm::new(name));
        if let Some(thread) = self.threads.remove(&tid) {
            renamed.weights = thread.weights;
        }
        self.threads.insert(tid, renamed);
    }

    /// Notes that a thread has ended, and retires one that ended long ago.
    pub fn exit(&mut self, tid: u32, events: &mut [EventSamples]) {
        let Some(thread) = self.threads.get_mut(&tid) else {
            return;
        };
        thread.has_exited = true;
        self.exited.push_back(tid);

        if self.exited.len() > MAX_EXITED_THREADS
            && let Some(oldest) = self.exited.pop_front()
            && self.threads.get(&oldest).is_some_and(|it| it.has_exited)
        {
            self.retire(oldest, events);
        }
    }

    /// Hands a thread's sums to the events, and forgets it.
    pub fn retire(&mut self, tid: u32, events: &mut [EventSamples]) {
        if let Some(thread) = self.threads.remove(&tid) {
            thread.hand_over(tid, events);
        }
    }

    /// Forgets the samples of the event with this index.
    pub fn discard(&mut self, event: usize) {
        for thread in self.threads.values_mut() {
            if let Some(weight) = thread.weights.get_mut(event) {
                *weight = SampleWeight::default();
            }
        }
    }

    /// Hands the sums of all threads to the events.
    pub fn finish(&mut self, events: &mut [EventSamples]) {
        for (tid, thread) in mem::take(&mut self.threads) {
            thread.hand_over(tid, events);
        }
        for event in events {
            keep_busiest(&mut event.threads);
        }
    }

    fn name_of(&self, tid: u32) -> Comm {
        self.threads.get(&tid).map_or(Comm::UNKNOWN, |it| it.name)
    }

    fn new_thread(&self, pid: u32, tid: u32, name: Comm) -> Thread {
        let process_name = match self.threads.get(&pid) {
            Some(main_thread) if pid != tid => main_thread.name,
            _ => name,
        };
        Thread {
            pid,
            name,
            process_name,
            has_exited: false,
            weights: Vec::new(),
        }
    }
}

impl Thread {
    fn hand_over(self, tid: u32, events: &mut [EventSamples]) {
        for (event, weight) in events.iter_mut().zip(self.weights) {
            if weight.samples == 0 {
                continue;
            }

            let has_room = event.by_process_name.len() < MAX_PROCESS_NAMES
                || event.by_process_name.contains_key(&self.process_name);
            let name = if has_room {
                self.process_name
            } else {
                Comm::OTHERS
            };
            event.by_process_name.entry(name).or_default().add(weight);

            event.threads.push(ThreadSamples {
                pid: self.pid,
                tid,
                name: self.name,
                weight,
            });
            if event.threads.len() >= 2 * MAX_THREADS {
                keep_busiest(&mut event.threads);
            }
        }
    }
}

fn keep_busiest(threads: &mut Vec<ThreadSamples>) {
    threads.sort_unstable_by_key(|thread| (Reverse(thread.weight), thread.tid, thread.name));
    threads.truncate(MAX_THREADS);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_short_processes_take_no_more_memory_and_lose_no_sample() {
        let mut events = [EventSamples::default()];
        let mut tasks = Tasks::new(&[]);
        tasks.rename(1, 1, b"make");

        for pid in 2..50_002 {
            tasks.fork(pid, pid, 1, &mut events);
            let sample = Sample {
                pid,
                tid: pid,
                ..Sample::default()
            };
            let weight = SampleWeight {
                period: pid.into(),
                samples: 1,
            };
            tasks.add(&sample, weight);
            tasks.exit(pid, &mut events);
        }
        assert_eq!(tasks.threads.len(), MAX_EXITED_THREADS + 1);
        assert!(events[0].threads.len() < 2 * MAX_THREADS);

        tasks.finish(&mut events);
        let make = events[0].by_process_name[&Comm::new(b"make")];
        assert_eq!(make.samples, 50_000);
        assert_eq!(events[0].threads[0].tid, 50_001);
    }
}
