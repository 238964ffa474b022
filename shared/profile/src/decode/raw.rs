//! Frames records by their `perf_event_header`.

use super::Bytes;

/// The kinds of the kernel's records: the `PERF_RECORD_*` numbers.
pub mod kind {
    /// Memory was mapped.
    pub const MMAP: u32 = 1;
    /// A full ring dropped records.
    pub const LOST: u32 = 2;
    /// A thread got a name.
    pub const COMM: u32 = 3;
    /// A thread ended.
    pub const EXIT: u32 = 4;
    /// The kernel paused an event that interrupted too often.
    pub const THROTTLE: u32 = 5;
    /// A thread or a process began.
    pub const FORK: u32 = 7;
    /// An event took a sample.
    pub const SAMPLE: u32 = 9;
    /// Memory was mapped, and the record has the file's inode or build id.
    pub const MMAP2: u32 = 10;
    /// One event lost samples.
    pub const LOST_SAMPLES: u32 = 13;
    /// The user frames of earlier samples.
    pub const CALLCHAIN_DEFERRED: u32 = 22;
}

/// The `PERF_RECORD_MISC_*` bits of a header. The upper ones depend on the record's kind.
pub mod misc {
    /// The bits that hold the mode of the CPU.
    pub const CPUMODE_MASK: u16 = 7;
    /// The CPU's mode is not known.
    pub const CPUMODE_UNKNOWN: u16 = 0;
    /// The CPU was in kernel mode.
    pub const KERNEL: u16 = 1;
    /// The CPU was in user mode.
    pub const USER: u16 = 2;
    /// The mapping is not executable.
    pub const MMAP_DATA: u16 = 1 << 13;
    /// The thread got its name from an exec.
    pub const COMM_EXEC: u16 = 1 << 13;
    /// The fork was synthesized for a process that was already running.
    pub const FORK_EXEC: u16 = 1 << 13;
    /// The mapping has a build id in place of its device and inode.
    pub const BUILD_ID: u16 = 1 << 14;
    /// The sample's address is the very instruction that caused the event.
    pub const EXACT_IP: u16 = 1 << 14;
    /// The samples were not lost, but dropped by a filter that the user gave perf.
    pub const LOST_SAMPLES_BPF: u16 = 1 << 15;
}

/// A record that is framed, but not decoded.
#[derive(Debug, Clone, Copy)]
pub struct Raw<'a> {
    /// What the record tells: one of [`kind`], or a kind that perf adds to its files.
    pub kind: u32,
    /// The header's flags, from [`misc`].
    pub misc: u16,
    /// The bytes after the header.
    pub body: Bytes<'a>,
    /// All bytes of the record, with its header.
    pub whole: &'a [u8],
}

impl<'a> Raw<'a> {
    /// The size of a record's header in bytes.
    pub const HEADER: usize = 8;
    /// The offset of the record's size in its header.
    const SIZE_OFFSET: usize = 6;

    /// Encodes the header of a record whose whole size is `size`.
    pub fn header(kind: u32, misc: u16, size: u16) -> [u8; Raw::HEADER] {
        (u64::from(kind) | u64::from(misc) << 32 | u64::from(size) << 48).to_le_bytes()
    }

    /// The size that the header at the start of `bytes` claims, if that header is whole.
    pub fn size(bytes: &[u8]) -> Option<usize> {
        Bytes(bytes.get(Self::SIZE_OFFSET..)?)
            .u16()
            .map(usize::from)
    }

    /// The record at the start of `bytes`, if it is whole.
    pub fn first(bytes: &'a [u8]) -> Option<Self> {
        let whole = bytes.get(..Self::size(bytes)?)?;

        let mut body = Bytes(whole);
        let kind = body.u32()?;
        let misc = body.u16()?;
        let _size = body.u16()?;
        Some(Self {
            kind,
            misc,
            body,
            whole,
        })
    }

    /// The records in `bytes`, up to the first one that is not whole.
    pub fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let raw = Self::first(bytes)?;
            bytes = &bytes[raw.whole.len()..];
            Some(raw)
        })
    }

    pub(crate) fn is_sample(&self) -> bool {
        self.kind == kind::SAMPLE
    }

    /// Whether the header has this bit of [`misc`].
    pub(crate) fn has(&self, flag: u16) -> bool {
        self.misc & flag != 0
    }
}
