//! The kernel's lists of numbers, such as `0-3,8`.

use crate::{Error, Result};
use std::fmt::Write;

/// Eight times the most that Linux can be built for.
const CPU_LIMIT: u32 = 65_536;

/// Sorted, and each CPU once.
pub fn parse_cpu_list(text: &str) -> Result<Vec<u32>> {
    let mut ranges = Vec::new();
    for part in text
        .split(',')
        .map(str::trim)
        .filter(|part| !part.is_empty())
    {
        let range = parse_range(part).filter(|&(_, last)| last < CPU_LIMIT);
        ranges.push(range.ok_or_else(|| {
            Error::usage(format!("`{part}` is not a CPU or a range such as 0-3"))
        })?);
    }
    ranges.sort_unstable();
    let mut cpus: Vec<u32> = Vec::new();
    for (first, last) in ranges {
        cpus.extend(first.max(cpus.last().map_or(0, |cpu| cpu + 1))..=last);
    }
    Ok(cpus)
}

pub(super) fn parse_range(text: &str) -> Option<(u32, u32)> {
    let (first, last) = text.split_once(['-']).unwrap_or((text, text));
    Some((first.trim().parse().ok()?, last.trim().parse().ok()?))
        .filter(|(first, last)| first <= last)
}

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
