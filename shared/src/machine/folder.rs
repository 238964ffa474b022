//! The small files of /proc and sysfs.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
    sync::OnceLock,
};

/// An attribute has at most a page, and a list of CPUs less than this.
const SIZE_LIMIT: u64 = 1 << 20;

/// Enough for nearly any attribute to come in one read.
const USUAL_SIZE: usize = 64;

/// A folder of sysfs attributes. Each is read when it is first needed, since a PMU may have
/// hundreds.
#[derive(Debug, Default)]
pub struct Folder {
    path: PathBuf,
    files: BTreeMap<String, OnceLock<Option<String>>>,
}

impl Folder {
    /// Lists the folder at `path`. A missing folder has no files.
    pub(super) fn list(path: PathBuf) -> Self {
        let entries = fs::read_dir(&path).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        Self {
            files: names.map(|name| (name, OnceLock::new())).collect(),
            path,
        }
    }

    /// Whether the folder has a file of this name.
    pub fn has(&self, name: &str) -> bool {
        self.files.contains_key(name)
    }

    /// The names of the files, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// The trimmed text of a file, if it can be read.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.files
            .get(name)?
            .get_or_init(|| read_text(&self.path.join(name)))
            .as_deref()
    }

    /// The name and text of every file that can be read.
    pub fn read_all(&self) -> BTreeMap<String, String> {
        self.names()
            .filter_map(|name| Some((name.into(), self.get(name)?.into())))
            .collect()
    }
}

impl From<BTreeMap<String, String>> for Folder {
    fn from(files: BTreeMap<String, String>) -> Self {
        Self {
            path: PathBuf::new(),
            files: files
                .into_iter()
                .map(|(name, text)| (name, Some(text).into()))
                .collect(),
        }
    }
}

/// The trimmed text of a small file. `fs::read_to_string` would first ask for the size, which these
/// files do not know.
pub(super) fn read_text(path: &Path) -> Option<String> {
    let mut text = String::with_capacity(USUAL_SIZE);
    File::open(path)
        .ok()?
        .take(SIZE_LIMIT)
        .read_to_string(&mut text)
        .ok()?;

    // The kernel pads the events of a hybrid CPU's small cores with NUL bytes.
    let text = text.split('\0').next().unwrap_or_default();
    Some(text.trim().into())
}
