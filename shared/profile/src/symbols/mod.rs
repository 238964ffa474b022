//! Turns sampled addresses into functions, inlined calls and source lines.
//!
//! Code lives in a [`Module`]: a binary, the kernel, or the code that a runtime generated. A sample
//! in a binary is known by its offset in the file, which is the same in every process. It is
//! resolved in two steps, since the second takes far longer than the first.
//!
//! 1. [`Module::resolve`] turns the offset into the address that the binary's symbols use, and
//!    finds its function. It tries the symbol table, then the stubs of the PLT. Failing both, the
//!    function is named after its start, which `.eh_frame` tells even in a stripped binary.
//! 2. [`Module::frames`] finds the line and the inlined calls of that address in DWARF.
//!
//! ```text
//! process address  0x55d0c0a011a4   in a mapping of ./app
//! file offset      0x11a4           kept with the sample
//! symbol address   0x4011a4         by the program headers            (step 1)
//! function         heavy            0x401180..0x4011c0, by .symtab    (step 1)
//! frames           churn, app.c:24  the inlined function and its line (step 2)
//!                  app.c:31         the line of heavy that calls it   (step 2)
//! ```
//!
//! Both steps take all the addresses of a module at once, so each table is read once and dropped.
//! The kernel's names come from kallsyms, and those of generated code from a map or a jitdump.
//! A missing or damaged file is never an error, and only costs names.

mod batches;
mod binary;
mod build_id;
mod debug_files;
mod debug_info;
mod demangle;
mod disassemble;
mod dwarf;
mod eh_frame;
mod elf;
mod jit;
mod kernel;
mod plt;
mod resolved;
mod root;
mod sections;
mod segments;
mod symbol_table;

pub use binary::{Binary, FileProblem, Image};
pub use build_id::{hex, running_build_id};
pub use disassemble::{Disassembled, disassemble, is_call_or_return};
pub use eh_frame::{function_ranges, has_frame_pointers};
pub use jit::{
    CodeLoad, JitCode, JitDump, JitProcess, MAP_FOLDER, Rejection, is_jitdump, map_path,
};
pub use kernel::{ANCHOR, KERNEL_NAME, KernelCode, kernel_address};
pub use resolved::{
    Frame, Function, ModuleSymbols, ResolvedAddress, SourceLocation, innermost_source,
};
pub use root::Root;
pub use sections::{SectionData, section_data};
pub use segments::Segments;
pub use symbol_table::containing;

use std::{borrow::Cow, path::PathBuf};

/// The folders in which symbols and debug information are looked for.
#[derive(Debug, Clone, Default)]
pub struct SearchPaths {
    /// Folders that hold separate debug files. They are searched before the system's.
    pub debug_folders: Vec<PathBuf>,
    /// The folder that keeps a copy of the kernel's symbols. Without one they are read each time.
    pub cache_folder: Option<PathBuf>,
}

/// A body of code with its own source of names. perf calls it a DSO.
pub enum Module {
    /// A program, a library or the vDSO.
    Binary(Binary),
    /// The kernel, with its loadable modules.
    Kernel(KernelCode),
    /// The code that one process generated at run time.
    Jit(JitCode),
    /// Addresses that lie in no known mapping.
    Unknown,
}

impl Module {
    /// The name that perf gives the module: a path, or a word in brackets.
    pub fn name(&self) -> Cow<'_, str> {
        match self {
            Self::Binary(binary) => binary.path.to_string_lossy(),
            Self::Kernel(_) => KERNEL_NAME.into(),
            Self::Jit(jit) => jit.path().display().to_string().into(),
            Self::Unknown => "[unknown]".into(),
        }
    }

    /// The module as a binary, if it is one.
    pub fn binary(&self) -> Option<&Binary> {
        match self {
            Self::Binary(binary) => Some(binary),
            _ => None,
        }
    }

    /// The module's ELF file, if the one that was sampled can be read.
    pub fn elf(&self) -> Option<object::File<'_>> {
        let image = self.binary()?.image().ok()?;
        object::File::parse(&**image).ok()
    }

    /// Finds the function of each offset. The offsets must be in ascending order.
    pub fn resolve(&self, offsets: &[u64], paths: &SearchPaths) -> ModuleSymbols {
        match self {
            Self::Binary(binary) => elf::resolve(binary, offsets, paths),
            Self::Kernel(kernel) => kernel.resolve(offsets, paths.cache_folder.as_deref()),
            Self::Jit(jit) => jit.resolve(offsets),
            Self::Unknown => {
                let mut symbols = ModuleSymbols::default();
                for &address in offsets {
                    symbols.push_to_catch_all(address, "[unknown]");
                }
                symbols
            }
        }
    }

    /// The frames of each address, the innermost first. An address that DWARF lacks has none.
    pub fn frames(&self, addresses: &[ResolvedAddress], paths: &SearchPaths) -> Vec<Vec<Frame>> {
        let addresses: Vec<_> = addresses.iter().map(|it| it.address).collect();
        if let Self::Jit(jit) = self {
            return addresses.iter().map(|&it| jit.frames(it)).collect();
        }

        self.binary()
            .and_then(|binary| elf::frames(binary, &addresses, paths))
            .unwrap_or_else(|| vec![Vec::new(); addresses.len()])
    }

    /// Whether the module has DWARF, in its own file or in a separate one.
    pub fn has_debug_info(&self, paths: &SearchPaths) -> bool {
        self.binary()
            .is_some_and(|binary| elf::has_debug_info(binary, paths))
    }
}
