//! A file that appears whole or not at all.

use crate::{Error, Result};
use rustix::fs::{Access, AtFlags, CWD};
use std::{
    fs::{self, File, Metadata},
    io::{self, Seek, Write},
    os::{
        fd::AsRawFd,
        unix::{
            ffi::OsStrExt,
            fs::{MetadataExt, fchown},
        },
    },
    path::{Path, PathBuf},
};

/// An output file that has no name until [`commit`](Self::commit). So even a killed tool leaves the
/// old file as it was, and nothing beside it. Devices, FIFOs and open descriptors cannot be
/// replaced, and are written directly.
pub struct WholeFile {
    /// The path as the user gave it.
    name: PathBuf,
    file: File,
    /// What `commit` is to replace. A file that is written directly has none.
    replacement: Option<Replacement>,
}

struct Replacement {
    /// The path, with symbolic links followed.
    destination: PathBuf,
    /// The metadata of the file that was there.
    old: Option<Metadata>,
}

impl WholeFile {
    /// Opens a file that will take the place of `path`, or fails at once if it could not.
    pub fn create(path: &Path) -> Result<Self> {
        Self::open(path)
            .map_err(|error| Error::io(format!("cannot write {}", path.display()), error))
    }

    fn open(path: &Path) -> io::Result<Self> {
        let names_folder = path.as_os_str().as_bytes().ends_with(b"/");
        let old = match fs::metadata(path) {
            Ok(old) => Some(old),
            Err(error) if error.kind() == io::ErrorKind::NotFound && !names_folder => None,
            Err(error) => return Err(error),
        };

        let destination = follow_links(path)?;
        if destination.starts_with("/proc") || old.as_ref().is_some_and(|old| !old.is_file()) {
            return Ok(Self {
                name: path.into(),
                file: File::options().append(true).open(path)?,
                replacement: None,
            });
        }

        if old.is_some() {
            rustix::fs::access(&destination, Access::WRITE_OK)?;
        }
        let file = tempfile::tempfile_in(destination.parent().unwrap_or(&destination))?;
        copy_owner_and_mode(&file, old.as_ref());

        Ok(Self {
            name: path.into(),
            file,
            replacement: Some(Replacement { destination, old }),
        })
    }

    /// The open file, for a format that seeks.
    pub fn file(&mut self) -> &mut File {
        &mut self.file
    }

    /// The file's path, for messages.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// Whether what is written shows at once, with no need for a commit.
    pub(super) fn is_direct(&self) -> bool {
        self.replacement.is_none()
    }

    /// Whether a commit would replace the file `other`, under any of its names.
    pub(super) fn replaces(&self, other: &Path) -> bool {
        is_same_file(&self.name, other)
    }

    /// Whether a commit would replace the file `other`, also after a run that failed.
    pub(super) fn may_replace(&self, other: &Path) -> bool {
        let Some(Replacement { destination, .. }) = &self.replacement else {
            return self.replaces(other);
        };
        self.replaces(other) || is_same_file(&failed_path(destination), other)
    }

    /// Puts the file in its place, in one step.
    pub fn commit(self) -> Result<()> {
        let Some(Replacement { destination, old }) = &self.replacement else {
            return Ok(());
        };

        // A link cannot replace a file, so the file gets a temporary name and is then renamed.
        let folder = destination.parent().unwrap_or(destination);
        tempfile::Builder::new()
            .prefix(".tdtools-")
            .make_in(folder, |path| {
                self.link(path).or_else(|_| self.copy(path, old.as_ref()))
            })
            .and_then(|temporary| Ok(temporary.persist(destination)?))
            .map_err(|error| cannot_write(&self.name, error))
    }

    fn link(&self, path: &Path) -> io::Result<()> {
        let descriptor = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        Ok(rustix::fs::linkat(
            CWD,
            descriptor,
            CWD,
            path,
            AtFlags::SYMLINK_FOLLOW,
        )?)
    }

    /// Copies the file to `path`, on a file system such as NFS that cannot name an open file.
    fn copy(&self, path: &Path, old: Option<&Metadata>) -> io::Result<()> {
        let mut copy = File::create_new(path)?;
        copy_owner_and_mode(&copy, old);

        let mut source = &self.file;
        let copied = source
            .rewind()
            .and_then(|()| io::copy(&mut source, &mut copy))
            .and_then(|_| copy.sync_data());
        if copied.is_err() {
            let _ = fs::remove_file(path);
        }
        copied
    }

    /// Keeps what was written as `FILE.failed`, so that `FILE` stays as it was.
    pub(super) fn set_aside(&mut self) {
        if let Some(Replacement { destination, .. }) = &mut self.replacement {
            *destination = failed_path(destination);
            self.name.clone_from(destination);
        }
    }
}

impl Write for WholeFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn failed_path(destination: &Path) -> PathBuf {
    destination.with_added_extension("failed")
}

/// Whether two paths name one regular file. A device or a FIFO holds nothing that could be lost.
fn is_same_file(first: &Path, second: &Path) -> bool {
    device_and_inode(first).is_some_and(|first| Some(first) == device_and_inode(second))
}

fn device_and_inode(path: &Path) -> Option<(u64, u64)> {
    let metadata = fs::metadata(path).ok().filter(Metadata::is_file)?;
    Some((metadata.dev(), metadata.ino()))
}

fn copy_owner_and_mode(file: &File, old: Option<&Metadata>) {
    if let Some(old) = old {
        // Only root can give a file away, and some file systems have no modes. Neither is a reason
        // to lose the result.
        let _ = fchown(file, Some(old.uid()), Some(old.gid()));
        let _ = file.set_permissions(old.permissions());
    }
}

pub(super) fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::system_io(format_args!("cannot write {}", path.display()), error)
}

/// Resolves the symbolic links of a path. Unlike `canonicalize`, it follows a link to a file that
/// is not there yet, and stops at a descriptor in /proc. The caller has ruled out a loop.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Ok(path);
    };

    let folder = folder.canonicalize()?;
    match fs::read_link(&path) {
        Ok(target) if !folder.starts_with("/proc") => follow_links(&folder.join(target)),
        _ => Ok(folder.join(name)),
    }
}
