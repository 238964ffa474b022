//! Converts between offsets in an ELF file and the addresses that its symbols use.

use object::{Object, ObjectSegment};
use std::ops::Range;

/// The loadable segments of an ELF file.
#[derive(Debug, Default)]
pub struct Segments(Vec<Segment>);

#[derive(Debug)]
struct Segment {
    offsets: Range<u64>,
    address: u64,
}

impl Segments {
    /// Reads the program headers of a file.
    pub fn of(elf: &object::File) -> Self {
        let segments = elf.segments().map(|segment| {
            let (start, size) = segment.file_range();
            Segment {
                offsets: start..start.saturating_add(size),
                address: segment.address(),
            }
        });
        Self(segments.collect())
    }

    /// The address that symbols and objdump use for an offset in the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let segment = self.0.iter().find(|it| it.offsets.contains(&offset))?;
        segment.address.checked_add(offset - segment.offsets.start)
    }

    /// The offset in the file of an address that symbols and objdump use.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.0.iter().find_map(|segment| {
            let distance = address.checked_sub(segment.address)?;
            let offset = segment.offsets.start.checked_add(distance)?;
            segment.offsets.contains(&offset).then_some(offset)
        })
    }
}
