//! Bytes into the lines that the parser takes.

use shared::{Error, Result};
use std::io::{BufRead, Read};

const LONGEST_LINE_MIB: usize = 1;
const LONGEST_LINE: usize = LONGEST_LINE_MIB << 20;
const HARD_BLANK: char = '\u{a0}';

pub struct Lines<R> {
    input: R,
    line: Vec<u8>,
    /// Of the last line, from 1.
    pub number: usize,
    /// The last line had its end, which a file that was cut off lacks.
    pub ended: bool,
}

impl<R: BufRead> Lines<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            line: Vec::new(),
            number: 0,
            ended: true,
        }
    }

    /// Drops colours and a log's time stamps, and joins the lines of an object that jq has spread out. False at the end of the input.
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
        if has_hard_blanks(text) {
            *text = text.replace(HARD_BLANK, " ");
        }
        text.drain(..log_stamp(text));
        Ok(true)
    }

    /// A line that is no member of the open object takes its place.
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

    /// Adds a line, without its end. False at the end of the input.
    fn append(&mut self) -> Result<bool> {
        self.number += 1;
        let room = (LONGEST_LINE + 1).saturating_sub(self.line.len()) as u64;
        let read = (&mut self.input)
            .take(room)
            .read_until(b'\n', &mut self.line);
        let has_more = read.map_err(|error| Error::io("cannot read", error))? > 0;
        if has_more {
            self.ended = self.line.pop_if(|last| *last == b'\n').is_some();
        }
        if self.line.len() > LONGEST_LINE {
            return Err(Error::usage(format!(
                "the line is longer than the limit of {LONGEST_LINE_MIB} MiB"
            )));
        }
        Ok(has_more)
    }
}

/// Text that was copied from a web page has them for its spaces. Between digits, they are a locale's.
fn has_hard_blanks(text: &str) -> bool {
    !text.is_ascii()
        && text
            .split(HARD_BLANK)
            .skip(1)
            .any(|after| !after.starts_with(|sign: char| sign.is_ascii_digit()))
}

/// The length of the `2025-01-02T03:04:05.678Z ` that CI services and container logs put before each line.
fn log_stamp(text: &str) -> usize {
    match text.as_bytes() {
        [
            b'0'..=b'9',
            _,
            _,
            _,
            b'-',
            _,
            _,
            b'-',
            _,
            _,
            b'T',
            _,
            _,
            b':',
            ..,
        ] => text.find(' ').map_or(0, |end| end + 1),
        _ => 0,
    }
}
