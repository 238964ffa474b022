//! Replaces the installed catalog in one step.
//!
//! The catalog is a symbolic link to a whole folder. A new folder is filled beside it, and the link
//! is renamed into place.

use super::pins::Pin;
use shared::{Error, Result, catalog::vendor::INSTALLED, ownership};
use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};
use tempfile::TempDir;

/// The start of the names of the folders that the link has pointed to, or was going to.
const PREFIX: &str = ".catalog-";

/// The folder of a new catalog, while it is being filled.
pub struct Staging {
    data_folder: PathBuf,
    /// The folder is removed if it is dropped before it is installed.
    folder: TempDir,
    /// A second fetch waits for this one, and so keeps its files.
    _lock: File,
}

impl Staging {
    /// Takes the lock, and makes an empty folder under `data_folder`.
    pub fn new(data_folder: &Path) -> Result<Self> {
        if ownership::is_foreign_to_root(data_folder) {
            let folder = data_folder.display();
            let message = format!("root would leave files in {folder} that its user cannot write");
            return Err(Error::usage(message)
                .with_fix("fetch without sudo; a tool under sudo -E reads that catalog too"));
        }
        Self::create(data_folder).map_err(|error| cannot_install(data_folder, error))
    }

    fn create(data_folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(data_folder)?;
        let lock = File::create(data_folder.join(".lock"))?;
        lock.lock()?;

        Ok(Self {
            data_folder: data_folder.into(),
            folder: tempfile::Builder::new()
                .prefix(PREFIX)
                .tempdir_in(data_folder)?,
            _lock: lock,
        })
    }

    /// The path of the new catalog.
    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file, at its `path` in the catalog.
    pub fn add(&self, path: &str, bytes: &[u8]) -> Result<()> {
        self.write(path, bytes)
            .map_err(|error| cannot_install(&self.data_folder, error))
    }

    fn write(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        let mut file = File::create(self.create_parents(path)?)?;
        file.write_all(bytes)?;
        file.sync_all()
    }

    /// Makes this the installed catalog, and gives its path. The files that were fetched before,
    /// for other CPUs, are kept.
    pub fn install(mut self, pins: &[Pin]) -> Result<PathBuf> {
        let link = self.data_folder.join(INSTALLED);
        self.keep_from(&link, pins)
            .and_then(|()| self.switch_link(&link))
            .map_err(|error| cannot_install(&link, error))?;
        self.folder.disable_cleanup(true);

        self.remove_old_folders();
        Ok(link)
    }

    /// Removes the catalog before this one, and any that a fetch left when it was killed. A failure
    /// is ignored, since they only take room.
    fn remove_old_folders(&self) {
        let Ok(entries) = fs::read_dir(&self.data_folder) else {
            return;
        };
        for entry in entries.flatten() {
            let name = entry.file_name();
            if name.to_string_lossy().starts_with(PREFIX) && Some(&*name) != self.root().file_name()
            {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    fn keep_from(&self, installed: &Path, pins: &[Pin]) -> io::Result<()> {
        for Pin { path, .. } in pins {
            if installed.join(path).is_file() && !self.root().join(path).exists() {
                fs::copy(installed.join(path), self.create_parents(path)?)?;
            }
        }
        Ok(())
    }

    fn switch_link(&self, link: &Path) -> io::Result<()> {
        let new_link = self.root().join(INSTALLED);
        symlink(self.root().file_name().unwrap_or_default(), &new_link)?;
        fs::rename(new_link, link)
    }

    fn create_parents(&self, path: &str) -> io::Result<PathBuf> {
        let path = self.root().join(path);
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent)?;
        }
        Ok(path)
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
