//! Addresses of the kernel into functions, by kallsyms.

use super::{
    Function, Named,
    build_id::{perf_cache, running_build_id},
};
use crate::files::open_regular;
use shared::cache::{Section, load_or_make};
use std::{
    cell::LazyCell,
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

const KALLSYMS: &str = "/proc/kallsyms";
/// perf's name for the kernel as a module.
pub const KERNEL_NAME: &str = "[kernel.kallsyms]";
/// Where the kernel's code starts. On Arm, `_text` is listed only with CONFIG_KALLSYMS_ALL.
pub const ANCHOR: &str = "_stext";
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

/// Lines of kallsyms, in the order of their addresses.
struct List(Section);

/// A line of kallsyms.
struct Entry<'a> {
    address: u64,
    is_code: bool,
    name: &'a str,
    module: Option<&'a str>,
}

impl KernelCode {
    pub(super) fn name_all(&self, addresses: &[u64], cache: Option<&Path>, named: &mut Named) {
        let id = running_build_id().unwrap_or_default();
        let is_running = if self.build_id.is_empty() {
            self.here
        } else {
            id == self.build_id
        };
        let (name, recorded) = self
            .anchor
            .as_ref()
            .map_or((ANCHOR, None), |(name, at)| (name, Some(*at)));
        let now = is_running.then(|| kernel_address(name)).flatten();
        let running = || read(now.map(|_| KALLSYMS.into()));
        // The kernel takes longer to print its symbols than we take for a report.
        let copy = cache
            .filter(|_| !id.is_empty())
            .map(|cache| cache.join("kallsyms"));
        let own = match is_running {
            true => List(load_or_make(copy.as_deref(), &id, || running().0)),
            false => {
                List::of(read(perf_cache(&self.build_id).map(|folder| folder.join("kallsyms"))).0)
            }
        };
        let shift = recorded
            .or(now)
            .zip(address_in(&own.0[..], name))
            .map(|(then, listed)| then.wrapping_sub(listed));
        // Modules move on their own with each boot.
        let same_boot = recorded.is_none_or(|recorded| Some(recorded) == now);
        let modules = LazyCell::new(|| {
            List::of(if same_boot {
                sorted(&running().1)
            } else {
                Vec::new()
            })
        });
        for &address in addresses {
            let found = shift.and_then(|shift| own.function(address.wrapping_sub(shift)));
            // Reports get passed around, and must not tell where the running kernel is.
            let shown = |in_function| if is_running { in_function } else { address };
            match found.or_else(|| modules.function(address)) {
                Some((Entry { name, module, .. }, past)) => {
                    named.add(shown(past), address.wrapping_sub(past), || Function {
                        own_module: module.map(Into::into),
                        ..Function::named(name.into(), 0..0)
                    })
                }
                None => named.add_to_rest(shown(0), "[kernel]"),
            }
        }
    }
}

impl List {
    fn of(text: Vec<u8>) -> Self {
        Self(text.into())
    }

    /// The last symbol at or before the address, and how far before.
    fn function(&self, address: u64) -> Option<(Entry<'_>, u64)> {
        let (mut rest, mut found) = (&self.0[..], None);
        while !rest.is_empty() {
            let start = memchr::memrchr(b'\n', &rest[..rest.len() / 2]).map_or(0, |at| at + 1);
            let end = memchr::memchr(b'\n', &rest[start..]).map_or(rest.len(), |at| start + at + 1);
            let line = &rest[start..end];
            match address_of(line)? <= address {
                true => (rest, found) = (&rest[end..], Some(line)),
                false => rest = &rest[..start],
            }
        }
        let entry = parse(found?)?;
        let past = address - entry.address;
        (entry.is_code && past < LONGEST_FUNCTION).then_some((entry, past))
    }
}

/// The lines of the kernel itself, which come first and in order, and those of its modules.
fn read(path: Option<PathBuf>) -> (Vec<u8>, Vec<u8>) {
    let mut own = Vec::new();
    // A list that cannot be read gives no names.
    let _ = path.map(|path| open_regular(&path)?.0.read_to_end(&mut own));
    let first_module = memchr::memchr(b'\t', &own).unwrap_or(own.len());
    let modules =
        own.split_off(memchr::memrchr(b'\n', &own[..first_module]).map_or(0, |at| at + 1));
    (own, modules)
}

/// Addresses have one width, so they sort as text.
fn sorted(text: &[u8]) -> Vec<u8> {
    let mut lines: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
    lines.sort_unstable();
    lines.concat()
}

/// The running kernel's address for a symbol, unless it hides them.
pub fn kernel_address(name: &str) -> Option<u64> {
    address_in(BufReader::new(File::open(KALLSYMS).ok()?), name)
}

fn address_in(symbols: impl BufRead, name: &str) -> Option<u64> {
    for line in symbols.split(b'\n') {
        match parse(&line.ok()?)? {
            Entry {
                address: 0,
                is_code: true,
                ..
            } => return None,
            entry if entry.name == name => return Some(entry.address),
            _ => {}
        }
    }
    None
}

fn address_of(line: &[u8]) -> Option<u64> {
    u64::from_str_radix(
        str::from_utf8(&line[..memchr::memchr(b' ', line)?]).ok()?,
        16,
    )
    .ok()
}

fn parse(line: &[u8]) -> Option<Entry<'_>> {
    let mut words = str::from_utf8(line).ok()?.split_ascii_whitespace().skip(1);
    Some(Entry {
        address: address_of(line)?,
        is_code: matches!(words.next()?, "t" | "T" | "w" | "W"),
        name: words.next()?,
        module: words.next(),
    })
}
