//! Where rendered bytes go, and what becomes of them when that place is slow or full.

use super::{Stream, WholeFile, file::cannot_write, relay::Relay, rescue};
use crate::{Error, Result};
use std::{
    fs::File,
    io::{self, Write},
};

/// The destination of one format's bytes, and the way by which they get there.
pub(super) struct Sink {
    destination: Destination,
    route: Route,
}

enum Destination {
    Stdout(Stream),
    File(Box<WholeFile>),
}

enum Route {
    /// A write waits for the reader, and a failure ends the tool.
    Direct,
    /// As `Direct`, but after a failure the bytes are kept, since they cost a run.
    Guarded { has_written: bool },
    /// A write has failed with `error`, so the bytes go to a `spare` file.
    Rescued { spare: File, error: Error },
    /// A thread waits for the reader, since the run goes on.
    Relayed(Relay),
}

impl Sink {
    pub fn stdout(stream: Stream) -> Self {
        Self {
            destination: Destination::Stdout(stream),
            route: Route::Direct,
        }
    }

    pub fn to_file(file: WholeFile) -> Self {
        Self {
            destination: Destination::File(file.into()),
            route: Route::Direct,
        }
    }

    /// The file of `-o`, if that is the destination.
    pub fn file(&self) -> Option<&WholeFile> {
        match &self.destination {
            Destination::File(file) => Some(file),
            Destination::Stdout(_) => None,
        }
    }

    pub fn file_mut(&mut self) -> Option<&mut WholeFile> {
        match &mut self.destination {
            Destination::File(file) => Some(file),
            Destination::Stdout(_) => None,
        }
    }

    /// Has a failed write keep the result elsewhere. A file that is replaced sees to that itself.
    pub fn guard(&mut self) {
        if self.file().is_none_or(WholeFile::is_direct) {
            self.route = Route::Guarded { has_written: false };
        }
    }

    /// Has later writes return at once, however slow the reader is.
    pub fn stop_waiting(&mut self) {
        if !matches!(self.route, Route::Direct | Route::Guarded { .. }) {
            return;
        }
        let relay = match &mut self.destination {
            Destination::Stdout(stream) => Relay::start(stream.clone()),
            Destination::File(file) if file.is_direct() => {
                file.file().try_clone().and_then(Relay::start)
            }
            Destination::File(_) => return,
        };

        // At the limit on threads, a run that waits for its reader is better than none.
        match relay {
            Ok(relay) => self.route = Route::Relayed(relay),
            Err(error) => log::debug!("cannot start a thread for the output: {error}"),
        }
    }

    /// How many bytes wait for the reader.
    pub fn backlog(&self) -> usize {
        match &self.route {
            Route::Relayed(relay) => relay.backlog(),
            _ => 0,
        }
    }

    /// Waits until all has been written, and gives back the file of `-o` for its commit.
    pub fn close(self) -> Result<Option<WholeFile>> {
        match self.route {
            Route::Relayed(mut relay) => {
                relay
                    .finish()
                    .map_err(|error| self.destination.error(error))?;
            }
            Route::Rescued { spare, error } => {
                return Err(rescue::keep(&spare, "result".as_ref(), error));
            }
            Route::Direct | Route::Guarded { .. } => {}
        }

        match self.destination {
            Destination::File(file) => Ok(Some(*file)),
            Destination::Stdout(_) => Ok(None),
        }
    }

    /// The tool's error for a write that failed.
    pub fn error(&self, error: io::Error) -> Error {
        self.destination.error(error)
    }

    fn write_guarded(&mut self, bytes: &[u8], has_written: bool) -> io::Result<()> {
        let cause = match self.destination.write_all(bytes) {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => cause,
            written => {
                self.route = Route::Guarded { has_written: true };
                return written;
            }
        };
        let Some(spare) = rescue::spare_file(|spare| spare.write_all(bytes)) else {
            return Err(cause);
        };

        let mut error = self.error(cause);
        if has_written {
            error.message += "; the start of the result was written, and only the rest is kept";
        }
        self.route = Route::Rescued { spare, error };
        Ok(())
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.route {
            Route::Direct => self.destination.write_all(bytes)?,
            &mut Route::Guarded { has_written } => self.write_guarded(bytes, has_written)?,
            Route::Rescued { spare, .. } => spare.write_all(bytes)?,
            Route::Relayed(relay) => relay.send(bytes)?,
        }
        Ok(bytes.len())
    }

    /// Does nothing, since each write passes its bytes on.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Destination {
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Stdout(stream) => stream.write_all(bytes).and_then(|()| stream.flush()),
            Self::File(file) => file.write_all(bytes),
        }
    }

    fn error(&self, error: io::Error) -> Error {
        match self {
            Self::Stdout(_) => Error::system_io("cannot write the output", error),
            Self::File(file) => cannot_write(file.name(), error),
        }
    }
}
