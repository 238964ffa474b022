//! Parses perf's `-x`, in which a count has these fields:
//!
//! ```text
//! [time] [scope [CPUs]] value unit event [cgroup] [spread] run-time coverage [metric unit]
//! ```
//!
//! perf quotes nothing, so the separator also turns up within events, names and numbers. The
//! fields are therefore told by what they hold and not by their position: each field is tried as
//! the event, until both the head before it and the tail after it can be read. This line, from a
//! locale with decimal commas, has the event `cpu/event=0x3c,any/` and a coverage of 50.25%:
//!
//! ```text
//! CPU3,1200,,cpu/event=0x3c,any/,502500,50,25,,
//! ```

use super::{
    Format, Line, Mark, Number, Reading, Value,
    number::ungrouped,
    words::{is_aggregate, is_digits, is_event, is_scope, is_time, may_be_event},
};
use std::{borrow::Cow, ops::Range};

const MOST_FIELDS: usize = 64;
/// The most separators that are tried on one line.
const MOST_GUESSES: usize = 12;
/// The event comes no later than this, even with the separator in a thread's name and in numbers.
const LAST_EVENT_FIELD: usize = 10;
/// The number of fields for the run time, the coverage, and a metric with its unit.
const TAIL_FIELDS: usize = 4;
/// A damaged line with another unit could as well be a program's own output.
const USUAL_UNITS: [&str; 5] = ["", "msec", "ns", "Joules", "MiB"];

#[derive(Default)]
pub(super) struct Parser {
    /// The separator of the last count, which is empty before the first.
    separator: String,
    /// Room for the fields of a line, so that none needs an allocation.
    ranges: Vec<Range<usize>>,
}

/// How sure it is that a line is split at the file's real separator.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Separator {
    /// An earlier count had it.
    Known,
    /// It is only tried, so a damaged line must be otherwise exact to be taken for perf's.
    Guessed,
}

impl Parser {
    /// Reads a line with the separator of the last count.
    pub fn count<'a>(&mut self, line: &'a str) -> Option<Line<'a>> {
        if self.separator.is_empty() {
            return None;
        }

        let fields = Fields::split(line, &self.separator, &mut self.ranges);
        fields
            .read(Separator::Known)
            .or_else(|| fields.damaged_tail())
            .or_else(|| fields.damaged_head())
    }

    /// Reads a line with whichever separator makes it a count, and remembers that one.
    pub fn detect<'a>(&mut self, line: &'a str) -> Option<Line<'a>> {
        let mut damaged = None;
        for guess in guess_separators(line) {
            match Fields::split(line, guess, &mut self.ranges).read(Separator::Guessed) {
                Some(Line::Count(reading)) => {
                    self.separator = guess.into();
                    return Some(Line::Count(reading));
                }
                other if guess != " " => damaged = damaged.or(other),
                _ => {}
            }
        }
        damaged
    }
}

/// The texts that could be a line's separator. The run time and the coverage are neighbours, so it
/// is among what stands between two digits.
fn guess_separators(line: &str) -> Vec<&str> {
    let mut guesses = Vec::new();
    for between in line.split(|c: char| c.is_ascii_digit()) {
        let between = between.trim_matches('"');
        if between.is_empty() || between.contains(|c: char| c.is_alphabetic() || "./-_".contains(c))
        {
            continue;
        }

        let guess = match between.trim_matches(' ') {
            "" => " ",
            trimmed => trimmed,
        };
        let is_text = guess == " " && line.contains("    ");
        if !is_text && !guesses.contains(&guess) && guesses.len() < MOST_GUESSES {
            guesses.push(guess);
        }
    }
    guesses
}

/// The range of a field, less the blanks and quotes around it.
fn without_padding(bytes: &[u8], field: Range<usize>) -> Range<usize> {
    let is_padding = |byte: &&u8| matches!(byte, b' ' | b'"' | b'\t');
    let start = field.start + bytes[field.clone()].iter().take_while(is_padding).count();
    let trailing = bytes[start..field.end]
        .iter()
        .rev()
        .take_while(is_padding)
        .count();
    start..field.end - trailing
}

fn may_be_unit(field: &str) -> bool {
    field.is_empty() || (!is_digits(field) && Value::parse(field).is_none())
}

/// How a line's fractions are laid out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fractions {
    /// Each number is one field.
    InField,
    /// The decimal mark is the separator, so a fraction is a field of its own.
    InNextField,
}

/// What follows the event.
struct Tail<'a> {
    reading: Reading<'a>,
    fractions: Fractions,
    /// Whether the run time is whole and the coverage has perf's two decimals, which a spreadsheet
    /// may drop.
    is_exact: bool,
}

/// A line that is split at a separator.
struct Fields<'a, 'p> {
    line: &'a str,
    separator: &'p str,
    ranges: &'p [Range<usize>],
}

impl<'a, 'p> Fields<'a, 'p> {
    /// Splits a line, but not within `<not counted>` or the quotes that a spreadsheet has added.
    fn split(line: &'a str, separator: &'p str, ranges: &'p mut Vec<Range<usize>>) -> Self {
        let bytes = line.as_bytes();
        let mut start = 0;
        ranges.clear();

        while start <= line.len() && ranges.len() < MOST_FIELDS {
            let enclosed = match bytes.get(start) {
                Some(b'"') => line[start + 1..].find('"').map(|length| length + 2),
                Some(b'<') => line[start..].find('>'),
                _ => None,
            };
            let from = start + enclosed.unwrap_or(0);
            let length = match separator.as_bytes() {
                [only] => bytes[from..].iter().position(|byte| byte == only),
                _ => line[from..].find(separator),
            };

            let end = length.map_or(line.len(), |length| from + length);
            ranges.push(without_padding(bytes, start..end));
            start = end + separator.len();
        }

        Self {
            line,
            separator,
            ranges,
        }
    }

    /// The text of a field, which is empty beyond the last.
    fn field(&self, at: usize) -> &'a str {
        self.ranges
            .get(at)
            .map_or("", |range| &self.line[range.clone()])
    }

    /// The text of several fields that are one thing, with the separators between them.
    fn joined(&self, fields: Range<usize>) -> &'a str {
        if fields.is_empty() {
            ""
        } else {
            &self.line[self.ranges[fields.start].start..self.ranges[fields.end - 1].end]
        }
    }

    /// The indexes that the event could have.
    fn event_candidates(&self) -> Range<usize> {
        2..self.ranges.len().min(LAST_EVENT_FIELD)
    }

    /// Reads a count, or a line of which all from the event on is a count's.
    fn read(&self, separator: Separator) -> Option<Line<'a>> {
        let mut damaged = None;
        for at in self.event_candidates() {
            let value = self.field(at - 2);
            let unit = self.field(at - 1);
            if !may_be_unit(unit)
                || value.is_empty()
                || (at == 2 && is_time(value))
                || !may_be_event(self.field(at))
            {
                continue;
            }

            let Some(Tail {
                mut reading,
                fractions,
                is_exact,
            }) = self.event_and_tail(at)
            else {
                continue;
            };
            reading.unit = unit;
            if let Some(value) = self.head(at - 1, fractions, &mut reading) {
                reading.value = value;
                return Some(Line::Count(reading));
            }

            let is_usual = separator == Separator::Known && USUAL_UNITS.contains(&unit);
            if damaged.is_none() && is_event(&reading.event) && (is_exact || is_usual) {
                damaged = Some(Line::damaged(self.joined(0..at - 1)));
            }
        }
        damaged
    }

    /// Recognises a count up to its event, whose run time or coverage cannot be read.
    fn damaged_tail(&self) -> Option<Line<'a>> {
        if self.separator == " " {
            return None;
        }

        let at = self.event_candidates().find(|&at| {
            USUAL_UNITS.contains(&self.field(at - 1))
                && is_event(self.field(at))
                && self
                    .head(at - 1, Fractions::InField, &mut Reading::default())
                    .is_some()
        })?;

        match self.event(at) {
            Some((_, end)) if self.ranges.len() >= end + TAIL_FIELDS => {
                Some(Line::damaged(self.joined(at..self.ranges.len())))
            }
            _ => Some(Line::Cut),
        }
    }

    /// Recognises a run time and a coverage as perf writes them, after a value and an event of
    /// which one cannot be read.
    fn damaged_head(&self) -> Option<Line<'a>> {
        if self.separator == " " {
            return None;
        }

        let mut tail_candidates = 3..self.ranges.len().saturating_sub(TAIL_FIELDS - 1);
        let at = tail_candidates.find(|&at| {
            USUAL_UNITS.contains(&self.field(at - 2))
                && (Value::parse(self.field(at - 3)).is_some() || is_event(self.field(at - 1)))
                && self.tail(at).is_some_and(|tail| tail.is_exact)
        })?;
        Some(Line::damaged(self.joined(0..at)))
    }

    /// Reads all from the event on, if the event starts in field `at`.
    fn event_and_tail(&self, at: usize) -> Option<Tail<'a>> {
        let (event, event_end) = self.event(at)?;

        for start in event_end..self.ranges.len() {
            // A tail that is not exactly as perf writes it needs another sign that it is perf's.
            if let Some(mut tail) = self.tail(start)
                && (tail.is_exact || self.is_likely_event(at, &event))
            {
                tail.reading.event = event;
                tail.reading.cgroup = self.joined(event_end..start).into();
                return Some(tail);
            }
        }
        None
    }

    fn is_likely_event(&self, at: usize, event: &str) -> bool {
        self.separator != " " && (self.field(at - 1).is_empty() || is_event(event))
    }

    /// The event that starts in field `at`, and the index of the field after it.
    fn event(&self, at: usize) -> Option<(Cow<'a, str>, usize)> {
        let end = self.event_end(at)?;
        let text = self.joined(at..end);

        let is_verbatim = end == at + 1
            || self.separator == " "
            || (matches!(self.separator, "," | ":") && !text.contains(['"', ' ']));
        if is_verbatim {
            return Some((text.into(), end));
        }

        // A spreadsheet has split the event at its commas, and saved the parts in its own way.
        let parts: Vec<_> = (at..end).map(|part| self.field(part)).collect();
        Some((parts.join(",").into(), end))
    }

    /// An event goes on while it is between its slashes, and into its modifiers or its `[pmu]`.
    fn event_end(&self, at: usize) -> Option<usize> {
        let mut slashes = 0;
        for last in at..self.ranges.len() {
            slashes += self
                .field(last)
                .bytes()
                .filter(|&byte| byte == b'/')
                .count();

            let next = self.field(last + 1);
            let has_suffix = match self.separator {
                ":" => next.starts_with(char::is_alphabetic),
                _ => next.starts_with('['),
            };
            if slashes != 1 && !has_suffix {
                return Some(last + 1);
            }
        }
        None
    }

    /// Reads `[spread] run-time coverage`, if they start in field `at`.
    fn tail(&self, mut at: usize) -> Option<Tail<'a>> {
        let is_comma = self.separator == ",";
        let mut reading = Reading {
            format: Format::Csv,
            ..Reading::default()
        };

        let is_spread_split =
            is_comma && is_digits(self.field(at)) && self.field(at + 1).ends_with('%');
        let spread_end = if is_spread_split { at + 2 } else { at + 1 };
        if self.field(spread_end - 1).ends_with('%') {
            let percent = self.joined(at..spread_end).trim_end_matches('%');
            reading.spread = Some(ungrouped(percent)? / 100.0);
            at = spread_end;
        }

        // A small fraction is the coverage, after a damaged run time that would pass for a cgroup.
        let run_time = self.field(at);
        let running =
            Number::parse(run_time).filter(|ns| ns.value > 100.0 || is_digits(run_time))?;
        reading.running_ns = Some(running.value);

        let fractions = if is_comma && self.is_split_percent(at + 1) {
            Fractions::InNextField
        } else {
            Fractions::InField
        };
        let coverage_end = match fractions {
            Fractions::InField => at + 2,
            Fractions::InNextField => at + 3,
        };
        let percent = self.joined(at + 1..coverage_end.min(self.ranges.len()));
        reading.coverage = Some(super::coverage(percent)?);
        reading.decimal = Mark::within(percent);

        let has_two_decimals = matches!(percent.as_bytes(), [.., b'.' | b',', _, _]);
        Some(Tail {
            reading,
            fractions,
            is_exact: is_digits(run_time) && has_two_decimals,
        })
    }

    /// Whether field `at` and the next are the two parts of a percentage, such as `50,25`.
    fn is_split_percent(&self, at: usize) -> bool {
        let whole = self.field(at);
        is_digits(whole)
            && self.has_digits(at + 1, 2)
            && (whole != "100" || self.field(at + 1) == "00")
    }

    /// Whether field `at` is exactly so many digits.
    fn has_digits(&self, at: usize, count: usize) -> bool {
        let field = self.field(at);
        field.len() == count && is_digits(field)
    }

    /// Reads `[time] [scope [CPUs]] value`, which end before field `end`. It returns the value,
    /// and puts the rest into `reading`.
    fn head(
        &self,
        end: usize,
        fractions: Fractions,
        reading: &mut Reading<'a>,
    ) -> Option<Value<'a>> {
        let after_time = self.time(end, fractions, reading);
        let at = self.scope(after_time..end, reading);

        let is_split_value =
            fractions == Fractions::InNextField && at + 2 == end && self.has_digits(at + 1, 2);
        if at + 1 == end || is_split_value {
            Value::parse(self.joined(at..end))
        } else {
            None
        }
    }

    /// Reads any time at the start of a head, and returns the index of the field after it.
    fn time(&self, end: usize, fractions: Fractions, reading: &mut Reading) -> usize {
        let first = self.field(0);

        if fractions == Fractions::InNextField
            && end > 2
            && is_digits(first)
            && self.has_digits(1, 9)
        {
            reading.time_s = ungrouped(self.joined(0..2));
            2
        } else if end > 1 && first.contains(['.', ',']) {
            reading.time_s = ungrouped(first);
            if reading.time_s.is_some() { 1 } else { 0 }
        } else if end > 1 && first.eq_ignore_ascii_case("summary") {
            1
        } else {
            0
        }
    }

    /// Reads any scope and number of CPUs at the start of `fields`, and returns the index of the
    /// field after them.
    fn scope(&self, fields: Range<usize>, reading: &mut Reading<'a>) -> usize {
        let Range { start, end } = fields;
        let Some(after) = (start + 1..end).rfind(|&after| is_scope(self.joined(start..after)))
        else {
            return start;
        };
        reading.scope = self.joined(start..after).into();

        // A spreadsheet may have given the number decimals.
        if is_aggregate(&reading.scope)
            && after + 1 < end
            && let Some(cpus) = ungrouped(self.field(after))
            && cpus.fract() == 0.0
        {
            reading.cpus = Some(cpus as u32);
            return after + 1;
        }
        after
    }
}
