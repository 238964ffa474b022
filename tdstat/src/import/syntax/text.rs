//! perf's text: `[time] [scope [CPUs]] value [unit] event [cgroup] [# metric] [( +- spread )] [(coverage)]`.

use super::{
    Line, Mark, Number, Reading, Value,
    number::{is_separator, ungrouped},
    words::{is_aggregate, is_digits, is_event, is_scope, is_time, may_be_event},
};

const BLANKS: [char; 2] = [' ', '\t'];
/// A thread's name has at most 15 bytes, and its id follows.
const LONGEST_SCOPE: usize = 48;
/// perf leaves at least this many blanks between a count without a unit and its event.
const UNIT_COLUMN: usize = 4;
const VALUE_COLUMN: usize = 18;

/// The lines around the counts.
pub(super) fn frame(line: &str) -> Option<Line<'_>> {
    let line = line.trim_start_matches('"');
    if line.starts_with("# started on") || (line.contains("Run-Time") && line.contains("Enabled")) {
        return Some(Line::Start);
    }
    if let Some((_, rest)) = line.split_once("Performance counter stats for ") {
        return Some(header(rest));
    }
    if let Some(cpuid) = line.strip_prefix("Using CPUID ") {
        return Some(Line::Cpu(cpuid.trim()));
    }
    // toplev: `# 5.1-full on Intel(R) Xeon(R) Gold 5415+ [spr/sapphire_rapids]`.
    if let Some((version, cpu)) = line
        .strip_prefix("# ")
        .and_then(|rest| rest.split_once(" on "))
        && version.starts_with(|sign: char| sign.is_ascii_digit())
    {
        return Some(Line::Cpu(cpu.rsplit_once('[')?.1.split_once(['/', ']'])?.0));
    }
    let (seconds, kind) = line.split_once(" seconds ")?;
    let (seconds, error) = seconds.split_once("+-").unwrap_or((seconds, ""));
    let seconds = Number {
        value: ungrouped(seconds.trim())?,
        decimal: Mark::within(seconds),
        ..Number::default()
    };
    match kind.trim() {
        "user" => Some(Line::User(seconds.value)),
        "sys" => Some(Line::System(seconds.value)),
        kind => {
            let spread = || Some(seconds.value * spread(kind)?.0);
            kind.starts_with("time elapsed").then(|| Line::Elapsed {
                seconds,
                error: ungrouped(error.trim()).or_else(spread),
            })
        }
    }
}

/// `'sleep 1' (5 runs):`
fn header(text: &str) -> Line<'_> {
    let text = text.trim_end().trim_end_matches(':');
    let repeated = text
        .strip_suffix(" runs)")
        .and_then(|text| text.rsplit_once(" ("));
    let (target, runs) = repeated
        .and_then(|(target, runs)| Some((target, runs.parse().ok()?)))
        .unwrap_or((text, 1));
    Line::Header { target, runs }
}

pub(super) fn count(line: &str) -> Option<Line<'_>> {
    let (first, after_first) = word(line);
    let time_s = is_time(first).then(|| ungrouped(first)).flatten();
    let line = if time_s.is_some() {
        after_first.trim_start_matches(BLANKS)
    } else {
        line
    };
    let mut damaged = None;
    // A thread's name may hold blanks and digits, so each place where the value could start is tried.
    let mut rest = line;
    while !rest.is_empty() && line.len() - rest.len() <= LONGEST_SCOPE {
        let scope = &line[..line.len() - rest.len()];
        if scope.is_empty() || is_scope(scope) {
            let start = Reading {
                time_s,
                scope: scope.into(),
                ..Reading::default()
            };
            match from_value(start, skip_cpus(scope, rest)) {
                Some(Line::Count(reading)) => return Some(Line::Count(reading)),
                other => damaged = other.or(damaged),
            }
        }
        rest = word(rest).1;
    }
    damaged
}

/// `[time] [scope [CPUs]] # metric [( +- spread )] [(coverage)]`
pub(super) fn continued(line: &str) -> Option<Line<'_>> {
    let (labels, _) = line.split_once("# ")?;
    let (first, after_first) = word(labels);
    let scope = if is_time(first) { after_first } else { labels }.trim_matches(BLANKS);
    (scope.is_empty()
        || is_scope(scope)
        || is_aggregate(word(scope).0) && is_digits(word(scope).1.trim()))
    .then_some(())?;
    let mut reading = Reading::default();
    Some(match strip_remarks(&line[labels.len()..], &mut reading) {
        (_, Some(part)) => Line::Damaged {
            part,
            is_loose: !is_time(first),
        },
        (_, None) => Line::Continued {
            coverage: reading.coverage,
            spread: reading.spread,
        },
    })
}

/// The next word, and all that follows it.
fn word(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(BLANKS);
    text.split_at(
        text.bytes()
            .position(|byte| matches!(byte, b' ' | b'\t'))
            .unwrap_or(text.len()),
    )
}

fn gap(text: &str) -> usize {
    text.len() - text.trim_start_matches(BLANKS).len()
}

/// Skips the number of CPUs after a socket or core. A `percore` event has none, and its digits may be in groups.
fn skip_cpus<'a>(scope: &str, text: &'a str) -> &'a str {
    let (cpus, rest) = word(text);
    let is_value = |text: &str| text.starts_with(|sign: char| sign.is_ascii_digit() || sign == '<');
    let fits_column =
        || value(text).is_some_and(|(value, _)| value.chars().count() <= VALUE_COLUMN);
    let is_one_number = scope.contains("-C") && gap(text) > 1 && gap(rest) == 1 && fits_column();
    if is_aggregate(scope) && is_digits(cpus) && is_value(word(rest).0) && !is_one_number {
        rest
    } else {
        text
    }
}

/// The value, with the blanks that group its digits, and all that follows it.
fn value(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start_matches(BLANKS);
    if text.starts_with('<') {
        return Some(text.split_at(text.find('>')? + 1));
    }
    text.starts_with(|sign: char| sign.is_ascii_digit())
        .then_some(())?;
    let is_group = |word: &str| {
        !word.is_empty()
            && word
                .chars()
                .all(|sign| sign.is_ascii_digit() || is_separator(sign))
    };
    let mut rest = word(text).1;
    while gap(rest) == 1 && is_group(word(rest).0) {
        rest = word(rest).1;
    }
    Some(text.split_at(text.len() - rest.len()))
}

fn from_value<'a>(mut reading: Reading<'a>, text: &'a str) -> Option<Line<'a>> {
    let (number, rest) = value(text)?;
    let (body, unread) = strip_remarks(rest, &mut reading);
    let is_laid_out = gap(body) >= UNIT_COLUMN || body.len() < rest.trim_end().len();
    let (first, after_first) = word(body);
    let has_unit = gap(body) == 1 && !is_event(first) && may_be_event(word(after_first).0);
    let named = if has_unit { after_first } else { body }.trim_start_matches(BLANKS);
    reading.unit = if has_unit { first } else { "" };

    let (event, mut rest) = word(named);
    match word(rest) {
        (pmu, after) if pmu.starts_with('[') && pmu.ends_with(']') => rest = after,
        _ => {}
    }
    reading.event = named[..named.len() - rest.len()].into();
    if let ("(msec)", after) = word(rest) {
        (reading.unit, rest) = ("msec", after);
    }
    let cgroup = rest.trim_matches(BLANKS);
    let is_framed = reading.time_s.is_some() || !reading.scope.is_empty() || reading.unit == "msec";
    let is_likely = is_event(event) || (is_framed && cgroup.is_empty());
    (may_be_event(event) && (is_laid_out || (is_likely && !cgroup.contains(BLANKS))))
        .then_some(())?;
    reading.cgroup = cgroup.into();
    let damaged = Line::Damaged {
        part: unread.unwrap_or(number),
        is_loose: reading.time_s.is_none(),
    };
    Some(
        Value::parse(number)
            .filter(|_| unread.is_none())
            .map_or(damaged, |value| Line::Count(Reading { value, ..reading })),
    )
}

/// Reads the coverage, the spread and the metric off the end, and gives what is before them, and any remark that is damaged.
fn strip_remarks<'a>(text: &'a str, reading: &mut Reading) -> (&'a str, Option<&'a str>) {
    let mut text = text.trim_end();
    if let Some((before, percent)) = text
        .strip_suffix([')', ']'])
        .and_then(|text| text.rsplit_once(['(', '[']))
        && let Some(coverage) = percent
            .strip_suffix('%')
            .and_then(|percent| super::coverage(percent.trim()))
    {
        (reading.coverage, reading.decimal) = (Some(coverage), Mark::within(percent));
        text = before.trim_end();
    }
    if let Some((spread, before)) = spread(text) {
        (reading.spread, reading.decimal) = (Some(spread), Mark::within(&text[before.len()..]));
        text = before.trim_end();
    }
    let unread = damaged_remark(text);
    text = text[..text.len() - unread.map_or(0, str::len)].trim_end();
    let Some((before, metric)) = text.split_once(" #") else {
        return (text, unread);
    };
    let metric = word(metric).0.trim_end_matches('%');
    reading.decimal = reading
        .decimal
        .or(ungrouped(metric).and(Mark::within(metric)));
    (before.trim_end(), unread)
}

/// What is left of a `(50.00%)` at the end. No metric or name has a number in brackets, or a `%` before one.
fn damaged_remark(text: &str) -> Option<&str> {
    let opening = text
        .rfind(['(', '['])
        .filter(|&at| text[..at].ends_with(BLANKS) && !text[at..].contains('#'));
    let is_number = |&at: &usize| {
        let inside = &text[at + 1..];
        inside.contains('%')
            || inside
                .trim_start()
                .starts_with(|sign: char| sign.is_ascii_digit() || sign == '+')
    };
    let unopened = || {
        text.ends_with("%)")
            .then(|| text.rfind(BLANKS).map_or(0, |at| at + 1))
    };
    opening
        .filter(is_number)
        .or_else(unopened)
        .map(|at| &text[at..])
}

/// The share in a closing `( +- 2.57% )`, and what is before it.
fn spread(text: &str) -> Option<(f64, &str)> {
    let (before, spread) = text.strip_suffix(')')?.rsplit_once('(')?;
    let percent = spread.trim().strip_prefix("+-")?.strip_suffix('%')?;
    Some((ungrouped(percent.trim())? / 100.0, before))
}
