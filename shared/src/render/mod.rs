//! Records into JSON Lines, text, CSV, HTML, Markdown and Prometheus's format.
//!
//! A tool writes its records to an [`Output`], which hands them to the renderer of the chosen
//! [`Format`] and sends the bytes to stdout or a file. A renderer sees only records, so a saved run
//! shows as the live one did. The records come in this order:
//!
//! ```text
//! count.. node.. value.. finding..    for each scope of each interval, and then of the whole run
//! phase..                             after a scope's findings, if its bottleneck changes
//! change..                            with a baseline
//! profile hotspot.. stack..           for each sampled event
//! run                                 last; notes come at any time
//! ```
//!
//! JSON Lines and CSV write each record as it comes. Text and HTML gather the records in a report,
//! and lay that out at the end. The wording that they share is in `words` and `number`.

mod attribution;
mod branches;
mod cause;
mod change;
mod channel;
mod command;
mod console;
mod csv;
mod ending;
mod file;
mod file_name;
mod format;
mod functions;
mod gain;
mod html;
mod live_output;
mod markdown;
mod number;
mod outline;
mod output;
pub mod page;
mod phase;
mod progress;
mod prometheus;
mod regions;
mod relay;
mod report;
mod rescue;
mod sink;
mod stack_summary;
mod text;
mod time;
mod words;

pub use command::{quoted, run_arguments, run_command};
pub use console::{Console, Stream};
pub use file::WholeFile;
pub use format::{Format, OutputArgs};
pub use live_output::LiveOutput;
pub use output::Output;
pub use progress::Progress;
pub use prometheus::Exposition;
pub use text::{FUNCTIONS_WITH_LINES, Screen};

use crate::record::Record;
use std::{borrow::Cow, io};

/// How much of the records the text shows.
#[derive(Debug, Clone, Copy, Default)]
pub struct View {
    /// Whether to show everything, such as the nodes that are under their threshold.
    pub all_nodes: bool,
}

/// Turns records into the bytes of one format, which it adds to `out`.
trait Renderer: Send {
    fn record(&mut self, record: Record, out: &mut Vec<u8>) -> io::Result<()>;

    /// Tells that all the records of an interval have come.
    fn end_interval(&mut self, _out: &mut Vec<u8>) -> io::Result<()> {
        Ok(())
    }

    /// Writes the latest state while the run goes on, in a format that holds only that.
    fn snapshot(&self, _out: &mut Vec<u8>) -> io::Result<()> {
        Ok(())
    }

    /// Tells that no more records will come.
    fn finish(&mut self, _out: &mut Vec<u8>) -> io::Result<()> {
        Ok(())
    }
}

/// Escapes the characters of users' text that would steer a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    // A fold has no early exit, so the compiler checks many bytes at a time.
    let is_plain = text
        .bytes()
        .fold(true, |plain, byte| plain & (b' '..=b'~').contains(&byte));
    if is_plain || !text.contains(steers_terminal) {
        return text.into();
    }

    let mut escaped = String::new();
    for c in text.chars() {
        if steers_terminal(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// Whether `c` is a control character, or a mark that reorders text or breaks a line.
fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
