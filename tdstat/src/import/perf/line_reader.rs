//! Splits a file into the lines that the parser takes.

use shared::{Error, Result};
use std::io::{BufRead, Read};

const LONGEST_LINE_MIB: usize = 1;
const LONGEST_LINE: usize = LONGEST_LINE_MIB << 20;
const NO_BREAK_SPACE: char = '\u{a0}';

pub struct LineReader<R> {
    input: R,
    line: Vec<u8>,
    /// The number of the last line, from 1.
    pub number: usize,
    /// Whether the last line had its newline, which a file that was cut off lacks.
    pub has_newline: bool,
}

impl<R: BufRead> LineReader<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            line: Vec::new(),
            number: 0,
            has_newline: true,
        }
    }

    /// Reads the next line into `text`, and returns false at the end of the input.
    ///
    /// It drops colours and a log's time stamps, and joins the lines of an object that jq has
    /// spread out.
    pub fn read(&mut self, text: &mut String) -> Result<bool> {
        self.line.clear();
        if !self.append()? {
            return Ok(false);
        }
        if self.line.trim_ascii() == b"{" {
            while self.append_member()? {}
        }

        text.clear();
        text.push_str(&String::from_utf8_lossy(&self.line));
        if memchr::memchr(0x1b, &self.line).is_some() {
            *text = anstream::adapter::strip_str(text).to_string();
        }
        if has_no_break_blanks(text) {
            *text = text.replace(NO_BREAK_SPACE, " ");
        }
        text.drain(..log_stamp_length(text));
        Ok(true)
    }

    /// Adds a line to the open JSON object, and returns whether the object goes on. A line that is
    /// no member takes the place of the object.
    fn append_member(&mut self) -> Result<bool> {
        let start = self.line.len();
        let has_more = self.append()?;
        match self.line[start..].trim_ascii().first() {
            Some(b'"') | None => Ok(has_more),
            Some(b'}') => Ok(false),
            Some(_) => {
                self.line.drain(..start);
                Ok(false)
            }
        }
    }

    /// Adds a line, without its newline, and returns false at the end of the input.
    fn append(&mut self) -> Result<bool> {
        self.number += 1;
        let room = (LONGEST_LINE + 1).saturating_sub(self.line.len()) as u64;
        let read = (&mut self.input)
            .take(room)
            .read_until(b'\n', &mut self.line);
        let has_more = read.map_err(|error| Error::io("cannot read", error))? > 0;

        if has_more {
            self.has_newline = self.line.pop_if(|last| *last == b'\n').is_some();
        }

        if self.line.len() > LONGEST_LINE {
            return Err(Error::usage(format!(
                "the line is longer than the limit of {LONGEST_LINE_MIB} MiB"
            )));
        }
        Ok(has_more)
    }
}

/// Whether no-break spaces stand for blanks, as in text that was copied from a web page. Between
/// digits, they are a locale's.
fn has_no_break_blanks(text: &str) -> bool {
    !text.is_ascii()
        && text
            .split(NO_BREAK_SPACE)
            .skip(1)
            .any(|after| !after.starts_with(|c: char| c.is_ascii_digit()))
}

/// The length of the `2025-01-02T03:04:05.678Z ` that CI services and container logs put before
/// each line, or 0.
fn log_stamp_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let has_stamp = bytes.len() > 13
        && bytes[0].is_ascii_digit()
        && [bytes[4], bytes[7], bytes[10], bytes[13]] == *b"--T:";

    if has_stamp {
        text.find(' ').map_or(0, |end| end + 1)
    } else {
        0
    }
}
