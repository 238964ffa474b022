//! The files that need no download: those that are installed, and those that an earlier fetch got
//! before it failed.

use super::pins::Pin;
use shared::catalog::{Folders, vendor::INSTALLED};
use std::{fs, path::PathBuf};

/// The places in which a file may be already. The default has none.
#[derive(Default)]
pub struct Downloaded {
    installed: Option<PathBuf>,
    /// The folder in the cache that holds the files of an unfinished fetch.
    unfinished: Option<PathBuf>,
}

impl Downloaded {
    /// The places among a user's folders.
    pub fn new(folders: &Folders) -> Self {
        Self {
            installed: folders.data.as_ref().map(|data| data.join(INSTALLED)),
            unfinished: folders.cache.as_ref().map(|cache| cache.join("downloads")),
        }
    }

    /// Returns a file, if some place has it as it is pinned.
    pub fn get(&self, pin: &Pin) -> Option<Vec<u8>> {
        [&self.installed, &self.unfinished]
            .into_iter()
            .flatten()
            .filter_map(|folder| fs::read(folder.join(&pin.path)).ok())
            .find(|bytes| pin.check(bytes).is_ok())
    }

    /// Keeps a file for the next fetch. A failure is ignored, since it only costs a download.
    pub fn keep(&self, pin: &Pin, bytes: &[u8]) {
        let Some(folder) = &self.unfinished else {
            return;
        };
        let path = folder.join(&pin.path);
        if let Some(parent) = path.parent() {
            let _ = fs::create_dir_all(parent).and_then(|()| fs::write(&path, bytes));
        }
    }

    /// Removes the files that were kept, once they are installed.
    pub fn clear(&self) {
        if let Some(folder) = &self.unfinished {
            let _ = fs::remove_dir_all(folder);
        }
    }
}
