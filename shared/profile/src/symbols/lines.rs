//! Addresses into source lines, by DWARF's tables of lines.

use super::{
    SourceLocation,
    units::{Dwarf, Slice, within},
};
use gimli::{Reader, Section};
use rustc_hash::FxHashMap;
use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

type Program<'a> = gimli::IncompleteLineProgram<Slice<'a>>;

/// That of one unit.
pub struct LineTable<'u, 'a> {
    dwarf: &'u Dwarf<'a>,
    program: &'u Program<'a>,
    /// The one that was compiled in.
    folder: Option<Slice<'a>>,
    files: FxHashMap<u64, Option<Arc<str>>>,
}

impl<'u, 'a> LineTable<'u, 'a> {
    pub fn new(dwarf: &'u Dwarf<'a>, program: &'u Program<'a>, folder: Option<Slice<'a>>) -> Self {
        let folder = folder.or_else(|| dwarf.attr_line_string(program.header().directory(0)?).ok());
        Self {
            dwarf,
            program,
            folder,
            files: FxHashMap::default(),
        }
    }

    /// For addresses in order. A row holds from its address to that of the next in its sequence.
    pub fn sources(&mut self, addresses: &[u64]) -> Vec<Option<SourceLocation>> {
        let (mut rows, mut found) = (self.program.clone().rows(), vec![None; addresses.len()]);
        let (mut before, mut next, mut left) = (None, 0, addresses.len());
        while left > 0
            && let Ok(Some((_, row))) = rows.next_row()
        {
            if before.is_none() {
                let rest = within(
                    addresses,
                    gimli::Range {
                        begin: row.address(),
                        end: u64::MAX,
                    },
                );
                next = if rest.is_empty() {
                    usize::MAX
                } else {
                    rest.start
                };
            }
            while addresses
                .get(next)
                .is_some_and(|&address| address < row.address())
            {
                left -= usize::from(std::mem::replace(&mut found[next], before).is_none());
                next += 1;
            }
            before =
                (!row.end_sequence()).then(|| (row.file_index(), row.line().map_or(0, u64::from)));
        }
        found
            .into_iter()
            .map(|row| row.and_then(|(file, line)| self.source(file, line)))
            .collect()
    }

    pub fn source(&mut self, file: u64, line: u64) -> Option<SourceLocation> {
        if !self.files.contains_key(&file) {
            self.files.insert(file, self.path(file));
        }
        self.files[&file]
            .clone()
            .zip(u32::try_from(line).ok().filter(|&line| line > 0))
    }

    /// Without the `./` that compilers leave in paths.
    fn path(&self, index: u64) -> Option<Arc<str>> {
        let header = self.program.header();
        let file = header.file(index)?;
        // Folder 0 is the one that was compiled in.
        let folder = file
            .directory(header)
            .filter(|_| file.directory_index() != 0);
        let parts = folder
            .into_iter()
            .chain([file.path_name()])
            .filter_map(|it| self.dwarf.attr_line_string(it).ok());
        let path: PathBuf = self
            .folder
            .into_iter()
            .chain(parts)
            .map(|part| part.to_string_lossy().into_owned())
            .collect();
        Some(
            path.components()
                .collect::<PathBuf>()
                .to_string_lossy()
                .into(),
        )
    }
}

/// Deals the indexes of addresses out to tables, by their offsets, with no help from the units: each goes to the first table that has
/// the nearest start of a sequence before it. A search for the bytes of those starts is far quicker than a reading.
pub fn tables_of(
    dwarf: &Dwarf,
    address_size: u8,
    addresses: &[u64],
) -> BTreeMap<usize, Vec<usize>> {
    let set_address = [0, 1 + address_size, gimli::DW_LNE_set_address.0];
    let (section, finder) = (
        *dwarf.debug_line.reader(),
        memchr::memmem::Finder::new(&set_address),
    );
    // For each address, the last start that lies between it and the address before.
    let (mut rest, mut nearest) = (section, vec![(0, 0); addresses.len()]);
    while let (offset, Ok(table)) = (
        rest.offset_from(section),
        rest.read_initial_length()
            .and_then(|(length, _)| rest.split(length)),
    ) {
        for at in finder.find_iter(&table) {
            let start = table
                .range_from(at + set_address.len()..)
                .read_address(address_size)
                .unwrap_or(0);
            let next = nearest.get_mut(addresses.partition_point(|&address| address < start));
            next.filter(|(known, _)| *known < start)
                .into_iter()
                .for_each(|known| *known = (start, offset));
        }
    }
    let (mut tables, mut last) = (BTreeMap::<_, Vec<_>>::new(), (0, 0));
    for (index, start) in nearest.into_iter().enumerate() {
        last = last.max(start);
        tables.entry(last.1).or_default().push(index);
    }
    tables
}
