//! What every tool's `main` does, and the surroundings that it hands to the tool.

use crate::{
    Result,
    catalog::{Catalog, Folders},
    error::Kind,
    kernel::{Clock, Kernel, Linux, SystemClock},
    probe::Environment,
    render::{Console, Format, LiveOutput, Output, OutputArgs, Progress, Screen, Stream, View},
    target::{AwaitedInput, TargetArgs, run_as_tool},
    usage,
};
use clap::{Arg, ArgAction, Command};
use rustix::{
    fs::{FileType, OFlags},
    stdio,
};
use std::{
    env,
    io::{self, BufRead, BufReader, IsTerminal, Write},
    os::fd::AsFd,
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
    time::Instant,
};

const DEBUG: &str = "debug";

/// The kernel, files and streams that a tool works with. Tests put their own here.
pub struct Host {
    /// Opens events.
    pub kernel: Arc<dyn Kernel>,
    /// Tells the time of a run, and waits.
    pub clock: Arc<dyn Clock>,
    /// The source of all that a run leaves to chance.
    pub seed: u64,
    /// The folder whose `proc` and `sys` describe the machine.
    pub root: PathBuf,
    /// Where the catalog and the cache are.
    pub folders: Folders,
    /// The standard input.
    pub stdin: Box<dyn BufRead + Send>,
    /// Whether stdin is a pipe or a file, and so may hold records.
    pub stdin_is_data: bool,
    /// The standard output and error.
    pub console: Console,
    /// Whether stdout is a pipe or a file, and so may be kept.
    pub stdout_is_data: bool,
    /// Whether a person reads stderr.
    pub stderr_is_terminal: bool,
}

impl Host {
    fn real() -> Self {
        Self {
            kernel: Arc::new(Linux),
            clock: Arc::new(SystemClock),
            seed: fastrand::u64(..),
            root: "/".into(),
            folders: Folders::from_env(),
            stdin: Box::new(BufReader::new(AwaitedInput::new(io::stdin(), "stdin"))),
            stdin_is_data: is_data(io::stdin()) && !is_endless(io::stdin()),
            console: Console {
                stdout: Stream::of_descriptor(stdio::stdout()),
                stdout_is_terminal: io::stdout().is_terminal(),
                stdout_is_pipe: file_type(io::stdout()) == Some(FileType::Fifo),
                stdout_is_own_file: stdout_is_own_file(),
                default_format: env::var("TDTOOLS_FORMAT")
                    .ok()
                    .filter(|name| !name.is_empty()),
                screen: Screen::of(&io::stdout()),
                stderr: Stream::of_descriptor(stdio::stderr()),
            },
            stdout_is_data: is_data(io::stdout()),
            stderr_is_terminal: io::stderr().is_terminal(),
        }
    }

    /// What a run on this host works with.
    pub fn environment<'a>(&'a self, catalog: &'a Catalog) -> Environment<'a> {
        let machine = &catalog.machine;
        log::debug!(
            "{} on Linux {}, {} CPUs, paranoid {}, seed {}",
            machine.cpuid,
            rustix::system::uname().release().to_string_lossy(),
            machine.online.len(),
            machine.paranoid,
            self.seed
        );
        Environment {
            kernel: &*self.kernel,
            clock: &*self.clock,
            catalog,
            seed: self.seed,
        }
    }

    /// Opens the output, in one of the `offered` formats. It fails now, and not after the run, if
    /// the file cannot be written.
    pub fn output(&self, offered: &[Format], args: &OutputArgs, view: View) -> Result<Output> {
        Output::open(offered, args, view, self.console.clone())?
            .sparing(self.stdin_is_data.then_some("/dev/stdin"))
    }

    /// Makes an output the sink of a run on `target`, with progress where that can be shown.
    pub fn live_output(&self, mut output: Output, target: &TargetArgs) -> LiveOutput {
        output.expect_run(target);
        LiveOutput::new(output, self.progress().beside(target))
    }

    /// Whether progress may be drawn on stderr. In a pipeline it may not, since another program,
    /// such as a pager or the workload of the tool before, has the same terminal.
    pub fn may_show_progress(&self) -> bool {
        self.stderr_is_terminal
            && !self.console.stdout_is_pipe
            && file_type(io::stdin()) != Some(FileType::Fifo)
    }

    /// A progress display, which is hidden where none may be drawn.
    pub fn progress(&self) -> Progress {
        if self.may_show_progress() {
            Progress::on_terminal()
        } else {
            Progress::hidden()
        }
    }

    /// Whether the results may be saved, and so become a baseline.
    pub fn keeps_results(&self, args: &OutputArgs) -> bool {
        self.stdout_is_data || args.file().is_some()
    }

    /// Runs a tool to its exit status, and prints its error if it has one.
    pub fn run<Cli: clap::Parser>(
        &mut self,
        cli: Cli,
        tool: fn(Cli, &mut Host) -> Result<u8>,
    ) -> u8 {
        let error = match tool(cli, self) {
            Ok(status) => return status,
            Err(error) => error,
        };
        if error.kind != Kind::ClosedPipe {
            let message = format!("{}: {}", Cli::command().get_name(), error.message);
            self.console.stderr.say(&message, error.fix.as_deref());
        }
        error.status()
    }
}

fn file_type(stream: impl AsFd) -> Option<FileType> {
    Some(FileType::from_raw_mode(
        rustix::fs::fstat(stream).ok()?.st_mode,
    ))
}

fn stdout_is_own_file() -> bool {
    file_type(io::stdout()) == Some(FileType::RegularFile)
        && device_and_inode(io::stdout()) != device_and_inode(io::stderr())
}

fn device_and_inode(stream: impl AsFd) -> Option<(u64, u64)> {
    let file = rustix::fs::fstat(stream).ok()?;
    Some((file.st_dev, file.st_ino))
}

fn is_data(stream: impl AsFd) -> bool {
    matches!(
        file_type(stream),
        Some(FileType::Fifo | FileType::RegularFile | FileType::Socket)
    )
}

/// Whether a stream is a pipe that we hold open for writing too, so that its end can never come.
fn is_endless(stream: impl AsFd) -> bool {
    file_type(&stream) == Some(FileType::Fifo)
        && rustix::fs::fcntl_getfl(&stream).is_ok_and(|flags| flags.contains(OFlags::RDWR))
}

/// A tool's command line, with the options that all tools have.
pub fn command<Cli: clap::Parser>() -> Command {
    let debug = Arg::new(DEBUG)
        .long(DEBUG)
        .action(ArgAction::SetTrue)
        .help("Log each attr, errno, plan and step down on stderr")
        .help_heading(None);

    // An option of perf's may stand for one that the user has given too.
    Cli::command().arg(debug).args_override_self(true)
}

/// Parses the command line, and runs the tool on this machine.
pub fn main<Cli: clap::Parser>(tool: fn(Cli, &mut Host) -> Result<u8>) -> ExitCode {
    let mut command = command::<Cli>();
    let matches =
        usage::parse(&mut command, env::args_os().collect()).unwrap_or_else(|error| error.exit());
    let cli =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.format(&mut command).exit());

    crate::open::grow_descriptor_table();
    let mut host = Host::real();
    if matches.get_flag(DEBUG) {
        start_log(&command);
        // The live tree would draw over the log.
        host.stderr_is_terminal = false;
    }
    run_as_tool(command.get_name(), || host.run(cli, tool)).into()
}

/// Sends the log to stderr, each line with the milliseconds since now.
fn start_log(command: &Command) {
    let started = Instant::now();
    let name = command.get_name().to_owned();
    env_logger::Builder::new()
        .filter_level(log::LevelFilter::Debug)
        .format(move |out, record| {
            let ms = started.elapsed().as_secs_f64() * 1e3;
            let message = record.args().to_string();
            writeln!(
                out,
                "{name}: debug {ms:8.2} ms: {}",
                crate::render::printable(&message)
            )
        })
        .init();
    log::debug!(
        "version {} for {}",
        env!("CARGO_PKG_VERSION"),
        env::consts::ARCH
    );
}
