//! Files that gzip, zstd, xz or bzip2 has compressed.

use super::{TOPDOWN, csv, import};
use std::fs;
use tests::{Shell, Values, checkout};

/// Each is two streams, one after the other: 3000 cycles, and then 4500 instructions.
fn fixtures() -> [Vec<u8>; 4] {
    ["gz", "zst", "xz", "bz2"].map(|ending| {
        let path = format!("tests/fixtures/compressed/counts.csv.{ending}");
        fs::read(checkout().join(path)).unwrap()
    })
}

#[test]
fn each_format_is_told_by_its_content_and_read_to_its_end() {
    for file in fixtures() {
        let output = import("", file).ok();
        assert_eq!(output.count("cycles").number("value"), 3000.0);
        assert_eq!(output.count("instructions").number("value"), 4500.0);
    }
}

#[test]
fn a_file_that_is_cut_off_is_bad_input() {
    for file in fixtures() {
        import("", &file[..file.len() - 12])
            .exits(2)
            .says("its compressed data is damaged or cut off");
    }
}

#[test]
fn a_saved_run_may_be_compressed_on_stdin_and_as_a_baseline() {
    let shell = Shell::new();
    shell.write("file", csv("", &TOPDOWN));
    shell
        .run("tdstat --import file --model spr | gzip > run.jsonl.gz")
        .ok();

    let output = shell
        .run("tdstat --import - --baseline run.jsonl.gz < run.jsonl.gz")
        .ok();

    assert_eq!(output.node("Backend_Bound").number("value"), 70.0);
    output.find("change", &[("name", "Backend_Bound")]);
}
