//! A pipe on our stdin, which the runs of a command cannot all read from its start.

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{FileType, fstat, inotify},
    io::ioctl_fionread,
    stdio::stdin,
};
use std::os::fd::{AsFd, OwnedFd};

/// What the runs so far have left of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum InputLeft {
    #[default]
    All,
    Part,
    Nothing,
}

pub struct PipedStdin {
    /// Tells of the first run's reads: what came and went meanwhile leaves no other trace.
    notices: Option<OwnedFd>,
    watch: Option<i32>,
    was_read: bool,
    had_waiting: u64,
}

impl PipedStdin {
    /// Call it before the first run. None if all runs will find the same.
    pub fn watch() -> Option<Self> {
        let kind = FileType::from_raw_mode(fstat(stdin()).ok()?.st_mode);
        if !matches!(kind, FileType::Fifo | FileType::Socket) || is_at_end() {
            return None;
        }
        let notices = inotify::init(inotify::CreateFlags::CLOEXEC).ok();
        let watch = |notices| inotify::add_watch(notices, "/proc/self/fd/0", inotify::WatchFlags::ACCESS).ok();
        Some(Self { watch: notices.as_ref().and_then(watch), notices, was_read: false, had_waiting: waiting() })
    }

    /// Call it after each run.
    pub fn left(&mut self) -> InputLeft {
        if let Some((notices, watch)) = self.notices.as_ref().zip(self.watch.take()) {
            self.was_read = is_ready(notices);
            // The kernel takes milliseconds to drop a watch, and can do that during the other runs.
            let _ = inotify::remove_watch(notices, watch);
        }
        self.was_read |= waiting() < self.had_waiting;
        match self.was_read {
            false => InputLeft::All,
            true if is_at_end() => InputLeft::Nothing,
            true => InputLeft::Part,
        }
    }
}

fn waiting() -> u64 {
    ioctl_fionread(stdin()).unwrap_or(0)
}

fn is_at_end() -> bool {
    is_ready(stdin()) && waiting() == 0
}

fn is_ready(stream: impl AsFd) -> bool {
    poll(&mut [PollFd::new(&stream, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
}
