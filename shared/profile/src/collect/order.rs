//! Records from many rings into the order of their times.

use crate::decode::Raw;

/// Past this, the older half goes on without waiting for the end of a round.
const MOST_BYTES: usize = 128 << 20;

/// A round is one pass over all rings. No record is older than those of two rounds before it.
#[derive(Default)]
pub struct Queue {
    bytes: Vec<u8>,
    /// The time of each record, and where it starts.
    entries: Vec<(u64, usize)>,
    newest: u64,
    /// The newest time of the round before this one.
    settled: u64,
}

impl Queue {
    /// A record without a time keeps its place.
    pub fn push(&mut self, raw: Raw, time: Option<u64>, each: impl FnMut(&[u8])) {
        let time = time.filter(|&time| time != u64::MAX).unwrap_or(self.newest);
        self.newest = self.newest.max(time);
        self.entries.push((time, self.bytes.len()));
        self.bytes.extend_from_slice(raw.whole);
        if self.bytes.len() + size_of_val(&self.entries[..]) > MOST_BYTES {
            self.entries.sort();
            self.release(self.entries.len().div_ceil(2), each);
        }
    }

    pub fn end_round(&mut self, each: impl FnMut(&[u8])) {
        self.entries.sort();
        self.release(
            self.entries
                .partition_point(|&(time, _)| time <= self.settled),
            each,
        );
        self.settled = self.newest;
    }

    pub fn finish(mut self, each: impl FnMut(&[u8])) {
        self.settled = u64::MAX;
        self.end_round(each);
    }

    fn release(&mut self, count: usize, mut each: impl FnMut(&[u8])) {
        for (_, start) in self.entries.drain(..count) {
            Raw::first(&self.bytes[start..])
                .into_iter()
                .for_each(|raw| each(raw.whole));
        }
        self.entries.sort_by_key(|&(_, start)| start);
        let mut end = 0;
        for (_, start) in &mut self.entries {
            let size = Raw::size(&self.bytes[*start..]).unwrap_or(0);
            self.bytes.copy_within(*start..*start + size, end);
            (*start, end) = (end, end + size);
        }
        self.bytes.truncate(end);
    }
}
