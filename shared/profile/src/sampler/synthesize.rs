//! The records that the kernel does not write: what was there before sampling began, and what was
//! lost at its end.

use crate::{
    decode::{MAX_BUILD_ID_BYTES, Raw, bytes_of, kind, misc},
    symbols::{ANCHOR, KERNEL_NAME, kernel_address, running_build_id},
};
use shared::target::{Thread, procfs};
use std::fs;

const PROT_READ_EXEC: u32 = 5;
const MAP_PRIVATE: u32 = 2;

/// Records of time 0. Each ends with the trailer of a live record: the task, the time and the id.
#[derive(Default)]
pub(crate) struct SynthesizedRecords(Vec<u8>);

impl SynthesizedRecords {
    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    /// Tells that the event with this id lost so many records.
    pub fn add_loss(&mut self, id: u64, count: u64) {
        self.add(kind::LOST_SAMPLES, 0, &[count], &[], id);
    }

    /// Maps the kernel, so that a reader finds its symbols also after another boot.
    pub fn add_kernel(&mut self) {
        let Some(start) = kernel_address(ANCHOR) else {
            return;
        };
        let mut build_id = running_build_id().unwrap_or_default();
        let size = build_id.len().min(MAX_BUILD_ID_BYTES) as u8;
        build_id.resize(MAX_BUILD_ID_BYTES, 0);

        let mut rest = vec![size, 0, 0, 0];
        rest.extend(build_id);
        rest.extend([0; 8]);
        rest.extend(format!("{KERNEL_NAME}{ANCHOR}\0").bytes());

        let flags = if size > 0 {
            misc::KERNEL | misc::BUILD_ID
        } else {
            misc::KERNEL
        };
        self.add(
            kind::MMAP2,
            flags,
            &[pair(u32::MAX, 0), start, !start, start],
            &rest,
            0,
        );
    }

    pub fn add_all_processes(&mut self) {
        for pid in procfs::processes() {
            self.add_process(pid);
        }
    }

    /// Adds the name of each of a process's threads, and its mappings of code.
    pub fn add_process(&mut self, pid: u32) {
        let mut maps = Vec::new();
        for thread in procfs::threads(pid) {
            let name = [read(thread, "comm").trim_ascii_end(), b"\0"].concat();
            self.add(kind::COMM, 0, &[pair(pid, thread.tid)], &name, 0);

            // A main thread that has exited shows no mappings.
            if maps.is_empty() {
                maps = read(thread, "maps");
            }
        }

        self.add_maps(pid, &maps);
    }

    /// Adds the mappings of code that a thread's process has now.
    pub fn add_mappings(&mut self, thread: Thread) {
        self.add_maps(thread.pid, &read(thread, "maps"));
    }

    fn add_maps(&mut self, pid: u32, maps: &[u8]) {
        for line in maps.split(|&byte| byte == b'\n') {
            if let Some(mapping) = CodeMapping::parse(line) {
                self.add_mapping(pid, &mapping);
            }
        }
    }

    fn add_mapping(&mut self, pid: u32, mapping: &CodeMapping) {
        let fields = [
            pair(pid, pid),
            mapping.start,
            mapping.end.saturating_sub(mapping.start),
            mapping.offset,
            pair(mapping.major as u32, mapping.minor as u32),
            mapping.inode,
            0,
            pair(PROT_READ_EXEC, MAP_PRIVATE),
        ];
        self.add(
            kind::MMAP2,
            misc::USER,
            &fields,
            &[mapping.path, b"\0"].concat(),
            0,
        );
    }

    fn add(&mut self, kind: u32, misc: u16, fields: &[u64], rest: &[u8], id: u64) {
        let mut body = [&bytes_of(fields), rest].concat();
        body.resize(body.len().next_multiple_of(8), 0);
        body.extend(bytes_of(&[0, 0, id]));

        if let Ok(size) = u16::try_from(Raw::HEADER + body.len()) {
            self.0.extend(Raw::header(kind, misc, size));
            self.0.extend(body);
        }
    }
}

/// A line of /proc/PID/maps that holds code. The procfs crate refuses a whole file for one path
/// that is not UTF-8, and a program may be in any folder.
struct CodeMapping<'a> {
    start: u64,
    end: u64,
    offset: u64,
    major: u64,
    minor: u64,
    inode: u64,
    path: &'a [u8],
}

impl<'a> CodeMapping<'a> {
    /// The line is `START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH`.
    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut words = line.splitn(6, |&byte| byte == b' ');
        let mut next_word = || str::from_utf8(words.next()?).ok();

        let (start, end) = hex_pair(next_word()?, '-')?;
        if !next_word()?.contains('x') {
            return None;
        }
        let offset = hex(next_word()?)?;
        let (major, minor) = hex_pair(next_word()?, ':')?;
        let inode = next_word()?.parse().ok()?;

        let path = words.next().unwrap_or_default().trim_ascii_start();
        let path = if path.is_empty() { b"//anon" } else { path };
        Some(Self {
            start,
            end,
            offset,
            major,
            minor,
            inode,
            path,
        })
    }
}

/// The bytes of a file in a thread's folder, or none if the thread has gone.
fn read(thread: Thread, name: &str) -> Vec<u8> {
    let bytes = procfs::thread_path(thread, name).and_then(|path| fs::read(path).ok());
    bytes.unwrap_or_default()
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

fn hex_pair(text: &str, separator: char) -> Option<(u64, u64)> {
    let (first, second) = text.split_once(separator)?;
    Some((hex(first)?, hex(second)?))
}

/// Two 32-bit fields of a record, as the word that holds them.
fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}
