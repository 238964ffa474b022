//! A file or stdin, and which kind of file it is.

use super::syntax::{Line, Parser};
use indicatif::ProgressBar;
use shared::{Error, Result, compressed::decompressed, record::plain_text};
use std::{
    fs::File,
    io::{self, BufRead, Cursor, Read},
    path::Path,
};

/// How far the first count or record is looked for. A file that has neither by then is taken to be
/// perf's.
const LONGEST_HEAD: u64 = 1 << 20;
const RECORD_TYPES: [&str; 7] = ["run", "count", "node", "value", "finding", "change", "note"];

/// Files that are easily taken for ours: how each starts, what it is, and what to do instead.
const OTHER_KINDS: [(&[u8], &str, &str); 3] = [
    (
        b"\x7fELF",
        "a program, not a file of counts",
        "to measure it: tdstat -- PROGRAM",
    ),
    (
        b"PERFILE2",
        "a perf.data file, not perf stat's output",
        "for counts: perf stat report -i FILE 2>&1 | tdstat --import -; \
         for samples, use tdsample",
    ),
    (
        b"type,time_s,",
        "tdstat's own CSV, which leaves out too much to be read back",
        "save the run as JSON: -o FILE.jsonl",
    ),
];

/// An open file, of which nothing has been consumed.
pub struct Input<'a> {
    /// The path or `stdin`, for messages.
    pub name: String,
    /// Whether it holds our own records.
    pub is_saved_run: bool,
    /// Whether it may still be being written, as a pipe is.
    pub is_live: bool,
    pub bytes: Box<dyn BufRead + 'a>,
}

impl<'a> Input<'a> {
    /// Opens a file, or `stdin` for `-`, and refuses the kinds of file that cannot be imported.
    pub fn open(path: &Path, stdin: &'a mut dyn BufRead, progress: &ProgressBar) -> Result<Self> {
        let is_stdin = path == "-";
        let name = if is_stdin {
            "stdin".into()
        } else {
            path.display().to_string()
        };
        let raw: Box<dyn Read + 'a> = if is_stdin {
            Box::new(stdin)
        } else {
            let file = File::open(path).map_err(|error| Error::io(&name, error))?;
            Box::new(progress.wrap_read(file))
        };

        let bytes = decompressed(raw).map_err(|error| Error::io(&name, error))?;
        let mut rest = plain_text(bytes);
        let head = Head::read(&mut rest).map_err(|error| Error::io(&name, error))?;
        for (start, kind, fix) in OTHER_KINDS {
            if head.bytes.starts_with(start) {
                return Err(Error::usage(format!("{name} is {kind}")).with_fix(fix));
            }
        }

        Ok(Self {
            name,
            is_saved_run: head.is_saved_run,
            is_live: is_stdin || !path.is_file(),
            bytes: Box::new(Cursor::new(head.bytes).chain(rest)),
        })
    }
}

/// The start of a file, up to the line that shows its kind.
struct Head {
    bytes: Vec<u8>,
    is_saved_run: bool,
}

impl Head {
    /// Reads no further than it must, as stdin may be a running perf.
    fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let mut input = input.take(LONGEST_HEAD);
        let mut parser = Parser::default();
        let mut bytes = Vec::new();

        loop {
            let start = bytes.len();
            let has_ended = input.read_until(b'\n', &mut bytes)? == 0;
            let line = String::from_utf8_lossy(&bytes[start..]);

            let is_saved_run = is_record(&line);
            if has_ended || is_saved_run || is_surely_perfs(&parser.parse(line.trim_end())) {
                return Ok(Self {
                    bytes,
                    is_saved_run,
                });
            }
        }
    }
}

fn is_surely_perfs(line: &Line) -> bool {
    matches!(line, Line::Count(reading) if reading.coverage.is_some() || reading.time_s.is_some())
}

/// Whether a line has a `type` of ours, or any `type` together with a version.
fn is_record(line: &str) -> bool {
    let record_type = after_key(line, "\"type\"").and_then(|value| value.split('"').nth(1));
    record_type
        .is_some_and(|name| RECORD_TYPES.contains(&name) || after_key(line, "\"v\"").is_some())
}

/// What follows a key of JSON and its colon.
fn after_key<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let (_, rest) = line.split_once(key)?;
    rest.trim_start().strip_prefix(':').map(str::trim_start)
}
