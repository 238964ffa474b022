//! The size and checksum of each file that may be fetched. `pin.sh` writes the list.

use ring::digest::{SHA256, digest};

pub struct Pin {
    /// In the catalog.
    pub path: String,
    pub size: u64,
    sha256: &'static str,
}

/// The list has a line for each folder, and under it a line for each of its files.
pub fn all() -> Vec<Pin> {
    let mut folder = "";
    let pin = |line: &'static str| match line.split(' ').collect::<Vec<_>>()[..] {
        [name, size, sha256] => Some(Pin {
            path: format!("{folder}{name}"),
            size: size.parse().ok()?,
            sha256,
        }),
        _ => {
            folder = line;
            None
        }
    };
    include_str!("pins.txt").lines().filter_map(pin).collect()
}

impl Pin {
    /// Whether it is this file, or in this folder.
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
        match bytes.len() as u64 {
            _ if sha256 == self.sha256 => Ok(()),
            size if size < self.size => Err(format!(
                "it is cut off or another revision: {size} of {} bytes came",
                self.size
            )),
            _ => Err(
                "its SHA-256 checksum is not the pinned one: it is corrupt or another revision"
                    .into(),
            ),
        }
    }
}
