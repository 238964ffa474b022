//! Resolves the addresses of a binary, with its separate debug file if it has one.

use super::{
    Binary, FileProblem, Frame, Function, ModuleSymbols, SearchPaths, Segments,
    debug_files::DebugFileFinder,
    demangle::demangle,
    dwarf, eh_frame, plt,
    symbol_table::{SymbolTable, containing},
};
use memmap2::Mmap;
use object::Object;
use std::cell::LazyCell;

/// Finds the function of each offset in the file.
pub fn resolve(binary: &Binary, offsets: &[u64], paths: &SearchPaths) -> ModuleSymbols {
    let file_name = binary.path.file_name().unwrap_or_default();
    let file_name = file_name.to_string_lossy();

    let (elf, finder) = match open(binary, paths) {
        Ok(opened) => opened,
        Err(problem) => return without_file(offsets, &file_name, problem),
    };
    let debug_bytes = finder.separate_file(&elf);
    let debug = parse(debug_bytes.as_ref());

    let segments = Segments::of(&elf);
    let table = SymbolTable::new(&elf, debug.as_ref());
    let stubs = LazyCell::new(|| plt::stubs(&elf));
    let function_ranges = LazyCell::new(|| eh_frame::function_ranges(&elf));

    let mut symbols = ModuleSymbols::default();
    for &offset in offsets {
        let address = segments.address_of(offset).unwrap_or(offset);
        if let Some(function) = table.find(address) {
            symbols.push(address, function.range.start, || {
                let name = demangle(&String::from_utf8_lossy(table.name(function)));
                Function::named(name, function.range.clone())
            });
        } else if let Some(stub) = containing(&stubs, address, |stub| &stub.range) {
            symbols.push(address, stub.range.start, || {
                let name = format!("{}@plt", demangle(&stub.target));
                Function::named(name, stub.range.clone())
            });
        } else {
            let range = containing(&function_ranges, address, |range| range);
            let range = range.cloned().unwrap_or(address..address);
            symbols.push_unnamed(address, range, &file_name);
        }
    }
    symbols
}

/// The frames of each address, if the binary has DWARF.
pub fn frames(binary: &Binary, addresses: &[u64], paths: &SearchPaths) -> Option<Vec<Vec<Frame>>> {
    let (elf, finder) = open(binary, paths).ok()?;
    let debug_bytes = finder.separate_file(&elf);
    let debug = parse(debug_bytes.as_ref()).unwrap_or(elf);
    if !debug.has_debug_symbols() {
        return None;
    }

    let supplementary_bytes = finder.supplementary_file(&debug);
    let supplementary = parse(supplementary_bytes.as_ref());
    dwarf::frames(&debug, supplementary.as_ref(), addresses)
}

/// Whether the binary or its separate debug file has DWARF.
pub fn has_debug_info(binary: &Binary, paths: &SearchPaths) -> bool {
    let Ok((elf, finder)) = open(binary, paths) else {
        return false;
    };
    let debug_bytes = finder.separate_file(&elf);
    let debug = parse(debug_bytes.as_ref()).unwrap_or(elf);
    debug.has_debug_symbols()
}

fn open<'a>(
    binary: &'a Binary,
    paths: &'a SearchPaths,
) -> Result<(object::File<'a>, DebugFileFinder<'a>), FileProblem> {
    let image = binary.image()?;
    let elf = object::File::parse(&**image).map_err(|_| FileProblem::Damaged)?;
    let finder = DebugFileFinder {
        binary_path: &binary.path,
        image,
        user_folders: &paths.debug_folders,
    };
    Ok((elf, finder))
}

fn parse(bytes: Option<&Mmap>) -> Option<object::File<'_>> {
    object::File::parse(&**bytes?).ok()
}

/// Makes a function of each offset, since nothing tells which belong together.
fn without_file(offsets: &[u64], file_name: &str, problem: FileProblem) -> ModuleSymbols {
    let mut symbols = ModuleSymbols::default();
    symbols.problem = Some(problem);
    for &offset in offsets {
        symbols.push_unnamed(offset, offset..offset, file_name);
    }
    symbols
}
