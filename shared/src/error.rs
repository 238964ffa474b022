//! One error type: what went wrong, what to do about it, and the exit status that says so.

use std::{fmt::Display, io};

/// A result whose error is an [`Error`], unless another type is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an error, which decides the exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A search found nothing.
    NoMatch,
    /// Bad usage or bad input.
    Usage,
    /// Input or output failed through no fault of the user: a full disk, a download, a device.
    Io,
    /// Nothing that was asked for could be measured, or a gate lacks its numbers.
    Unmeasurable,
    /// The workload's program exists but cannot be run.
    CommandNotExecutable,
    /// The workload's program does not exist.
    CommandNotFound,
    /// The reader of our output has gone, which ends a tool quietly.
    ClosedPipe,
}

/// A failure that ends a tool, in words for its user.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The class of the failure.
    pub kind: Kind,
    /// What went wrong.
    pub message: String,
    /// What the user can do about it.
    pub fix: Option<String>,
    /// The node or metric whose absence is the cause.
    pub missing: Option<String>,
}

impl Error {
    /// An error of any kind, with no fix.
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            fix: None,
            missing: None,
        }
    }

    /// An error for bad usage or bad input.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Kind::Usage, message)
    }

    /// An error for a node or metric that `owner`, such as a CPU or a saved run, lacks.
    pub fn no_such_metric(owner: &str, name: &str, hint: &str) -> Self {
        Self {
            missing: Some(name.into()),
            ..Self::usage(format!("{owner} has no node or metric `{name}`{hint}"))
        }
    }

    /// An error for a request of which nothing can be measured.
    pub fn unmeasurable(message: impl Into<String>) -> Self {
        Self::new(Kind::Unmeasurable, message)
    }

    /// A failure to open or read `what`, a path or an address that the user named.
    ///
    /// It is bad input if the name or the content is at fault, and else of [`Kind::Io`].
    pub fn io(what: impl Display, error: io::Error) -> Self {
        if is_bad_input(&error) {
            Self::usage(format!("{what}: {error}"))
        } else {
            Self::system_io(what, error)
        }
    }

    /// A failure that no input explains, such as that of a write to a file that is already open.
    pub fn system_io(what: impl Display, error: io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::BrokenPipe => Kind::ClosedPipe,
            _ => Kind::Io,
        };
        Self::new(kind, format!("{what}: {error}"))
    }

    /// Adds what the user can do about the error.
    pub fn with_fix(self, fix: impl Into<String>) -> Self {
        Self {
            fix: Some(fix.into()),
            ..self
        }
    }

    /// Puts the place, such as a file and line, before the cause.
    pub fn at(self, place: impl Display) -> Self {
        Self {
            message: format!("{place}: {}", self.message),
            ..self
        }
    }

    /// The exit status of a tool that ends with this error.
    pub fn status(&self) -> u8 {
        match self.kind {
            Kind::ClosedPipe => 0,
            Kind::NoMatch => 1,
            Kind::Usage => 2,
            Kind::Io | Kind::Unmeasurable => 125,
            Kind::CommandNotExecutable => 126,
            Kind::CommandNotFound => 127,
        }
    }
}

/// Whether an error says that a path, an address or a file's content is wrong.
fn is_bad_input(error: &io::Error) -> bool {
    match error.raw_os_error() {
        Some(errno) => matches!(
            errno,
            libc::ENOENT
                | libc::ENOTDIR
                | libc::EISDIR
                | libc::ELOOP
                | libc::ENAMETOOLONG
                | libc::ENXIO
                | libc::EBADF
                | libc::EINVAL
                | libc::EEXIST
                | libc::EACCES
                | libc::EPERM
                | libc::EROFS
                | libc::ETXTBSY
                | libc::EADDRINUSE
                | libc::EADDRNOTAVAIL
        ),
        // A decoder's complaint has no errno. Nor has an error that a library has wrapped.
        None => !matches!(
            error.kind(),
            io::ErrorKind::BrokenPipe
                | io::ErrorKind::StorageFull
                | io::ErrorKind::QuotaExceeded
                | io::ErrorKind::WriteZero
                | io::ErrorKind::OutOfMemory
        ),
    }
}

/// Lists up to `limit` names for a message, and counts the rest: `a, b and 3 more`.
pub fn list_some(names: impl IntoIterator<Item = impl Display>, limit: usize) -> String {
    let mut names = names.into_iter();
    let listed: Vec<_> = names
        .by_ref()
        .take(limit)
        .map(|name| name.to_string())
        .collect();

    match names.count() {
        0 => listed.join(", "),
        rest => format!("{} and {rest} more", listed.join(", ")),
    }
}

/// The end of a message about an unknown name: the known ones that are most like it, if any are.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LEAST_SIMILARITY: f64 = 0.8;
    const MOST_OFFERED: usize = 3;

    let name = name.to_lowercase();
    let mut similar: Vec<_> = known
        .into_iter()
        .map(|other| (strsim::jaro_winkler(&name, &other.to_lowercase()), other))
        .filter(|(similarity, _)| *similarity > LEAST_SIMILARITY)
        .collect();
    if similar.is_empty() {
        return String::new();
    }

    similar.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    similar.dedup();
    similar.truncate(MOST_OFFERED);

    let names: Vec<_> = similar.into_iter().map(|(_, other)| other).collect();
    format!("; the nearest: {}", names.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wrong_path_is_bad_input() {
        let status = |errno| Error::io("a", io::Error::from_raw_os_error(errno)).status();
        assert_eq!([libc::ENOENT, libc::EACCES].map(status), [2, 2]);
        assert_eq!([libc::EIO, libc::ENOSPC].map(status), [125, 125]);
        assert_eq!(status(libc::EPIPE), 0);
    }

    #[test]
    fn a_list_counts_the_names_past_its_limit() {
        assert_eq!(list_some(["a", "b"], 2), "a, b");
        assert_eq!(list_some(["a", "b", "c", "d", "e"], 2), "a, b and 3 more");
    }
}
