//! Addresses of an ELF file into functions.

use super::{Function, Named, debug::Search, frames, lines, plt};
use object::{CompressionFormat, Object, ObjectSection, ObjectSegment, ObjectSymbol, SectionKind, SymbolKind};
use std::{borrow::Cow, cell::LazyCell, cmp::Reverse, ops::Range};

/// More than the largest debug section of a browser or a compiler.
const MOST_SECTION_BYTES: u64 = 8 << 30;
/// What zlib reaches at best.
const MOST_EXPANSION: u64 = 1032;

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

pub fn name_all(elf: &object::File, search: &Search, offsets: &[u64], thorough: bool, named: &mut Named) {
    let segments = Segments::of(elf);
    let split = (!elf.has_debug_symbols()).then(|| search.split_file(elf)).flatten();
    let split = split.as_ref().and_then(|bytes| object::File::parse(&**bytes).ok());
    let table = Table::new(elf, split.as_ref());
    let stubs = LazyCell::new(|| plt::stubs(elf));
    let unwound = LazyCell::new(|| frames::ranges(elf));
    for &offset in offsets {
        let address = segments.address_of(offset).unwrap_or(offset);
        if let Some(symbol) = table.find(address) {
            let name = || demangle(&String::from_utf8_lossy(symbol.name));
            named.add(address, symbol.range.start, || Function::named(name(), symbol.range.clone()));
        } else if let Some((range, name)) = containing(&stubs, address, |(range, _)| range) {
            named.add(address, range.start, || Function::named(format!("{}@plt", demangle(name)), range.clone()));
        } else {
            named.add_unnamed(address, containing(&unwound, address, |range| range).cloned());
        }
    }
    let debug = split.as_ref().unwrap_or(elf);
    let packing = debug.section_by_name(".debug_info").and_then(|section| section.compressed_file_range().ok());
    if debug.has_debug_symbols() && (thorough || packing.is_some_and(|it| it.format == CompressionFormat::None)) {
        let shared = search.shared_file(debug);
        lines::describe(debug, shared.as_ref().and_then(|bytes| object::File::parse(&**bytes).ok()), &mut named.places);
    }
}

/// The item with this address, among items in the order of their starts.
fn containing<T>(items: &[T], address: u64, range: impl Fn(&T) -> &Range<u64>) -> Option<&T> {
    // A few steps back find a function that has labels or a smaller function inside it.
    let before = &items[..items.partition_point(|item| range(item).start <= address)];
    before.iter().rev().take(8).find(|item| range(item).contains(&address))
}

struct Symbol<'a> {
    range: Range<u64>,
    name: &'a [u8],
    /// Among the names of one address, the least is the one that people know.
    rank: (bool, bool, bool, bool),
}

struct Table<'a>(Vec<Symbol<'a>>);

impl<'a> Table<'a> {
    fn new(elf: &object::File<'a>, split: Option<&object::File<'a>>) -> Self {
        let full = split.filter(|split| split.symbol_table().is_some()).unwrap_or(elf);
        let code: Vec<_> = (elf.sections().filter(|section| section.kind() == SectionKind::Text))
            .map(|section| section.address()..section.address().saturating_add(section.size()))
            .collect();
        let mut symbols: Vec<_> =
            full.symbols().chain(elf.dynamic_symbols()).filter_map(|it| symbol(&it, &code)).collect();
        let underscores = |name: &[u8]| name.iter().take_while(|&&byte| byte == b'_').count();
        let preference = |it: &Symbol| (it.rank, underscores(it.name), Reverse(it.name.len()));
        symbols.sort_by(|a, b| a.range.start.cmp(&b.range.start).then_with(|| preference(a).cmp(&preference(b))));
        symbols.dedup_by_key(|symbol| symbol.range.start);
        // A symbol without a size reaches to the next, unless it is a label inside a function.
        let mut covered = 0;
        symbols.retain(|symbol| {
            let sizeless = symbol.rank.0;
            covered = if sizeless { covered } else { symbol.range.end };
            !sizeless || symbol.range.start >= covered
        });
        for at in 1..symbols.len() {
            if symbols[at - 1].rank.0 {
                symbols[at - 1].range.end = symbols[at - 1].range.end.min(symbols[at].range.start);
            }
        }
        Self(symbols)
    }

    fn find(&self, address: u64) -> Option<&Symbol<'a>> {
        containing(&self.0, address, |symbol| &symbol.range)
    }
}

fn symbol<'a>(symbol: &object::Symbol<'a, '_>, code: &[Range<u64>]) -> Option<Symbol<'a>> {
    let (start, size, kind) = (symbol.address(), symbol.size(), symbol.kind());
    if symbol.section_index().is_none() || !matches!(kind, SymbolKind::Text | SymbolKind::Unknown | SymbolKind::Label) {
        return None;
    }
    let section = containing(code, start, |range| range);
    let end = if size == 0 || kind != SymbolKind::Text { section?.end } else { u64::MAX };
    let end = if size == 0 { end } else { end.min(start.saturating_add(size)) };
    // Arm marks code and data with names such as `$x`.
    let name = symbol.name_bytes().ok().filter(|name| !matches!(name, [] | [b'$', ..]))?;
    let rank = (size == 0, kind != SymbolKind::Text, symbol.is_weak(), !symbol.is_global());
    Some(Symbol { range: start..end, name, rank })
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
