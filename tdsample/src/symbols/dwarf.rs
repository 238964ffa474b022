//! Addresses into frames, by DWARF: unpacks the sections, and deals the addresses out to their units.
//!
//! All addresses are known beforehand, so each unit that has any is read once and then forgotten. An index of the
//! whole file, as addr2line builds, takes more time and memory than all the rest of a report.

use super::{
    Depth, Frame, Lookup, Place, Unpack,
    elf::{packed_size, section_data},
    inlined,
    lines::{self, LineTable},
    units::{Dwarf, Header, Units, within},
};
use gimli::{DwarfSections, EndianSlice, LittleEndian, SectionId, SectionId::*};
use object::Object;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;

const FOR_LINES: [SectionId; 2] = [DebugLine, DebugLineStr];
/// The largest come first, to start first.
const FOR_ALL: [SectionId; 10] = [
    DebugInfo,
    DebugStr,
    DebugLine,
    DebugAbbrev,
    DebugAranges,
    DebugRanges,
    DebugRngLists,
    DebugLineStr,
    DebugAddr,
    DebugStrOffsets,
];
/// More takes longer to unpack than all the rest of a flat report.
const MOST_BYTES_FOR_INLINED: u64 = 32 << 20;

/// The frames of addresses, by their index.
type Described = Vec<(usize, Vec<Frame>)>;

/// Gives whether inlined calls were left out. Damaged information costs the lines, never the functions' names.
pub fn describe(
    debug: &object::File,
    shared: Option<object::File>,
    lookup: Lookup,
    mut places: Vec<&mut Place>,
) -> bool {
    let packed = packed_size(debug, DebugInfo.name()).saturating_add(packed_size(debug, DebugStr.name()));
    if packed > 0 && lookup.unpack == Unpack::Nothing {
        return false;
    }
    // Before DWARF 5, a table of lines does not know the folder that its files are in.
    let tables_stand_alone = debug.section_by_name(DebugLineStr.name()).is_some();
    let only_lines = packed > MOST_BYTES_FOR_INLINED && lookup.unpack < Unpack::All && tables_stand_alone;
    let needed: &[_] = if only_lines { &FOR_LINES } else { &FOR_ALL };
    let (Some(sections), shared) = (load(debug, needed), shared.and_then(|it| load(&it, needed))) else { return false };
    let dwarf = sections.borrow_with_sup(shared.as_ref(), |bytes| EndianSlice::new(bytes, LittleEndian));
    places.sort_by_key(|place| place.address);
    let addresses = Vec::from_iter(places.iter().map(|place| place.address));
    let described = match only_lines {
        true => by_tables(&dwarf, if debug.is_64() { 8 } else { 4 }, &addresses),
        false => by_units(&dwarf, &addresses, lookup.depth == Depth::Line),
    };
    for (index, frames) in described.into_iter().rev() {
        places[index].frames = frames;
    }
    only_lines
}

fn load<'a>(elf: &object::File<'a>, needed: &[SectionId]) -> Option<DwarfSections<Cow<'a, [u8]>>> {
    let unpack = |&id: &SectionId| Some((id, section_data(elf, id.name())?));
    let mut unpacked: FxHashMap<_, _> = needed.iter().par_bridge().filter_map(unpack).collect();
    DwarfSections::load(|id| Ok::<_, gimli::Error>(unpacked.remove(&id).unwrap_or_default())).ok()
}

fn by_tables(dwarf: &Dwarf, address_size: u8, addresses: &[u64]) -> Described {
    let describe = |(offset, own): (_, Vec<usize>)| {
        let program = dwarf.debug_line.program(gimli::DebugLineOffset(offset), address_size, None, None).ok()?;
        let sources = LineTable::new(dwarf, &program, None).sources(&pick(addresses, &own));
        Some(own.into_iter().zip(sources.into_iter().map(|source| vec![Frame { inlined: None, source }])))
    };
    lines::tables_of(dwarf, address_size, addresses).into_par_iter().filter_map(describe).flatten_iter().collect()
}

fn by_units(dwarf: &Dwarf, addresses: &[u64], with_lines: bool) -> Described {
    let (units, (listed, unlisted)) = (Units::new(dwarf), deal_out(dwarf, addresses));
    let describe = |header, own: &[usize], is_listed: bool| {
        let unit = dwarf.unit(header).ok()?;
        let unit = unit.unit_ref(dwarf);
        let mut own = own.to_vec();
        if !is_listed {
            let (offered, ranges) = (pick(addresses, &own), unit.unit_ranges().ok()?.map_while(Result::ok));
            own = ranges.flat_map(|range| within(&offered, range)).map(|index| own[index]).collect();
            own.sort_unstable();
        }
        let program = unit.line_program.as_ref().filter(|_| with_lines);
        let (addresses, mut table) =
            (pick(addresses, &own), program.map(|it| LineTable::new(dwarf, it, unit.comp_dir)));
        let mut frames = inlined::frames(unit, &units, table.as_mut(), &addresses);
        for (frames, source) in frames.iter_mut().zip(table.map(|mut it| it.sources(&addresses)).unwrap_or_default()) {
            frames[0].source = source;
        }
        Some(own.into_iter().zip(frames))
    };
    let (others, rest) = unlisted;
    let listed = listed.into_par_iter().with_max_len(1).filter_map(|(header, own)| describe(header, &own, true));
    listed.chain(others.into_par_iter().filter_map(|header| describe(header, &rest, false))).flatten_iter().collect()
}

/// Units, and the indexes of addresses in order.
type Share<T> = (T, Vec<usize>);

/// Each unit that the table of ranges gives addresses, and the units that it does not list with the addresses left.
/// All units that have a copy of a template claim its code, and the linker kept that of the first.
fn deal_out<'a>(dwarf: &Dwarf<'a>, addresses: &[u64]) -> (Vec<Share<Header<'a>>>, Share<Vec<Header<'a>>>) {
    let (mut is_left, mut listed, mut shares) = (vec![true; addresses.len()], FxHashSet::default(), Vec::new());
    for list in dwarf.debug_aranges.headers().map_while(Result::ok) {
        let claimed = list.entries().map_while(Result::ok).flat_map(|entry| within(addresses, entry.range()));
        let mut own: Vec<_> = claimed.filter(|&index| std::mem::take(&mut is_left[index])).collect();
        listed.insert(list.debug_info_offset());
        if !own.is_empty() {
            own.sort_unstable();
            shares.extend(dwarf.unit_header(list.debug_info_offset()).map(|header| (header, own)));
        }
    }
    let left: Vec<_> = (0..addresses.len()).filter(|&index| is_left[index]).collect();
    let all = dwarf.units().map_while(Result::ok).take_while(|_| !left.is_empty());
    let others = all.filter(|header| header.debug_info_offset().is_some_and(|it| !listed.contains(&it))).collect();
    (shares, (others, left))
}

fn pick(addresses: &[u64], indexes: &[usize]) -> Vec<u64> {
    indexes.iter().map(|&index| addresses[index]).collect()
}
