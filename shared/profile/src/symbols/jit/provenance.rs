//! Decides whether a map or a jitdump can be a process's own.
//!
//! Anyone can make a file in `/tmp`, maps outlive their processes, and pids are used again. So the
//! right file name proves nothing.

use rustix::process::geteuid;
use std::{
    fmt,
    fs::{self, File, Metadata},
    io::ErrorKind,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
    time::{Duration, SystemTime},
};

/// The times of files and of processes come from coarse clocks, and may be this far off.
const CLOCK_SLACK: Duration = Duration::from_millis(100);

/// What is known of a process that generated code.
#[derive(Debug, Clone, Default)]
pub struct JitProcess {
    /// Its id, as the recording has it.
    pub pid: u32,
    /// Whether it ran on another machine.
    pub is_elsewhere: bool,
    /// Its real, effective and saved user ids. There are none if it was gone before we looked.
    pub users: Vec<u32>,
    /// A time before which it did not exist.
    pub began: Option<SystemTime>,
    /// A time after which it did not exist.
    pub ended: Option<SystemTime>,
}

/// Why a file is not taken for a process's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rejection {
    /// The process ran on another machine.
    OtherMachine,
    /// The file is a symbolic link, or has a second name.
    Link,
    /// The file is a folder, a FIFO or the like.
    NotRegular,
    /// We may not read the file.
    Unreadable,
    /// The file belongs to another user than the process did.
    OtherUser,
    /// The file belongs to neither us nor root, and the process's user is not known.
    UnknownUser,
    /// The file was last written before the process began.
    Older,
    /// The file was written after the process had ended.
    Newer,
}

impl fmt::Display for Rejection {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::OtherMachine => "the process ran on another machine",
            Self::Link => "it is a link",
            Self::NotRegular => "it is not a regular file",
            Self::Unreadable => "it cannot be read",
            Self::OtherUser => "it does not belong to the process's user",
            Self::UnknownUser => "it belongs to another user, and the process's user is not known",
            Self::Older => "it is older than the process",
            Self::Newer => "it was written after the process had ended",
        })
    }
}

impl JitProcess {
    /// Opens a file if it can be this process's own. It gives `None` if there is no such file.
    pub fn open_own(&self, path: &Path) -> Result<Option<File>, Rejection> {
        // To open a device may have an effect, so the file is judged first.
        match fs::symlink_metadata(path) {
            Ok(metadata) => self.judge(&metadata)?,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(_) => return Err(Rejection::Unreadable),
        }

        let file = File::options()
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(path)
            .map_err(|_| Rejection::Unreadable)?;

        // Another file may have taken its name meanwhile.
        self.judge(&file.metadata().map_err(|_| Rejection::Unreadable)?)?;
        Ok(Some(file))
    }

    fn judge(&self, file: &Metadata) -> Result<(), Rejection> {
        if self.is_elsewhere {
            return Err(Rejection::OtherMachine);
        }
        if file.is_symlink() || (file.is_file() && file.nlink() > 1) {
            return Err(Rejection::Link);
        }
        if !file.is_file() {
            return Err(Rejection::NotRegular);
        }

        self.judge_owner(file.uid())?;
        self.judge_age(file.modified().map_err(|_| Rejection::Unreadable)?)
    }

    fn judge_owner(&self, owner: u32) -> Result<(), Rejection> {
        if self.users.is_empty() {
            if owner != 0 && owner != geteuid().as_raw() {
                return Err(Rejection::UnknownUser);
            }
        } else if !self.users.contains(&owner) {
            return Err(Rejection::OtherUser);
        }
        Ok(())
    }

    fn judge_age(&self, modified: SystemTime) -> Result<(), Rejection> {
        if self.began.is_some_and(|began| is_before(modified, began)) {
            return Err(Rejection::Older);
        }
        if self.ended.is_some_and(|ended| is_before(ended, modified)) {
            return Err(Rejection::Newer);
        }
        Ok(())
    }
}

/// Whether one time is earlier than another by more than the clocks can be off.
fn is_before(first: SystemTime, second: SystemTime) -> bool {
    second
        .duration_since(first)
        .is_ok_and(|gap| gap > CLOCK_SLACK)
}
