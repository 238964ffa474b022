//! Writes live records into a file that perf reads.

use super::{
    FILE_HEADER_BYTES, Header, feature, kind,
    sections::{FileHeader, Section},
};
use crate::decode::{Layout, Raw, SampledEvent, bytes_of};
use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Seek, Write},
    os::unix::fs::FileExt,
};

/// The size of an attr for the perf of Linux 4.1 to 5.4.
const MIN_ATTR_BYTES: usize = 112;
/// perf pads its strings to a multiple of this.
const STRING_ALIGNMENT: usize = 64;

/// Writes a perf.data in its file form: a header, the ids, the attrs, the records and the features.
///
/// A file that is never finished can still be imported, as a recording that is cut off.
pub struct Writer<'a> {
    file: &'a File,
    header: &'a Header,
    attr_size: usize,
    file_header: FileHeader,
}

impl<'a> Writer<'a> {
    /// Writes all that comes before the records into `file`, which must be empty.
    pub fn new(mut file: &'a File, header: &'a Header) -> io::Result<Self> {
        let attr_size = attr_size(&header.sources);
        let mut ids = Vec::new();
        let mut attrs = Vec::new();
        for event in &header.sources {
            let id_section = Section {
                offset: FILE_HEADER_BYTES + ids.len() as u64,
                size: size_of_val(&event.ids[..]) as u64,
            };
            attrs.extend(resized_attr(&event.attr, attr_size));
            attrs.extend(id_section.to_bytes());
            ids.extend(bytes_of(&event.ids));
        }

        let attrs_offset = FILE_HEADER_BYTES + ids.len() as u64;
        let file_header = FileHeader {
            attr_entry_size: attr_size as u64 + Section::BYTES,
            attrs: Section {
                offset: attrs_offset,
                size: attrs.len() as u64,
            },
            data: Section {
                offset: attrs_offset + attrs.len() as u64,
                size: 0,
            },
            features: 0,
        };
        file.write_all(&[file_header.to_bytes(), ids, attrs].concat())?;
        Ok(Self {
            file,
            header,
            attr_size,
            file_header,
        })
    }

    /// Writes the records of one pass over all rings, and marks the end of that round.
    pub fn round(&mut self, records: &[u8]) -> io::Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        self.file.write_all(records)?;
        self.file
            .write_all(&Raw::header(kind::FINISHED_ROUND, 0, Raw::HEADER as u16))
    }

    /// Writes the features, and completes the header at the start of the file.
    pub fn finish(mut self) -> io::Result<()> {
        let data_end = self.file.stream_position()?;
        let features = self.features();
        let table_end = data_end + Section::BYTES * features.len() as u64;

        let mut table = Vec::new();
        let mut bodies = Vec::new();
        for (feature, body) in features {
            let section = Section {
                offset: table_end + bodies.len() as u64,
                size: body.len() as u64,
            };
            table.extend(section.to_bytes());
            bodies.extend(body);
            self.file_header.features |= 1 << feature;
        }
        self.file.write_all(&[table, bodies].concat())?;

        self.file_header.data.size = data_end - self.file_header.data.offset;
        self.file.write_all_at(&self.file_header.to_bytes(), 0)
    }

    /// The number and the body of each feature.
    fn features(&self) -> BTreeMap<u64, Vec<u8>> {
        let header = self.header;
        let cpu_counts = [
            u32_bytes(header.available_cpus),
            u32_bytes(header.online_cpus),
        ];
        let mut features = BTreeMap::from([
            (feature::HOSTNAME, string_bytes(&header.hostname)),
            (feature::OS_RELEASE, string_bytes(&header.os_release)),
            (feature::ARCH, string_bytes(&header.arch)),
            (feature::CPU_COUNT, cpu_counts.concat()),
            (feature::CPU_NAME, string_bytes(&header.cpu_name)),
            (
                feature::EVENT_NAMES,
                event_names(&header.sources, self.attr_size),
            ),
            (feature::NUMA_NODES, numa_nodes(&header.numa_nodes)),
            (feature::PMU_NAMES, pmu_names(&header.sources)),
        ]);

        // It has no body, and makes `perf report` show the branches.
        let mut events = header.sources.iter();
        if events.any(|event| Layout::of(&event.attr).records_branches()) {
            features.insert(feature::BRANCH_STACK, Vec::new());
        }
        features
    }
}

/// The body of the feature that has each event's attr, name and ids.
fn event_names(events: &[SampledEvent], attr_size: usize) -> Vec<u8> {
    let mut body = [u32_bytes(events.len()), u32_bytes(attr_size)].concat();
    for event in events {
        body.extend(resized_attr(&event.attr, attr_size));
        body.extend(u32_bytes(event.ids.len()));
        body.extend(string_bytes(&event.name));
        body.extend(bytes_of(&event.ids));
    }
    body
}

/// The body of the feature that has each NUMA node's CPUs, without which `perf c2c` refuses a file.
fn numa_nodes(nodes: &[(u32, String)]) -> Vec<u8> {
    let mut body = u32_bytes(nodes.len()).to_vec();
    for (node, cpus) in nodes {
        let total_and_free_memory = [0, 0];
        body.extend(node.to_le_bytes());
        body.extend(bytes_of(&total_and_free_memory));
        body.extend(string_bytes(cpus));
    }
    body
}

/// The body of the feature that has the type number and the name of each PMU.
fn pmu_names(events: &[SampledEvent]) -> Vec<u8> {
    let pmus: BTreeMap<_, _> = events
        .iter()
        .map(|event| (Layout::of(&event.attr).pmu_type(), &event.pmu))
        .collect();

    let mut body = u32_bytes(pmus.len()).to_vec();
    for (type_id, name) in pmus {
        body.extend(type_id.to_le_bytes());
        body.extend(string_bytes(name));
    }
    body
}

/// The least size that holds all that the attrs use. perf refuses attrs that are longer than those
/// it was built with, even if the rest is 0.
fn attr_size(events: &[SampledEvent]) -> usize {
    events
        .iter()
        .filter_map(|event| event.attr.iter().rposition(|&byte| byte != 0))
        .map(|last_used| (last_used + 1).next_multiple_of(8))
        .fold(MIN_ATTR_BYTES, usize::max)
}

/// A copy of `attr` that has `size` bytes, and says so in its own field for that.
fn resized_attr(attr: &[u8], size: usize) -> Vec<u8> {
    let mut attr = attr.to_vec();
    attr.resize(size, 0);
    attr[4..8].copy_from_slice(&u32_bytes(size));
    attr
}

fn u32_bytes(number: usize) -> [u8; 4] {
    (number as u32).to_le_bytes()
}

/// Encodes a string as its padded length, its bytes, and at least one NUL.
fn string_bytes(text: &str) -> Vec<u8> {
    let padded_length = (text.len() + 1).next_multiple_of(STRING_ALIGNMENT);
    let mut padded = text.as_bytes().to_vec();
    padded.resize(padded_length, 0);
    [&u32_bytes(padded_length), &padded[..]].concat()
}
