//! perf's `-j`: a flat object on each line.
//!
//! It is often not JSON, and so no job for serde: some releases end it with a comma, and some locales put one in numbers.

use super::{Format, Line, Number, Reading, Value, number::ungrouped};
use std::borrow::Cow;

pub(super) fn parse(line: &str) -> Line<'_> {
    let mut reading = Reading {
        format: Format::Json,
        ..Reading::default()
    };
    let (mut rest, mut spelling, mut unread) = (line, None, None);
    while let Some((key, value, after)) = member(rest) {
        let mut needed = |number: Option<f64>| {
            unread = unread.or(number.is_none().then_some(value));
            number
        };
        match key {
            "counter-value" => spelling = Some(value),
            "unit" => reading.unit = value,
            "event" => reading.event = unescape(value.trim()),
            "cgroup" => reading.cgroup = unescape(value),
            "interval" | "timestamp" => reading.time_s = needed(ungrouped(value)),
            "counters" | "aggregate-number" => reading.cpus = value.parse().ok(),
            "cpu" => reading.scope = format!("CPU{value}").into(),
            "core" | "cluster" | "cache" | "die" | "socket" | "node" | "thread" => {
                reading.scope = unescape(value)
            }
            "pcnt-running" => reading.coverage = needed(super::coverage(value)),
            "event-runtime" => reading.running_ns = ungrouped(value),
            "variance" => reading.spread = ungrouped(value).map(|percent| percent / 100.0),
            _ => {}
        }
        rest = after;
    }
    let spelling = match (spelling, &*reading.event) {
        _ if !rest.contains('}') => return Line::Other,
        (None | Some(""), "") => return Line::Other,
        // Without a coverage, it could as well be a program's own output.
        (None, _) | (_, "") => {
            return reading
                .coverage
                .map_or(Line::Other, |_| Line::damaged(line));
        }
        (Some(spelling), _) => spelling,
    };
    if let Some(part) = unread {
        return Line::damaged(part);
    }
    let plain = ungrouped(spelling).map(|value| {
        Value::Counted(
            Number {
                value,
                ..Number::default()
            },
            spelling,
        )
    });
    plain
        .or_else(|| Value::parse(spelling))
        .map_or(Line::damaged(spelling), |value| {
            Line::Count(Reading { value, ..reading })
        })
}

/// The next key, its value, and the rest.
fn member(text: &str) -> Option<(&str, &str, &str)> {
    let (key, rest) = string(text.trim_start_matches(['[', '{', ',', ' ', '\t']))?;
    let rest = rest.trim_start().strip_prefix(':')?.trim_start();
    let bare = || {
        rest.find(['"', '}'])
            .map(|end| (rest[..end].trim_end_matches([',', ' ', '\t']), &rest[end..]))
    };
    let (value, rest) = if rest.starts_with('"') {
        string(rest)
    } else {
        bare()
    }?;
    Some((key, value, rest))
}

/// What is within the quotes that open the text, and the rest.
fn string(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('"')?;
    // perf escapes no quote in a thread's name, so the closing one is told by what follows it.
    let is_closing = |&at: &usize| text[at + 1..].trim_start().starts_with([':', ',', '}']);
    let end = memchr::memchr_iter(b'"', text.as_bytes()).find(is_closing)?;
    Some((&text[..end], &text[end + 1..]))
}

/// perf leaves a backslash as it is; jq and the like escape it.
fn unescape(text: &str) -> Cow<'_, str> {
    let unescaped = text
        .contains('\\')
        .then(|| serde_json::from_str::<String>(&format!("\"{text}\"")).ok());
    unescaped.flatten().map_or(text.into(), Cow::Owned)
}
