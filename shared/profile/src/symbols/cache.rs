//! Keeps bytes that take long to make. A missing, stale, damaged or unwritable file costs only time.

use crate::files::map_whole;
use memmap2::Mmap;
use std::{
    fs::{self, File},
    io::{self, Write},
    ops::Deref,
    path::Path,
};

pub enum Kept {
    Made(Vec<u8>),
    /// A file, and how much of it comes before its seal.
    Found(Mmap, usize),
}

/// `key` tells what the bytes were made from. Nothing is kept without a `file`, or of an empty result.
pub fn kept(file: Option<&Path>, key: &[u8], make: impl FnOnce() -> Vec<u8>) -> Kept {
    let seal = |bytes: &[u8]| [key, &crc32fast::hash(bytes).to_le_bytes()].concat();
    if let Some(found) = file.and_then(map_whole)
        && let Some(length) = found.len().checked_sub(seal(&[]).len())
        && found[length..] == seal(&found[..length])
    {
        return Kept::Found(found, length);
    }
    let bytes = make();
    let _ = file
        .filter(|_| !bytes.is_empty())
        .map(|file| save(file, &bytes, &seal(&bytes)));
    Kept::Made(bytes)
}

/// Only its owner can read a temporary file, as befits the kernel's addresses.
fn save(path: &Path, bytes: &[u8], seal: &[u8]) -> io::Result<File> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes).and_then(|()| file.write_all(seal))?;
    Ok(file.persist(path)?)
}

impl Deref for Kept {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Made(bytes) => bytes,
            Self::Found(file, length) => &file[..*length],
        }
    }
}
