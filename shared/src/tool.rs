//! What every tool's `main` does, and the surroundings that it hands to the tool.

use crate::{
    Result,
    catalog::Folders,
    error::Kind,
    kernel::{Kernel, Linux},
    render::{Console, Format, Output, OutputArgs, Screen, Stream, View},
};
use rustix::fs::FileType;
use std::{
    io::{self, BufRead, BufReader, IsTerminal},
    os::fd::AsFd,
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

/// The kernel, files and streams that a tool works with. Tests put their own here.
pub struct Host {
    pub kernel: Arc<dyn Kernel>,
    /// The folder whose `proc` and `sys` describe the machine.
    pub root: PathBuf,
    pub folders: Folders,
    pub stdin: Box<dyn BufRead + Send>,
    /// Whether stdin is a pipe or a file, and so may hold records.
    pub stdin_is_data: bool,
    pub console: Console,
    /// Whether stdout is a pipe or a file, and so may be kept.
    pub stdout_is_data: bool,
    pub stderr_is_terminal: bool,
}

impl Host {
    fn real() -> Self {
        Self {
            kernel: Arc::new(Linux),
            root: "/".into(),
            folders: Folders::from_env(),
            stdin: Box::new(BufReader::new(io::stdin())),
            stdin_is_data: is_data(io::stdin()),
            console: Console {
                stdout: Stream::new(io::stdout()),
                stdout_is_terminal: io::stdout().is_terminal(),
                screen: Screen::of(&io::stdout()),
                stderr: Stream::new(io::stderr()),
            },
            stdout_is_data: is_data(io::stdout()),
            stderr_is_terminal: io::stderr().is_terminal(),
        }
    }

    /// In one of the `offered` formats. Fails now, not after the run, if the file cannot be written.
    pub fn output(&self, offered: &[Format], args: &OutputArgs, view: View) -> Result<Output> {
        Output::open(offered, args, view, self.console.clone())?
            .sparing(self.stdin_is_data.then_some("/dev/stdin"))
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
        tool(cli, self).unwrap_or_else(|error| {
            if error.kind != Kind::ClosedPipe {
                let message = format!("{}: {}", Cli::command().get_name(), error.message);
                self.console.stderr.say(&message, error.fix.as_deref());
            }
            error.status()
        })
    }
}

fn is_data(stream: impl AsFd) -> bool {
    let kind = rustix::fs::fstat(stream).map(|stat| FileType::from_raw_mode(stat.st_mode));
    matches!(
        kind,
        Ok(FileType::Fifo | FileType::RegularFile | FileType::Socket)
    )
}

pub fn main<Cli: clap::Parser>(tool: fn(Cli, &mut Host) -> Result<u8>) -> ExitCode {
    Host::real().run(Cli::parse(), tool).into()
}
