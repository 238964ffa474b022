//! perf's `-x`: `[time] [scope [CPUs]] value unit event [cgroup] [spread] run-time coverage [metric unit]`.
//!
//! perf quotes nothing, so the separator also turns up within events, names and numbers. The fields are therefore
//! told by what they hold and not by their position.

use super::{
    Format, Line, Mark, Reading, Value,
    number::ungrouped,
    words::{is_aggregate, is_digits, is_event, is_scope, is_time, may_be_event},
};
use std::{borrow::Cow, ops::Range};

const MOST_FIELDS: usize = 64;
/// The most separators that are tried on one line.
const MOST_GUESSES: usize = 12;
/// The event comes no later than this, even with the separator in a thread's name and in numbers.
const LAST_EVENT_FIELD: usize = 10;
/// The run time, the coverage, and a metric with its unit.
const TAIL_FIELDS: usize = 4;
/// A damaged line with another unit could as well be a program's own output.
const USUAL_UNITS: [&str; 5] = ["", "msec", "ns", "Joules", "MiB"];

#[derive(Default)]
pub(super) struct Parser {
    separator: String,
    fields: Vec<Range<usize>>,
}

impl Parser {
    /// With the separator of the last count.
    pub fn count<'a>(&mut self, line: &'a str) -> Option<Line<'a>> {
        (!self.separator.is_empty()).then_some(())?;
        let row = Row::split(line, &self.separator, &mut self.fields);
        row.read(true)
            .or_else(|| row.broken_tail())
            .or_else(|| row.broken_head())
    }

    /// The run time and the coverage are neighbours, so the separator is among the signs between two digits.
    pub fn detect<'a>(&mut self, line: &'a str) -> Option<Line<'a>> {
        let between = line
            .split(|sign: char| sign.is_ascii_digit())
            .map(|signs| signs.trim_matches('"'));
        let mut guesses: Vec<&str> = Vec::new();
        let is_in_names = |sign: char| sign.is_alphabetic() || "./-_".contains(sign);
        for guess in between.filter(|signs| !signs.is_empty() && !signs.contains(is_in_names)) {
            let guess = Some(guess.trim_matches(' '))
                .filter(|guess| !guess.is_empty())
                .unwrap_or(" ");
            let is_text = guess == " " && line.contains("    ");
            if !is_text && !guesses.contains(&guess) && guesses.len() < MOST_GUESSES {
                guesses.push(guess);
            }
        }
        let mut damaged = None;
        for guess in guesses {
            match Row::split(line, guess, &mut self.fields).read(false) {
                Some(Line::Count(reading)) => {
                    self.separator = guess.into();
                    return Some(Line::Count(reading));
                }
                other => damaged = damaged.or(other.filter(|_| guess != " ")),
            }
        }
        damaged
    }
}

/// What follows the event.
struct Tail<'a> {
    reading: Reading<'a>,
    /// Decimal commas split the numbers in two.
    is_split: bool,
    /// The run time is whole and the coverage has perf's two decimals, which a spreadsheet may drop.
    is_exact: bool,
}

struct Row<'a, 'p> {
    line: &'a str,
    separator: &'p str,
    fields: &'p [Range<usize>],
}

impl<'a, 'p> Row<'a, 'p> {
    /// A spreadsheet may have put quotes around fields.
    fn split(line: &'a str, separator: &'p str, fields: &'p mut Vec<Range<usize>>) -> Self {
        let (bytes, mut start) = (line.as_bytes(), 0);
        let find = |from: usize| match separator.as_bytes() {
            [sign] => bytes[from..].iter().position(|byte| byte == sign),
            _ => line[from..].find(separator),
        };
        fields.clear();
        while start <= line.len() && fields.len() < MOST_FIELDS {
            let closer = match bytes.get(start) {
                Some(b'"') => line[start + 1..].find('"').map(|length| length + 2),
                Some(b'<') => line[start..].find('>'),
                _ => None,
            };
            let from = start + closer.unwrap_or(0);
            let end = find(from).map_or(line.len(), |length| from + length);
            let is_padding = |byte: &&u8| matches!(byte, b' ' | b'"' | b'\t');
            let first = start + bytes[start..end].iter().take_while(is_padding).count();
            fields.push(
                first
                    ..end
                        - bytes[first..end]
                            .iter()
                            .rev()
                            .take_while(is_padding)
                            .count(),
            );
            start = end + separator.len();
        }
        Self {
            line,
            separator,
            fields,
        }
    }

    fn field(&self, at: usize) -> &'a str {
        self.fields
            .get(at)
            .map_or("", |range| &self.line[range.clone()])
    }

    /// Fields that are one thing, with the separators between them.
    fn span(&self, fields: Range<usize>) -> &'a str {
        if fields.is_empty() {
            ""
        } else {
            &self.line[self.fields[fields.start].start..self.fields[fields.end - 1].end]
        }
    }

    /// Until the separator `is_known`, a damaged line must be otherwise exact to be taken for perf's.
    fn read(&self, is_known: bool) -> Option<Line<'a>> {
        let mut damaged = None;
        for at in 2..self.fields.len().min(LAST_EVENT_FIELD) {
            let (value, unit) = (self.field(at - 2), self.field(at - 1));
            let is_unit = unit.is_empty()
                || (unit.contains(|sign: char| !sign.is_ascii_digit())
                    && Value::parse(unit).is_none());
            if !is_unit
                || value.is_empty()
                || (at == 2 && is_time(value))
                || !may_be_event(self.field(at))
            {
                continue;
            }
            let Some(Tail {
                mut reading,
                is_split,
                is_exact,
            }) = self.after_unit(at)
            else {
                continue;
            };
            reading.unit = unit;
            if self.before_unit(at - 1, is_split, &mut reading).is_some() {
                return Some(Line::Count(reading));
            }
            if is_event(&reading.event) && (is_exact || (is_known && USUAL_UNITS.contains(&unit))) {
                damaged = damaged.or(Some(Line::damaged(self.span(0..at - 1))));
            }
        }
        damaged
    }

    /// A count up to its event, whose run time or coverage cannot be read.
    fn broken_tail(&self) -> Option<Line<'a>> {
        let starts_count = |&at: &usize| {
            USUAL_UNITS.contains(&self.field(at - 1))
                && is_event(self.field(at))
                && self
                    .before_unit(at - 1, false, &mut Reading::default())
                    .is_some()
        };
        let at = (2..self.fields.len().min(LAST_EVENT_FIELD))
            .find(starts_count)
            .filter(|_| self.separator != " ")?;
        let is_whole = self
            .event(at)
            .is_some_and(|(_, end)| self.fields.len() >= end + TAIL_FIELDS);
        Some(if is_whole {
            Line::damaged(self.span(at..self.fields.len()))
        } else {
            Line::Cut
        })
    }

    /// A run time and a coverage as perf writes them, after a value or an event of which the other cannot be read.
    fn broken_head(&self) -> Option<Line<'a>> {
        let ends_count = |&at: &usize| {
            USUAL_UNITS.contains(&self.field(at - 2))
                && (Value::parse(self.field(at - 3)).is_some() || is_event(self.field(at - 1)))
                && self.tail(at).is_some_and(|tail| tail.is_exact)
        };
        let at = (3..self.fields.len().saturating_sub(TAIL_FIELDS - 1))
            .find(ends_count)
            .filter(|_| self.separator != " ")?;
        Some(Line::damaged(self.span(0..at)))
    }

    /// From the event on. A line that is not exactly as perf writes it needs another sign that it is perf's.
    fn after_unit(&self, at: usize) -> Option<Tail<'a>> {
        let (event, end) = self.event(at)?;
        let is_likely =
            || self.separator != " " && (self.field(at - 1).is_empty() || is_event(&event));
        let (start, mut tail) = (end..self.fields.len()).find_map(|start| {
            Some((
                start,
                self.tail(start)
                    .filter(|tail| tail.is_exact || is_likely())?,
            ))
        })?;
        (tail.reading.event, tail.reading.cgroup) = (event, self.span(end..start).into());
        Some(tail)
    }

    /// The event, and the field after it.
    fn event(&self, at: usize) -> Option<(Cow<'a, str>, usize)> {
        let mut slashes = 0;
        let goes_on = |next: &str| match self.separator {
            ":" => next.starts_with(char::is_alphabetic),
            _ => next.starts_with('['),
        };
        let end = 1
            + (at..self.fields.len()).find(|&last| {
                slashes += self
                    .field(last)
                    .bytes()
                    .filter(|&byte| byte == b'/')
                    .count();
                slashes != 1 && !goes_on(self.field(last + 1))
            })?;
        let whole = self.span(at..end);
        if end == at + 1
            || (matches!(self.separator, "," | ":" | " ") && !whole.contains(['"', ' ']))
            || self.separator == " "
        {
            return Some((whole.into(), end));
        }
        // A spreadsheet has split the event at its commas, and saved the parts in its own way.
        Some((
            (at..end)
                .map(|part| self.field(part))
                .collect::<Vec<_>>()
                .join(",")
                .into(),
            end,
        ))
    }

    /// `[spread] run-time coverage`, if they start here.
    fn tail(&self, mut at: usize) -> Option<Tail<'a>> {
        let mut reading = Reading {
            format: Format::Csv,
            ..Reading::default()
        };
        let is_comma = self.separator == ",";
        let width = 1 + usize::from(
            is_comma && is_digits(self.field(at)) && self.field(at + 1).ends_with('%'),
        );
        if self.field(at + width - 1).ends_with('%') {
            reading.spread =
                Some(ungrouped(self.span(at..at + width).trim_end_matches('%'))? / 100.0);
            at += width;
        }
        // A small fraction is the coverage, after a damaged run time that would pass for a cgroup.
        let running = super::Number::parse(self.field(at))
            .filter(|ns| ns.value > 100.0 || is_digits(self.field(at)))?;
        reading.running_ns = Some(running.value);
        let (whole, next) = (self.field(at + 1), self.field(at + 2));
        let is_split = is_comma
            && is_digits(whole)
            && next.len() == 2
            && is_digits(next)
            && (whole != "100" || next == "00");
        let percent = self.span(at + 1..(at + 2 + usize::from(is_split)).min(self.fields.len()));
        let coverage = super::coverage(percent)?;
        (reading.coverage, reading.decimal) = (Some(coverage), Mark::within(percent));
        let is_exact =
            is_digits(self.field(at)) && matches!(percent.as_bytes(), [.., b'.' | b',', _, _]);
        Some(Tail {
            reading,
            is_split,
            is_exact,
        })
    }

    /// `[time] [scope [CPUs]] value`, which end before field `end`.
    fn before_unit(&self, end: usize, is_split: bool, reading: &mut Reading<'a>) -> Option<()> {
        let has_digits =
            |at: usize, count: usize| self.field(at).len() == count && is_digits(self.field(at));
        let mut at = 0;
        if is_split && end > 2 && is_digits(self.field(0)) && has_digits(1, 9) {
            (reading.time_s, at) = (ungrouped(self.span(0..2)), 2);
        } else if end > 1 && self.field(0).contains(['.', ',']) {
            reading.time_s = ungrouped(self.field(0));
            at = reading.time_s.is_some().into();
        } else if end > 1 && self.field(0).eq_ignore_ascii_case("summary") {
            at = 1;
        }
        if let Some(after) = (at + 1..end).rfind(|&after| is_scope(self.span(at..after))) {
            reading.scope = self.span(at..after).into();
            // A spreadsheet may have given the number decimals.
            let cpus = (is_aggregate(&reading.scope) && after + 1 < end)
                .then(|| ungrouped(self.field(after)));
            reading.cpus = cpus
                .flatten()
                .filter(|cpus| cpus.fract() == 0.0)
                .map(|cpus| cpus as u32);
            at = after + usize::from(reading.cpus.is_some());
        }
        (at + 1 == end || (is_split && at + 2 == end && has_digits(at + 1, 2))).then_some(())?;
        reading.value = Value::parse(self.span(at..end))?;
        Some(())
    }
}
