//! The parts of the file form that are found by offset and size.

use super::{Header, feature, limits};
use crate::decode::{Bytes, SampledEvent};
use std::{fs::File, os::unix::fs::FileExt};

pub struct Sections<'a> {
    file: &'a File,
    length: u64,
    /// Nothing is read once this is past the limit.
    pub bytes_asked: u64,
}

impl<'a> Sections<'a> {
    pub fn new(file: &'a File, length: u64) -> Self {
        Self {
            file,
            length,
            bytes_asked: 0,
        }
    }

    pub fn read(&mut self, offset: u64, size: u64) -> Option<Vec<u8>> {
        offset.checked_add(size).filter(|&end| end <= self.length)?;
        self.bytes_asked = self.bytes_asked.saturating_add(size);
        limits::HEADER_BYTES.check(self.bytes_asked).ok()?;
        let mut bytes = vec![0; size as usize];
        self.file
            .read_exact_at(&mut bytes, offset)
            .ok()
            .map(|()| bytes)
    }

    /// Each entry is an attr, then the offset and size of its ids.
    pub fn sources(
        &mut self,
        entry_size: u64,
        offset: u64,
        size: u64,
    ) -> Option<Vec<SampledEvent>> {
        let attr_size = entry_size.checked_sub(16)?;
        let table = self.read(offset, size)?;
        let source = |entry| {
            let mut entry = Bytes(entry);
            let attr = entry.take(attr_size)?.into();
            let ids = self.read(entry.u64()?, entry.u64()?)?;
            Some(SampledEvent {
                attr,
                ids: Bytes(&ids).words(ids.len() as u64 / 8)?.iter().collect(),
                ..SampledEvent::default()
            })
        };
        table
            .chunks_exact(entry_size as usize)
            .map(source)
            .collect()
    }

    /// Reads the features that we use, whose table is at `offset`. None if any is cut off or damaged.
    pub fn describe(&mut self, offset: u64, present: u64, header: &mut Header) -> Option<()> {
        let table = self.read(offset, 16 * u64::from(present.count_ones()))?;
        let mut table = Bytes(&table);
        for feature in (0..64).filter(|feature| present >> feature & 1 == 1) {
            let (offset, size) = (table.u64()?, table.u64()?);
            if (feature::BUILD_ID..=feature::PMU_NAMES).contains(&feature) && size > 0 {
                header.read_feature(feature, Bytes(&self.read(offset, size)?))?;
            }
        }
        Some(())
    }
}
