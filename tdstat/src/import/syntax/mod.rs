//! Parses one line of `perf stat`, in any of its three formats.

mod csv;
mod json;
mod number;
mod percentages;
mod text;
mod words;

pub use number::{Mark, Number};
pub use percentages::{Metrics, MetricsParser, Percentage};
pub use words::{is_duration, is_event};

use std::borrow::Cow;

/// The kernel's two times are read apart, so a coverage can be a little over 100%.
const MOST_PERCENT: f64 = 101.0;

/// What a line says.
#[derive(Debug, Clone, PartialEq)]
pub enum Line<'a> {
    /// The count of one event in one scope.
    Count(Reading<'a>),
    /// A further metric of the count above, in text. The last one has that count's coverage and
    /// spread.
    Continued {
        coverage: Option<f64>,
        spread: Option<f64>,
    },
    /// A line that is laid out as a count, but of which `part` cannot be read.
    Damaged {
        part: &'a str,
        /// Whether it is text without a time, which could as well be a program's own output.
        may_be_stray: bool,
    },
    /// A count that ends before its coverage.
    Cut,
    /// What perf puts above each run in a file, or toplev's column names.
    Start,
    /// The head of a run in text, with the number of runs of perf's `-r`.
    Header { target: &'a str, runs: u32 },
    /// The elapsed time, with the standard error of its mean after `-r`.
    Elapsed { seconds: Number, error: Option<f64> },
    /// The seconds that the run spent in user mode.
    User(f64),
    /// The seconds that the run spent in the kernel.
    System(f64),
    /// The CPU, as `--model` takes it.
    Cpu(&'a str),
    /// A blank line, a program's own output, or anything else.
    Other,
}

/// The fields of a line that has a count.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reading<'a> {
    pub format: Format,
    /// The end of the interval, after `-I`.
    pub time_s: Option<f64>,
    /// The CPU, core, socket or thread, which is empty where the counts are not broken down.
    pub scope: Cow<'a, str>,
    /// How many CPUs a core's or socket's line adds up, in CSV and JSON.
    pub cpus: Option<u32>,
    pub cgroup: Cow<'a, str>,
    pub value: Value<'a>,
    pub unit: &'a str,
    pub event: Cow<'a, str>,
    /// The share of the time that the event had a counter. Text leaves it out where it is 1.
    pub coverage: Option<f64>,
    /// The time on a counter, which text leaves out.
    pub running_ns: Option<f64>,
    /// The standard error of the mean of `-r`, as a share of the value.
    pub spread: Option<f64>,
    /// The decimal mark of the line's other numbers.
    pub decimal: Option<Mark>,
}

/// One of perf's formats: the default, `-x` or `-j`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Csv,
    Json,
}

/// What stands in the column of the counts.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Value<'a> {
    /// A number, with its spelling.
    Counted(Number, &'a str),
    #[default]
    NotCounted,
    NotSupported,
}

impl<'a> Line<'a> {
    fn damaged(part: &'a str) -> Self {
        Self::Damaged {
            part,
            may_be_stray: false,
        }
    }
}

impl<'a> Value<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        match Number::parse(text) {
            Some(number) => Some(Self::Counted(number, text)),
            None if text.eq_ignore_ascii_case("<not counted>") => Some(Self::NotCounted),
            None if text.eq_ignore_ascii_case("<not supported>") => Some(Self::NotSupported),
            None => None,
        }
    }
}

fn coverage(percent: &str) -> Option<f64> {
    number::ungrouped(percent)
        .filter(|&percent| percent <= MOST_PERCENT)
        .map(|percent| percent / 100.0)
}

/// A parser that remembers the format of the last count, to try that first.
#[derive(Default)]
pub struct Parser {
    csv: csv::Parser,
    was_text: bool,
}

impl Parser {
    /// Tells what a line says. The line must lack its newline.
    pub fn parse<'a>(&mut self, whole_line: &'a str) -> Line<'a> {
        let line = without_margin(whole_line);
        if is_json(line) {
            return json::parse(line);
        }

        let in_last_format = if self.was_text {
            text::count(line)
        } else {
            self.csv.count(line)
        };
        if let Some(count @ Line::Count(_)) = in_last_format {
            return count;
        }

        if let Some(parsed) = text::header_or_footer(line) {
            return parsed;
        }
        if let Some(continued) = text::continued(line) {
            return continued;
        }

        let detected = self.csv.detect(line);
        if !matches!(detected, Some(Line::Count(_))) && percentages::of_csv(whole_line).is_some() {
            return Line::Other;
        }

        let parsed = detected
            .or_else(|| text::count(line))
            .or_else(|| self.csv.count(line));
        if let Some(Line::Count(reading)) = &parsed {
            self.was_text = reading.format == Format::Text;
        }
        parsed.unwrap_or(Line::Other)
    }
}

/// A line without its indentation, in which a mail may have put quote marks.
fn without_margin(line: &str) -> &str {
    line.trim_start_matches([' ', '\t', '>', '\u{feff}'])
}

/// The coverage at the end of a line of text, if it has one.
pub fn closing_coverage(line: &str) -> Option<f64> {
    let mut reading = Reading::default();
    text::strip_remarks(line, &mut reading);
    reading.coverage
}

/// Whether a line opens an object and its first key. A thread's name may start with a bracket too.
fn is_json(line: &str) -> bool {
    line.trim_start_matches('[')
        .trim_start()
        .strip_prefix('{')
        .is_some_and(|rest| rest.trim_start().starts_with('"'))
}
