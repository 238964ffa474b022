//! Bytes into whole records, through a window of fixed size.

use crate::decode::Raw;
use std::io::{self, Read};

/// Several times the largest record, whose size has 16 bits.
const WINDOW: usize = 256 << 10;

pub struct Window {
    bytes: Box<[u8]>,
    start: usize,
    end: usize,
    /// How much of the stream has been handed out or skipped.
    pub position: u64,
}

impl Window {
    pub fn new() -> Self {
        Self { bytes: vec![0; WINDOW].into(), start: 0, end: 0, position: 0 }
    }

    /// None once `input` has no whole record to give. Fails with `InvalidData` at a record of impossible size.
    pub fn next(&mut self, input: &mut impl Read) -> io::Result<Option<Raw<'_>>> {
        loop {
            let held = self.start..self.end;
            match Raw::size(&self.bytes[held.clone()]) {
                Some(size) if size < Raw::HEADER => return Err(io::ErrorKind::InvalidData.into()),
                Some(size) if size <= held.len() => {
                    self.start += size;
                    self.position += size as u64;
                    return Ok(Raw::first(&self.bytes[held]));
                }
                _ => self.bytes.copy_within(held.clone(), 0),
            }
            (self.start, self.end) = (0, held.len());
            match input.read(&mut self.bytes[self.end..]) {
                Ok(0) => return Ok(None),
                Ok(count) => self.end += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Passes over the payload that follows some records.
    pub fn skip(&mut self, count: u64, input: &mut impl Read) -> io::Result<()> {
        let held = count.min((self.end - self.start) as u64);
        self.start += held as usize;
        self.position += held + io::copy(&mut input.take(count - held), &mut io::sink())?;
        Ok(())
    }

    /// Whether the stream ended in the middle of a record.
    pub fn has_remains(&self) -> bool {
        self.start < self.end
    }
}

/// The one zstd stream that runs through all compressed records. A record inside may span several of them.
pub struct Unpacker {
    zstd: zstd::stream::raw::Decoder<'static>,
    window: Window,
}

impl Unpacker {
    pub fn new() -> io::Result<Self> {
        Ok(Self { zstd: zstd::stream::raw::Decoder::new()?, window: Window::new() })
    }

    pub fn unpack(&mut self, packed: &[u8], mut each: impl FnMut(Raw)) -> io::Result<()> {
        let mut input = Unpacking { zstd: &mut self.zstd, packed };
        while let Some(raw) = self.window.next(&mut input)? {
            each(raw);
        }
        Ok(())
    }
}

/// Ends where one record's bytes do, which is not the end of a frame.
struct Unpacking<'a> {
    zstd: &'a mut zstd::stream::raw::Decoder<'static>,
    packed: &'a [u8],
}

impl Read for Unpacking<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        use zstd::stream::raw::Operation;
        loop {
            let step = self.zstd.run_on_buffers(self.packed, into).map_err(|_| io::ErrorKind::InvalidData)?;
            self.packed = &self.packed[step.bytes_read..];
            if step.bytes_written > 0 || step.bytes_read == 0 {
                return Ok(step.bytes_written);
            }
        }
    }
}
