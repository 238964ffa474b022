//! The files of a process that sees other folders than we do.

use std::{
    fs::{self, File},
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

/// The root folder of a process in another mount namespace or a chroot. It stays in reach after the process exits.
pub struct Root {
    folder: File,
    /// The process's id as it sees it itself.
    pub inner_pid: u32,
}

impl Root {
    pub fn of(pid: u32) -> Option<Self> {
        let differs = |link| {
            Some(
                fs::read_link(format!("/proc/{pid}/{link}")).ok()?
                    != fs::read_link(format!("/proc/self/{link}")).ok()?,
            )
        };
        if !["ns/mnt", "ns/pid", "root"]
            .into_iter()
            .any(|link| differs(link) == Some(true))
        {
            return None;
        }
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let inner = status.lines().find_map(|line| {
            line.strip_prefix("NSpid:")?
                .split('\t')
                .next_back()?
                .parse()
                .ok()
        });
        Some(Self {
            folder: File::open(format!("/proc/{pid}/root")).ok()?,
            inner_pid: inner.unwrap_or(pid),
        })
    }

    /// Also where that folder is a mount of its own, which would go with the namespace.
    pub fn enter(self, folder: &str) -> Option<Self> {
        Some(Self {
            folder: File::open(self.join(Path::new(folder))).ok()?,
            ..self
        })
    }

    pub fn join(&self, path: &Path) -> PathBuf {
        Path::new(&format!("/proc/self/fd/{}", self.folder.as_raw_fd()))
            .join(path.strip_prefix("/").unwrap_or(path))
    }
}
