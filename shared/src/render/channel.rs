//! A renderer, and where its bytes go.

use super::{
    Exposition, Format, OutputArgs, Renderer, Screen, View, WholeFile, csv::Csv, html::Html,
    markdown::Markdown, printable, sink::Sink, text::Text,
};
use crate::{
    Result,
    record::{Record, write_line},
};
use std::io::{self, Write};

/// Bytes are passed on once there are this many: a pipe's capacity.
const CHUNK_BYTES: usize = 64 << 10;

/// With this many bytes waiting for a slow reader, intervals are left out.
pub(super) const BACKLOG_LIMIT: usize = 64 << 20;

pub(super) struct Channel {
    renderer: Box<dyn Renderer>,
    buffer: Vec<u8>,
    pub sink: Sink,
    /// Whether control characters in the rendered bytes are escaped.
    escapes: bool,
    /// Whether secrets are shown. Anything but text on a terminal may be passed on.
    shows_secrets: bool,
    /// Whether the interval whose records are coming is left out.
    skips_interval: bool,
    /// How many intervals were left out, since the reader was too far behind.
    pub skipped_intervals: u64,
}

impl Channel {
    pub fn new(format: Format, args: &OutputArgs, view: View, screen: Screen, sink: Sink) -> Self {
        let renderer: Box<dyn Renderer> = match format {
            Format::Text => Box::new(Text::new(view, screen)),
            Format::Json => Box::new(JsonLines),
            Format::Html => Box::new(Html::default()),
            Format::Markdown => Box::new(Markdown::default()),
            Format::Prometheus => Box::new(Exposition::new()),
            Format::Csv => Box::new(Csv::new(args.field_separator.unwrap_or(b','))),
            Format::Folded
            | Format::Svg
            | Format::Firefox
            | Format::Pprof
            | Format::PerfData
            | Format::Raw => Box::new(NoRenderer),
        };
        Self {
            renderer,
            buffer: Vec::new(),
            sink,
            escapes: false,
            shows_secrets: false,
            skips_interval: false,
            skipped_intervals: 0,
        }
    }

    /// Escapes control characters. A format for programs needs that on a terminal, which the names
    /// in it must not steer.
    pub fn escaping(self) -> Self {
        Self {
            escapes: true,
            ..self
        }
    }

    /// Leaves secrets unmasked, so that the commands on the user's own terminal can be run.
    pub fn showing_secrets(self) -> Self {
        Self {
            shows_secrets: true,
            ..self
        }
    }

    /// Lets `write` write to the sink, past the renderer.
    pub fn write_raw(
        &mut self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let mut buffered = io::BufWriter::with_capacity(CHUNK_BYTES, &mut self.sink);
        let written = write(&mut buffered).and_then(|()| buffered.flush());
        drop(buffered);
        written.map_err(|error| self.sink.error(error))
    }

    /// Runs one step of the renderer, and passes its bytes on once there are enough.
    pub fn render(
        &mut self,
        step: impl FnOnce(&mut dyn Renderer, &mut Vec<u8>) -> io::Result<()>,
    ) -> Result<()> {
        step(&mut *self.renderer, &mut self.buffer).map_err(|error| self.sink.error(error))?;
        if self.buffer.len() >= CHUNK_BYTES {
            self.drain()?;
        }
        Ok(())
    }

    /// Renders a record, unless its interval is left out.
    pub fn record(&mut self, record: Record) -> Result<()> {
        if self.skips_interval && record.origin().is_some() {
            return Ok(());
        }

        let masked = if self.shows_secrets {
            None
        } else {
            record.masked()
        };
        let record = masked.unwrap_or(record);
        self.render(|renderer, out| renderer.record(record, out))
    }

    /// Decides whether the interval that begins is written, which it is whole or not at all.
    pub fn begin_interval(&mut self) {
        self.skips_interval = self.is_behind();
    }

    pub fn end_interval(&mut self) -> Result<()> {
        if self.skips_interval {
            self.skips_interval = false;
            self.skipped_intervals += 1;
            return Ok(());
        }
        self.render(|renderer, out| renderer.end_interval(out))
    }

    /// Renders the latest state, in a format that holds only that.
    pub fn snapshot(&mut self) -> Result<()> {
        if self.is_behind() {
            return Ok(());
        }
        self.render(|renderer, out| renderer.snapshot(out))
    }

    fn is_behind(&self) -> bool {
        self.sink.backlog() > BACKLOG_LIMIT
    }

    /// Passes on all the bytes that have been rendered.
    pub fn drain(&mut self) -> Result<()> {
        if self.escapes {
            let text = String::from_utf8_lossy(&self.buffer);
            self.buffer = text
                .split('\n')
                .map(printable)
                .collect::<Vec<_>>()
                .join("\n")
                .into();
        }

        let written = self.sink.write_all(&self.buffer);
        self.buffer.clear();
        written.map_err(|error| self.sink.error(error))
    }

    /// Writes what is left, and gives back the file of `-o` for its commit.
    pub fn finish(mut self) -> Result<Option<WholeFile>> {
        self.render(|renderer, out| renderer.finish(out))?;
        self.drain()?;
        self.sink.close()
    }
}

struct JsonLines;

impl Renderer for JsonLines {
    fn record(&mut self, record: Record, out: &mut Vec<u8>) -> io::Result<()> {
        write_line(out, &record)
    }
}

/// Stands in for a renderer where the tool writes the format itself.
struct NoRenderer;

impl Renderer for NoRenderer {
    fn record(&mut self, _: Record, _: &mut Vec<u8>) -> io::Result<()> {
        Ok(())
    }
}
