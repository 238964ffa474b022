//! Finds the files that hold the debug information of a binary.

use super::{
    Image,
    build_id::{build_id_path, has_build_id, hex, perf_cache_folder},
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

/// Searches for the debug files of one binary, where gdb and perf do.
pub struct DebugFileFinder<'a> {
    pub binary_path: &'a Path,
    pub image: &'a Image,
    /// The folders of `--debug-dir`, which are searched before the system's.
    pub user_folders: &'a [PathBuf],
}

impl DebugFileFinder<'_> {
    /// The separate debug file, by build id or else by debug link. None is looked for if the
    /// binary has its own DWARF.
    pub fn separate_file(&self, elf: &object::File) -> Option<Mmap> {
        if elf.has_debug_symbols() {
            return None;
        }

        let build_id = elf.build_id().ok().flatten();
        build_id
            .and_then(|id| self.by_build_id(id))
            .or_else(|| self.by_debug_link(elf, build_id))
    }

    /// The supplementary file, into which dwz moved what several debug files have in common.
    pub fn supplementary_file(&self, debug: &object::File) -> Option<Mmap> {
        let (name, id) = debug.gnu_debugaltlink().ok()??;
        let name = Path::new(OsStr::from_bytes(name));
        let paths = [
            self.binary_path.parent()?.join(name),
            Path::new(SYSTEM_FOLDER)
                .join(".dwz")
                .join(name.file_name()?),
        ];

        self.first_match(paths, |bytes| has_build_id(bytes, id))
            .or_else(|| self.by_build_id(id))
    }

    fn by_build_id(&self, id: &[u8]) -> Option<Mmap> {
        let name = build_id_path(id)? + ".debug";
        let mut paths: Vec<_> = self.folders().map(|folder| folder.join(&name)).collect();
        paths.extend(debuginfod_cache_file(id));
        paths.extend(perf_cache_folder(id).map(|folder| folder.join("debug")));

        self.first_match(paths, |bytes| has_build_id(bytes, id))
    }

    fn by_debug_link(&self, elf: &object::File, build_id: Option<&[u8]>) -> Option<Mmap> {
        let (name, checksum) = elf.gnu_debuglink().ok()??;
        let name = OsStr::from_bytes(name);
        let binary_folder = self.binary_path.parent()?;
        let relative_folder = binary_folder.strip_prefix("/").unwrap_or(binary_folder);

        let mut folders = vec![binary_folder.into(), binary_folder.join(".debug")];
        folders.extend(self.folders());
        folders.extend(self.folders().map(|folder| folder.join(relative_folder)));

        // A build id is checked without reading the whole file.
        let paths = folders.iter().map(|folder| folder.join(name));
        self.first_match(paths, |bytes| match build_id {
            Some(id) => has_build_id(bytes, id),
            None => crc32fast::hash(bytes) == checksum,
        })
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let user_folders = self.user_folders.iter().cloned();
        user_folders.chain([SYSTEM_FOLDER.into()])
    }

    /// Maps the first file that matches. Each path is tried first as the sampled process sees it.
    fn first_match(
        &self,
        paths: impl IntoIterator<Item = PathBuf>,
        matches: impl Fn(&[u8]) -> bool,
    ) -> Option<Mmap> {
        for path in paths {
            let in_process_root = self.image.root.as_ref().map(|root| root.join(&path));
            for path in [in_process_root, Some(path)].into_iter().flatten() {
                // A debug link may have the binary's own name, so a file must also differ from it.
                if let Some(bytes) = map_whole(&path)
                    && matches(&bytes)
                    && bytes[..] != self.image[..]
                {
                    return Some(bytes);
                }
            }
        }
        None
    }
}

/// The path at which debuginfod's clients keep the debug file that they downloaded.
fn debuginfod_cache_file(id: &[u8]) -> Option<PathBuf> {
    let caches = match env::var_os("XDG_CACHE_HOME") {
        Some(folder) => PathBuf::from(folder),
        None => env::home_dir()?.join(".cache"),
    };
    let folder = caches.join("debuginfod_client").join(hex(id));
    Some(folder.join("debuginfo"))
}
