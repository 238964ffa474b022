//! Finds cgroups in the hierarchy that perf events use.

use crate::{Error, Result};
use rustix::fs::{Access, AtFlags, Mode, OFlags};
use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

const MOUNTS: &str = "/proc/self/mountinfo";

pub struct Cgroup {
    /// As the user gave it.
    pub name: String,
    pub folder: File,
}

impl Cgroup {
    /// Each name once.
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

    /// `name` is a path in the file system, or one in the hierarchy, as /proc/PID/cgroup has them.
    fn open(name: &str, mount: &Path) -> Result<Self> {
        let open = |path: PathBuf| -> io::Result<File> {
            let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
            let folder = File::from(rustix::fs::open(path, flags, Mode::empty())?);
            let in_hierarchy =
                !name.is_empty() && folder.metadata()?.dev() == mount.metadata()?.dev();
            if in_hierarchy {
                Ok(folder)
            } else {
                Err(io::Error::other("not a cgroup"))
            }
        };
        let folder =
            open(mount.join(name)).or_else(|_| open(mount.join(name.trim_start_matches('/'))));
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

    /// False once it has been removed.
    pub fn exists(&self) -> bool {
        rustix::fs::accessat(
            &self.folder,
            "cgroup.procs",
            Access::EXISTS,
            AtFlags::empty(),
        )
        .is_ok()
    }

    pub(crate) fn read(&self, file: &str) -> Option<String> {
        let file = rustix::fs::openat(&self.folder, file, OFlags::CLOEXEC, Mode::empty()).ok()?;
        io::read_to_string(File::from(file)).ok()
    }
}

/// The perf_event controller belongs to cgroup2 unless a version 1 mount has taken it.
fn hierarchy(mountinfo: &str) -> Option<PathBuf> {
    let mounted = |wanted: fn(&str, &str) -> bool| {
        mountinfo.lines().find_map(|line| {
            let (mount, file_system) = line.split_once(" - ")?;
            let (kind, options) = (
                file_system.split(' ').next()?,
                file_system.rsplit(' ').next()?,
            );
            mount.split(' ').nth(4).filter(|_| wanted(kind, options))
        })
    };
    mounted(|kind, options| {
        kind == "cgroup" && options.split(',').any(|option| option == "perf_event")
    })
    .or_else(|| mounted(|kind, _| kind == "cgroup2"))
    .map(|path| path.replace("\\040", " ").into())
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
