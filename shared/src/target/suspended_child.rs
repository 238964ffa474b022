//! A forked child that waits for our word to exec, so that events can be opened on it first.
#![allow(unsafe_code)]

use super::{ChildStdio, TargetArgs, environment::Environment, signals::os};
use crate::{Error, Result, error::Kind};
use libc::{c_char, c_int};
use rustix::{
    fs::{self, SeekFrom},
    process::{self, Pid, Resource, Rlimit, Signal},
    stdio,
    thread::{CpuSet, sched_getaffinity, sched_setaffinity},
};
use std::{
    ffi::CString,
    fs::File,
    io::{self, PipeReader, PipeWriter, Read, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
    ptr,
    sync::{LazyLock, Mutex},
    time::{Duration, Instant},
};

/// What we were started with and may change, but the command gets unchanged.
struct InheritedState {
    descriptor_limit: Rlimit,
    affinity: Option<CpuSet>,
    /// Where stdin stood, if it is a file.
    stdin_offset: Option<u64>,
}

static INHERITED: LazyLock<InheritedState> = LazyLock::new(|| InheritedState {
    descriptor_limit: process::getrlimit(Resource::Nofile),
    affinity: sched_getaffinity(None).ok(),
    stdin_offset: fs::tell(stdio::stdin()).ok(),
});

/// Runs before Rust's runtime, which ignores SIGPIPE and forgets what was there.
#[used]
#[unsafe(link_section = ".init_array")]
static SAVE_INHERITED: extern "C" fn() = {
    extern "C" fn save() {
        os::save_inherited();
        LazyLock::force(&INHERITED);
    }
    save
};

/// Another thread's suspended child would keep our child's pipe open, and so hide its exec.
static FORKING: Mutex<()> = Mutex::new(());

/// The status of a child that did not get as far as the command.
const NOT_RUN: c_int = 127;

/// A command with its environment and streams. It is made before the fork, since the child may
/// not allocate.
pub struct CommandSpec {
    words: Vec<CString>,
    environment: Environment,
    stdin: Option<File>,
    stdout_to_stderr: bool,
}

impl CommandSpec {
    /// The command that the options name, if they name one.
    pub fn new(args: &TargetArgs, stdio: ChildStdio) -> Result<Option<Self>> {
        if args.command.is_empty() {
            return Ok(None);
        }
        let words = args
            .command
            .iter()
            .map(|word| CString::new(word.as_bytes()))
            .collect::<Result<_, _>>()
            .map_err(|_| Error::usage("the command contains a NUL byte"))?;

        let stdin = match &args.stdin {
            Some(path) => Some(open_input(path)?),
            None if stdio.stdin_taken => Some(open_input(Path::new("/dev/null"))?),
            None => None,
        };
        Ok(Some(Self {
            words,
            environment: Environment::with(&args.variables),
            stdin,
            stdout_to_stderr: stdio.stdout_to_stderr,
        }))
    }

    /// Forks the child. The signals that it gets while it is suspended take effect at its release.
    pub fn spawn_suspended(self) -> io::Result<SuspendedChild> {
        let mut argv: Vec<_> = self.words.iter().map(|word| word.as_ptr()).collect();
        argv.push(ptr::null());

        let _alone = FORKING.lock();
        let (release_reader, release_writer) = io::pipe()?;
        let (report_reader, mut report_writer) = io::pipe()?;
        let forked = Instant::now();
        let pid = os::fork(|| {
            // SIGKILL is the one signal that we cannot pass on, so the kernel does it for us.
            let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
            os::close_in_fork(&release_writer);
            if rustix::io::read(&release_reader, &mut [0]) == Ok(1) {
                let error = self.exec(&argv, forked, &report_writer);
                let errno = error.raw_os_error().unwrap_or(libc::EIO);
                let _ = report_writer.write_all(&errno.to_ne_bytes());
            }
            NOT_RUN
        })?;

        Ok(SuspendedChild {
            pid,
            program: self.words[0].to_string_lossy().into(),
            forked,
            release: release_writer,
            report: report_reader,
        })
    }

    /// Turns the child into the command, and reports the time of that. It returns only on failure.
    fn exec(&self, argv: &[*const c_char], forked: Instant, mut report: &PipeWriter) -> io::Error {
        if let Err(error) = self.connect_streams() {
            return error;
        }
        restore_limits();
        os::restore_inherited();

        let _ = report.write_all(&(forked.elapsed().as_nanos() as u64).to_ne_bytes());
        // SAFETY: `argv` points to at least one C string. Both lists end with a null pointer.
        unsafe { libc::execvpe(argv[0], argv.as_ptr(), self.environment.as_ptr()) };
        io::Error::last_os_error()
    }

    fn connect_streams(&self) -> io::Result<()> {
        if let Some(file) = &self.stdin {
            stdio::dup2_stdin(file)?;
        } else if let Some(offset) = INHERITED.stdin_offset {
            // An earlier run may have read it.
            let _ = fs::seek(stdio::stdin(), SeekFrom::Start(offset));
        }
        if self.stdout_to_stderr {
            stdio::dup2_stdout(stdio::stderr())?;
        }
        Ok(())
    }
}

fn open_input(path: &Path) -> Result<File> {
    let file = if path.is_dir() {
        Err(io::ErrorKind::IsADirectory.into())
    } else {
        File::open(path)
    };
    file.map_err(|error| Error::io(path.display(), error))
}

/// Gives the child the descriptor limit and the CPUs that we were started with. A sandbox may
/// refuse that, and the command can run without it.
fn restore_limits() {
    let _ = process::setrlimit(Resource::Nofile, INHERITED.descriptor_limit);
    if let Some(cpus) = INHERITED.affinity
        && sched_getaffinity(None) != Ok(cpus)
    {
        let _ = sched_setaffinity(None, &cpus);
    }
}

/// A child that has not yet run its command. If this is dropped, it exits without doing so.
pub struct SuspendedChild {
    /// The pid that the command will have.
    pub pid: Pid,
    program: String,
    forked: Instant,
    release: PipeWriter,
    /// Gives the nanoseconds from the fork to the exec, and then an errno if the exec fails.
    report: PipeReader,
}

impl SuspendedChild {
    /// Lets the child exec, waits until it has, and gives the time at which it did.
    pub fn release(mut self) -> Result<Instant> {
        // A child that was killed meanwhile reports nothing, and its status tells the rest.
        let _ = self.release.write_all(&[1]);
        let mut report = Vec::with_capacity(16);
        let _ = self.report.read_to_end(&mut report);

        let (exec_time, errno) = match report.split_first_chunk() {
            Some((ns, rest)) => {
                let since_fork = Duration::from_nanos(u64::from_ne_bytes(*ns));
                (self.forked + since_fork, rest)
            }
            None => (Instant::now(), &report[..]),
        };
        match errno.try_into().map(i32::from_ne_bytes) {
            Ok(errno) => Err(exec_error(&self.program, errno)),
            Err(_) => Ok(exec_time),
        }
    }
}

/// Explains a failed exec as a shell would.
fn exec_error(program: &str, errno: c_int) -> Error {
    let is_missing = matches!(errno, libc::ENOENT | libc::ENOTDIR);
    let error = if is_missing {
        let message = format!("{program}: command not found");
        Error::new(Kind::CommandNotFound, message)
    } else {
        let cause = io::Error::from_raw_os_error(errno);
        let message = format!("{program}: cannot execute: {cause}");
        Error::new(Kind::CommandNotExecutable, message)
    };

    let file = Path::new(".").join(program);
    if !file.is_file() {
        error
    } else if !super::is_program(file.as_os_str()) {
        error.with_fix(format!(
            "A program needs chmod +x. For a recording or saved counts: --import {program}"
        ))
    } else if !is_missing {
        error
    } else if program.contains('/') {
        error.with_fix("The file is there, but its interpreter is not: check its #! line.")
    } else {
        error.with_fix(format!("For the file in this folder, write ./{program}"))
    }
}
