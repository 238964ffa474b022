//! Finds the very file that was sampled, and never one that has taken its place.

use super::{
    Root, SearchPaths,
    build_id::{has_build_id, perf_cache},
    debug::Search,
};
use crate::files::{map, open_regular};
use memmap2::{Mmap, MmapOptions};
use std::{
    fs::{self, File, Metadata},
    ops::{Deref, Range},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::OnceLock,
    time::{Duration, SystemTime},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    Missing,
    Damaged,
    Changed,
}

/// A file that a process mapped.
pub struct Binary {
    pub path: PathBuf,
    /// Empty or 0 where the recording has none.
    pub build_id: Vec<u8>,
    inode: u64,
    not_after: SystemTime,
    /// It was recorded on this machine.
    here: bool,
    /// A live process that maps it, and where.
    pid: Option<u32>,
    mapping: Range<u64>,
    image: OnceLock<Result<Image, Trouble>>,
}

pub struct Image {
    pub bytes: Mmap,
    /// Where its process sees its files, if not where we do.
    pub root: Option<Root>,
    pub modified: Option<SystemTime>,
    /// The device and the inode; None for the vDSO.
    pub identity: Option<(u64, u64)>,
    /// A live run keeps the file, to notice a change while it lasts.
    watched: Option<File>,
}

impl Binary {
    pub fn new(
        path: &Path,
        build_id: &[u8],
        inode: u64,
        not_after: SystemTime,
        here: bool,
    ) -> Self {
        let (path, build_id) = (path.into(), build_id.into());
        Self {
            path,
            build_id,
            inode,
            not_after,
            here,
            pid: None,
            mapping: 0..0,
            image: OnceLock::new(),
        }
    }

    /// Another process gives another chance to reach the file.
    pub fn seen_in(&mut self, pid: Option<u32>, mapping: Range<u64>) {
        (self.pid, self.mapping) = (pid, mapping);
        if pid.is_some() && matches!(self.image.get(), Some(Err(Trouble::Missing))) {
            self.image.take();
        }
    }

    /// A file that was accepted by a later date is checked again.
    pub fn sampled_before(&mut self, end: SystemTime) {
        if self.build_id.is_empty() && end < self.not_after {
            self.not_after = end;
            self.image.take();
        }
    }

    /// Whether a later mapping of the same path, build id and inode means the same code.
    pub fn is_still_there(&self, at: SystemTime) -> bool {
        let unchanged = || {
            fs::metadata(&self.path)
                .ok()
                .is_none_or(|about| changed_at(&about) <= self.not_after)
        };
        !self.build_id.is_empty() || self.inode == 0 || at <= self.not_after || unchanged()
    }

    pub fn image(&self) -> Result<&Image, Trouble> {
        let image = self
            .image
            .get_or_init(|| self.find())
            .as_ref()
            .map_err(|&trouble| trouble)?;
        let modified = |file: &File| file.metadata().and_then(|about| about.modified()).ok();
        if image
            .watched
            .as_ref()
            .is_some_and(|file| modified(file) != image.modified)
        {
            return Err(Trouble::Changed);
        }
        Ok(image)
    }

    /// The file, and the way to its debug information.
    pub(super) fn open<'a>(
        &'a self,
        paths: &'a SearchPaths,
    ) -> Result<(object::File<'a>, Search<'a>), Trouble> {
        let image = self.image()?;
        let elf = object::File::parse(&**image).map_err(|_| Trouble::Damaged)?;
        Ok((
            elf,
            Search {
                binary: &self.path,
                image,
                folders: &paths.debug_folders,
            },
        ))
    }

    fn find(&self) -> Result<Image, Trouble> {
        let root = self.pid.and_then(Root::of);
        let mut trouble = Trouble::Missing;
        for path in self.candidates(root.as_ref()) {
            match self.check(&path) {
                Ok(image) => return Ok(Image { root, ..image }),
                Err(found) => trouble = trouble.max(found),
            }
        }
        if let Some(image) = self
            .held_by_process()
            .find_map(|path| self.check(&path).ok())
        {
            return Ok(Image { root, ..image });
        }
        let bytes = (self.path == Path::new("[vdso]"))
            .then(own_vdso)
            .flatten()
            .ok_or(trouble)?;
        let ours = if self.build_id.is_empty() {
            self.here
        } else {
            has_build_id(&bytes, &self.build_id)
        };
        if ours {
            Ok(Image {
                bytes,
                root: None,
                modified: None,
                identity: None,
                watched: None,
            })
        } else {
            Err(trouble)
        }
    }

    fn candidates(&self, root: Option<&Root>) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if self.path.is_absolute() {
            paths.extend(root.map(|root| root.join(&self.path)));
            paths.push(self.path.clone());
        }
        paths.extend(
            perf_cache(&self.build_id)
                .iter()
                .flat_map(|folder| [folder.join("elf"), folder.join("vdso")]),
        );
        paths
    }

    /// A file that was deleted or upgraded lives on in its process. Only root may reach a library so.
    fn held_by_process(&self) -> impl Iterator<Item = PathBuf> {
        let Range { start, end } = self.mapping;
        let links = move |pid| {
            [
                format!("/proc/{pid}/exe"),
                format!("/proc/{pid}/map_files/{start:x}-{end:x}"),
            ]
        };
        self.pid
            .filter(|_| self.path.is_absolute())
            .into_iter()
            .flat_map(links)
            .map(Into::into)
    }

    fn check(&self, path: &Path) -> Result<Image, Trouble> {
        let (file, about) = open_regular(path).map_err(|_| Trouble::Missing)?;
        let bytes = map(&file, &MmapOptions::new()).map_err(|_| Trouble::Damaged)?;
        object::File::parse(&*bytes).map_err(|_| Trouble::Damaged)?;
        // An overlay file system puts its layer into the upper half of the number.
        let same_inode = self.inode == 0 || self.inode as u32 == about.ino() as u32;
        let same = match self.build_id.is_empty() {
            true => self.here && same_inode && changed_at(&about) <= self.not_after,
            false => has_build_id(&bytes, &self.build_id),
        };
        let (identity, watched) = (Some((about.dev(), about.ino())), self.pid.map(|_| file));
        if same {
            Ok(Image {
                bytes,
                root: None,
                modified: about.modified().ok(),
                identity,
                watched,
            })
        } else {
            Err(Trouble::Changed)
        }
    }
}

fn changed_at(about: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH
        + Duration::new(
            about.ctime().try_into().unwrap_or(0),
            about.ctime_nsec() as u32,
        )
}

/// All 64-bit processes of one kernel have the same.
fn own_vdso() -> Option<Mmap> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let (start, end) = maps
        .lines()
        .find(|line| line.ends_with("[vdso]"))?
        .split(' ')
        .next()?
        .split_once('-')?;
    let (start, end) = (
        u64::from_str_radix(start, 16).ok()?,
        u64::from_str_radix(end, 16).ok()?,
    );
    let mut copy = memmap2::MmapMut::map_anon(end.checked_sub(start)? as usize).ok()?;
    File::open("/proc/self/mem")
        .ok()?
        .read_exact_at(&mut copy, start)
        .ok()?;
    copy.make_read_only().ok()
}

impl Deref for Image {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}
