//! What tells one build from another, and where tools keep files by it.

use crate::decode::Bytes;
use object::Object;
use std::{fs, path::PathBuf};

/// Recordings cut ids to 20 bytes, and old ones pad them to that.
pub fn has_build_id(elf: &[u8], wanted: &[u8]) -> bool {
    let padded =
        |id: &[u8]| std::array::from_fn::<u8, 20, _>(|at| id.get(at).copied().unwrap_or(0));
    object::File::parse(elf)
        .ok()
        .and_then(|elf| elf.build_id().ok()?)
        .is_some_and(|id| padded(id) == padded(wanted))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `.build-id/ab/cdef`, where tools keep a file by its build id.
pub fn build_id_path(id: &[u8]) -> Option<String> {
    id.split_at_checked(1)
        .map(|(first, rest)| format!(".build-id/{}/{}", hex(first), hex(rest)))
}

/// Where `perf record` keeps a copy of what it sampled.
pub fn perf_cache(id: &[u8]) -> Option<PathBuf> {
    Some(
        std::env::home_dir()?
            .join(".debug")
            .join(build_id_path(id)?),
    )
}

pub fn running_build_id() -> Option<Vec<u8>> {
    const GNU_BUILD_ID: u32 = 3;
    let notes = fs::read("/sys/kernel/notes").ok()?;
    let mut notes = Bytes(&notes);
    loop {
        let (name_size, size, kind) = (
            u64::from(notes.u32()?),
            u64::from(notes.u32()?),
            notes.u32()?,
        );
        let (name, value) = (
            notes.take(name_size.next_multiple_of(4))?,
            notes.take(size.next_multiple_of(4))?,
        );
        if (name, kind) == (b"GNU\0", GNU_BUILD_ID) {
            return Some(value.into());
        }
    }
}
