//! The private file that a command appends its marks to.
//!
//! It lives in memory and has no name, so nothing is left behind however the tool ends. The command
//! reaches it through the tool's folder in /proc.

use rustix::{
    fs::{FallocateFlags, MemfdFlags, SealFlags, fallocate, fcntl_add_seals, memfd_create},
    process::{DumpableBehavior, Resource, dumpable_behavior, getrlimit},
};
use std::{
    fs::{self, File, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{FileExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};
use tempfile::{NamedTempFile, TempPath};

/// The memory of what has been read is given back in pieces of this size.
const FREED_BYTES: u64 = 256 << 10;

/// The file of one run's marks.
pub struct MarkFile {
    file: File,
    path: PathBuf,
    /// How much of it has been read, and how much of that freed.
    read: u64,
    freed: u64,
    /// Removes the file, if it has a name after all.
    _name: Option<TempPath>,
}

impl MarkFile {
    /// Makes an empty file that only this user can open.
    pub fn create() -> io::Result<Self> {
        // The file's length grows with each mark, and the write that passes the limit kills.
        if getrlimit(Resource::Fsize).current.is_some() {
            return Err(io::Error::other("`ulimit -f` limits the size of files"));
        }

        Self::in_memory().or_else(|error| {
            log::debug!("the marks get a file with a name: {error}");
            let (file, name) = NamedTempFile::with_prefix("tdtools-marks-")?.into_parts();
            Ok(Self::new(file, name.to_path_buf(), Some(name)))
        })
    }

    fn in_memory() -> io::Result<Self> {
        // So it is for a tool that has capabilities from its file.
        if dumpable_behavior()? != DumpableBehavior::Dumpable {
            return Err(io::Error::other("our folder in /proc is closed"));
        }

        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = File::from(memfd_create("tdtools-marks", flags)?);
        file.set_permissions(Permissions::from_mode(0o600))?;
        // One writer's `>` must not take the marks of the others.
        fcntl_add_seals(&file, SealFlags::SHRINK)?;

        // The link has our number as this /proc shows it, which may be an outer namespace's.
        let folder = Path::new("/proc").join(fs::read_link("/proc/self")?);
        let path = folder.join(format!("fd/{}", file.as_raw_fd()));
        Ok(Self::new(file, path, None))
    }

    fn new(file: File, path: PathBuf, name: Option<TempPath>) -> Self {
        Self {
            file,
            path,
            read: 0,
            freed: 0,
            _name: name,
        }
    }

    /// The path by which the command opens it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads on into `buffer`, and gives the number of bytes.
    pub(super) fn read(&mut self, buffer: &mut [u8]) -> usize {
        let length = self.file.read_at(buffer, self.read).unwrap_or(0);
        self.read += length as u64;

        let whole_pieces = self.read - self.read % FREED_BYTES;
        if whole_pieces > self.freed {
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = fallocate(&self.file, hole, self.freed, whole_pieces - self.freed);
            self.freed = whole_pieces;
        }
        length
    }

    /// Refuses further marks, so that a process which outlives the run cannot fill the memory. Gives
    /// the number of bytes that are still to be read.
    pub(super) fn close(&self) -> u64 {
        let _ = fcntl_add_seals(&self.file, SealFlags::GROW);
        let length = self.file.metadata().map_or(0, |about| about.len());
        length.saturating_sub(self.read)
    }
}

impl Drop for MarkFile {
    fn drop(&mut self) {
        let _ = fcntl_add_seals(&self.file, SealFlags::GROW);
    }
}
