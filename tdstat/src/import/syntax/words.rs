//! What perf's labels and names look like, which tells its lines from a program's own output.

use shared::measure::Breakdown;

/// The kernel's and perf's events whose names are plain words.
const PLAIN_EVENTS: [&str; 10] =
    ["cycles", "instructions", "branches", "slots", "cs", "faults", "migrations", "dummy", "tsc", "smi"];

pub(super) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The end of an interval, which perf gives to the nanosecond.
pub(super) fn is_time(word: &str) -> bool {
    word.split_once(['.', ',']).is_some_and(|(_, nanoseconds)| nanoseconds.len() == 9 && is_digits(nanoseconds))
}

/// Whether a word is unlike prose and like an event: `cycles`, `r3c`, `A.B`, `a_b`, `cs:u`, `msr/tsc/`.
pub fn is_event(word: &str) -> bool {
    let is_raw = || word.strip_prefix('r').is_some_and(|code| u64::from_str_radix(code, 16).is_ok());
    let is_joint = |three: &[u8]| {
        b"._-:".contains(&three[1]) && three[0].is_ascii_alphanumeric() && three[2].is_ascii_alphanumeric()
    };
    may_be_event(word)
        && (word.as_bytes().windows(3).any(is_joint)
            || word.matches('/').count() == 2
            || PLAIN_EVENTS.iter().any(|plain| plain.eq_ignore_ascii_case(word))
            || is_raw())
}

pub fn is_duration(event: &str) -> bool {
    event.trim_start_matches("tool/").starts_with("duration_time")
}

/// `name=` can give an event almost any name.
pub(super) fn may_be_event(word: &str) -> bool {
    word.starts_with(|sign: char| sign.is_alphanumeric() || sign == '_')
        && word.contains(|sign: char| sign.is_alphabetic() && !matches!(sign, 'e' | 'E'))
}

/// A socket, die, cluster, cache, core or node: `S0`, `S0-D0-C1`, `N1`. The number of its CPUs follows it.
pub(super) fn is_aggregate(label: &str) -> bool {
    let (first, rest) = label.split_once('-').unwrap_or((label, "C"));
    let is_part = |sign: u8| sign.is_ascii_alphanumeric() || sign == b'-';
    first.strip_prefix(['S', 'N']).is_some_and(is_digits)
        && rest.starts_with(['C', 'D', 'L'])
        && rest.bytes().all(is_part)
}

/// A CPU or a set of CPUs, and not a task.
pub fn is_hardware_scope(label: &str) -> bool {
    label.strip_prefix("CPU").is_some_and(is_digits) || is_aggregate(label)
}

pub(super) fn is_scope(label: &str) -> bool {
    is_hardware_scope(label) || label.rsplit_once('-').is_some_and(|(_, tid)| is_digits(tid))
}

/// The breakdown that has such scopes, also within a cgroup.
pub fn breakdown_of(label: &str) -> Breakdown {
    let place = label.rsplit([' ', ':']).next().unwrap_or(label);
    let is_numbered = |part: &str, kind| part.strip_prefix(kind).is_some_and(is_digits);
    match place.rsplit_once('-') {
        None if is_numbered(place, "CPU") => Breakdown::Cpu,
        None if is_numbered(place, "S") => Breakdown::Socket,
        Some((_, last)) if is_numbered(last, "C") && is_aggregate(place) => Breakdown::Core,
        Some((_, last)) if is_digits(last) => Breakdown::Thread,
        _ => Breakdown::None,
    }
}
