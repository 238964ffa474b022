//! The decoded records, and the fields of those that are not samples.

use super::{Bytes, MAX_BUILD_ID_BYTES, Raw, Sample, Words, kind, misc};
use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

/// A decoded record of the kernel.
#[derive(Debug, Clone, Copy)]
pub enum PerfEvent<'a> {
    /// An event took a sample.
    Sample(Sample<'a>),
    /// Code was mapped.
    Mmap(Mmap<'a>),
    /// A thread got a name.
    Comm {
        /// The thread's process.
        pid: u32,
        /// The thread.
        tid: u32,
        /// The new name.
        name: &'a [u8],
        /// Whether the name comes from an exec, which also ends all of the process's mappings.
        is_exec: bool,
    },
    /// A thread or a process began.
    Fork {
        /// The process of the new thread. It differs from `parent_pid` if the process is new too.
        pid: u32,
        /// The new thread.
        tid: u32,
        /// The process of the thread that started it.
        parent_pid: u32,
        /// The thread that started it.
        parent_tid: u32,
        /// Whether a recorder wrote this for a process that was running, whose mappings follow.
        is_synthesized: bool,
    },
    /// A thread ended.
    Exit {
        /// The thread's process.
        pid: u32,
        /// The thread.
        tid: u32,
    },
    /// A full ring dropped records, which may be those of any event that shares the ring.
    RingFull {
        /// The index of the event that wrote to the ring next.
        event: usize,
        /// How many records were dropped.
        count: u64,
    },
    /// One event lost samples.
    LostSamples {
        /// The index of the event.
        event: usize,
        /// How many samples were lost.
        count: u64,
    },
    /// The kernel paused an event that interrupted too often.
    Throttled {
        /// The index of the event.
        event: usize,
    },
    /// The kernel walked a thread's user stack, for the samples that it took before.
    UserFrames {
        /// The number at the end of those samples' chains.
        cookie: u64,
        /// The addresses, the innermost first.
        frames: Words<'a>,
    },
    /// A record that a profile does not need.
    Other,
}

impl<'a> PerfEvent<'a> {
    pub(super) fn comm(raw: Raw<'a>) -> Option<Self> {
        let mut body = raw.body;
        Some(Self::Comm {
            pid: body.u32()?,
            tid: body.u32()?,
            name: body.c_string(),
            is_exec: raw.has(misc::COMM_EXEC),
        })
    }

    /// Decodes a fork or an exit, which have the same fields.
    pub(super) fn task(raw: Raw) -> Option<Self> {
        let mut body = raw.body;
        let pid = body.u32()?;
        let parent_pid = body.u32()?;
        let tid = body.u32()?;
        let parent_tid = body.u32()?;

        if raw.kind == kind::EXIT {
            return Some(Self::Exit { pid, tid });
        }
        Some(Self::Fork {
            pid,
            tid,
            parent_pid,
            parent_tid,
            is_synthesized: raw.has(misc::FORK_EXEC),
        })
    }
}

/// Code that was mapped into a process or the kernel.
#[derive(Debug, Clone, Copy)]
pub struct Mmap<'a> {
    /// Whether the mapping is the kernel's, and not a process's.
    pub is_kernel: bool,
    /// The process that mapped the code.
    pub pid: u32,
    /// The first address of the mapping.
    pub start: u64,
    /// The size of the mapping in bytes.
    pub length: u64,
    /// The offset in the file that `start` maps.
    pub file_offset: u64,
    /// The file, or a name such as `[vdso]` or `//anon`.
    pub path: &'a Path,
    /// The file's build id, which is empty if the record has none.
    pub build_id: &'a [u8],
    /// The file's inode, which is 0 if the record has none.
    pub inode: u64,
}

impl<'a> Mmap<'a> {
    pub(super) fn decode(raw: Raw<'a>) -> Option<Self> {
        let mut body = raw.body;
        let pid = body.u32()?;
        let _tid = body.u32()?;
        let start = body.u64()?;
        let length = body.u64()?;
        let file_offset = body.u64()?;

        let mut build_id: &[u8] = &[];
        let mut inode = 0;
        if raw.kind == kind::MMAP2 {
            // These bytes hold the build id after its size, or else the inode after the device.
            let identity = body.take(24)?;
            let _protection_and_flags = body.u64()?;
            if raw.has(misc::BUILD_ID) {
                let size = usize::from(identity[0]).min(MAX_BUILD_ID_BYTES);
                build_id = &identity[4..][..size];
            } else {
                inode = Bytes(identity).u64_at(8)?;
            }
        }

        Some(Self {
            is_kernel: raw.misc & misc::CPUMODE_MASK == misc::KERNEL,
            pid,
            start,
            length,
            file_offset,
            path: Path::new(OsStr::from_bytes(body.c_string())),
            build_id,
            inode,
        })
    }

    /// The address after the last one of the mapping.
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.length)
    }
}
