//! Bytes into whole records, through a window of fixed size.

use crate::{decode::Raw, files::map};
use memmap2::{Advice, Mmap, MmapOptions};
use std::{
    fs::File,
    io::{self, Read},
    ops::Range,
};
use zstd::stream::raw::{Decoder, Operation};

/// Each is several times the largest record, whose size has 16 bits.
const BUFFERED_BYTES: usize = 256 << 10;
const MAPPED_BYTES: u64 = 8 << 20;

/// A window on a file or a stream.
pub trait Supply {
    fn bytes(&self) -> &[u8];

    /// Drops the bytes that were used. Gives whether there are new ones.
    fn slide(&mut self, used: usize) -> io::Result<bool>;
}

pub struct Records<S> {
    supply: S,
    used: usize,
    /// How much has been handed out or skipped.
    pub position: u64,
}

impl<S: Supply> Records<S> {
    pub fn new(supply: S) -> Self {
        Self { supply, used: 0, position: 0 }
    }

    /// None once there is no whole record. Fails with `InvalidData` at a record of impossible size.
    pub fn next(&mut self) -> io::Result<Option<Raw<'_>>> {
        loop {
            match Raw::size(self.held()) {
                Some(size) if size < Raw::HEADER => return Err(io::ErrorKind::InvalidData.into()),
                Some(size) if size <= self.held().len() => {
                    self.advance(size);
                    return Ok(Raw::first(&self.supply.bytes()[self.used - size..]));
                }
                _ if self.slide()? => {}
                _ => return Ok(None),
            }
        }
    }

    /// Passes over the payload that follows some records.
    pub fn skip(&mut self, mut count: u64) -> io::Result<()> {
        loop {
            let step = count.min(self.held().len() as u64);
            self.advance(step as usize);
            count -= step;
            if count == 0 || !self.slide()? {
                return Ok(());
            }
        }
    }

    /// Whether the input ended in the middle of a record.
    pub fn has_remains(&self) -> bool {
        !self.held().is_empty()
    }

    fn held(&self) -> &[u8] {
        &self.supply.bytes()[self.used..]
    }

    fn advance(&mut self, count: usize) {
        self.used += count;
        self.position += count as u64;
    }

    fn slide(&mut self) -> io::Result<bool> {
        self.supply.slide(std::mem::take(&mut self.used))
    }
}

/// A part of a file. Reading it would copy the stacks, which are most of it and which a flat report never looks at.
/// A read for each record, to leave them out, takes longer still.
pub struct Mapped<'a> {
    file: &'a File,
    /// From the start of the window.
    rest: Range<u64>,
    window: Option<Mmap>,
}

impl<'a> Mapped<'a> {
    pub fn new(file: &'a File, part: Range<u64>) -> Self {
        Self { file, rest: part, window: None }
    }
}

impl Supply for Mapped<'_> {
    fn bytes(&self) -> &[u8] {
        self.window.as_deref().unwrap_or_default()
    }

    fn slide(&mut self, used: usize) -> io::Result<bool> {
        let kept = self.window.take().map_or(0, |window| window.len()) - used;
        self.rest.start += used as u64;
        let length = self.rest.end.saturating_sub(self.rest.start).min(MAPPED_BYTES) as usize;
        if length > 0 {
            let window = self.window.insert(map(self.file, MmapOptions::new().offset(self.rest.start).len(length))?);
            // Without it, reading from a disk is only slower.
            let _ = window.advise(Advice::Sequential);
        }
        Ok(length > kept)
    }
}

pub struct Buffered<R> {
    input: R,
    buffer: Box<[u8]>,
    filled: usize,
}

impl<R> Buffered<R> {
    pub fn new(input: R) -> Self {
        Self { input, buffer: vec![0; BUFFERED_BYTES].into(), filled: 0 }
    }
}

impl<R: Read> Supply for Buffered<R> {
    fn bytes(&self) -> &[u8] {
        &self.buffer[..self.filled]
    }

    fn slide(&mut self, used: usize) -> io::Result<bool> {
        self.buffer.copy_within(used..self.filled, 0);
        self.filled -= used;
        loop {
            match self.input.read(&mut self.buffer[self.filled..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                read => return read.inspect(|count| self.filled += count).map(|count| count > 0),
            }
        }
    }
}

/// The one zstd stream that runs through all compressed records. A record inside may span several of them.
pub struct Unpacker(Records<Buffered<Unpacking>>);

impl Unpacker {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Records::new(Buffered::new(Unpacking { zstd: Decoder::new()?, packed: Vec::new(), used: 0 }))))
    }

    pub fn unpack(&mut self, packed: &[u8], mut each: impl FnMut(Raw)) -> io::Result<()> {
        let input = &mut self.0.supply.input;
        (input.packed, input.used) = (packed.into(), 0);
        while let Some(raw) = self.0.next()? {
            each(raw);
        }
        Ok(())
    }
}

/// Ends where one record's bytes do, which is not the end of a frame.
struct Unpacking {
    zstd: Decoder<'static>,
    packed: Vec<u8>,
    used: usize,
}

impl Read for Unpacking {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            let step =
                self.zstd.run_on_buffers(&self.packed[self.used..], into).map_err(|_| io::ErrorKind::InvalidData)?;
            self.used += step.bytes_read;
            if step.bytes_written > 0 || step.bytes_read == 0 {
                return Ok(step.bytes_written);
            }
        }
    }
}
