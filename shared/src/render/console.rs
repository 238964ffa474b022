//! The standard streams that a tool writes to.

use super::{Screen, printable};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
};
use std::{
    io::{self, Write},
    os::fd::BorrowedFd,
    sync::{Arc, Mutex, PoisonError},
};

/// A tool's stdout and stderr, and what is known of them.
#[derive(Clone)]
pub struct Console {
    /// The stream for results.
    pub stdout: Stream,
    /// Whether a person reads stdout, so that text is the default format.
    pub stdout_is_terminal: bool,
    /// Whether stdout is a pipe, at whose other end a tool may wait for our run.
    pub stdout_is_pipe: bool,
    /// Whether stdout is a regular file, and not the one that stderr is.
    pub stdout_is_own_file: bool,
    /// The value of `TDTOOLS_FORMAT`, which names the format of stdout where no option does.
    pub default_format: Option<String>,
    /// What text on stdout may look like.
    pub screen: Screen,
    /// The stream for errors, and for notes that the format cannot hold.
    pub stderr: Stream,
}

/// A writer whose clones all write to the same place.
#[derive(Clone)]
pub struct Stream(Arc<Mutex<dyn Write + Send>>);

impl Stream {
    /// Wraps a writer so that it can be shared.
    pub fn new(writer: impl Write + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(writer)))
    }

    /// Writes to a standard stream, and waits for room even if that does not block. The workload
    /// shares the stream, and may have made it so.
    pub fn of_descriptor(descriptor: BorrowedFd<'static>) -> Self {
        Self::new(Blocking(descriptor))
    }

    /// Writes a message and its fix. A failure is ignored, since it is no reason to lose the
    /// result.
    pub fn say(&mut self, message: &str, fix: Option<&str>) {
        let fix = fix
            .map(|fix| format!("  {}\n", printable(fix)))
            .unwrap_or_default();
        let _ = self.write_all(format!("{}\n{fix}", printable(message)).as_bytes());
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .flush()
    }
}

/// A descriptor whose writes wait for room, whatever its flags say.
struct Blocking(BorrowedFd<'static>);

impl Write for Blocking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match rustix::io::write(self.0, bytes) {
                Err(Errno::AGAIN) => poll(&mut [PollFd::new(&self.0, PollFlags::OUT)], None)?,
                written => return Ok(written?),
            };
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
