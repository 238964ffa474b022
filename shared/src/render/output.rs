//! A tool's output: records go in, and reach stdout or a file in the chosen format.

use super::{
    Console, FUNCTIONS_WITH_LINES, Format, OutputArgs, Screen, Stream, View, WholeFile,
    channel::{BACKLOG_LIMIT, Channel},
    ending::Ending,
    file_name::expand,
    sink::Sink,
};
use crate::{
    Error, Result,
    record::{Line, Note, NoteCode, Record, Start},
    target::TargetArgs,
};
use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Write},
    mem,
    path::Path,
};

/// Where a tool writes its records. It renders them in the chosen format, to stdout or to the file
/// of `-o`, and must end with [`finish`](Self::finish).
pub struct Output {
    format: Format,
    main: Channel,
    /// The text that a terminal shows while the records go to a file.
    summary: Option<Channel>,
    stderr: Stream,
    owns_stdout: bool,
    /// The records go down a pipe, and perhaps to another of our tools.
    feeds_pipe: bool,
    /// Stdout is a file, so a user may take it to hold the workload's output.
    stdout_is_own_file: bool,
    /// The records come from a run that is going on, and not from a file.
    is_live: bool,
    view: View,
    /// The end of the interval whose records are coming.
    interval: Option<f64>,
    /// The worst that the records have told of the end of their runs.
    ending: Ending,
    replaying: bool,
    /// The file of `--baseline`, which the `run` records get to name.
    baseline: Option<String>,
    /// The PMU and the name of each node whose description has been written.
    described: BTreeSet<(String, String)>,
}

impl Output {
    pub(crate) fn open(
        offered: &[Format],
        args: &OutputArgs,
        view: View,
        console: Console,
    ) -> Result<Self> {
        let format = args.choose(offered, &console)?;
        let is_terminal = console.stdout_is_terminal;
        let stdout = Sink::stdout(console.stdout);

        let mut main;
        let mut summary = None;
        if let Some(pattern) = args.file() {
            let file = WholeFile::create(&expand(pattern)?)?;
            main = Channel::new(format, args, view, Screen::PLAIN, Sink::to_file(file));
            if is_terminal {
                let text = Channel::new(Format::Text, args, view, console.screen, stdout);
                summary = Some(text.showing_secrets());
            }
        } else {
            main = Channel::new(format, args, view, console.screen, stdout);
            if is_terminal && format == Format::Text {
                main = main.showing_secrets();
            } else if is_terminal {
                main = main.escaping();
            }
        }

        Ok(Self {
            format,
            main,
            summary,
            stderr: console.stderr,
            owns_stdout: args.file().is_none() && !(is_terminal && format == Format::Text),
            feeds_pipe: console.stdout_is_pipe && args.file().is_none() && format == Format::Json,
            stdout_is_own_file: console.stdout_is_own_file,
            is_live: false,
            view,
            interval: None,
            ending: Ending::Whole,
            replaying: false,
            baseline: None,
            described: BTreeSet::new(),
        })
    }

    /// Fails if the result would take the place of a file that the tool or the command uses.
    pub fn sparing(self, inputs: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self> {
        let Some(file) = self.main.sink.file() else {
            return Ok(self);
        };
        let Some(input) = file.first_at_risk(inputs) else {
            return Ok(self);
        };

        let output = file.name().display();
        let input = input.as_ref().display();
        let message = format!("-o {output} would overwrite the input {input}");
        Err(Error::usage(message).with_fix("write to another file"))
    }

    /// Has the `run` records name the file that the run is compared with, if there is one.
    pub fn naming_baseline(mut self, file: Option<&Path>) -> Self {
        self.baseline = file.map(|file| file.display().to_string());
        self
    }

    /// Whether the result will take the place of the file at `path`.
    pub fn replaces(&self, path: &Path) -> bool {
        self.main
            .sink
            .file()
            .is_some_and(|file| file.replaces(path))
    }

    /// The format that the options chose.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Whether stdout carries records, so that the workload's must go to stderr.
    pub fn owns_stdout(&self) -> bool {
        self.owns_stdout
    }

    /// Whether notes are written to stderr, since nothing else would show them.
    pub fn notes_go_to_stderr(&self) -> bool {
        use Format::{Html, Json, Markdown, Text};
        self.summary.is_none() && !matches!(self.format, Json | Text | Html | Markdown)
    }

    /// For how many of an event's hottest functions the result shows source lines.
    pub fn functions_with_lines(&self) -> usize {
        match self.format {
            _ if self.view.all_nodes => usize::MAX,
            Format::Json | Format::Csv | Format::Html => usize::MAX,
            _ => FUNCTIONS_WITH_LINES,
        }
    }

    /// Tells that the records will come from a run on `target`. Such a run must not wait for a
    /// reader, and its result must not be lost to a full disk.
    pub fn expect_run(&mut self, target: &TargetArgs) {
        self.is_live = true;
        self.main.sink.guard();

        if self.owns_stdout && self.stdout_is_own_file && !target.command.is_empty() {
            let message = "The result goes to stdout, so the command's output goes to stderr; \
                -o FILE leaves stdout to the command.";
            self.stderr.say(message, None);
        }
    }

    /// Tells the next tool in a pipeline at once that a run has begun. A reader that has gone is no
    /// reason to disturb that run, and shows again at the next write.
    pub fn announce(&mut self, start: Start) {
        if self.feeds_pipe && self.write(start.into()).is_ok() {
            let _ = self.main.drain();
        }
    }

    /// Tells that the records come from a file, so that a failed run among them is no failure of
    /// this one.
    pub fn replaying(&mut self) {
        self.replaying = true;
    }

    /// Sends the result to `FILE.failed` and not to the file of `-o`, as after a run that failed.
    pub fn fail(&mut self) {
        self.ending = Ending::Failed;
    }

    /// Rounds a record's numbers, and renders it.
    pub fn write(&mut self, mut record: Record) -> Result<()> {
        record.round();
        if let (Record::Run(run), Some(_)) = (&mut record, &self.baseline) {
            run.settings.baseline.clone_from(&self.baseline);
        }
        // With a tree for each CPU, the descriptions would be most of the output.
        if let Record::Node(node) = &mut record
            && !node.description.is_empty()
            && !self
                .described
                .insert((node.origin.pmu.clone(), node.name.clone()))
        {
            node.description.clear();
        }
        self.observe(&record)?;
        self.main.record(record)
    }

    /// Passes on a record that was read. As JSON, it keeps the fields that this release does not
    /// know, unless it has a secret to mask.
    pub fn pass(&mut self, line: Line) -> Result<()> {
        if self.format != Format::Json || line.record.masked().is_some() {
            return self.write(line.record);
        }
        self.observe(&line.record)?;
        self.main.render(|_, out| writeln!(out, "{}", line.text))
    }

    /// Writes a format that the tool makes itself, from `Folded` to `Raw`.
    pub fn write_raw(
        &mut self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        self.main.write_raw(write)
    }

    /// The file of `-o`, for a format of the tool's own that seeks.
    pub fn file(&mut self) -> Option<&mut File> {
        self.main.sink.file_mut().map(WholeFile::file)
    }

    /// Ends an interval, and shows it at once.
    pub fn flush(&mut self) -> Result<()> {
        self.end_interval()?;
        self.main.snapshot()?;
        for channel in self.channels() {
            channel.drain()?;
        }

        // A collector reads Prometheus's file during the run, so each interval replaces it.
        if let Some(file) = self.main.sink.file_mut()
            && self.format == Format::Prometheus
            && !file.is_direct()
        {
            let next = WholeFile::create(file.name())?;
            mem::replace(file, next).commit()?;
        }
        Ok(())
    }

    /// Writes what is left, and puts the file of `-o` in its place.
    pub fn finish(mut self) -> Result<()> {
        self.end_interval()?;

        // The file comes first: it must not be lost to a terminal that has gone.
        let mut message = None;
        if let Some(mut file) = self.main.finish()? {
            if !file.is_direct()
                && let Some(reason) = self.ending.reason_to_spare(file.name())
            {
                let asked = file.name().display().to_string();
                file.set_aside();
                let kept = file.name().display();
                message = Some(format!(
                    "{reason}, so its result is in {kept} and not in {asked}."
                ));
            } else if self.summary.is_some() {
                message = Some(format!("Wrote {}", file.name().display()));
            }
            file.commit()?;
        }

        if let Some(summary) = self.summary {
            summary.finish()?;
        }
        if let Some(message) = message {
            self.stderr.say(&message, None);
        }
        Ok(())
    }

    /// Does all that a record calls for, but to render it in the main format.
    fn observe(&mut self, record: &Record) -> Result<()> {
        if let Record::Note(note) = record {
            self.show_note(note);
        } else {
            let time = record.origin().and_then(|origin| origin.time_s);
            if time != self.interval {
                self.end_interval()?;
                self.begin_interval(time);
            }
        }

        if matches!(record, Record::Run(_)) && self.main.skipped_intervals > 0 {
            let note = slow_reader_note(mem::take(&mut self.main.skipped_intervals));
            self.write(note.into())?;
        }

        let ending = match Ending::of(record) {
            Ending::Failed if self.replaying => Ending::Partial,
            ending => ending,
        };
        self.ending = self.ending.max(ending);

        if let Some(summary) = &mut self.summary {
            summary.record(record.clone())?;
        }
        Ok(())
    }

    /// Writes a note to stderr, unless the output itself shows notes.
    fn show_note(&mut self, note: &Note) {
        if self.notes_go_to_stderr() {
            let note = note.masked();
            self.stderr
                .say(&format!("note: {}", note.message), note.fix.as_deref());
        }
    }

    fn begin_interval(&mut self, time_s: Option<f64>) {
        self.interval = time_s;
        if time_s.is_none() || !self.is_live {
            return;
        }
        for channel in self.channels() {
            channel.sink.stop_waiting();
            channel.begin_interval();
        }
    }

    fn end_interval(&mut self) -> Result<()> {
        if self.interval.take().is_none() {
            return Ok(());
        }
        for channel in self.channels() {
            channel.end_interval()?;
        }
        Ok(())
    }

    fn channels(&mut self) -> impl Iterator<Item = &mut Channel> {
        [&mut self.main].into_iter().chain(&mut self.summary)
    }
}

fn slow_reader_note(skipped_intervals: u64) -> Note {
    let message = format!(
        "The reader of the output fell {} MiB behind, so {skipped_intervals} intervals were left \
         out. The totals include them.",
        BACKLOG_LIMIT >> 20
    );
    Note::new(NoteCode::SlowReader, message).with_fix("Write to a file, or use a longer -I.")
}
