//! Turns the output of `perf stat` into the records that a run of our own would have given.
//!
//! perf's output is made for people, and leaves much unsaid. It does not name the CPU. It has no
//! mark between intervals, and in CSV and JSON none between runs. It repeats an event for each
//! group that has it, writes numbers in the user's locale, and may be mixed with the program's own
//! output. A file may also be gigabytes long, or a pipe from a running perf. So it is read in one
//! pass, which keeps only the counts of the open interval and the sums of those before it:
//!
//! 1. `line_reader` gives clean lines, and `syntax::Parser` tells what each says by itself.
//! 2. `run_reader` adds the context: which counts are really perf's, and where an interval or a
//!    run ends. `notation` settles numbers such as `1.234` by the other numbers of their run.
//! 3. `table` has a cell for each scope and event, which takes the lines of the open interval.
//! 4. When the interval ends, `importer` closes each cell into an `ImportedCount`, adds CPUs into
//!    cores or sockets (`regrouper`) and short intervals into long ones (`window`) if that was
//!    asked for, and adds the counts to the sums of the run.
//! 5. `cpu` decides which CPU the file is from, `binding` finds each name in that CPU's catalog,
//!    and `report` evaluates the formulas, for each interval and at last for the sums. Where perf
//!    has hidden the counts, `printed_tree` makes nodes of the percentages that it printed.
//!
//! For example, this is from `perf stat -x, -I1000`, with `slots` in two groups that took turns:
//!
//! ```text
//! 1.000000000,4000,,slots,750000000,75.00,,
//! 1.000000000,1100,,topdown-retiring,750000000,75.00,,
//! 1.000000000,5600,,slots,250000000,25.00,,
//! 2.000000000,6000,,slots,1000000000,100.00,,
//! ```
//!
//! The first and third lines go to one cell. perf has scaled each up to the whole second, so they
//! are two estimates of one number, and are weighted by their coverage: 0.75 * 4000 + 0.25 * 5600
//! makes 4400 slots, with a coverage of 100%. The later time on the fourth line is the only sign
//! that the first interval has ended, so its records are written then. The end of the file ends
//! the second interval, and the run has 10400 slots. That interval has fewer lines than the one
//! before, so a note says that the file seems to be cut off, and the run's ratios leave it out.

mod binding;
mod cpu;
mod event_name;
mod imported_count;
mod importer;
mod line_reader;
mod notation;
mod percentage_block;
mod printed_tree;
mod regrouper;
mod report;
mod run_reader;
mod table;
mod window;

use super::{
    Job,
    input::Input,
    syntax::{Format, Line, Parser},
};
use importer::PerfStatImporter;
use line_reader::LineReader;
use run_reader::RunReader;
use shared::{Result, probe::RecordSink};
use std::collections::VecDeque;

/// The most lines before the first count that are read again once it has shown the separator.
const MOST_REREAD_LINES: usize = 16;

/// Reads a file of `perf stat`, and gives its records to `sink`.
pub fn import(input: Input, job: &Job, sink: &mut dyn RecordSink) -> Result<()> {
    let mut reader = RunReader::new(&input.name, PerfStatImporter::new(job, sink));
    let mut lines = LineReader::new(input.bytes);
    let mut parser = Parser::default();
    let mut buffer = String::new();
    let mut unparsed_lines = VecDeque::new();

    while lines
        .read(&mut buffer)
        .map_err(|error| reader.locate(error, lines.number))?
    {
        let text = take_leading_objects(&buffer, lines.number, &mut parser, &mut reader)?;
        let mut line = parser.parse(text);

        // A damaged line of CSV is told from other text only once the separator is known.
        match &line {
            Line::Other if reader.has_no_counts() => {
                if unparsed_lines.len() == MOST_REREAD_LINES {
                    unparsed_lines.pop_front();
                }
                unparsed_lines.push_back((lines.number, text.to_owned()));
            }
            Line::Count(reading) if reading.format == Format::Csv => {
                while let Some((number, text)) = unparsed_lines.pop_front() {
                    reader.take(parser.parse(&text), &text, number)?;
                }
            }
            _ => {}
        }

        if !lines.has_newline && !reader.is_complete(&line, text) {
            line = Line::Cut;
        }
        reader.take(line, text, lines.number)?;
    }

    reader.finish()
}

/// Takes all but the last object of a line that `jq -sc` made of a whole file, and returns the
/// rest. Any other line is returned as it is.
fn take_leading_objects<'a>(
    mut text: &'a str,
    line_number: usize,
    parser: &mut Parser,
    reader: &mut RunReader,
) -> Result<&'a str> {
    if text.starts_with("[{\"") {
        while let Some(end) = text.find("},{\"") {
            let object = &text[..=end];
            reader.take(parser.parse(object), object, line_number)?;
            text = &text[end + 2..];
        }
    }
    Ok(text)
}
