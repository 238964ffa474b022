//! Divides addresses among the DWARF units that describe them.
//!
//! addr2line indexes every unit that it is given. A library has thousands and few have samples, so
//! an index of them all takes longer than the rest of a report. Each unit that has addresses is
//! therefore given to addr2line alone, as if it were the whole of `.debug_info`, and these batches
//! are read in parallel. Units that refer to others (after LTO or dwz, and Rust's) cannot be read
//! alone, and share one batch that sees the whole section.
//!
//! ```text
//! unit      code          refers to others   addresses   batch
//! main.c    1000..1200    no                 1010 11f0   the unit alone
//! cold.c    1200..5000    no                 none        none
//! a.rs      5000..6000    yes                5100      \
//! b.rs      6000..7000    yes                6400      /  the whole section
//! ```

use addr2line::gimli::{self, DebugInfoOffset, Dwarf, EndianSlice, LittleEndian, Unit};
use rustc_hash::FxHashSet;
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

/// The reader of DWARF sections.
pub type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// The forms of attributes that refer to an entry outside their own unit.
const CROSS_UNIT_FORMS: [gimli::DwForm; 5] = [
    gimli::DW_FORM_ref_addr,
    gimli::DW_FORM_ref_sup4,
    gimli::DW_FORM_ref_sup8,
    gimli::DW_FORM_GNU_ref_alt,
    gimli::DW_FORM_indirect,
];

/// Addresses that are looked up together.
pub struct Batch {
    /// The bytes of `.debug_info` that describe them, or `None` if they need the whole section.
    pub unit: Option<Range<usize>>,
    /// Indexes into the list of all addresses.
    pub indexes: Vec<usize>,
}

/// Puts each address that a unit describes into one batch.
pub fn batches(dwarf: &Dwarf<Reader>, addresses: &[u64]) -> Vec<Batch> {
    let mut batches = Vec::new();
    let mut in_whole_section = Vec::new();
    for (offset, indexes) in addresses_by_unit(dwarf, addresses) {
        let Ok(unit) = dwarf.unit_header(offset).and_then(|it| dwarf.unit(it)) else {
            continue;
        };

        if refers_to_other_units(&unit) {
            in_whole_section.extend(indexes);
        } else {
            let unit = Some(offset.0..offset.0 + unit.header.length_including_self());
            batches.push(Batch { unit, indexes });
        }
    }

    if !in_whole_section.is_empty() {
        batches.push(Batch {
            unit: None,
            indexes: in_whole_section,
        });
    }
    batches
}

fn addresses_by_unit(
    dwarf: &Dwarf<Reader>,
    addresses: &[u64],
) -> BTreeMap<DebugInfoOffset, Vec<usize>> {
    let mut claims = Claims::new(addresses);

    let mut listed = FxHashSet::default();
    for list in dwarf.debug_aranges.headers().map_while(Result::ok) {
        listed.insert(list.debug_info_offset());
        for entry in list.entries().filter_map(Result::ok) {
            claims.claim(list.debug_info_offset(), entry.range());
        }
    }

    // clang writes no `.debug_aranges`, so the units that it lacks are asked for their ranges.
    for header in dwarf.units().map_while(Result::ok) {
        if let Some(offset) = header.debug_info_offset()
            && !listed.contains(&offset)
            && !claims.unclaimed.is_empty()
            && let Ok(unit) = dwarf.unit(header)
            && let Ok(ranges) = dwarf.unit_ranges(&unit)
        {
            for range in ranges.map_while(Result::ok) {
                claims.claim(offset, range);
            }
        }
    }
    claims.by_unit
}

/// Gives each address to the first unit that claims it. Every unit with a copy of a template claims
/// the code of that template, and the linker kept the first copy.
struct Claims {
    /// The addresses that no unit has claimed, each with its index.
    unclaimed: BTreeSet<(u64, usize)>,
    by_unit: BTreeMap<DebugInfoOffset, Vec<usize>>,
}

impl Claims {
    fn new(addresses: &[u64]) -> Self {
        Self {
            unclaimed: addresses.iter().copied().zip(0..).collect(),
            by_unit: BTreeMap::new(),
        }
    }

    fn claim(&mut self, unit: DebugInfoOffset, code: gimli::Range) {
        // Code that the linker dropped is said to start at 0.
        if code.begin == 0 || code.begin >= code.end {
            return;
        }

        let within = (code.begin, 0)..(code.end, 0);
        for (_, index) in self.unclaimed.extract_if(within, |_| true) {
            self.by_unit.entry(unit).or_default().push(index);
        }
    }
}

/// Whether any kind of entry of the unit can refer to another unit. Compilers number these kinds,
/// the abbreviations, from 1 without gaps.
fn refers_to_other_units(unit: &Unit<Reader>) -> bool {
    (1..)
        .map_while(|code| unit.abbreviations.get(code))
        .flat_map(|abbreviation| abbreviation.attributes())
        .any(|attribute| CROSS_UNIT_FORMS.contains(&attribute.form()))
}
