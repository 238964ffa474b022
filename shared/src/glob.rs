//! Patterns for names, in which case does not matter.

use crate::{Error, Result};
use glob::{MatchOptions, Pattern};

/// A pattern with `*`, `?` and `[...]`, as in a shell.
pub struct Glob(Pattern);

impl Glob {
    /// Compiles a pattern. A malformed one is an error of usage.
    pub fn new(text: &str) -> Result<Self> {
        // The `glob` crate would take two stars for any number of folders.
        let mut chars: Vec<_> = text.chars().collect();
        chars.dedup_by(|a, b| *a == '*' && *b == '*');

        Pattern::new(&String::from_iter(chars))
            .map(Self)
            .map_err(|error| Error::usage(format!("`{text}` is not a glob: {}", error.msg)))
    }

    /// Whether the pattern matches the whole of `text`, in any case.
    pub fn matches(&self, text: &str) -> bool {
        self.0.matches_with(
            text,
            MatchOptions {
                case_sensitive: false,
                ..MatchOptions::new()
            },
        )
    }

    /// Whether the pattern matches a PMU's name. As in perf, `uncore_` may be left out.
    pub fn matches_pmu(&self, name: &str) -> bool {
        self.matches(name)
            || name
                .strip_prefix("uncore_")
                .is_some_and(|rest| self.matches(rest))
    }
}

/// Whether `pattern` has a wildcard, and so is more than a plain name.
pub fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}
