//! Live records into a file that perf reads.

use super::{FILE_HEADER_BYTES, Header, MAGIC, feature, kind};
use crate::decode::{Layout, Raw};
use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Seek, Write},
    os::unix::fs::FileExt,
};

/// The file is a header, the ids, the attrs, the records, and the features.
pub struct Writer<'a> {
    file: &'a File,
    header: &'a Header,
    attrs_start: u64,
    data_start: u64,
}

impl<'a> Writer<'a> {
    pub fn new(mut file: &'a File, header: &'a Header) -> io::Result<Self> {
        let (mut ids, mut attrs) = (Vec::new(), Vec::new());
        for source in &header.sources {
            attrs.extend(&source.attr);
            attrs.extend(words(&[FILE_HEADER_BYTES + ids.len() as u64, 8 * source.ids.len() as u64]));
            ids.extend(words(&source.ids));
        }
        let attrs_start = FILE_HEADER_BYTES + ids.len() as u64;
        let writer = Self { file, header, attrs_start, data_start: attrs_start + attrs.len() as u64 };
        file.write_all(&[writer.file_header(0, 0), ids, attrs].concat())?;
        Ok(writer)
    }

    /// The records of one pass over all rings.
    pub fn round(&mut self, records: &[u8]) -> io::Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        self.file.write_all(records)?;
        self.file.write_all(&words(&[u64::from(kind::FINISHED_ROUND) | (Raw::HEADER as u64) << 48]))
    }

    pub fn finish(mut self) -> io::Result<()> {
        let data_end = self.file.stream_position()?;
        let features = self.features();
        let (mut table, mut bodies) = (Vec::new(), Vec::<u8>::new());
        for (_, body) in &features {
            table.extend(words(&[data_end + (16 * features.len() + bodies.len()) as u64, body.len() as u64]));
            bodies.extend(body);
        }
        self.file.write_all(&[table, bodies].concat())?;
        let present = features.iter().map(|(feature, _)| 1 << feature).sum();
        self.file.write_all_at(&self.file_header(data_end - self.data_start, present), 0)
    }

    fn attr_size(&self) -> usize {
        self.header.sources.first().map_or(0, |source| source.attr.len())
    }

    fn file_header(&self, data_size: u64, features: u64) -> Vec<u8> {
        let Self { attrs_start, data_start, .. } = *self;
        let sizes = [u64::from_le_bytes(*MAGIC), FILE_HEADER_BYTES, self.attr_size() as u64 + 16];
        let sections = [attrs_start, data_start - attrs_start, data_start, data_size, 0, 0];
        words(&[&sizes[..], &sections, &[features, 0, 0, 0]].concat())
    }

    /// In the order of their numbers.
    fn features(&self) -> [(u64, Vec<u8>); 7] {
        let Header { sources, hostname, os_release, arch, cpu_name, cpus, .. } = self.header;
        let mut events = [count(sources.len()), count(self.attr_size())].concat();
        for source in sources {
            events.extend(
                [&source.attr[..], &count(source.ids.len()), &string(&source.name), &words(&source.ids)].concat(),
            );
        }
        let pmus: BTreeMap<_, _> = sources.iter().map(|it| (Layout::of(&it.attr).pmu_type(), &it.pmu)).collect();
        let pmu_names = pmus.iter().flat_map(|(type_id, name)| [&type_id.to_le_bytes()[..], &string(name)].concat());
        [
            (feature::HOSTNAME, string(hostname)),
            (feature::OS_RELEASE, string(os_release)),
            (feature::ARCH, string(arch)),
            (feature::CPU_COUNT, cpus.map(count).concat()),
            (feature::CPU_NAME, string(cpu_name)),
            (feature::EVENT_NAMES, events),
            (feature::PMU_NAMES, count(pmus.len()).into_iter().chain(pmu_names).collect()),
        ]
    }
}

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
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
