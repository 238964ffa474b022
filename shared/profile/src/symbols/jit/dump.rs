//! Reads a jitdump: a header, and then records that each begin with their kind, size and time.
//!
//! ```text
//! header      magic, version, size, machine, padding, pid, time, flags
//! debug info  code address, count, then for each line: address, line, column, file name
//! code load   pid, tid, address, address, size, index, name, machine code
//! code move   pid, tid, address, old address, new address, size, index
//! ```
//!
//! Debug info comes before the load that it describes. No size in the file is trusted: memory is
//! taken only for bytes that are there, and reading ends at the first record that is not whole.

use super::CodeLoad;
use crate::{decode::Bytes, symbols::SourceLocation};
use rustc_hash::FxHashMap;
use std::{
    io::{self, Read},
    sync::Arc,
};

const MAGIC: u32 = 0x4a69_5444;
const HEADER_BYTES: u64 = 40;
const RECORD_HEADER_BYTES: u64 = 16;
/// The flag of a file whose times are the CPU's own counter, and so not those of the samples.
const HAS_CPU_TIMES: u64 = 1;

const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;

/// Only this much of a record is looked at.
const MAX_RECORD_BYTES: u64 = 4 << 20;
const MAX_NAME_BYTES: usize = 4096;
/// The file name of a line that is in the same file as the line before it.
const SAME_FILE: &[u8] = b"\xff";

/// V8 has this in the header's padding. It adds the size of an ELF header to each line's address,
/// since `perf inject` puts the code behind one.
const V8_PADDING: u32 = 0xdead_beef;
const V8_LINE_BIAS: u64 = 0x40;

type Lines = Arc<[(u64, SourceLocation)]>;

/// The functions of a jitdump, in the order in which they were loaded or moved.
pub struct JitDump<R> {
    input: R,
    /// It is `None` for a file that is no jitdump, and after the last whole record.
    header: Option<Header>,
    /// The lines of the code that is about to be loaded, by its address.
    pending_lines: FxHashMap<u64, Lines>,
    /// The code at each address, for the records that move it.
    loaded: FxHashMap<u64, CodeLoad>,
}

#[derive(Clone, Copy)]
struct Header {
    has_cpu_times: bool,
    line_bias: u64,
}

struct Record {
    kind: u32,
    time: u64,
    body: Vec<u8>,
}

impl<R: Read> JitDump<R> {
    /// Begins to read. Anything but a little-endian jitdump has no functions.
    pub fn new(mut input: R) -> Self {
        Self {
            header: read_header(&mut input),
            input,
            pending_lines: FxHashMap::default(),
            loaded: FxHashMap::default(),
        }
    }

    /// Takes in a record, and gives the function that it puts into memory, if it does.
    fn apply(&mut self, record: &Record, header: Header) -> Option<CodeLoad> {
        let body = Bytes(&record.body);
        let mut load = match record.kind {
            CODE_LOAD => self.code_load(body)?,
            CODE_MOVE => self.code_move(body)?,
            DEBUG_INFO => {
                let (address, lines) = debug_info(body, header.line_bias)?;
                self.pending_lines.insert(address, lines);
                return None;
            }
            _ => return None,
        };

        load.time = if header.has_cpu_times { 0 } else { record.time };
        self.loaded.insert(load.range.start, load.clone());
        Some(load)
    }

    fn code_load(&mut self, mut body: Bytes) -> Option<CodeLoad> {
        let _pid_and_tid = body.u64()?;
        let _mapped_address = body.u64()?;
        let start = body.u64()?;
        let size = body.u64()?;
        let _index = body.u64()?;

        Some(CodeLoad {
            range: start..start.checked_add(size)?,
            time: 0,
            name: text(body.c_string()),
            lines: self.pending_lines.remove(&start).unwrap_or_default(),
        })
    }

    fn code_move(&mut self, mut body: Bytes) -> Option<CodeLoad> {
        let _pid_and_tid = body.u64()?;
        let _mapped_address = body.u64()?;
        let old_start = body.u64()?;
        let start = body.u64()?;
        let size = body.u64()?;

        Some(CodeLoad {
            range: start..start.checked_add(size)?,
            ..self.loaded.remove(&old_start)?
        })
    }
}

impl<R: Read> Iterator for JitDump<R> {
    type Item = CodeLoad;

    fn next(&mut self) -> Option<CodeLoad> {
        let header = self.header?;
        while let Some(record) = read_record(&mut self.input) {
            if let Some(load) = self.apply(&record, header) {
                return Some(load);
            }
        }
        self.header = None;
        None
    }
}

fn read_header(input: &mut impl Read) -> Option<Header> {
    let bytes = read_bytes(input, HEADER_BYTES)?;
    let mut fields = Bytes(&bytes);
    if fields.u32()? != MAGIC {
        return None;
    }

    let _version = fields.u32()?;
    let size = fields.u32()?;
    let _machine = fields.u32()?;
    let is_v8 = fields.u32()? == V8_PADDING;
    let _pid = fields.u32()?;
    let _time = fields.u64()?;
    let flags = fields.u64()?;

    skip(input, u64::from(size).checked_sub(HEADER_BYTES)?)?;
    Some(Header {
        has_cpu_times: flags & HAS_CPU_TIMES != 0,
        line_bias: if is_v8 { V8_LINE_BIAS } else { 0 },
    })
}

fn read_record(input: &mut impl Read) -> Option<Record> {
    let bytes = read_bytes(input, RECORD_HEADER_BYTES)?;
    let mut fields = Bytes(&bytes);
    let kind = fields.u32()?;
    let body_bytes = u64::from(fields.u32()?).checked_sub(RECORD_HEADER_BYTES)?;
    let time = fields.u64()?;

    let body = read_bytes(input, body_bytes.min(MAX_RECORD_BYTES))?;
    skip(input, body_bytes.saturating_sub(MAX_RECORD_BYTES))?;
    Some(Record { kind, time, body })
}

fn read_bytes(input: &mut impl Read, count: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = input.take(count).read_to_end(&mut bytes).ok()?;
    (read as u64 == count).then_some(bytes)
}

fn skip(input: &mut impl Read, count: u64) -> Option<()> {
    let skipped = io::copy(&mut input.take(count), &mut io::sink()).ok()?;
    (skipped == count).then_some(())
}

/// The address of some code, and its lines.
fn debug_info(mut body: Bytes, line_bias: u64) -> Option<(u64, Lines)> {
    let start = body.u64()?;
    let count = body.u64()?;

    let mut lines = Vec::new();
    let mut file = Arc::<str>::default();
    for _ in 0..count {
        let address = body.u64()?;
        let line = body.u32()?;
        let _column = body.u32()?;
        let name = body.c_string();
        body.take(name.len() as u64 + 1)?;

        if name != SAME_FILE && name != file.as_bytes() {
            file = text(name);
        }
        if line > 0 && !file.is_empty() {
            let distance = address.saturating_sub(start).saturating_sub(line_bias);
            let file = Arc::clone(&file);
            lines.push((distance, SourceLocation { file, line }));
        }
    }

    lines.sort_by_key(|&(distance, _)| distance);
    Some((start, lines.into()))
}

fn text(bytes: &[u8]) -> Arc<str> {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_NAME_BYTES)]).into()
}
