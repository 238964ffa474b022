//! Addresses into source lines, by DWARF's tables of lines.

use super::{
    SourceLocation,
    units::{Dwarf, Slice, within},
};
use rustc_hash::FxHashMap;
use std::{path::PathBuf, sync::Arc};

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
