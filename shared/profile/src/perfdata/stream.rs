//! Splits a file, a pipe or a zstd stream into whole records, through a window of fixed size.

use crate::{decode::Raw, files::map};
use memmap2::{Advice, Mmap, MmapOptions};
use std::{
    fs::File,
    io::{self, Read},
    mem,
    ops::Range,
    sync::mpsc::{Receiver, sync_channel},
    thread,
};
use zstd::stream::raw::{Decoder, Operation};

/// No record is this large, since its size has 16 bits. Each window is several times as large.
const RECORD_SIZE_BOUND: usize = 1 << 16;
const BUFFERED_WINDOW_BYTES: usize = 256 << 10;
const MAPPED_WINDOW_BYTES: usize = 8 << 20;
/// Mapped windows overlap, so that each record is whole in one of them.
const MAPPED_STRIDE_BYTES: usize = MAPPED_WINDOW_BYTES - RECORD_SIZE_BOUND;

/// The part of a file or a stream that is in memory.
pub trait Window {
    /// The bytes that are in the window.
    fn bytes(&self) -> &[u8];

    /// Drops the first `consumed` bytes, and moves on. Gives whether there may be new bytes.
    fn slide(&mut self, consumed: usize) -> io::Result<bool>;
}

/// Reads one record after another from a window.
pub struct RecordReader<W> {
    window: W,
    /// How many of the window's bytes have been read or skipped.
    consumed: usize,
    /// How many bytes have been read or skipped since the start.
    pub position: u64,
}

impl<W: Window> RecordReader<W> {
    pub fn new(window: W) -> Self {
        Self {
            window,
            consumed: 0,
            position: 0,
        }
    }

    /// The next record, or `None` if no whole one is left. A record of impossible size is an error
    /// of the kind `InvalidData`.
    pub fn next(&mut self) -> io::Result<Option<Raw<'_>>> {
        loop {
            if let Some(size) = Raw::size(self.unread()) {
                if size < Raw::HEADER {
                    return Err(invalid_record("is smaller than its header of 8 bytes"));
                }
                if size <= self.unread().len() {
                    let start = self.consumed;
                    self.consume(size);
                    return Ok(Raw::first(&self.window.bytes()[start..]));
                }
            }
            if !self.slide()? {
                return Ok(None);
            }
        }
    }

    /// Passes over the `size` bytes of payload that follow some kinds of record. Gives whether
    /// the input had them all.
    pub fn skip(&mut self, size: u64) -> io::Result<bool> {
        let mut left = size;
        loop {
            let step = left.min(self.unread().len() as u64);
            self.consume(step as usize);
            left -= step;
            if left == 0 || !self.slide()? {
                return Ok(left == 0);
            }
        }
    }

    /// Whether the input, once it has no more records, ended in the middle of one.
    pub fn has_partial_record(&self) -> bool {
        !self.unread().is_empty()
    }

    fn unread(&self) -> &[u8] {
        &self.window.bytes()[self.consumed..]
    }

    fn consume(&mut self, count: usize) {
        self.consumed += count;
        self.position += count as u64;
    }

    fn slide(&mut self) -> io::Result<bool> {
        self.window.slide(mem::take(&mut self.consumed))
    }
}

/// An error whose text, `how`, goes on from "the record at byte N".
fn invalid_record(how: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, how)
}

/// A window on a part of a file, which is mapped.
///
/// Reading the file would copy the samples' stacks, which are most of it and which a flat report
/// never looks at. A read for each record, to leave them out, takes longer still.
pub struct MappedWindow {
    /// Mapping the pages takes as long as decoding them, so another thread is one mapping ahead.
    next_mappings: Receiver<io::Result<Mmap>>,
    mapping: Option<Mmap>,
    /// The offset in `mapping` at which the window starts.
    start: usize,
}

impl MappedWindow {
    /// Makes a window that slides over the bytes `part` of `file`.
    pub fn new(file: &File, part: Range<u64>) -> io::Result<Self> {
        let file = file.try_clone()?;
        let (sender, next_mappings) = sync_channel(0);

        thread::Builder::new().spawn(move || {
            for start in part.clone().step_by(MAPPED_STRIDE_BYTES) {
                if sender.send(map_front(&file, start..part.end)).is_err() {
                    break;
                }
            }
        })?;
        Ok(Self {
            next_mappings,
            mapping: None,
            start: 0,
        })
    }
}

/// Maps as much of the front of `part` as fits a window, and brings its pages in.
fn map_front(file: &File, part: Range<u64>) -> io::Result<Mmap> {
    let length = (part.end - part.start).min(MAPPED_WINDOW_BYTES as u64) as usize;
    let mapping = map(file, MmapOptions::new().offset(part.start).len(length))?;

    // Huge pages make the kernel read far ahead, whatever the disk is set to. Where advice is
    // refused, reading is only slower.
    for advice in [Advice::Sequential, Advice::HugePage, Advice::PopulateRead] {
        let _ = mapping.advise(advice);
    }
    Ok(mapping)
}

impl Window for MappedWindow {
    fn bytes(&self) -> &[u8] {
        &self.mapping.as_deref().unwrap_or_default()[self.start..]
    }

    fn slide(&mut self, consumed: usize) -> io::Result<bool> {
        self.start += consumed;
        if let Some(mapping) = &self.mapping {
            let is_last = mapping.len() < MAPPED_WINDOW_BYTES;
            if is_last {
                return Ok(false);
            }
            // This mapping goes before the next is taken, so that no more than two exist at once.
            self.mapping = None;
            self.start -= MAPPED_STRIDE_BYTES;
        }

        self.mapping = self.next_mappings.recv().ok().transpose()?;
        Ok(self.mapping.is_some())
    }
}

/// A window on a stream, or on a file whose every byte is needed. It is read into a buffer.
pub struct BufferedWindow<R> {
    input: R,
    buffer: Box<[u8]>,
    filled: usize,
}

impl<R> BufferedWindow<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            buffer: vec![0; BUFFERED_WINDOW_BYTES].into(),
            filled: 0,
        }
    }
}

impl<R: Read> Window for BufferedWindow<R> {
    fn bytes(&self) -> &[u8] {
        &self.buffer[..self.filled]
    }

    fn slide(&mut self, consumed: usize) -> io::Result<bool> {
        self.buffer.copy_within(consumed..self.filled, 0);
        self.filled -= consumed;

        loop {
            match self.input.read(&mut self.buffer[self.filled..]) {
                Ok(count) => {
                    self.filled += count;
                    return Ok(count > 0);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }
}

/// Reads the records in the one zstd stream that runs through all compressed records. A record
/// inside the stream may span several of those.
pub struct Decompressor {
    records: RecordReader<BufferedWindow<ZstdInput>>,
}

impl Decompressor {
    pub fn new() -> io::Result<Self> {
        let input = ZstdInput {
            decoder: Decoder::new()?,
            compressed: Vec::new(),
            consumed: 0,
        };
        Ok(Self {
            records: RecordReader::new(BufferedWindow::new(input)),
        })
    }

    /// Takes the next part of the stream, once [`Self::next`] has used up the part before.
    pub fn feed(&mut self, compressed: &[u8]) {
        let input = &mut self.records.window.input;
        input.compressed = compressed.into();
        input.consumed = 0;
    }

    /// The next record, or `None` if it needs more of the stream.
    pub fn next(&mut self) -> io::Result<Option<Raw<'_>>> {
        self.records.next()
    }
}

/// Decompresses one part of a zstd stream. It ends where that part does, even inside a frame.
struct ZstdInput {
    decoder: Decoder<'static>,
    compressed: Vec<u8>,
    consumed: usize,
}

impl Read for ZstdInput {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        loop {
            let status = self
                .decoder
                .run_on_buffers(&self.compressed[self.consumed..], output)
                .map_err(|error| invalid_record(&format!("cannot be unpacked ({error})")))?;
            self.consumed += status.bytes_read;
            if status.bytes_written > 0 || status.bytes_read == 0 {
                return Ok(status.bytes_written);
            }
        }
    }
}
