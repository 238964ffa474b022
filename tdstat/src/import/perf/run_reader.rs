//! Tells a file's runs, intervals and counts from whatever else is in it.

use super::{
    imported_count::{Absence, Completeness},
    importer::{IntervalEnd, PerfStatImporter},
    notation::Notation,
    percentage_block::PercentageBlock,
};
use crate::import::syntax::{
    Format, Line, MetricsParser, Parser, Reading, Value, closing_coverage, is_event,
};
use shared::{Error, Result};
use std::mem;

/// More counts than this in text without a header are no stray output of a program.
const MOST_UNCONFIRMED_LINES: usize = 10_000;

/// A part of perf's text format.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    /// Before a run's header. CSV and JSON have no other section.
    Outside,
    /// Between a header and its elapsed time.
    Listing,
    /// After the elapsed time, so that the next count is another run's.
    Footer,
}

/// The file's first count that has a time.
struct FirstTimedCount {
    time_s: f64,
    event: String,
    scope: String,
}

/// Reads parsed lines in their context, and tells the importer of counts and boundaries.
pub struct RunReader<'a> {
    file: &'a str,
    importer: PerfStatImporter<'a>,
    notation: Notation,
    section: Section,
    /// Numbered lines that look like counts, but may be a program's output as they have no header.
    unconfirmed_lines: Vec<(usize, String)>,
    /// What shows that the file was cut off.
    cut_off_reason: Option<String>,
    /// Whether any count so far had a coverage.
    has_coverage: bool,
    /// Whether the line before was a count or a further metric of one, and had no coverage. perf
    /// prints that last.
    count_is_open: bool,
    metrics_parser: MetricsParser,
    percentages: PercentageBlock,
    /// The number of the line that was taken last, which ends any block of percentages.
    last_line_number: usize,
    first_timed_count: Option<FirstTimedCount>,
}

impl<'a> RunReader<'a> {
    pub fn new(file: &'a str, importer: PerfStatImporter<'a>) -> Self {
        Self {
            file,
            importer,
            notation: Notation::default(),
            section: Section::Outside,
            unconfirmed_lines: Vec::new(),
            cut_off_reason: None,
            has_coverage: false,
            count_is_open: false,
            metrics_parser: MetricsParser::default(),
            percentages: PercentageBlock::default(),
            last_line_number: 0,
            first_timed_count: None,
        }
    }

    pub fn has_no_counts(&self) -> bool {
        self.importer.is_empty()
    }

    /// Adds the file's name and a line's number to an error.
    pub fn locate(&self, error: Error, line_number: usize) -> Error {
        error.at(format_args!("{}, line {line_number}", self.file))
    }

    /// Takes the next line, which was parsed from `text`.
    pub fn take(&mut self, line: Line, text: &str, line_number: usize) -> Result<()> {
        if self.is_unconfirmed(&line, text) {
            self.unconfirmed_lines.push((line_number, text.into()));
            if self.unconfirmed_lines.len() > MOST_UNCONFIRMED_LINES {
                self.accept_unconfirmed_lines()?;
            }
            return Ok(());
        }

        self.last_line_number = line_number;
        let line = self.take_percentages(line, text, line_number)?;
        let count_was_open = self.count_is_open;
        self.count_is_open = match &line {
            Line::Count(reading) => reading.coverage.is_none(),
            Line::Continued { coverage, .. } => count_was_open && coverage.is_none(),
            _ => count_was_open && text.trim().is_empty(),
        };

        match line {
            Line::Continued { coverage, spread } if count_was_open => {
                self.amend_last_count(coverage, spread);
            }
            Line::Count(reading) => {
                self.unconfirmed_lines.clear();
                self.add_count(&reading, line_number)?;
            }
            // Among text, only what is within a listing is sure to be perf's.
            Line::Damaged { part, may_be_stray }
                if !may_be_stray || self.section == Section::Listing =>
            {
                let message =
                    format!("`{part:.80}` is damaged, or can be read in more than one way");
                return Err(self.locate(Error::usage(message), line_number));
            }
            Line::Cut => {
                let reason = format!("line {line_number} is not whole, and was left out");
                self.cut_off_reason = Some(reason);
            }
            Line::Start => self.end_run()?,
            Line::Header { target, runs } => {
                // `--summary` puts a header between the intervals and their sums.
                if self.section == Section::Footer || !self.importer.has_intervals() {
                    self.end_run()?;
                }
                self.importer.name_run(target, runs);
                self.section = Section::Listing;
            }
            Line::Elapsed { seconds, error } => {
                self.accept_unconfirmed_lines()?;
                self.notation.learn_decimal(seconds.decimal);
                self.importer.run.elapsed_s = Some(seconds.value);
                self.importer.run.error_s = error;
                self.section = Section::Footer;
            }
            Line::User(seconds) => self.importer.run.user_s = Some(seconds),
            Line::System(seconds) => self.importer.run.system_s = Some(seconds),
            Line::Cpu(model) => self.importer.name_cpu(model),
            Line::Continued { .. } | Line::Damaged { .. } | Line::Other => {}
        }
        Ok(())
    }

    /// Whether a line may be a program's own output, or belongs to a count that may be.
    fn is_unconfirmed(&self, line: &Line, text: &str) -> bool {
        match line {
            Line::Count(reading) => !self.is_surely_perfs(reading),
            Line::Continued { .. } | Line::Other => {
                !self.unconfirmed_lines.is_empty() && (text.contains("# ") || text.contains("%)"))
            }
            _ => false,
        }
    }

    /// Takes the percentages of nodes that a line has. Returns what else the line is.
    fn take_percentages<'l>(
        &mut self,
        line: Line<'l>,
        text: &'l str,
        line_number: usize,
    ) -> Result<Line<'l>> {
        let metrics = match self.metrics_parser.parse(&line, text) {
            Ok(metrics) => metrics,
            Err(row) => {
                let fix = "record without --topdown and --metric-only";
                return Err(self.locate(Error::usage(row.message()).with_fix(fix), line_number));
            }
        };

        let line = match (line, metrics) {
            (Line::Count(reading), metrics) => {
                self.percentages.begin_with_count(&reading);
                if let Some(metrics) = metrics {
                    self.percentages.add(&metrics);
                }
                Line::Count(reading)
            }
            (line, Some(metrics)) => {
                // Only text puts a count's coverage after its last metric.
                let goes_on = self.count_is_open || matches!(line, Line::Other);
                self.percentages.add_line(&metrics, text, goes_on);
                line
            }
            (Line::Other, None) => self.rest_of_long_line(text),
            (line, None) => {
                self.percentages.end();
                line
            }
        };

        self.add_ended_percentages()?;
        Ok(line)
    }

    /// Reads a line of a listing that ends in a coverage as the rest of the line above it. A
    /// program has ended by then, so the line is perf's.
    fn rest_of_long_line(&mut self, text: &str) -> Line<'static> {
        let is_perfs = self.section == Section::Listing || text.trim_start().starts_with('(');
        let Some(coverage) = closing_coverage(text).filter(|_| is_perfs && !text.contains('#'))
        else {
            return Line::Other;
        };

        self.percentages.cover(coverage);
        Line::Continued {
            coverage: Some(coverage),
            spread: None,
        }
    }

    fn add_ended_percentages(&mut self) -> Result<()> {
        for reading in mem::take(&mut self.percentages.ended) {
            self.add_count(&reading, self.last_line_number)?;
        }
        Ok(())
    }

    /// Whether a count cannot be a program's own output, as a number and a word in text can.
    fn is_surely_perfs(&self, reading: &Reading) -> bool {
        reading.format != Format::Text
            || reading.time_s.is_some()
            || self.section == Section::Listing
    }

    fn add_count(&mut self, reading: &Reading, line_number: usize) -> Result<()> {
        if self.is_reordered(reading) {
            let error = Error::usage(
                "this count belongs to an earlier interval: the lines are not in perf's order",
            )
            .with_fix("sort them by their time: sort -s -n FILE");
            return Err(self.locate(error, line_number));
        }

        if self.section == Section::Footer || self.is_before_open_interval(reading) {
            self.end_run()?;
        }
        match (reading.time_s, self.importer.run.time_s) {
            // These are the sums of `--summary`, which we make ourselves.
            (None, Some(_)) => {
                self.importer.table.forget_last_cell();
                return Ok(());
            }
            (Some(time_s), Some(open_s)) if time_s > open_s => {
                self.notation.check(self.file)?;
                self.importer.end_interval(IntervalEnd::NextInterval)?;
            }
            (Some(_), None) if self.importer.has_open_run() => self.end_run()?,
            _ => {}
        }

        self.has_coverage |= reading.coverage.is_some();
        let coverage = reading.coverage.unwrap_or(1.0).min(1.0);
        let value = match reading.value {
            Value::Counted(number, spelling) => {
                Ok(self.notation.value(number, spelling, reading, line_number))
            }
            Value::NotCounted if coverage < 1.0 => Err(Absence::NeverScheduled),
            Value::NotCounted => Err(Absence::Idle),
            Value::NotSupported => Err(Absence::Unsupported),
        };
        let added = match clock_units_per_ms(reading, value.ok()) {
            Some(units) => {
                let reading = Reading {
                    unit: "msec",
                    ..reading.clone()
                };
                let value = value.map(|value| value / units);
                self.importer.add(&reading, value, coverage)
            }
            None => self.importer.add(reading, value, coverage),
        };
        added.map_err(|error| self.locate(error, line_number))
    }

    fn amend_last_count(&mut self, coverage: Option<f64>, spread: Option<f64>) {
        self.has_coverage |= coverage.is_some();
        if let Some(cell) = self.importer.table.last_cell() {
            cell.amend(coverage.map(|coverage| coverage.min(1.0)), spread);
        }
    }

    fn is_before_open_interval(&self, reading: &Reading) -> bool {
        matches!(
            (reading.time_s, self.importer.run.time_s),
            (Some(time_s), Some(open_s)) if time_s < open_s
        )
    }

    /// Whether a count shows that the file was sorted by something other than time.
    ///
    /// Time also goes back where another run starts, but no two runs have the same time to the
    /// nanosecond.
    fn is_reordered(&mut self, reading: &Reading) -> bool {
        let Some(time_s) = reading.time_s else {
            return false;
        };
        let goes_back = self.is_before_open_interval(reading);
        let first = self
            .first_timed_count
            .get_or_insert_with(|| FirstTimedCount {
                time_s,
                event: reading.event.to_string(),
                scope: reading.scope.to_string(),
            });

        goes_back
            && time_s == first.time_s
            && (first.event != reading.event || first.scope != reading.scope)
    }

    /// Takes the unconfirmed lines as a listing that lacks its header, unless the run has counts.
    fn accept_unconfirmed_lines(&mut self) -> Result<()> {
        let lines = mem::take(&mut self.unconfirmed_lines);
        if lines.is_empty() {
            return Ok(());
        }
        if self.section == Section::Footer {
            self.end_run()?;
        } else if self.importer.has_open_run() {
            return Ok(());
        }

        self.section = Section::Listing;
        let mut parser = Parser::default();
        for (line_number, text) in lines {
            self.take(parser.parse(&text), &text, line_number)?;
        }
        self.end_percentages()
    }

    fn end_percentages(&mut self) -> Result<()> {
        self.percentages.end();
        self.add_ended_percentages()
    }

    fn end_run(&mut self) -> Result<()> {
        self.unconfirmed_lines.clear();
        self.section = Section::Outside;
        mem::take(&mut self.notation).check(self.file)?;
        self.importer.end_run(Completeness::Complete)
    }

    /// Whether a last line that lacks its newline still says all that it should.
    pub fn is_complete(&self, line: &Line, text: &str) -> bool {
        match line {
            Line::Count(reading) => self.is_complete_count(reading, text),
            Line::Damaged { part, .. } if part.starts_with('(') && !part.ends_with(')') => false,
            Line::Damaged { .. } | Line::Other => !self.is_start_of_count(text),
            _ => true,
        }
    }

    /// Whether a line that could not be parsed begins as a count does, where one is to be expected.
    fn is_start_of_count(&self, text: &str) -> bool {
        let expects_count = self.importer.has_open_run() && self.section != Section::Footer;
        let begins_like_count = text
            .trim_start()
            .starts_with(|c: char| c.is_ascii_digit() || "<{CS".contains(c));

        expects_count && begins_like_count && !text.contains(['#', '}'])
    }

    fn is_complete_count(&self, reading: &Reading, text: &str) -> bool {
        match reading.format {
            Format::Json => true,
            // The coverage has two decimals, unless a spreadsheet has dropped them.
            Format::Csv => {
                !text.ends_with(|c: char| c.is_ascii_digit())
                    || reading.coverage == Some(1.0)
                    || reading.decimal.is_some()
            }
            Format::Text if reading.coverage.is_some() => true,
            Format::Text if text.contains('(') || self.has_coverage => false,
            Format::Text if ends_in_field(text, &reading.cgroup) => false,
            Format::Text => {
                !ends_in_field(text, &reading.event) || self.is_complete_event(&reading.event)
            }
        }
    }

    /// Whether a name is unlikely to be only the start of a longer one.
    fn is_complete_event(&self, event: &str) -> bool {
        let is_plain_word = is_event(event) && event.chars().all(char::is_alphabetic);
        let has_closing_slash = event.matches('/').count() == 2;

        is_plain_word || has_closing_slash || self.importer.table.has_event(event)
    }

    /// Ends the file, and writes the records of the whole of it.
    pub fn finish(mut self) -> Result<()> {
        if self.section == Section::Listing && !self.importer.has_intervals() {
            self.cut_off_reason
                .get_or_insert("it ends before perf's elapsed time".into());
        }

        self.end_percentages()?;
        if self.importer.is_empty() {
            self.accept_unconfirmed_lines()?;
        }
        if self.importer.is_empty() {
            let fix = "give it the output of perf stat (text, -x or -j; of --metric-only, the top-down nodes), \
                       the file of toplev --perf-output, or a run saved as JSON";
            return Err(Error::usage(format!("{} holds no counts", self.file)).with_fix(fix));
        }

        let completeness = self.importer.completeness();
        if completeness == Completeness::Partial {
            self.cut_off_reason
                .get_or_insert("its last interval lacks some counts".into());
        }

        self.notation.check(self.file)?;
        self.importer.end_run(completeness)?;
        self.importer.finish(self.file, self.cut_off_reason)
    }
}

/// How many of a clock's units make a millisecond, unless its unit is that already.
///
/// Around 6.17, perf prints nanoseconds without a unit. Before 4.20 it may print milliseconds
/// without one, which have six decimals and are far fewer than the nanoseconds on a counter.
fn clock_units_per_ms(reading: &Reading, value: Option<f64>) -> Option<f64> {
    let is_clock = || {
        ["task-clock", "cpu-clock"]
            .iter()
            .any(|it| reading.event.contains(it))
    };
    if !matches!(reading.unit, "" | "ns") || !is_clock() {
        return None;
    }

    let value = value.unwrap_or(0.0);
    let is_in_ms = reading.unit.is_empty()
        && match reading.running_ns {
            Some(running_ns) => value < running_ns / 1e3,
            None => value.fract() != 0.0,
        };
    Some(if is_in_ms { 1.0 } else { 1e6 })
}

fn ends_in_field(text: &str, field: &str) -> bool {
    !field.is_empty() && text.ends_with(field)
}
