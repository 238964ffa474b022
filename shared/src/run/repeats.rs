//! A job's runs: one as a rule, and more for `-r` or for a probe that needs them.

use super::{Job, event_loop::EventLoop, record};
use crate::{
    Result,
    probe::{Probe, RecordSink},
    record::{Note, NoteCode, Repeat, Run, Start, Task, Time},
    target::{Control, InputLeft, Outcome, PipedStdin, Spool, Target, TargetArgs, stop_request},
};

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
}

impl Measured {
    /// The workload's exit status, which is also the tool's unless it has a failure of its own.
    pub fn status(&self) -> u8 {
        self.run.exit_code.unwrap_or(0) as u8
    }

    /// Ends the tool's output: the time, the tasks, the notes, and then the `run` record.
    pub fn write(self, sink: &mut dyn RecordSink) -> Result<()> {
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
    let repeats = job.timing.repeats.max(1) as usize;

    // Each run needs all of the input, and a pipe can be read only once.
    let mut spool = None;
    if let Some(input) = &job.target.stdin
        && (repeats > 1 || probes.iter().any(|probe| probe.may_rerun()))
    {
        spool = Spool::of(input)?;
    }
    let mut args = job.target.clone();
    args.stdin = spool.as_ref().map(Spool::path).or(args.stdin);

    let mut runner = Runner {
        job,
        args,
        control: job.timing.control.clone(),
        run: Run::default(),
        notes: Vec::new(),
        times: Vec::new(),
        tasks: Vec::new(),
        stdin: None,
        input: InputLeft::All,
    };
    for repeat in 0..repeats {
        let (times, outcome) = runner.run_repeat(probes, sink)?;

        // A repeat that was cut short would spoil the mean of the whole ones.
        if repeat == 0 || outcome.is_whole() {
            record::add_repeat(&mut runner.run, &times);
            for probe in probes.iter_mut() {
                probe.end_repeat(&times);
            }
        }
        if repeat + 1 < repeats && !runner.may_run_again(&outcome) {
            break;
        }
    }

    let Runner {
        mut run,
        mut notes,
        times,
        tasks,
        input,
        ..
    } = runner;
    for probe in probes {
        probe.describe(&mut run);
    }
    notes.extend(input_note(input));
    Ok(Measured {
        run,
        notes,
        time: record::mean_time(&times),
        tasks,
    })
}

/// What lasts from one run to the next.
struct Runner<'a> {
    job: &'a Job<'a>,
    /// The job's target, with the copy of a piped input in place of the pipe.
    args: TargetArgs,
    control: Option<Control>,
    run: Run,
    notes: Vec<Note>,
    /// The `time` of each run that counts.
    times: Vec<Time>,
    tasks: Vec<Task>,
    /// Our stdin, if it is a pipe that several runs share.
    stdin: Option<PipedStdin>,
    /// What the latest run found there, or the one that was left out.
    input: InputLeft,
}

impl Runner<'_> {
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
        let environment = self.job.environment;
        let mut target = Target::prepare(&self.args, &environment.catalog.machine, self.job.stdio)?;

        match self.observe(&mut target, number_in_repeat, probes, sink) {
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

    /// Opens the probes on a target, starts it and follows it. Gives the times of the run, and
    /// where they went.
    fn observe(
        &mut self,
        target: &mut Target,
        number_in_repeat: usize,
        probes: &mut [&mut dyn Probe],
        sink: &mut dyn RecordSink,
    ) -> Result<(Repeat, Time)> {
        let job = self.job;
        let catalog = job.environment.catalog;
        let is_first = self.run.runs == 0;

        let mut notes = [catalog.all_notes(), target.notes.clone()].concat();
        if is_first {
            self.run = record::begin(job, target);
        }

        let mut event_loop = EventLoop::open(job, target, probes, sink, number_in_repeat)?;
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
        let times = event_loop.follow(self.control.as_mut())?;

        let (time, tasks) = event_loop.accounts();
        self.tasks = tasks;
        self.notes.extend(event_loop.notes);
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
    fn may_run_again(&mut self, outcome: &Outcome) -> bool {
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
    Some(note.with_fix("with --stdin /dev/stdin, or --stdin FILE, each run gets all of it"))
}
