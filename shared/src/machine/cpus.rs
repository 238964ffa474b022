//! The kernel's lists of numbers, such as `0-3,8`.

use crate::{Error, Result};
use std::fmt::Write;

/// Eight times the most that Linux can be built for.
const CPU_LIMIT: u32 = 65_536;

/// Reads a list such as `0-3,8` into its CPUs, sorted and each once.
pub fn parse_cpu_list(text: &str) -> Result<Vec<u32>> {
    let mut ranges = Vec::new();
    for part in text.split(',').map(str::trim) {
        if part.is_empty() {
            continue;
        }
        match parse_range(part) {
            Some((first, last)) if last < CPU_LIMIT => ranges.push((first, last)),
            _ => {
                let message = format!("`{part}` is not a CPU or a range such as 0-3");
                return Err(Error::usage(message));
            }
        }
    }
    ranges.sort_unstable();

    let mut cpus: Vec<u32> = Vec::new();
    for (first, last) in ranges {
        let first_unlisted = cpus.last().map_or(0, |cpu| cpu + 1);
        cpus.extend(first.max(first_unlisted)..=last);
    }
    Ok(cpus)
}

/// Reads `2-5` or `2` into the first and the last number.
pub(super) fn parse_range(text: &str) -> Option<(u32, u32)> {
    let (first, last) = text.split_once(['-']).unwrap_or((text, text));
    let first = first.trim().parse().ok()?;
    let last = last.trim().parse().ok()?;
    (first <= last).then_some((first, last))
}

/// Writes sorted CPUs as the kernel does: `0-3,8`.
pub fn format_cpu_list(cpus: &[u32]) -> String {
    let mut text = String::new();
    for run in cpus.chunk_by(|a, b| a.checked_add(1) == Some(*b)) {
        let _ = match run {
            [first, .., last] => write!(text, "{first}-{last},"),
            _ => write!(text, "{},", run[0]),
        };
    }
    text.pop();
    text
}
