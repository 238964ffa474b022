//! A few stacks of each thread, which tell the threads that share a job from those that do not.

use super::NodeId;
use rustc_hash::FxHashMap;

/// The most threads that are told apart. Past that, the half with the fewest samples makes room.
const MAX_THREADS: usize = 4096;

/// When a thread was sampled, and in what code.
#[derive(Debug, Clone, Copy)]
pub struct ThreadTrace {
    /// The number of its samples.
    pub samples: u64,
    /// The times of the first and the last of them.
    pub span: (u64, u64),
    /// The stacks of its 1st, 2nd, 4th, 8th and so on sample, as far as they are the latest. So they
    /// come from all over its life.
    pub stacks: [NodeId; 4],
}

/// The traces of threads, by their ids.
#[derive(Debug, Default)]
pub struct ThreadTraces(FxHashMap<u32, ThreadTrace>);

impl ThreadTraces {
    /// The trace of a thread that was sampled.
    pub fn get(&self, tid: u32) -> Option<&ThreadTrace> {
        self.0.get(&tid)
    }

    /// Gives each stack its id in a new tree.
    pub(super) fn renumber(&mut self, mut new_id: impl FnMut(NodeId) -> NodeId) {
        for trace in self.0.values_mut() {
            trace.stacks = trace.stacks.map(&mut new_id);
        }
    }

    pub(super) fn add(&mut self, tid: u32, time: u64, stack: NodeId) {
        if self.0.len() == MAX_THREADS && !self.0.contains_key(&tid) {
            let mut counts: Vec<_> = self.0.values().map(|trace| trace.samples).collect();
            let median = *counts.select_nth_unstable(MAX_THREADS / 2).1;
            self.0.retain(|_, trace| trace.samples > median);
        }

        let first = ThreadTrace {
            samples: 0,
            span: (time, time),
            stacks: [stack; 4],
        };
        let trace = self.0.entry(tid).or_insert(first);
        trace.samples += 1;
        trace.span.1 = time;
        if trace.samples.is_power_of_two() {
            trace.stacks.rotate_left(1);
            trace.stacks[3] = stack;
        }
    }
}
