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

/// What a controller asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Command {
    /// Start observing.
    Enable,
    /// Pause observing.
    Disable,
    /// End the run.
    Stop,
    /// Only acknowledge. A command that we do not know counts as this, so that its sender goes on.
    Ping,
}

/// A control channel, which is opened by parsing `fd:CTL[,ACK]` or `fifo:CTL[,ACK]`. It iterates
/// over the commands that have arrived.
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

        let open_named = |name| match open(name) {
            Ok(file) => Ok(Arc::new(file)),
            Err(error) => Err(Error::io(format!("--control `{name}`"), error)),
        };
        let (commands, acknowledgements) = names.split_once(',').unwrap_or((names, ""));
        Ok(Self {
            spelling: text.into(),
            commands: open_named(commands)?,
            acknowledgements: match acknowledgements {
                "" => None,
                name => Some(open_named(name)?),
            },
        })
    }
}

fn open_descriptor(number: &str) -> io::Result<File> {
    let Ok(number) = number.parse() else {
        return Err(io::Error::other("not the number of a descriptor"));
    };
    sys::duplicate(number)
}

/// Opens a FIFO for writing too, so that it neither waits for the other side nor ends when that
/// side closes.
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
    /// A descriptor that is readable when `next` may have a command.
    pub fn fd(&self) -> BorrowedFd<'_> {
        self.commands.as_fd()
    }

    /// Tells the controller that its command is done, unless it has gone or does not read.
    pub fn acknowledge(&self) {
        if let Some(mut file) = self.acknowledgements.as_deref()
            && is_ready(file, PollFlags::OUT)
        {
            // Controllers written for perf read five bytes.
            let _ = file.write_all(b"ack\n\0");
        }
    }

    /// Reads a single byte, so that `fd` stays readable while commands are left.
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

    /// Takes a command without blocking. One ends with its line, a NUL, or what has been written.
    fn next(&mut self) -> Option<Command> {
        let line: Vec<_> = std::iter::from_fn(|| self.next_byte())
            .take(READ_LIMIT)
            .skip_while(|&byte| ends_command(byte) || byte.is_ascii_whitespace())
            .take_while(|&byte| !ends_command(byte))
            .collect();

        let command = match String::from_utf8_lossy(&line).split_whitespace().next()? {
            "enable" => Command::Enable,
            "disable" => Command::Disable,
            "stop" => Command::Stop,
            _ => Command::Ping,
        };
        Some(command)
    }
}

fn ends_command(byte: u8) -> bool {
    matches!(byte, b'\n' | 0)
}

fn is_ready(file: &File, flags: PollFlags) -> bool {
    poll(&mut [PollFd::new(file, flags)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}
