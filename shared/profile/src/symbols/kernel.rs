//! Names the kernel's addresses, by kallsyms.
//!
//! Each boot moves the kernel (KASLR). So a recording notes the address that one symbol, the
//! anchor, had. Its distance from the anchor in a list of symbols is the shift of all addresses,
//! which lets a list from any boot of the same kernel serve:
//!
//! ```text
//! _stext in the recording   ffffffff9a000000
//! _stext in the list        ffffffff81000000   the shift is 19000000
//! a sample at               ffffffff9a2f41c3   is looked up as ffffffff812f41c3
//! ```
//!
//! Loadable modules move on their own, so their functions have names only in the boot that was
//! sampled. In any other, the recording's mappings still tell which module an address is in.

use super::{
    Function, ModuleSymbols,
    build_id::{perf_cache_folder, running_build_id},
};
use crate::files::open_regular;
use memchr::{memchr, memrchr};
use shared::cache::{Section, load_or_make};
use std::{
    cell::LazyCell,
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader, Read},
    ops::Range,
    path::Path,
};

const KALLSYMS: &str = "/proc/kallsyms";
/// perf's name for the kernel as a module.
pub const KERNEL_NAME: &str = "[kernel.kallsyms]";
/// The symbol at the start of the kernel's code. Arm lists `_text` only with CONFIG_KALLSYMS_ALL.
pub const ANCHOR: &str = "_stext";
/// An address this far past the nearest symbol is in code that has none.
const MAX_FUNCTION_BYTES: u64 = 1 << 18;

/// The kernel that was sampled.
#[derive(Debug, Default)]
pub struct KernelCode {
    /// Whether it was sampled on this machine.
    pub here: bool,
    /// The recorded build id. It is empty if the recording has none.
    pub build_id: Vec<u8>,
    /// The name of a symbol, and the address that it had when the kernel was sampled.
    pub anchor: Option<(String, u64)>,
    /// The end and the name of each loadable module that the recording maps, by its start.
    pub loadable: BTreeMap<u64, (u64, String)>,
}

/// The text of kallsyms, in two parts.
struct Kallsyms {
    /// The lines of the kernel itself, which are in the order of their addresses.
    kernel: Vec<u8>,
    /// The lines of loadable modules, which are in no order.
    modules: Vec<u8>,
}

/// A line of kallsyms, such as `ffffffffc0a01000 t ext4_readdir [ext4]`.
struct Symbol<'a> {
    address: u64,
    is_code: bool,
    name: &'a str,
    module: Option<&'a str>,
}

impl KernelCode {
    /// Takes a mapping of the kernel's, if it is a loadable module. As in perf, the one at
    /// `/lib/modules/snd-pcm.ko.xz` is called `[snd_pcm]`.
    pub fn add_module(&mut self, path: &str, addresses: Range<u64>) {
        let file_name = path.rsplit('/').next().unwrap_or(path);
        let name = match file_name.rsplit_once(".ko") {
            Some((stem, _)) => format!("[{}]", stem.replace('-', "_")),
            None if path.starts_with('[') && path.ends_with(']') => path.into(),
            None => return,
        };
        self.loadable.insert(addresses.start, (addresses.end, name));
    }

    /// The start and the name of the loadable module that holds an address.
    fn module_at(&self, address: u64) -> Option<(u64, &str)> {
        let (&start, (end, name)) = self.loadable.range(..=address).next_back()?;
        (address < *end).then_some((start, name))
    }

    /// Finds the function of each address.
    pub(super) fn resolve(&self, addresses: &[u64], cache_folder: Option<&Path>) -> ModuleSymbols {
        let running_id = running_build_id().unwrap_or_default();
        let is_running = if self.build_id.is_empty() {
            self.here
        } else {
            running_id == self.build_id
        };

        let (anchor, recorded_anchor) = match &self.anchor {
            Some((name, address)) => (name.as_str(), Some(*address)),
            None => (ANCHOR, None),
        };
        let running_anchor = if is_running {
            kernel_address(anchor)
        } else {
            None
        };
        let sampled_anchor = recorded_anchor.or(running_anchor);

        let kernel_lines = if is_running {
            cached_kernel_lines(cache_folder, &running_id, running_anchor)
        } else {
            self.kernel_lines_from_perf_cache().into()
        };
        let shift = sampled_anchor
            .zip(find_address(&kernel_lines[..], anchor))
            .map(|(sampled, listed)| sampled.wrapping_sub(listed));

        let module_lines = LazyCell::new(|| {
            let is_same_boot = running_anchor.is_some() && sampled_anchor == running_anchor;
            if is_same_boot {
                sort_lines(&Kallsyms::read(Path::new(KALLSYMS)).modules)
            } else {
                Vec::new()
            }
        });

        let mut symbols = ModuleSymbols::default();
        for &address in addresses {
            let module = self.module_at(address);
            let found = shift
                .filter(|_| module.is_none())
                .and_then(|shift| find_function(&kernel_lines, address.wrapping_sub(shift)))
                .or_else(|| find_function(&module_lines, address));

            // Reports get passed around, and must not tell where the running kernel is.
            let distance = found.as_ref().map_or(0, |&(_, distance)| distance);
            let shown_address = if is_running { distance } else { address };

            match (found, module) {
                (Some((symbol, _)), _) => {
                    let start = address.wrapping_sub(distance);
                    symbols.push(shown_address, start, || symbol.to_function());
                }
                (None, Some((start, name))) => symbols.push(shown_address, start, || Function {
                    kernel_module: Some(name.into()),
                    ..Function::unnamed(name.into(), 0..0)
                }),
                (None, None) => symbols.push_to_catch_all(shown_address, "[kernel]"),
            }
        }
        symbols
    }

    fn kernel_lines_from_perf_cache(&self) -> Vec<u8> {
        match perf_cache_folder(&self.build_id) {
            Some(folder) => Kallsyms::read(&folder.join("kallsyms")).kernel,
            None => Vec::new(),
        }
    }
}

/// The lines of the running kernel. They are cached, since the kernel takes longer to print them
/// than the rest of a report takes. A kernel that hides its anchor hides all its addresses.
fn cached_kernel_lines(
    cache_folder: Option<&Path>,
    build_id: &[u8],
    anchor: Option<u64>,
) -> Section {
    let cache_file = match cache_folder {
        Some(folder) if !build_id.is_empty() => Some(folder.join("kallsyms")),
        _ => None,
    };
    load_or_make(cache_file.as_deref(), build_id, || match anchor {
        Some(_) => Kallsyms::read(Path::new(KALLSYMS)).kernel,
        None => Vec::new(),
    })
}

impl Kallsyms {
    /// Reads a list of symbols. One that cannot be read is empty, and gives no names.
    fn read(path: &Path) -> Self {
        let mut text = Vec::new();
        if let Err(error) = open_regular(path).and_then(|(mut it, _)| it.read_to_end(&mut text)) {
            log::debug!("cannot read {}: {error}", path.display());
        }

        // The kernel's own lines come first, and only those of modules contain a tab.
        let first_tab = memchr(b'\t', &text).unwrap_or(text.len());
        let modules = text.split_off(start_of_line(&text, first_tab));
        Self {
            kernel: text,
            modules,
        }
    }
}

impl<'a> Symbol<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut words = str::from_utf8(line).ok()?.split_ascii_whitespace().skip(1);
        Some(Self {
            address: parse_address(line)?,
            is_code: matches!(words.next()?, "t" | "T" | "w" | "W"),
            name: words.next()?,
            module: words.next(),
        })
    }

    fn to_function(&self) -> Function {
        Function {
            kernel_module: self.module.map(Into::into),
            ..Function::named(self.name.into(), 0..0)
        }
    }
}

/// The function of an address, and the address's distance from its start. The sorted lines are
/// bisected as text, so that few of their hundreds of thousands are ever parsed.
fn find_function(lines: &[u8], address: u64) -> Option<(Symbol<'_>, u64)> {
    let mut rest = lines;
    let mut last_before = None;
    while !rest.is_empty() {
        let start = start_of_line(rest, rest.len() / 2);
        let end = memchr(b'\n', &rest[start..]).map_or(rest.len(), |length| start + length + 1);
        let line = &rest[start..end];

        if parse_address(line)? <= address {
            last_before = Some(line);
            rest = &rest[end..];
        } else {
            rest = &rest[..start];
        }
    }

    let symbol = Symbol::parse(last_before?)?;
    let distance = address - symbol.address;
    (symbol.is_code && distance < MAX_FUNCTION_BYTES).then_some((symbol, distance))
}

fn start_of_line(text: &[u8], position: usize) -> usize {
    memrchr(b'\n', &text[..position]).map_or(0, |newline| newline + 1)
}

/// Sorts lines by their addresses, which all have one width and so sort as text.
fn sort_lines(text: &[u8]) -> Vec<u8> {
    let mut lines: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
    lines.sort_unstable();
    lines.concat()
}

/// The address of a symbol in the running kernel, unless the kernel hides its addresses.
pub fn kernel_address(name: &str) -> Option<u64> {
    find_address(BufReader::new(File::open(KALLSYMS).ok()?), name)
}

fn find_address(lines: impl BufRead, name: &str) -> Option<u64> {
    for line in lines.split(b'\n') {
        let line = line.ok()?;
        let symbol = Symbol::parse(&line)?;

        // A kernel that hides its addresses prints them all as 0.
        if symbol.is_code && symbol.address == 0 {
            return None;
        }
        if symbol.name == name {
            return Some(symbol.address);
        }
    }
    None
}

fn parse_address(line: &[u8]) -> Option<u64> {
    let digits = str::from_utf8(&line[..memchr(b' ', line)?]).ok()?;
    u64::from_str_radix(digits, 16).ok()
}
