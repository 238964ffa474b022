//! The output of `perf stat`: tells its runs, intervals and counts from whatever else is in the file.

mod binding;
mod cpu;
mod ledger;
mod lines;
mod name;
mod notation;
mod regroup;
mod report;
mod table;
mod tally;

use super::{
    Job,
    input::Input,
    syntax::{Format, Line, Parser, Reading, Value, is_event},
};
use ledger::PerfStatImporter;
use lines::Lines;
use notation::Notation;
use shared::{Error, Result, run::RecordSink};
use std::collections::VecDeque;
use tally::Absence;

/// So many counts in text without a header are no stray output of a program.
const MOST_LOOSE: usize = 10_000;
/// So many lines before the first count are read again, once that has shown the separator.
const MOST_REREAD: usize = 16;

pub fn import(input: Input, job: &Job, sink: &mut dyn RecordSink) -> Result<()> {
    let mut reader = Reader {
        file: &input.name,
        ledger: PerfStatImporter::new(job, sink),
        notation: Notation::default(),
        place: Place::Outside,
        loose: Vec::new(),
        cut: None,
        first: None,
        has_coverage: false,
        continues: false,
    };
    let (mut lines, mut parser) = (Lines::new(input.bytes), Parser::default());
    let (mut text, mut unread) = (String::new(), VecDeque::new());
    while lines
        .read(&mut text)
        .map_err(|error| reader.locate(error, lines.number))?
    {
        // `jq -sc` puts all objects on one line.
        let mut text = &text[..];
        if text.starts_with("[{\"") {
            while let Some(end) = text.find("},{\"") {
                reader.take(parser.parse(&text[..=end]), &text[..=end], lines.number)?;
                text = &text[end + 2..];
            }
        }
        let line = parser.parse(text);
        match &line {
            Line::Other if reader.ledger.is_empty() => {
                unread.push_back((lines.number, text.to_owned()));
                unread.drain(..unread.len().saturating_sub(MOST_REREAD));
            }
            Line::Count(reading) if reading.format == Format::Csv => {
                while let Some((number, text)) = unread.pop_front() {
                    reader.take(parser.parse(&text), &text, number)?;
                }
            }
            _ => {}
        }
        let is_whole = lines.ended || reader.is_whole(&line, text);
        reader.take(if is_whole { line } else { Line::Cut }, text, lines.number)?;
    }
    reader.finish()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Outside,
    /// Between a header and its elapsed time.
    Listing,
    /// After the elapsed time, so that the next count is another run's.
    Footer,
}

struct Reader<'a> {
    file: &'a str,
    ledger: PerfStatImporter<'a>,
    notation: Notation,
    place: Place,
    /// Numbered lines that look like counts, but may be a program's output as they have no header.
    loose: Vec<(usize, String)>,
    /// What shows that the file was cut off.
    cut: Option<String>,
    has_coverage: bool,
    /// The line before was a count, or a further metric of one.
    continues: bool,
    /// The time, event and scope of the first count of an interval.
    first: Option<(f64, String, String)>,
}

impl Reader<'_> {
    fn locate(&self, error: Error, line: usize) -> Error {
        error.at(format_args!("{}, line {line}", self.file))
    }

    fn take(&mut self, line: Line, text: &str, number: usize) -> Result<()> {
        let continues = self.continues;
        self.continues = matches!(line, Line::Count(_))
            || (continues && (matches!(line, Line::Continued { .. }) || text.trim().is_empty()));
        match line {
            Line::Continued { .. } if !continues => {}
            Line::Continued { coverage, spread } if self.loose.is_empty() => {
                self.amend(coverage, spread)
            }
            Line::Count(reading)
                if reading.format != Format::Text
                    || reading.time_s.is_some()
                    || self.place == Place::Listing =>
            {
                self.loose.clear();
                self.count(&reading, number)?;
            }
            Line::Count(_) | Line::Continued { .. } => {
                self.loose.push((number, text.into()));
                if self.loose.len() > MOST_LOOSE {
                    self.accept_loose()?;
                }
            }
            // Among text, only what is within a listing is sure to be perf's.
            Line::Damaged { part, is_loose } if !is_loose || self.place == Place::Listing => {
                let error = Error::usage(format!(
                    "`{part:.80}` is damaged, or can be read in more than one way"
                ));
                return Err(self.locate(error, number));
            }
            Line::Cut => self.cut = Some(format!("line {number} is not whole, and was left out")),
            Line::Start => self.end_run()?,
            Line::Header { target, runs } => {
                // `--summary` puts a header between the intervals and their sums.
                if self.place == Place::Footer || !self.ledger.has_intervals() {
                    self.end_run()?;
                }
                self.ledger.name_run(target, runs);
                self.place = Place::Listing;
            }
            Line::Elapsed { seconds, error } => {
                self.accept_loose()?;
                self.notation.learn_decimal(seconds.decimal);
                (self.ledger.run.elapsed_s, self.ledger.run.error_s) = (Some(seconds.value), error);
                self.place = Place::Footer;
            }
            Line::User(seconds) => self.ledger.run.user_s = Some(seconds),
            Line::System(seconds) => self.ledger.run.system_s = Some(seconds),
            Line::Cpu(model) => self.ledger.name_cpu(model),
            Line::Damaged { .. } | Line::Other => {}
        }
        Ok(())
    }

    fn count(&mut self, reading: &Reading, number: usize) -> Result<()> {
        let open_s = self.ledger.run.time_s;
        if self.is_reordered(reading) {
            let error = Error::usage(
                "this count belongs to an earlier interval: the lines are not in perf's order",
            );
            return Err(self.locate(
                error.with_fix("sort them by their time: sort -s -n FILE"),
                number,
            ));
        }
        if self.place == Place::Footer
            || reading
                .time_s
                .zip(open_s)
                .is_some_and(|(time, open)| time < open)
        {
            self.end_run()?;
        }
        match (reading.time_s, self.ledger.run.time_s) {
            // The sums of `--summary`, which we make ourselves.
            (None, Some(_)) => {
                self.ledger.table.last = None;
                return Ok(());
            }
            (Some(time), Some(open)) if time > open => {
                self.notation.check(self.file)?;
                self.ledger.end_interval(true, false)?;
            }
            (Some(_), None) if self.ledger.has_open_run() => self.end_run()?,
            _ => {}
        }
        self.has_coverage |= reading.coverage.is_some();
        let coverage = reading.coverage.unwrap_or(1.0).min(1.0);
        let value = match reading.value {
            Value::Counted(value, spelling) => {
                Ok(self.notation.value(value, spelling, reading, number))
            }
            Value::NotCounted => Err(if coverage < 1.0 {
                Absence::Starved
            } else {
                Absence::Idle
            }),
            Value::NotSupported => Err(Absence::Unsupported),
        };
        self.ledger
            .add(reading, value, coverage)
            .map_err(|error| self.locate(error, number))
    }

    fn amend(&mut self, coverage: Option<f64>, spread: Option<f64>) {
        self.has_coverage |= coverage.is_some();
        if let Some(cell) = self.ledger.table.last_cell() {
            cell.amend(coverage.map(|coverage| coverage.min(1.0)), spread);
        }
    }

    /// Time goes back where another run starts, but no two runs have the same time to the nanosecond.
    fn is_reordered(&mut self, reading: &Reading) -> bool {
        let Some(time) = reading.time_s else {
            return false;
        };
        let (first, event, scope) = self
            .first
            .get_or_insert_with(|| (time, reading.event.to_string(), reading.scope.to_string()));
        time == *first
            && self.ledger.run.time_s.is_some_and(|open| time < open)
            && (*event != reading.event || *scope != reading.scope)
    }

    /// The loose lines turn out to be a listing that lacks its header.
    fn accept_loose(&mut self) -> Result<()> {
        let loose = std::mem::take(&mut self.loose);
        if loose.is_empty() || (self.place != Place::Footer && self.ledger.has_open_run()) {
            return Ok(());
        }
        if self.place == Place::Footer {
            self.end_run()?;
        }
        let mut parser = Parser::default();
        for (number, text) in loose {
            match parser.parse(&text) {
                Line::Count(reading) => self.count(&reading, number)?,
                Line::Continued { coverage, spread } => self.amend(coverage, spread),
                _ => {}
            }
        }
        self.place = Place::Listing;
        Ok(())
    }

    fn end_run(&mut self) -> Result<()> {
        self.loose.clear();
        self.place = Place::Outside;
        std::mem::take(&mut self.notation).check(self.file)?;
        self.ledger.end_run(true)
    }

    /// Whether a last line that has no end still says all that it should.
    fn is_whole(&self, line: &Line, text: &str) -> bool {
        let Line::Count(reading) = line else {
            let is_started = self.ledger.has_open_run() && self.place != Place::Footer;
            let is_like_count = text
                .trim_start()
                .starts_with(|sign: char| sign.is_ascii_digit() || "<{CS".contains(sign));
            let is_unread = matches!(line, Line::Other | Line::Damaged { .. });
            let is_in_remark = matches!(line, Line::Damaged { part, .. } if part.starts_with('(') && !part.ends_with(')'));
            return !is_in_remark
                && (!(is_unread && is_started && is_like_count) || text.contains(['#', '}']));
        };
        let ends_in = |part: &str| !part.is_empty() && text.ends_with(part);
        match reading.format {
            Format::Json => true,
            // The coverage has two decimals, unless a spreadsheet has dropped them.
            Format::Csv => {
                let digits = text.bytes().rev().take_while(u8::is_ascii_digit).count();
                digits == 0 || reading.coverage == Some(1.0) || reading.decimal.is_some()
            }
            Format::Text if reading.coverage.is_some() => true,
            Format::Text if text.contains('(') || ends_in(&reading.cgroup) || self.has_coverage => {
                false
            }
            Format::Text => {
                let is_plain =
                    is_event(&reading.event) && reading.event.chars().all(char::is_alphabetic);
                let is_closed = reading.event.matches('/').count() == 2;
                !ends_in(&reading.event)
                    || is_plain
                    || is_closed
                    || self.ledger.knows(&reading.event)
            }
        }
    }

    fn finish(mut self) -> Result<()> {
        if self.place == Place::Listing && !self.ledger.has_intervals() {
            self.cut
                .get_or_insert("it ends before perf's elapsed time".into());
        }
        if self.ledger.is_empty() {
            self.accept_loose()?;
        }
        if self.ledger.is_empty() {
            let fix = "give it the output of perf stat (text, -x or -j, without --metric-only), \
                       the file of toplev --perf-output, or a run saved as JSON";
            return Err(Error::usage(format!("{} holds no counts", self.file)).with_fix(fix));
        }
        let is_short = self.ledger.is_interval_short();
        if is_short {
            self.cut
                .get_or_insert("its last interval lacks some counts".into());
        }
        self.notation.check(self.file)?;
        self.ledger.end_run(!is_short)?;
        self.ledger.finish(self.file, self.cut)
    }
}
