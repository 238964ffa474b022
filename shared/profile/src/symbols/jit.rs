//! Addresses of code made at run time into functions, by the `perf-PID.map` that its runtime writes.

use super::{Function, Named, Root};
use crate::files::open_regular;
use std::{
    io::{BufRead, BufReader},
    ops::Range,
    path::{Path, PathBuf},
    rc::Rc,
};

pub const FOLDER: &str = "/tmp";

pub fn map_name(pid: u32) -> PathBuf {
    format!("perf-{pid}.map").into()
}

pub struct JitCode {
    pub pid: u32,
    /// `FOLDER`, as a process in another namespace sees it.
    pub folder: Option<Root>,
    /// It was recorded on this machine.
    pub here: bool,
}

impl JitCode {
    /// `addresses` are in order. Where the map has several names for one, the last holds.
    pub(super) fn name_all(&self, addresses: &[u64], named: &mut Named) {
        let inside = self
            .folder
            .as_ref()
            .map(|folder| folder.join(&map_name(folder.inner_pid)));
        let ours = self
            .here
            .then(|| Path::new(FOLDER).join(map_name(self.pid)));
        let file = inside
            .into_iter()
            .chain(ours)
            .find_map(|path| open_regular(&path).ok());
        let mut found = vec![None; addresses.len()];
        for line in file
            .into_iter()
            .flat_map(|(file, _)| BufReader::new(file).split(b'\n').map_while(Result::ok))
        {
            let line = String::from_utf8_lossy(&line);
            let Some((range, name)) = parse(&line) else {
                continue;
            };
            let index = |limit| addresses.partition_point(|&address| address < limit);
            let hits = &mut found[index(range.start)..index(range.end)];
            if !hits.is_empty() {
                hits.fill(Some((range.start, Rc::<str>::from(name))));
            }
        }
        for (&address, found) in addresses.iter().zip(found) {
            match found {
                Some((start, name)) => named.add(address, start, || {
                    Function::named(name.to_string(), start..start)
                }),
                None => named.add_to_rest(address, "[jit]"),
            }
        }
    }
}

/// `START SIZE NAME`, with the numbers in hex.
fn parse(line: &str) -> Option<(Range<u64>, &str)> {
    let number = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    let (start, rest) = line
        .trim_start_matches('\u{feff}')
        .trim()
        .split_once([' ', '\t'])?;
    let (size, name) = rest.trim_start().split_once([' ', '\t'])?;
    let start = number(start)?;
    Some((start..start.checked_add(number(size)?)?, name.trim_start()))
}
