//! Reaches the files of a process that sees other folders than we do.

use shared::target::procfs::process_path;
use std::{
    fs::{self, File},
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

/// The root folder of a process in another namespace or in a chroot. It is held open, so it stays
/// in reach after the process exits.
pub struct Root {
    folder: File,
    /// The process's id in its own PID namespace.
    pub inner_pid: u32,
}

impl Root {
    /// The root folder of a live process, unless the process sees the same files and ids as we do.
    pub fn of(pid: u32) -> Option<Self> {
        let links = ["ns/mnt", "ns/pid", "root"];
        if !links.iter().any(|link| differs_from_ours(pid, link)) {
            return None;
        }

        let status = fs::read(process_path(pid, "status")?).ok()?;
        Some(Self {
            folder: File::open(process_path(pid, "root")?).ok()?,
            inner_pid: innermost_pid(&String::from_utf8_lossy(&status)).unwrap_or(pid),
        })
    }

    /// Holds a folder below the root open in its place. That keeps the folder in reach even if it
    /// is a mount of its own, which would go away with the namespace.
    pub fn enter(self, folder: &str) -> Option<Self> {
        Some(Self {
            folder: File::open(self.join(Path::new(folder))).ok()?,
            ..self
        })
    }

    /// The path by which we reach a path of the process.
    pub fn join(&self, path: &Path) -> PathBuf {
        let folder = PathBuf::from(format!("/proc/self/fd/{}", self.folder.as_raw_fd()));
        folder.join(path.strip_prefix("/").unwrap_or(path))
    }
}

fn differs_from_ours(pid: u32, link: &str) -> bool {
    let theirs = fs::read_link(process_path(pid, link).unwrap_or_default());
    let ours = fs::read_link(format!("/proc/self/{link}"));
    matches!((theirs, ours), (Ok(theirs), Ok(ours)) if theirs != ours)
}

/// The last id on the `NSpid` line, which lists one for each nested namespace.
fn innermost_pid(status: &str) -> Option<u32> {
    let ids = status.lines().find_map(|it| it.strip_prefix("NSpid:"))?;
    ids.split('\t').next_back()?.parse().ok()
}
