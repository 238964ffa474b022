//! The records that the kernel does not write: what was there before sampling began, and what was lost at its end.

use profile::{
    decode::{Raw, bytes_of, kind, misc},
    symbols::{ANCHOR, KERNEL_NAME, kernel_address, running_build_id},
};
use std::fs;

/// Records of time 0, whose trailer is the task, the time and the id.
#[derive(Default)]
pub struct SynthesizedRecords(pub Vec<u8>);

impl SynthesizedRecords {
    pub fn lost(&mut self, id: u64, count: u64) {
        self.add(kind::LOST_SAMPLES, 0, &[count], &[], id);
    }

    /// Lets a reader find the kernel's symbols, also after another boot.
    pub fn kernel(&mut self) {
        let (Some(start), mut id) = (
            kernel_address(ANCHOR),
            running_build_id().unwrap_or_default(),
        ) else {
            return;
        };
        let size = id.len().min(20) as u8;
        id.resize(20, 0);
        let rest = [
            &[size, 0, 0, 0][..],
            &id,
            &[0; 8],
            KERNEL_NAME.as_bytes(),
            ANCHOR.as_bytes(),
            b"\0",
        ]
        .concat();
        let flags = misc::KERNEL | if size > 0 { misc::BUILD_ID } else { 0 };
        self.add(
            kind::MMAP2,
            flags,
            &[pair(u32::MAX, 0), start, !start, start],
            &rest,
            0,
        );
    }

    pub fn all_processes(&mut self) {
        numbered("/proc").for_each(|pid| self.process(pid));
    }

    pub fn process(&mut self, pid: u32) {
        let (mut maps, tids) = (Vec::new(), numbered(&format!("/proc/{pid}/task")));
        for tid in tids {
            let file =
                |name| fs::read(format!("/proc/{pid}/task/{tid}/{name}")).unwrap_or_default();
            self.add(
                kind::COMM,
                0,
                &[pair(pid, tid)],
                &[file("comm").trim_ascii_end(), b"\0"].concat(),
                0,
            );
            // A main thread that has exited shows no mappings.
            if maps.is_empty() {
                maps = file("maps");
            }
        }
        for line in maps.split(|&byte| byte == b'\n') {
            self.mapping(pid, line);
        }
    }

    /// `START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH`
    fn mapping(&mut self, pid: u32, line: &[u8]) -> Option<()> {
        const READ_EXECUTE: u32 = 5;
        const PRIVATE: u32 = 2;
        let mut words = line.splitn(6, |&byte| byte == b' ');
        let mut word = || str::from_utf8(words.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let halves = |text, at| {
            str::split_once(text, at).and_then(|(first, second)| hex(first).zip(hex(second)))
        };
        let ((start, end), _) = (
            halves(word()?, '-')?,
            word().filter(|permissions| permissions.contains('x'))?,
        );
        let (offset, (major, minor), inode) =
            (hex(word()?)?, halves(word()?, ':')?, word()?.parse().ok()?);
        let path = words
            .next()
            .map(<[u8]>::trim_ascii_start)
            .filter(|path| !path.is_empty())
            .unwrap_or(b"//anon");
        let (device, access) = (
            pair(major as u32, minor as u32),
            pair(READ_EXECUTE, PRIVATE),
        );
        let fields = [
            pair(pid, pid),
            start,
            end.checked_sub(start)?,
            offset,
            device,
            inode,
            0,
            access,
        ];
        self.add(kind::MMAP2, misc::USER, &fields, &[path, b"\0"].concat(), 0);
        Some(())
    }

    fn add(&mut self, kind: u32, misc: u16, fields: &[u64], rest: &[u8], id: u64) {
        let mut body = [&bytes_of(fields), rest].concat();
        body.resize(body.len().next_multiple_of(8) + 16, 0);
        body.extend(id.to_le_bytes());
        if let Ok(size) = u16::try_from(Raw::HEADER + body.len()) {
            self.0
                .extend(Raw::header(kind, misc, size).into_iter().chain(body));
        }
    }
}

fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

fn numbered(folder: &str) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}
