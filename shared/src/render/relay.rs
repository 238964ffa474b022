//! A thread that writes for the event loop, which must not wait for a slow reader.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender},
    },
    thread::{self, JoinHandle},
};

/// A queue of bytes, and the thread that passes them on. Dropping it waits for the reader.
pub(super) struct Relay {
    queue: Option<Sender<Vec<u8>>>,
    backlog: Arc<AtomicUsize>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl Relay {
    pub fn start(writer: impl Write + Send + 'static) -> io::Result<Self> {
        let (queue, chunks) = mpsc::channel();
        let backlog = Arc::new(AtomicUsize::new(0));

        let threads_backlog = backlog.clone();
        let thread = thread::Builder::new()
            .name("output".into())
            .spawn(move || pass_on(chunks, writer, &threads_backlog))?;

        Ok(Self {
            queue: Some(queue),
            backlog,
            thread: Some(thread),
        })
    }

    /// How many bytes wait for the reader.
    pub fn backlog(&self) -> usize {
        self.backlog.load(Relaxed)
    }

    /// Queues bytes without waiting. An error is that of an earlier write.
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.backlog.fetch_add(bytes.len(), Relaxed);
        match &self.queue {
            Some(queue) if queue.send(bytes.into()).is_ok() => Ok(()),
            _ => self.finish().and(Err(io::ErrorKind::BrokenPipe.into())),
        }
    }

    /// Waits until the reader has taken everything.
    pub fn finish(&mut self) -> io::Result<()> {
        self.queue = None;
        match self.thread.take().map(JoinHandle::join) {
            None => Ok(()),
            Some(Ok(written)) => written,
            Some(Err(_)) => Err(io::Error::other("the writing thread failed")),
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

fn pass_on(
    chunks: Receiver<Vec<u8>>,
    mut writer: impl Write,
    backlog: &AtomicUsize,
) -> io::Result<()> {
    for chunk in chunks {
        writer.write_all(&chunk)?;
        writer.flush()?;
        backlog.fetch_sub(chunk.len(), Relaxed);
    }
    Ok(())
}
