//! Addresses into source lines and inlined functions, by DWARF.
//!
//! All addresses are known beforehand, so each unit that has any is read in one pass and then forgotten. An index of
//! the whole file, as addr2line builds, takes more time and memory than all the rest of a report.

use super::{
    Depth, Frame, Lookup, Place, Source,
    cache::Kept,
    elf::kept_section,
    units::{Dwarf, Entry, Header, Unit, Units},
};
use gimli::{DebugInfoOffset, DwarfSections, EndianSlice, LittleEndian, RangeIter, SectionId};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::{
    collections::BTreeMap,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

/// Damaged information costs the lines, never the functions' names.
pub fn describe(debug: &object::File, shared: Option<object::File>, lookup: Lookup, mut places: Vec<&mut Place>) {
    let (Some(sections), shared) = (load(debug, lookup.cache), shared.and_then(|it| load(&it, lookup.cache))) else {
        return;
    };
    let dwarf = sections.borrow_with_sup(shared.as_ref(), |bytes| EndianSlice::new(bytes, LittleEndian));
    places.sort_by_key(|place| place.address);
    let (units, addresses) = (Units::new(&dwarf), Vec::from_iter(places.iter().map(|place| place.address)));
    let with_lines = lookup.depth == Depth::Line;
    let describe = |header| {
        let unit = dwarf.unit(header).ok()?;
        let (unit, files, frames) = (unit.unit_ref(&dwarf), FxHashMap::default(), BTreeMap::new());
        Pass { unit, units: &units, addresses: &addresses, files, frames, with_lines }.run()
    };
    let described: Vec<_> = candidates(&dwarf, &addresses).into_par_iter().filter_map(describe).collect();
    for (index, frames) in described.into_iter().flatten() {
        places[index].frames = frames;
    }
}

fn load<'a>(elf: &object::File<'a>, cache: Option<&Path>) -> Option<DwarfSections<Kept<'a>>> {
    use SectionId::*;
    let needed = [
        DebugInfo,
        DebugLine,
        DebugStr,
        DebugAbbrev,
        DebugAranges,
        DebugRanges,
        DebugRngLists,
        DebugLineStr,
        DebugAddr,
        DebugStrOffsets,
    ];
    let unpack = |id: SectionId| (id, kept_section(elf, id.name(), cache));
    let mut unpacked: FxHashMap<_, _> = needed.into_par_iter().with_max_len(1).map(unpack).collect();
    DwarfSections::load(|id| Ok::<_, gimli::Error>(unpacked.remove(&id).unwrap_or_default())).ok()
}

/// The units that the table of ranges gives for the addresses and, if it lacks any, those that it does not list.
fn candidates<'a>(dwarf: &Dwarf<'a>, addresses: &[u64]) -> Vec<Header<'a>> {
    let (mut listed, mut covered) = (BTreeMap::<DebugInfoOffset, bool>::new(), 0);
    for header in dwarf.debug_aranges.headers().map_while(Result::ok) {
        let hits: usize = header.entries().flatten().map(|entry| within(addresses, entry.range()).len()).sum();
        *listed.entry(header.debug_info_offset()).or_default() |= hits > 0;
        covered += hits;
    }
    let wanted = listed.iter().filter(|(_, wanted)| **wanted).filter_map(|(&offset, _)| dwarf.unit_header(offset).ok());
    let others = dwarf.units().map_while(Result::ok).take(if covered < addresses.len() { usize::MAX } else { 0 });
    wanted
        .chain(others.filter(|header| header.debug_info_offset().is_some_and(|it| !listed.contains_key(&it))))
        .collect()
}

/// The indexes of the addresses in a range. Code that the linker dropped is said to start at 0.
fn within(addresses: &[u64], range: gimli::Range) -> Range<usize> {
    let index = |limit| addresses.partition_point(|&address| address < limit);
    if range.begin == 0 { 0..0 } else { index(range.begin)..index(range.end) }
}

/// The reading of one unit.
struct Pass<'u, 'a> {
    unit: Unit<'u, 'a>,
    units: &'u Units<'u, 'a>,
    addresses: &'u [u64],
    files: FxHashMap<u64, Option<Arc<str>>>,
    /// By the index of their address, and the outermost first.
    frames: BTreeMap<usize, Vec<Frame>>,
    with_lines: bool,
}

impl<'a> Pass<'_, 'a> {
    fn run(mut self) -> Option<BTreeMap<usize, Vec<Frame>>> {
        let mut ranges = self.unit.unit_ranges().ok()?.map_while(Result::ok).peekable();
        // A unit that states no ranges is read to its end, in search of an index that no address has.
        let own: FxHashSet<_> = match ranges.peek() {
            Some(_) => ranges.flat_map(|range| within(self.addresses, range)).collect(),
            None => FxHashSet::from_iter([usize::MAX]),
        };
        // What comes before a damaged part is kept.
        let _ = (self.inlined_calls(own.clone()), self.with_lines.then(|| self.lines(own)));
        self.frames.values_mut().for_each(|frames| frames.reverse());
        Some(self.frames)
    }

    /// Both walks end as soon as they have met all of the unit's addresses.
    fn inlined_calls(&mut self, mut left: FxHashSet<usize>) -> gimli::Result<()> {
        let (unit, mut names) = (self.unit, FxHashMap::default());
        // The depths of the function with samples that the walk is in, and of the inlined call without any.
        let (mut entries, mut inside, mut missed) = (unit.unit.entries_raw(None)?, None, None);
        while !entries.is_empty() && (inside.is_some() || !left.is_empty()) {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            let Some(kind) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(kind.attributes())?;
            [inside, missed] = [inside, missed].map(|outer| outer.filter(|&outer| depth > outer));
            let has_code =
                || kind.attributes().iter().any(|it| matches!(it.name(), gimli::DW_AT_low_pc | gimli::DW_AT_ranges));
            if kind.tag() == gimli::DW_TAG_subprogram && has_code() {
                for index in self.hits(unit.die_ranges(&unit.entry(offset)?)?) {
                    self.frames.insert(index, vec![Frame::default()]);
                    left.remove(&index);
                    inside.get_or_insert(depth);
                    missed = None;
                }
            } else if kind.tag() == gimli::DW_TAG_inlined_subroutine && inside.is_some() && missed.is_none() {
                let call = unit.entry(offset)?;
                match self.hits(unit.die_ranges(&call)?) {
                    hits if hits.is_empty() => missed = Some(depth),
                    hits => self.inlined_call(&call, hits, &mut names),
                }
            }
        }
        Ok(())
    }

    fn inlined_call(&mut self, call: &Entry<'a>, hits: Vec<usize>, names: &mut FxHashMap<String, Arc<str>>) {
        let number = |name| match call.attr_value(name)? {
            gimli::AttributeValue::FileIndex(index) => Some(index),
            value => value.udata_value(),
        };
        let file = number(gimli::DW_AT_call_file).filter(|_| self.with_lines);
        let from = file.and_then(|file| self.source(file, number(gimli::DW_AT_call_line)?));
        let name = self
            .units
            .name(self.unit, call)
            .map(|name| names.entry(name).or_insert_with_key(|name| super::elf::demangle(name).into()).clone());
        for index in hits {
            let Some(frames) = self.frames.get_mut(&index) else { continue };
            frames.last_mut().into_iter().for_each(|caller| caller.source.clone_from(&from));
            frames.push(Frame { inlined: name.clone(), source: None });
        }
    }

    fn hits(&self, ranges: RangeIter<EndianSlice<LittleEndian>>) -> Vec<usize> {
        ranges.map_while(Result::ok).flat_map(|range| within(self.addresses, range)).collect()
    }

    /// A row holds from its address to that of the next in its sequence.
    fn lines(&mut self, mut left: FxHashSet<usize>) -> gimli::Result<()> {
        let Some(mut rows) = self.unit.line_program.clone().map(|program| program.rows()) else { return Ok(()) };
        let (mut before, mut next) = (None, 0);
        while !left.is_empty()
            && let Some((_, row)) = rows.next_row()?
        {
            let Some((file, line)) = before else {
                let rest = within(self.addresses, gimli::Range { begin: row.address(), end: u64::MAX });
                next = if rest.is_empty() { usize::MAX } else { rest.start };
                before = position(row);
                continue;
            };
            while self.addresses.get(next).is_some_and(|&address| address < row.address()) {
                let source = self.source(file, line);
                let frames = self.frames.entry(next).or_insert_with(|| vec![Frame::default()]);
                frames.last_mut().into_iter().for_each(|frame| frame.source.clone_from(&source));
                left.remove(&next);
                next += 1;
            }
            before = position(row);
        }
        Ok(())
    }

    fn source(&mut self, file: u64, line: u64) -> Option<Source> {
        let path = self.files.entry(file).or_insert_with(|| path(self.unit, file)).clone();
        path.zip(u32::try_from(line).ok().filter(|&line| line > 0))
    }
}

/// The file and the line; None at the end of a sequence.
fn position(row: &gimli::LineRow) -> Option<(u64, u64)> {
    (!row.end_sequence()).then(|| (row.file_index(), row.line().map_or(0, Into::into)))
}

/// Without the `./` that compilers leave in paths.
fn path(unit: Unit, index: u64) -> Option<Arc<str>> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    // Folder 0 is the one that was compiled in.
    let folder = file.directory(header).filter(|_| file.directory_index() != 0);
    let parts = folder.into_iter().chain([file.path_name()]).filter_map(|part| unit.attr_string(part).ok());
    let path: PathBuf =
        unit.comp_dir.into_iter().chain(parts).map(|part| part.to_string_lossy().into_owned()).collect();
    Some(path.components().collect::<PathBuf>().to_string_lossy().into())
}
