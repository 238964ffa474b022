//! The header of the file form, and the sections that are found by their offset and size.

use super::{FILE_HEADER_BYTES, Header, MAGIC, feature, limits};
use crate::decode::{Bytes, SampledEvent, bytes_of};
use std::{fs::File, os::unix::fs::FileExt};

/// The place of a part of the file: perf's `perf_file_section`.
#[derive(Clone, Copy)]
pub struct Section {
    pub offset: u64,
    pub size: u64,
}

impl Section {
    /// The size of a section's place in the file.
    pub const BYTES: u64 = 16;

    fn parse(bytes: &mut Bytes) -> Option<Self> {
        Some(Self {
            offset: bytes.u64()?,
            size: bytes.u64()?,
        })
    }

    pub fn to_bytes(self) -> Vec<u8> {
        bytes_of(&[self.offset, self.size])
    }
}

/// The start of the file form: perf's `perf_file_header`.
pub struct FileHeader {
    /// The size of an entry of `attrs`, which is an attr and the place of its ids.
    pub attr_entry_size: u64,
    pub attrs: Section,
    pub data: Section,
    /// A bit for each of the first 64 features that the file has.
    pub features: u64,
}

impl FileHeader {
    fn parse(mut bytes: Bytes) -> Option<Self> {
        let _magic_and_size = bytes.words(2)?;
        let attr_entry_size = bytes.u64()?;
        let attrs = Section::parse(&mut bytes)?;
        let data = Section::parse(&mut bytes)?;
        let _event_types = Section::parse(&mut bytes)?;
        let features = bytes.u64()?;
        Some(Self {
            attr_entry_size,
            attrs,
            data,
            features,
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let event_types = Section { offset: 0, size: 0 };
        [
            MAGIC.to_vec(),
            bytes_of(&[FILE_HEADER_BYTES, self.attr_entry_size]),
            self.attrs.to_bytes(),
            self.data.to_bytes(),
            event_types.to_bytes(),
            bytes_of(&[self.features, 0, 0, 0]),
        ]
        .concat()
    }

    pub fn has_feature(&self, feature: u64) -> bool {
        self.features >> feature & 1 == 1
    }

    pub fn event_count(&self) -> u64 {
        self.attrs
            .size
            .checked_div(self.attr_entry_size)
            .unwrap_or(0)
    }

    /// The offset at which the data ends, if the recorder wrote it down and the file is that long.
    pub fn data_end(&self, file_length: u64) -> Option<u64> {
        // A recorder that was killed leaves the size at 0.
        if self.data.size == 0 {
            return None;
        }
        let end = self.data.offset.checked_add(self.data.size)?;
        (end <= file_length).then_some(end)
    }
}

/// Reads sections. Its methods give `None` for what is cut off, damaged or past the limit.
pub struct SectionReader<'a> {
    file: &'a File,
    file_length: u64,
    /// The sum of the sections' sizes. Nothing is read once this is past the limit.
    pub bytes_requested: u64,
}

impl<'a> SectionReader<'a> {
    pub fn new(file: &'a File, file_length: u64) -> Self {
        Self {
            file,
            file_length,
            bytes_requested: 0,
        }
    }

    pub fn read_file_header(&mut self) -> Option<FileHeader> {
        let bytes = self.read(Section {
            offset: 0,
            size: FILE_HEADER_BYTES,
        })?;
        FileHeader::parse(Bytes(&bytes))
    }

    /// Reads the attrs and the ids of the events.
    pub fn read_events(&mut self, file_header: &FileHeader) -> Option<Vec<SampledEvent>> {
        let attr_size = file_header.attr_entry_size.checked_sub(Section::BYTES)?;
        let table = self.read(file_header.attrs)?;

        let mut events = Vec::new();
        for entry in table.chunks_exact(file_header.attr_entry_size as usize) {
            let mut entry = Bytes(entry);
            let attr = entry.take(attr_size)?;
            let ids = self.read(Section::parse(&mut entry)?)?;
            events.push(SampledEvent {
                attr: attr.into(),
                ids: Bytes(&ids).remaining_words().iter().collect(),
                ..SampledEvent::default()
            });
        }
        Some(events)
    }

    /// Reads the features that we use into `header`. Their table follows the data.
    pub fn read_features(&mut self, file_header: &FileHeader, header: &mut Header) -> Option<()> {
        let table = self.read(Section {
            offset: file_header.data_end(self.file_length)?,
            size: Section::BYTES * u64::from(file_header.features.count_ones()),
        })?;

        let mut table = Bytes(&table);
        for feature in (0..64).filter(|&feature| file_header.has_feature(feature)) {
            let section = Section::parse(&mut table)?;
            if (feature::BUILD_ID..=feature::PMU_NAMES).contains(&feature) && section.size > 0 {
                header.read_feature(feature, Bytes(&self.read(section)?))?;
            }
        }
        Some(())
    }

    fn read(&mut self, section: Section) -> Option<Vec<u8>> {
        if section.offset.checked_add(section.size)? > self.file_length {
            return None;
        }
        self.bytes_requested = self.bytes_requested.saturating_add(section.size);
        if !limits::HEADER_BYTES.allows(self.bytes_requested) {
            return None;
        }

        let mut bytes = vec![0; section.size as usize];
        self.file.read_exact_at(&mut bytes, section.offset).ok()?;
        Some(bytes)
    }
}
