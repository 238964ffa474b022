//! Puts the records of many rings into the order of their times.

use crate::decode::Raw;

/// Past this size, the older half of the queue goes on without waiting for the end of a round.
/// That bounds the memory for a recording that marks no rounds.
const MAX_QUEUE_BYTES: usize = 128 << 20;

/// Holds each record until no older one can come.
///
/// A round is one pass over all rings. A record may be older than some of the round before its
/// own, but not older than any of the round before that.
///
/// The methods pass the records that are ready to `emit`, the oldest first.
#[derive(Default)]
pub struct OrderingQueue {
    /// The waiting records, in the order in which they came.
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    /// The newest time of any record so far.
    newest_time: u64,
    /// The newest time at the end of the last round. When this round ends, nothing older can come.
    settled_time: u64,
}

/// A waiting record. Entries sort by time, and those of one time in the order in which they came.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    time: u64,
    /// The offset of the record in `OrderingQueue::bytes`.
    start: usize,
}

impl OrderingQueue {
    /// Adds a record. One without a time stays behind all records that came before it.
    pub fn push(&mut self, raw: Raw, time: Option<u64>, emit: impl FnMut(&[u8])) {
        let time = match time {
            None | Some(u64::MAX) => self.newest_time,
            Some(time) => time,
        };
        self.newest_time = self.newest_time.max(time);
        self.entries.push(Entry {
            time,
            start: self.bytes.len(),
        });
        self.bytes.extend_from_slice(raw.whole);

        if self.bytes.len() + size_of_val(&self.entries[..]) > MAX_QUEUE_BYTES {
            self.entries.sort();
            self.emit_first(self.entries.len().div_ceil(2), emit);
        }
    }

    /// Emits the records that are no newer than the newest of the round before this one.
    pub fn end_round(&mut self, emit: impl FnMut(&[u8])) {
        self.entries.sort();
        let ready = self
            .entries
            .partition_point(|entry| entry.time <= self.settled_time);
        self.emit_first(ready, emit);

        self.settled_time = self.newest_time;
    }

    /// Emits all records that are left.
    pub fn finish(mut self, emit: impl FnMut(&[u8])) {
        self.entries.sort();
        self.emit_first(self.entries.len(), emit);
    }

    /// Emits and removes the records of the first `count` entries.
    fn emit_first(&mut self, count: usize, mut emit: impl FnMut(&[u8])) {
        for entry in self.entries.drain(..count) {
            if let Some(raw) = Raw::first(&self.bytes[entry.start..]) {
                emit(raw.whole);
            }
        }
        self.compact();
    }

    /// Moves the waiting records to the front of the buffer, over those that have gone.
    fn compact(&mut self) {
        self.entries.sort_by_key(|entry| entry.start);

        let mut end = 0;
        for entry in &mut self.entries {
            let size = Raw::size(&self.bytes[entry.start..]).unwrap_or(0);
            self.bytes.copy_within(entry.start..entry.start + size, end);
            entry.start = end;
            end += size;
        }
        self.bytes.truncate(end);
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
    fn without_rounds_the_older_half_goes_on_at_the_limit() {
        let bytes = record(kind::SAMPLE, 0, &[0; 8000]);
        let raw = Raw::first(&bytes).unwrap();
        let fitting = MAX_QUEUE_BYTES / (bytes.len() + size_of::<Entry>());
        let mut queue = OrderingQueue::default();
        let mut emitted = 0;

        for time in 0..=fitting as u64 {
            assert_eq!(emitted, 0);
            queue.push(raw, Some(time), |_| emitted += 1);
        }

        assert_eq!(emitted, (fitting + 1).div_ceil(2));
        assert_eq!(queue.entries[0].time, emitted as u64);
        assert_eq!(queue.bytes.len(), (fitting + 1 - emitted) * bytes.len());
    }
}
