//! The calls for which perf-event2 has no form, or a dearer one.

#![allow(unsafe_code)]

use perf_event::Counter;
use perf_event_open_sys::{bindings::perf_event_attr, ioctls, perf_event_open};
use std::{
    ffi::c_int,
    io,
    os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
    slice,
};

/// Opens a member of a group. perf-event2 would also ask for its id, which counting does not need.
pub fn join(
    leader: &Counter,
    mut attr: perf_event_attr,
    pid: i32,
    cpu: i32,
    flags: u32,
) -> io::Result<OwnedFd> {
    // SAFETY: the attr is a local of the size that it states, and nothing else owns the new descriptor.
    unsafe {
        let fd = checked(perf_event_open(
            &mut attr,
            pid,
            cpu,
            leader.as_raw_fd(),
            flags.into(),
        ))?;
        Ok(OwnedFd::from_raw_fd(fd))
    }
}

pub fn fd_of(counter: &Counter) -> BorrowedFd<'_> {
    // SAFETY: a counter keeps its descriptor open.
    unsafe { BorrowedFd::borrow_raw(counter.as_raw_fd()) }
}

pub fn id_of(event: BorrowedFd) -> io::Result<u64> {
    let mut id = 0;
    // SAFETY: the descriptor is open, and the call writes one word.
    checked(unsafe { ioctls::ID(event.as_raw_fd(), &mut id) }).map(|_| id)
}

pub fn redirect(event: BorrowedFd, ring: BorrowedFd) -> io::Result<()> {
    // SAFETY: both descriptors are open, and the call passes no memory.
    checked(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), ring.as_raw_fd()) }).map(drop)
}

pub fn bytes_of(attr: &perf_event_attr) -> &[u8] {
    // SAFETY: the struct is integers without padding, and was zeroed when it was made.
    unsafe {
        slice::from_raw_parts(
            std::ptr::from_ref(attr).cast(),
            size_of::<perf_event_attr>(),
        )
    }
}

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}
