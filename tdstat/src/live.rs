//! Counting on this machine.

use crate::Cli;
use shared::{
    Error, Result,
    catalog::Catalog,
    probe::{
        RecordSink,
        counting::{CountingOptions, CountingProbe, Survey},
    },
    record::{Reader, Record},
    run::{self, Job},
    target::ChildStdio,
    tool::Host,
};

/// The `-e` argument that stands for records on stdin.
pub const FROM_STDIN: &str = "-";

/// Counts what the options name, and the nodes and metrics that are `gated`. Gives the workload's
/// exit status.
pub fn run(
    cli: &Cli,
    gated: Vec<String>,
    stdio: ChildStdio,
    host: &mut Host,
    sink: &mut dyn RecordSink,
) -> Result<u8> {
    if cli.machine.model.is_some() || cli.machine.machine.is_some() {
        return Err(Error::usage("only this machine can be measured")
            .with_fix("--model and --machine go with --import"));
    }

    let mut events = cli.event.clone();
    events.retain(|list| list != FROM_STDIN);
    let options = CountingOptions {
        events,
        records: if stdio.stdin_taken {
            read_records(host)?
        } else {
            Vec::new()
        },
        selection: cli.live_selection(gated),
        privilege: cli.privilege,
        software: cli.software,
        breakdown: cli.breakdown(),
        rerun: cli.no_multiplex,
        may_be_gated: cli.may_be_gated(host),
        ..CountingOptions::default()
    };

    let catalog = Catalog::open(&host.root, &host.folders, &cli.machine)?;
    let job = Job {
        tool: "tdstat",
        environment: host.environment(&catalog),
        target: &cli.target,
        stdio,
        timing: cli.timing(),
    };
    let mut survey = Survey;
    let mut counting = CountingProbe::new(job.environment, options, &mut survey);

    let mut measured = run::measure(&job, &mut [&mut counting], sink)?;
    counting.report(&mut measured, sink)?;
    let status = measured.status();
    measured.write(sink)?;
    Ok(status)
}

fn read_records(host: &mut Host) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for line in Reader::new(&mut host.stdin, "stdin") {
        records.push(line?.record);
    }
    if records.is_empty() {
        return Err(Error::usage("stdin holds no records")
            .with_fix("name the events instead, such as -e cycles"));
    }
    Ok(records)
}
