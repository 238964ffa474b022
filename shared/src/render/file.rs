//! A file that appears whole or not at all.

use super::rescue;
use crate::{Error, Result, ownership};
use rustix::{
    fs::{Access, AtFlags, CWD, FallocateFlags},
    io::Errno,
};
use std::{
    fs::{self, File, Metadata},
    io::{self, Write},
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

/// What tells a file from all others, under any of its names.
#[derive(PartialEq)]
enum Identity {
    Existing {
        device: u64,
        inode: u64,
    },
    /// A file that is not there yet, by the path at which it would be made.
    Future(PathBuf),
}

impl Identity {
    /// The identity of a regular file. A device or a FIFO holds nothing that could be lost.
    fn of(path: &Path) -> Option<Self> {
        match fs::metadata(path) {
            Ok(file) if file.is_file() => Some(Self::Existing {
                device: file.dev(),
                inode: file.ino(),
            }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                follow_links(path).ok().map(Self::Future)
            }
            _ => None,
        }
    }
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
        set_owner_and_mode(&file, &destination, old.as_ref());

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
        Identity::of(&self.name).is_some_and(|own| Some(own) == Identity::of(other))
    }

    /// The first of `others` that a commit would replace, also after a run that failed.
    pub(super) fn first_at_risk<P: AsRef<Path>>(
        &self,
        others: impl IntoIterator<Item = P>,
    ) -> Option<P> {
        let mut own = Vec::from_iter(Identity::of(&self.name));
        if let Some(Replacement { destination, .. }) = &self.replacement {
            own.extend(Identity::of(&failed_path(destination)));
        }

        others
            .into_iter()
            .find(|other| Identity::of(other.as_ref()).is_some_and(|other| own.contains(&other)))
    }

    /// Puts the file in its place. If it cannot, the error tells where the content is kept.
    pub fn commit(self) -> Result<()> {
        let Some(replacement) = &self.replacement else {
            return Ok(());
        };

        let mut placed = self.rename_into_place(replacement);
        if placed.as_ref().is_err_and(forbids_only_renaming) {
            log::debug!("{} cannot be replaced: {placed:?}", self.name.display());
            placed = self.overwrite(&replacement.destination);
        }

        placed.map_err(|error| {
            let name = self.name.file_name().unwrap_or_default();
            rescue::keep(&self.file, name, cannot_write(&self.name, error))
        })
    }

    /// Replaces the old file in one step. A link cannot replace a file, so the new one gets a
    /// temporary name and is then renamed.
    fn rename_into_place(&self, replacement: &Replacement) -> io::Result<()> {
        let Replacement { destination, old } = replacement;
        let folder = destination.parent().unwrap_or(destination);

        let temporary = tempfile::Builder::new()
            .prefix(".tdtools-")
            .make_in(folder, |path| {
                self.link(path).or_else(|_| self.copy(path, old.as_ref()))
            })?;
        Ok(temporary.persist(destination)?)
    }

    /// Writes over the old file, which is all that a mount point allows.
    fn overwrite(&self, destination: &Path) -> io::Result<()> {
        let mut target = File::options().write(true).open(destination)?;
        let length = self.file.metadata()?.len();

        // A lack of room should show while the old content is whole. Some file systems cannot tell.
        let reserved = rustix::fs::fallocate(&target, FallocateFlags::KEEP_SIZE, 0, length);
        if let Err(errno @ (Errno::NOSPC | Errno::DQUOT)) = reserved {
            return Err(errno.into());
        }

        rescue::copy_all(&self.file, &mut target)?;
        target.set_len(length)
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
        set_owner_and_mode(&copy, path, old);

        let copied = rescue::copy_all(&self.file, &mut copy).and_then(|()| copy.sync_data());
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
        let error = match self.file.write(bytes) {
            Err(error) if !self.is_direct() && error.kind() != io::ErrorKind::Interrupted => error,
            written => return written,
        };

        // The result goes on elsewhere, and the commit tries its own place once more.
        log::debug!("cannot write beside {}: {error}", self.name.display());
        let spare = rescue::spare_file(|spare| {
            rescue::copy_all(&self.file, spare)?;
            spare.write_all(bytes)
        });
        self.file = spare.ok_or(error)?;
        if let Some(Replacement { destination, old }) = &self.replacement {
            set_owner_and_mode(&self.file, destination, old.as_ref());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn failed_path(destination: &Path) -> PathBuf {
    destination.with_added_extension("failed")
}

/// Whether an error is that of renaming onto a bind mount, or onto another user's file in a sticky
/// folder. Either may still be written.
fn forbids_only_renaming(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::BUSY | Errno::PERM))
}

/// Makes `file`, which will be at `path`, like the `old` one. Only root can give a file away, and
/// some file systems have no modes. Neither is a reason to lose the result.
fn set_owner_and_mode(file: &File, path: &Path, old: Option<&Metadata>) {
    if let Some(old) = old {
        let _ = fchown(file, Some(old.uid()), Some(old.gid()));
        let _ = file.set_permissions(old.permissions());
    } else if let Some(folder) = path.parent().and_then(ownership::folder_of_sudo_user) {
        let _ = fchown(file, Some(folder.uid()), Some(folder.gid()));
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
