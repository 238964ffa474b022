//! Follows DWARF's references, within a unit and between units, to a function's name.

use gimli::{AttributeValue, DebugInfoOffset, EndianSlice, LittleEndian, UnitOffset};
use std::{ops::Range, sync::OnceLock};

pub type Slice<'a> = EndianSlice<'a, LittleEndian>;
pub type Dwarf<'a> = gimli::Dwarf<Slice<'a>>;
type Header<'a> = gimli::UnitHeader<Slice<'a>>;
pub type Unit<'u, 'a> = gimli::UnitRef<'u, Slice<'a>>;
pub type Entry<'a> = gimli::DebuggingInformationEntry<Slice<'a>>;

/// Damaged references may go in a circle.
const MOST_REFERENCES: usize = 16;

/// The indexes of the addresses, which are in order, in a range. Code that the linker dropped is said to start at 0.
pub fn within(addresses: &[u64], range: gimli::Range) -> Range<usize> {
    let index = |limit| addresses.partition_point(|&address| address < limit);
    if range.begin == 0 {
        0..0
    } else {
        index(range.begin)..index(range.end)
    }
}

/// Those of a file and of the file that dwz split off it. Each is read when a reference first leads into it.
pub struct Units<'d, 'a> {
    own: File<'d, 'a>,
    shared: Option<File<'d, 'a>>,
}

struct File<'d, 'a> {
    dwarf: &'d Dwarf<'a>,
    units: OnceLock<Vec<Lazy<'a>>>,
}

struct Lazy<'a> {
    header: Header<'a>,
    unit: OnceLock<Option<Box<gimli::Unit<Slice<'a>>>>>,
}

impl<'d, 'a> Units<'d, 'a> {
    pub fn new(dwarf: &'d Dwarf<'a>) -> Self {
        let file = |dwarf| File {
            dwarf,
            units: OnceLock::new(),
        };
        Self {
            own: file(dwarf),
            shared: dwarf.sup().map(file),
        }
    }

    /// The mangled one if there is any, since that has the namespaces.
    pub fn name<'u>(&'u self, mut unit: Unit<'u, 'a>, entry: &Entry<'a>) -> Option<String> {
        let (mut file, mut entry, mut plain) = (&self.own, entry.clone(), None);
        for _ in 0..MOST_REFERENCES {
            let text = |name| {
                Some(
                    unit.attr_string(entry.attr_value(name)?)
                        .ok()?
                        .to_string_lossy()
                        .into_owned(),
                )
            };
            if let Some(mangled) =
                text(gimli::DW_AT_linkage_name).or_else(|| text(gimli::DW_AT_MIPS_linkage_name))
            {
                return Some(mangled);
            }
            plain = plain.or_else(|| text(gimli::DW_AT_name));
            let offset;
            (unit, offset) = match entry
                .attr_value(gimli::DW_AT_abstract_origin)
                .or(entry.attr_value(gimli::DW_AT_specification))
            {
                Some(AttributeValue::UnitRef(offset)) => (unit, offset),
                Some(AttributeValue::DebugInfoRef(offset)) => file.find(offset)?,
                Some(AttributeValue::DebugInfoRefSup(offset)) => {
                    file = self.shared.as_ref()?;
                    file.find(offset)?
                }
                _ => break,
            };
            entry = unit.entry(offset).ok()?;
        }
        plain
    }
}

impl<'a> File<'_, 'a> {
    fn find(&self, offset: DebugInfoOffset) -> Option<(Unit<'_, 'a>, UnitOffset)> {
        let lazy = |header| Lazy {
            header,
            unit: OnceLock::new(),
        };
        let units = self
            .units
            .get_or_init(|| self.dwarf.units().map_while(Result::ok).map(lazy).collect());
        let Lazy { header, unit } =
            units[..units.partition_point(|it| it.header.offset().0 <= offset.0)].last()?;
        let unit = unit
            .get_or_init(|| self.dwarf.unit(*header).ok().map(Box::new))
            .as_ref()?;
        Some((unit.unit_ref(self.dwarf), offset.to_unit_offset(header)?))
    }
}
