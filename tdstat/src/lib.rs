//! `tdstat`: counts and the top-down tree, measured or imported.

mod cli;
mod describe;
pub mod import;
mod judge;
pub mod listen;
mod live;
mod mean_estimate;
mod pool;

pub use cli::Cli;

use judge::Judge;
use listen::Listener;
use shared::{
    Result,
    probe::RecordSink,
    record::{Record, Start},
    render::{Format, LiveOutput, View},
    target::ChildStdio,
    tool::Host,
};
use std::time::Duration;

pub fn run(cli: Cli, host: &mut Host) -> Result<u8> {
    if let Some(name) = &cli.describe {
        return describe::run(name, &cli, host);
    }
    let mut import = import::Job {
        machine: cli.machine.clone(),
        selection: cli.selection.clone(),
        needed: Vec::new(),
        breakdown: cli.breakdown(),
        interval_s: cli.interval_print.map(|ms| ms as f64 / 1e3),
        root: host.root.clone(),
        folders: host.folders.clone(),
        progress: host.stderr_is_terminal,
    };
    let judge = Judge::new(&cli.judge, &import)?;
    let listener = cli.listen.as_deref().map(Listener::bind).transpose()?;
    let output = host.output(
        Format::COUNTING,
        &cli.output,
        View {
            all_nodes: cli.verbose,
        },
    )?;
    // Only records can be the next run's baseline.
    let baseline = cli.judge.baseline.as_ref();
    let renews_baseline =
        output.format() == Format::Json && baseline.is_some_and(|path| output.replaces(path));
    let inputs = cli
        .import
        .iter()
        .chain(&cli.machine.machine)
        .chain(baseline.filter(|_| !renews_baseline));
    let mut output = output.sparing(inputs.chain(&cli.target.files()))?;
    let (owns_stdout, gated) = (output.owns_stdout(), judge.names());
    if !cli.import.is_empty() {
        output.replaying();
    }
    let mut outlets = Outlets {
        stage: host.live_output(output),
        judge,
        listener,
        run: None,
    };

    let status = if cli.import.is_empty() {
        let stdio = ChildStdio {
            stdout_to_stderr: owns_stdout,
            stdin_taken: cli.event.iter().any(|list| list == live::FROM_STDIN),
        };
        live::run(&cli, gated, stdio, host, &mut outlets)
    } else {
        import.needed = gated;
        import::import(&cli.import, &import, &mut host.stdin, &mut outlets).map(|()| 0)
    };
    let status = status.map_err(|error| outlets.judge.blame(error))?;
    outlets.finish(status, renews_baseline)
}

/// All that sees the records of a run.
struct Outlets {
    stage: LiveOutput,
    judge: Judge,
    listener: Option<Listener>,
    /// Held back, because it must follow the judge's records.
    run: Option<Record>,
}

impl Outlets {
    /// The workload's own failure comes before a gate's.
    fn finish(mut self, status: u8, replaces_baseline: bool) -> Result<u8> {
        let (records, passed) = self.judge.conclude();
        records
            .into_iter()
            .chain(self.run)
            .try_for_each(|record| self.stage.record(record))?;
        // Else the same gate would pass at the next try.
        if replaces_baseline && !matches!(passed, Ok(true)) {
            self.stage.fail();
        }
        self.stage.finish()?;
        if status == 0 {
            passed.map(|passed| (!passed).into())
        } else {
            Ok(status)
        }
    }
}

impl RecordSink for Outlets {
    fn announce(&mut self, start: Start) {
        self.stage.announce(start);
    }

    fn record(&mut self, record: Record) -> Result<()> {
        if !self.judge.observe(&record) {
            return Ok(());
        }
        self.listener
            .iter_mut()
            .for_each(|listener| listener.observe(&record));
        self.run
            .take()
            .map_or(Ok(()), |earlier| self.stage.record(earlier))?;
        if matches!(record, Record::Run(_)) {
            self.run = Some(record);
            return Ok(());
        }
        self.stage.record(record)
    }

    fn end_interval(&mut self) -> Result<()> {
        self.listener.iter_mut().for_each(Listener::publish);
        self.stage.end_interval()
    }

    fn wants_progress(&self) -> bool {
        self.stage.wants_progress()
    }

    fn progress(&mut self, elapsed: Duration, records: &[Record]) {
        self.stage.progress(elapsed, records);
    }
}
