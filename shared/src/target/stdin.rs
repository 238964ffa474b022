//! A pipe as the input of a command, which its runs cannot all read from the start.

use super::AwaitedInput;
use crate::{Error, Result};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{FileType, fstat, inotify},
    io::ioctl_fionread,
    stdio::stdin,
};
use std::{
    fs::File,
    io::{self, Read},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::fs::FileTypeExt,
    },
    path::{Path, PathBuf},
};

const SPOOL_LIMIT: u64 = 1 << 30;

/// A copy of the pipe that `--stdin` names. It has no name, so nothing is left behind.
pub struct Spool(File);

impl Spool {
    /// Copies the pipe at `path` to its end. Any other file can be read again, and gives `None`.
    pub fn of(path: &Path) -> Result<Option<Self>> {
        if !path.metadata().is_ok_and(|file| file.file_type().is_fifo()) {
            return Ok(None);
        }

        Self::copy(path).map(Some).map_err(|error| {
            let place = format!("keeping the pipe {} for each run", path.display());
            Error::io(place, error).with_fix("save it, and give that file")
        })
    }

    fn copy(path: &Path) -> io::Result<Self> {
        let mut copy = tempfile::tempfile()?;
        let name = format!("the pipe {path:?}");
        let pipe = AwaitedInput::new(File::open(path)?, name);
        if io::copy(&mut pipe.take(SPOOL_LIMIT + 1), &mut copy)? > SPOOL_LIMIT {
            let message = format!("it is over the limit of {} GiB", SPOOL_LIMIT >> 30);
            return Err(io::Error::other(message));
        }
        Ok(Self(copy))
    }

    /// A path by which this process can open the copy from its start.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

/// What the runs so far have left of a piped stdin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InputLeft {
    /// No run has read from it.
    All,
    /// A run has read from it, and there may be more.
    Part,
    /// It has been read to its end.
    Nothing,
}

/// Notices whether the runs of a command use up the pipe that is our stdin.
///
/// That pipe is not copied: it may never end, or be meant for a later command.
pub struct PipedStdin {
    /// Tells of the first run's reads: what came and went meanwhile leaves no other trace.
    notices: Option<OwnedFd>,
    watch: Option<i32>,
    was_read: bool,
    had_waiting: u64,
}

impl PipedStdin {
    /// Starts watching, before the first run. Gives `None` if all runs will find the same input.
    pub fn watch() -> Option<Self> {
        let kind = FileType::from_raw_mode(fstat(stdin()).ok()?.st_mode);
        if !matches!(kind, FileType::Fifo | FileType::Socket) || is_at_end() {
            return None;
        }

        let notices = inotify::init(inotify::CreateFlags::CLOEXEC).ok();
        let watch = notices.as_ref().and_then(|notices| {
            inotify::add_watch(notices, "/proc/self/fd/0", inotify::WatchFlags::ACCESS).ok()
        });
        Some(Self {
            watch,
            notices,
            was_read: false,
            had_waiting: waiting(),
        })
    }

    /// What is left of the input after a run.
    pub fn left(&mut self) -> InputLeft {
        if let Some((notices, watch)) = self.notices.as_ref().zip(self.watch.take()) {
            self.was_read = is_ready(notices);
            // The kernel takes milliseconds to drop a watch, and can do that during other runs.
            let _ = inotify::remove_watch(notices, watch);
        }
        self.was_read |= waiting() < self.had_waiting;

        if !self.was_read {
            InputLeft::All
        } else if is_at_end() {
            InputLeft::Nothing
        } else {
            InputLeft::Part
        }
    }
}

/// The number of bytes that wait in the pipe.
fn waiting() -> u64 {
    ioctl_fionread(stdin()).unwrap_or(0)
}

fn is_at_end() -> bool {
    is_ready(stdin()) && waiting() == 0
}

fn is_ready(stream: impl AsFd) -> bool {
    poll(
        &mut [PollFd::new(&stream, PollFlags::IN)],
        Some(&Timespec::default()),
    ) == Ok(1)
}
