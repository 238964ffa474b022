//! A file that keeps, between runs, what takes long to make.
//!
//! A cache holds named sections. It is mapped into memory, and each section has a checksum of its
//! own, so a run reads and checks only the sections that it asks for:
//!
//! ```text
//! | section | section | ... | index | index's length | index's checksum |
//! ```
//!
//! The index locates the sections. It also holds the caller's key, which says what they were made
//! from, and a hash of this crate's sources, so that no build reads another build's cache.
//!
//! A cache is never needed. Whether it is missing, stale or damaged, the answer is `None`, and the
//! caller makes the content again:
//!
//! ```
//! use shared::cache::{Builder, Cache};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("primes");
//!
//! let mut builder = Builder::new(b"below 10");
//! builder.add("primes", &vec![2u32, 3, 5, 7]);
//! builder.finish().save(&path);
//!
//! let primes = Cache::open(&path, b"below 10").and_then(|cache| cache.load("primes"));
//! assert_eq!(primes, Some(vec![2u32, 3, 5, 7]));
//! assert!(Cache::open(&path, b"below 20").is_none());
//! # std::io::Result::Ok(())
//! ```

use crate::ownership;
use memmap2::{Mmap, MmapOptions};
use rkyv::{
    Archive, Deserialize, Serialize,
    api::high::{HighDeserializer, HighSerializer, HighValidator},
    bytecheck::CheckBytes,
    rancor::Failure,
    ser::allocator::ArenaHandle,
    util::AlignedVec,
};
use std::{
    fs::{self, File},
    io::{self, Write},
    ops::{Deref, Range},
    path::Path,
    sync::Arc,
};

/// The hash that `build.rs` makes of every file under `src`.
const SOURCE_HASH: &str = env!("SOURCE_HASH");

/// Named sections of bytes, in a file or in memory.
pub struct Cache {
    storage: Arc<Storage>,
    sections: Vec<Location>,
}

#[derive(Archive, Serialize, Deserialize)]
struct Index {
    source_hash: String,
    key: Vec<u8>,
    sections: Vec<Location>,
}

#[derive(Archive, Serialize, Deserialize)]
struct Location {
    name: String,
    range: Range<usize>,
    checksum: u32,
}

impl Cache {
    /// Opens the file at `path`, if this build saved it with the same `key`.
    pub fn open(path: &Path, key: &[u8]) -> Option<Self> {
        let storage = Storage::Mapped(map(path)?);
        let Some(index) = read_index(&storage) else {
            log::debug!("the cache {} is damaged", path.display());
            return None;
        };
        if index.source_hash != SOURCE_HASH || index.key != key {
            log::debug!("the cache {} is stale", path.display());
            return None;
        }

        Some(Self {
            storage: Arc::new(storage),
            sections: index.sections,
        })
    }

    /// The bytes of a section, without a copy, unless the section is missing or damaged.
    pub fn section(&self, name: &str) -> Option<Section> {
        let location = self.sections.iter().find(|section| section.name == name)?;
        if crc32fast::hash(self.storage.get(location.range.clone())?) != location.checksum {
            log::debug!("the section `{name}` of a cache is damaged");
            return None;
        }

        Some(Section {
            storage: self.storage.clone(),
            range: location.range.clone(),
        })
    }

    /// A copy of the value that [`Builder::add`] stored, unless its section is missing or damaged.
    pub fn load<T: Archive>(&self, name: &str) -> Option<T>
    where
        T::Archived: for<'a> CheckBytes<HighValidator<'a, Failure>>
            + Deserialize<T, HighDeserializer<Failure>>,
    {
        rkyv::from_bytes(&self.section(name)?).ok()
    }

    /// Replaces the file at `path` in one step. A failure is only logged, since it costs only time.
    pub fn save(&self, path: &Path) {
        match replace_file(path, &self.storage) {
            Ok(()) => log::debug!("saved the cache {}", path.display()),
            Err(error) => log::debug!("cannot save the cache {}: {error}", path.display()),
        }
    }
}

/// Collects the sections of a new [`Cache`].
pub struct Builder {
    bytes: Vec<u8>,
    index: Index,
}

impl Builder {
    /// Starts a cache. `key` says what its content is made from, and [`Cache::open`] must repeat
    /// it.
    pub fn new(key: &[u8]) -> Self {
        Self {
            bytes: Vec::new(),
            index: Index {
                source_hash: SOURCE_HASH.into(),
                key: key.into(),
                sections: Vec::new(),
            },
        }
    }

    /// Adds a section that holds `value` in rkyv's format.
    pub fn add<T>(&mut self, name: &str, value: &T)
    where
        T: for<'a> Serialize<HighSerializer<AlignedVec, ArenaHandle<'a>, Failure>>,
    {
        if let Ok(bytes) = rkyv::to_bytes(value) {
            self.add_bytes(name, &bytes);
        }
    }

    /// Adds a section that holds `bytes` as they are.
    pub fn add_bytes(&mut self, name: &str, bytes: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        self.index.sections.push(Location {
            name: name.into(),
            range: start..self.bytes.len(),
            checksum: crc32fast::hash(bytes),
        });
    }

    /// Completes the cache in memory, where it works whether or not it can be saved.
    pub fn finish(mut self) -> Cache {
        let index = rkyv::to_bytes::<Failure>(&self.index).unwrap_or_default();
        self.bytes.extend_from_slice(&index);
        self.bytes.extend((index.len() as u32).to_le_bytes());
        self.bytes.extend(crc32fast::hash(&index).to_le_bytes());

        Cache {
            storage: Arc::new(Storage::Memory(self.bytes)),
            sections: self.index.sections,
        }
    }
}

/// The checked bytes of one section. They stay valid after their [`Cache`] is dropped.
pub struct Section {
    storage: Arc<Storage>,
    range: Range<usize>,
}

impl Deref for Section {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.storage[self.range.clone()]
    }
}

impl From<Vec<u8>> for Section {
    fn from(bytes: Vec<u8>) -> Self {
        Self {
            range: 0..bytes.len(),
            storage: Arc::new(Storage::Memory(bytes)),
        }
    }
}

/// A cache of one section: the bytes that `path` holds for `key`, or else those that `make` gives.
///
/// New bytes are saved, unless there is no `path` or they are empty.
pub fn load_or_make(path: Option<&Path>, key: &[u8], make: impl FnOnce() -> Vec<u8>) -> Section {
    const NAME: &str = "content";

    if let Some(section) = path.and_then(|path| Cache::open(path, key)?.section(NAME)) {
        return section;
    }

    let bytes = make();
    if let Some(path) = path
        && !bytes.is_empty()
    {
        let mut builder = Builder::new(key);
        builder.add_bytes(NAME, &bytes);
        builder.finish().save(path);
    }
    bytes.into()
}

enum Storage {
    Mapped(Mmap),
    Memory(Vec<u8>),
}

impl Deref for Storage {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(bytes) => bytes,
            Self::Memory(bytes) => bytes,
        }
    }
}

fn read_index(file: &[u8]) -> Option<Index> {
    let (rest, checksum) = file.split_last_chunk()?;
    let (rest, length) = rest.split_last_chunk()?;
    let start = rest
        .len()
        .checked_sub(u32::from_le_bytes(*length) as usize)?;

    let index = &rest[start..];
    if crc32fast::hash(index) != u32::from_le_bytes(*checksum) {
        return None;
    }
    rkyv::from_bytes::<Index, Failure>(index).ok()
}

/// Maps a file privately, since some network and FUSE file systems share no mapping.
#[allow(unsafe_code)]
fn map(path: &Path) -> Option<Mmap> {
    // Opening a FIFO would block.
    if !path.is_file() {
        return None;
    }
    let file = File::open(path).ok()?;
    if ownership::root_must_distrust(&file.metadata().ok()?) {
        log::debug!("another user could have written {}", path.display());
        return None;
    }

    // SAFETY: a cache file is replaced by renaming and never written in place, so the mapped bytes
    // do not change.
    unsafe { MmapOptions::new().map_copy_read_only(&file) }.ok()
}

/// Renames a temporary file into place, so that readers and other writers see only whole files.
/// Only its owner can read such a file, as befits a list of the kernel's addresses.
fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::NotFound)?;
    fs::create_dir_all(folder)?;

    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_costs_only_its_own_section_or_the_whole_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("cache");
        let mut builder = Builder::new(b"key");
        builder.add_bytes("first", b"abc");
        builder.add_bytes("second", b"de");
        builder.finish().save(&path);
        let whole = fs::read(&path).unwrap();

        for at in 0..whole.len() {
            let mut damaged = whole.clone();
            damaged[at] ^= 1;
            fs::write(&path, damaged).unwrap();

            let readable = Cache::open(&path, b"key")
                .map(|cache| ["first", "second"].map(|name| cache.section(name).is_some()));
            let expected = match at {
                0..3 => Some([false, true]),
                3..5 => Some([true, false]),
                _ => None,
            };
            assert_eq!(readable, expected, "byte {at}");
        }
    }

    #[test]
    fn another_builds_cache_is_not_read() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("cache");
        let mut builder = Builder::new(b"key");
        builder.index.source_hash.push('0');
        builder.finish().save(&path);

        assert!(Cache::open(&path, b"key").is_none());
    }

    #[test]
    fn bytes_are_made_once_for_a_key() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("cache");
        let get = |key: &[u8], made: &[u8]| load_or_make(Some(&path), key, || made.into()).to_vec();

        assert_eq!(get(b"1", b""), b"");
        assert_eq!(get(b"1", b"old"), b"old");
        assert_eq!(get(b"1", b"new"), b"old");
        assert_eq!(get(b"2", b"new"), b"new");
    }
}
