//! Finds the event of each record, and decodes the record by that event's layout.

use super::{Layout, Mmap, PerfEvent, Raw, SampledEvent, field, kind, misc};
use rustc_hash::FxHashMap;

/// How much of its copy of the user stack a sample keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeptStack {
    /// None of it.
    Nothing,
    /// The part that the kernel filled. A shallow stack leaves most of the room empty.
    Filled,
}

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
    #[inline(always)]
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

    /// Copies a sample into `buffer` with less room for its copy of the user stack, which is nearly
    /// all of its size. Gives `None` for a record that would not shrink to half.
    pub fn shrink<'b>(
        &self,
        raw: Raw,
        kept: KeptStack,
        buffer: &'b mut Vec<u8>,
    ) -> Option<Raw<'b>> {
        if !raw.is_sample() {
            return None;
        }
        let event = self.event_of_record(raw)?;
        let layout = &self.layouts[event];
        if !layout.has(field::STACK_USER) {
            return None;
        }

        let sample = layout.sample(event, raw)?;
        let (start, end) = sample.stack_fields;
        // A stack that fills its room counts as cut, so a word of the room stays empty.
        let room = match kept {
            KeptStack::Nothing => 0,
            KeptStack::Filled => sample.stack.len().next_multiple_of(8) + 8,
        };
        if 2 * room > end - start {
            return None;
        }

        buffer.clear();
        buffer.extend([0; Raw::HEADER]);
        buffer.extend(&raw.body.0[..start]);
        buffer.extend((room as u64).to_le_bytes());
        if kept == KeptStack::Filled {
            let room_end = buffer.len() + room;
            buffer.extend(sample.stack);
            buffer.resize(room_end, 0);
            buffer.extend((sample.stack.len() as u64).to_le_bytes());
        }
        buffer.extend(&raw.body.0[end..]);

        let header = Raw::header(raw.kind, raw.misc, buffer.len() as u16);
        buffer[..Raw::HEADER].copy_from_slice(&header);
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
