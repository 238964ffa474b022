//! `tdsample`.

mod faults;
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

/// The bounds leave room for a loaded machine, whose interrupts and switches get samples too.
#[track_caller]
fn assert_three_to_one(output: &Output) {
    assert_eq!(output.first("hotspot").text("symbol"), "heavy", "{output}");
    let ratio = hotspot(output, "heavy").number("share") / hotspot(output, "light").number("share");
    assert!((1.5..6.0).contains(&ratio), "{ratio}{output}");
}
