//! Builds a perf.data, in its pipe form, record by record.
//!
//! The numbers here are spelled apart from the product's, so that a wrong one there fails a test.

use std::{
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
};

/// The `PERF_RECORD_*` numbers.
pub mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const THROTTLE: u32 = 5;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const LOST_SAMPLES: u32 = 13;
    pub const ATTR: u32 = 64;
    pub const BUILD_ID: u32 = 67;
    pub const AUXTRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const FEATURE: u32 = 80;
}

/// The `PERF_RECORD_MISC_*` bits.
pub mod misc {
    pub const KERNEL: u16 = 1;
    pub const USER: u16 = 2;
    pub const COMM_EXEC: u16 = 1 << 13;
    pub const EXACT_IP: u16 = 1 << 14;
    pub const LOST_SAMPLES_BPF: u16 = 1 << 15;
}

/// The `PERF_SAMPLE_*` bits.
pub mod field {
    pub const IP: u64 = 1;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const PERIOD: u64 = 1 << 8;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const WEIGHT: u64 = 1 << 14;
    pub const DATA_SRC: u64 = 1 << 15;
    pub const IDENTIFIER: u64 = 1 << 16;

    /// The fields that `Recording::sample` writes.
    pub const USUAL: u64 =
        IDENTIFIER | IP | TID | TIME | ADDR | PERIOD | CALLCHAIN | WEIGHT | DATA_SRC;
}

const PIPE_HEADER_BYTES: u64 = 16;
const TYPE_RAW: u32 = 4;
const SAMPLE_ID_ALL: u64 = 1 << 18;
const EVENT_UPDATE_NAME: u64 = 2;
const CONTEXT_USER: u64 = -512i64 as u64;
/// The id of the first event. The others count up from it.
const FIRST_ID: u64 = 1;

/// A recording that is being built.
pub struct Recording {
    pub bytes: Vec<u8>,
    /// The time of the next record. Each record advances it by 1.
    pub time: u64,
}

/// A sample of user mode.
#[derive(Debug, Clone, Default)]
pub struct Sample {
    /// The index of the sample's event.
    pub event: u64,
    pub pid: u32,
    pub tid: u32,
    pub ip: u64,
    pub period: u64,
    /// The return addresses, the innermost first.
    pub callers: Vec<u64>,
    /// The address of the data that was accessed.
    pub address: u64,
    pub latency: u64,
    /// The access's `perf_mem_data_src`.
    pub source: u64,
}

impl Sample {
    /// A sample of the first event, with a period of 1, in the main thread of `pid`.
    pub fn at(pid: u32, ip: u64) -> Self {
        Self {
            pid,
            tid: pid,
            ip,
            period: 1,
            ..Self::default()
        }
    }
}

impl Recording {
    /// Starts a recording of raw events with these names.
    pub fn of(events: &[&str]) -> Self {
        Self::with_fields(events, field::USUAL)
    }

    /// Starts a recording of raw events whose attrs have `fields` for their `sample_type`.
    pub fn with_fields(events: &[&str], fields: u64) -> Self {
        let mut recording = Self {
            bytes: [*b"PERFILE2", PIPE_HEADER_BYTES.to_le_bytes()].concat(),
            time: 1,
        };

        // Its words are the type and size, config, period, sample_type, read_format and flags.
        let attr = words(&[pair(TYPE_RAW, 64), 0xc5, 1, fields, 0, SAMPLE_ID_ALL, 0, 0]);
        for (name, id) in events.iter().zip(FIRST_ID..) {
            let update = [words(&[EVENT_UPDATE_NAME, id]), c_string(name.as_bytes())].concat();
            recording.add(kind::ATTR, 0, &[attr.clone(), words(&[id])].concat());
            recording.add(kind::EVENT_UPDATE, 0, &update);
        }
        recording
    }

    /// Maps the file at `path`, from its first byte, at the address `start`.
    pub fn map(&mut self, pid: u32, start: u64, size: u64, path: impl AsRef<Path>) -> &mut Self {
        let range = words(&[pair(pid, pid), start, size, 0]);
        let path = c_string(path.as_ref().as_os_str().as_bytes());
        self.add_with_trailer(kind::MMAP, misc::USER, &[range, path].concat())
    }

    /// Maps a file as `map` does, in the kind of record that also has the file's inode.
    pub fn map_inode(&mut self, pid: u32, start: u64, size: u64, path: &Path) -> &mut Self {
        let range = words(&[pair(pid, pid), start, size, 0]);
        let identity = words(&[0, path.metadata().unwrap().ino(), 0, 0]);
        let path = c_string(path.as_os_str().as_bytes());
        self.add_with_trailer(kind::MMAP2, misc::USER, &[range, identity, path].concat())
    }

    pub fn fork(&mut self, pid: u32, parent: u32) -> &mut Self {
        let body = words(&[pair(pid, parent), pair(pid, parent), 0]);
        self.add_with_trailer(kind::FORK, 0, &body)
    }

    pub fn exec(&mut self, pid: u32) -> &mut Self {
        let body = [words(&[pair(pid, pid)]), c_string(b"next")].concat();
        self.add_with_trailer(kind::COMM, misc::COMM_EXEC, &body)
    }

    /// Tells that the first event's ring dropped `count` records.
    pub fn ring_full(&mut self, count: u64) -> &mut Self {
        self.add_with_trailer(kind::LOST, 0, &words(&[FIRST_ID, count]))
    }

    /// Tells that the first event was throttled.
    pub fn throttle(&mut self) -> &mut Self {
        self.add_with_trailer(kind::THROTTLE, 0, &words(&[0, FIRST_ID, FIRST_ID]))
    }

    pub fn sample(&mut self, sample: Sample) -> &mut Self {
        let mut body = vec![
            FIRST_ID + sample.event,
            sample.ip,
            pair(sample.pid, sample.tid),
            self.time,
            sample.address,
            sample.period,
        ];
        body.extend([sample.callers.len() as u64 + 2, CONTEXT_USER, sample.ip]);
        body.extend(sample.callers);
        body.extend([sample.latency, sample.source]);
        self.add(kind::SAMPLE, misc::USER, &words(&body))
    }

    /// Adds a record of any kind, whose body is exactly `body`.
    pub fn add(&mut self, kind: u32, misc: u16, body: &[u8]) -> &mut Self {
        let size = u16::try_from(8 + body.len()).unwrap();
        self.bytes.extend(kind.to_le_bytes());
        self.bytes.extend(misc.to_le_bytes());
        self.bytes.extend(size.to_le_bytes());
        self.bytes.extend(body);
        self.time += 1;
        self
    }

    /// Adds a record of the first event that is no sample, and so ends in a task, a time and an id.
    pub fn add_with_trailer(&mut self, kind: u32, misc: u16, body: &[u8]) -> &mut Self {
        let trailer = words(&[0, self.time, FIRST_ID]);
        self.add(kind, misc, &[body, &trailer].concat())
    }
}

/// Encodes 64-bit words as little-endian bytes.
pub fn words(values: &[u64]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

/// The word that holds two 32-bit fields.
pub fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

/// Pads a text with at least one NUL, to whole words.
pub fn c_string(text: &[u8]) -> Vec<u8> {
    let mut bytes = text.to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}
