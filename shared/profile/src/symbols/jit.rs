//! Names code that was generated at run time, by the `perf-PID.map` that its runtime writes.

use super::{Function, ModuleSymbols, Root};
use crate::files::open_regular;
use std::{
    fs::File,
    io::{BufRead, BufReader},
    ops::Range,
    path::{Path, PathBuf},
    rc::Rc,
};

/// The folder in which runtimes write their maps.
pub const MAP_FOLDER: &str = "/tmp";

/// The file name of a process's map.
pub fn map_name(pid: u32) -> PathBuf {
    format!("perf-{pid}.map").into()
}

/// The code that one process generated.
pub struct JitCode {
    /// The process's id, as the recording has it.
    pub pid: u32,
    /// The folder of maps as the process sees it, if it lives in another namespace.
    pub folder: Option<Root>,
    /// Whether it was sampled on this machine.
    pub here: bool,
}

/// A function of the map.
#[derive(Clone)]
struct MapEntry {
    start: u64,
    name: Rc<str>,
}

impl JitCode {
    /// Finds the function of each address. The addresses must be in ascending order.
    pub(super) fn resolve(&self, addresses: &[u64]) -> ModuleSymbols {
        let entries = match self.open_map() {
            Some(map) => find_entries(map, addresses),
            None => vec![None; addresses.len()],
        };

        let mut symbols = ModuleSymbols::default();
        for (&address, entry) in addresses.iter().zip(entries) {
            match entry {
                Some(MapEntry { start, name }) => symbols.push(address, start, || {
                    Function::named(name.to_string(), start..start)
                }),
                None => symbols.push_to_catch_all(address, "[jit]"),
            }
        }
        symbols
    }

    fn open_map(&self) -> Option<File> {
        let mut paths = Vec::new();
        if let Some(folder) = &self.folder {
            paths.push(folder.join(&map_name(folder.inner_pid)));
        }
        if self.here {
            paths.push(Path::new(MAP_FOLDER).join(map_name(self.pid)));
        }

        let (file, _) = paths.iter().find_map(|path| open_regular(path).ok())?;
        Some(file)
    }
}

/// The entry of each address. A runtime reuses memory, so the last entry for an address holds.
fn find_entries(map: File, addresses: &[u64]) -> Vec<Option<MapEntry>> {
    let mut entries = vec![None; addresses.len()];
    for line in BufReader::new(map).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        let Some((range, name)) = parse_line(&line) else {
            continue;
        };

        let first = addresses.partition_point(|&address| address < range.start);
        let end = addresses.partition_point(|&address| address < range.end);
        if first < end {
            entries[first..end].fill(Some(MapEntry {
                start: range.start,
                name: name.into(),
            }));
        }
    }
    entries
}

/// Parses `START SIZE NAME`, whose numbers are hexadecimal.
fn parse_line(line: &str) -> Option<(Range<u64>, &str)> {
    let line = line.trim_start_matches('\u{feff}').trim();
    let (start, rest) = line.split_once([' ', '\t'])?;
    let (size, name) = rest.trim_start().split_once([' ', '\t'])?;

    let start = parse_hex(start)?;
    let end = start.checked_add(parse_hex(size)?)?;
    Some((start..end, name.trim_start()))
}

fn parse_hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}
