//! Sites into functions, inlined frames and source lines. Each distinct site is resolved once.

mod binary;
mod build_id;
mod debug;
mod disassemble;
mod dwarf;
mod elf;
mod frames;
mod jit;
mod kernel;
mod plt;
mod root;
mod sections;
mod table;

pub use binary::{Binary, Trouble};
pub use build_id::{hex, running_build_id};
pub use disassemble::disassemble;
pub use elf::Segments;
pub use frames::{function_ranges, has_frame_pointers};
pub use kernel::{ANCHOR, KERNEL_NAME, KernelCode, kernel_address};
pub use root::Root;
pub use sections::section_data;
pub use table::containing;

use jit::JitCode;
use object::Object;
use rustc_hash::FxHashMap;
use std::{
    borrow::Cow,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

/// A module: where some code lives.
pub enum Module {
    Binary(Binary),
    Kernel(KernelCode),
    Jit(JitCode),
    Unknown,
}

/// The folders in which symbols and debug information are looked for.
#[derive(Debug, Clone, Default)]
pub struct SearchPaths {
    /// Folders that hold separate debug files. They are searched before the system's.
    pub debug_folders: Vec<PathBuf>,
    /// The folder that keeps a copy of the kernel's symbols. Without one they are read each time.
    pub cache_folder: Option<PathBuf>,
}

#[derive(Debug)]
pub struct Function {
    pub name: String,
    /// False where the name is only a module and an address.
    pub is_named: bool,
    /// Empty where its end is not known.
    pub range: Range<u64>,
    /// The kernel module that it belongs to.
    pub own_module: Option<String>,
}

impl Function {
    fn named(name: String, range: Range<u64>) -> Self {
        Self {
            name,
            is_named: true,
            range,
            own_module: None,
        }
    }
}

/// What is known of one site.
#[derive(Debug, Clone, Default)]
pub struct ResolvedAddress {
    /// An index into the functions that came with it.
    pub function: usize,
    /// As the module's symbols count it. In the running kernel, from the start of its function, or 0 without one.
    pub address: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Frame {
    pub inlined: Option<Arc<str>>,
    pub source: Option<SourceLocation>,
}

/// A file and a line.
pub type SourceLocation = (Arc<str>, u32);

/// The innermost source line of an address that has these frames.
pub fn innermost_source(frames: &[Frame]) -> Option<&SourceLocation> {
    frames.iter().find_map(|frame| frame.source.as_ref())
}

/// The sites of one module, named.
#[derive(Debug, Default)]
pub struct Named {
    pub functions: Vec<Function>,
    /// One for each offset that was asked for.
    pub places: Vec<ResolvedAddress>,
    pub trouble: Option<Trouble>,
    /// What the functions without a name are called after.
    file_name: String,
    by_start: FxHashMap<u64, usize>,
}

impl Named {
    fn add(&mut self, address: u64, start: u64, function: impl FnOnce() -> Function) {
        let function = *self.by_start.entry(start).or_insert_with(|| {
            self.functions.push(function());
            self.functions.len() - 1
        });
        self.places.push(ResolvedAddress { function, address });
    }

    fn add_unnamed(&mut self, address: u64, range: Option<Range<u64>>) {
        let range = range.unwrap_or(address..address);
        let name = format!("{}+{:#x}", self.file_name, range.start);
        self.add(address, range.start, || Function {
            is_named: false,
            ..Function::named(name, range)
        });
    }

    /// For code whose addresses mean nothing outside this run.
    fn add_to_rest(&mut self, address: u64, name: &str) {
        self.add(address, u64::MAX, || Function {
            is_named: false,
            ..Function::named(name.into(), 0..0)
        });
    }
}

impl Module {
    pub fn generated(pid: u32, root: Option<Root>, here: bool) -> Self {
        Self::Jit(JitCode {
            pid,
            folder: root.and_then(|root| root.enter(jit::FOLDER)),
            here,
        })
    }

    pub fn name(&self) -> Cow<'_, str> {
        match self {
            Self::Binary(binary) => binary.path.to_string_lossy(),
            Self::Kernel(_) => KERNEL_NAME.into(),
            Self::Jit(jit) => Path::new(jit::FOLDER)
                .join(jit::map_name(jit.pid))
                .display()
                .to_string()
                .into(),
            Self::Unknown => "[unknown]".into(),
        }
    }

    pub fn binary(&self) -> Option<&Binary> {
        if let Self::Binary(binary) = self {
            Some(binary)
        } else {
            None
        }
    }

    pub fn elf(&self) -> Option<object::File<'_>> {
        object::File::parse(&**self.binary()?.image().ok()?).ok()
    }

    /// `offsets` are in order.
    pub fn resolve(&self, offsets: &[u64], paths: &SearchPaths) -> Named {
        let mut named = Named::default();
        match self {
            Self::Binary(binary) => {
                named.file_name = binary
                    .path
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into();
                match binary.open(paths) {
                    Ok((elf, search)) => elf::name_all(&elf, &search, offsets, &mut named),
                    Err(trouble) => {
                        named.trouble = Some(trouble);
                        offsets
                            .iter()
                            .for_each(|&offset| named.add_unnamed(offset, None));
                    }
                }
            }
            Self::Kernel(kernel) => {
                kernel.name_all(offsets, paths.cache_folder.as_deref(), &mut named)
            }
            Self::Jit(jit) => jit.name_all(offsets, &mut named),
            Self::Unknown => offsets
                .iter()
                .for_each(|&address| named.add_to_rest(address, "[unknown]")),
        }
        named
    }

    /// The frames of each address, the innermost first. An address without debug information has none.
    pub fn frames(&self, addresses: &[ResolvedAddress], paths: &SearchPaths) -> Vec<Vec<Frame>> {
        let addresses: Vec<_> = addresses.iter().map(|it| it.address).collect();
        self.binary()
            .and_then(|binary| binary.open(paths).ok())
            .and_then(|(elf, search)| elf::describe(&elf, &search, &addresses))
            .unwrap_or_else(|| vec![Vec::new(); addresses.len()])
    }

    /// Whether the module has DWARF, in its own file or in a separate one.
    pub fn has_debug_info(&self, paths: &SearchPaths) -> bool {
        let opened = self.binary().and_then(|binary| binary.open(paths).ok());
        opened.is_some_and(|(elf, search)| {
            elf.has_debug_symbols()
                || search.split_file(&elf).is_some_and(|bytes| {
                    object::File::parse(&*bytes).is_ok_and(|debug| debug.has_debug_symbols())
                })
        })
    }
}
