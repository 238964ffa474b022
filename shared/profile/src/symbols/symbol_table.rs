//! Finds the symbol of an address in an ELF file.
//!
//! A large program has hundreds of thousands of symbols, and few of them have samples. Reading a
//! name misses the CPU's cache, so only the names that are asked for are read.

use object::{
    Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, SectionKind, SymbolIndex, SymbolKind,
};
use std::{cmp::Reverse, ops::Range};

/// A search steps back over this many items, to find a function that has smaller ones inside it.
const MAX_NESTED_ITEMS: usize = 8;

/// The code symbols of a binary, by address.
pub struct SymbolTable<'data, 'file> {
    /// The full table (`.symtab`) and the dynamic one (`.dynsym`).
    elf_tables: [Option<object::SymbolTable<'data, 'file>>; 2],
    /// The symbols of both tables, in the order of their starts.
    symbols: Vec<Symbol>,
    functions: Vec<FunctionSymbols>,
}

/// A function, which several symbols may name.
pub struct FunctionSymbols {
    pub range: Range<u64>,
    /// The index of the first symbol that starts where the function does.
    first_alias: usize,
}

struct Symbol {
    range: Range<u64>,
    rank: Rank,
    /// An index into `SymbolTable::elf_tables`.
    table: u8,
    /// The symbol's index in that table.
    index: u32,
}

/// Among the symbols of one address, that with the least rank has the name that people know.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_sizeless: bool,
    is_label: bool,
    is_weak: bool,
    is_local: bool,
}

impl<'data, 'file> SymbolTable<'data, 'file> {
    /// Reads the symbols of a binary. The full table comes from its debug file, if that has one.
    pub fn new(elf: &'file object::File<'data>, debug: Option<&'file object::File<'data>>) -> Self {
        let full_table = debug
            .and_then(|debug| debug.symbol_table())
            .or_else(|| elf.symbol_table());
        let elf_tables = [full_table, elf.dynamic_symbol_table()];

        let code_sections: Vec<_> = elf
            .sections()
            .filter(|section| section.kind() == SectionKind::Text)
            .map(|section| section.address()..section.address().saturating_add(section.size()))
            .collect();

        let mut symbols = Vec::new();
        for (table, table_index) in elf_tables.iter().zip(0..) {
            let Some(table) = table else { continue };
            for symbol in table.symbols() {
                symbols.extend(code_symbol(&symbol, table_index, &code_sections));
            }
        }
        symbols.sort_unstable_by_key(|symbol| symbol.range.start);

        Self {
            elf_tables,
            functions: group_into_functions(&symbols),
            symbols,
        }
    }

    /// The function that an address lies in.
    pub fn find(&self, address: u64) -> Option<&FunctionSymbols> {
        containing(&self.functions, address, |function| &function.range)
    }

    /// The best of a function's mangled names: `malloc` rather than `__libc_malloc`.
    pub fn name(&self, function: &FunctionSymbols) -> &'data [u8] {
        self.symbols[function.first_alias..]
            .iter()
            .take_while(|symbol| symbol.range.start == function.range.start)
            .filter_map(|symbol| Some((symbol, self.read_name(symbol)?)))
            .min_by_key(|(symbol, name)| {
                let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
                let position = (symbol.table, symbol.index);
                (symbol.rank, underscores, Reverse(name.len()), position)
            })
            .map_or(b"[unnamed]", |(_, name)| name)
    }

    fn read_name(&self, symbol: &Symbol) -> Option<&'data [u8]> {
        let table = self.elf_tables[usize::from(symbol.table)].as_ref()?;
        let entry = table.symbol_by_index(SymbolIndex(symbol.index as usize));
        entry.ok()?.name_bytes().ok().filter(|it| !it.is_empty())
    }
}

/// Makes one function of the symbols of each start. A symbol without a size reaches to the next
/// function, unless it lies inside a function that has a size: then it is a mere label.
fn group_into_functions(symbols: &[Symbol]) -> Vec<FunctionSymbols> {
    let mut functions: Vec<FunctionSymbols> = Vec::new();
    let mut next_alias = 0;
    let mut previous_is_sizeless = false;

    for aliases in symbols.chunk_by(|a, b| a.range.start == b.range.start) {
        let first_alias = next_alias;
        next_alias += aliases.len();

        let best = aliases
            .iter()
            .min_by_key(|symbol| (symbol.rank, Reverse(symbol.range.end)));
        let Some(best) = best else { continue };

        if let Some(previous) = functions.last_mut() {
            if previous_is_sizeless {
                previous.range.end = previous.range.end.min(best.range.start);
            } else if best.rank.is_sizeless && best.range.start < previous.range.end {
                continue;
            }
        }

        functions.push(FunctionSymbols {
            range: best.range.clone(),
            first_alias,
        });
        previous_is_sizeless = best.rank.is_sizeless;
    }
    functions
}

/// The symbol, if it names code that the file defines.
fn code_symbol(symbol: &object::Symbol, table: u8, code_sections: &[Range<u64>]) -> Option<Symbol> {
    let is_label = match symbol.kind() {
        SymbolKind::Text => false,
        SymbolKind::Unknown | SymbolKind::Label => true,
        _ => return None,
    };
    symbol.section_index()?;

    let start = symbol.address();
    let is_sizeless = symbol.size() == 0;
    let mut end = if is_sizeless {
        u64::MAX
    } else {
        start.saturating_add(symbol.size())
    };
    if is_sizeless || is_label {
        end = end.min(containing(code_sections, start, |range| range)?.end);
    }

    // Arm marks code and data with names such as `$x`.
    if is_label && matches!(symbol.name_bytes().ok()?, [] | [b'$', ..]) {
        return None;
    }

    Some(Symbol {
        range: start..end,
        rank: Rank {
            is_sizeless,
            is_label,
            is_weak: symbol.is_weak(),
            is_local: !symbol.is_global(),
        },
        table,
        index: symbol.index().0.try_into().ok()?,
    })
}

/// The innermost item whose range has this address. The items must be sorted by their starts.
pub fn containing<T>(items: &[T], address: u64, range: impl Fn(&T) -> &Range<u64>) -> Option<&T> {
    let started = items.partition_point(|item| range(item).start <= address);
    items[..started]
        .iter()
        .rev()
        .take(MAX_NESTED_ITEMS)
        .find(|item| range(item).contains(&address))
}
