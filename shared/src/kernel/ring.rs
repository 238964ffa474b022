//! A ring of records, shared with the kernel.

#![allow(unsafe_code)]

use super::Ring;
use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;
use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    slice,
    sync::atomic::{AtomicU64, Ordering},
};

pub struct LinuxRing {
    /// A control page, then `bytes` of records.
    memory: MmapRaw,
    bytes: usize,
    event: OwnedFd,
}

impl LinuxRing {
    pub fn map(event: BorrowedFd, bytes: usize) -> io::Result<Self> {
        let page = rustix::param::page_size();
        let bytes = bytes.max(page);
        let memory = MmapOptions::new().len(page + bytes).map_raw(&event)?;
        Ok(Self {
            memory,
            bytes,
            event: event.try_clone_to_owned()?,
        })
    }
}

impl Ring for LinuxRing {
    fn fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }

    fn drain(&mut self, into: &mut Vec<u8>) {
        let control = self.memory.as_mut_ptr().cast::<perf_event_mmap_page>();
        // SAFETY: the mapping starts with the control page, whose two positions are aligned words that
        // the kernel and we only load and store whole.
        let (head, tail) = unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*control).data_head),
                AtomicU64::from_ptr(&raw mut (*control).data_tail),
            )
        };
        let (end, start) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        let length = (end.wrapping_sub(start) as usize).min(self.bytes);
        let from = start as usize % self.bytes;
        let before_wrap = length.min(self.bytes - from);
        // SAFETY: both parts lie in the mapping's last `bytes`, and the kernel leaves them alone until the tail moves.
        unsafe {
            let data = self.memory.as_ptr().add(self.memory.len() - self.bytes);
            into.extend_from_slice(slice::from_raw_parts(data.add(from), before_wrap));
            into.extend_from_slice(slice::from_raw_parts(data, length - before_wrap));
        }
        tail.store(end, Ordering::Release);
    }
}
