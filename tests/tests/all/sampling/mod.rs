//! `tdsample`.

mod baseline;
mod branches;
mod callers;
mod faults;
mod foreign;
mod formats;
mod imports;
mod jit;
mod lines;
mod live;
mod names;
mod peers;
mod program;
pub mod recording;
mod runtimes;
mod silicon;
mod simulated;

use serde_json::Value;
use tests::{Output, Shell, Values};

const HOT: &str = include_str!("../../../fixtures/hot.c");

/// Adds `./hot`, with frame pointers.
fn with_hot(shell: Shell) -> Shell {
    shell.compile("hot", HOT, &["-fno-omit-frame-pointer", "-ldl"]);
    shell
}

#[track_caller]
fn hotspot(output: &Output, symbol: &str) -> Value {
    output.find("hotspot", &[("symbol", symbol)])
}

/// Asserts that both functions of `hot` are found, in their order. The host's interrupts and stolen
/// time shift their shares, so those are checked with page faults and on the simulated kernel.
#[track_caller]
fn assert_heavy_leads(output: &Output) {
    assert_eq!(output.first("hotspot").text("symbol"), "heavy", "{output}");
    assert_eq!(
        hotspot(output, "light")["module"],
        hotspot(output, "heavy")["module"]
    );
}
