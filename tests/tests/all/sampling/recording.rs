//! Makes a perf.data, in its pipe form, from made-up records.

use std::{
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
};

/// IDENTIFIER, IP, TID, TIME, ADDR, CALLCHAIN, PERIOD, WEIGHT and DATA_SRC.
const FIELDS: u64 = 1 << 16 | 0b1111 | 1 << 5 | 1 << 8 | 1 << 14 | 1 << 15;
const USER: u16 = 2;
const SAMPLE_ID_ALL: u64 = 1 << 18;

pub struct Recording {
    pub bytes: Vec<u8>,
    /// Of the next record.
    pub time: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Sample {
    pub event: u64,
    pub pid: u32,
    pub tid: u32,
    pub ip: u64,
    pub period: u64,
    pub callers: Vec<u64>,
    pub address: u64,
    pub latency: u64,
    pub source: u64,
}

impl Sample {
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
    pub fn of(events: &[&str]) -> Self {
        Self::with_fields(events, FIELDS)
    }

    pub fn with_fields(events: &[&str], fields: u64) -> Self {
        let mut recording = Self {
            bytes: [*b"PERFILE2", 16u64.to_le_bytes()].concat(),
            time: 1,
        };
        for (name, id) in events.iter().zip(1..) {
            recording.add(
                64,
                0,
                &words(&[4 | 64 << 32, 0xc5, 1, fields, 0, SAMPLE_ID_ALL, 0, 0, id]),
            );
            recording.add(78, 0, &[words(&[2, id]), text(name.as_bytes())].concat());
        }
        recording
    }

    /// The whole file, from `start` on.
    pub fn map(&mut self, pid: u32, start: u64, size: u64, path: impl AsRef<Path>) -> &mut Self {
        let path = text(path.as_ref().as_os_str().as_bytes());
        self.side_band(
            1,
            USER,
            [words(&[pair(pid, pid), start, size, 0]), path].concat(),
        )
    }

    pub fn map_inode(&mut self, pid: u32, start: u64, size: u64, path: &Path) -> &mut Self {
        let fields = words(&[
            pair(pid, pid),
            start,
            size,
            0,
            0,
            path.metadata().unwrap().ino(),
            0,
            0,
        ]);
        self.side_band(
            10,
            USER,
            [fields, text(path.as_os_str().as_bytes())].concat(),
        )
    }

    pub fn fork(&mut self, pid: u32, parent: u32) -> &mut Self {
        self.side_band(7, 0, words(&[pair(pid, parent), pair(pid, parent), 0]))
    }

    pub fn exec(&mut self, pid: u32) -> &mut Self {
        self.side_band(
            3,
            1 << 13,
            [words(&[pair(pid, pid)]), text(b"next")].concat(),
        )
    }

    pub fn ring_full(&mut self, count: u64) -> &mut Self {
        self.side_band(2, 0, words(&[1, count]))
    }

    pub fn throttle(&mut self) -> &mut Self {
        self.side_band(5, 0, words(&[0, 1, 1]))
    }

    pub fn sample(&mut self, it: Sample) -> &mut Self {
        let head = [
            it.event + 1,
            it.ip,
            pair(it.pid, it.tid),
            self.time,
            it.address,
            it.period,
        ];
        let chain = [
            &[it.callers.len() as u64 + 2, -512i64 as u64, it.ip],
            &it.callers[..],
        ]
        .concat();
        self.add(
            9,
            USER,
            &words(&[&head[..], &chain, &[it.latency, it.source]].concat()),
        )
    }

    pub fn add(&mut self, kind: u32, misc: u16, body: &[u8]) -> &mut Self {
        let size = u16::try_from(8 + body.len()).unwrap();
        self.bytes.extend(
            [
                &kind.to_le_bytes()[..],
                &misc.to_le_bytes(),
                &size.to_le_bytes(),
                body,
            ]
            .concat(),
        );
        self.time += 1;
        self
    }

    fn side_band(&mut self, kind: u32, misc: u16, body: Vec<u8>) -> &mut Self {
        self.add(kind, misc, &[body, words(&[0, self.time, 1])].concat())
    }
}

pub fn words(values: &[u64]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

fn text(text: &[u8]) -> Vec<u8> {
    let mut bytes = text.to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}
