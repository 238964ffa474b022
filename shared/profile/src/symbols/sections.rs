//! Reads the sections of an ELF file, which may be compressed.

use flate2::bufread::ZlibDecoder;
use memmap2::{Advice, MmapMut};
use object::{CompressedData, CompressionFormat, Object, ObjectSection};
use std::{io::Read, ops::Range};

/// This is more than the largest debug section of a browser or a compiler.
const MAX_SECTION_BYTES: u64 = 8 << 30;
/// The best ratio that zlib can reach.
const MAX_COMPRESSION_RATIO: u64 = 1032;
/// Unwanted bytes are decompressed in pieces of this size, which stay in the CPU's cache.
const SKIP_BYTES: usize = 256 << 10;

/// The bytes of a section: a part of its file, or a decompressed copy.
pub type SectionData<'a> = Box<dyn AsRef<[u8]> + Send + Sync + 'a>;

/// The decompressed bytes of a section, unless it is damaged or claims a size that cannot be true.
pub fn section_data<'a>(elf: &object::File<'a>, name: &str) -> Option<SectionData<'a>> {
    let section = elf.section_by_name(name)?.compressed_data().ok()?;
    if section.format == CompressionFormat::None {
        return Some(Box::new(section.data));
    }

    let mut copy = SectionCopy::new(section)?;
    // Without huge pages, which are only a wish, page faults take up to half of the time.
    let _ = copy.bytes.advise(Advice::HugePage);
    copy.fill(0..copy.bytes.len())?;

    // The checksum is compared only once the decoder is asked for more.
    let is_intact = matches!(copy.decoder.read(&mut [0]), Ok(0));
    is_intact.then(|| copy.into_data())
}

/// The decompressed copy of a section, of which only the wanted parts are filled in.
///
/// The parts lie at their own offsets. The rest reads as zeros, and takes no memory.
pub struct SectionCopy<'a> {
    decoder: Box<dyn Read + 'a>,
    /// The number of bytes that the decoder has given.
    position: usize,
    bytes: MmapMut,
    skipped: Vec<u8>,
}

impl<'a> SectionCopy<'a> {
    /// An empty copy, unless the section is not compressed or claims a size that cannot be true.
    pub fn new(section: CompressedData<'a>) -> Option<Self> {
        let plausible_size = (section.data.len() as u64).saturating_mul(MAX_COMPRESSION_RATIO);
        if section.uncompressed_size > plausible_size.min(MAX_SECTION_BYTES) {
            return None;
        }

        let decoder: Box<dyn Read> = match section.format {
            CompressionFormat::Zlib => Box::new(ZlibDecoder::new(section.data)),
            CompressionFormat::Zstandard => {
                Box::new(zstd::Decoder::with_buffer(section.data).ok()?)
            }
            _ => return None,
        };
        Some(Self {
            decoder,
            position: 0,
            // Unlike a vector, a mapping that finds no memory does not end the process.
            bytes: MmapMut::map_anon(section.uncompressed_size.try_into().ok()?).ok()?,
            skipped: Vec::new(),
        })
    }

    /// Fills in a part and returns it. No part may start before the one that was filled last.
    pub fn fill(&mut self, part: Range<usize>) -> Option<&[u8]> {
        while self.position < part.start {
            let length = SKIP_BYTES.min(part.start - self.position);
            self.skipped.resize(length, 0);
            self.decoder.read_exact(&mut self.skipped).ok()?;
            self.position += length;
        }

        if self.position < part.end {
            let missing = self.bytes.get_mut(self.position..part.end)?;
            self.decoder.read_exact(missing).ok()?;
            self.position = part.end;
        }
        self.bytes.get(part)
    }

    /// The whole section, with the parts that were filled in.
    pub fn into_data(self) -> SectionData<'a> {
        Box::new(self.bytes)
    }
}
