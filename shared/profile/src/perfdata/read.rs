//! A perf.data, in its file, pipe or compressed form, into a collector.

use super::{
    FILE_HEADER_BYTES, Header, MAGIC, PIPE_HEADER_BYTES, feature, kind, limits,
    sections::Sections,
    stream::{Buffered, Decompressor, Mapped, Records, Supply},
};
use crate::{
    collect::{Collector, Origin, Samples, Wanted},
    decode::{Bytes, Raw},
};
use shared::{
    Error, Result,
    record::{Note, NoteCode},
    render::Progress,
};
use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
    time::SystemTime,
};

pub struct Imported {
    pub header: Header,
    pub samples: Samples,
    pub notes: Vec<Note>,
}

pub fn import(path: &Path, wanted: Wanted, progress: &mut Progress) -> Result<Imported> {
    let mut read = || {
        let mut file = File::open(path).map_err(unreadable)?;
        let about = file.metadata().map_err(unreadable)?;
        if about.is_dir() {
            return Err(threaded());
        }
        if !about.is_file() {
            return import_stream(&mut file, wanted, progress);
        }
        let import = Import::new(wanted, about.modified().map_err(unreadable)?, progress);
        let imported = match read_start(&mut file)? {
            PIPE_HEADER_BYTES => {
                import.pipe(Mapped::new(&file, PIPE_HEADER_BYTES..about.len()).map_err(unreadable)?)
            }
            _ => import.file(&file),
        };
        // Its last page reads as zeroes then, and others may hold a new recording.
        if file.metadata().map_err(unreadable)?.len() < about.len() {
            return Err(Error::usage("it shrank while it was read")
                .with_fix("try again when nothing writes to it"));
        }
        imported
    };
    read().map_err(|error| error.at(path.display()))
}

pub fn import_stream(
    input: &mut dyn Read,
    wanted: Wanted,
    progress: &mut Progress,
) -> Result<Imported> {
    let import = Import::new(wanted, SystemTime::now(), progress);
    let size = read_start(input)?;
    if size == PIPE_HEADER_BYTES {
        return import.pipe(Buffered::new(input));
    }
    // The file form keeps its events' names at its end.
    let mut spool = || {
        let mut file = tempfile::tempfile()?;
        file.write_all(&[*MAGIC, size.to_le_bytes()].concat())?;
        io::copy(input, &mut file).map(|_| file)
    };
    import.file(
        &spool().map_err(|error| {
            Error::system_io("cannot keep the input in a temporary file", error)
        })?,
    )
}

/// Checks the magic number, and gives the size of the header.
fn read_start(input: &mut dyn Read) -> Result<u64> {
    let mut start = Vec::new();
    input
        .take(PIPE_HEADER_BYTES)
        .read_to_end(&mut start)
        .map_err(unreadable)?;
    match Bytes(&start).u64_at(8) {
        Some(size) if start.starts_with(MAGIC) => Ok(size),
        Some(_) if start.starts_with(b"2ELIFREP") => {
            Err(Error::usage("big-endian recordings are not supported"))
        }
        _ if start.is_empty() => Err(Error::usage("it is empty")),
        None if start.starts_with(MAGIC) => Err(damaged("its header is cut off")),
        _ => Err(Error::usage("not a perf.data file")
            .with_fix("`tdstat --import` reads counts and saved records")),
    }
}

struct Import<'a> {
    header: Header,
    wanted: Wanted,
    written: SystemTime,
    progress: &'a mut Progress,
    /// Made at the first of the kernel's records, when all events are known.
    collector: Option<Collector>,
    has_trace: bool,
    has_counts: bool,
    /// Of the records that describe the recording.
    header_bytes: u64,
}

impl<'a> Import<'a> {
    fn new(wanted: Wanted, written: SystemTime, progress: &'a mut Progress) -> Self {
        Self {
            header: Header::default(),
            wanted,
            written,
            progress,
            collector: None,
            has_trace: false,
            has_counts: false,
            header_bytes: 0,
        }
    }

    fn pipe(mut self, input: impl Supply) -> Result<Imported> {
        let whole = self.records(input, PIPE_HEADER_BYTES, None)?;
        self.finish(whole)
    }

    fn file(mut self, file: &File) -> Result<Imported> {
        let length = file.metadata().map_err(unreadable)?.len();
        let mut sections = Sections::new(file, length);
        let head = sections
            .read(0, FILE_HEADER_BYTES)
            .ok_or_else(|| damaged("its header is cut off"))?;
        let word = |index: u64| Bytes(&head).u64_at(8 * index).unwrap_or(0);
        let (start, size, features) = (word(5), word(6), word(9));
        if features >> feature::DIRECTORY & 1 == 1 {
            return Err(threaded());
        }
        limits::EVENTS.check(word(4).checked_div(word(2)).unwrap_or(0))?;
        let sources = sections.sources(word(2), word(3), word(4));
        limits::HEADER_BYTES.check(sections.bytes_asked)?;
        self.header.sources = sources.ok_or_else(|| damaged("its list of events is cut off"))?;
        // A recorder that was killed leaves the size at 0.
        let end = start
            .checked_add(size)
            .filter(|&end| size > 0 && end <= length);
        let described = end
            .and_then(|end| sections.describe(end, features, &mut self.header))
            .is_some();
        self.header.check(sections.bytes_asked)?;
        let size = end
            .unwrap_or(length)
            .checked_sub(start)
            .ok_or_else(|| damaged("it ends before its data"))?;
        let whole = self.records(
            Mapped::new(file, start..start + size).map_err(unreadable)?,
            start,
            Some(size),
        )?;
        self.finish(whole && described)
    }

    /// Gives whether the last record was whole.
    fn records(&mut self, input: impl Supply, start: u64, size: Option<u64>) -> Result<bool> {
        let (mut records, mut unpacker, mut shown) = (Records::new(input), None, 0);
        loop {
            let position = records.position;
            if !self.step(&mut records, &mut unpacker, start + position)? {
                return Ok(!records.has_remains());
            }
            if position >> 20 > shown {
                shown = position >> 20;
                let total = size
                    .map(|size| format!(" of {}", size >> 20))
                    .unwrap_or_default();
                self.progress.say(format!("read {shown}{total} MiB"));
            }
        }
    }

    /// Takes the record at byte `at`. Gives whether there was one.
    fn step(
        &mut self,
        records: &mut Records<impl Supply>,
        zstd: &mut Option<Decompressor>,
        at: u64,
    ) -> Result<bool> {
        let wrong = |how: &str| damaged(&format!("the record at byte {at} {how}"));
        let senseless = || wrong("makes no sense");
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::InvalidData => wrong(&error.to_string()),
            _ => unreadable(error),
        };
        let Some(raw) = records.next().map_err(failed)? else {
            return Ok(false);
        };
        let mut body = raw.body;
        match raw.kind {
            kind::COMPRESSED | kind::COMPRESSED2 => {
                let size = if raw.kind == kind::COMPRESSED {
                    Some(body.0.len() as u64)
                } else {
                    body.u64()
                };
                let packed = size
                    .and_then(|size| body.take(size))
                    .ok_or_else(senseless)?;
                let unpacker = match zstd {
                    Some(unpacker) => unpacker,
                    None => zstd.insert(Decompressor::new().map_err(unreadable)?),
                };
                let inner = unpacker.unpack(packed);
                while let Some(raw) = inner.next().map_err(failed)? {
                    if matches!(raw.kind, kind::COMPRESSED | kind::COMPRESSED2) {
                        return Err(wrong("is past the limit of one level of compression"));
                    }
                    self.record(raw)?;
                }
            }
            kind::AUXTRACE => {
                self.has_trace = true;
                let size = body.u64().ok_or_else(senseless)?;
                records.skip(size).map_err(failed)?;
            }
            kind::TRACING_DATA => {
                let size = body.u32().ok_or_else(senseless)?;
                records.skip(size.into()).map_err(failed)?;
            }
            _ => self.record(raw)?,
        }
        Ok(true)
    }

    fn record(&mut self, raw: Raw) -> Result<()> {
        match raw.kind {
            ..kind::ATTR => self.collector()?.push(raw),
            kind::FINISHED_ROUND => self.collector.iter_mut().for_each(Collector::end_round),
            kind::STAT_CONFIG => self.has_counts = true,
            kind::ATTR if self.collector.is_some() => {}
            kind::ATTR | kind::FEATURE | kind::BUILD_ID | kind::EVENT_UPDATE => {
                // A damaged description costs only a name.
                _ = self.header.read_record(raw);
                self.header_bytes += raw.whole.len() as u64;
                self.header.check(self.header_bytes)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn collector(&mut self) -> Result<&mut Collector> {
        let Header {
            sources,
            arch,
            hostname,
            os_release,
            build_ids,
            ..
        } = &mut self.header;
        let collector = match &mut self.collector {
            Some(collector) => collector,
            none => {
                limits::IDS.check(sources.iter().map(|source| source.ids.len() as u64).sum())?;
                none.insert(Collector::new(
                    sources,
                    arch,
                    self.wanted,
                    Origin::file(hostname, os_release, self.written),
                )?)
            }
        };
        while let Some((path, id)) = build_ids.pop_front() {
            collector.add_build_id(path, id);
        }
        Ok(collector)
    }

    fn finish(mut self, whole: bool) -> Result<Imported> {
        self.collector()?;
        let (Some(collector), false) = (self.collector, self.header.sources.is_empty()) else {
            return Err(damaged("it names no event"));
        };
        let samples = collector.finish();
        if self.has_counts && samples.span.is_none() {
            return Err(
                Error::usage("it holds the counts of `perf stat record`, and no samples")
                    .with_fix("record samples with `perf record` or `tdsample -o FILE.data`"),
            );
        }
        self.header.complete();
        let cut = "The recording is cut off. This is the part that is whole.";
        let trace = "The recording holds a hardware trace (Intel PT, Arm SPE or CoreSight), which was not decoded.";
        let notes = [
            (!whole).then(|| Note::new(NoteCode::CutOff, cut)),
            self.has_trace.then(|| {
                Note::new(NoteCode::TraceSkipped, trace)
                    .with_fix("`perf inject --itrace` makes samples of it")
            }),
        ];
        Ok(Imported {
            header: self.header,
            samples,
            notes: notes.into_iter().flatten().collect(),
        })
    }
}

fn unreadable(error: io::Error) -> Error {
    Error::io("cannot read it", error)
}

fn damaged(how: &str) -> Error {
    Error::usage(format!("the recording is damaged: {how}"))
}

fn threaded() -> Error {
    Error::usage(
        "this is a folder or a part of one, as `perf record --threads` or `--kcore` writes, and not a whole perf.data",
    )
    .with_fix("record without --threads; after --kcore, import the file `data` in the folder")
}
