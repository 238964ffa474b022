//! `tdsample`: the functions, lines and instructions behind a bottleneck.

mod cli;
mod input;
mod live;
mod present;
mod record;
mod select;

pub use cli::Cli;

use input::Input;
use present::conclude;
use profile::{
    collect::{Samples, Wanted},
    export,
    perfdata::{self, Header},
    symbols::Module,
};
use select::stack_method;
use shared::{
    Error, Result,
    record::{Note, Run},
    render::{Format, Progress, View},
    target::await_upstream,
    tool::Host,
};
use std::path::Path;

/// What a run or an import gave.
struct Gathered {
    header: Header,
    samples: Samples,
    notes: Vec<Note>,
    run: Run,
}

pub fn run(mut cli: Cli, host: &mut Host) -> Result<u8> {
    let mut output = host
        .output(
            Format::SAMPLING,
            &cli.output,
            View {
                all_nodes: cli.verbose,
            },
        )?
        .sparing(cli.import.iter().chain(&cli.target.files()))?;
    let format = output.format();
    let takes_stdin = cli.import.is_none() && !cli.selects() && host.stdin_is_data;
    let input = if takes_stdin {
        await_upstream(|| Input::read(&mut host.stdin))?
    } else {
        Input::default()
    };
    input
        .lines
        .iter()
        .try_for_each(|line| output.pass(line.clone()))?;
    if let Some((note, status)) = input.failure() {
        output.write(note.into())?;
        return output.finish().map(|()| status);
    }
    let stacks = cli.stacks || cli.call_graph.is_some() || export::is_export(format);
    let wanted = Wanted {
        stacks,
        timeline: format == Format::Firefox,
        access: cli.mem,
    };
    let gathered = match &cli.import {
        Some(_) if format == Format::PerfData => {
            return Err(Error::usage("the recording is a perf.data already"));
        }
        Some(path) => import(path, wanted, host)?,
        None => {
            cli.call_graph = cli
                .call_graph
                .or_else(|| stacks.then(|| stack_method(&cli, &input)));
            record::record(&cli, &input, wanted, host, &mut output)?
        }
    };
    let binaries = gathered
        .samples
        .spaces
        .modules
        .all
        .iter()
        .filter_map(Module::binary);
    conclude(
        &cli,
        host,
        output.sparing(binaries.map(|binary| &binary.path))?,
        gathered,
    )
}

fn import(path: &Path, wanted: Wanted, host: &mut Host) -> Result<Gathered> {
    let progress = &mut Progress::new(host.stderr_is_terminal);
    let perfdata::Imported {
        header,
        samples,
        notes,
    } = match path == Path::new("-") {
        true => perfdata::import_stream(&mut host.stdin, wanted, progress)
            .map_err(|error| error.at("stdin"))?,
        false => perfdata::import(path, wanted, progress)?,
    };
    let run = Run {
        tool: "tdsample".into(),
        target: Some(path.display().to_string()),
        cpu: header.cpu_name.clone(),
        host: header.hostname.clone(),
        elapsed_s: samples
            .span
            .map(|(first, last)| last.saturating_sub(first) as f64 / 1e9),
        runs: 1,
        ..Run::default()
    };
    Ok(Gathered {
        header,
        samples,
        notes,
        run,
    })
}
