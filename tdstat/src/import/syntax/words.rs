//! What perf's labels and names look like, which tells its lines from a program's own output.

use shared::record::Span;

/// The kernel's and perf's events whose names are plain words.
const PLAIN_EVENTS: [&str; 10] = [
    "cycles",
    "instructions",
    "branches",
    "slots",
    "cs",
    "faults",
    "migrations",
    "dummy",
    "tsc",
    "smi",
];

pub(super) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The end of an interval, which perf gives to the nanosecond.
pub(super) fn is_time(word: &str) -> bool {
    word.split_once(['.', ','])
        .is_some_and(|(_, nanoseconds)| nanoseconds.len() == 9 && is_digits(nanoseconds))
}

/// Whether a word is unlike prose and like an event: `cycles`, `r3c`, `A.B`, `a_b`, `cs:u`, `msr/tsc/`.
pub fn is_event(word: &str) -> bool {
    let is_raw = || {
        word.strip_prefix('r')
            .is_some_and(|code| u64::from_str_radix(code, 16).is_ok())
    };
    let is_joint = |three: &[u8]| {
        b"._-:".contains(&three[1])
            && three[0].is_ascii_alphanumeric()
            && three[2].is_ascii_alphanumeric()
    };
    may_be_event(word)
        && (word.as_bytes().windows(3).any(is_joint)
            || word.matches('/').count() == 2
            || PLAIN_EVENTS
                .iter()
                .any(|plain| plain.eq_ignore_ascii_case(word))
            || is_raw())
}

pub fn is_duration(event: &str) -> bool {
    event
        .strip_prefix("tool/")
        .unwrap_or(event)
        .starts_with("duration_time")
}

/// `name=` can give an event almost any name.
pub(super) fn may_be_event(word: &str) -> bool {
    word.starts_with(|sign: char| sign.is_alphanumeric() || sign == '_')
        && word.contains(|sign: char| sign.is_alphabetic() && !matches!(sign, 'e' | 'E'))
}

/// The number of its CPUs follows it.
pub(super) fn is_aggregate(label: &str) -> bool {
    Span::of(label).is_aggregate()
}

pub(super) fn is_scope(label: &str) -> bool {
    Span::of(label) != Span::Other
}
