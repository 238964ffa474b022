//! A spinner on stderr for long runs, with the tree as it grows.

use crate::{record::Record, target::before_leaving_terminal};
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

    /// Shows the time, and the tree if `records` has nodes, out of the way of what a workload prints.
    pub fn show(&mut self, elapsed: Duration, records: &[Record]) {
        if self.wanted() {
            let message = format!("measuring, {:.1} s\n{}", elapsed.as_secs_f64(), super::text::glimpse(records));
            self.draw(message, || ProgressDrawTarget::term_like(Box::new(Footer::default())));
        }
    }

    /// Shows a message of the tool's own, such as how much of a file has been read.
    pub fn say(&mut self, message: String) {
        self.draw(message, ProgressDrawTarget::stderr);
    }

    fn draw(&mut self, message: String, target: fn() -> ProgressDrawTarget) {
        if !self.wanted() {
            return;
        }
        self.due = Some(Instant::now() + REDRAW);
        // A job in the background must leave the terminal alone.
        if rustix::termios::tcgetpgrp(io::stderr()) == Ok(rustix::process::getpgrp()) {
            let bar = self.bar.get_or_insert_with(|| {
                ProgressBar::with_draw_target(None, target()).with_style(ProgressStyle::default_spinner())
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

/// Keeps the last rows of the terminal, and lets the rest scroll. The usual way, to erase lines upwards before each
/// redraw, would erase what the workload has printed since.
#[derive(Debug, Default)]
struct Footer(Mutex<String>);

impl TermLike for Footer {
    fn width(&self) -> u16 {
        // Lines are cut by the terminal, not wrapped.
        1000
    }

    fn height(&self) -> u16 {
        u16::MAX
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
        let frame = mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        let rows = rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_row.into());
        let lines: Vec<_> = frame.trim().lines().map(str::trim_end).take(rows * 2 / 3).collect();
        before_leaving_terminal((!lines.is_empty()).then_some(ERASE_FOOTER));
        io::stderr().write_all(footer(&lines, rows).as_bytes())
    }
}

/// Lets all rows scroll again, and erases those below the cursor. It does so from one column on, since tmux copies a
/// screen that is erased from its corner into the history.
const ERASE_FOOTER: &str = "\x1b7\x1b[r\x1b8\x1b[K\x1b[C\x1b[J\x1b8";

/// Replaces the footer, and leaves the cursor where it was.
fn footer(lines: &[&str], rows: usize) -> String {
    const SAVE: &str = "\x1b7";
    const RESTORE: &str = "\x1b8";
    const DOWN: &str = "\x1bD";
    const UP: &str = "\x1bM";
    const NO_WRAP: &str = "\x1b[?7l";
    const WRAP: &str = "\x1b[?7h";
    if lines.is_empty() {
        return ERASE_FOOTER.into();
    }
    let (room, last) = (DOWN.repeat(lines.len()) + &UP.repeat(lines.len()), rows - lines.len());
    let (scroll_above, to_footer) = (format!("\x1b[1;{last}r"), format!("\x1b[{}H", last + 1));
    [ERASE_FOOTER, &room, SAVE, &scroll_above, &to_footer, NO_WRAP, &lines.join("\r\n"), WRAP, RESTORE].concat()
}
