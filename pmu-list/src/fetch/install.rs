//! Replaces the installed catalog in one step.
//!
//! The catalog is a symbolic link to a whole folder. A new folder is filled beside it, and the link is renamed into place.

use super::pins::Pin;
use shared::{Error, Result, catalog::vendor::INSTALLED};
use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};
use tempfile::TempDir;

/// The start of the names of the folders that the link has pointed to, or was going to.
const PREFIX: &str = ".catalog-";

pub struct Staging {
    data: PathBuf,
    /// Removed if it is dropped before it is installed.
    folder: TempDir,
    /// A second fetch waits for this one, and so keeps its files.
    _lock: File,
}

impl Staging {
    pub fn new(data: &Path) -> Result<Self> {
        let begin = || {
            fs::create_dir_all(data)?;
            let lock = File::create(data.join(".lock"))?;
            lock.lock()?;
            Ok(Self {
                data: data.into(),
                folder: tempfile::Builder::new().prefix(PREFIX).tempdir_in(data)?,
                _lock: lock,
            })
        };
        begin().map_err(|error| cannot_install(data, error))
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn add(&self, path: &str, bytes: &[u8]) -> Result<()> {
        let write = || {
            let mut file = File::create(self.make_room(path)?)?;
            file.write_all(bytes).and_then(|()| file.sync_all())
        };
        write().map_err(|error| cannot_install(&self.data, error))
    }

    /// Keeps the files that were fetched before, for other CPUs. Gives the catalog's path.
    pub fn install(mut self, pins: &[Pin]) -> Result<PathBuf> {
        let link = self.data.join(INSTALLED);
        self.keep_from(&link, pins)
            .and_then(|()| self.point(&link))
            .map_err(|error| cannot_install(&link, error))?;
        self.folder.disable_cleanup(true);
        // The one before, and any that a fetch left when it was killed. They only take room if they stay.
        let entries = fs::read_dir(&self.data).into_iter().flatten().flatten();
        let is_old = |entry: &fs::DirEntry| {
            entry.file_name().to_string_lossy().starts_with(PREFIX)
                && Some(&*entry.file_name()) != self.root().file_name()
        };
        entries
            .filter(is_old)
            .for_each(|old| drop(fs::remove_dir_all(old.path())));
        Ok(link)
    }

    fn keep_from(&self, installed: &Path, pins: &[Pin]) -> io::Result<()> {
        for Pin { path, .. } in pins {
            if installed.join(path).is_file() && !self.root().join(path).exists() {
                fs::copy(installed.join(path), self.make_room(path)?)?;
            }
        }
        Ok(())
    }

    fn point(&self, link: &Path) -> io::Result<()> {
        let new_link = self.root().join(INSTALLED);
        symlink(self.root().file_name().unwrap_or_default(), &new_link)?;
        fs::rename(new_link, link)
    }

    fn make_room(&self, path: &str) -> io::Result<PathBuf> {
        let path = self.root().join(path);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .map(|()| path)
    }
}

fn cannot_install(place: &Path, error: io::Error) -> Error {
    let fix = match error.kind() {
        io::ErrorKind::IsADirectory => "that folder was not made by --fetch; move it away",
        _ => "XDG_DATA_HOME chooses another place",
    };
    Error::io(
        format!("cannot install the catalog in {}", place.display()),
        error,
    )
    .with_fix(fix)
}
