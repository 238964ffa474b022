//! Puts the records of many rings into the order of their times.

use crate::decode::Raw;

/// A round ends at this size, which bounds the memory for a recording that marks no rounds.
const MAX_ROUND_BYTES: usize = 64 << 20;
/// It also ends when so many records wait, since small ones take less room than their entries.
const MAX_WAITING_RECORDS: usize = 2 << 20;

/// Holds each record until no older one can come.
///
/// A round is one pass over all rings. A record may be older than some of the round before its
/// own, but not older than any of the round before that. So no record waits for longer than to the
/// end of the next round, and two buffers take turns.
///
/// The methods pass the records that are ready to `emit`, the oldest first.
#[derive(Default)]
pub struct OrderingQueue {
    /// The records of the last round and of this one, each in the order in which they came.
    buffers: [Vec<u8>; 2],
    /// The index of this round's buffer.
    current: usize,
    entries: Vec<Entry>,
    /// The newest time of any record so far.
    newest_time: u64,
    /// The newest time at the end of the last round. When this round ends, nothing older can come.
    settled_time: u64,
}

/// A waiting record.
struct Entry {
    time: u64,
    /// The index of its buffer, and its offset there.
    buffer: u32,
    start: u32,
}

impl OrderingQueue {
    /// Adds a record. One without a time stays behind all records that came before it.
    pub fn push(&mut self, raw: Raw, time: Option<u64>, emit: impl FnMut(&[u8])) {
        let time = match time {
            None | Some(u64::MAX) => self.newest_time,
            Some(time) => time,
        };
        self.newest_time = self.newest_time.max(time);

        let buffer = &mut self.buffers[self.current];
        self.entries.push(Entry {
            time,
            buffer: self.current as u32,
            start: buffer.len() as u32,
        });
        buffer.extend_from_slice(raw.whole);

        if buffer.len() > MAX_ROUND_BYTES || self.entries.len() > MAX_WAITING_RECORDS {
            self.end_round(emit);
        }
    }

    /// Emits the records that are no newer than the newest of the round before this one.
    pub fn end_round(&mut self, mut emit: impl FnMut(&[u8])) {
        // The sort is stable, so records of one time stay in the order in which they came.
        self.entries.sort_by_key(|entry| entry.time);
        let ready = self
            .entries
            .partition_point(|entry| entry.time <= self.settled_time);
        for entry in self.entries.drain(..ready) {
            let bytes = &self.buffers[entry.buffer as usize][entry.start as usize..];
            if let Some(raw) = Raw::first(bytes) {
                emit(raw.whole);
            }
        }

        self.settled_time = self.newest_time;
        self.current = 1 - self.current;
        self.buffers[self.current].clear();
    }

    /// Emits all records that are left.
    pub fn finish(mut self, emit: impl FnMut(&[u8])) {
        self.settled_time = self.newest_time;
        self.end_round(emit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode::{kind, testing::record};

    /// A queue, and the numbers of the records that it has emitted.
    #[derive(Default)]
    struct Harness {
        queue: OrderingQueue,
        emitted: Vec<u64>,
    }

    /// The number of a record, which each of its words must hold.
    fn number_of(record: &[u8]) -> u64 {
        let words: Vec<_> = Raw::first(record)
            .unwrap()
            .body
            .remaining_words()
            .iter()
            .collect();
        assert!(words.iter().all(|&word| word == words[0]), "{words:?}");
        words[0]
    }

    impl Harness {
        /// Pushes a record whose size depends on its number.
        fn push(&mut self, number: u64, time: Option<u64>) {
            let bytes = record(kind::SAMPLE, 0, &vec![number; 1 + number as usize % 5]);
            let raw = Raw::first(&bytes).unwrap();
            self.queue
                .push(raw, time, |record| self.emitted.push(number_of(record)));
        }

        fn round(&mut self, times: &[u64]) {
            for &time in times {
                self.push(time, Some(time));
            }
            self.queue
                .end_round(|record| self.emitted.push(number_of(record)));
        }

        fn finish(mut self) -> Vec<u64> {
            self.queue
                .finish(|record| self.emitted.push(number_of(record)));
            self.emitted
        }
    }

    #[test]
    fn a_record_waits_for_the_end_of_the_next_round() {
        let mut harness = Harness::default();

        harness.round(&[20, 10, 30]);
        assert!(harness.emitted.is_empty());

        harness.round(&[25, 40]);
        assert_eq!(harness.emitted, [10, 20, 25, 30]);
        assert_eq!(harness.finish(), [10, 20, 25, 30, 40]);
    }

    #[test]
    fn records_of_one_time_or_of_none_keep_their_order() {
        let mut harness = Harness::default();
        harness.push(1, Some(7));
        harness.push(2, None);
        harness.push(3, Some(7));
        harness.push(4, Some(u64::MAX));
        harness.push(5, Some(8));
        harness.push(0, Some(6));

        assert_eq!(harness.finish(), [0, 1, 2, 3, 4, 5]);
    }

    #[test]
    fn rings_that_fill_while_they_are_read_come_out_in_order() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut harness = Harness::default();
            let mut rings = vec![Vec::new(); random.usize(1..6)];
            let mut now = 0;

            for _ in 0..20 {
                let mut round = Vec::new();
                for ring in 0..rings.len() {
                    for _ in 0..random.usize(..5) {
                        now += 1;
                        let writer = random.usize(..rings.len());
                        rings[writer].push(now);
                    }
                    round.append(&mut rings[ring]);
                }
                harness.round(&round);
            }
            harness.round(&rings.concat());

            assert_eq!(harness.finish(), Vec::from_iter(1..=now), "seed {seed}");
        }
    }

    #[test]
    fn without_rounds_one_ends_at_the_limit() {
        let bytes = record(kind::SAMPLE, 0, &[0; 8000]);
        let raw = Raw::first(&bytes).unwrap();
        let per_round = MAX_ROUND_BYTES / bytes.len() + 1;
        let mut queue = OrderingQueue::default();
        let mut emitted = 0;

        for time in 1..=2 * per_round as u64 {
            assert_eq!(emitted, 0);
            queue.push(raw, Some(time), |_| emitted += 1);
        }

        assert_eq!(emitted, per_round);
        assert_eq!(queue.entries[0].time, per_round as u64 + 1);
        assert_eq!(queue.buffers.concat().len(), per_round * bytes.len());
    }
}
