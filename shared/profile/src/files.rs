//! Opens and maps the files that we only read.

use memmap2::{Mmap, MmapOptions};
use std::{
    fs::{self, File, Metadata},
    io,
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::Once,
};

/// The paths come from recordings and binaries, and may name a FIFO or a device.
pub fn open_regular(path: &Path) -> io::Result<(File, Metadata)> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    file.metadata().map(|about| (file, about))
}

pub fn map_whole(path: &Path) -> Option<Mmap> {
    map(&open_regular(path).ok()?.0, &MmapOptions::new()).ok()
}

/// The mapping is private, since some network and FUSE file systems share none.
#[allow(unsafe_code)]
pub fn map(file: &File, part: &MmapOptions) -> io::Result<Mmap> {
    static GUARD: Once = Once::new();
    GUARD.call_once(fail_on_lost_pages);

    // SAFETY: the bytes are only parsed, with bounds checks. A binary that is rewritten during a run is
    // noticed by `Binary::image` before they are read, and for the rest there is `fail_on_lost_pages`.
    unsafe { part.map_copy_read_only(file) }
}

/// The kernel answers with SIGBUS where a mapped file has been cut short, or its disk fails.
#[allow(unsafe_code)]
fn fail_on_lost_pages() {
    extern "C" fn fail(_: libc::c_int) {
        const MESSAGE: &str = "error: the recording or a sampled binary shrank or became unreadable while it was read\n  \
                               try again when nothing writes to it\n";
        // SAFETY: a signal handler may make both calls. A result that is not finished has no name yet.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(2);
        }
    }
    // SAFETY: the handler uses no state, and does not return.
    unsafe { libc::signal(libc::SIGBUS, fail as extern "C" fn(_) as libc::sighandler_t) };
}
