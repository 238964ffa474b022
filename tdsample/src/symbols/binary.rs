//! Finds the very file that was sampled, and never one that has taken its place.

use memmap2::Mmap;
use object::Object;
use std::{
    fs::{self, File, Metadata},
    io,
    ops::Deref,
    os::{
        fd::AsRawFd,
        unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    },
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
    /// A live process that maps it.
    pid: Option<u32>,
    image: OnceLock<Result<Image, Trouble>>,
}

pub struct Image {
    pub bytes: Mmap,
    /// Where its process sees its files, if not where we do.
    pub root: Option<Root>,
    pub modified: Option<SystemTime>,
    /// A live run keeps the file, to notice a change while it lasts.
    watched: Option<File>,
}

impl Binary {
    pub fn new(path: &Path, build_id: &[u8], inode: u64, not_after: SystemTime, here: bool) -> Self {
        Self { path: path.into(), build_id: build_id.into(), inode, not_after, here, pid: None, image: OnceLock::new() }
    }

    /// Another process gives another chance to reach the file.
    pub fn seen_in(&mut self, pid: Option<u32>) {
        self.pid = pid;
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
        let unchanged = || fs::metadata(&self.path).ok().is_none_or(|about| changed_at(&about) <= self.not_after);
        !self.build_id.is_empty() || self.inode == 0 || at <= self.not_after || unchanged()
    }

    pub fn image(&self) -> Result<&Image, Trouble> {
        let image = self.image.get_or_init(|| self.find()).as_ref().map_err(|&trouble| trouble)?;
        let modified = |file: &File| file.metadata().and_then(|about| about.modified()).ok();
        if image.watched.as_ref().is_some_and(|file| modified(file) != image.modified) {
            return Err(Trouble::Changed);
        }
        Ok(image)
    }

    fn find(&self) -> Result<Image, Trouble> {
        let root = self.pid.and_then(Root::of);
        let mut trouble = Trouble::Missing;
        for path in self.candidates(root.as_ref()) {
            match self.check(&path) {
                Ok(image) => return Ok(Image { root, ..image }),
                // The program of a process is seldom the library that we look for.
                Err(_) if path.ends_with("exe") => {}
                Err(found) => trouble = trouble.max(found),
            }
        }
        let bytes = (self.path == Path::new("[vdso]")).then(own_vdso).flatten().ok_or(trouble)?;
        let ours = if self.build_id.is_empty() { self.here } else { has_build_id(&bytes, &self.build_id) };
        if ours { Ok(Image { bytes, root: None, modified: None, watched: None }) } else { Err(trouble) }
    }

    fn candidates(&self, root: Option<&Root>) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if self.path.is_absolute() {
            paths.extend(root.map(|root| root.join(&self.path)));
            paths.push(self.path.clone());
            paths.extend(self.pid.map(|pid| format!("/proc/{pid}/exe").into()));
        }
        paths.extend(perf_cache(&self.build_id).iter().flat_map(|folder| [folder.join("elf"), folder.join("vdso")]));
        paths
    }

    fn check(&self, path: &Path) -> Result<Image, Trouble> {
        let (file, about) = open_regular(path).map_err(|_| Trouble::Missing)?;
        let bytes = map(&file).map_err(|_| Trouble::Damaged)?;
        object::File::parse(&*bytes).map_err(|_| Trouble::Damaged)?;
        // An overlay file system puts its layer into the upper half of the number.
        let same_inode = self.inode == 0 || self.inode as u32 == about.ino() as u32;
        let same = match self.build_id.is_empty() {
            true => self.here && same_inode && changed_at(&about) <= self.not_after,
            false => has_build_id(&bytes, &self.build_id),
        };
        let watched = self.pid.map(|_| file);
        if same {
            Ok(Image { bytes, root: None, modified: about.modified().ok(), watched })
        } else {
            Err(Trouble::Changed)
        }
    }
}

fn changed_at(about: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(about.ctime().try_into().unwrap_or(0), about.ctime_nsec() as u32)
}

/// Recordings cut ids to 20 bytes, and old ones pad them to that.
pub fn has_build_id(elf: &[u8], wanted: &[u8]) -> bool {
    let padded = |id: &[u8]| std::array::from_fn::<u8, 20, _>(|at| id.get(at).copied().unwrap_or(0));
    object::File::parse(elf).ok().and_then(|elf| elf.build_id().ok()?).is_some_and(|id| padded(id) == padded(wanted))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `.build-id/ab/cdef`, where tools keep a file by its build id.
pub fn build_id_path(id: &[u8]) -> Option<String> {
    id.split_at_checked(1).map(|(first, rest)| format!(".build-id/{}/{}", hex(first), hex(rest)))
}

/// Where `perf record` keeps a copy of what it sampled.
pub fn perf_cache(id: &[u8]) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".debug").join(build_id_path(id)?))
}

/// The paths come from recordings and binaries, and may name a FIFO or a device.
pub fn open_regular(path: &Path) -> io::Result<(File, Metadata)> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    file.metadata().map(|about| (file, about))
}

#[allow(unsafe_code)]
pub fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: the bytes are only parsed, with bounds checks. A binary that is rewritten during a run is
    // noticed by `Binary::image` before they are read.
    unsafe { Mmap::map(file) }
}

/// All 64-bit processes of one kernel have the same.
fn own_vdso() -> Option<Mmap> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let (start, end) = maps.lines().find(|line| line.ends_with("[vdso]"))?.split(' ').next()?.split_once('-')?;
    let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
    let mut copy = memmap2::MmapMut::map_anon(end.checked_sub(start)? as usize).ok()?;
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut copy, start).ok()?;
    copy.make_read_only().ok()
}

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
        if !["ns/mnt", "ns/pid", "root"].into_iter().any(|link| differs(link) == Some(true)) {
            return None;
        }
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let inner = status.lines().find_map(|line| line.strip_prefix("NSpid:")?.split('\t').next_back()?.parse().ok());
        Some(Self { folder: File::open(format!("/proc/{pid}/root")).ok()?, inner_pid: inner.unwrap_or(pid) })
    }

    /// Also where that folder is a mount of its own, which would go with the namespace.
    pub fn enter(self, folder: &str) -> Option<Self> {
        Some(Self { folder: File::open(self.join(Path::new(folder))).ok()?, ..self })
    }

    pub fn join(&self, path: &Path) -> PathBuf {
        Path::new(&format!("/proc/self/fd/{}", self.folder.as_raw_fd())).join(path.strip_prefix("/").unwrap_or(path))
    }
}

impl Deref for Image {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}
