//! Addresses of the kernel into functions, by kallsyms.

use super::{
    Function, Named,
    binary::{open_regular, perf_cache},
};
use crate::decode::Bytes;
use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
};

/// An address this far past the nearest symbol is in code that has none.
const LONGEST_FUNCTION: u64 = 1 << 18;

#[derive(Debug, Default)]
pub struct KernelCode {
    /// It was recorded on this machine.
    pub here: bool,
    pub build_id: Vec<u8>,
    /// A symbol and the address that it had, since each boot moves the kernel.
    pub anchor: Option<(String, u64)>,
}

/// A line of kallsyms.
struct Entry<'a> {
    address: u64,
    is_code: bool,
    name: &'a str,
    module: Option<&'a str>,
}

impl KernelCode {
    /// `addresses` are in order.
    pub(super) fn name_all(&self, addresses: &[u64], named: &mut Named) {
        let mut nearest = None;
        for (&address, before) in addresses.iter().zip(self.nearest(addresses)) {
            nearest = before.or(nearest);
            let found = nearest.as_ref().filter(|(start, _)| address - start < LONGEST_FUNCTION);
            match found.and_then(|(start, line)| Some((*start, parse(line).filter(|entry| entry.is_code)?))) {
                Some((start, Entry { name, module, .. })) => named.add(address, start, || Function {
                    own_module: module.map(Into::into),
                    ..Function::named(name.into(), start..start)
                }),
                None => named.add_to_rest(address, "[kernel]"),
            }
        }
    }

    /// For each address, the last symbol between the address before and it: its start and its line.
    fn nearest(&self, addresses: &[u64]) -> Vec<Option<(u64, String)>> {
        let mut nearest: Vec<Option<(u64, String)>> = vec![None; addresses.len()];
        let Some((shift, mut symbols)) = self.shift().zip(self.open()) else { return nearest };
        let (mut line, mut lowest) = (String::new(), u64::MAX);
        while let Some(entry) = next(&mut symbols, &mut line) {
            // Hidden addresses read 0, and modules move on their own with each boot.
            if (entry.address == 0 && entry.is_code) || (entry.module.is_some() && shift != 0) {
                break;
            }
            let start = entry.address.wrapping_add(shift);
            lowest = if entry.is_code { lowest.min(start) } else { lowest };
            match nearest.get_mut(addresses.partition_point(|&address| address < start)) {
                Some(Some((best, _))) if *best > start => {}
                Some(Some((best, text))) => {
                    *best = start;
                    text.clone_from(&line);
                }
                Some(slot) => *slot = Some((start, line.clone())),
                // The kernel's own symbols come first and in order, and making each line takes it time.
                None if entry.module.is_none() && addresses.first().is_some_and(|&first| first >= lowest) => break,
                None => {}
            }
        }
        nearest
    }

    fn open(&self) -> Option<BufReader<File>> {
        let running =
            if self.build_id.is_empty() { self.here } else { running_build_id().as_ref() == Some(&self.build_id) };
        let path = if running { "/proc/kallsyms".into() } else { perf_cache(&self.build_id)?.join("kallsyms") };
        Some(BufReader::with_capacity(64 << 10, open_regular(&path).ok()?.0))
    }

    /// What is added to an address of the symbol list to give that of the recording.
    fn shift(&self) -> Option<u64> {
        let Some((name, recorded)) = &self.anchor else { return Some(0) };
        Some(recorded.wrapping_sub(address_in(self.open()?, name)?))
    }
}

/// The running kernel's address for a symbol, unless it hides them.
pub fn kernel_address(name: &str) -> Option<u64> {
    address_in(BufReader::new(File::open("/proc/kallsyms").ok()?), name)
}

fn address_in(mut symbols: impl BufRead, name: &str) -> Option<u64> {
    let mut line = String::new();
    loop {
        match next(&mut symbols, &mut line)? {
            Entry { address: 0, is_code: true, .. } => return None,
            entry if entry.name == name => return Some(entry.address),
            _ => {}
        }
    }
}

fn next<'a>(symbols: &mut impl BufRead, line: &'a mut String) -> Option<Entry<'a>> {
    line.clear();
    symbols.read_line(line).ok()?;
    parse(line)
}

fn parse(line: &str) -> Option<Entry<'_>> {
    let mut words = line.split_ascii_whitespace();
    let address = u64::from_str_radix(words.next()?, 16).ok()?;
    Some(Entry {
        address,
        is_code: matches!(words.next()?, "t" | "T" | "w" | "W"),
        name: words.next()?,
        module: words.next(),
    })
}

pub fn running_build_id() -> Option<Vec<u8>> {
    const GNU_BUILD_ID: u32 = 3;
    let notes = fs::read("/sys/kernel/notes").ok()?;
    let mut notes = Bytes(&notes);
    loop {
        let (name_size, size, kind) = (u64::from(notes.u32()?), u64::from(notes.u32()?), notes.u32()?);
        let (name, value) = (notes.take(name_size.next_multiple_of(4))?, notes.take(size.next_multiple_of(4))?);
        if (name, kind) == (b"GNU\0", GNU_BUILD_ID) {
            return Some(value.into());
        }
    }
}
