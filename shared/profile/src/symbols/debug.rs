//! Finds the debug information that was split off a binary.

use super::{
    binary::Image,
    build_id::{build_id_path, has_build_id, hex, perf_cache},
};
use crate::files::map_whole;
use memmap2::Mmap;
use object::Object;
use std::{
    env,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

pub struct Search<'a> {
    pub binary: &'a Path,
    pub image: &'a Image,
    /// The user's folders, which come before the system's.
    pub folders: &'a [PathBuf],
}

impl Search<'_> {
    /// By build id, then by debug link. None for a binary that has its own.
    pub fn split_file(&self, elf: &object::File) -> Option<Mmap> {
        if elf.has_debug_symbols() {
            return None;
        }
        let id = elf.build_id().ok().flatten();
        let by_link = || {
            let (name, checksum) = elf.gnu_debuglink().ok()??;
            let (name, home) = (OsStr::from_bytes(name), self.binary.parent()?);
            let mirrored = self
                .folders()
                .map(|folder| folder.join(home.strip_prefix("/").unwrap_or(home)));
            let folders = [home.into(), home.join(".debug")]
                .into_iter()
                .chain(self.folders())
                .chain(mirrored);
            let fits = |bytes: &[u8]| {
                id.map_or_else(
                    || crc32fast::hash(bytes) == checksum,
                    |id| has_build_id(bytes, id),
                )
            };
            self.first(folders.map(|folder| folder.join(name)), fits)
        };
        id.and_then(|id| self.by_build_id(id)).or_else(by_link)
    }

    /// The file into which dwz moved what several debug files share.
    pub fn shared_file(&self, elf: &object::File) -> Option<Mmap> {
        let (name, id) = elf.gnu_debugaltlink().ok()??;
        let name = Path::new(OsStr::from_bytes(name));
        let in_system = Path::new(SYSTEM_FOLDER)
            .join(".dwz")
            .join(name.file_name()?);
        let paths = [self.binary.parent()?.join(name), in_system];
        self.first(paths.into_iter(), |bytes| has_build_id(bytes, id))
            .or_else(|| self.by_build_id(id))
    }

    fn by_build_id(&self, id: &[u8]) -> Option<Mmap> {
        let name = build_id_path(id)? + ".debug";
        let caches = env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".cache")));
        let debuginfod = caches.map(|caches| {
            caches
                .join("debuginfod_client")
                .join(hex(id))
                .join("debuginfo")
        });
        let cached = debuginfod
            .into_iter()
            .chain(perf_cache(id).map(|folder| folder.join("debug")));
        self.first(
            self.folders()
                .map(|folder| folder.join(&name))
                .chain(cached),
            |bytes| has_build_id(bytes, id),
        )
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.folders.iter().cloned().chain([SYSTEM_FOLDER.into()])
    }

    /// A debug link may have the binary's own name, so a file must also hold something new.
    fn first(
        &self,
        paths: impl Iterator<Item = PathBuf>,
        fits: impl Fn(&[u8]) -> bool,
    ) -> Option<Mmap> {
        let inside = |path: &Path| self.image.root.as_ref().map(|root| root.join(path));
        let mut files = paths
            .flat_map(|path| [inside(&path), Some(path)])
            .filter_map(|path| map_whole(&path?));
        files.find(|bytes| fits(bytes) && bytes[..] != self.image[..])
    }
}
