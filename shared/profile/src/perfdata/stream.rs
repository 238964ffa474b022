//! Bytes into whole records, through a window of fixed size.

use crate::{decode::Raw, files::map};
use memmap2::{Advice, Mmap, MmapOptions};
use std::{
    fs::File,
    io::{self, Read},
    ops::Range,
    sync::mpsc::{Receiver, sync_channel},
    thread,
};
use zstd::stream::raw::{Decoder, Operation};

/// Each is several times the largest record, whose size has 16 bits.
const BUFFERED_BYTES: usize = 256 << 10;
const MAPPED_BYTES: usize = 8 << 20;
/// Windows overlap, so that each record is whole in one of them.
const STRIDE_BYTES: usize = MAPPED_BYTES - (1 << 16);

/// A window on a file or a stream.
pub trait Supply {
    fn bytes(&self) -> &[u8];

    /// Drops the bytes that were used. Gives whether there may be new ones.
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
        Self {
            supply,
            used: 0,
            position: 0,
        }
    }

    /// None once there is no whole record. Fails with `InvalidData` at a record of impossible size.
    pub fn next(&mut self) -> io::Result<Option<Raw<'_>>> {
        loop {
            match Raw::size(self.held()) {
                Some(size) if size < Raw::HEADER => {
                    return Err(invalid("is smaller than its header of 8 bytes".into()));
                }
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

/// `how` goes on from "the record".
fn invalid(how: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, how)
}

/// A part of a file. Reading it would copy the stacks, which are most of it and which a flat report never looks at.
/// A read for each record, to leave them out, takes longer still.
pub struct Mapped {
    /// Mapping the pages takes as long as decoding them, so another thread is one window ahead.
    coming: Receiver<io::Result<Mmap>>,
    window: Option<Mmap>,
    used: usize,
}

impl Mapped {
    pub fn new(file: &File, part: Range<u64>) -> io::Result<Self> {
        let (file, (sender, coming)) = (file.try_clone()?, sync_channel(0));
        let window = move |start: u64| {
            let length = (part.end - start).min(MAPPED_BYTES as u64) as usize;
            let window = map(&file, MmapOptions::new().offset(start).len(length))?;
            // Without these it is only slower. Huge pages make the kernel read far ahead, whatever the disk is set to.
            let _ = [Advice::Sequential, Advice::HugePage, Advice::PopulateRead]
                .map(|advice| window.advise(advice));
            Ok(window)
        };
        let mut windows = part.step_by(STRIDE_BYTES).map(window);
        thread::Builder::new().spawn(move || windows.try_for_each(|window| sender.send(window)))?;
        Ok(Self {
            coming,
            window: None,
            used: 0,
        })
    }
}

impl Supply for Mapped {
    fn bytes(&self) -> &[u8] {
        &self.window.as_deref().unwrap_or_default()[self.used..]
    }

    fn slide(&mut self, used: usize) -> io::Result<bool> {
        self.used += used;
        // A shorter window is the last.
        if self
            .window
            .take_if(|window| window.len() == MAPPED_BYTES)
            .is_some()
        {
            self.used -= STRIDE_BYTES;
        } else if self.window.is_some() {
            return Ok(false);
        }
        self.window = self.coming.recv().ok().transpose()?;
        Ok(self.window.is_some())
    }
}

pub struct Buffered<R> {
    input: R,
    buffer: Box<[u8]>,
    filled: usize,
}

impl<R> Buffered<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            buffer: vec![0; BUFFERED_BYTES].into(),
            filled: 0,
        }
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
                read => {
                    return read
                        .inspect(|count| self.filled += count)
                        .map(|count| count > 0);
                }
            }
        }
    }
}

/// The one zstd stream that runs through all compressed records. A record inside may span several of them.
pub struct Decompressor(Records<Buffered<Unpacking>>);

impl Decompressor {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Records::new(Buffered::new(Unpacking {
            zstd: Decoder::new()?,
            packed: Vec::new(),
            used: 0,
        }))))
    }

    /// The records that are whole with these further bytes.
    pub fn unpack(&mut self, packed: &[u8]) -> &mut Records<impl Supply + use<>> {
        let input = &mut self.0.supply.input;
        (input.packed, input.used) = (packed.into(), 0);
        &mut self.0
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
            let step = self.zstd.run_on_buffers(&self.packed[self.used..], into);
            let step = step.map_err(|error| invalid(format!("cannot be unpacked ({error})")))?;
            self.used += step.bytes_read;
            if step.bytes_written > 0 || step.bytes_read == 0 {
                return Ok(step.bytes_written);
            }
        }
    }
}
