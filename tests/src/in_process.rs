//! Runs a tool's entry point in this process, on a kernel and a machine of the test's choice.

use crate::Output;
use shared::{
    Result,
    catalog::Folders,
    kernel::{Clock, Kernel, SystemClock},
    render::{Console, Screen, Stream},
    tool::Host,
};
use std::{
    io::{self, Cursor, Write},
    path::PathBuf,
    sync::{Arc, Mutex},
};

#[derive(Clone)]
pub struct InProcess {
    pub kernel: Arc<dyn Kernel>,
    pub clock: Arc<dyn Clock>,
    pub seed: u64,
    /// The folder whose `proc` and `sys` describe the machine.
    pub root: PathBuf,
    /// No catalog and no cache, unless the test sets them.
    pub folders: Folders,
    pub stdin: Option<String>,
    /// Whether stdout passes for a terminal.
    pub terminal: bool,
}

impl InProcess {
    pub fn new(kernel: Arc<dyn Kernel>, root: impl Into<PathBuf>) -> Self {
        Self {
            kernel,
            clock: Arc::new(SystemClock),
            seed: 1,
            root: root.into(),
            folders: Folders::default(),
            stdin: None,
            terminal: false,
        }
    }

    pub fn with_stdin(&self, text: &str) -> Self {
        Self {
            stdin: Some(text.into()),
            ..self.clone()
        }
    }

    /// As in `run(tdstat::run, &["-l3", "--", "true"])`.
    pub fn run<Cli: clap::Parser>(
        &self,
        tool: fn(Cli, &mut Host) -> Result<u8>,
        arguments: &[&str],
    ) -> Output {
        let cli = match Cli::try_parse_from([Cli::command().get_name()].iter().chain(arguments)) {
            Ok(cli) => cli,
            Err(error) => {
                return Output {
                    status: error.exit_code(),
                    stdout: String::new(),
                    stderr: error.to_string(),
                };
            }
        };
        let (stdout, stderr) = (Capture::default(), Capture::default());
        let mut host = Host {
            kernel: self.kernel.clone(),
            clock: self.clock.clone(),
            seed: self.seed,
            root: self.root.clone(),
            folders: self.folders.clone(),
            stdin: Box::new(Cursor::new(self.stdin.clone().unwrap_or_default())),
            stdin_is_data: self.stdin.is_some(),
            console: Console {
                stdout: Stream::new(stdout.clone()),
                stdout_is_terminal: self.terminal,
                stdout_is_pipe: false,
                stdout_is_own_file: false,
                default_format: None,
                screen: Screen::PLAIN,
                stderr: Stream::new(stderr.clone()),
            },
            stdout_is_data: false,
            stderr_is_terminal: false,
        };
        Output {
            status: host.run(cli, tool).into(),
            stdout: stdout.text(),
            stderr: stderr.text(),
        }
    }
}

#[derive(Clone, Default)]
struct Capture(Arc<Mutex<Vec<u8>>>);

impl Capture {
    fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap()).into()
    }
}

impl Write for Capture {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
