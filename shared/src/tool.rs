//! What every tool's `main` does, and the surroundings that it hands to the tool.

use crate::{
    Result,
    catalog::Folders,
    error::Kind,
    kernel::{Kernel, Linux},
    render::{Screen, printable},
};
use rustix::fs::FileType;
use std::{
    io::{self, BufRead, BufReader, IsTerminal, Write},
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
    pub stdout: Box<dyn Write + Send>,
    pub stdout_is_terminal: bool,
    /// What text on stdout may look like.
    pub screen: Screen,
    pub stderr: Box<dyn Write + Send>,
    pub stderr_is_terminal: bool,
}

impl Host {
    fn real() -> Self {
        let stdin_type = rustix::fs::fstat(io::stdin()).map(|stat| FileType::from_raw_mode(stat.st_mode));
        Self {
            kernel: Arc::new(Linux),
            root: "/".into(),
            folders: Folders::from_env(),
            stdin: Box::new(BufReader::new(io::stdin())),
            stdin_is_data: matches!(stdin_type, Ok(FileType::Fifo | FileType::RegularFile | FileType::Socket)),
            stdout: Box::new(io::stdout()),
            stdout_is_terminal: io::stdout().is_terminal(),
            screen: Screen::of(&io::stdout()),
            stderr: Box::new(io::stderr()),
            stderr_is_terminal: io::stderr().is_terminal(),
        }
    }

    /// Runs a tool to its exit status, and prints its error if it has one.
    pub fn run<Cli: clap::Parser>(&mut self, cli: Cli, tool: fn(Cli, &mut Host) -> Result<u8>) -> u8 {
        tool(cli, self).unwrap_or_else(|error| {
            if error.kind != Kind::ClosedPipe {
                let fix = error.fix.as_ref().map(|fix| format!("  {}\n", printable(fix))).unwrap_or_default();
                // With stderr gone too, the status is all that is left to say.
                let _ = write!(self.stderr, "{}: {}\n{fix}", Cli::command().get_name(), printable(&error.message));
            }
            error.status()
        })
    }
}

pub fn main<Cli: clap::Parser>(tool: fn(Cli, &mut Host) -> Result<u8>) -> ExitCode {
    Host::real().run(Cli::parse(), tool).into()
}
