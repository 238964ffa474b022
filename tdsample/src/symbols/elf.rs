//! Addresses of an ELF file into functions.

use super::{
    Function, Lookup, Named, Place,
    cache::{Kept, kept, make_room},
    debug::Search,
    frames, lines, plt,
    table::{Table, containing},
};
use crate::decode::bytes_of;
use object::{CompressionFormat, Object, ObjectSection, ObjectSegment};
use std::{borrow::Cow, cell::LazyCell, ops::Range, path::Path};

/// More than the largest debug section of a browser or a compiler.
const MOST_SECTION_BYTES: u64 = 8 << 30;
/// What zlib reaches at best.
const MOST_EXPANSION: u64 = 1032;
const MOST_KEPT_BYTES: u64 = 1 << 30;
const WORTH_KEEPING: Range<u64> = 64 << 10..MOST_KEPT_BYTES / 2;

/// Where the parts of a file go in memory.
#[derive(Debug, Default)]
pub struct Segments(Vec<(Range<u64>, u64)>);

impl Segments {
    pub fn of(elf: &object::File) -> Self {
        let part = |(start, size): (u64, u64)| start..start.saturating_add(size);
        Self(elf.segments().map(|segment| (part(segment.file_range()), segment.address())).collect())
    }

    /// The address that symbols and objdump use for an offset in the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (part, address) = self.0.iter().find(|(part, _)| part.contains(&offset))?;
        address.checked_add(offset - part.start)
    }

    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let within = |(part, start): &(Range<u64>, u64)| {
            part.start.checked_add(address.checked_sub(*start)?).filter(|offset| part.contains(offset))
        };
        self.0.iter().find_map(within)
    }
}

/// Unpacked, unless it claims a size that cannot be true.
pub fn section_data<'a>(elf: &object::File<'a>, name: &str) -> Option<Cow<'a, [u8]>> {
    let packed = elf.section_by_name(name)?.compressed_data().ok()?;
    let most = MOST_SECTION_BYTES.min((packed.data.len() as u64).saturating_mul(MOST_EXPANSION));
    (packed.uncompressed_size <= most).then(|| packed.decompress().ok())?
}

/// libc's debug information takes longer to unpack than a short recording takes to read.
pub fn kept_section<'a>(elf: &object::File<'a>, name: &str, cache: Option<&Path>) -> Kept<'a> {
    let packed = elf.section_by_name(name).and_then(|section| section.compressed_data().ok());
    let packed =
        packed.filter(|it| it.format != CompressionFormat::None && WORTH_KEEPING.contains(&it.uncompressed_size));
    let key = packed.map(|it| [crc32fast::hash(it.data).into(), it.uncompressed_size]);
    let folder = cache.filter(|_| key.is_some()).map(|cache| cache.join("unpacked"));
    let key @ [sum, size] = key.unwrap_or_default();
    kept(folder.as_ref().map(|folder| folder.join(format!("{sum:08x}{name}"))).as_deref(), &bytes_of(&key), || {
        folder.iter().for_each(|folder| make_room(folder, MOST_KEPT_BYTES - size));
        section_data(elf, name).unwrap_or_default()
    })
}

pub fn name_all(elf: &object::File, search: &Search, offsets: &[u64], named: &mut Named) {
    let segments = Segments::of(elf);
    let split = search.split_file(elf);
    let split = split.as_ref().and_then(|bytes| object::File::parse(&**bytes).ok());
    let table = Table::new(elf, split.as_ref());
    let stubs = LazyCell::new(|| plt::stubs(elf));
    let unwound = LazyCell::new(|| frames::ranges(elf));
    for &offset in offsets {
        let address = segments.address_of(offset).unwrap_or(offset);
        if let Some((range, key)) = table.find(address) {
            let name = || demangle(&String::from_utf8_lossy(table.name(*key)));
            named.add(address, range.start, || Function::named(name(), range.clone()));
        } else if let Some((range, name)) = containing(&stubs, address, |(range, _)| range) {
            named.add(address, range.start, || Function::named(format!("{}@plt", demangle(name)), range.clone()));
        } else {
            named.add_unnamed(address, containing(&unwound, address, |range| range).cloned());
        }
    }
}

pub fn describe(elf: &object::File, search: &Search, lookup: Lookup, places: Vec<&mut Place>) {
    let split = search.split_file(elf);
    let split = split.as_ref().and_then(|bytes| object::File::parse(&**bytes).ok());
    let debug = split.as_ref().unwrap_or(elf);
    let packing = debug.section_by_name(".debug_info").and_then(|section| section.compressed_file_range().ok());
    if debug.has_debug_symbols() && (lookup.thorough || packing.is_some_and(|it| it.format == CompressionFormat::None))
    {
        let shared = search.shared_file(debug);
        let shared = shared.as_ref().and_then(|bytes| object::File::parse(&**bytes).ok());
        lines::describe(debug, shared, lookup, places);
    }
}

/// Without hashes, parameters and return types, which fill a screen and tell little.
pub fn demangle(name: &str) -> String {
    let bare = name.split('@').next().unwrap_or(name);
    let cpp = || {
        let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        cpp_demangle::Symbol::new(bare).ok()?.demangle_with_options(&options).ok()
    };
    let rust = || rustc_demangle::try_demangle(bare).ok().map(|name| format!("{name:#}"));
    let mangled = bare.starts_with("_Z") || bare.starts_with("_R");
    mangled.then(|| rust().or_else(cpp)).flatten().unwrap_or_else(|| name.into())
}
