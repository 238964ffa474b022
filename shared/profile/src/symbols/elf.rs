//! Addresses of an ELF file into functions.

use super::{
    Frame, Function, Named,
    debug::Search,
    dwarf, frames, plt,
    table::{Table, containing},
};
use object::{Object, ObjectSegment};
use std::{cell::LazyCell, ops::Range};

/// Where the parts of a file go in memory.
#[derive(Debug, Default)]
pub struct Segments(Vec<(Range<u64>, u64)>);

impl Segments {
    pub fn of(elf: &object::File) -> Self {
        let part = |(start, size): (u64, u64)| start..start.saturating_add(size);
        Self(
            elf.segments()
                .map(|segment| (part(segment.file_range()), segment.address()))
                .collect(),
        )
    }

    /// The address that symbols and objdump use for an offset in the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (part, address) = self.0.iter().find(|(part, _)| part.contains(&offset))?;
        address.checked_add(offset - part.start)
    }

    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let within = |(part, start): &(Range<u64>, u64)| {
            part.start
                .checked_add(address.checked_sub(*start)?)
                .filter(|offset| part.contains(offset))
        };
        self.0.iter().find_map(within)
    }
}

pub fn name_all(elf: &object::File, search: &Search, offsets: &[u64], named: &mut Named) {
    let segments = Segments::of(elf);
    let split = search.split_file(elf);
    let split = split
        .as_ref()
        .and_then(|bytes| object::File::parse(&**bytes).ok());
    let table = Table::new(elf, split.as_ref());
    let stubs = LazyCell::new(|| plt::stubs(elf));
    let unwound = LazyCell::new(|| frames::function_ranges(elf));
    for &offset in offsets {
        let address = segments.address_of(offset).unwrap_or(offset);
        if let Some((range, key)) = table.find(address) {
            let name = || demangle(&String::from_utf8_lossy(table.name(*key)));
            named.add(address, range.start, || {
                Function::named(name(), range.clone())
            });
        } else if let Some((range, name)) = containing(&stubs, address, |(range, _)| range) {
            named.add(address, range.start, || {
                Function::named(format!("{}@plt", demangle(name)), range.clone())
            });
        } else {
            named.add_unnamed(
                address,
                containing(&unwound, address, |range| range).cloned(),
            );
        }
    }
}

/// The frames of each address, if the file has debug information.
pub fn describe(elf: &object::File, search: &Search, addresses: &[u64]) -> Option<Vec<Vec<Frame>>> {
    let split = search.split_file(elf);
    let split = split
        .as_ref()
        .and_then(|bytes| object::File::parse(&**bytes).ok());
    let debug = split.as_ref().unwrap_or(elf);
    let shared = search.shared_file(debug);
    let shared = shared
        .as_ref()
        .and_then(|bytes| object::File::parse(&**bytes).ok());
    if !debug.has_debug_symbols() {
        return None;
    }
    dwarf::frames(debug, shared.as_ref(), addresses)
}

/// Without hashes, parameters and return types, which fill a screen and tell little.
pub fn demangle(name: &str) -> String {
    let bare = name.split('@').next().unwrap_or(name);
    let cpp = || {
        let options = cpp_demangle::DemangleOptions::new()
            .no_params()
            .no_return_type()
            .hide_expression_literal_types();
        cpp_demangle::Symbol::new(bare)
            .ok()?
            .demangle_with_options(&options)
            .ok()
    };
    let rust = || {
        rustc_demangle::try_demangle(bare)
            .ok()
            .map(|name| format!("{name:#}"))
    };
    let mangled = bare.starts_with("_Z") || bare.starts_with("_R");
    mangled
        .then(|| rust().or_else(cpp))
        .flatten()
        .unwrap_or_else(|| name.into())
}
