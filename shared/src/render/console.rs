//! The standard streams that a tool writes to.

use super::{Screen, printable};
use std::{
    io::{self, Write},
    sync::{Arc, Mutex, PoisonError},
};

#[derive(Clone)]
pub struct Console {
    pub stdout: Stream,
    pub stdout_is_terminal: bool,
    /// What text on stdout may look like.
    pub screen: Screen,
    pub stderr: Stream,
}

/// Its clones write to the same place.
#[derive(Clone)]
pub struct Stream(Arc<Mutex<dyn Write + Send>>);

impl Stream {
    pub fn new(writer: impl Write + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(writer)))
    }

    /// A message that cannot be shown is no reason to lose the result.
    pub(crate) fn say(&mut self, message: &str, fix: Option<&str>) {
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
