//! A live run: chooses the events and samples them, perhaps into a perf.data.

use crate::{Gathered, cli::Cli, input::Input, select::select, stack_secrets};
use profile::{
    collect::Wanted,
    runtimes::Switches,
    sampler::{CallGraph, Recorded, Role, Sampler, SamplerOptions, SamplerWithTrees},
};
use shared::{
    Error, Result,
    catalog::{Catalog, MachineArgs},
    event::{Purpose, Resolver},
    kernel::Switch,
    open::step_down_to_user_mode,
    probe::{Environment, RecordSink},
    record::{Note, Record, StackMethod, Start},
    render::{Format, Output, Progress},
    run::{self, Job, Measured},
    target::ChildStdio,
    tool::Host,
};
use std::{
    fs::{File, Permissions},
    io::{self, Seek},
    os::unix::fs::PermissionsExt,
    sync::Arc,
    time::Duration,
};

/// What came of a live run.
pub enum Sampling {
    Done(Box<Gathered>),
    /// The kernel would not sample, so the workload was not started.
    Refused(Error),
}

pub fn sample(
    cli: &Cli,
    input: &Input,
    wanted: Wanted,
    switches: Switches,
    host: &Host,
    output: &mut Output,
) -> Result<Sampling> {
    let catalog = Catalog::open(&host.root, &host.folders, &MachineArgs::default())?;
    let mut privilege = cli.privilege;
    let mut notes = Vec::from_iter(step_down_to_user_mode(
        &*host.kernel,
        &catalog.machine,
        &mut privilege,
    ));
    let resolver = Resolver {
        catalog: &catalog,
        purpose: Purpose::Sample(cli.period()),
        privilege,
    };
    let selection = select(cli, input, &resolver, &mut notes)?;

    let mut recording = None;
    if output.format() == Format::PerfData {
        recording = Some(RecordingFile::create(output).map_err(cannot_save)?);
    }
    let options = SamplerOptions {
        requests: selection.requests,
        fallback: selection.fallback,
        counters_wanted: Switch::On,
        call_graph: cli.call_graph,
        // A recording's summary is flat, so its stacks need not be unwound.
        wanted: if recording.is_some() && !switches.needs_stacks() {
            Wanted {
                branches: wanted.branches,
                comms: wanted.comms,
                ..Wanted::default()
            }
        } else {
            wanted
        },
        perf_data: recording.as_ref().map(|recording| recording.file.clone()),
        role: Role::Main,
    };
    let job = job(cli, input, host.environment(&catalog), output);

    let mut sampler = Sampler::new(job.environment, options);
    let mut sink = Sink::new(cli, input, host, output);
    let mut trees = None;
    let outcome = if cli.topdown {
        let mut both = SamplerWithTrees::new(&mut sampler, privilege);
        let outcome = run::measure(&job, &mut [&mut both], &mut sink);
        trees = both.trees;
        outcome
    } else {
        run::measure(&job, &mut [&mut sampler], &mut sink)
    };
    let Measured {
        mut run,
        notes: late_notes,
        marked,
        ..
    } = match outcome {
        Err(error) if sampler.was_refused() => return Ok(Sampling::Refused(error)),
        measured => measured?,
    };
    run.settings.runtime.clone_from(&cli.runtimes.runtime);
    run.settings.call_graph = cli.call_graph.map(|method| match method {
        CallGraph::FramePointers => StackMethod::Fp,
        CallGraph::Dwarf { .. } => StackMethod::Dwarf,
    });
    run.settings.comm.clone_from(&cli.comm);
    let mut notes = [notes, sink.into_notes(), late_notes, switches.notes.clone()].concat();

    let profiles: Vec<_> = sampler.requests().map(|(id, _)| id).collect();
    let mut recorded = sampler.finish()?;
    let trees = trees.map(|trees| trees.finish(&recorded));
    if trees.is_some() {
        recorded.keep(&profiles);
    }
    let Recorded {
        header, samples, ..
    } = recorded;
    if let Some(recording) = recording {
        notes.extend(switches.keep_maps(&samples));
        if matches!(cli.call_graph, Some(CallGraph::Dwarf { .. })) {
            stack_secrets::mask(&recording.file, &cli.target.command).map_err(cannot_save)?;
        }
        recording.deliver(output)?;
    } else {
        switches.remove_files(&samples);
    }
    Ok(Sampling::Done(Box::new(Gathered {
        header,
        samples,
        trees,
        regions: marked.totals,
        notes,
        run,
    })))
}

/// The run that the options ask for.
pub fn job<'a>(
    cli: &'a Cli,
    input: &Input,
    environment: Environment<'a>,
    output: &Output,
) -> Job<'a> {
    Job {
        tool: "tdsample",
        environment,
        target: &cli.target,
        stdio: ChildStdio {
            stdout_to_stderr: output.owns_stdout(),
            stdin_taken: !input.is_empty(),
        },
        timing: cli.window.timing(),
    }
}

/// Keeps the run's notes, since the records that were read go out before them.
pub struct Sink<'a> {
    notes: Vec<Note>,
    progress: Progress,
    announce_to: Option<&'a mut Output>,
}

impl<'a> Sink<'a> {
    pub fn new(cli: &Cli, input: &Input, host: &Host, output: &'a mut Output) -> Self {
        Self {
            notes: Vec::new(),
            progress: host.progress().beside(&cli.target),
            // The records that were read begin with their own `start`.
            announce_to: input.is_empty().then_some(output),
        }
    }

    /// Clears the progress, and gives the notes.
    pub fn into_notes(self) -> Vec<Note> {
        self.notes
    }
}

impl RecordSink for Sink<'_> {
    fn announce(&mut self, start: Start) {
        if let Some(output) = &mut self.announce_to {
            output.announce(start);
        }
    }

    fn record(&mut self, record: Record) -> Result<()> {
        if let Record::Note(note) = record {
            self.notes.push(note);
        }
        Ok(())
    }

    fn end_interval(&mut self) -> Result<()> {
        Ok(())
    }

    fn progress(&mut self, elapsed: Duration, records: &[Record]) {
        self.progress.show(elapsed, records);
    }
}

/// The file that a perf.data is written to. The format needs one that can seek, so any other
/// output gets a copy at the end.
struct RecordingFile {
    file: Arc<File>,
    is_temporary: bool,
}

impl RecordingFile {
    fn create(output: &mut Output) -> io::Result<Self> {
        let is_new_file = |file: &File| {
            file.metadata()
                .is_ok_and(|about| about.is_file() && about.len() == 0)
        };
        let (file, is_temporary) = match output.file() {
            Some(file) if is_new_file(file) => (file.try_clone()?, false),
            _ => (tempfile::tempfile()?, true),
        };

        // It holds the kernel's addresses, and may hold pieces of stacks. Some file systems have no
        // modes.
        let _ = file.set_permissions(Permissions::from_mode(0o600));
        Ok(Self {
            file: Arc::new(file),
            is_temporary,
        })
    }

    fn deliver(self, output: &mut Output) -> Result<()> {
        if !self.is_temporary {
            return Ok(());
        }
        let mut file = &*self.file;
        output.write_raw(|out| {
            file.rewind()?;
            io::copy(&mut file, out).map(drop)
        })
    }
}

fn cannot_save(error: io::Error) -> Error {
    Error::system_io("cannot write the recording", error)
}
