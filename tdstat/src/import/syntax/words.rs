//! What perf's labels and names look like, which tells its lines from a program's own output.

use shared::record::ScopeKind;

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

/// Whether a word is the end of an interval, which perf gives to the nanosecond.
pub(super) fn is_time(word: &str) -> bool {
    word.split_once(['.', ','])
        .is_some_and(|(_, nanoseconds)| nanoseconds.len() == 9 && is_digits(nanoseconds))
}

/// Whether a word is unlike prose and like an event: `cycles`, `r3c`, `A.B`, `cs:u`, `msr/tsc/`.
pub fn is_event(word: &str) -> bool {
    may_be_event(word)
        && (has_joined_words(word)
            || word.matches('/').count() == 2
            || PLAIN_EVENTS
                .iter()
                .any(|plain| plain.eq_ignore_ascii_case(word))
            || is_raw_code(word))
}

fn has_joined_words(word: &str) -> bool {
    word.as_bytes().windows(3).any(|three| {
        b"._-:".contains(&three[1])
            && three[0].is_ascii_alphanumeric()
            && three[2].is_ascii_alphanumeric()
    })
}

fn is_raw_code(word: &str) -> bool {
    word.strip_prefix('r')
        .is_some_and(|code| u64::from_str_radix(code, 16).is_ok())
}

/// Whether an event is perf's own clock, `duration_time`.
pub fn is_duration(event: &str) -> bool {
    event
        .strip_prefix("tool/")
        .unwrap_or(event)
        .starts_with("duration_time")
}

/// Whether a word is no number, and so could be an event, to which `name=` can give any name.
pub(super) fn may_be_event(word: &str) -> bool {
    word.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && word.contains(|c: char| c.is_alphabetic() && !matches!(c, 'e' | 'E'))
}

/// Whether a scope is a sum over CPUs, so that their number follows its label.
pub(super) fn is_aggregate(label: &str) -> bool {
    ScopeKind::of(label).is_aggregate()
}

pub(super) fn is_scope(label: &str) -> bool {
    ScopeKind::of(label) != ScopeKind::Other
}
