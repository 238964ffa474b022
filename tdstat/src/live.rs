//! Counting on this machine.

use crate::Cli;
use shared::{
    Error, Result,
    catalog::Catalog,
    record::{Reader, Record},
    run::{self, Job, RecordSink, Survey, Wanted},
    target::ChildStdio,
    tool::Host,
};
use std::mem::ManuallyDrop;

/// `gated` are the nodes and metrics that the gates need.
pub fn run(
    cli: &Cli,
    gated: Vec<String>,
    owns_stdout: bool,
    host: &mut Host,
    sink: &mut dyn RecordSink,
) -> Result<u8> {
    if cli.machine.model.is_some() || cli.machine.machine.is_some() {
        return Err(Error::usage("only this machine can be measured")
            .with_fix("--model and --machine go with --import"));
    }
    let (dashes, events): (Vec<_>, _) = cli.event.iter().cloned().partition(|list| list == "-");
    let stdin_taken = !dashes.is_empty();
    let wanted = Wanted {
        events,
        records: if stdin_taken {
            read_records(host)?
        } else {
            Vec::new()
        },
        selection: cli.live_selection(gated),
        may_be_shallower: false,
        privilege: cli.privilege,
        software: cli.software,
        breakdown: cli.breakdown(),
    };
    // To free its thousands of strings would take a part of a short run, and the process is about to end.
    let catalog = ManuallyDrop::new(Catalog::open(&host.root, &host.folders, &cli.machine)?);
    let job = Job {
        tool: "tdstat",
        kernel: &*host.kernel,
        catalog: &catalog,
        target: &cli.target,
        plumbing: ChildStdio {
            stdout_to_stderr: owns_stdout,
            stdin_taken,
        },
        wanted,
        timing: cli.timing(host.keeps_results(&cli.output)),
    };
    run::count(&job, &mut Survey, sink)
}

fn read_records(host: &mut Host) -> Result<Vec<Record>> {
    let records: Vec<_> = Reader::new(&mut host.stdin, "stdin")
        .map(|line| Ok(line?.record))
        .collect::<Result<_>>()?;
    if records.is_empty() {
        return Err(Error::usage("stdin holds no records")
            .with_fix("name the events instead, such as -e cycles"));
    }
    Ok(records)
}
