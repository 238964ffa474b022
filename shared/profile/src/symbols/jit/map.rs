//! Reads a `perf-PID.map`, which has a line `START SIZE NAME` for each function.

use super::CodeLoad;
use std::{
    io::{BufRead, Read},
    iter,
    sync::Arc,
};

/// A longer line is cut here.
const MAX_LINE_BYTES: u64 = 64 << 10;

/// The functions of a map, in the order of its lines. A line of another form is skipped.
pub fn entries(mut map: impl BufRead) -> impl Iterator<Item = CodeLoad> {
    let mut line = Vec::new();
    iter::from_fn(move || {
        loop {
            line.clear();
            let mut limited = map.by_ref().take(MAX_LINE_BYTES);
            if limited.read_until(b'\n', &mut line).ok()? == 0 {
                return None;
            }
            if !line.ends_with(b"\n") {
                map.skip_until(b'\n').ok()?;
            }

            if let Some(load) = parse_line(&String::from_utf8_lossy(&line)) {
                return Some(load);
            }
        }
    })
}

fn parse_line(line: &str) -> Option<CodeLoad> {
    let line = line.trim_start_matches('\u{feff}').trim();
    let (start, rest) = line.split_once([' ', '\t'])?;
    let (size, name) = rest.trim_start().split_once([' ', '\t'])?;

    let start = parse_hex(start)?;
    Some(CodeLoad {
        range: start..start.checked_add(parse_hex(size)?)?,
        time: 0,
        name: name.trim_start().into(),
        lines: Arc::default(),
    })
}

fn parse_hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}
