//! Counting on this machine.

use crate::{Cli, against, gated_output::GatedOutput, judge::Needs};
use shared::{
    Error, Result,
    catalog::Catalog,
    probe::counting::{CountingOptions, CountingProbe, Survey},
    record::{Reader, Record},
    run::{self, Job},
    target::ChildStdio,
    tool::Host,
};

/// The `-e` argument that stands for records on stdin.
pub const FROM_STDIN: &str = "-";

/// Counts what the options name, and the names that are `gated`. Gives the workload's exit status.
pub fn run(
    cli: &Cli,
    gated: &[String],
    stdio: ChildStdio,
    host: &mut Host,
    sink: &mut GatedOutput,
) -> Result<u8> {
    if cli.machine.model.is_some() || cli.machine.machine.is_some() {
        return Err(Error::usage("only this machine can be measured")
            .with_fix("--model and --machine go with --import"));
    }

    let catalog = Catalog::open(&host.root, &host.folders, &cli.machine)?;
    let needs = Needs::of(gated, &catalog);
    let mut events = cli.event.clone();
    events.retain(|list| list != FROM_STDIN);
    for event in needs.events {
        if !events
            .iter()
            .flat_map(|list| list.split(','))
            .any(|it| it == event)
        {
            events.push(event);
        }
    }

    let options = CountingOptions {
        events,
        records: if stdio.stdin_taken {
            read_records(host)?
        } else {
            Vec::new()
        },
        selection: cli.live_selection(needs.metrics),
        privilege: cli.privilege,
        software: cli.software,
        breakdown: cli.breakdown(),
        rerun: cli.no_multiplex,
        may_be_gated: cli.may_be_gated(host),
        ..CountingOptions::default()
    };

    let job = Job {
        tool: "tdstat",
        environment: host.environment(&catalog),
        target: &cli.target,
        stdio,
        timing: cli.timing(),
    };
    if let Some(old_target) = cli.old_target()? {
        let (status, old_side) = against::run(cli, &old_target, &job, options, sink)?;
        sink.compare_with(old_side);
        return Ok(status);
    }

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
