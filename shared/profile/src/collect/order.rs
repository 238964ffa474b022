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
