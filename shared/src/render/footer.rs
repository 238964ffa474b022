//! Keeps the last rows of the terminal, and lets the rest scroll. The usual way, to erase lines upwards before each
//! redraw, would erase what the workload has printed since.

use crate::target::before_leaving_terminal;
use std::{
    io::{self, PipeWriter, Write},
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    thread,
};

/// Lets all rows scroll again, and erases those below the cursor. It does so from one column on, since tmux copies a
/// screen that is erased from its corner into the history.
const ERASE: &str = "\x1b7\x1b[r\x1b8\x1b[K\x1b[C\x1b[J\x1b8";
const SAVE: &str = "\x1b7";
const RESTORE: &str = "\x1b8";
const DOWN: &str = "\x1bD";
const UP: &str = "\x1bM";
const NO_WRAP: &str = "\x1b[?7l";
const WRAP: &str = "\x1b[?7h";

/// Dropping it gives the rows back.
pub(super) struct Footer {
    /// To a shell that gives them back if we are killed, which closes the pipe before a line has come.
    heir: PipeWriter,
}

impl Footer {
    pub fn new() -> io::Result<Self> {
        let (reader, heir) = io::pipe()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"read -r line || printf %s "$0" >&2"#, ERASE]).env_clear();
        // In its own group it outlives a signal to the job.
        shell.stdin(reader).stdout(Stdio::null()).process_group(0);
        // A child of this thread would be taken for the workload's.
        thread::Builder::new().spawn(move || shell.status())?;
        Ok(Self { heir })
    }

    /// Leaves the cursor where it was.
    pub fn draw(&self, text: &str) -> io::Result<()> {
        let rows = usize::from(rustix::termios::tcgetwinsize(io::stderr())?.ws_row);
        let lines: Vec<_> = text.trim().lines().take(rows * 2 / 3).collect();
        if lines.is_empty() {
            return Ok(());
        }
        let (room, last) = (DOWN.repeat(lines.len()) + &UP.repeat(lines.len()), rows - lines.len());
        let (scroll_above, to_footer) = (format!("\x1b[1;{last}r"), format!("\x1b[{}H", last + 1));
        let frame = [ERASE, &room, SAVE, &scroll_above, &to_footer, NO_WRAP, &lines.join("\r\n"), WRAP, RESTORE];
        // Each time, as Ctrl-Z uses it up.
        before_leaving_terminal(Some(ERASE));
        io::stderr().write_all(frame.concat().as_bytes())
    }
}

impl Drop for Footer {
    fn drop(&mut self) {
        before_leaving_terminal(None);
        let _ = io::stderr().write_all(ERASE.as_bytes());
        let _ = self.heir.write_all(b"\n");
    }
}
