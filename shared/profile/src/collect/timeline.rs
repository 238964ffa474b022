//! Every sample with its time, by thread, for viewers that show a run as it went.

use super::NodeId;
use crate::decode::Sample;
use rustc_hash::FxHashMap;

/// The samples of all threads.
#[derive(Debug, Default)]
pub struct Timeline {
    /// The samples of each thread, by its process id and thread id.
    pub threads: FxHashMap<(u32, u32), Vec<Moment>>,
    /// The last name of each thread.
    names: FxHashMap<u32, String>,
}

/// One sample on the timeline.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    /// The time of the sample in nanoseconds.
    pub time: u64,
    /// How many events the sample stands for.
    pub period: u64,
    /// The index of the sample's event in [`Samples::events`](super::Samples::events).
    pub event: u32,
    /// The sample's call stack in [`Samples::tree`](super::Samples::tree).
    pub stack: NodeId,
}

impl Timeline {
    /// The last name of a thread, or else its id.
    pub fn name_of(&self, tid: u32) -> String {
        match self.names.get(&tid) {
            Some(name) => name.clone(),
            None => tid.to_string(),
        }
    }

    pub(super) fn add(&mut self, sample: &Sample, stack: NodeId) {
        let moments = self.threads.entry((sample.pid, sample.tid)).or_default();
        moments.push(Moment {
            time: sample.time,
            period: sample.period,
            event: sample.event as u32,
            stack,
        });
    }

    pub(super) fn rename(&mut self, tid: u32, name: &[u8]) {
        self.names.insert(tid, String::from_utf8_lossy(name).into());
    }

    /// Gives a new thread the name of the one that made it.
    pub(super) fn fork(&mut self, tid: u32, parent_tid: u32) {
        if let Some(name) = self.names.get(&parent_tid) {
            self.names.insert(tid, name.clone());
        }
    }

    /// Forgets the samples of the event with this index.
    pub(super) fn discard(&mut self, event: usize) {
        for moments in self.threads.values_mut() {
            moments.retain(|moment| moment.event as usize != event);
        }
    }
}
