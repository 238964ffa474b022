//! The values of `-c` and `-F`.

use crate::machine::max_sample_rate;
use std::path::Path;

const SUFFIXES: [([char; 2], u64); 3] = [
    (['k', 'K'], 1_000),
    (['m', 'M'], 1_000_000),
    (['g', 'G'], 1_000_000_000),
];

/// Parses a number of events, such as `100003` or `100k`.
pub fn parse_period(text: &str) -> Result<u64, &'static str> {
    let (digits, factor) = SUFFIXES
        .iter()
        .find_map(|&(suffix, factor)| Some((text.strip_suffix(suffix)?, factor)))
        .unwrap_or((text, 1));

    // The kernel refuses a period that has the top bit.
    let number = digits.parse::<u64>().ok();
    number
        .and_then(|number| number.checked_mul(factor))
        .filter(|number| (1..1 << 63).contains(number))
        .ok_or("expected a whole number from 1, such as 100003 or 100k")
}

/// Parses a number of samples a second, or `max` for the most that this kernel allows.
pub fn parse_frequency(text: &str) -> Result<u64, &'static str> {
    if text.eq_ignore_ascii_case("max") {
        return max_sample_rate(Path::new("/")).ok_or("this kernel states no highest rate");
    }
    parse_period(text).map_err(|_| "expected a whole number from 1, such as 999 or 10k, or max")
}
