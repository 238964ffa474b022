//! Names code that was generated at run time, by the files that its runtime writes.
//!
//! A *map*, `/tmp/perf-PID.map`, lists addresses and names. A *jitdump*, `jit-PID.dump`, also has
//! source lines and the time of each load. The runtime maps its jitdump into memory, which is how
//! a recording learns the path. Either file counts only if it can be the process's own.
//!
//! A runtime frees code and reuses the memory, so an address alone does not tell the function.
//! But a jitdump is complete only when its process ends, and samples are added up long before. So
//! the time of a process that has a jitdump is divided into *epochs*, and the same address in two
//! epochs is two offsets of the module:
//!
//! ```text
//! jitdump   at 100 ms  0x5000..0x5100 is parse      at 700 ms  0x5000..0x5080 is render
//!
//! sample at  address  epoch  offset              function
//! 300 ms     0x5010   210    0x00d2000000005010  parse
//! 900 ms     0x5010   311    0x0137000000005010  render
//! ```
//!
//! Each epoch lasts a 64th of the time since the first, so an hour has about a thousand.

mod dump;
mod map;
mod provenance;

pub use dump::JitDump;
pub use provenance::{JitProcess, Rejection};

use super::{Frame, Function, ModuleSymbols, Root, SourceLocation};
use rustc_hash::FxHashMap;
use std::{
    fs::File,
    io::{BufReader, Read},
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

/// The folder in which runtimes write their maps.
pub const MAP_FOLDER: &str = "/tmp";

/// Only this much of a map or a jitdump is read.
const MAX_FILE_BYTES: u64 = 2 << 30;
/// An offset has the address in these low bits, and the epoch above them.
const ADDRESS_BITS: u32 = 48;
const ADDRESS_MASK: u64 = (1 << ADDRESS_BITS) - 1;
/// An epoch lasts for the time since the first one, divided by this.
const EPOCH_DIVISOR: u64 = 64;

/// The path of a process's map.
pub fn map_path(pid: u32) -> PathBuf {
    format!("{MAP_FOLDER}/perf-{pid}.map").into()
}

/// Whether a mapped file is a jitdump, which is named `jit-PID.dump`.
pub fn is_jitdump(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str());
    name.is_some_and(|name| name.starts_with("jit-") && name.ends_with(".dump"))
}

/// A function that a runtime has put into memory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CodeLoad {
    /// The addresses of its code.
    pub range: Range<u64>,
    /// When it was put there, by the clock of the samples. It is 0 if that is not known.
    pub time: u64,
    /// The name that the runtime gave it.
    pub name: Arc<str>,
    /// The distances from the start at which source lines begin, in ascending order.
    pub lines: Arc<[(u64, SourceLocation)]>,
}

impl CodeLoad {
    fn source_at(&self, address: u64) -> Option<&SourceLocation> {
        let distance = address.checked_sub(self.range.start)?;
        let after = self.lines.partition_point(|(start, _)| *start <= distance);
        // The prologue comes before the first line.
        let (_, source) = self.lines.get(after.saturating_sub(1))?;
        Some(source)
    }
}

/// A file of names, as the process calls it and as we reach it.
struct NameFile {
    path: PathBuf,
    /// The file's folder, if the process lives in another namespace.
    folder: Option<Root>,
}

impl NameFile {
    fn reachable_path(&self) -> PathBuf {
        match (&self.folder, self.path.file_name()) {
            (Some(folder), Some(name)) => folder.join(Path::new(name)),
            _ => self.path.clone(),
        }
    }
}

/// The code that one process generated.
pub struct JitCode {
    /// The process, which decides whether a file can be its own.
    pub process: JitProcess,
    /// A file that is there but was not used, and why. It is known once the names have been read.
    pub rejected: Option<(PathBuf, Rejection)>,
    /// Whether a file was read. It may still lack some of the names.
    pub has_file: bool,
    dump: Option<NameFile>,
    /// The places where the map may be, the likelier first.
    maps: Vec<NameFile>,
    /// The time of the first sample of each epoch.
    epochs: Vec<u64>,
    /// The function of each sampled offset that has one.
    loads: FxHashMap<u64, Arc<CodeLoad>>,
}

impl JitCode {
    /// The code of a process. `root` is its root folder, if that is not ours.
    pub fn new(process: JitProcess, root: Option<Root>) -> Self {
        let mut maps = Vec::new();
        if let Some(folder) = root.and_then(|root| root.enter(MAP_FOLDER)) {
            maps.push(NameFile {
                path: map_path(folder.inner_pid),
                folder: Some(folder),
            });
        }
        maps.push(NameFile {
            path: map_path(process.pid),
            folder: None,
        });

        Self {
            process,
            rejected: None,
            has_file: false,
            dump: None,
            maps,
            epochs: Vec::new(),
            loads: FxHashMap::default(),
        }
    }

    /// Notes that the process has mapped a jitdump. `root` is its root folder, if that is not ours.
    pub fn add_dump(&mut self, path: &Path, root: Option<Root>) {
        self.dump = Some(NameFile {
            path: path.into(),
            folder: root.and_then(|root| root.enter(path.parent()?.to_str()?)),
        });
    }

    /// The path by which perf would know the module.
    pub fn path(&self) -> PathBuf {
        match &self.dump {
            Some(dump) => dump.path.clone(),
            None => map_path(self.process.pid),
        }
    }

    /// Notes the time of a sample of the process. Gives whether an epoch begins with it.
    pub fn advance_to(&mut self, time: u64) -> bool {
        if self.dump.is_none() || self.epochs.len() > usize::from(u16::MAX) {
            return false;
        }
        if let (Some(&first), Some(&last)) = (self.epochs.first(), self.epochs.last())
            && time.saturating_sub(last) <= (last - first) / EPOCH_DIVISOR
        {
            return false;
        }

        self.epochs.push(time);
        true
    }

    /// The offset that stands for an address in the present epoch.
    pub fn offset_of(&self, address: u64) -> u64 {
        let epoch = self.epochs.len().saturating_sub(1) as u64;
        (epoch << ADDRESS_BITS) | (address & ADDRESS_MASK)
    }

    /// Reads the names of all sampled offsets, once the last sample is in. The files are not needed
    /// after this.
    pub fn read_names(&mut self, offsets: &[u64]) {
        let mut lookups: Vec<_> = offsets.iter().map(|&it| self.lookup(it)).collect();
        lookups.sort_unstable_by_key(|lookup| lookup.address);

        let mut rejected = None;
        if let Some(file) = self.open_first(self.dump.as_slice(), &mut rejected) {
            self.has_file = true;
            answer(&mut lookups, JitDump::new(bounded(file)));
        }
        if lookups.iter().all(|lookup| lookup.load.is_none())
            && let Some(file) = self.open_first(&self.maps, &mut rejected)
        {
            self.has_file = true;
            answer(&mut lookups, map::entries(bounded(file)));
        }

        self.rejected = rejected;
        self.loads = lookups
            .into_iter()
            .filter_map(|lookup| Some((lookup.offset, lookup.load?)))
            .collect();
    }

    /// The name of the function at a sampled offset.
    pub fn name_at(&self, offset: u64) -> Option<&str> {
        Some(&self.loads.get(&offset)?.name)
    }

    /// Finds the function of each offset. Code that was compiled again is still one function.
    pub(super) fn resolve(&self, offsets: &[u64]) -> ModuleSymbols {
        let mut symbols = ModuleSymbols::default();
        let mut key_by_name = FxHashMap::default();
        for &offset in offsets {
            let Some(load) = self.loads.get(&offset) else {
                symbols.push_to_catch_all(offset & ADDRESS_MASK, "[jit]");
                continue;
            };

            let next_key = key_by_name.len() as u64;
            let key = *key_by_name.entry(&load.name).or_insert(next_key);
            let start = load.range.start;
            symbols.push(offset, key, || {
                Function::named(load.name.to_string(), start..start)
            });
        }
        symbols
    }

    /// The frame of a resolved offset, if a jitdump gives its line.
    pub(super) fn frames(&self, offset: u64) -> Vec<Frame> {
        let load = self.loads.get(&offset);
        match load.and_then(|load| load.source_at(offset & ADDRESS_MASK)) {
            Some(source) => vec![Frame {
                inlined: None,
                source: Some(source.clone()),
            }],
            None => Vec::new(),
        }
    }

    fn lookup(&self, offset: u64) -> Lookup {
        let epoch = self.epochs.get((offset >> ADDRESS_BITS) as usize);
        Lookup {
            offset,
            address: offset & ADDRESS_MASK,
            time: epoch.copied().unwrap_or(u64::MAX),
            load: None,
        }
    }

    /// Opens the first of these files that can be the process's own.
    fn open_first(
        &self,
        files: &[NameFile],
        rejected: &mut Option<(PathBuf, Rejection)>,
    ) -> Option<File> {
        for file in files {
            match self.process.open_own(&file.reachable_path()) {
                Ok(Some(opened)) => return Some(opened),
                Ok(None) => log::debug!("there is no {}", file.path.display()),
                Err(rejection) => {
                    log::debug!("{} is not used: {rejection}", file.path.display());
                    rejected.get_or_insert((file.path.clone(), rejection));
                }
            }
        }
        None
    }
}

fn bounded(file: File) -> BufReader<impl Read> {
    BufReader::new(file.take(MAX_FILE_BYTES))
}

/// The question which function was at an address at some time, and the best answer so far.
struct Lookup {
    offset: u64,
    address: u64,
    time: u64,
    load: Option<Arc<CodeLoad>>,
}

/// Gives each lookup the last load that covered its address by its time, or else the first that
/// did so later. The lookups must be in the order of their addresses.
fn answer(lookups: &mut [Lookup], loads: impl Iterator<Item = CodeLoad>) {
    for load in loads.map(Arc::new) {
        let first = lookups.partition_point(|lookup| lookup.address < load.range.start);
        let end = lookups.partition_point(|lookup| lookup.address < load.range.end);
        for lookup in &mut lookups[first..end] {
            if lookup.load.is_none() || load.time <= lookup.time {
                lookup.load = Some(Arc::clone(&load));
            }
        }
    }
}
