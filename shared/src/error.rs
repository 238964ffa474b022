//! One error type: what went wrong, what to do about it, and the exit status that says so.

use std::{fmt::Display, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    NoMatch,
    /// Bad usage or bad input.
    Usage,
    /// Nothing that was asked for could be measured, or a gate lacks its numbers.
    Unmeasurable,
    CommandNotExecutable,
    CommandNotFound,
    /// The reader of our output has gone, which ends a tool quietly.
    ClosedPipe,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub fix: Option<String>,
    /// The node or metric whose absence is the cause.
    pub missing: Option<String>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            fix: None,
            missing: None,
        }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Kind::Usage, message)
    }

    pub fn no_such_metric(owner: &str, name: &str, hint: &str) -> Self {
        Self {
            missing: Some(name.into()),
            ..Self::usage(format!("{owner} has no node or metric `{name}`{hint}"))
        }
    }

    pub fn unmeasurable(message: impl Into<String>) -> Self {
        Self::new(Kind::Unmeasurable, message)
    }

    /// A failure to read or write `what`, such as a path.
    pub fn io(what: impl Display, error: io::Error) -> Self {
        let kind = if error.kind() == io::ErrorKind::BrokenPipe {
            Kind::ClosedPipe
        } else {
            Kind::Usage
        };
        Self::new(kind, format!("{what}: {error}"))
    }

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

    pub fn status(&self) -> u8 {
        match self.kind {
            Kind::ClosedPipe => 0,
            Kind::NoMatch => 1,
            Kind::Usage => 2,
            Kind::Unmeasurable => 125,
            Kind::CommandNotExecutable => 126,
            Kind::CommandNotFound => 127,
        }
    }
}

/// The end of a message about an unknown name: the known ones that are most like it, if any are.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let name = name.to_lowercase();
    let likeness = |other: &str| strsim::jaro_winkler(&name, &other.to_lowercase());
    let mut near: Vec<_> = known
        .into_iter()
        .map(|other| (likeness(other), other))
        .filter(|near| near.0 > 0.8)
        .collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    near.dedup();
    let near: Vec<_> = near.into_iter().take(3).map(|(_, other)| other).collect();
    if near.is_empty() {
        String::new()
    } else {
        format!("; the nearest: {}", near.join(", "))
    }
}
