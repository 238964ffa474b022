//! Whom to observe: a command that we start, running tasks, CPUs or cgroups.

use crate::{Result, machine::Machine, record::Note};
use std::{
    ffi::OsString,
    fs::File,
    os::fd::BorrowedFd,
    path::PathBuf,
    time::{Duration, Instant},
};

#[derive(Debug, Clone, Default, clap::Args)]
pub struct TargetArgs {
    /// Observe these running processes, with all their threads
    #[arg(short, long, value_name = "PIDS", value_delimiter = ',')]
    pub pid: Vec<u32>,
    /// Observe these running threads
    #[arg(short, long, value_name = "TIDS", value_delimiter = ',')]
    pub tid: Vec<u32>,
    /// Observe all CPUs
    #[arg(short, long)]
    pub all_cpus: bool,
    /// Observe these CPUs, such as 0-3,8
    #[arg(short = 'C', long, value_name = "LIST")]
    pub cpu: Option<String>,
    /// Observe these cgroups
    #[arg(short = 'G', long, value_name = "PATHS", value_delimiter = ',')]
    pub cgroup: Vec<String>,
    /// Stop after this many milliseconds
    #[arg(long, value_name = "MS")]
    pub timeout: Option<u64>,
    /// Give the command this file as its input
    #[arg(long, value_name = "FILE")]
    pub stdin: Option<PathBuf>,
    /// The command to run
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub comm: String,
}

pub struct Cgroup {
    /// As the user gave it.
    pub name: String,
    pub folder: File,
}

pub enum Subject {
    /// The held command, which has not called exec yet.
    Command {
        pid: u32,
    },
    /// Running processes or threads; see `Target::threads`.
    Tasks,
    Cpus(Vec<u32>),
    Cgroups {
        cgroups: Vec<Cgroup>,
        cpus: Vec<u32>,
    },
}

/// What the command gets for its streams.
#[derive(Debug, Clone, Copy, Default)]
pub struct Plumbing {
    /// Our stdout carries records, so the command's goes to stderr.
    pub stdout_to_stderr: bool,
    /// We have read our stdin, so the command gets none.
    pub stdin_taken: bool,
}

/// Why `Target::wait` returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wake {
    Deadline,
    /// One of the descriptors is readable.
    Ready,
    /// The command or the tasks have exited, the time is up, or a signal asked us to stop.
    Ended,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Outcome {
    /// The command's status as a shell gives it, but 0 if our timeout ended it.
    pub exit_code: Option<i32>,
    /// The signal that asked us to stop.
    pub interrupted: Option<i32>,
    pub elapsed: Duration,
}

impl Outcome {
    /// What the tool exits with, unless it has a failure of its own.
    pub fn status(&self) -> u8 {
        todo!()
    }
}

/// Dropping it leaves no command held or running.
pub struct Target {
    pub subject: Subject,
    pub notes: Vec<Note>,
}

impl Target {
    /// Checks the options, and starts the command held.
    pub fn prepare(_args: &TargetArgs, _machine: &Machine, _plumbing: Plumbing) -> Result<Self> {
        todo!()
    }

    /// For the `run` record; None for a command.
    pub fn label(&self) -> Option<String> {
        todo!()
    }

    /// The threads that the command, with its children, or the tasks have now.
    pub fn threads(&self) -> Vec<Thread> {
        todo!()
    }

    /// Lets the command exec, and starts the clock.
    pub fn start(&mut self) -> Result<()> {
        todo!()
    }

    pub fn wait(&mut self, _deadline: Option<Instant>, _also: &[BorrowedFd]) -> Result<Wake> {
        todo!()
    }

    /// Starts to keep the accounts that `usage` gives. Call it before `start`.
    pub fn keep_accounts(&mut self) {
        todo!()
    }

    /// The kernel's accounts since `start`, by scope label: one entry, or one for each CPU, cgroup or thread.
    pub fn usage(&mut self, _split: bool) -> Vec<(String, Usage)> {
        todo!()
    }

    /// Ends the command if it still runs, and collects it.
    pub fn finish(self) -> Outcome {
        todo!()
    }
}

/// The values of the `tool` PMU's events.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Usage {}

impl Usage {
    /// By the config of a `tool` event; None if the kernel does not tell. Times are in nanoseconds.
    pub fn get(&self, _config: u64) -> Option<f64> {
        todo!()
    }
}
