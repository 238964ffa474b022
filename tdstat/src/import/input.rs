//! A file or stdin, as UTF-8, and which kind of file it is.

use super::syntax::{Line, Parser};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;
use shared::{Error, Result};
use std::{
    fs::File,
    io::{BufRead, BufReader, Cursor, Read},
    path::Path,
};

/// How far the first count or record is looked for. A file that has neither by then is taken to be perf's.
const LONGEST_HEAD: u64 = 1 << 20;
const RECORD_TYPES: [&str; 7] = ["run", "count", "node", "value", "finding", "change", "note"];

pub struct Input<'a> {
    /// For messages.
    pub name: String,
    /// It holds our own records.
    pub is_saved_run: bool,
    pub bytes: Box<dyn BufRead + 'a>,
}

impl<'a> Input<'a> {
    pub fn open(path: &Path, stdin: &'a mut dyn BufRead, progress: &ProgressBar) -> Result<Self> {
        let (name, raw): (String, Box<dyn Read + 'a>) = if path == "-" {
            ("stdin".into(), Box::new(stdin))
        } else {
            let file = File::open(path).map_err(|error| Error::io(path.display(), error))?;
            (path.display().to_string(), Box::new(progress.wrap_read(file)))
        };
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(raw);
        let mut rest = BufReader::with_capacity(1 << 16, decoded);
        let (head, is_saved_run) = read_head(&mut rest).map_err(|error| Error::io(&name, error))?;
        if head.starts_with(b"PERFILE2") {
            let fix = "for counts: perf stat report -i FILE 2>&1 | tdstat --import -; for samples, use tdsample";
            return Err(Error::usage(format!("{name} is a perf.data file, not perf stat's output")).with_fix(fix));
        }
        Ok(Self { name, is_saved_run, bytes: Box::new(Cursor::new(head).chain(rest)) })
    }
}

/// Reads no further than the line that tells, as stdin may be a running perf. What is above a saved run is blanked.
fn read_head(input: &mut impl BufRead) -> std::io::Result<(Vec<u8>, bool)> {
    let (mut head, mut parser, mut object) = (Vec::new(), Parser::default(), None);
    let mut input = input.take(LONGEST_HEAD);
    loop {
        let start = head.len();
        if input.read_until(b'\n', &mut head)? == 0 {
            return Ok((head, false));
        }
        let line = String::from_utf8_lossy(&head[start..]);
        object = line.trim_start().starts_with('{').then_some(start).or(object);
        if let Some(object) = object.filter(|_| names_record_type(&line)) {
            head[..object].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            return Ok((head, true));
        }
        if matches!(parser.parse(line.trim_end()), Line::Count(reading) if reading.coverage.is_some() || reading.time_s.is_some())
        {
            return Ok((head, false));
        }
    }
}

fn names_record_type(line: &str) -> bool {
    let value_of = |key| line.split_once(key)?.1.trim_start().strip_prefix(':').map(str::trim_start);
    let kind = value_of("\"type\"").and_then(|value| value.split('"').nth(1));
    kind.is_some_and(|kind| RECORD_TYPES.contains(&kind) || value_of("\"v\"").is_some())
}
