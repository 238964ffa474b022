//! The symbols of an ELF file, by address.
//!
//! A large program has hundreds of thousands, and few of them have samples. Reading a name misses the cache, so only
//! the names that are asked for are read.

use object::{
    Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, SectionKind, SymbolIndex, SymbolKind,
};
use std::{cmp::Reverse, ops::Range};

pub struct Table<'a, 'f> {
    /// The full table and the dynamic one.
    lists: [Option<object::SymbolTable<'a, 'f>>; 2],
    /// In the order of their starts.
    symbols: Vec<Symbol>,
    /// Each one's addresses, and the first of its symbols.
    functions: Vec<(Range<u64>, usize)>,
}

struct Symbol {
    range: Range<u64>,
    rank: Rank,
    list: u8,
    index: u32,
}

/// Among the names of one address, the least is the one that people know.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_sizeless: bool,
    is_label: bool,
    is_weak: bool,
    is_local: bool,
}

impl<'a, 'f> Table<'a, 'f> {
    pub fn new(elf: &'f object::File<'a>, split: Option<&'f object::File<'a>>) -> Self {
        let lists = [
            split
                .and_then(|it| it.symbol_table())
                .or_else(|| elf.symbol_table()),
            elf.dynamic_symbol_table(),
        ];
        let code: Vec<_> = (elf
            .sections()
            .filter(|section| section.kind() == SectionKind::Text))
        .map(|section| section.address()..section.address().saturating_add(section.size()))
        .collect();
        let mut symbols = Vec::new();
        for (table, list) in lists.iter().zip(0..) {
            symbols.extend(
                table
                    .iter()
                    .flat_map(|it| it.symbols())
                    .filter_map(|it| symbol(&it, list, &code)),
            );
        }
        symbols.sort_unstable_by_key(|symbol| symbol.range.start);
        Self {
            lists,
            functions: functions(&symbols),
            symbols,
        }
    }

    /// The range of the function at an address, and the key to its name.
    pub fn find(&self, address: u64) -> Option<&(Range<u64>, usize)> {
        containing(&self.functions, address, |(range, _)| range)
    }

    pub fn name(&self, first: usize) -> &'a [u8] {
        let start = self.symbols[first].range.start;
        let aliases = self.symbols[first..]
            .iter()
            .take_while(|it| it.range.start == start);
        let preference = |it: &Symbol| {
            let symbol = self.lists[usize::from(it.list)]
                .as_ref()?
                .symbol_by_index(SymbolIndex(it.index as usize));
            let name = symbol
                .ok()?
                .name_bytes()
                .ok()
                .filter(|name| !name.is_empty())?;
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            Some((
                (it.rank, underscores, Reverse(name.len()), it.list, it.index),
                name,
            ))
        };
        aliases
            .filter_map(preference)
            .min()
            .map_or(b"[unnamed]", |(_, name)| name)
    }
}

/// A symbol without a size reaches to the next, unless it is a label inside a function.
fn functions(symbols: &[Symbol]) -> Vec<(Range<u64>, usize)> {
    let (mut functions, mut next, mut was_sizeless) = (Vec::<(Range<u64>, usize)>::new(), 0, false);
    for aliases in symbols.chunk_by(|a, b| a.range.start == b.range.start) {
        let first = next;
        next += aliases.len();
        let Some(best) = aliases
            .iter()
            .min_by_key(|it| (it.rank, Reverse(it.range.end)))
        else {
            continue;
        };
        match functions.last_mut() {
            Some((before, _)) if was_sizeless => before.end = before.end.min(best.range.start),
            Some((before, _)) if best.rank.is_sizeless && best.range.start < before.end => continue,
            _ => {}
        }
        functions.push((best.range.clone(), first));
        was_sizeless = best.rank.is_sizeless;
    }
    functions
}

fn symbol(symbol: &object::Symbol, list: u8, code: &[Range<u64>]) -> Option<Symbol> {
    let kind = symbol.kind();
    if !matches!(
        kind,
        SymbolKind::Text | SymbolKind::Unknown | SymbolKind::Label
    ) || symbol.section_index().is_none()
    {
        return None;
    }
    let (start, size, is_label) = (symbol.address(), symbol.size(), kind != SymbolKind::Text);
    let end = if size == 0 || is_label {
        containing(code, start, |range| range)?.end
    } else {
        u64::MAX
    };
    let end = if size == 0 {
        end
    } else {
        end.min(start.saturating_add(size))
    };
    // Arm marks code and data with names such as `$x`.
    if is_label && matches!(symbol.name_bytes().ok()?, [] | [b'$', ..]) {
        return None;
    }
    let rank = Rank {
        is_sizeless: size == 0,
        is_label,
        is_weak: symbol.is_weak(),
        is_local: !symbol.is_global(),
    };
    Some(Symbol {
        range: start..end,
        rank,
        list,
        index: symbol.index().0.try_into().ok()?,
    })
}

/// The item with this address, among items in the order of their starts.
pub fn containing<T>(items: &[T], address: u64, range: impl Fn(&T) -> &Range<u64>) -> Option<&T> {
    // A few steps back find a function that has labels or a smaller function inside it.
    let before = &items[..items.partition_point(|item| range(item).start <= address)];
    before
        .iter()
        .rev()
        .take(8)
        .find(|item| range(item).contains(&address))
}
