//! `tdstat --import`.

mod compressed;
mod faults;
mod formats;
mod merging;
mod partial;
mod percentages;
mod properties;
mod real;
mod regrouping;
mod selecting;
mod units;

use tests::{Output, Shell};

/// A second on a Sapphire Rapids: 70% Backend_Bound, most of it Memory_Bound.
const TOPDOWN: [(&str, u64); 9] = [
    ("slots", 10_000_000_000),
    ("topdown-retiring", 1_500_000_000),
    ("topdown-bad-spec", 500_000_000),
    ("topdown-fe-bound", 1_000_000_000),
    ("topdown-be-bound", 7_000_000_000),
    ("topdown-heavy-ops", 100_000_000),
    ("topdown-br-mispredict", 400_000_000),
    ("topdown-fetch-lat", 600_000_000),
    ("topdown-mem-bound", 6_000_000_000),
];

fn csv(prefix: &str, counts: &[(&str, u64)]) -> String {
    counts
        .iter()
        .map(|(event, value)| format!("{prefix}{value},,{event},1000000000,100.00,,\n"))
        .collect()
}

fn listing(lines: &str) -> String {
    format!(
        "\n Performance counter stats for './app':\n\n{lines}\n       1.000000000 seconds time elapsed\n\n"
    )
}

fn import(options: &str, file: impl AsRef<[u8]>) -> Output {
    let shell = Shell::new();
    shell.write("file", file);
    shell.run(&format!("tdstat --import file {options}"))
}

/// As from a Sapphire Rapids, whatever this machine is.
fn import_spr(file: impl AsRef<[u8]>) -> Output {
    import("--model spr", file)
}
