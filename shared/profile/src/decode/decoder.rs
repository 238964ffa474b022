//! Finds the event of each record, and decodes the record by that event's layout.

use super::{Layout, Mmap, PerfEvent, Raw, SampledEvent, field, kind, misc};
use rustc_hash::FxHashMap;

/// Decodes the records of a set of events, each of which it knows by its index.
#[derive(Default)]
pub struct Decoder {
    layouts: Vec<Layout>,
    events_by_id: FxHashMap<u64, usize>,
}

impl Decoder {
    /// Makes a decoder for the records of `events`.
    pub fn new(events: &[SampledEvent]) -> Self {
        let mut decoder = Self::default();
        for event in events {
            decoder.add_event(event);
        }
        decoder
    }

    /// Makes the records of one more event known. The event gets the next index.
    pub fn add_event(&mut self, event: &SampledEvent) {
        let index = self.layouts.len();
        self.layouts.push(Layout::of(&event.attr));
        self.events_by_id
            .extend(event.ids.iter().map(|&id| (id, index)));
    }

    /// The index of the event that has this id.
    pub fn event_of(&self, id: u64) -> Option<usize> {
        self.events_by_id.get(&id).copied()
    }

    /// Whether each count of `event` in a sample is one thread's, as an inherited event's is.
    pub fn counts_by_thread(&self, event: usize) -> bool {
        self.layouts[event].inherit
    }

    /// The time of a record in nanoseconds, if it has one.
    pub fn time(&self, raw: Raw) -> Option<u64> {
        self.layouts[self.event_of_record(raw)?].time(raw)
    }

    /// Decodes a record. Gives `None` if it is damaged, or is the sample of an unknown event.
    pub fn decode<'a>(&self, raw: Raw<'a>) -> Option<PerfEvent<'a>> {
        let event = self.event_of_record(raw)?;
        let mut body = raw.body;

        Some(match raw.kind {
            kind::SAMPLE => PerfEvent::Sample(self.layouts[event].sample(event, raw)?),
            kind::MMAP | kind::MMAP2 if !raw.has(misc::MMAP_DATA) => {
                PerfEvent::Mmap(Mmap::decode(raw)?)
            }
            kind::COMM => PerfEvent::comm(raw)?,
            kind::FORK | kind::EXIT => PerfEvent::task(raw)?,
            kind::LOST => PerfEvent::RingFull {
                event: self.event_of(body.u64()?).unwrap_or(event),
                count: body.u64()?,
            },
            kind::LOST_SAMPLES if !raw.has(misc::LOST_SAMPLES_BPF) => PerfEvent::LostSamples {
                event,
                count: body.u64()?,
            },
            kind::THROTTLE => {
                let _time = body.u64()?;
                let event = self.event_of(body.u64()?).unwrap_or(event);
                PerfEvent::Throttled { event }
            }
            kind::CALLCHAIN_DEFERRED => {
                let cookie = body.u64()?;
                let length = body.u64()?;
                let frames = body.words(length)?;
                PerfEvent::UserFrames { cookie, frames }
            }
            _ => PerfEvent::Other,
        })
    }

    /// Copies a sample into `buffer` without its copy of the user stack, which is nearly all of its
    /// size. Gives `None` for a record that is not such a sample.
    pub fn without_stack<'b>(&self, raw: Raw, buffer: &'b mut Vec<u8>) -> Option<Raw<'b>> {
        if !raw.is_sample() {
            return None;
        }
        let event = self.event_of_record(raw)?;
        let layout = &self.layouts[event];
        if !layout.has(field::STACK_USER) {
            return None;
        }

        let (start, end) = layout.sample(event, raw)?.stack_fields;
        let before = &raw.body.0[..start];
        let empty_stack = 0u64.to_le_bytes();
        let after = &raw.body.0[end..];
        let size = Raw::HEADER + before.len() + empty_stack.len() + after.len();

        buffer.clear();
        buffer.extend(Raw::header(raw.kind, raw.misc, size as u16));
        buffer.extend(before);
        buffer.extend(empty_stack);
        buffer.extend(after);
        Raw::first(buffer)
    }

    /// The index of the event that wrote a record.
    fn event_of_record(&self, raw: Raw) -> Option<usize> {
        // All events of a stream keep the id in the same place, so any layout finds it.
        let first = self.layouts.first()?;
        if self.layouts.len() == 1 {
            return Some(0);
        }

        match first.id(raw) {
            // A recorder gives no id to the records that it synthesizes.
            None | Some(0) => Some(0),
            Some(id) if raw.is_sample() => self.event_of(id),
            // A mapping or a fork is worth having whichever event told of it.
            Some(id) => Some(self.event_of(id).unwrap_or(0)),
        }
    }
}
