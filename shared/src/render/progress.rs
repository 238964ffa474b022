//! What stderr shows during a long job: a spinner, or the tree as it grows.
//!
//! A redraw erases the lines above the cursor, which is safe only while nobody else writes there.
//! So there is no display beside a workload that has our terminal. The display sets no mode of the
//! terminal, and so leaves nothing to undo, however the tool ends.

use super::text::preview;
use crate::{
    record::Record,
    target::{TargetArgs, sys},
};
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
}

impl Progress {
    /// Makes a display on stderr, which draws only on a terminal that can move its cursor.
    pub(crate) fn on_terminal() -> Self {
        if std::env::var_os("TERM").is_none_or(|term| term == "dumb") {
            return Self::hidden();
        }
        Self {
            due: Some(Instant::now() + FIRST_DRAW),
            spinner: None,
        }
    }

    /// Makes a display that never draws.
    pub fn hidden() -> Self {
        Self {
            due: None,
            spinner: None,
        }
    }

    /// Hides the display if the target may write to our terminal.
    pub fn beside(self, target: &TargetArgs) -> Self {
        if self.due.is_some() && shares_terminal(target) {
            log::debug!("the target shares the terminal, so no progress is shown");
            return Self::hidden();
        }
        self
    }

    /// Whether it is time for a redraw.
    pub fn wanted(&self) -> bool {
        self.due.is_some_and(|due| Instant::now() >= due)
    }

    /// Shows the time, and the tree if `records` has nodes.
    pub fn show(&mut self, elapsed: Duration, records: &[Record]) {
        if self.wanted() {
            let seconds = elapsed.as_secs_f64();
            let text = format!("measuring, {seconds:.1} s\n{}", preview(records));
            self.say(text.trim_end().into());
        }
    }

    /// Shows a message of the tool's own, such as how much of a file has been read.
    pub fn say(&mut self, message: String) {
        if !self.wanted() {
            return;
        }
        self.due = Some(Instant::now() + REDRAW);

        if is_in_foreground() {
            let spinner = self.spinner.get_or_insert_with(new_spinner);
            spinner.set_message(message);
            spinner.tick();
        }
    }
}

fn new_spinner() -> ProgressBar {
    ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear)
}

/// Whether the terminal is ours to draw on. A job in the background must leave it alone.
fn is_in_foreground() -> bool {
    sys::is_in_foreground(io::stderr())
}

/// Whether the target has our terminal. A command inherits it, and a running task may have been
/// started from the same shell.
fn shares_terminal(target: &TargetArgs) -> bool {
    let mut tasks = target.pid.iter().chain(&target.tid);
    !target.command.is_empty() || tasks.any(|&task| writes_to_terminal(task))
}

fn writes_to_terminal(task: u32) -> bool {
    let Ok(terminal) = rustix::fs::fstat(io::stderr()) else {
        return false;
    };
    [1, 2].iter().any(|descriptor| {
        let path = crate::target::procfs::process_path(task, &format!("fd/{descriptor}"));
        rustix::fs::stat(path.unwrap_or_default())
            .is_ok_and(|file| file.st_rdev == terminal.st_rdev)
    })
}
