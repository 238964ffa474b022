//! A live run: chooses and opens the events, then sends their records to a collector, and perhaps into a perf.data.

use crate::{
    Gathered,
    cli::Cli,
    input::Input,
    live::{Job, Sampler, may_sample_kernel, user_only},
    select::select,
};
use profile::{
    collect::{Collector, Origin, Samples, Wanted},
    decode::Raw,
    perfdata::Writer,
};
use shared::{
    Error, Result,
    catalog::{Catalog, MachineArgs},
    event::{Event, Purpose, Resolver},
    record::{Note, NoteCode, Repeat, Run},
    render::{Format, Output, Progress},
    target::{ChildStdio, Target, await_measurement},
    tool::Host,
};
use std::{
    fs::{File, Permissions},
    io::{self, Seek},
    os::unix::fs::PermissionsExt,
    sync::mpsc,
    thread,
};

/// The rounds that may wait while the collector loads a large binary's unwinding tables.
const BACKLOG: usize = 64;
const MOST_BACKLOG_BYTES: usize = 1 << 30;

pub fn record(
    cli: &Cli,
    input: &Input,
    wanted: Wanted,
    host: &mut Host,
    output: &mut Output,
) -> Result<Gathered> {
    let catalog = Catalog::open(&host.root, &host.folders, &MachineArgs::default())?;
    let (mut notes, mut privilege) = (catalog.all_notes(), cli.privilege);
    if !privilege.user && !privilege.kernel && !may_sample_kernel(&*host.kernel, &catalog.machine) {
        privilege.user = true;
        notes.push(user_only(&catalog.machine));
    }
    let resolver = Resolver {
        catalog: &catalog,
        purpose: Purpose::Sample(cli.period()),
        privilege,
    };
    let selection = select(cli, input, &resolver, &mut notes)?;
    let plumbing = ChildStdio {
        stdout_to_stderr: output.owns_stdout(),
        stdin_taken: !input.lines.is_empty(),
    };
    if cli.selects() && host.stdin_is_data {
        notes.extend(await_measurement());
    }
    let mut target = Target::prepare(&cli.target, &catalog.machine, plumbing)?;
    let kernel = &*host.kernel;
    let job = Job {
        kernel,
        resolver: &resolver,
        selection: &selection,
        args: &cli.target,
        call_graph: cli.call_graph,
    };
    let mut sampler = Sampler::open(&job, &target)?;

    notes.retain(|note| note.code != NoteCode::NotPrecise || is_about_any(note, sampler.events()));
    notes.append(&mut target.notes);
    let mut progress = Progress::new(host.stderr_is_terminal);
    let samples = match output.format() {
        Format::PerfData => save(&mut sampler, &mut target, &mut progress, output)?,
        _ => collect(&mut sampler, &mut target, &mut progress, wanted, None)?,
    };
    notes.extend(sampler.notes.into_iter().chain(target.late_notes()));
    let run = finish(
        target,
        shared::run::describe("tdsample", &catalog, &cli.target),
    );
    Ok(Gathered {
        header: sampler.header,
        samples,
        notes,
        run,
    })
}

/// An event that did not open needs no word on its precision.
fn is_about_any<'a>(note: &Note, mut events: impl Iterator<Item = &'a Event>) -> bool {
    events.any(|event| note.message.contains(&event.name))
}

/// Another thread sorts and writes, so that this one is always ready to empty the rings.
fn collect(
    sampler: &mut Sampler,
    target: &mut Target,
    progress: &mut Progress,
    wanted: Wanted,
    mut copy: Option<&mut Writer>,
) -> Result<Samples> {
    let (mut collector, for_perf) = (
        Collector::new(
            &sampler.header.sources,
            &sampler.header.arch,
            wanted,
            Origin::live(),
        )?,
        copy.is_some(),
    );
    let backlog = BACKLOG.min(MOST_BACKLOG_BYTES / sampler.largest_round().max(1));
    let (sender, rounds) = mpsc::sync_channel::<Vec<u8>>(backlog);
    let count = move || {
        for round in rounds {
            copy.as_mut()
                .map(|copy| copy.round(&round))
                .transpose()
                .map_err(cannot_save)?;
            Raw::all(&round).for_each(|raw| collector.push(raw));
            collector.end_round();
            collector.flush();
        }
        Ok(collector.finish())
    };
    let stopped = || Error::unmeasurable("the thread that counts the samples has stopped");
    thread::scope(|scope| {
        let counting = thread::Builder::new().spawn_scoped(scope, count);
        let counting = counting
            .map_err(|error| Error::unmeasurable(format!("cannot start a thread: {error}")))?;
        let ran = sampler.run(target, for_perf, progress, move |round| {
            sender.send(round).map_err(|_| stopped())
        });
        counting
            .join()
            .map_err(|_| stopped())?
            .and_then(|samples| ran.map(|()| samples))
    })
}

/// The format needs a file that can seek, so any other output gets a copy at the end.
fn save(
    sampler: &mut Sampler,
    target: &mut Target,
    progress: &mut Progress,
    output: &mut Output,
) -> Result<Samples> {
    let own = output.file().filter(|file| {
        file.metadata()
            .is_ok_and(|about| about.is_file() && about.len() == 0)
    });
    let is_copied = own.is_none();
    let mut file: File = own
        .map_or_else(tempfile::tempfile, |file| file.try_clone())
        .map_err(cannot_save)?;
    // It holds the kernel's addresses, and may hold pieces of stacks. Some file systems have no modes.
    let _ = file.set_permissions(Permissions::from_mode(0o600));
    let header = sampler.header.clone();
    let mut writer = Writer::new(&file, &header).map_err(cannot_save)?;
    let samples = collect(
        sampler,
        target,
        progress,
        Wanted::default(),
        Some(&mut writer),
    )?;
    writer.finish().map_err(cannot_save)?;
    if is_copied {
        output.write_raw(|out| {
            file.rewind()
                .and_then(|()| io::copy(&mut file, out))
                .map(drop)
        })?;
    }
    Ok(samples)
}

fn cannot_save(error: io::Error) -> Error {
    Error::system_io("cannot write the recording", error)
}

fn finish(target: Target, run: Run) -> Run {
    let (label, outcome) = (target.label(), target.finish());
    let elapsed_s = outcome.elapsed.as_secs_f64();
    Run {
        target: label,
        elapsed_s: Some(elapsed_s),
        exit_code: outcome.exit_code,
        interrupted: outcome.interrupted.is_some(),
        repeats: vec![Repeat {
            elapsed_s,
            ..Repeat::default()
        }],
        ..run
    }
}
