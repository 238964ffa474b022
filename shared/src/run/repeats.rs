//! A job's runs: one as a rule, and more for `-r` or for a probe that needs them.

use super::{Job, event_loop::EventLoop, record};
use crate::{
    Error, Result,
    probe::{
        Environment, Probe, RecordSink,
        regions::{MARKS_VARIABLE, MarkFile, Marked},
    },
    record::{Note, NoteCode, Region, Repeat, Run, Start, Task, Time},
    target::{
        ChildStdio, Control, InputLeft, Outcome, PipedStdin, Spool, Target, TargetArgs,
        catch_signals_for, stop_request,
    },
};
use std::mem;

/// What to do about runs that share a pipe as their input.
pub(super) const SHARED_INPUT_FIX: &str =
    "with --stdin /dev/stdin, or --stdin FILE, each run gets all of it";

/// What the loop itself knows of a finished job. The probes have the rest.
pub struct Measured {
    /// The record that ends the tool's output.
    pub run: Run,
    /// The notes that came up once the target had started.
    pub notes: Vec<Note>,
    /// How the target spent the observed time, as a mean over the runs.
    pub time: Time,
    /// The processes and threads of the last run, if a probe has asked the accounting for them.
    pub tasks: Vec<Task>,
    /// The regions that the last run marked. A tool adds what its probes know of them.
    pub regions: Vec<Region>,
    /// What those records were made from.
    pub marked: Marked,
}

impl Measured {
    /// The workload's exit status, which is also the tool's unless it has a failure of its own.
    pub fn status(&self) -> u8 {
        self.run.exit_code.unwrap_or(0) as u8
    }

    /// Ends the tool's output: the regions, the time, the tasks, the notes, and then the `run` record.
    pub fn write(self, sink: &mut dyn RecordSink) -> Result<()> {
        for region in self.regions {
            sink.record(region.into())?;
        }
        sink.record(self.time.into())?;
        for task in self.tasks {
            sink.record(task.into())?;
        }
        write_distinct(self.notes, sink)?;
        sink.record(self.run.into())
    }
}

/// Runs the job under these probes. The sink gets the `start` record, the notes on how the probes
/// opened, and any intervals.
pub fn measure(
    job: &Job,
    probes: &mut [&mut dyn Probe],
    sink: &mut dyn RecordSink,
) -> Result<Measured> {
    let repeats = job.timing.repeats.max(1);
    let mut spool = None;
    if repeats > 1 || probes.iter().any(|probe| probe.may_rerun()) {
        spool = spool_input(job)?;
    }
    if job.timing.pre.is_some() {
        catch_signals_for(&job.target.command)?;
    }

    let mut runner = Runner::new(job, spool.as_ref());
    for repeat in 1..=repeats {
        let outcome = runner.add_repeat(probes, sink)?;
        if repeat < repeats && !runner.may_run_again(&outcome) {
            break;
        }
    }
    Ok(runner.finish(probes))
}

/// Copies the pipe of `--stdin`: each run needs all of the input, and a pipe can be read only once.
pub(super) fn spool_input(job: &Job) -> Result<Option<Spool>> {
    job.target.stdin.as_deref().map_or(Ok(None), Spool::of)
}

/// What lasts from one run to the next.
pub(super) struct Runner<'a> {
    job: &'a Job<'a>,
    /// The job's target, with the copy of a piped input in place of the pipe.
    args: TargetArgs,
    control: Option<Control>,
    pub run: Run,
    /// Whether a run has begun, be it only a warm-up.
    has_begun: bool,
    notes: Vec<Note>,
    /// The `time` of each run that counts.
    times: Vec<Time>,
    tasks: Vec<Task>,
    marked: Marked,
    /// Our stdin, if it is a pipe that several runs share.
    stdin: Option<PipedStdin>,
    /// What the latest run found there, or the one that was left out.
    pub input: InputLeft,
}

impl<'a> Runner<'a> {
    /// Makes a runner that has run nothing. `spool` is the copy of the job's piped input.
    pub fn new(job: &'a Job<'a>, spool: Option<&Spool>) -> Self {
        let mut args = job.target.clone();
        args.stdin = spool.map(Spool::path).or(args.stdin);
        Self {
            job,
            args,
            control: job.timing.control.clone(),
            run: Run::default(),
            has_begun: false,
            notes: Vec::new(),
            times: Vec::new(),
            tasks: Vec::new(),
            marked: Marked::default(),
            stdin: None,
            input: InputLeft::All,
        }
    }

    /// Adds a repeat to the result, and tells how it ended.
    pub fn add_repeat(
        &mut self,
        probes: &mut [&mut dyn Probe],
        sink: &mut dyn RecordSink,
    ) -> Result<Outcome> {
        let (times, outcome) = self.run_repeat(probes, sink)?;

        // A repeat that was cut short would spoil the mean of the whole ones.
        if self.run.repeats.is_empty() || outcome.is_whole() {
            record::add_repeat(&mut self.run, &times);
            for probe in probes {
                probe.end_repeat(&times);
            }
        }
        Ok(outcome)
    }

    /// Takes the repeats so far out of the result.
    pub fn forget_repeats(&mut self, probes: &mut [&mut dyn Probe]) {
        self.run.repeats.clear();
        self.run.runs = 0;
        self.times.clear();
        for probe in probes {
            probe.forget_repeats();
        }
    }

    /// Ends the job.
    pub fn finish(mut self, probes: &mut [&mut dyn Probe]) -> Measured {
        for probe in probes {
            probe.describe(&mut self.run);
        }
        self.notes.extend(input_note(self.input));
        self.notes.append(&mut self.marked.totals.notes);
        Measured {
            run: self.run,
            notes: self.notes,
            time: record::mean_time(&self.times),
            tasks: self.tasks,
            regions: self.marked.totals.records(),
            marked: self.marked,
        }
    }

    /// Takes one measurement of everything. Gives the times of its runs, and how the last ended.
    fn run_repeat(
        &mut self,
        probes: &mut [&mut dyn Probe],
        sink: &mut dyn RecordSink,
    ) -> Result<(Vec<Repeat>, Outcome)> {
        let mut all_times = Vec::new();
        loop {
            let (times, outcome) = self.run_once(all_times.len(), probes, sink)?;
            all_times.push(times);

            let is_complete = all_times.len() >= runs_per_repeat(probes);
            if is_complete || !self.may_run_again(&outcome) {
                return Ok((all_times, outcome));
            }
        }
    }

    fn run_once(
        &mut self,
        number_in_repeat: usize,
        probes: &mut [&mut dyn Probe],
        sink: &mut dyn RecordSink,
    ) -> Result<(Repeat, Outcome)> {
        self.run_pre()?;
        let environment = self.job.environment;
        let mut args = self.args.clone();
        let marks = self.offer_marks(&mut args);
        let mut target = Target::prepare(&args, &environment.catalog.machine, self.job.stdio)?;

        match self.observe(&mut target, marks, number_in_repeat, probes, sink) {
            Ok((times, time)) => {
                let outcome = target.finish();
                log::debug!("run {} ended: {outcome:?}", self.run.runs + 1);
                if self.run.runs == 0 || outcome.is_whole() {
                    self.times.push(time);
                }
                record::add_run(&mut self.run, &outcome);
                Ok((times, outcome))
            }
            Err(error) => {
                target.finish_unobserved(environment.clock, &error);
                Err(error)
            }
        }
    }

    /// Makes the file for a command's marks, and names it in the command's environment.
    fn offer_marks(&mut self, args: &mut TargetArgs) -> Option<MarkFile> {
        if args.command.is_empty() {
            return None;
        }
        match MarkFile::create() {
            Ok(file) => {
                args.variables
                    .push((MARKS_VARIABLE.into(), file.path().into()));
                Some(file)
            }
            Err(error) => {
                let message = format!("The command got no file to mark regions in: {error}.");
                self.notes.push(Note::new(NoteCode::NoMarks, message));
                None
            }
        }
    }

    /// Runs the script of `--pre`. It gets no input, since that is the command's.
    fn run_pre(&self) -> Result<()> {
        let Some(script) = &self.job.timing.pre else {
            return Ok(());
        };
        let args = TargetArgs {
            command: vec!["/bin/sh".into(), "-c".into(), script.clone()],
            ..TargetArgs::default()
        };
        let stdio = ChildStdio {
            stdin_taken: true,
            ..self.job.stdio
        };

        let Environment { catalog, clock, .. } = self.job.environment;
        let mut target = Target::prepare(&args, &catalog.machine, stdio)?;
        target.start(clock)?;
        target.await_end(clock)?;

        // After a request to stop, the run that follows is not started, and tells why.
        match target.finish().exit_code {
            Some(code @ 1..) if stop_request().is_none() => Err(Error::unmeasurable(format!(
                "the script of --pre failed with status {code}"
            ))),
            _ => Ok(()),
        }
    }

    /// Opens the probes on a target, starts it and follows it. Gives the times of the run, and
    /// where they went.
    fn observe(
        &mut self,
        target: &mut Target,
        marks: Option<MarkFile>,
        number_in_repeat: usize,
        probes: &mut [&mut dyn Probe],
        sink: &mut dyn RecordSink,
    ) -> Result<(Repeat, Time)> {
        let job = self.job;
        let catalog = job.environment.catalog;
        let is_first = !mem::replace(&mut self.has_begun, true);

        let mut notes = [catalog.all_notes(), target.notes.clone()].concat();
        if is_first {
            self.run = record::begin(job, target);
        }

        let mut event_loop = EventLoop::open(job, target, probes, sink, number_in_repeat, marks)?;
        notes.append(&mut event_loop.notes);
        if is_first && self.shares_stdin(runs_per_repeat(event_loop.probes)) {
            self.stdin = PipedStdin::watch();
        }

        event_loop.start()?;
        if is_first {
            event_loop.sink.announce(Start {
                tool: job.tool.into(),
            });
            write_distinct(notes, event_loop.sink)?;
        }
        let mut times = event_loop.follow(self.control.as_mut())?;

        self.notes.append(&mut event_loop.notes);
        let (time, tasks, mut marked) = event_loop.results();
        if marked.why_uncounted.is_some() {
            times = Repeat {
                elapsed_s: time.elapsed_s,
                ..Repeat::default()
            };
        }

        // The counts of all runs are void if those of one are.
        marked.why_uncounted = marked.why_uncounted.or(self.marked.why_uncounted.take());
        (self.tasks, self.marked) = (tasks, marked);
        self.notes.extend(target.late_notes());
        Ok((times, time))
    }

    /// Whether several runs of the command will read our own stdin.
    fn shares_stdin(&self, runs_per_repeat: usize) -> bool {
        let Job {
            target,
            stdio,
            timing,
            ..
        } = self.job;
        let gets_ours = !target.command.is_empty() && target.stdin.is_none() && !stdio.stdin_taken;
        gets_ours && (timing.repeats > 1 || runs_per_repeat > 1)
    }

    /// Whether another run may follow one that ended so.
    pub fn may_run_again(&mut self, outcome: &Outcome) -> bool {
        if !outcome.is_whole() {
            return false;
        }
        if let Some(signal) = stop_request() {
            record::set_ending(&mut self.run, &Outcome::not_run(signal));
            return false;
        }

        // Once the command has emptied a pipe, another run would not do the same work.
        if let Some(stdin) = &mut self.stdin {
            self.input = stdin.left();
        }
        self.input != InputLeft::Nothing
    }
}

fn runs_per_repeat(probes: &[&mut dyn Probe]) -> usize {
    probes
        .iter()
        .map(|probe| probe.runs_per_repeat())
        .fold(1, usize::max)
}

/// Two probes may have the same thing to say.
fn write_distinct(notes: Vec<Note>, sink: &mut dyn RecordSink) -> Result<()> {
    for (index, note) in notes.iter().enumerate() {
        if !notes[..index].contains(note) {
            sink.record(note.clone().into())?;
        }
    }
    Ok(())
}

fn input_note(left: InputLeft) -> Option<Note> {
    let note = match left {
        InputLeft::All => return None,
        InputLeft::Part => Note::new(
            NoteCode::StdinShared,
            "The command's input is a pipe, so each run read on from where the last stopped.",
        ),
        InputLeft::Nothing => Note::new(
            NoteCode::StdinUsedUp,
            "The command was not run again: it has emptied the pipe that is its input.",
        ),
    };
    Some(note.with_fix(SHARED_INPUT_FIX))
}
