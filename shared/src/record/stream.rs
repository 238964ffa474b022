//! Records to and from JSON Lines.

use super::{Record, VERSION};
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, Write};

pub fn write_line(out: &mut impl Write, record: &Record) -> io::Result<()> {
    #[derive(Serialize)]
    struct Versioned<'a> {
        #[serde(flatten)]
        record: &'a Record,
        v: u32,
    }
    serde_json::to_writer(&mut *out, &Versioned { record, v: VERSION })?;
    out.write_all(b"\n")
}

/// A record that was read, with its text so that it can be passed on with the fields that we do not know.
#[derive(Debug, Clone)]
pub struct Line {
    pub number: usize,
    pub text: String,
    pub record: Record,
}

pub struct Reader<R> {
    lines: std::iter::Enumerate<io::Lines<R>>,
    source: String,
}

impl<R: BufRead> Reader<R> {
    /// `source` names the input in errors.
    pub fn new(input: R, source: impl Into<String>) -> Self {
        Self { lines: input.lines().enumerate(), source: source.into() }
    }
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        #[derive(Deserialize)]
        struct Versioned {
            #[serde(flatten)]
            record: Record,
        }
        let (index, text) = self.lines.next()?;
        let number = index + 1;
        let parse = |text: String| {
            let Versioned { record } = serde_json::from_str(&text)?;
            Ok(Line { number, text, record })
        };
        Some(text.and_then(parse).map_err(|error| Error::io(format!("{}, line {number}", self.source), error)))
    }
}
