//! The kernel's records into values: the one decoder, for live rings and for files.

mod bytes;
mod layout;
mod source;
#[cfg(test)]
pub(crate) mod testing;

pub use bytes::{Bytes, Words, bytes_of};
pub use layout::{Layout, Registers, Sample, field};
pub use source::{SampledEvent, is_helper};

use rustc_hash::FxHashMap;
use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

/// The `PERF_RECORD_*` numbers.
pub mod kind {
    pub(super) const MMAP: u32 = 1;
    pub(super) const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub(super) const EXIT: u32 = 4;
    pub(super) const THROTTLE: u32 = 5;
    pub(super) const FORK: u32 = 7;
    pub(super) const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const LOST_SAMPLES: u32 = 13;
}

/// The bits of a record's `misc`.
pub mod misc {
    pub(super) const MODE: u16 = 7;
    pub const KERNEL: u16 = 1;
    pub const USER: u16 = 2;
    /// A mapping that is not code; a name that exec gave; a fork that was made up for a running process.
    pub(super) const SPECIAL: u16 = 1 << 13;
    pub const BUILD_ID: u16 = 1 << 14;
    /// A sample whose address is the very instruction of the event.
    pub(super) const EXACT: u16 = 1 << 14;
    /// The samples were not lost, but dropped by a filter that the user gave perf.
    pub(super) const FILTERED: u16 = 1 << 15;
}

/// A record that is framed, but not decoded.
#[derive(Debug, Clone, Copy)]
pub struct Raw<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: Bytes<'a>,
    /// With its header.
    pub whole: &'a [u8],
}

impl<'a> Raw<'a> {
    pub const HEADER: usize = 8;

    pub fn header(kind: u32, misc: u16, size: u16) -> [u8; Raw::HEADER] {
        (u64::from(kind) | u64::from(misc) << 32 | u64::from(size) << 48).to_le_bytes()
    }

    /// The size that a header claims.
    pub fn size(bytes: &[u8]) -> Option<usize> {
        Bytes(bytes.get(6..)?).u16().map(usize::from)
    }

    /// The record at the start of `bytes`; None if it is not whole.
    pub fn first(bytes: &'a [u8]) -> Option<Self> {
        let whole = bytes.get(..Self::size(bytes)?)?;
        let mut body = Bytes(whole);
        let (kind, misc, _size) = (body.u32()?, body.u16()?, body.u16()?);
        Some(Self {
            kind,
            misc,
            body,
            whole,
        })
    }

    pub fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            Self::first(bytes).inspect(|raw| bytes = &bytes[raw.whole.len()..])
        })
    }
}

#[derive(Debug, Clone, Copy)]
pub enum PerfEvent<'a> {
    Sample(Sample<'a>),
    Map(Map<'a>),
    Name {
        pid: u32,
        tid: u32,
        name: &'a [u8],
        exec: bool,
    },
    Fork {
        pid: u32,
        tid: u32,
        parent_pid: u32,
        parent_tid: u32,
        /// It was made up for a process that was running, whose own mappings follow.
        made_up: bool,
    },
    Exit {
        pid: u32,
        tid: u32,
    },
    /// Records of any event that did not fit the ring.
    RingFull {
        event: usize,
        count: u64,
    },
    Lost {
        event: usize,
        count: u64,
    },
    Throttled {
        event: usize,
    },
    Other,
}

/// Code that was mapped into a process or the kernel.
#[derive(Debug, Clone, Copy)]
pub struct Map<'a> {
    pub kernel: bool,
    pub pid: u32,
    pub start: u64,
    pub length: u64,
    pub file_offset: u64,
    pub path: &'a Path,
    /// Empty or 0 where the record has none.
    pub build_id: &'a [u8],
    pub inode: u64,
}

#[derive(Default)]
pub struct Decoder {
    layouts: Vec<Layout>,
    by_id: FxHashMap<u64, usize>,
}

impl Decoder {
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
        self.by_id.extend(event.ids.iter().map(|&id| (id, index)));
    }

    pub fn event_of(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// An inherited event's samples hold the count of one thread.
    pub fn counts_by_thread(&self, event: usize) -> bool {
        self.layouts[event].inherit
    }

    /// All events of a stream keep the id in the same place. Records that a recorder made up have none.
    fn layout(&self, raw: Raw) -> Option<(usize, &Layout)> {
        let is_sample = raw.kind == kind::SAMPLE;
        let event = match self.layouts.first()?.id(raw.body, is_sample) {
            Some(id) if self.layouts.len() > 1 && id != 0 => {
                self.event_of(id).or((!is_sample).then_some(0))?
            }
            _ => 0,
        };
        Some((event, &self.layouts[event]))
    }

    pub fn time(&self, raw: Raw) -> Option<u64> {
        self.layout(raw)?.1.time(raw.body, raw.kind == kind::SAMPLE)
    }

    /// The same sample with an empty copy of the stack, which is nearly all of its size. None if it has no copy.
    pub fn without_stack<'b>(&self, raw: Raw, into: &'b mut Vec<u8>) -> Option<Raw<'b>> {
        let (event, layout) = self
            .layout(raw)
            .filter(|(_, it)| raw.kind == kind::SAMPLE && it.has(field::STACK_USER))?;
        let (start, end) = layout.sample(event, 0, raw.body)?.stack_from_end;
        let size = raw.whole.len();
        into.clear();
        [
            &raw.whole[..size - start],
            &[0; 8],
            &raw.whole[size - end..],
        ]
        .iter()
        .for_each(|part| into.extend(*part));
        let size = into.len() as u16;
        into[6..Raw::HEADER].copy_from_slice(&size.to_le_bytes());
        Raw::first(into)
    }

    /// None for a damaged record.
    pub fn decode<'a>(&self, raw: Raw<'a>) -> Option<PerfEvent<'a>> {
        let (event, layout) = self.layout(raw)?;
        let (mut body, special) = (raw.body, raw.misc & misc::SPECIAL != 0);
        Some(match raw.kind {
            kind::SAMPLE => PerfEvent::Sample(layout.sample(event, raw.misc, body)?),
            kind::MMAP | kind::MMAP2 if !special => PerfEvent::Map(map(raw)?),
            kind::COMM => PerfEvent::Name {
                pid: body.u32()?,
                tid: body.u32()?,
                name: body.c_string(),
                exec: special,
            },
            kind::FORK | kind::EXIT => {
                let (pid, parent_pid, tid, parent_tid) =
                    (body.u32()?, body.u32()?, body.u32()?, body.u32()?);
                match raw.kind {
                    kind::FORK => PerfEvent::Fork {
                        pid,
                        tid,
                        parent_pid,
                        parent_tid,
                        made_up: special,
                    },
                    _ => PerfEvent::Exit { pid, tid },
                }
            }
            kind::LOST => PerfEvent::RingFull {
                event: self.event_of(body.u64()?).unwrap_or(event),
                count: body.u64()?,
            },
            kind::LOST_SAMPLES if raw.misc & misc::FILTERED == 0 => PerfEvent::Lost {
                event,
                count: body.u64()?,
            },
            kind::THROTTLE => PerfEvent::Throttled {
                event: self.event_of(body.u64_at(8)?).unwrap_or(event),
            },
            _ => PerfEvent::Other,
        })
    }
}

fn map(raw: Raw<'_>) -> Option<Map<'_>> {
    let mut body = raw.body;
    let (pid, _tid, start, length, file_offset) = (
        body.u32()?,
        body.u32()?,
        body.u64()?,
        body.u64()?,
        body.u64()?,
    );
    let identity = body.take(if raw.kind == kind::MMAP2 { 32 } else { 0 })?;
    let (build_id, inode) = match identity {
        [size, _, _, _, id @ ..] if raw.misc & misc::BUILD_ID != 0 => {
            (id.get(..usize::from(*size).min(20))?, 0)
        }
        _ => (&[][..], Bytes(identity).u64_at(8).unwrap_or(0)),
    };
    let (kernel, path) = (
        raw.misc & misc::MODE == misc::KERNEL,
        Path::new(OsStr::from_bytes(body.c_string())),
    );
    Some(Map {
        kernel,
        pid,
        start,
        length,
        file_offset,
        path,
        build_id,
        inode,
    })
}
