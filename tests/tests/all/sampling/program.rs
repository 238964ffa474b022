//! Makes recordings of a compiled program without running it, so that every sample is known.

use super::recording::{Recording, Sample};
use tests::Shell;

pub const PID: u32 = 1;
/// The address at which the whole file is mapped.
const BASE: u64 = 0x40_0000;

/// The addresses of a function's instructions, as objdump lists them.
pub fn instructions(shell: &Shell, binary: &str, symbol: &str) -> Vec<u64> {
    let script = format!(
        r"objdump --no-show-raw-insn --disassemble={symbol} {binary} |
          sed -n 's/^ *\([0-9a-f]*\):.*/\1/p'"
    );
    let listing = shell.run(&script).ok().stdout;
    assert!(!listing.is_empty(), "{binary} has no {symbol}");

    let addresses = listing.lines().map(|it| u64::from_str_radix(it, 16));
    addresses.collect::<Result<_, _>>().unwrap()
}

/// The address in the recorded process. A program that is not relocatable is linked at `BASE`.
pub fn mapped(address: u64) -> u64 {
    BASE + address % BASE
}

/// A recording without samples of a process that maps the binary.
pub fn recording_of(shell: &Shell, binary: &str) -> Recording {
    let mut recording = Recording::of(&["cycles"]);
    recording.exec(PID).map(PID, BASE, BASE, shell.path(binary));
    recording
}

/// Writes `run.data`, with one sample and no callers for each of these addresses of the binary.
pub fn record(shell: &Shell, binary: &str, addresses: &[u64]) {
    let mut recording = recording_of(shell, binary);
    for &address in addresses {
        recording.sample(Sample::at(PID, mapped(address)));
    }
    shell.write("run.data", &recording.bytes);
}
