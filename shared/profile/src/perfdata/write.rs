//! Live records into a file that perf reads.

use super::{FILE_HEADER_BYTES, Header, MAGIC, feature, kind};
use crate::decode::{Layout, Raw, SampledEvent, bytes_of};
use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Seek, Write},
    os::unix::fs::FileExt,
};

/// What the perf of Linux 4.1 to 5.4 knows of an attr.
const LEAST_ATTR_BYTES: usize = 112;

/// The file is a header, the ids, the attrs, the records, and the features.
pub struct Writer<'a> {
    file: &'a File,
    header: &'a Header,
    attr_size: usize,
    attrs_start: u64,
    data_start: u64,
}

impl<'a> Writer<'a> {
    pub fn new(mut file: &'a File, header: &'a Header) -> io::Result<Self> {
        let attr_size = attr_size(&header.sources);
        let (mut ids, mut attrs) = (Vec::new(), Vec::new());
        for source in &header.sources {
            attrs.extend(shortened(&source.attr, attr_size));
            attrs.extend(bytes_of(&[
                FILE_HEADER_BYTES + ids.len() as u64,
                8 * source.ids.len() as u64,
            ]));
            ids.extend(bytes_of(&source.ids));
        }
        let attrs_start = FILE_HEADER_BYTES + ids.len() as u64;
        let writer = Self {
            file,
            header,
            attr_size,
            attrs_start,
            data_start: attrs_start + attrs.len() as u64,
        };
        file.write_all(&[writer.file_header(0, 0), ids, attrs].concat())?;
        Ok(writer)
    }

    /// The records of one pass over all rings.
    pub fn round(&mut self, records: &[u8]) -> io::Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        self.file.write_all(records)?;
        self.file
            .write_all(&Raw::header(kind::FINISHED_ROUND, 0, Raw::HEADER as u16))
    }

    pub fn finish(mut self) -> io::Result<()> {
        let data_end = self.file.stream_position()?;
        let features = self.features();
        let (mut table, mut bodies) = (Vec::new(), Vec::<u8>::new());
        for (_, body) in &features {
            table.extend(bytes_of(&[
                data_end + (16 * features.len() + bodies.len()) as u64,
                body.len() as u64,
            ]));
            bodies.extend(body);
        }
        self.file.write_all(&[table, bodies].concat())?;
        let present = features.iter().map(|(feature, _)| 1 << feature).sum();
        self.file
            .write_all_at(&self.file_header(data_end - self.data_start, present), 0)
    }

    fn file_header(&self, data_size: u64, features: u64) -> Vec<u8> {
        let Self {
            attrs_start,
            data_start,
            ..
        } = *self;
        let sizes = [
            u64::from_le_bytes(*MAGIC),
            FILE_HEADER_BYTES,
            self.attr_size as u64 + 16,
        ];
        let sections = [
            attrs_start,
            data_start - attrs_start,
            data_start,
            data_size,
            0,
            0,
        ];
        bytes_of(&[&sizes[..], &sections, &[features, 0, 0, 0]].concat())
    }

    /// In the order of their numbers.
    fn features(&self) -> [(u64, Vec<u8>); 7] {
        let Header {
            sources,
            hostname,
            os_release,
            arch,
            cpu_name,
            cpus,
            ..
        } = self.header;
        let mut events = [count(sources.len()), count(self.attr_size)].concat();
        for source in sources {
            events.extend(
                [
                    &shortened(&source.attr, self.attr_size)[..],
                    &count(source.ids.len()),
                    &string(&source.name),
                    &bytes_of(&source.ids),
                ]
                .concat(),
            );
        }
        let pmus: BTreeMap<_, _> = sources
            .iter()
            .map(|it| (Layout::of(&it.attr).pmu_type(), &it.pmu))
            .collect();
        let pmu_names = pmus
            .iter()
            .flat_map(|(type_id, name)| [&type_id.to_le_bytes()[..], &string(name)].concat());
        [
            (feature::HOSTNAME, string(hostname)),
            (feature::OS_RELEASE, string(os_release)),
            (feature::ARCH, string(arch)),
            (feature::CPU_COUNT, cpus.map(count).concat()),
            (feature::CPU_NAME, string(cpu_name)),
            (feature::EVENT_NAMES, events),
            (
                feature::PMU_NAMES,
                count(pmus.len()).into_iter().chain(pmu_names).collect(),
            ),
        ]
    }
}

/// perf refuses attrs that are longer than those it was built with, even if the rest is 0.
fn attr_size(sources: &[SampledEvent]) -> usize {
    let used = sources
        .iter()
        .filter_map(|source| source.attr.iter().rposition(|&byte| byte != 0));
    used.map(|last| (last + 1).next_multiple_of(8))
        .fold(LEAST_ATTR_BYTES, usize::max)
}

fn shortened(attr: &[u8], size: usize) -> Vec<u8> {
    let mut attr = attr.to_vec();
    attr.resize(size, 0);
    attr[4..8].copy_from_slice(&count(size));
    attr
}

fn count(count: usize) -> [u8; 4] {
    (count as u32).to_le_bytes()
}

fn string(text: &str) -> Vec<u8> {
    let padded = (text.len() + 1).next_multiple_of(64);
    let mut bytes = [&count(padded), text.as_bytes()].concat();
    bytes.resize(4 + padded, 0);
    bytes
}
