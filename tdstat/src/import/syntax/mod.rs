//! One line of `perf stat`, in any of its three formats, into what it says.

mod csv;
mod json;
mod number;
mod text;
mod words;

pub use number::{Mark, Number};
pub use words::{is_duration, is_event};

use std::borrow::Cow;

/// The kernel's two times are read apart, so a coverage can be a little over 100%.
const MOST_PERCENT: f64 = 101.0;

#[derive(Debug, Clone, PartialEq)]
pub enum Line<'a> {
    Count(Reading<'a>),
    /// In text, a further metric of the count above. The last one has that count's coverage and spread.
    Continued {
        coverage: Option<f64>,
        spread: Option<f64>,
    },
    /// Laid out as a count, but this part of it cannot be read.
    Damaged {
        part: &'a str,
        /// Text without a time, which could as well be a program's own output.
        is_loose: bool,
    },
    /// A count that ends before its coverage.
    Cut,
    /// What perf puts above each run in a file, or toplev's column names.
    Start,
    Header {
        target: &'a str,
        runs: u32,
    },
    /// With the standard error of the mean, after `-r`.
    Elapsed {
        seconds: Number,
        error: Option<f64>,
    },
    User(f64),
    System(f64),
    /// The CPU, as `--model` takes it.
    Cpu(&'a str),
    Other,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reading<'a> {
    pub format: Format,
    pub time_s: Option<f64>,
    /// Empty where the counts are not broken down.
    pub scope: Cow<'a, str>,
    /// How many CPUs a core's or socket's line adds up, in CSV and JSON.
    pub cpus: Option<u32>,
    pub cgroup: Cow<'a, str>,
    pub value: Value<'a>,
    pub unit: &'a str,
    pub event: Cow<'a, str>,
    /// Text leaves it out where it is 1.
    pub coverage: Option<f64>,
    /// The time on a counter, which text leaves out.
    pub running_ns: Option<f64>,
    /// The standard error of the mean of `-r`, as a share of the value.
    pub spread: Option<f64>,
    /// The decimal mark of the line's other numbers.
    pub decimal: Option<Mark>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Csv,
    Json,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Value<'a> {
    /// With its spelling.
    Counted(Number, &'a str),
    #[default]
    NotCounted,
    NotSupported,
}

impl<'a> Line<'a> {
    fn damaged(part: &'a str) -> Self {
        Self::Damaged {
            part,
            is_loose: false,
        }
    }
}

impl<'a> Value<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        match Number::parse(text) {
            Some(number) => Some(Self::Counted(number, text)),
            None if text.eq_ignore_ascii_case("<not counted>") => Some(Self::NotCounted),
            None => text
                .eq_ignore_ascii_case("<not supported>")
                .then_some(Self::NotSupported),
        }
    }
}

fn coverage(percent: &str) -> Option<f64> {
    number::ungrouped(percent)
        .filter(|&percent| percent <= MOST_PERCENT)
        .map(|percent| percent / 100.0)
}

/// Remembers what the lines so far were like, to try that first.
#[derive(Default)]
pub struct Parser {
    csv: csv::Parser,
    was_text: bool,
}

impl Parser {
    pub fn parse<'a>(&mut self, line: &'a str) -> Line<'a> {
        // A mail's quote marks may come first.
        let line = line.trim_start_matches([' ', '\t', '>', '\u{feff}']);
        // A thread's name may start with a bracket too.
        if line
            .trim_start_matches('[')
            .trim_start()
            .strip_prefix('{')
            .is_some_and(|rest| rest.trim_start().starts_with('"'))
        {
            return json::parse(line);
        }
        if let Some(known) = if self.was_text {
            text::count(line)
        } else {
            self.csv.count(line)
        } && matches!(known, Line::Count(_))
        {
            return known;
        }
        if let Some(frame) = text::frame(line) {
            return frame;
        }
        if let Some(continued) = text::continued(line) {
            return continued;
        }
        let parsed = self
            .csv
            .detect(line)
            .or_else(|| text::count(line))
            .or_else(|| self.csv.count(line));
        if let Some(Line::Count(reading)) = &parsed {
            self.was_text = reading.format == Format::Text;
        }
        parsed.unwrap_or(Line::Other)
    }
}
