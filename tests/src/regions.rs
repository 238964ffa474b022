//! Programs that mark regions.

use crate::{Shell, checkout};
use std::fs;

/// Puts the files of `examples/regions` into a shell's folder.
pub fn copy_region_snippets(shell: &Shell) {
    for entry in fs::read_dir(checkout().join("examples/regions")).unwrap() {
        let entry = entry.unwrap();
        if entry.path().is_file() {
            let content = fs::read(entry.path()).unwrap();
            shell.write(entry.file_name().to_str().unwrap(), content);
        }
    }
}

/// Makes `./two_regions`, whose functions lie where silicon has those of `mix` with their names.
pub fn compile_two_regions(shell: &Shell) {
    copy_region_snippets(shell);
    let flags = [
        "-fno-toplevel-reorder",
        "-fno-pie",
        "-no-pie",
        "-Wl,--section-start=.windows=0x51000000",
    ];
    let source = include_str!("../fixtures/two_regions.c");
    shell.compile("two_regions", source, &flags);
}
