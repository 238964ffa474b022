//! perf's `-j`: a flat object on each line.
//!
//! It is often not JSON, and so no job for serde: some releases end it with a comma, and some
//! locales put one in numbers.

use super::{Format, Line, Number, Reading, Value, number::ungrouped};
use std::borrow::Cow;

pub(super) fn parse(line: &str) -> Line<'_> {
    let mut reading = Reading {
        format: Format::Json,
        ..Reading::default()
    };
    let mut rest = line;
    let mut spelling = None;
    let mut unreadable = None;

    while let Some((key, value, after)) = member(rest) {
        match key {
            "counter-value" => spelling = Some(value),
            "unit" => reading.unit = value,
            "event" => reading.event = unescape(value.trim()),
            _ if read_label(key, value, &mut reading).is_none() => {
                unreadable.get_or_insert(value);
            }
            _ => {}
        }
        rest = after;
    }

    if !rest.contains('}') {
        return Line::Other;
    }
    let spelling = match (spelling, &*reading.event) {
        (None | Some(""), "") => return Line::Other,
        // Without a coverage, it could as well be a program's own output.
        (None, _) | (_, "") if reading.coverage.is_none() => return Line::Other,
        (None, _) | (_, "") => return Line::damaged(line),
        (Some(spelling), _) => spelling,
    };
    if let Some(part) = unreadable {
        return Line::damaged(part);
    }

    match counter_value(spelling) {
        Some(value) => Line::Count(Reading { value, ..reading }),
        None => Line::damaged(spelling),
    }
}

/// Reads a member that tells where, when or how well something was counted. Gives `None` if its
/// value cannot be read.
pub(super) fn read_label<'a>(key: &str, value: &'a str, reading: &mut Reading<'a>) -> Option<()> {
    match key {
        "cgroup" => reading.cgroup = unescape(value),
        "interval" | "timestamp" => reading.time_s = Some(ungrouped(value)?),
        "counters" | "aggregate-number" => reading.cpus = value.parse().ok(),
        "cpu" => reading.scope = format!("CPU{value}").into(),
        "core" | "cluster" | "cache" | "die" | "socket" | "node" | "thread" => {
            reading.scope = unescape(value)
        }
        "pcnt-running" => reading.coverage = Some(super::coverage(value)?),
        "event-runtime" => reading.running_ns = ungrouped(value),
        "variance" => reading.spread = ungrouped(value).map(|percent| percent / 100.0),
        _ => {}
    }
    Some(())
}

/// Reads a `counter-value`, in which a single mark is always the decimal mark.
fn counter_value(spelling: &str) -> Option<Value<'_>> {
    let Some(value) = ungrouped(spelling) else {
        return Value::parse(spelling);
    };
    let number = Number {
        value,
        ..Number::default()
    };
    Some(Value::Counted(number, spelling))
}

/// The next key, its value, and the rest.
pub(super) fn member(text: &str) -> Option<(&str, &str, &str)> {
    let (key, rest) = string(text.trim_start_matches(['[', '{', ',', ' ', '\t']))?;
    let rest = rest.trim_start().strip_prefix(':')?.trim_start();

    if rest.starts_with('"') {
        let (value, rest) = string(rest)?;
        Some((key, value, rest))
    } else {
        let (value, rest) = rest.split_at(rest.find(['"', '}'])?);
        Some((key, value.trim_end_matches([',', ' ', '\t']), rest))
    }
}

/// What is within the quotes that open the text, and the rest.
fn string(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('"')?;
    // perf escapes no quote in a thread's name, so the closing one is told by what follows it.
    let end = memchr::memchr_iter(b'"', text.as_bytes())
        .find(|&quote| text[quote + 1..].trim_start().starts_with([':', ',', '}']))?;
    Some((&text[..end], &text[end + 1..]))
}

/// Undoes the escapes of jq and the like, if they are valid. perf leaves a backslash as it is.
fn unescape(text: &str) -> Cow<'_, str> {
    if text.contains('\\')
        && let Ok(unescaped) = serde_json::from_str(&format!("\"{text}\""))
    {
        return Cow::Owned(unescaped);
    }
    Cow::Borrowed(text)
}
