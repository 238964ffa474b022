//! Parses perf's default format, in which a count is:
//!
//! ```text
//! [time] [scope [CPUs]] value [unit] event [cgroup] [# metric] [( +- spread )] [(coverage)]
//! ```

use super::{
    Line, Mark, Number, Reading, Value,
    number::{is_separator, ungrouped},
    percentages::HEADING,
    words::{is_aggregate, is_digits, is_event, is_scope, is_time, may_be_event},
};

const BLANKS: [char; 2] = [' ', '\t'];
/// A thread's name has at most 15 bytes, and its id follows.
const LONGEST_SCOPE: usize = 48;
/// perf leaves at least this many blanks between a count without a unit and its event.
const UNIT_COLUMN: usize = 4;
/// The width of perf's column of values.
const VALUE_COLUMN: usize = 18;

/// Reads one of the lines around the counts.
pub(super) fn header_or_footer(line: &str) -> Option<Line<'_>> {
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
        && version.starts_with(|c: char| c.is_ascii_digit())
    {
        return Some(Line::Cpu(cpu.rsplit_once('[')?.1.split_once(['/', ']'])?.0));
    }

    footer(line)
}

/// Reads a time after the counts: `1.002 +- 0.001 seconds time elapsed`, `0.5 seconds user`.
fn footer(line: &str) -> Option<Line<'_>> {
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
        kind if kind.starts_with("time elapsed") => {
            let error_by_spread = spread(kind).map(|(share, _)| seconds.value * share);
            let error = ungrouped(error.trim()).or(error_by_spread);
            Some(Line::Elapsed { seconds, error })
        }
        _ => None,
    }
}

/// Reads the end of a header, such as `'sleep 1' (5 runs):`.
fn header(text: &str) -> Line<'_> {
    let text = text.trim_end().trim_end_matches(':');

    if let Some(start) = text.strip_suffix(" runs)")
        && let Some((target, runs)) = start.rsplit_once(" (")
        && let Ok(runs) = runs.parse()
    {
        return Line::Header { target, runs };
    }
    Line::Header {
        target: text,
        runs: 1,
    }
}

/// Reads a line that has a count, or is a damaged one.
pub(super) fn count(line: &str) -> Option<Line<'_>> {
    let (first, after_first) = split_word(line);
    let time_s = if is_time(first) {
        ungrouped(first)
    } else {
        None
    };
    let line = if time_s.is_some() {
        after_first.trim_start_matches(BLANKS)
    } else {
        line
    };

    // A thread's name may hold blanks and digits, so each word is tried as the value.
    let mut damaged = None;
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
        rest = split_word(rest).1;
    }
    damaged
}

/// Reads a further metric: `[time] [scope [CPUs]] # metric [( +- spread )] [(coverage)]`
pub(super) fn continued(line: &str) -> Option<Line<'_>> {
    let (labels, _) = line.split_once("# ")?;
    let (first, after_first) = split_word(labels);
    let scope = if is_time(first) { after_first } else { labels }.trim_matches(BLANKS);
    let (label, cpus) = split_word(scope);
    if !(scope.is_empty() || is_scope(scope) || (is_aggregate(label) && is_digits(cpus.trim()))) {
        return None;
    }

    let mut reading = Reading::default();
    let (_, unreadable) = strip_remarks(&line[labels.len()..], &mut reading);
    Some(match unreadable {
        Some(part) => Line::Damaged {
            part,
            may_be_stray: !is_time(first),
        },
        None => Line::Continued {
            coverage: reading.coverage,
            spread: reading.spread,
        },
    })
}

/// Splits text into its first word, and all that follows it.
fn split_word(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(BLANKS);
    text.split_at(
        text.bytes()
            .position(|byte| matches!(byte, b' ' | b'\t'))
            .unwrap_or(text.len()),
    )
}

fn leading_blanks(text: &str) -> usize {
    text.len() - text.trim_start_matches(BLANKS).len()
}

/// Skips the number of CPUs that follows the label of a socket or core.
fn skip_cpus<'a>(scope: &str, text: &'a str) -> &'a str {
    let (cpus, rest) = split_word(text);
    let is_before_value = split_word(rest)
        .0
        .starts_with(|c: char| c.is_ascii_digit() || c == '<');
    if !(is_before_value && is_digits(cpus) && is_aggregate(scope)) {
        return text;
    }

    // A `percore` event has no number of CPUs, and blanks may group the digits of its value.
    let is_one_number = scope.contains("-C")
        && leading_blanks(text) > 1
        && leading_blanks(rest) == 1
        && split_value(text).is_some_and(|(value, _)| value.chars().count() <= VALUE_COLUMN);
    if is_one_number { text } else { rest }
}

/// Splits text into a value, with the blanks that group its digits, and all that follows it.
fn split_value(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start_matches(BLANKS);
    if text.starts_with('<') {
        return Some(text.split_at(text.find('>')? + 1));
    }
    if !text.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }

    let mut rest = split_word(text).1;
    while leading_blanks(rest) == 1 && is_digit_group(split_word(rest).0) {
        rest = split_word(rest).1;
    }
    Some(text.split_at(text.len() - rest.len()))
}

fn is_digit_group(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_digit() || is_separator(c))
}

/// Reads a count from its value on. `reading` has the time and the scope that came before.
fn from_value<'a>(mut reading: Reading<'a>, text: &'a str) -> Option<Line<'a>> {
    let (number, rest) = split_value(text)?;
    let (body, unreadable) = strip_remarks(rest, &mut reading);
    let is_laid_out = leading_blanks(body) >= UNIT_COLUMN || body.len() < rest.trim_end().len();

    let (first, after_first) = split_word(body);
    let has_unit =
        leading_blanks(body) == 1 && !is_event(first) && may_be_event(split_word(after_first).0);
    let named = if has_unit { after_first } else { body }.trim_start_matches(BLANKS);
    reading.unit = if has_unit { first } else { "" };

    let (event, mut rest) = split_word(named);
    let (pmu, after_pmu) = split_word(rest);
    if pmu.starts_with('[') && pmu.ends_with(']') {
        rest = after_pmu;
    }
    reading.event = named[..named.len() - rest.len()].into();
    if let ("(msec)", after) = split_word(rest) {
        reading.unit = "msec";
        rest = after;
    }

    let cgroup = rest.trim_matches(BLANKS);
    let has_perfs_labels =
        reading.time_s.is_some() || !reading.scope.is_empty() || reading.unit == "msec";
    let is_likely = is_event(event) || (has_perfs_labels && cgroup.is_empty());
    let is_plausible = is_laid_out || (is_likely && !cgroup.contains(BLANKS));
    // Before a heading, the number is that of a socket's or core's CPUs.
    if !(is_plausible && may_be_event(event)) || event.starts_with(HEADING) {
        return None;
    }
    reading.cgroup = cgroup.into();

    Some(match (Value::parse(number), unreadable) {
        (Some(value), None) => Line::Count(Reading { value, ..reading }),
        _ => Line::Damaged {
            part: unreadable.unwrap_or(number),
            may_be_stray: reading.time_s.is_none(),
        },
    })
}

/// Reads the coverage, the spread and the metric off the end of a line. Returns what is before
/// them, and any remark that is damaged.
pub(super) fn strip_remarks<'a>(
    text: &'a str,
    reading: &mut Reading,
) -> (&'a str, Option<&'a str>) {
    let mut text = text.trim_end();
    if let Some((before, percent)) = text
        .strip_suffix([')', ']'])
        .and_then(|text| text.rsplit_once(['(', '[']))
        && let Some(coverage) = percent
            .strip_suffix('%')
            .and_then(|percent| super::coverage(percent.trim()))
    {
        reading.coverage = Some(coverage);
        reading.decimal = Mark::within(percent);
        text = before.trim_end();
    }

    if let Some((spread, before)) = spread(text) {
        reading.spread = Some(spread);
        reading.decimal = Mark::within(&text[before.len()..]);
        text = before.trim_end();
    }

    let unreadable = damaged_remark(text);
    text = text[..text.len() - unreadable.map_or(0, str::len)].trim_end();

    let Some((before, metric)) = text.split_once(" #") else {
        return (text, unreadable);
    };
    let metric = split_word(metric).0.trim_end_matches('%');
    reading.decimal = reading
        .decimal
        .or(ungrouped(metric).and(Mark::within(metric)));
    (before.trim_end(), unreadable)
}

/// What is left of a `(50.00%)` at the end of a line. No metric or name has a number in brackets,
/// or a `%` before one.
fn damaged_remark(text: &str) -> Option<&str> {
    if let Some(opening) = text.rfind(['(', '[']) {
        let (before, remark) = text.split_at(opening);
        if before.ends_with(BLANKS) && !remark.contains('#') && is_numeric_remark(&remark[1..]) {
            return Some(remark);
        }
    }

    if text.ends_with("%)") {
        let last_word = text.rfind(BLANKS).map_or(0, |blank| blank + 1);
        return Some(&text[last_word..]);
    }
    None
}

fn is_numeric_remark(inside: &str) -> bool {
    inside.contains('%')
        || inside
            .trim_start()
            .starts_with(|c: char| c.is_ascii_digit() || c == '+')
}

/// The share in a closing `( +- 2.57% )`, and what is before it.
fn spread(text: &str) -> Option<(f64, &str)> {
    let (before, spread) = text.strip_suffix(')')?.rsplit_once('(')?;
    let percent = spread.trim().strip_prefix("+-")?.strip_suffix('%')?;
    Some((ungrouped(percent.trim())? / 100.0, before))
}
