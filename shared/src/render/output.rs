//! A tool's output: records go in, and reach stdout or a file in the chosen format.

use super::{
    Console, Format, OutputArgs, Screen, Stream, View, WholeFile,
    channel::{Channel, Sink},
    place::expand,
};
use crate::{
    Error, Result,
    record::{Line, Note, Record, Run},
};
use std::{
    fs::File,
    io::{self, Write},
    mem,
    path::Path,
};

pub struct Output {
    format: Format,
    main: Channel,
    /// The text that a terminal shows while the records go to a file.
    summary: Option<Channel>,
    stderr: Stream,
    owns_stdout: bool,
    /// The interval whose records are coming.
    interval: Option<f64>,
    failed: bool,
    replaying: bool,
}

impl Output {
    pub(crate) fn open(
        offered: &[Format],
        args: &OutputArgs,
        view: View,
        console: Console,
    ) -> Result<Self> {
        let Console {
            stdout,
            stdout_is_terminal: terminal,
            screen,
            stderr,
        } = console;
        let format = args.choose(offered, terminal)?;
        let file = args
            .file()
            .map(|pattern| WholeFile::create(&expand(pattern)?))
            .transpose()?;
        let stdout = Sink::Stdout(stdout);
        let owns_stdout = file.is_none() && !(terminal && format == Format::Text);
        let (main, summary) = match file {
            Some(file) => (
                Channel::new(format, args, view, Screen::PLAIN, Sink::File(file.into())),
                terminal.then(|| Channel::new(Format::Text, args, view, screen, stdout)),
            ),
            None => (
                Channel::new(format, args, view, screen, stdout)
                    .escaping(terminal && format != Format::Text),
                None,
            ),
        };
        Ok(Self {
            format,
            main,
            summary,
            stderr,
            owns_stdout,
            interval: None,
            failed: false,
            replaying: false,
        })
    }

    /// Fails if the result would take the place of a file that the tool reads.
    pub fn sparing(self, inputs: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self> {
        let Sink::File(file) = &self.main.sink else {
            return Ok(self);
        };
        let Some(input) = inputs
            .into_iter()
            .find(|input| file.may_replace(input.as_ref()))
        else {
            return Ok(self);
        };
        let (output, input) = (file.name().display(), input.as_ref().display());
        Err(
            Error::usage(format!("-o {output} would overwrite the input {input}"))
                .with_fix("write to another file"),
        )
    }

    pub fn replaces(&self, path: &Path) -> bool {
        matches!(&self.main.sink, Sink::File(file) if file.replaces(path))
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// Whether stdout carries records, so that the workload's must go to stderr.
    pub fn owns_stdout(&self) -> bool {
        self.owns_stdout
    }

    /// The records come from a file, so a failed run among them does not keep this output from its place.
    pub fn replaying(&mut self) {
        self.replaying = true;
    }

    /// The result is not to replace the file of `-o`, as after a run that failed.
    pub fn fail(&mut self) {
        self.failed = true;
    }

    pub fn write(&mut self, mut record: Record) -> Result<()> {
        record.round();
        self.observe(&record)?;
        self.main
            .render(|renderer, out| renderer.record(&record, out))
    }

    /// Passes on a record that was read.
    pub fn pass(&mut self, line: Line) -> Result<()> {
        if self.format != Format::Json {
            return self.write(line.record);
        }
        self.observe(&line.record)?;
        self.main.render(|_, out| writeln!(out, "{}", line.text))
    }

    /// Writes a format that the tool makes itself, from `Folded` to `PerfData`.
    pub fn write_raw(
        &mut self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        self.main.write_raw(write)
    }

    /// The file of `-o`, for a format of the tool's own that seeks.
    pub fn file(&mut self) -> Option<&mut File> {
        match &mut self.main.sink {
            Sink::File(file) => Some(file.file()),
            Sink::Stdout(_) => None,
        }
    }

    /// An interval has ended: shows it.
    pub fn flush(&mut self) -> Result<()> {
        self.end_interval()?;
        self.main.render(|renderer, out| renderer.snapshot(out))?;
        self.channels().try_for_each(Channel::drain)?;
        match &mut self.main.sink {
            Sink::File(file) if self.format == Format::Prometheus && !file.is_direct() => {
                mem::replace(file, WholeFile::create(file.name())?.into()).commit()
            }
            _ => Ok(()),
        }
    }

    /// Only this puts a file in place.
    pub fn finish(mut self) -> Result<()> {
        self.end_interval()?;
        self.main.finish()?;
        // The file comes first: it must not be lost to a terminal that has gone.
        let mut said = None;
        if let Sink::File(mut file) = self.main.sink {
            if self.failed && !file.is_direct() {
                let asked = file.name().display().to_string();
                file.set_aside();
                let kept = file.name().display();
                said = Some(format!(
                    "The run did not succeed, so its result is in {kept} and not in {asked}."
                ));
            } else if self.summary.is_some() {
                said = Some(format!("Wrote {}", file.name().display()));
            }
            file.commit()?;
        }
        self.summary.as_mut().map(Channel::finish).transpose()?;
        said.inspect(|message| self.stderr.say(message, None));
        Ok(())
    }

    /// Does all that a record calls for, but to render it in the main format.
    fn observe(&mut self, record: &Record) -> Result<()> {
        match record {
            Record::Note(note) => self.show_note(note),
            _ => {
                let time = record.origin().and_then(|origin| origin.time_s);
                if time != self.interval {
                    self.end_interval()?;
                    self.interval = time;
                }
            }
        }
        self.failed |= !self.replaying && matches!(record, Record::Run(run) if has_failed(run));
        self.summary
            .iter_mut()
            .try_for_each(|summary| summary.render(|renderer, out| renderer.record(record, out)))
    }

    fn show_note(&mut self, note: &Note) {
        if self.summary.is_none()
            && !matches!(self.format, Format::Json | Format::Text | Format::Html)
        {
            self.stderr
                .say(&format!("note: {}", note.message), note.fix.as_deref());
        }
    }

    fn end_interval(&mut self) -> Result<()> {
        if self.interval.take().is_none() {
            return Ok(());
        }
        self.channels()
            .try_for_each(|channel| channel.render(|renderer, out| renderer.end_interval(out)))
    }

    fn channels(&mut self) -> impl Iterator<Item = &mut Channel> {
        [&mut self.main].into_iter().chain(&mut self.summary)
    }
}

/// Without a workload, an interrupt is the usual way to end.
fn has_failed(run: &Run) -> bool {
    run.exit_code.is_some_and(|code| code != 0) || (run.interrupted && !run.command.is_empty())
}
