//! Finds cgroups in the hierarchy that perf events use.

use crate::{Error, Result};
use rustix::fs::{Access, AtFlags, Mode, OFlags};
use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
};

const MOUNTS: &str = "/proc/self/mountinfo";

/// A cgroup that `-G` names.
pub struct Cgroup {
    /// The name as the user gave it.
    pub name: String,
    /// The open folder, by which the kernel knows the cgroup.
    pub folder: File,
}

impl Cgroup {
    /// Opens each distinct name. The outer error is that the machine has no hierarchy.
    pub(super) fn open_all(names: &[String]) -> Result<Vec<Result<Self>>> {
        let mounts = fs::read(MOUNTS).map_err(|error| Error::io(MOUNTS, error))?;
        let mount = hierarchy(&String::from_utf8_lossy(&mounts)).ok_or_else(|| {
            Error::unmeasurable("-G needs a mounted cgroup2 or perf_event file system")
        })?;

        let mut seen = HashSet::new();
        Ok(names
            .iter()
            .filter(|name| seen.insert(*name))
            .map(|name| Self::open(name, &mount))
            .collect())
    }

    /// Opens a path in the file system, or one in the hierarchy, as /proc/PID/cgroup has them.
    fn open(name: &str, mount: &Path) -> Result<Self> {
        let folder = if name.is_empty() {
            Err(not_a_cgroup())
        } else {
            open_folder(name, mount).or_else(|_| open_folder(name.trim_start_matches('/'), mount))
        };
        let folder = folder.map_err(|error| {
            let fix = format!(
                "Give a folder under {}; /proc/PID/cgroup names that of a process.",
                mount.display()
            );
            Error::io(format_args!("cgroup `{name}`"), error).with_fix(fix)
        })?;
        Ok(Self {
            name: name.into(),
            folder,
        })
    }

    /// The full path of its folder, however the user spelled it.
    pub(super) fn path(&self) -> Option<PathBuf> {
        fs::read_link(format!("/proc/self/fd/{}", self.folder.as_raw_fd())).ok()
    }

    /// Whether the cgroup has not been removed.
    pub fn exists(&self) -> bool {
        rustix::fs::accessat(
            &self.folder,
            "cgroup.procs",
            Access::EXISTS,
            AtFlags::empty(),
        )
        .is_ok()
    }

    /// The text of one of the cgroup's files, such as `cpu.stat`.
    pub(crate) fn read(&self, file: &str) -> Option<String> {
        let file = rustix::fs::openat(&self.folder, file, OFlags::CLOEXEC, Mode::empty()).ok()?;
        io::read_to_string(File::from(file)).ok()
    }
}

fn open_folder(name: &str, mount: &Path) -> io::Result<File> {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let folder = File::from(rustix::fs::open(mount.join(name), flags, Mode::empty())?);
    if folder.metadata()?.dev() != mount.metadata()?.dev() {
        return Err(not_a_cgroup());
    }
    Ok(folder)
}

fn not_a_cgroup() -> io::Error {
    io::Error::other("not a cgroup")
}

/// The mount point of the perf_event controller, which belongs to cgroup2 unless a version 1 mount
/// has taken it.
fn hierarchy(mountinfo: &str) -> Option<PathBuf> {
    let mounts: Vec<_> = mountinfo.lines().filter_map(Mount::parse).collect();
    let version_1 = mounts.iter().find(|mount| {
        mount.kind == "cgroup" && mount.options.split(',').any(|name| name == "perf_event")
    });
    let version_2 = mounts.iter().find(|mount| mount.kind == "cgroup2");
    Some(version_1.or(version_2)?.path.replace("\\040", " ").into())
}

/// A line of `mountinfo`.
struct Mount<'a> {
    path: &'a str,
    kind: &'a str,
    options: &'a str,
}

impl<'a> Mount<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (mount, file_system) = line.split_once(" - ")?;
        Some(Self {
            path: mount.split(' ').nth(4)?,
            kind: file_system.split(' ').next()?,
            options: file_system.rsplit(' ').next()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_perf_event_mount_comes_before_cgroup2() {
        let unified = "46 36 0:42 / /my\\040groups rw shared:4 - cgroup2 cgroup2 rw\n";
        let cpu = "37 36 0:33 / /cgroup/cpu rw - cgroup cgroup rw,cpu\n";
        let perf = "38 36 0:34 / /cgroup/perf rw - cgroup cgroup rw,perf_event\n";
        assert_eq!(
            hierarchy(&[unified, cpu, perf].concat()),
            Some("/cgroup/perf".into())
        );
        assert_eq!(
            hierarchy(&[cpu, unified].concat()),
            Some("/my groups".into())
        );
        assert_eq!(hierarchy(cpu), None);
    }
}
