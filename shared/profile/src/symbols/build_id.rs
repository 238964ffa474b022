//! Build ids, which tell one build from another, and the paths at which tools keep files by them.

use crate::decode::Bytes;
use object::Object;
use std::{env, fs, path::PathBuf};

/// Recordings cut build ids to this length, and old ones pad shorter ids to it.
const RECORDED_ID_BYTES: usize = 20;
/// The type of the ELF note that holds a build id.
const NT_GNU_BUILD_ID: u32 = 3;

/// Whether the bytes are an ELF file with this build id.
pub fn has_build_id(elf: &[u8], wanted: &[u8]) -> bool {
    let Ok(elf) = object::File::parse(elf) else {
        return false;
    };
    matches!(elf.build_id(), Ok(Some(id)) if as_recorded(id) == as_recorded(wanted))
}

fn as_recorded(id: &[u8]) -> [u8; RECORDED_ID_BYTES] {
    std::array::from_fn(|index| id.get(index).copied().unwrap_or(0))
}

/// The bytes as lowercase hexadecimal digits.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The path `.build-id/ab/cdef` under which tools keep the file with the build id `abcdef`.
pub fn build_id_path(id: &[u8]) -> Option<String> {
    let (first, rest) = id.split_at_checked(1)?;
    Some(format!(".build-id/{}/{}", hex(first), hex(rest)))
}

/// The folder in which `perf record` keeps a copy of the file with this build id.
pub fn perf_cache_folder(id: &[u8]) -> Option<PathBuf> {
    Some(env::home_dir()?.join(".debug").join(build_id_path(id)?))
}

/// The build id of the running kernel.
pub fn running_build_id() -> Option<Vec<u8>> {
    let notes = fs::read("/sys/kernel/notes").ok()?;
    let mut notes = Bytes(&notes);
    loop {
        let name_size = u64::from(notes.u32()?);
        let value_size = u64::from(notes.u32()?);
        let kind = notes.u32()?;
        let name = notes.take(name_size.next_multiple_of(4))?;
        let value = notes.take(value_size.next_multiple_of(4))?;

        if name == b"GNU\0" && kind == NT_GNU_BUILD_ID {
            return Some(value.into());
        }
    }
}
