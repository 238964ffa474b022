//! Finds the very file that was sampled, and never one that has taken its place.
//!
//! Names from a rebuilt binary would look right and be wrong. So a file is accepted only if it has
//! the recorded build id. Without a build id, it must be on the machine that recorded, have the
//! recorded inode, and not have changed since it was sampled.

use super::{
    Root,
    build_id::{has_build_id, perf_cache_folder},
};
use crate::files::{map, open_regular};
use memmap2::{Mmap, MmapMut, MmapOptions};
use shared::target::procfs::process_path;
use std::{
    fs::{self, File, Metadata},
    ops::{Deref, Range},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::OnceLock,
    time::{Duration, SystemTime},
};

/// The reason why a binary cannot be read. Of several reasons, the greatest is reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileProblem {
    /// No file could be opened.
    Missing,
    /// The file is not a whole ELF file.
    Damaged,
    /// The file is not the one that was sampled.
    Changed,
}

/// A file that a sampled process mapped. It is looked for when it is first needed.
pub struct Binary {
    /// The path as the process saw it, or a name such as `[vdso]`.
    pub path: PathBuf,
    /// The recorded build id. It is empty if the recording has none.
    pub build_id: Vec<u8>,
    /// The recorded inode, or 0.
    inode: u64,
    /// A file without a build id that changed after this time is another one.
    not_after: SystemTime,
    /// Whether it was sampled on this machine.
    here: bool,
    /// A live process that maps the file.
    pid: Option<u32>,
    /// The addresses at which that process maps it.
    mapping: Range<u64>,
    image: OnceLock<Result<Image, FileProblem>>,
}

/// The contents of a binary.
pub struct Image {
    /// The mapped file.
    pub bytes: Mmap,
    /// The root folder of the sampled process, if it differs from ours.
    pub root: Option<Root>,
    /// The time at which the file was last written.
    pub modified: Option<SystemTime>,
    /// The file's device and inode. The vDSO has none.
    pub identity: Option<(u64, u64)>,
    /// The open file, which a live run keeps to notice a change.
    watched: Option<File>,
}

impl Binary {
    /// A binary as a recording describes it. `build_id` may be empty and `inode` 0. `not_after` is
    /// a time by which it had been mapped, and `here` tells that it was sampled on this machine.
    pub fn new(
        path: &Path,
        build_id: &[u8],
        inode: u64,
        not_after: SystemTime,
        here: bool,
    ) -> Self {
        Self {
            path: path.into(),
            build_id: build_id.into(),
            inode,
            not_after,
            here,
            pid: None,
            mapping: 0..0,
            image: OnceLock::new(),
        }
    }

    /// Notes a process that maps the file. A live one gives another chance to reach a missing file.
    pub fn seen_in(&mut self, pid: Option<u32>, mapping: Range<u64>) {
        self.pid = pid;
        self.mapping = mapping;

        if pid.is_some() && matches!(self.image.get(), Some(Err(FileProblem::Missing))) {
            self.image.take();
        }
    }

    /// Notes when the recording ended. A file that was accepted by a later time is checked again.
    pub fn sampled_before(&mut self, end: SystemTime) {
        if self.build_id.is_empty() && end < self.not_after {
            self.not_after = end;
            self.image.take();
        }
    }

    /// Whether a mapping of the same path, build id and inode at a later time holds the same code.
    pub fn is_still_there(&self, at: SystemTime) -> bool {
        if !self.build_id.is_empty() || self.inode == 0 || at <= self.not_after {
            return true;
        }

        match fs::metadata(&self.path) {
            Ok(metadata) => changed_at(&metadata) <= self.not_after,
            Err(_) => true,
        }
    }

    /// The contents of the file that was sampled.
    pub fn image(&self) -> Result<&Image, FileProblem> {
        match self.image.get_or_init(|| self.find()) {
            Ok(image) if image.was_rewritten() => Err(FileProblem::Changed),
            Ok(image) => Ok(image),
            Err(problem) => Err(*problem),
        }
    }

    fn find(&self) -> Result<Image, FileProblem> {
        let root = self.pid.and_then(Root::of);

        let mut problem = FileProblem::Missing;
        for path in self.candidate_paths(root.as_ref()) {
            match self.open_if_sampled(&path) {
                Ok(image) => return Ok(Image { root, ..image }),
                Err(found) => problem = problem.max(found),
            }
        }

        // These links may lead to any file of the process, so a mismatch tells nothing.
        for path in self.links_in_process() {
            if let Ok(image) = self.open_if_sampled(&path) {
                return Ok(Image { root, ..image });
            }
        }

        self.vdso_image().ok_or(problem)
    }

    fn candidate_paths(&self, root: Option<&Root>) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if self.path.is_absolute() {
            paths.extend(root.map(|root| root.join(&self.path)));
            paths.push(self.path.clone());
        }
        if let Some(folder) = perf_cache_folder(&self.build_id) {
            paths.extend([folder.join("elf"), folder.join("vdso")]);
        }
        paths
    }

    /// The links in /proc that reach a file that was deleted or upgraded while its process lives.
    /// Only root may follow those of `map_files`, which a library needs.
    fn links_in_process(&self) -> Vec<PathBuf> {
        let Range { start, end } = self.mapping;
        match self.pid {
            Some(pid) if self.path.is_absolute() => {
                let links = ["exe".into(), format!("map_files/{start:x}-{end:x}")];
                let paths = links.iter().filter_map(|link| process_path(pid, link));
                paths.map(PathBuf::from).collect()
            }
            _ => Vec::new(),
        }
    }

    fn open_if_sampled(&self, path: &Path) -> Result<Image, FileProblem> {
        let (file, metadata) = open_regular(path).map_err(|_| FileProblem::Missing)?;
        let bytes = map(&file, &MmapOptions::new()).map_err(|_| FileProblem::Damaged)?;
        object::File::parse(&*bytes).map_err(|_| FileProblem::Damaged)?;

        if !self.was_sampled(&bytes, &metadata) {
            return Err(FileProblem::Changed);
        }
        Ok(Image {
            bytes,
            root: None,
            modified: metadata.modified().ok(),
            identity: Some((metadata.dev(), metadata.ino())),
            watched: self.pid.is_some().then_some(file),
        })
    }

    fn was_sampled(&self, bytes: &[u8], metadata: &Metadata) -> bool {
        if !self.build_id.is_empty() {
            return has_build_id(bytes, &self.build_id);
        }

        // An overlay file system puts its layer into the upper half of the inode's number.
        let is_same_inode = self.inode == 0 || self.inode as u32 == metadata.ino() as u32;
        self.here && is_same_inode && changed_at(metadata) <= self.not_after
    }

    /// Our own vDSO, if this binary is a vDSO of the same kernel.
    fn vdso_image(&self) -> Option<Image> {
        if self.path != Path::new("[vdso]") {
            return None;
        }

        let bytes = copy_own_vdso()?;
        let is_same_kernel = if self.build_id.is_empty() {
            self.here
        } else {
            has_build_id(&bytes, &self.build_id)
        };
        is_same_kernel.then_some(Image {
            bytes,
            root: None,
            modified: None,
            identity: None,
            watched: None,
        })
    }
}

impl Image {
    fn was_rewritten(&self) -> bool {
        self.watched.as_ref().is_some_and(|file| {
            let modified = file.metadata().and_then(|metadata| metadata.modified());
            modified.ok() != self.modified
        })
    }
}

impl Deref for Image {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The file's ctime, which unlike its mtime no tool can set back.
fn changed_at(metadata: &Metadata) -> SystemTime {
    let seconds = metadata.ctime().try_into().unwrap_or(0);
    SystemTime::UNIX_EPOCH + Duration::new(seconds, metadata.ctime_nsec() as u32)
}

/// Copies this process's vDSO, which all 64-bit processes of one kernel share.
fn copy_own_vdso() -> Option<Mmap> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let line = maps.lines().find(|line| line.ends_with("[vdso]"))?;
    let (start, end) = line.split(' ').next()?.split_once('-')?;
    let start = u64::from_str_radix(start, 16).ok()?;
    let end = u64::from_str_radix(end, 16).ok()?;

    let mut copy = MmapMut::map_anon(end.checked_sub(start)? as usize).ok()?;
    let memory = File::open("/proc/self/mem").ok()?;
    memory.read_exact_at(&mut copy, start).ok()?;
    copy.make_read_only().ok()
}
