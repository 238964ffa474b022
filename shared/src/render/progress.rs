//! A spinner on stderr for long runs, with the tree as it grows.

use crate::record::Record;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle, TermLike};
use std::{
    io::{self, Write},
    mem,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

const FIRST_DRAW: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(200);

/// Draws only when told to, so it needs no thread. Dropping it clears what it drew.
pub struct Progress {
    /// None where nothing is ever drawn.
    due: Option<Instant>,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub fn new(stderr_is_terminal: bool) -> Self {
        let capable = stderr_is_terminal && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        Self { due: capable.then(|| Instant::now() + FIRST_DRAW), bar: None }
    }

    /// Whether it is time for a redraw.
    pub fn wanted(&self) -> bool {
        self.due.is_some_and(|due| Instant::now() >= due)
    }

    /// Shows the time, and the tree if `records` has nodes.
    pub fn show(&mut self, elapsed: Duration, records: &[Record]) {
        if self.wanted() {
            self.say(format!("measuring, {:.1} s\n{}", elapsed.as_secs_f64(), super::text::glimpse(records)));
        }
    }

    /// Shows a message of the tool's own, such as how much of a file has been read.
    pub fn say(&mut self, message: String) {
        if !self.wanted() {
            return;
        }
        self.due = Some(Instant::now() + REDRAW);
        // A job in the background must leave the terminal alone.
        if rustix::termios::tcgetpgrp(io::stderr()) == Ok(rustix::process::getpgrp()) {
            let bar = self.bar.get_or_insert_with(|| {
                let target = ProgressDrawTarget::term_like(Box::new(BelowCursor::default()));
                ProgressBar::with_draw_target(None, target).with_style(ProgressStyle::default_spinner())
            });
            bar.set_message(message);
            bar.tick();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

/// Draws under the cursor and puts the cursor back. The usual way, to erase lines upwards before each redraw,
/// would erase what the workload has printed since.
#[derive(Debug, Default)]
struct BelowCursor(Mutex<String>);

impl TermLike for BelowCursor {
    fn width(&self) -> u16 {
        // Lines are cut by the terminal, not wrapped.
        1000
    }

    fn height(&self) -> u16 {
        rustix::termios::tcgetwinsize(io::stderr()).ok().and_then(|size| size.ws_row.checked_sub(2)).unwrap_or(20)
    }

    fn move_cursor_up(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_down(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_right(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_left(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        Ok(())
    }

    fn write_line(&self, line: &str) -> io::Result<()> {
        self.write_str(&format!("{line}\n"))
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        // indicatif ends a line by filling it with spaces.
        let text = if !text.is_empty() && text.bytes().all(|byte| byte == b' ') { "\n" } else { text };
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push_str(text);
        Ok(())
    }

    fn flush(&self) -> io::Result<()> {
        const ERASE_BELOW: &str = "\x1b[J";
        const DOWN: &str = "\x1bD";
        const UP: &str = "\x1bM";
        const SAVE_AND_STOP_WRAPPING: &str = "\x1b7\x1b[?7l";
        const WRAP_AND_RESTORE: &str = "\x1b[?7h\x1b8";
        let frame = mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        let lines: Vec<_> = frame.trim().lines().map(|line| format!("\r\n{}", line.trim_end())).collect();
        // Scrolling first keeps the saved position true.
        let room = DOWN.repeat(lines.len()) + &UP.repeat(lines.len());
        let frame = [ERASE_BELOW, &room, SAVE_AND_STOP_WRAPPING, &lines.concat(), WRAP_AND_RESTORE].concat();
        io::stderr().write_all(frame.as_bytes())
    }
}
