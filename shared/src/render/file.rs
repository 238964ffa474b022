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

/// It has no name until `commit`, so even a killed tool leaves the old file as it was, and nothing beside it.
/// Devices, FIFOs and open descriptors cannot be replaced, and are written directly.
pub struct WholeFile {
    /// As the user gave it.
    name: PathBuf,
    file: File,
    /// Its place with links followed, and what was there.
    pending: Option<(PathBuf, Option<Metadata>)>,
}

impl WholeFile {
    pub fn create(path: &Path) -> Result<Self> {
        Self::open(path)
            .map_err(|error| Error::io(format!("cannot write {}", path.display()), error))
    }

    fn open(path: &Path) -> io::Result<Self> {
        let old = match fs::metadata(path) {
            Err(error)
                if error.kind() == io::ErrorKind::NotFound
                    && !path.as_os_str().as_bytes().ends_with(b"/") =>
            {
                None
            }
            found => Some(found?),
        };
        let place = follow_links(path)?;
        if place.starts_with("/proc") || old.as_ref().is_some_and(|old| !old.is_file()) {
            return Ok(Self {
                name: path.into(),
                file: File::options().append(true).open(path)?,
                pending: None,
            });
        }
        if old.is_some() {
            rustix::fs::access(&place, Access::WRITE_OK)?;
        }
        let file = tempfile::tempfile_in(place.parent().unwrap_or(&place))?;
        take_over(&file, old.as_ref());
        Ok(Self {
            name: path.into(),
            file,
            pending: Some((place, old)),
        })
    }

    /// For a format that seeks.
    pub fn file(&mut self) -> &mut File {
        &mut self.file
    }

    pub fn name(&self) -> &Path {
        &self.name
    }

    pub(super) fn is_direct(&self) -> bool {
        self.pending.is_none()
    }

    /// Whether it goes where `other` is, by any name.
    pub(super) fn replaces(&self, other: &Path) -> bool {
        is_same_file(&self.name, other)
    }

    /// The same, also if it is set aside.
    pub(super) fn may_replace(&self, other: &Path) -> bool {
        self.replaces(other)
            || self
                .pending
                .as_ref()
                .is_some_and(|(place, _)| is_same_file(&aside(place), other))
    }

    pub fn commit(self) -> Result<()> {
        let Some((place, old)) = &self.pending else {
            return Ok(());
        };
        let name = |path: &Path| self.link(path).or_else(|_| self.copy(path, old.as_ref()));
        let named = tempfile::Builder::new()
            .prefix(".tdtools-")
            .make_in(place.parent().unwrap_or(place), name);
        named
            .and_then(|named| Ok(named.persist(place)?))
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

    /// For a file system that cannot name a file afterwards, such as NFS.
    fn copy(&self, path: &Path, old: Option<&Metadata>) -> io::Result<()> {
        let (mut source, mut copy) = (&self.file, File::create_new(path)?);
        take_over(&copy, old);
        let copied = source
            .rewind()
            .and_then(|()| io::copy(&mut source, &mut copy))
            .and_then(|_| copy.sync_data());
        copied.inspect_err(|_| _ = fs::remove_file(path))
    }

    /// Keeps what was written as `FILE.failed`, so that `FILE` stays as it was.
    pub(super) fn set_aside(&mut self) {
        if let Some((place, _)) = &mut self.pending {
            *place = aside(place);
            self.name.clone_from(place);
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

fn aside(place: &Path) -> PathBuf {
    place.with_added_extension("failed")
}

/// A device or a FIFO holds nothing that could be lost.
fn is_same_file(first: &Path, second: &Path) -> bool {
    let identity = |path| {
        fs::metadata(path)
            .ok()
            .filter(Metadata::is_file)
            .map(|about| (about.dev(), about.ino()))
    };
    identity(first).is_some_and(|first| Some(first) == identity(second))
}

fn take_over(file: &File, old: Option<&Metadata>) {
    if let Some(old) = old {
        // Only root can give a file away, and some file systems have no modes. Neither is worth the result.
        let _ = fchown(file, Some(old.uid()), Some(old.gid()));
        let _ = file.set_permissions(old.permissions());
    }
}

pub(super) fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::system_io(format_args!("cannot write {}", path.display()), error)
}

/// Unlike `canonicalize`, follows a link to a file that is not there yet, and stops at a descriptor in /proc.
/// The caller has ruled out a loop.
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
