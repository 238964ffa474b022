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

use addr2line::gimli::{
    self, DebugAbbrev, DebugAranges, DebugInfoOffset, Dwarf, EndianSlice, LittleEndian, UnitHeader,
};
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
pub fn batches(dwarf: &Dwarf<Reader>, mut claims: Claims) -> Vec<Batch> {
    claims.ask_unlisted_units(dwarf);

    let mut batches = Vec::new();
    let mut in_whole_section = Vec::new();
    for (offset, indexes) in claims.by_unit {
        let Ok(header) = dwarf.unit_header(offset) else {
            continue;
        };

        match refers_to_other_units(&header, &dwarf.debug_abbrev) {
            Ok(true) => in_whole_section.extend(indexes),
            Ok(false) => {
                let unit = Some(offset.0..offset.0 + header.length_including_self());
                batches.push(Batch { unit, indexes });
            }
            Err(error) => log::debug!("cannot read a DWARF unit: {error}"),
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

/// Gives each address to the first unit that claims it. Every unit with a copy of a template claims
/// the code of that template, and the linker kept the first copy.
pub struct Claims {
    /// The addresses that no unit has claimed, each with its index.
    unclaimed: BTreeSet<(u64, usize)>,
    by_unit: BTreeMap<DebugInfoOffset, Vec<usize>>,
    /// The units that `.debug_aranges` lists.
    listed: FxHashSet<DebugInfoOffset>,
}

impl Claims {
    /// The claims that `.debug_aranges` makes on addresses, each of which comes with its index.
    pub fn new(aranges: &DebugAranges<Reader>, addresses: BTreeSet<(u64, usize)>) -> Self {
        let mut claims = Self {
            unclaimed: addresses,
            by_unit: BTreeMap::new(),
            listed: FxHashSet::default(),
        };

        for list in aranges.headers().map_while(Result::ok) {
            claims.listed.insert(list.debug_info_offset());
            for entry in list.entries().filter_map(Result::ok) {
                claims.claim(list.debug_info_offset(), entry.range());
            }
        }
        claims
    }

    /// Whether every address has its unit.
    pub fn is_complete(&self) -> bool {
        self.unclaimed.is_empty()
    }

    /// The units that have addresses, in ascending order.
    pub fn units(&self) -> impl Iterator<Item = DebugInfoOffset> {
        self.by_unit.keys().copied()
    }

    /// clang writes no `.debug_aranges`, so the units that it lacks are asked for their ranges.
    fn ask_unlisted_units(&mut self, dwarf: &Dwarf<Reader>) {
        for header in dwarf.units().map_while(Result::ok) {
            if self.is_complete() {
                break;
            }

            if let Some(offset) = header.debug_info_offset()
                && !self.listed.contains(&offset)
                && let Ok(unit) = dwarf.unit(header)
                && let Ok(ranges) = dwarf.unit_ranges(&unit)
            {
                for range in ranges.map_while(Result::ok) {
                    self.claim(offset, range);
                }
            }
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
pub fn refers_to_other_units<'a>(
    unit: &UnitHeader<Reader<'a>>,
    section: &DebugAbbrev<Reader<'a>>,
) -> gimli::Result<bool> {
    let abbreviations = unit.abbreviations(section)?;
    Ok((1..)
        .map_while(|code| abbreviations.get(code))
        .flat_map(|abbreviation| abbreviation.attributes())
        .any(|attribute| CROSS_UNIT_FORMS.contains(&attribute.form())))
}
