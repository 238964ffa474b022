//! Reads a perf.data, in its file, pipe or compressed form, into a collector.

use super::{
    BIG_ENDIAN_MAGIC, Header, MAGIC, PIPE_HEADER_BYTES, feature, kind, limits,
    sections::SectionReader,
    stream::{BufferedWindow, Decompressor, MappedWindow, RecordReader, Window},
};
use crate::{
    collect::{Collector, Origin, Samples, Wanted},
    decode::{Bytes, Raw},
};
use shared::{
    Error, Result,
    compressed::{decompressed, is_compressed},
    record::{Note, NoteCode},
    render::Progress,
};
use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
    path::Path,
    time::SystemTime,
};

/// All that was read from a recording.
pub struct Imported {
    /// The recording's events and machine.
    pub header: Header,
    /// The recording's samples, added up.
    pub samples: Samples,
    /// What the user should know about the parts that could not be read.
    pub notes: Vec<Note>,
}

/// Reads the recording at `path`, which may be a file or a FIFO. An error names the path.
pub fn import(path: &Path, wanted: Wanted, progress: &mut Progress) -> Result<Imported> {
    open_and_import(path, wanted, progress).map_err(|error| error.at(path.display()))
}

/// Reads a recording from an input that cannot seek, such as stdin.
pub fn import_stream(
    input: &mut dyn Read,
    wanted: Wanted,
    progress: &mut Progress,
) -> Result<Imported> {
    Importer::new(wanted, SystemTime::now(), progress).read_stream(input)
}

fn open_and_import(path: &Path, wanted: Wanted, progress: &mut Progress) -> Result<Imported> {
    let mut file = File::open(path).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    if metadata.is_dir() {
        return Err(directory_form());
    }
    if !metadata.is_file() {
        return import_stream(&mut file, wanted, progress);
    }

    let importer = Importer::new(wanted, metadata.modified().map_err(unreadable)?, progress);
    let mut start = [0; PIPE_HEADER_BYTES as usize];
    if file.read_at(&mut start, 0).is_ok() && is_compressed(&start) {
        return importer.read_stream(&mut file);
    }

    let imported = if read_header_size(&mut file)? == PIPE_HEADER_BYTES {
        let records = PIPE_HEADER_BYTES..metadata.len();
        importer.read_pipe_form(MappedWindow::new(&file, records).map_err(unreadable)?)
    } else {
        importer.read_file_form(&file)
    };

    // The last page of a file that shrank reads as zeroes, and others may hold a new recording.
    if file.metadata().map_err(unreadable)?.len() < metadata.len() {
        return Err(Error::usage("it shrank while it was read")
            .with_fix("try again when nothing writes to it"));
    }
    imported
}

/// Reads what both forms begin with: the magic number, and the size of the header.
fn read_header_size(input: &mut dyn Read) -> Result<u64> {
    let mut start = Vec::new();
    input
        .take(PIPE_HEADER_BYTES)
        .read_to_end(&mut start)
        .map_err(unreadable)?;

    match Bytes(&start).u64_at(MAGIC.len() as u64) {
        Some(size) if start.starts_with(MAGIC) => Ok(size),
        Some(_) if start.starts_with(BIG_ENDIAN_MAGIC) => {
            Err(Error::usage("big-endian recordings are not supported"))
        }
        None if start.is_empty() => Err(Error::usage("it is empty")),
        None if start.starts_with(MAGIC) => Err(damaged("its header is cut off")),
        _ => Err(Error::usage("not a perf.data file")
            .with_fix("`tdstat --import` reads counts and saved records")),
    }
}

/// Makes a file of a stream whose start `read_header_size` has taken.
fn copy_to_temporary_file(header_size: u64, rest: &mut dyn Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(&[*MAGIC, header_size.to_le_bytes()].concat())?;
    io::copy(rest, &mut file)?;
    Ok(file)
}

/// The state of one import.
struct Importer<'a> {
    header: Header,
    wanted: Wanted,
    /// When the recording was last written.
    written: SystemTime,
    progress: &'a mut Progress,
    /// The collector starts at the first of the kernel's records, when all events are known.
    collector: Option<Collector>,
    is_cut_off: bool,
    has_hardware_trace: bool,
    is_from_perf_stat: bool,
    /// The size of all the records so far that describe the recording.
    header_bytes: u64,
}

impl<'a> Importer<'a> {
    fn new(wanted: Wanted, written: SystemTime, progress: &'a mut Progress) -> Self {
        Self {
            header: Header::default(),
            wanted,
            written,
            progress,
            collector: None,
            is_cut_off: false,
            has_hardware_trace: false,
            is_from_perf_stat: false,
            header_bytes: 0,
        }
    }

    /// Reads either form from an input that cannot seek, and that may be compressed.
    fn read_stream(self, input: &mut dyn Read) -> Result<Imported> {
        let input = &mut *decompressed(input).map_err(unreadable)?;
        let header_size = read_header_size(input)?;
        if header_size == PIPE_HEADER_BYTES {
            return self.read_pipe_form(BufferedWindow::new(input));
        }

        // The file form keeps its features at its end, and they are needed first.
        let file = copy_to_temporary_file(header_size, input).map_err(|error| {
            match error.raw_os_error() {
                Some(_) => Error::system_io("cannot keep the input in a temporary file", error),
                None => unreadable(error),
            }
        })?;
        self.read_file_form(&file)
    }

    /// Reads the pipe form, from a window that starts after its header.
    fn read_pipe_form(mut self, window: impl Window) -> Result<Imported> {
        self.read_records(window, PIPE_HEADER_BYTES, None)?;
        self.finish()
    }

    fn read_file_form(mut self, mut file: &File) -> Result<Imported> {
        let length = file.metadata().map_err(unreadable)?.len();
        let mut sections = SectionReader::new(file, length);
        let file_header = sections
            .read_file_header()
            .ok_or_else(|| damaged("its header is cut off"))?;
        if file_header.has_feature(feature::DIRECTORY) {
            return Err(directory_form());
        }

        // A limit is checked first, since a section that is past it reads like one that is cut off.
        limits::EVENTS.check(file_header.event_count())?;
        let events = sections.read_events(&file_header);
        limits::HEADER_BYTES.check(sections.bytes_requested)?;
        self.header.sources = events.ok_or_else(|| damaged("its list of events is cut off"))?;

        self.is_cut_off = sections
            .read_features(&file_header, &mut self.header)
            .is_none();
        self.header.check_limits(sections.bytes_requested)?;

        let start = file_header.data.offset;
        let end = file_header.data_end(length).unwrap_or(length);
        if end < start {
            return Err(damaged("it ends before its data"));
        }
        let size = end - start;
        if self.wanted.stacks {
            // All bytes are needed, and to copy a page takes less than to map it and unmap it.
            file.seek(SeekFrom::Start(start)).map_err(unreadable)?;
            self.read_records(BufferedWindow::new(file.take(size)), start, Some(size))?;
        } else {
            let window = MappedWindow::new(file, start..end).map_err(unreadable)?;
            self.read_records(window, start, Some(size))?;
        }
        self.finish()
    }

    /// Reads all records. `start` is their offset in the file, and `size` is theirs if it is known.
    fn read_records(&mut self, window: impl Window, start: u64, size: Option<u64>) -> Result<()> {
        let mut records = RecordReader::new(window);
        let mut decompressor = None;
        let mut shown_mib = 0;

        loop {
            let position = records.position;
            let at = RecordOffset(start + position);
            let Some(raw) = records.next().map_err(|error| at.unreadable(error))? else {
                break;
            };

            match raw.kind {
                kind::COMPRESSED | kind::COMPRESSED2 => {
                    self.read_compressed(raw, &mut decompressor, at)?;
                }
                kind::AUXTRACE | kind::TRACING_DATA => {
                    self.has_hardware_trace |= raw.kind == kind::AUXTRACE;
                    let size = payload_size(raw).ok_or_else(|| at.malformed())?;
                    let is_whole = records.skip(size).map_err(|error| at.unreadable(error))?;
                    self.is_cut_off |= !is_whole;
                }
                _ => self.add_record(raw)?,
            }

            if position >> 20 > shown_mib {
                shown_mib = position >> 20;
                self.progress.say(match size {
                    Some(size) => format!("read {shown_mib} of {} MiB", size >> 20),
                    None => format!("read {shown_mib} MiB"),
                });
            }
        }

        self.is_cut_off |= records.has_partial_record();
        Ok(())
    }

    /// Adds the records that a compressed record completes. The first one starts the decompressor.
    fn read_compressed(
        &mut self,
        raw: Raw,
        decompressor: &mut Option<Decompressor>,
        at: RecordOffset,
    ) -> Result<()> {
        let compressed = compressed_bytes(raw).ok_or_else(|| at.malformed())?;
        let decompressor = match decompressor {
            Some(decompressor) => decompressor,
            None => decompressor.insert(Decompressor::new().map_err(unreadable)?),
        };

        decompressor.feed(compressed);
        while let Some(inner) = decompressor.next().map_err(|error| at.unreadable(error))? {
            if matches!(inner.kind, kind::COMPRESSED | kind::COMPRESSED2) {
                return Err(at.damaged("is past the limit of one level of compression"));
            }
            self.add_record(inner)?;
        }
        Ok(())
    }

    fn add_record(&mut self, raw: Raw) -> Result<()> {
        match raw.kind {
            ..kind::ATTR => self.collector()?.push(raw),
            kind::FINISHED_ROUND => {
                if let Some(collector) = &mut self.collector {
                    collector.end_round();
                }
            }
            kind::STAT_CONFIG => self.is_from_perf_stat = true,
            // The events of a recording are those that it names before the kernel's first record.
            kind::ATTR if self.collector.is_some() => {}
            kind::ATTR | kind::FEATURE | kind::BUILD_ID | kind::EVENT_UPDATE => {
                // A damaged description costs only a name.
                _ = self.header.read_record(raw);
                self.header_bytes += raw.whole.len() as u64;
                self.header.check_limits(self.header_bytes)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// The collector, which has been started and has been given all build ids so far.
    fn collector(&mut self) -> Result<&mut Collector> {
        let collector = match &mut self.collector {
            Some(collector) => collector,
            none => none.insert(start_collector(
                &self.header,
                self.wanted.clone(),
                self.written,
            )?),
        };
        while let Some((path, build_id)) = self.header.pending_build_ids.pop_front() {
            collector.add_build_id(path, build_id);
        }
        Ok(collector)
    }

    fn finish(mut self) -> Result<Imported> {
        // A recording without any of the kernel's records has not started the collector yet.
        self.collector()?;
        let samples = match self.collector.take() {
            Some(collector) if !self.header.sources.is_empty() => collector.finish(),
            _ => return Err(damaged("it names no event")),
        };
        if self.is_from_perf_stat && samples.span.is_none() {
            return Err(
                Error::usage("it holds the counts of `perf stat record`, and no samples")
                    .with_fix("record samples with `perf record` or `tdsample -o FILE.data`"),
            );
        }

        self.header.name_events();
        Ok(Imported {
            notes: self.notes(),
            header: self.header,
            samples,
        })
    }

    fn notes(&self) -> Vec<Note> {
        let mut notes = Vec::new();
        if self.is_cut_off {
            let message = "The recording is cut off. This is the part that is whole.";
            notes.push(Note::new(NoteCode::CutOff, message));
        }
        if self.has_hardware_trace {
            let message = "The recording holds a hardware trace (Intel PT, Arm SPE or CoreSight), \
                           which was not decoded.";
            let fix = "`perf inject --itrace` makes samples of it";
            notes.push(Note::new(NoteCode::TraceSkipped, message).with_fix(fix));
        }
        notes
    }
}

fn start_collector(header: &Header, wanted: Wanted, written: SystemTime) -> Result<Collector> {
    let id_count = header
        .sources
        .iter()
        .map(|event| event.ids.len() as u64)
        .sum();
    limits::IDS.check(id_count)?;

    let origin = Origin::file(&header.hostname, &header.os_release, written);
    Collector::new(&header.sources, &header.arch, wanted, origin)
}

/// The part of the zstd stream that a compressed record holds.
fn compressed_bytes(raw: Raw<'_>) -> Option<&[u8]> {
    let mut body = raw.body;
    if raw.kind == kind::COMPRESSED {
        return Some(body.0);
    }

    // The second version is padded, so it says how much of it is data.
    let size = body.u64()?;
    body.take(size)
}

/// The size of the data that follows `AUXTRACE` or `TRACING_DATA`, outside the record's own size.
fn payload_size(raw: Raw) -> Option<u64> {
    let mut body = raw.body;
    if raw.kind == kind::AUXTRACE {
        body.u64()
    } else {
        body.u32().map(u64::from)
    }
}

/// The offset of a record in the file, which makes the errors about that record.
#[derive(Clone, Copy)]
struct RecordOffset(u64);

impl RecordOffset {
    fn damaged(self, how: &str) -> Error {
        damaged(&format!("the record at byte {} {how}", self.0))
    }

    fn malformed(self) -> Error {
        self.damaged("makes no sense")
    }

    fn unreadable(self, error: io::Error) -> Error {
        if error.kind() == io::ErrorKind::InvalidData {
            self.damaged(&error.to_string())
        } else {
            unreadable(error)
        }
    }
}

fn unreadable(error: io::Error) -> Error {
    Error::io("cannot read it", error)
}

fn damaged(how: &str) -> Error {
    Error::usage(format!("the recording is damaged: {how}"))
}

fn directory_form() -> Error {
    Error::usage(
        "this is a folder or a part of one, as `perf record --threads` or `--kcore` writes, \
         and not a whole perf.data",
    )
    .with_fix("record without --threads; after --kcore, import the file `data` in the folder")
}
