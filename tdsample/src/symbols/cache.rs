//! Keeps bytes that take long to make. A missing, stale, damaged or unwritable file costs only time.

use crate::files::map_whole;
use memmap2::Mmap;
use std::{
    borrow::Cow,
    cmp::Reverse,
    fs::{self, DirEntry, File},
    io::{self, Write},
    ops::Deref,
    os::unix::fs::MetadataExt,
    path::Path,
};

pub enum Kept<'a> {
    Made(Cow<'a, [u8]>),
    /// A file, and how much of it comes before its seal.
    Found(Mmap, usize),
}

/// `key` tells what the bytes were made from. Nothing is kept without a `file`, or of an empty result.
pub fn kept<'a>(file: Option<&Path>, key: &[u8], make: impl FnOnce() -> Cow<'a, [u8]>) -> Kept<'a> {
    let seal = |bytes: &[u8]| [key, &crc32fast::hash(bytes).to_le_bytes()].concat();
    if let Some(found) = file.and_then(map_whole)
        && let Some(length) = found.len().checked_sub(seal(&[]).len())
        && found[length..] == seal(&found[..length])
    {
        return Kept::Found(found, length);
    }
    let bytes = make();
    let _ = file.filter(|_| !bytes.is_empty()).map(|file| save(file, &bytes, &seal(&bytes)));
    Kept::Made(bytes)
}

/// Removes the oldest files of a folder, until the others have at most `most` bytes.
pub fn make_room(folder: &Path, most: u64) {
    let about = |entry: DirEntry| entry.metadata().ok().map(|it| (Reverse(it.mtime()), it.len(), entry.path()));
    let mut files: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(about).collect();
    files.sort_unstable();
    let mut total = 0u64;
    for (_, size, path) in files {
        total = total.saturating_add(size);
        if total > most {
            let _ = fs::remove_file(path);
        }
    }
}

/// Only its owner can read a temporary file, as befits the kernel's addresses.
fn save(path: &Path, bytes: &[u8], seal: &[u8]) -> io::Result<File> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes).and_then(|()| file.write_all(seal))?;
    Ok(file.persist(path)?)
}

impl Default for Kept<'_> {
    fn default() -> Self {
        Self::Made(Cow::default())
    }
}

impl Deref for Kept<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Made(bytes) => bytes,
            Self::Found(file, length) => &file[..*length],
        }
    }
}
