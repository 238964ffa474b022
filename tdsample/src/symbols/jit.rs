//! Addresses of code made at run time into functions, by the `perf-PID.map` that its runtime writes.

use super::{
    Function, Named,
    binary::{Root, open_regular},
};
use std::{
    io::{BufRead, BufReader},
    ops::Range,
    path::PathBuf,
    rc::Rc,
};

pub struct JitCode {
    pub pid: u32,
    pub root: Option<Root>,
    /// It was recorded on this machine.
    pub here: bool,
}

impl JitCode {
    /// `addresses` are in order. Where the map has several names for one, the last holds.
    pub(super) fn name_all(&self, addresses: &[u64], named: &mut Named) {
        let map = |pid| PathBuf::from(format!("/tmp/perf-{pid}.map"));
        let inside = self.root.as_ref().map(|root| root.join(&map(root.inner_pid)));
        let file = inside.into_iter().chain(self.here.then(|| map(self.pid))).find_map(|path| open_regular(&path).ok());
        let mut found = vec![None; addresses.len()];
        for line in file.into_iter().flat_map(|(file, _)| BufReader::new(file).split(b'\n').map_while(Result::ok)) {
            let line = String::from_utf8_lossy(&line);
            let Some((range, name)) = parse(&line) else { continue };
            let index = |limit| addresses.partition_point(|&address| address < limit);
            let hits = &mut found[index(range.start)..index(range.end)];
            if !hits.is_empty() {
                hits.fill(Some((range.start, Rc::<str>::from(name))));
            }
        }
        for (&address, found) in addresses.iter().zip(found) {
            match found {
                Some((start, name)) => named.add(address, start, || Function::named(name.to_string(), start..start)),
                None => named.add_to_rest(address, "[jit]"),
            }
        }
    }
}

/// `START SIZE NAME`, with the numbers in hex.
fn parse(line: &str) -> Option<(Range<u64>, &str)> {
    let number = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    let (start, rest) = line.trim_start_matches('\u{feff}').trim().split_once([' ', '\t'])?;
    let (size, name) = rest.trim_start().split_once([' ', '\t'])?;
    let start = number(start)?;
    Some((start..start.checked_add(number(size)?)?, name.trim_start()))
}
