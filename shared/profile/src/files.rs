//! Opens and maps the files that are only read: recordings, binaries and debug files.

use memmap2::{Mmap, MmapOptions};
use std::{
    fs::{self, File, Metadata},
    io,
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::Once,
};

/// Opens a regular file for reading, and refuses anything else. Paths come from recordings and
/// binaries, so they may name a FIFO or a device, on which an open or a read could block.
pub fn open_regular(path: &Path) -> io::Result<(File, Metadata)> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }

    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    let metadata = file.metadata()?;
    Ok((file, metadata))
}

/// Maps a whole regular file, if it can be read.
pub fn map_whole(path: &Path) -> Option<Mmap> {
    let (file, _) = open_regular(path).ok()?;
    map(&file, &MmapOptions::new()).ok()
}

/// Maps a part of a file. The mapping is private, since some network and FUSE file systems offer
/// no shared ones.
///
/// The first call installs a handler of SIGBUS for the whole process. If a mapped file is cut
/// short or its disk fails, the process then exits with a message and status 2, and does not crash.
#[allow(unsafe_code)]
pub fn map(file: &File, part: &MmapOptions) -> io::Result<Mmap> {
    static SIGBUS_HANDLER: Once = Once::new();
    SIGBUS_HANDLER.call_once(install_sigbus_handler);

    // SAFETY: the bytes are only parsed, with bounds checks. `Binary::image` notices a binary that
    // is rewritten during a run before they are read, and the handler covers pages that vanish.
    unsafe { part.map_copy_read_only(file) }
}

#[allow(unsafe_code)]
fn install_sigbus_handler() {
    extern "C" fn exit_with_message(_signal: libc::c_int) {
        const MESSAGE: &str = "error: the recording or a sampled binary shrank or became \
            unreadable while it was read\n  try again when nothing writes to it\n";

        // SAFETY: a signal handler may make both calls. An unfinished result has no file name yet,
        // so there is nothing to clean up.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(2);
        }
    }

    let handler = exit_with_message as extern "C" fn(_) as libc::sighandler_t;
    // SAFETY: the handler uses no state, and does not return.
    unsafe { libc::signal(libc::SIGBUS, handler) };
}
