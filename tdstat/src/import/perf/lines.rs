//! Bytes into the lines that the parser takes.

use shared::{Error, Result};
use std::{borrow::Cow, io::BufRead};

const LONGEST_LINE_MIB: usize = 1;
const LONGEST_LINE: usize = LONGEST_LINE_MIB << 20;

pub struct Lines<R> {
    input: R,
    line: Vec<u8>,
    /// Of the last line, from 1.
    pub number: usize,
    /// The last line had its end, which a file that was cut off lacks.
    pub ended: bool,
    after_return: bool,
}

impl<R: BufRead> Lines<R> {
    pub fn new(input: R) -> Self {
        Self { input, line: Vec::new(), number: 0, ended: true, after_return: false }
    }

    /// Drops colours, and joins the lines of an object that jq has spread out. False at the end of the input.
    pub fn read(&mut self, text: &mut String) -> Result<bool> {
        self.line.clear();
        if !self.append()? {
            return Ok(false);
        }
        if self.line.trim_ascii() == b"{" {
            while self.append_member()? {}
        }
        text.clear();
        text.push_str(&str::from_utf8(&self.line).map_or_else(|_| String::from_utf8_lossy(&self.line), Cow::Borrowed));
        if memchr::memchr(0x1b, &self.line).is_some() {
            *text = anstream::adapter::strip_str(text).to_string();
        }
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

    /// Adds a line that ends in LF, CRLF or CR. False at the end of the input.
    fn append(&mut self) -> Result<bool> {
        let start = self.line.len();
        self.number += 1;
        loop {
            let chunk = self.input.fill_buf().map_err(|error| Error::io("cannot read", error))?;
            if chunk.is_empty() {
                self.ended &= self.line.len() == start;
                return Ok(self.line.len() > start);
            }
            if std::mem::take(&mut self.after_return) && chunk[0] == b'\n' {
                self.input.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', chunk);
            let length = end.unwrap_or(chunk.len());
            self.line.extend_from_slice(&chunk[..length]);
            self.after_return = chunk.get(length) == Some(&b'\r');
            self.input.consume(length + usize::from(end.is_some()));
            if self.line.len() > LONGEST_LINE {
                return Err(Error::usage(format!("the line is longer than the limit of {LONGEST_LINE_MIB} MiB")));
            }
            if end.is_some() {
                return Ok(true);
            }
        }
    }
}
