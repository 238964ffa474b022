//! Patterns for names, in which case does not matter.

use crate::{Error, Result};
use glob::{MatchOptions, Pattern};

pub struct Glob(Pattern);

impl Glob {
    pub fn new(text: &str) -> Result<Self> {
        // To the library, two stars are about folders.
        let mut letters: Vec<_> = text.chars().collect();
        letters.dedup_by(|a, b| *a == '*' && *b == '*');
        let pattern = Pattern::new(&String::from_iter(letters));
        pattern
            .map(Self)
            .map_err(|error| Error::usage(format!("`{text}` is not a glob: {}", error.msg)))
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.matches_with(
            text,
            MatchOptions {
                case_sensitive: false,
                ..MatchOptions::new()
            },
        )
    }

    /// As in perf, `uncore_` may be left out.
    pub fn matches_pmu(&self, name: &str) -> bool {
        self.matches(name)
            || name
                .strip_prefix("uncore_")
                .is_some_and(|rest| self.matches(rest))
    }
}

pub fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}
