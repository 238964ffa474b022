//! The options that choose a target, and what they name on this machine.

use super::{Cgroup, Subject, tasks::Task};
use crate::{
    Error, Result,
    machine::{Machine, format_cpu_list, parse_cpu_list},
    record::{Note, NoteCode},
};
use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::PathBuf,
};

/// The options that choose a target.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct TargetArgs {
    /// Observe these running processes, with their threads and descendants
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
    /// Stop after this many milliseconds, or after a time such as 5s or 2m
    #[arg(long, value_name = "MS", value_parser = parse_milliseconds)]
    pub timeout: Option<u64>,
    /// Give the command this file as its input
    #[arg(long, value_name = "FILE")]
    pub stdin: Option<PathBuf>,
    /// The command to run; with -p, -t, -a, -C or -G it only sets the duration
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
    /// The variables that the command gets beside ours, or in place of ours of the same name.
    #[arg(skip)]
    pub variables: Vec<(OsString, OsString)>,
}

impl TargetArgs {
    /// Whether the options name anything to observe.
    pub fn is_given(&self) -> bool {
        self.is_by_cpu() || !self.pid.is_empty() || !self.tid.is_empty() || !self.command.is_empty()
    }

    /// Whether CPUs or cgroups are observed, and not tasks.
    pub fn is_by_cpu(&self) -> bool {
        self.all_cpus || self.cpu.is_some() || !self.cgroup.is_empty()
    }

    /// The command's input, where its program may be, and the files that its arguments may name.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = super::named_files(&self.command);
        files.extend(self.stdin.clone());
        files
    }

    /// The processes and threads of `-p` and `-t` that exist.
    pub(super) fn tasks(&self, notes: &mut Vec<Note>) -> Result<Vec<Task>> {
        let processes = self.pid.iter().map(|&pid| Task::process(pid));
        let threads = self.tid.iter().map(|&tid| Task::thread(tid));
        Ok(Task::distinct(found(
            processes.chain(threads),
            NoteCode::NoSuchTask,
            notes,
        )?))
    }

    /// What the options name to observe, unless that is the command.
    pub(super) fn subject(
        &self,
        machine: &Machine,
        notes: &mut Vec<Note>,
    ) -> Result<Option<Subject>> {
        if self.stdin.is_some() && self.command.is_empty() {
            return Err(Error::usage("--stdin needs a command to feed"));
        }
        let by_task = !self.pid.is_empty() || !self.tid.is_empty();
        match (by_task, self.is_by_cpu()) {
            (true, true) => Err(Error::usage(
                "-p and -t cannot be combined with -a, -C or -G",
            )),
            (true, false) => Ok(Some(Subject::Tasks)),
            (false, true) if self.cgroup.is_empty() => {
                Ok(Some(Subject::Cpus(self.cpus(machine, notes)?)))
            }
            (false, true) => Ok(Some(Subject::Cgroups {
                cgroups: self.cgroups(notes)?,
                cpus: self.cpus(machine, notes)?,
            })),
            (false, false) => Ok(None),
        }
    }

    fn cpus(&self, machine: &Machine, notes: &mut Vec<Note>) -> Result<Vec<u32>> {
        let Some(list) = &self.cpu else {
            return Ok(machine.online.clone());
        };
        let wanted = parse_cpu_list(list).map_err(|error| error.at("-C"))?;
        let (online, offline): (Vec<_>, Vec<_>) =
            wanted.iter().partition(|cpu| machine.online.contains(cpu));
        if !online.is_empty() && offline.is_empty() {
            return Ok(online);
        }

        let choice = format!("The online CPUs are {}.", format_cpu_list(&machine.online));
        if offline.is_empty() {
            return Err(Error::usage("-C: the list of CPUs is empty").with_fix(choice));
        }
        let absent = format!(
            "CPU {} is offline or does not exist",
            format_cpu_list(&offline)
        );
        if online.is_empty() {
            return Err(Error::usage(absent).with_fix(choice));
        }
        notes.push(Note::new(NoteCode::CpuOffline, absent).with_fix(choice));
        Ok(online)
    }

    fn cgroups(&self, notes: &mut Vec<Note>) -> Result<Vec<Cgroup>> {
        found(
            Cgroup::open_all(&self.cgroup)?,
            NoteCode::NoSuchCgroup,
            notes,
        )
    }
}

/// Parses a time, which is in milliseconds as for perf unless it has a unit.
fn parse_milliseconds(text: &str) -> Result<u64, &'static str> {
    let units = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000)];
    let (digits, factor) = units
        .into_iter()
        .find_map(|(unit, factor)| Some((text.strip_suffix(unit)?, factor)))
        .unwrap_or((text, 1));

    let number = digits.parse::<u64>().ok();
    number
        .and_then(|number| number.checked_mul(factor))
        .ok_or("expected milliseconds, or a time such as 5s or 2m")
}

/// Splits a command into words as a shell would. Nothing is expanded, and no shell is run.
pub fn split_command(text: &OsStr) -> Result<Vec<OsString>> {
    const OPERATORS: [&str; 8] = ["|", "||", "&&", ";", "<", ">", ">>", "2>&1"];

    let Some(words) = shlex::bytes::split(text.as_bytes()) else {
        return Err(Error::usage("a quote is not closed"));
    };
    if words.is_empty() {
        return Err(Error::usage("the command is empty"));
    }

    let program = String::from_utf8_lossy(&words[0]);
    if program.starts_with("~/") {
        return Err(
            Error::usage("`~` needs a shell, and none is run").with_fix("write the whole path")
        );
    }
    if program
        .split_once('=')
        .is_some_and(|(name, _)| !name.contains('/'))
    {
        let message = "setting a variable needs a shell, and none is run";
        return Err(Error::usage(message).with_fix("put `env` before both commands"));
    }

    // As an argument, a bare operator would make this another command than the one that was meant.
    let text = text.to_string_lossy();
    for operator in OPERATORS {
        let is_word = words.iter().any(|word| word == operator.as_bytes());
        if is_word && text.split_whitespace().any(|part| part == operator) {
            let message = format!("`{operator}` needs a shell, and none is run");
            return Err(Error::usage(message).with_fix("run both commands by sh -c '...'"));
        }
    }
    Ok(words.into_iter().map(OsString::from_vec).collect())
}

/// Keeps the items that were found. One that is missing costs a note, unless all are.
fn found<T>(
    wanted: impl IntoIterator<Item = Result<T>>,
    code: NoteCode,
    notes: &mut Vec<Note>,
) -> Result<Vec<T>> {
    let mut present = Vec::new();
    let mut errors = Vec::new();
    for result in wanted {
        match result {
            Ok(item) => present.push(item),
            Err(error) => errors.push(error),
        }
    }
    if present.is_empty() && !errors.is_empty() {
        return Err(errors.swap_remove(0));
    }
    notes.extend(
        errors
            .into_iter()
            .map(|error| Note::from_error(code.clone(), error)),
    );
    Ok(present)
}
