//! A file that appears whole or not at all.

use crate::{Error, Result};
use rustix::fs::Access;
use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt, fchown},
    },
    path::{Path, PathBuf},
};
use tempfile::TempPath;

/// Written beside its place, and moved there by `commit`. Dropping it leaves the old file as it was.
/// Devices, FIFOs and open descriptors cannot be replaced, and are written directly.
pub struct WholeFile {
    /// As the user gave it.
    name: PathBuf,
    file: File,
    /// The temporary file, and its place with links followed.
    pending: Option<(TempPath, PathBuf)>,
}

impl WholeFile {
    pub fn create(path: &Path) -> Result<Self> {
        Self::open(path).map_err(|error| cannot_write(path, error))
    }

    fn open(path: &Path) -> io::Result<Self> {
        let old = match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.as_os_str().as_bytes().ends_with(b"/") => {
                None
            }
            found => Some(found?),
        };
        let place = follow_links(path)?;
        if place.starts_with("/proc") || old.as_ref().is_some_and(|old| !old.is_file()) {
            return Ok(Self { name: path.into(), file: File::options().append(true).open(path)?, pending: None });
        }
        if old.is_some() {
            rustix::fs::access(&place, Access::WRITE_OK)?;
        }
        let mode = old.as_ref().map_or(0o666, MetadataExt::mode);
        let create = |path: &Path| {
            use std::os::unix::fs::OpenOptionsExt;
            File::options().read(true).write(true).create_new(true).mode(mode).open(path)
        };
        let folder = place.parent().unwrap_or(&place);
        let (file, temporary) = tempfile::Builder::new().prefix(".tdtools-").make_in(folder, create)?.into_parts();
        if let Some(old) = old {
            // Only root can give a file away, and some file systems have no modes. Neither is worth the result.
            let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
            let _ = file.set_permissions(Permissions::from_mode(mode));
        }
        Ok(Self { name: path.into(), file, pending: Some((temporary, place)) })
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

    pub fn commit(self) -> Result<()> {
        let Some((temporary, place)) = self.pending else { return Ok(()) };
        temporary.persist(place).map_err(|failure| cannot_write(&self.name, failure.error))
    }

    /// Keeps what was written as `FILE.failed`, so that `FILE` stays as it was.
    pub(super) fn set_aside(&mut self) {
        if let Some((_, place)) = &mut self.pending {
            place.as_mut_os_string().push(".failed");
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

pub(super) fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::io(format_args!("cannot write {}", path.display()), error)
}

/// Unlike `canonicalize`, follows a link to a file that is not there yet, and stops at a descriptor in /proc.
/// The caller has ruled out a loop.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Ok(path) };
    let folder = folder.canonicalize()?;
    match fs::read_link(&path) {
        Ok(target) if !folder.starts_with("/proc") => follow_links(&folder.join(target)),
        _ => Ok(folder.join(name)),
    }
}
