//! Keeps the last rows of the terminal, and lets the rest scroll. The usual way, to erase lines
//! upwards before each redraw, would erase what the workload has printed since.

use crate::target::before_leaving_terminal;
use std::io::{self, Write};

/// Lets all rows scroll again, and erases those below the cursor. It does so from one column on,
/// since tmux copies a screen that is erased from its corner into the history.
const ERASE: &str = "\x1b7\x1b[r\x1b8\x1b[K\x1b[C\x1b[J\x1b8";
const SAVE: &str = "\x1b7";
const RESTORE: &str = "\x1b8";
const DOWN: &str = "\x1bD";
const UP: &str = "\x1bM";
const NO_WRAP: &str = "\x1b[?7l";
const WRAP: &str = "\x1b[?7h";

/// The last rows of the terminal. Dropping it gives them back.
pub(super) struct Footer;

impl Footer {
    /// Shows `text` in the last rows, and leaves the cursor where it was.
    pub fn draw(&self, text: &str) -> io::Result<()> {
        let rows = usize::from(rustix::termios::tcgetwinsize(io::stderr())?.ws_row);
        let lines: Vec<_> = text.trim().lines().take(rows * 2 / 3).collect();
        if lines.is_empty() {
            return Ok(());
        }

        let room = DOWN.repeat(lines.len()) + &UP.repeat(lines.len());
        let last_scrolling_row = rows - lines.len();
        let scroll_above = format!("\x1b[1;{last_scrolling_row}r");
        let to_footer = format!("\x1b[{}H", last_scrolling_row + 1);
        let frame = [
            ERASE,
            &room,
            SAVE,
            &scroll_above,
            &to_footer,
            NO_WRAP,
            &lines.join("\r\n"),
            WRAP,
            RESTORE,
        ];

        // This is set at each draw, since Ctrl-Z uses it up.
        before_leaving_terminal(Some(ERASE));
        io::stderr().write_all(frame.concat().as_bytes())
    }
}

impl Drop for Footer {
    fn drop(&mut self) {
        before_leaving_terminal(None);
        let _ = io::stderr().write_all(ERASE.as_bytes());
    }
}
