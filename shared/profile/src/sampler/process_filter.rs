//! Keeps the records of the target's processes, of all those that the events of whole CPUs give.
//!
//! A process is the target's if its parent is. The rings are read one after the other, so a fork can
//! come a round later than the first records of its child, which therefore wait for one round:
//!
//! ```text
//! round   record               the target's processes   verdict
//! 1       8 maps ./worker      7                        waits
//! 1       9 maps /bin/other    7                        waits
//! 2       7 forks 8            7, 8                     kept, after the mapping of 8; that of 9 goes
//! ```

use crate::decode::{Decoder, PerfEvent, Raw};
use rustc_hash::FxHashSet;
use std::mem;

#[derive(Default)]
pub(super) struct ProcessFilter {
    /// The last round's records of unknown processes, without their samples.
    waiting: Vec<u8>,
}

impl ProcessFilter {
    /// Gives those records of a round that are of the `known` processes or of their descendants.
    pub fn keep(&mut self, round: &[u8], decoder: &Decoder, mut known: FxHashSet<u32>) -> Vec<u8> {
        let earlier = mem::take(&mut self.waiting);

        let mut forks = Vec::new();
        for raw in Raw::all(&earlier).chain(Raw::all(round)) {
            if let Some(PerfEvent::Fork {
                pid, parent_pid, ..
            }) = decoder.decode(raw)
            {
                forks.push((decoder.time(raw), parent_pid, pid));
            }
        }
        forks.sort_unstable();
        for (_, parent_pid, pid) in forks {
            if known.contains(&parent_pid) {
                known.insert(pid);
            }
        }

        let is_kept = |raw| process_of(raw, decoder).is_none_or(|pid| known.contains(&pid));
        let mut kept = Vec::new();
        for raw in Raw::all(&earlier).filter(|&raw| is_kept(raw)) {
            kept.extend_from_slice(raw.whole);
        }
        for raw in Raw::all(round) {
            if is_kept(raw) {
                kept.extend_from_slice(raw.whole);
            } else if !raw.is_sample() {
                self.waiting.extend_from_slice(raw.whole);
            }
        }
        kept
    }
}

/// The process that a record is about, if it is about one.
fn process_of(raw: Raw, decoder: &Decoder) -> Option<u32> {
    match decoder.decode(raw)? {
        PerfEvent::Sample(sample) => Some(sample.pid),
        PerfEvent::Mmap(mmap) => Some(mmap.pid),
        PerfEvent::Comm { pid, .. } | PerfEvent::Fork { pid, .. } | PerfEvent::Exit { pid, .. } => {
            Some(pid)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode::{
        field::TID,
        kind,
        testing::{event, kernel_sample, record},
    };

    fn pair(low: u64, high: u64) -> u64 {
        high << 32 | low
    }

    #[test]
    fn a_child_keeps_the_records_that_came_before_its_fork() {
        let decoder = Decoder::new(&[event(TID, 1)]);
        let sample = |pid| kernel_sample(&[pair(pid, pid)]);
        let name = |pid| record(kind::COMM, 0, &[pair(pid, pid), u64::from(b'x')]);
        let fork = |parent, pid| record(kind::FORK, 0, &[pair(pid, parent), pair(pid, parent), 0]);

        let mut filter = ProcessFilter::default();
        let mut keep = |round: &[Vec<u8>], known: &[u32]| {
            filter.keep(&round.concat(), &decoder, known.iter().copied().collect())
        };

        let first = [name(8), name(9), sample(9), sample(7)];
        assert_eq!(keep(&first, &[7]), sample(7));

        let second = [fork(7, 8), fork(9, 10), sample(8), sample(10)];
        assert_eq!(
            keep(&second, &[7]),
            [name(8), fork(7, 8), sample(8)].concat()
        );

        // An id that another process had is of no use to the child that gets it later.
        assert_eq!(keep(&[fork(8, 11)], &[7, 8]), fork(8, 11));
        assert_eq!(keep(&[fork(8, 9)], &[7, 8, 11]), fork(8, 9));
    }
}
