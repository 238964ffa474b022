//! Decompresses no more of `.debug_info` than some addresses need.
//!
//! That section is most of a debug file, and a compressed section can only be read from its start.
//! `.debug_aranges` tells which units describe the addresses. The units between those are
//! decompressed and dropped, and the ones after the last are not decompressed at all.
//!
//! ```text
//! unit         main.c   cold.c    hot.c   unused.c   ...
//! addresses    some     none      some    none       none
//! its bytes    kept     dropped   kept    not read   not read
//! ```
//!
//! The whole section is needed if `.debug_aranges` lacks an address, since any unit may then have
//! it, or if a kept unit refers to other units.

use super::{
    batches::{Claims, Reader, refers_to_other_units},
    sections::{SectionCopy, SectionData, section_data},
};
use addr2line::gimli::{DebugAbbrev, DebugInfo, LittleEndian, Reader as _, SectionId};
use object::{Object, ObjectSection};
use std::iter;

/// The length of a unit is given by its first 4 bytes, or by 12 in the 64-bit format.
const MAX_LENGTH_BYTES: usize = 12;

/// `.debug_info`, with at least the units that the addresses of `claims` need.
pub fn needed_units<'a>(
    elf: &object::File<'a>,
    abbreviations: &DebugAbbrev<Reader>,
    claims: &Claims,
) -> Option<SectionData<'a>> {
    claimed_units(elf, abbreviations, claims)
        .or_else(|| section_data(elf, SectionId::DebugInfo.name()))
}

/// The units that have claimed addresses, if the section is compressed and they are enough.
fn claimed_units<'a>(
    elf: &object::File<'a>,
    abbreviations: &DebugAbbrev<Reader>,
    claims: &Claims,
) -> Option<SectionData<'a>> {
    let section = elf.section_by_name(SectionId::DebugInfo.name())?;
    let mut copy = SectionCopy::new(section.compressed_data().ok()?)?;
    if !claims.is_complete() {
        log::debug!(".debug_aranges lacks an address, so all units are decompressed");
        return None;
    }

    // Where units refer to each other, the first mostly does, and tells so before time is wasted.
    for start in iter::once(0).chain(claims.units().map(|offset| offset.0)) {
        let unit = DebugInfo::new(fill_unit(&mut copy, start)?, LittleEndian);
        if refers_to_other_units(&unit.units().next().ok()??, abbreviations).ok()? {
            log::debug!("DWARF units refer to each other, so all are decompressed");
            return None;
        }
    }
    Some(copy.into_data())
}

/// Fills in the unit that starts at an offset, and returns its bytes.
fn fill_unit<'a>(copy: &'a mut SectionCopy, start: usize) -> Option<&'a [u8]> {
    let first_bytes = copy.fill(start..start.checked_add(MAX_LENGTH_BYTES)?)?;
    let mut reader = Reader::new(first_bytes, LittleEndian);
    let (length, format) = reader.read_initial_length().ok()?;

    let after_length = start + usize::from(format.initial_length_size());
    copy.fill(start..after_length.checked_add(length)?)
}
