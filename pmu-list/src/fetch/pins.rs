//! The size and checksum of each file that may be fetched. `pin.sh` writes the list.

use ring::digest::{SHA256, digest};

/// A file of the vendors, at the revision that the tools are tested with.
pub struct Pin {
    /// The file's path in the catalog.
    pub path: String,
    /// The file's size in bytes.
    pub size: u64,
    sha256: &'static str,
}

/// Every pinned file. `pins.txt` has a line for each folder, and under it one for each of its
/// files.
pub fn all() -> Vec<Pin> {
    let mut folder = "";
    let mut pins = Vec::new();
    for line in include_str!("pins.txt").lines() {
        let [name, size, sha256] = line.split(' ').collect::<Vec<_>>()[..] else {
            folder = line;
            continue;
        };
        if let Ok(size) = size.parse() {
            let path = format!("{folder}{name}");
            pins.push(Pin { path, size, sha256 });
        }
    }
    pins
}

impl Pin {
    /// Whether `path` is this file or a folder above it.
    pub fn is_in(&self, path: &str) -> bool {
        std::path::Path::new(&self.path).starts_with(path)
    }

    /// Says how the bytes differ from the pinned file.
    pub fn check(&self, bytes: &[u8]) -> Result<(), String> {
        let sha256: String = digest(&SHA256, bytes)
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        if sha256 == self.sha256 {
            return Ok(());
        }

        let size = bytes.len() as u64;
        Err(if size < self.size {
            format!(
                "it is cut off or another revision: {size} of {} bytes came",
                self.size
            )
        } else {
            "its SHA-256 checksum is not the pinned one: it is corrupt or another revision".into()
        })
    }
}
