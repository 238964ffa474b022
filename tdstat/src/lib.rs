//! `tdstat`: counts and the top-down tree, measured or imported.

mod against;
mod cli;
mod describe;
mod gated_output;
pub mod import;
mod judge;
pub mod listen;
mod live;
mod mean_estimate;
mod pool;

pub use cli::Cli;

use gated_output::GatedOutput;
use judge::{Judge, Needs};
use listen::Listener;
use shared::{
    Result,
    render::{Format, LiveOutput, Output, Progress, View},
    target::ChildStdio,
    tool::Host,
};
use std::path::PathBuf;

/// Runs the tool, and gives its exit status.
pub fn run(cli: Cli, host: &mut Host) -> Result<u8> {
    if let Some(name) = &cli.describe {
        return describe::run(name, &cli, host);
    }

    let mut import = import_job(&cli, host);
    let judge = Judge::new(&cli.judge, &import)?;
    let gated = judge.names();
    let listener = cli.listen.as_deref().map(Listener::bind).transpose()?;

    let output = open_output(&cli, host)?.naming_baseline(cli.judge.baseline.as_deref());
    let stdio = ChildStdio {
        stdout_to_stderr: output.owns_stdout(),
        stdin_taken: cli.event.iter().any(|list| list == live::FROM_STDIN),
    };
    let renews_baseline = renews_baseline(&cli, &output);
    let is_read_on_terminal = !output.owns_stdout() && host.console.stdout_is_terminal;
    let shows_verdicts =
        output.notes_go_to_stderr() || (is_read_on_terminal && host.stderr_is_terminal);
    let output = if cli.import.is_empty() {
        host.live_output(output, &cli.target)
    } else {
        LiveOutput::new(output, Progress::hidden())
    };
    let mut output = GatedOutput::new(output, judge, listener);
    if renews_baseline {
        output.replace_only_if_passed();
    }
    if !shows_verdicts {
        output.tell_verdicts(host.console.stderr.clone());
    }

    let status = if cli.import.is_empty() {
        live::run(&cli, &gated, stdio, host, &mut output)
    } else {
        if !gated.is_empty() {
            import.needed = Needs::of(&gated, &import.catalog(&cli.machine)?).metrics;
        }
        import::import(&cli.import, &import, &mut host.stdin, &mut output).map(|()| 0)
    };
    output.finish(status)
}

/// How files are read: those of `--import`, and the baseline.
fn import_job(cli: &Cli, host: &Host) -> import::Job {
    import::Job {
        machine: cli.machine.clone(),
        selection: cli.selection.clone(),
        needed: Vec::new(),
        breakdown: cli.breakdown(),
        interval_s: cli.interval_print.map(|ms| ms as f64 / 1e3),
        root: host.root.clone(),
        folders: host.folders.clone(),
        progress: host.may_show_progress(),
        last_run_counts: false,
    }
}

/// Opens the output, unless it would take the place of a file that the tool reads.
fn open_output(cli: &Cli, host: &Host) -> Result<Output> {
    let view = View {
        all_nodes: cli.verbose,
    };
    let output = host.output(Format::COUNTING, &cli.output, view)?;

    let mut inputs: Vec<PathBuf> = cli.import.clone();
    inputs.extend(cli.machine.machine.clone());
    if !renews_baseline(cli, &output) {
        inputs.extend(cli.judge.baseline.clone());
    }
    inputs.extend(cli.named_files()?);

    let mut output = output.sparing(inputs)?;
    if !cli.import.is_empty() {
        output.replaying();
    }
    Ok(output)
}

/// Whether the result takes the baseline's place. Only records can be the next run's baseline.
fn renews_baseline(cli: &Cli, output: &Output) -> bool {
    let baseline = cli.judge.baseline.as_ref();
    output.format() == Format::Json && baseline.is_some_and(|path| output.replaces(path))
}
