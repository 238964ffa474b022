//! What stderr shows during a long job: a spinner, or the tree as it grows.

use super::{footer::Footer, text::preview};
use crate::record::Record;
use indicatif::{ProgressBar, ProgressFinish};
use std::{
    io,
    time::{Duration, Instant},
};

const FIRST_DRAW: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(200);

/// The progress display on stderr. It draws only when told to, so it needs no thread. Dropping it
/// clears what it drew.
pub struct Progress {
    /// The earliest time for the next draw. A display that never draws has none.
    due: Option<Instant>,
    spinner: Option<ProgressBar>,
    footer: Option<Footer>,
}

impl Progress {
    /// Makes a display, which draws only on a terminal that can move its cursor.
    pub fn new(stderr_is_terminal: bool) -> Self {
        let capable =
            stderr_is_terminal && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        Self {
            due: capable.then(|| Instant::now() + FIRST_DRAW),
            spinner: None,
            footer: None,
        }
    }

    /// Whether it is time for a redraw.
    pub fn wanted(&self) -> bool {
        self.due.is_some_and(|due| Instant::now() >= due)
    }

    /// Shows the time, and the tree if `records` has nodes, below what a workload prints.
    pub fn show(&mut self, elapsed: Duration, records: &[Record]) {
        if self.take_turn() {
            let text = format!(
                "measuring, {:.1} s\n{}",
                elapsed.as_secs_f64(),
                preview(records)
            );
            // A terminal that has gone is no reason to stop measuring.
            let _ = self.footer.get_or_insert_with(|| Footer).draw(&text);
        }
    }

    /// Shows a message of the tool's own, such as how much of a file has been read.
    pub fn say(&mut self, message: String) {
        if self.take_turn() {
            let new = || ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
            let spinner = self.spinner.get_or_insert_with(new);
            spinner.set_message(message);
            spinner.tick();
        }
    }

    /// Whether to draw now. A job in the background must leave the terminal alone.
    fn take_turn(&mut self) -> bool {
        if !self.wanted() {
            return false;
        }
        self.due = Some(Instant::now() + REDRAW);
        rustix::termios::tcgetpgrp(io::stderr()) == Ok(rustix::process::getpgrp())
    }
}
