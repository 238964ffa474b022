//! perf's `--control` protocol, by which another program starts and stops the counting.

use super::sys;
use crate::{Error, Result};
use rustix::{
    event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll},
    fs::{Mode, OFlags},
};
use std::{
    fmt,
    fs::File,
    io::{self, Read, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::FileTypeExt,
    },
    str::FromStr,
    sync::Arc,
};

/// How much one call of `next` reads, so that a flood cannot stall the counting.
const READ_LIMIT: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Enable,
    Disable,
    Stop,
    /// Only wants its acknowledgement. Commands that we do not know count as this, so their sender goes on.
    Ping,
}

/// Opened by parsing `fd:CTL[,ACK]` or `fifo:CTL[,ACK]`. It iterates over the commands that have arrived.
#[derive(Debug, Clone)]
pub struct Control {
    /// The text that was parsed.
    spelling: String,
    commands: Arc<File>,
    acknowledgements: Option<Arc<File>>,
}

impl fmt::Display for Control {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.spelling)
    }
}

impl FromStr for Control {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (open, names): (fn(&str) -> io::Result<File>, _) = match text.split_once(':') {
            Some(("fd", names)) => (open_descriptor, names),
            Some(("fifo", names)) => (open_fifo, names),
            _ => {
                return Err(Error::usage(format!(
                    "--control takes fd:CTL[,ACK] or fifo:CTL[,ACK], not `{text}`"
                )));
            }
        };
        let open = |name| {
            open(name)
                .map(Arc::new)
                .map_err(|error| Error::io(format!("--control `{name}`"), error))
        };
        let (commands, acknowledgements) = names.split_once(',').unwrap_or((names, ""));
        let acknowledgements = (!acknowledgements.is_empty()).then(|| open(acknowledgements));
        Ok(Self {
            spelling: text.into(),
            commands: open(commands)?,
            acknowledgements: acknowledgements.transpose()?,
        })
    }
}

fn open_descriptor(number: &str) -> io::Result<File> {
    sys::duplicate(
        number
            .parse()
            .map_err(|_| io::Error::other("not the number of a descriptor"))?,
    )
}

/// Open for writing too, it neither waits for the other side nor ends when that closes.
fn open_fifo(path: &str) -> io::Result<File> {
    let file = File::from(rustix::fs::open(
        path,
        OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    )?);
    if file.metadata()?.file_type().is_fifo() {
        Ok(file)
    } else {
        Err(io::Error::other("not a FIFO; see mkfifo"))
    }
}

impl Control {
    /// Readable when `next` may have a command.
    pub fn fd(&self) -> BorrowedFd<'_> {
        self.commands.as_fd()
    }

    /// A controller that has gone, or that reads no acknowledgements, loses it.
    pub fn acknowledge(&self) {
        if let Some(mut file) = self
            .acknowledgements
            .as_deref()
            .filter(|file| is_ready(file, PollFlags::OUT))
        {
            // Controllers written for perf read five bytes.
            let _ = file.write_all(b"ack\n\0");
        }
    }

    /// By single bytes, so that `fd` stays readable while commands are left.
    fn next_byte(&mut self) -> Option<u8> {
        let mut byte = [0];
        if !is_ready(&self.commands, PollFlags::IN) {
            return None;
        }
        if self.commands.read_exact(&mut byte).is_err() {
            // The writer has gone. This stand-in is never readable.
            self.commands = Arc::new(eventfd(0, EventfdFlags::CLOEXEC).ok()?.into());
            return None;
        }
        Some(byte[0])
    }
}

impl Iterator for Control {
    type Item = Command;

    /// Never blocks. A command ends with its line, a NUL, or what has been written.
    fn next(&mut self) -> Option<Command> {
        let ends = |byte: &u8| matches!(byte, b'\n' | 0);
        let bytes = std::iter::from_fn(|| self.next_byte()).take(READ_LIMIT);
        let line: Vec<_> = bytes
            .skip_while(|byte| ends(byte) || byte.is_ascii_whitespace())
            .take_while(|byte| !ends(byte))
            .collect();
        Some(
            match String::from_utf8_lossy(&line).split_whitespace().next()? {
                "enable" => Command::Enable,
                "disable" => Command::Disable,
                "stop" => Command::Stop,
                _ => Command::Ping,
            },
        )
    }
}

fn is_ready(file: &File, flags: PollFlags) -> bool {
    poll(&mut [PollFd::new(file, flags)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}
