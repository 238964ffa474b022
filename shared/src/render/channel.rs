//! A renderer, and where its bytes go.

use super::{
    Exposition, Format, OutputArgs, Renderer, Screen, Stream, View, WholeFile, csv::Csv,
    file::cannot_write, html::Html, printable, text::Text,
};
use crate::{
    Error, Result,
    record::{Record, write_line},
};
use std::io::{self, Write};

/// Bytes are passed on once there are this many: a pipe's capacity.
const CHUNK_BYTES: usize = 64 << 10;

pub(super) struct Channel {
    renderer: Box<dyn Renderer>,
    buffer: Vec<u8>,
    pub sink: Sink,
    /// Whether control characters in the rendered bytes are escaped.
    escapes: bool,
}

impl Channel {
    pub fn new(format: Format, args: &OutputArgs, view: View, screen: Screen, sink: Sink) -> Self {
        let renderer: Box<dyn Renderer> = match format {
            Format::Text => Box::new(Text::new(view, screen)),
            Format::Json => Box::new(JsonLines),
            Format::Html => Box::new(Html::default()),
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

    /// Lets `write` write to the sink, past the renderer.
    pub fn write_raw(
        &mut self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let mut buffered = io::BufWriter::with_capacity(CHUNK_BYTES, self.sink.writer());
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

        let writer = self.sink.writer();
        let written = writer.write_all(&self.buffer).and_then(|()| writer.flush());
        self.buffer.clear();
        written.map_err(|error| self.sink.error(error))
    }

    pub fn finish(&mut self) -> Result<()> {
        self.render(|renderer, out| renderer.finish(out))?;
        self.drain()
    }
}

struct JsonLines;

impl Renderer for JsonLines {
    fn record(&mut self, record: &Record, out: &mut Vec<u8>) -> io::Result<()> {
        write_line(out, record)
    }
}

/// Stands in for a renderer where the tool writes the format itself.
struct NoRenderer;

impl Renderer for NoRenderer {
    fn record(&mut self, _: &Record, _: &mut Vec<u8>) -> io::Result<()> {
        Ok(())
    }
}

/// Where rendered bytes go.
pub(super) enum Sink {
    Stdout(Stream),
    File(Box<WholeFile>),
}

impl Sink {
    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Stdout(stream) => stream,
            Self::File(file) => file,
        }
    }

    fn error(&self, error: io::Error) -> Error {
        match self {
            Self::Stdout(_) => Error::system_io("cannot write the output", error),
            Self::File(file) => cannot_write(file.name(), error),
        }
    }
}
