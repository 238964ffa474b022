//! Addresses into frames, by DWARF: unpacks the sections, and deals the addresses out to their units.
//!
//! All addresses are known beforehand, so each unit that has any is read once and then forgotten. An index of the
//! whole file, as addr2line builds, takes more time and memory than all the rest of a report.

use super::{
    Frame, inlined,
    lines::LineTable,
    sections::{SectionData, section_data},
    units::{Dwarf, Slice, Unit, Units, within},
};
use crate::files::map_whole;
use gimli::{DwarfSections, EndianSlice, LittleEndian, SectionId, SectionId::*};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::{ffi::OsStr, mem, os::unix::ffi::OsStrExt, path::PathBuf};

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

/// The frames of addresses, by their index.
type Described = Vec<(usize, Vec<Frame>)>;

/// Damaged information costs the lines, never the functions' names.
pub fn describe(
    debug: &object::File,
    shared: Option<object::File>,
    addresses: &[u64],
) -> Option<Vec<Vec<Frame>>> {
    let load = |elf| load(elf, &FOR_ALL, |id| Some(id.name()));
    let (sections, shared) = (load(debug)?, shared.as_ref().and_then(load));
    let dwarf = sections.borrow_with_sup(shared.as_ref(), slice);
    let mut order: Vec<_> = (0..addresses.len()).collect();
    order.sort_by_key(|&index| addresses[index]);
    let mut all = vec![Vec::new(); addresses.len()];
    for (index, frames) in by_units(&dwarf, &pick(addresses, &order)).into_iter().rev() {
        all[order[index]] = frames;
    }
    Some(all)
}

fn load<'a>(
    elf: &object::File<'a>,
    needed: &[SectionId],
    name: fn(SectionId) -> Option<&'static str>,
) -> Option<DwarfSections<Option<SectionData<'a>>>> {
    let unpack = |&id: &SectionId| Some((id, section_data(elf, name(id)?)?));
    let mut unpacked: FxHashMap<_, _> = needed.iter().par_bridge().filter_map(unpack).collect();
    DwarfSections::load(|id| Ok::<_, gimli::Error>(unpacked.remove(&id))).ok()
}

fn slice<'a>(section: &'a Option<SectionData>) -> Slice<'a> {
    EndianSlice::new(section.as_deref().map_or(&[], AsRef::as_ref), LittleEndian)
}

fn by_units(dwarf: &Dwarf, addresses: &[u64]) -> Described {
    let (units, mut is_left) = (Units::new(dwarf), vec![true; addresses.len()]);
    // All units that have a copy of a template claim its code, and the linker kept that of the first.
    let (mut listed, mut shares) = (FxHashSet::default(), Vec::new());
    for list in dwarf.debug_aranges.headers().map_while(Result::ok) {
        let claimed = list
            .entries()
            .map_while(Result::ok)
            .flat_map(|entry| within(addresses, entry.range()));
        let own: Vec<_> = claimed
            .filter(|&index| mem::take(&mut is_left[index]))
            .collect();
        listed.insert(list.debug_info_offset());
        shares.extend((!own.is_empty()).then_some((list.debug_info_offset(), Some(own))));
    }
    // clang writes no table of ranges, so its units are asked for theirs.
    if is_left.contains(&true) {
        let all = dwarf
            .units()
            .map_while(Result::ok)
            .filter_map(|header| header.debug_info_offset());
        shares.extend(
            all.filter(|offset| !listed.contains(offset))
                .map(|offset| (offset, None)),
        );
    }
    let read = |(offset, own): (_, Option<Vec<usize>>)| {
        let unit = dwarf.unit(dwarf.unit_header(offset).ok()?).ok()?;
        let unit = unit.unit_ref(dwarf);
        let ranges = || {
            unit.unit_ranges()
                .into_iter()
                .flat_map(|ranges| ranges.map_while(Result::ok))
        };
        let claimed = || {
            ranges()
                .flat_map(|range| within(addresses, range))
                .filter(|&index| is_left[index])
                .collect()
        };
        let mut own = Some(own.unwrap_or_else(claimed)).filter(|own| !own.is_empty())?;
        own.sort_unstable();
        let frames = frames(unit, &units, &pick(addresses, &own));
        Some(own.into_iter().zip(frames))
    };
    shares
        .into_par_iter()
        .with_max_len(1)
        .filter_map(read)
        .flatten_iter()
        .collect()
}

fn frames<'u, 'a>(
    unit: Unit<'u, 'a>,
    units: &'u Units<'u, 'a>,
    addresses: &[u64],
) -> Vec<Vec<Frame>> {
    let program = unit.line_program.as_ref();
    let mut table = program.map(|program| LineTable::new(unit.dwarf, program, unit.comp_dir));
    let source = &mut |file, line| table.as_mut()?.source(file, line);
    let mut frames = in_split_unit(unit, |unit, units| {
        inlined::frames(unit, units, source, addresses)
    })
    .unwrap_or_else(|| inlined::frames(unit, units, source, addresses));
    for (frames, source) in frames.iter_mut().zip(
        table
            .map(|mut it| it.sources(addresses))
            .unwrap_or_default(),
    ) {
        frames[0].source = source;
    }
    frames
}

/// `-gsplit-dwarf` leaves a unit's entries in a file beside its object.
fn in_split_unit<T>(
    skeleton: Unit,
    read: impl for<'u, 'a> FnOnce(Unit<'u, 'a>, &'u Units<'u, 'a>) -> T,
) -> Option<T> {
    let id = skeleton.dwo_id?;
    let name = skeleton.attr_string(skeleton.dwo_name().ok()??).ok()?;
    let path: PathBuf = skeleton
        .comp_dir
        .iter()
        .chain([&name])
        .map(|part| OsStr::from_bytes(part))
        .collect();
    let bytes = map_whole(&path)?;
    let sections = load(
        &object::File::parse(&*bytes).ok()?,
        &FOR_ALL,
        SectionId::dwo_name,
    )?;
    let mut dwarf = sections.borrow(slice);
    dwarf.make_dwo(skeleton.dwarf);
    let mut units = dwarf
        .units()
        .map_while(Result::ok)
        .filter_map(|header| dwarf.unit(header).ok());
    let mut unit = units.find(|unit| unit.dwo_id == Some(id))?;
    unit.copy_relocated_attributes(&skeleton);
    Some(read(unit.unit_ref(&dwarf), &Units::new(&dwarf)))
}

fn pick(addresses: &[u64], indexes: &[usize]) -> Vec<u64> {
    indexes.iter().map(|&index| addresses[index]).collect()
}
