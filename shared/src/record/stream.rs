//! Records to and from JSON Lines.

use super::{Record, VERSION, plain_text};
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{
    Map, Value,
    ser::{CompactFormatter, Formatter},
    value::RawValue,
};
use std::io::{self, BufRead, Read, Write};

/// The longest record that is read, in MiB.
const MAX_MIB: u64 = 16;
const MAX_BYTES: u64 = MAX_MIB << 20;
/// The deepest path that is read. Vendors' trees have six levels, and the time and stack that
/// rendering takes grow faster than the depth.
const MAX_LEVELS: usize = 32;
/// The most lines above the first record that are taken for a title.
const MAX_TITLE_LINES: usize = 10;

/// Writes a record as one line of JSON, led by its `type` and `v`.
pub fn write_line(out: &mut impl Write, record: &Record) -> io::Result<()> {
    record.write(out)
}

pub(super) fn write_tagged(
    out: &mut impl Write,
    tag: &str,
    fields: &impl Serialize,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Tagged<'a, T> {
        r#type: &'a str,
        v: u32,
        #[serde(flatten)]
        fields: &'a T,
    }
    let mut serializer = serde_json::Serializer::with_formatter(&mut *out, WholeNumbers);
    Tagged {
        r#type: tag,
        v: VERSION,
        fields,
    }
    .serialize(&mut serializer)?;
    out.write_all(b"\n")
}

/// Writes a finite number as JSON does, but `12` for `12.0`.
pub(crate) fn write_number<W: Write + ?Sized>(out: &mut W, value: f64) -> io::Result<()> {
    let whole = value as i64;
    if whole as f64 == value {
        CompactFormatter.write_i64(out, whole)
    } else {
        CompactFormatter.write_f64(out, value)
    }
}

/// A JSON formatter that gives whole numbers no decimal point.
struct WholeNumbers;

impl Formatter for WholeNumbers {
    fn write_f64<W: Write + ?Sized>(&mut self, out: &mut W, value: f64) -> io::Result<()> {
        write_number(out, value)
    }
}

/// A record that was read. It keeps its text, so that it can be passed on with the fields that this
/// release does not know.
#[derive(Debug, Clone)]
pub struct Line {
    /// The number of the input line on which the record starts, from 1.
    pub number: usize,
    /// The record's JSON on one line, without the line's end.
    pub text: String,
    /// The fields that this release knows.
    pub record: Record,
}

/// Reads one record a line, or records as jq prints them. A type that this release does not know
/// comes as [`Record::Unknown`]. The first error ends the input.
pub struct Reader<'a> {
    input: Box<dyn BufRead + 'a>,
    source: String,
    buffer: Vec<u8>,
    lines_read: usize,
    failed: bool,
    cut_off: bool,
    skips_other_lines: bool,
    has_started: bool,
}

impl<'a> Reader<'a> {
    /// Reads from `input`, which errors call `source`.
    pub fn new(input: impl Read + 'a, source: impl Into<String>) -> Self {
        Self {
            input: Box::new(plain_text(input)),
            source: source.into(),
            buffer: Vec::new(),
            lines_read: 0,
            failed: false,
            cut_off: false,
            skips_other_lines: false,
            has_started: false,
        }
    }

    /// Skips the lines that are not records, for a file that also holds a program's own output.
    pub fn among_other_lines(self) -> Self {
        Self {
            skips_other_lines: true,
            ..self
        }
    }

    /// Whether the error was that the input ended within a record. All before that is whole.
    pub fn is_cut_off(&self) -> bool {
        self.cut_off
    }

    /// Reads one line into the buffer, and returns false at the end of the input.
    fn read_line(&mut self) -> Result<bool> {
        self.buffer.clear();
        self.lines_read += 1;

        let length = (&mut self.input)
            .take(MAX_BYTES)
            .read_until(b'\n', &mut self.buffer)
            .map_err(|error| Error::io("cannot read", error))?;
        if length as u64 == MAX_BYTES {
            return Err(too_long());
        }
        Ok(length > 0)
    }

    /// The next line that should start a record. A title above the first record is skipped.
    fn next_text(&mut self) -> Result<Option<String>> {
        let mut title = None;
        while self.read_line()? {
            let text = String::from_utf8_lossy(&self.buffer);
            let text = text.trim_start_matches('\u{feff}').trim();
            if is_punctuation(text) || (self.skips_other_lines && !may_start_record(text)) {
                continue;
            }
            if self.has_started || self.skips_other_lines || text.starts_with('{') {
                self.has_started = true;
                return Ok(Some(text.to_owned()));
            }

            let (title_start, _) = title.get_or_insert_with(|| (self.lines_read, text.to_owned()));
            if self.lines_read - *title_start >= MAX_TITLE_LINES {
                break;
            }
        }

        // With no record below it, it was no title, and is the line to complain of.
        let Some((number, text)) = title else {
            return Ok(None);
        };
        self.lines_read = number;
        Ok(Some(text))
    }

    /// Reads on to the end of the record that `start` opens, and puts it on one line.
    fn complete(&mut self, start: &str) -> Result<String> {
        let mut rest = (&mut self.input).take(MAX_BYTES);
        let mut json = serde_json::Deserializer::from_reader(start.as_bytes().chain(&mut rest));
        match Box::<RawValue>::deserialize(&mut json) {
            Ok(whole) => {
                // The end of the last line is still to be read.
                self.lines_read += whole.get().matches('\n').count();
                Ok(whole.get().lines().map(str::trim).collect())
            }
            Err(_) if rest.limit() == 0 => Err(too_long()),
            Err(error) if error.is_eof() => {
                self.cut_off = true;
                Err(Error::usage("the input ends in the middle of a record"))
            }
            Err(error) => Err(malformed(&error)),
        }
    }

    fn parse(&mut self, mut text: String) -> Result<(String, Record)> {
        if !text.starts_with('{') {
            return Err(Error::usage(
                "not a record: expected a JSON object, as these tools write with --json",
            ));
        }

        let mut parsed = parse(&text);
        if matches!(&parsed, Err(ParseError::Json(error)) if error.is_eof()) {
            text = self.complete(&text)?;
            parsed = parse(&text);
        }

        match parsed {
            Ok(record) if record.path().len() > MAX_LEVELS => Err(Error::usage(format!(
                "a path is deeper than the limit of {MAX_LEVELS} levels"
            ))),
            Ok(record) => Ok((text, record)),
            Err(ParseError::Untyped) if self.skips_other_lines => Ok((text, Record::Unknown)),
            Err(ParseError::Untyped) => Err(Error::usage("malformed record: missing field `type`")),
            Err(ParseError::Json(error)) if error.is_syntax() => {
                let place = text
                    .get(error.column().saturating_sub(1)..)
                    .unwrap_or_default();
                Err(Error::usage(format!(
                    "{} at `{place:.20}`",
                    malformed(&error).message
                )))
            }
            Err(ParseError::Json(error)) => Err(malformed(&error)),
            Err(ParseError::Newer(version)) => {
                let message = format!(
                    "the record has format version {version}, newer than this release's {VERSION}"
                );
                Err(Error::usage(message).with_fix("read it with a newer tdtools"))
            }
        }
    }
}

impl Iterator for Reader<'_> {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }

        let text = self.next_text().transpose()?;
        let number = self.lines_read;
        let line = text
            .and_then(|text| self.parse(text))
            .map(|(text, record)| Line {
                number,
                text,
                record,
            });

        self.failed = line.is_err();
        Some(line.map_err(|error| error.at(format_args!("{}, line {number}", self.source))))
    }
}

/// Whether a line holds only the punctuation of a JSON array or of Markdown.
fn is_punctuation(text: &str) -> bool {
    matches!(text, "" | "[" | "]" | "[]" | "," | "```")
}

fn may_start_record(text: &str) -> bool {
    text == "{" || text.contains("\"v\"") || text.contains("\"type\"")
}

enum ParseError {
    Json(serde_json::Error),
    Untyped,
    Newer(f64),
}

fn parse(text: &str) -> Result<Record, ParseError> {
    if let Some(tag) = own_tag(text) {
        return Record::parse(tag, text).map_err(ParseError::Json);
    }

    // A record that has been through a table, as in pandas, has `1.0` for 1, and null for the
    // fields of other types of record.
    let mut fields: Map<_, _> = serde_json::from_str(text).map_err(ParseError::Json)?;
    fields.retain(|_, value| !value.is_null());

    let tag = fields
        .get("type")
        .and_then(Value::as_str)
        .ok_or(ParseError::Untyped)?;
    if let Some(version) = fields.get("v").and_then(Value::as_f64)
        && version > VERSION.into()
    {
        return Err(ParseError::Newer(version));
    }

    let mut plain = Vec::new();
    fields
        .serialize(&mut serde_json::Serializer::with_formatter(
            &mut plain,
            WholeNumbers,
        ))
        .map_err(ParseError::Json)?;
    Record::parse(tag, &String::from_utf8_lossy(&plain)).map_err(ParseError::Json)
}

/// The type of a line that starts as ours do, found without a pass over all of it.
fn own_tag(text: &str) -> Option<&str> {
    let (tag, rest) = text.strip_prefix(r#"{"type":""#)?.split_once('"')?;
    rest.starts_with(r#","v":1,"#).then_some(tag)
}

fn malformed(error: &serde_json::Error) -> Error {
    // serde counts lines within the record, which would contradict our count within the file.
    let cause = error.to_string();
    let cause = cause
        .rsplit_once(" at line ")
        .map_or(cause.as_str(), |(cause, _)| cause);
    Error::usage(format!("malformed record: {cause}"))
}

fn too_long() -> Error {
    Error::usage(format!(
        "a record is longer than the limit of {MAX_MIB} MiB"
    ))
}
