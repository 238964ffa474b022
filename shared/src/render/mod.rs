//! Records into JSON Lines, text, CSV, HTML and Prometheus's format.
//!
//! A renderer sees only records. Notes come at any time. For each interval, and then for the whole run, each scope
//! has its counts, nodes, values and findings. Changes follow, and `run` is last.

mod change;
mod channel;
mod command;
mod console;
mod csv;
mod file;
mod footer;
mod format;
mod html;
mod number;
mod outline;
mod output;
pub mod page;
mod place;
mod progress;
mod prometheus;
mod report;
mod stage;
mod text;
mod words;

pub use console::{Console, Stream};
pub use file::WholeFile;
pub use format::{Format, OutputArgs};
pub use output::Output;
pub use progress::Progress;
pub use prometheus::Exposition;
pub use stage::LiveOutput;
pub use text::{FUNCTIONS_WITH_LINES, Screen};

use crate::record::Record;
use std::{borrow::Cow, io};

/// How much of the records the text shows.
#[derive(Debug, Clone, Copy, Default)]
pub struct View {
    /// Also the nodes under their threshold.
    pub all_nodes: bool,
}

/// Turns records into the bytes of one format, which it adds to `out`.
trait Renderer: Send {
    fn record(&mut self, record: &Record, out: &mut Vec<u8>) -> io::Result<()>;

    fn end_interval(&mut self, _out: &mut Vec<u8>) -> io::Result<()> {
        Ok(())
    }

    /// For a format that holds only the latest state: that state, while the run goes on.
    fn snapshot(&self, _out: &mut Vec<u8>) -> io::Result<()> {
        Ok(())
    }

    fn finish(&mut self, _out: &mut Vec<u8>) -> io::Result<()> {
        Ok(())
    }
}

/// Users' text, with what would steer a terminal escaped.
pub fn printable(text: &str) -> Cow<'_, str> {
    // The ranges are the marks that reorder text or break a line.
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // Without an early exit, this takes many bytes at a time.
    let is_plain = text
        .bytes()
        .fold(true, |plain, byte| plain & (b' '..=b'~').contains(&byte));
    if is_plain || !text.contains(steers) {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if steers(c) {
                c.escape_default().to_string()
            } else {
                c.into()
            }
        })
        .collect()
}
