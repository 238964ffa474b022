//! A file or stdin, and which kind of file it is.

use super::syntax::{Line, Parser};
use indicatif::ProgressBar;
use shared::{Error, Result, record::plain_text};
use std::{
    fs::File,
    io::{self, BufRead, Cursor, Read},
    path::Path,
};

/// How far the first count or record is looked for. A file that has neither by then is taken to be perf's.
const LONGEST_HEAD: u64 = 1 << 20;
const RECORD_TYPES: [&str; 7] = ["run", "count", "node", "value", "finding", "change", "note"];

/// Files that are easily taken for ours: how each starts, what it is, and what to do instead.
const OTHER_KINDS: [(&[u8], &str, &str); 3] = [
    (
        b"PERFILE2",
        "a perf.data file, not perf stat's output",
        "for counts: perf stat report -i FILE 2>&1 | tdstat --import -; for samples, use tdsample",
    ),
    (b"\x1f\x8b", "compressed", "zcat FILE | tdstat --import -"),
    (
        b"type,time_s,",
        "tdstat's own CSV, which leaves out too much to be read back",
        "save the run as JSON: -o FILE.jsonl",
    ),
];

pub struct Input<'a> {
    /// For messages.
    pub name: String,
    /// It holds our own records.
    pub is_saved_run: bool,
    /// It may still be being written, as a pipe is.
    pub is_live: bool,
    pub bytes: Box<dyn BufRead + 'a>,
}

impl<'a> Input<'a> {
    pub fn open(path: &Path, stdin: &'a mut dyn BufRead, progress: &ProgressBar) -> Result<Self> {
        let (name, raw): (String, Box<dyn Read + 'a>) = if path == "-" {
            ("stdin".into(), Box::new(stdin))
        } else {
            let file = File::open(path).map_err(|error| Error::io(path.display(), error))?;
            (
                path.display().to_string(),
                Box::new(progress.wrap_read(file)),
            )
        };
        let mut rest = plain_text(raw);
        let (head, is_saved_run) = read_head(&mut rest).map_err(|error| Error::io(&name, error))?;
        if let Some((_, kind, fix)) = OTHER_KINDS
            .iter()
            .find(|(start, ..)| head.starts_with(start))
        {
            return Err(Error::usage(format!("{name} is {kind}")).with_fix(*fix));
        }
        let is_live = path == "-" || !path.is_file();
        Ok(Self {
            name,
            is_saved_run,
            is_live,
            bytes: Box::new(Cursor::new(head).chain(rest)),
        })
    }
}

/// Also gives whether it is a saved run. Reads no further than the line that tells, as stdin may be a running perf.
fn read_head(input: &mut impl BufRead) -> io::Result<(Vec<u8>, bool)> {
    let (mut head, mut parser) = (Vec::new(), Parser::default());
    let mut input = input.take(LONGEST_HEAD);
    loop {
        let start = head.len();
        let has_ended = input.read_until(b'\n', &mut head)? == 0;
        let line = String::from_utf8_lossy(&head[start..]);
        let is_saved_run = names_record_type(&line);
        let is_perfs = matches!(parser.parse(line.trim_end()), Line::Count(reading) if reading.coverage.or(reading.time_s).is_some());
        if has_ended || is_saved_run || is_perfs {
            return Ok((head, is_saved_run));
        }
    }
}

fn names_record_type(line: &str) -> bool {
    let value_of = |key| {
        line.split_once(key)?
            .1
            .trim_start()
            .strip_prefix(':')
            .map(str::trim_start)
    };
    let kind = value_of("\"type\"").and_then(|value| value.split('"').nth(1));
    kind.is_some_and(|kind| RECORD_TYPES.contains(&kind) || value_of("\"v\"").is_some())
}
