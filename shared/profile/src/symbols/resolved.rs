//! What is known of an address once it is resolved.

use super::FileProblem;
use rustc_hash::FxHashMap;
use std::{fmt, ops::Range, sync::Arc};

/// A function that has samples, or that a stack passes through.
#[derive(Debug)]
pub struct Function {
    /// The demangled name, or a stand-in such as `gzip+0x4290` or `[jit]`.
    pub name: String,
    /// Whether the name is a symbol's, and not a stand-in.
    pub is_named: bool,
    /// The addresses of its code. The range is empty where they are not known.
    pub range: Range<u64>,
    /// The loadable kernel module that it belongs to, such as `[ext4]`.
    pub kernel_module: Option<String>,
}

impl Function {
    pub(super) fn named(name: String, range: Range<u64>) -> Self {
        Self {
            name,
            is_named: true,
            range,
            kernel_module: None,
        }
    }

    pub(super) fn unnamed(stand_in: String, range: Range<u64>) -> Self {
        Self {
            is_named: false,
            ..Self::named(stand_in, range)
        }
    }
}

/// An address and the function that it lies in.
#[derive(Debug, Clone, Default)]
pub struct ResolvedAddress {
    /// An index into [`ModuleSymbols::functions`].
    pub function: usize,
    /// The address as the module's symbols count it. In the running kernel it is the distance from
    /// the start of the function, or 0 without a function, so that no report tells where that is.
    pub address: u64,
}

/// One level of the inlined calls that an address lies in.
#[derive(Debug, Clone, Default)]
pub struct Frame {
    /// The name of the inlined function. The outermost frame, the function itself, has none.
    pub inlined: Option<Arc<str>>,
    /// The line of the address in the innermost frame, and the line of the call in the others.
    pub source: Option<SourceLocation>,
}

/// A line of a source file. It is displayed as `FILE:LINE`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLocation {
    /// The path that the compiler recorded.
    pub file: Arc<str>,
    /// The line's number, from 1.
    pub line: u32,
}

impl fmt::Display for SourceLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}

/// The source line of an address with these frames. Inlined code that the compiler gave no line
/// has the line of its caller.
pub fn innermost_source(frames: &[Frame]) -> Option<&SourceLocation> {
    frames.iter().find_map(|frame| frame.source.as_ref())
}

/// The resolved addresses of one module, and their functions.
#[derive(Debug, Default)]
pub struct ModuleSymbols {
    /// The functions that the addresses lie in, each once.
    pub functions: Vec<Function>,
    /// One entry for each offset that was asked for, in the same order.
    pub addresses: Vec<ResolvedAddress>,
    /// The reason why the module's file gave no names at all.
    pub problem: Option<FileProblem>,
    /// Indexes into `functions`, by the function's first address.
    function_by_start: FxHashMap<u64, usize>,
}

impl ModuleSymbols {
    /// Adds an address of the function that begins at `start`, and that function if it is new.
    pub(super) fn push(&mut self, address: u64, start: u64, function: impl FnOnce() -> Function) {
        let function = *self.function_by_start.entry(start).or_insert_with(|| {
            self.functions.push(function());
            self.functions.len() - 1
        });
        self.addresses.push(ResolvedAddress { function, address });
    }

    /// Adds an address without a symbol. Its function is named after the file and its own start.
    pub(super) fn push_unnamed(&mut self, address: u64, range: Range<u64>, file_name: &str) {
        self.push(address, range.start, || {
            Function::unnamed(format!("{file_name}+{:#x}", range.start), range)
        });
    }

    /// Adds an address that means nothing outside this run. All such share one function.
    pub(super) fn push_to_catch_all(&mut self, address: u64, name: &str) {
        self.push(address, u64::MAX, || Function::unnamed(name.into(), 0..0));
    }
}
