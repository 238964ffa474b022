//! Reads the sections of an ELF file, which may be compressed.

use memmap2::MmapMut;
use object::{CompressionFormat, Object, ObjectSection};

/// This is more than the largest debug section of a browser or a compiler.
const MAX_SECTION_BYTES: u64 = 8 << 30;
/// The best ratio that zlib can reach.
const MAX_COMPRESSION_RATIO: u64 = 1032;

/// The bytes of a section: a part of its file, or a decompressed copy.
pub type SectionData<'a> = Box<dyn AsRef<[u8]> + Send + Sync + 'a>;

/// The decompressed bytes of a section, unless it is damaged or claims a size that cannot be true.
pub fn section_data<'a>(elf: &object::File<'a>, name: &str) -> Option<SectionData<'a>> {
    let section = elf.section_by_name(name)?.compressed_data().ok()?;
    if section.format == CompressionFormat::None {
        return Some(Box::new(section.data));
    }

    let plausible_size = (section.data.len() as u64).saturating_mul(MAX_COMPRESSION_RATIO);
    if section.uncompressed_size > plausible_size.min(MAX_SECTION_BYTES) {
        return None;
    }
    // Unlike a vector, a mapping that finds no memory does not end the process.
    let mut bytes = MmapMut::map_anon(section.uncompressed_size.try_into().ok()?).ok()?;

    // The decoders that `object` brings take up to several times as long as these.
    if section.format == CompressionFormat::Zstandard {
        zstd::bulk::decompress_to_buffer(section.data, &mut bytes).ok()?;
    } else {
        let mut decompressor = libdeflater::Decompressor::new();
        decompressor
            .zlib_decompress(section.data, &mut bytes)
            .ok()?;
    }
    Some(Box::new(bytes))
}
