//! A place in a program's code, as several types of record name it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

/// A function, and a line of it where the debug information tells one.
#[derive(
    Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct Place {
    /// The function's name. It may be an inlined function.
    pub symbol: String,
    /// The program or library that holds the code.
    pub module: String,
    /// The source file's path, as the debug information gives it.
    #[serde(default)]
    pub file: Option<String>,
    /// The line's number, from 1.
    #[serde(default)]
    pub line: Option<u32>,
}

impl Place {
    /// The file's name without its folders, and the line: `waits.c:5`.
    pub fn short_source(&self) -> Option<String> {
        let name = self.file.as_deref()?.rsplit('/').next()?;
        Some(format!("{name}:{}", self.line?))
    }
}

/// A place is displayed as `slow_query, waits.c:5`, or as its function alone.
impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.short_source() {
            Some(source) => write!(formatter, "{}, {source}", self.symbol),
            None => formatter.write_str(&self.symbol),
        }
    }
}
