//! The sections of an ELF file, which may be compressed.

use memmap2::MmapMut;
use object::{CompressionFormat, Object, ObjectSection};

/// More than the largest debug section of a browser or a compiler.
const MOST_SECTION_BYTES: u64 = 8 << 30;
/// What zlib reaches at best.
const MOST_EXPANSION: u64 = 1032;

pub type SectionData<'a> = Box<dyn AsRef<[u8]> + Send + 'a>;

/// Unpacked, unless it claims a size that cannot be true.
pub fn section_data<'a>(elf: &object::File<'a>, name: &str) -> Option<SectionData<'a>> {
    let packed = elf.section_by_name(name)?.compressed_data().ok()?;
    if packed.format == CompressionFormat::None {
        return Some(Box::new(packed.data));
    }
    let most = MOST_SECTION_BYTES.min((packed.data.len() as u64).saturating_mul(MOST_EXPANSION));
    let size = Some(packed.uncompressed_size).filter(|&size| size <= most)?;
    let mut bytes = MmapMut::map_anon(size.try_into().ok()?).ok()?;
    // The decoders that `object` brings take up to several times as long.
    match packed.format {
        CompressionFormat::Zstandard => {
            zstd::bulk::decompress_to_buffer(packed.data, &mut bytes).ok()?
        }
        _ => libdeflater::Decompressor::new()
            .zlib_decompress(packed.data, &mut bytes)
            .ok()?,
    };
    Some(Box::new(bytes))
}
