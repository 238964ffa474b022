//! A forked child that waits for our word to exec, so that counters can be opened on it first.
#![allow(unsafe_code)]

use super::{Plumbing, TargetArgs, signals};
use crate::{Error, Result, error::Kind};
use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM, c_char, c_int};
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
    sync::{LazyLock, Mutex},
    time::{Duration, Instant},
};

/// What we were started with and may change, but the command gets unchanged.
struct Inheritance {
    ignored: [(c_int, bool); 5],
    descriptors: Rlimit,
    affinity: Option<CpuSet>,
    /// Where stdin stood, if it is a file.
    stdin_offset: Option<u64>,
}

static INHERITANCE: LazyLock<Inheritance> = LazyLock::new(|| Inheritance {
    ignored: [SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGPIPE]
        .map(|signal| (signal, signals::action(signal) == libc::SIG_IGN)),
    descriptors: process::getrlimit(Resource::Nofile),
    affinity: sched_getaffinity(None).ok(),
    stdin_offset: fs::tell(stdio::stdin()).ok(),
});

/// Runs before Rust's runtime, which ignores SIGPIPE and forgets what was there.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_INHERITANCE: extern "C" fn() = {
    extern "C" fn note() {
        LazyLock::force(&INHERITANCE);
    }
    note
};

/// Whether the command starts out ignoring a signal.
pub fn inherits_ignored(signal: c_int) -> bool {
    INHERITANCE.ignored.contains(&(signal, true))
}

/// Another thread's held child would keep our child's pipe open, and so hide its exec.
static FORKING: Mutex<()> = Mutex::new(());

pub struct Held {
    pub pid: Pid,
    program: String,
    go: PipeWriter,
    /// Gives the time of the exec, then its errno if it fails.
    report: PipeReader,
    forked: Instant,
}

/// All that the child needs, made beforehand: after a fork it may not allocate.
pub struct Launch {
    words: Vec<CString>,
    stdin: Option<File>,
    stdout_to_stderr: bool,
}

impl Launch {
    /// None without a command.
    pub fn new(args: &TargetArgs, plumbing: Plumbing) -> Result<Option<Self>> {
        if args.command.is_empty() {
            return Ok(None);
        }
        let words = args.command.iter().map(|word| CString::new(word.as_bytes())).collect::<Result<_, _>>();
        let words = words.map_err(|_| Error::usage("the command contains a NUL byte"))?;
        let stdin = args.stdin.as_deref().or(plumbing.stdin_taken.then_some(Path::new("/dev/null")));
        let open = |path: &Path| {
            let file = if path.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { File::open(path) };
            file.map_err(|error| Error::io(path.display(), error))
        };
        Ok(Some(Self { words, stdin: stdin.map(open).transpose()?, stdout_to_stderr: plumbing.stdout_to_stderr }))
    }

    pub fn fork(self) -> io::Result<Held> {
        let argv: Vec<_> = self.words.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
        let affinity = INHERITANCE.affinity.filter(|original| sched_getaffinity(None).as_ref() != Ok(original));
        let _alone = FORKING.lock();
        let ((child_go, go), (report, child_report)) = (io::pipe()?, io::pipe()?);
        let (parent, forked) = (process::getpid(), Instant::now());
        // SAFETY: the child makes only async-signal-safe calls, and never returns.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            drop(go);
            let error = self.in_child(parent, affinity, child_go).err().unwrap_or_else(|| {
                let _ = (&child_report).write(&(forked.elapsed().as_nanos() as u64).to_ne_bytes());
                exec(&argv)
            });
            let _ = (&child_report).write(&error.raw_os_error().unwrap_or(libc::EIO).to_ne_bytes());
            // SAFETY: it ends the child without running anything of the parent's.
            unsafe { libc::_exit(127) }
        }
        let pid = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?;
        Ok(Held { pid, program: self.words[0].to_string_lossy().into(), go, report, forked })
    }

    /// Returns when it is time to exec.
    fn in_child(&self, parent: Pid, affinity: Option<CpuSet>, mut go: PipeReader) -> io::Result<()> {
        for (signal, ignored) in INHERITANCE.ignored {
            signals::set_ignored(signal, ignored);
        }
        // A sandbox may refuse these, and the command can run without them.
        let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
        let _ = process::setrlimit(Resource::Nofile, INHERITANCE.descriptors);
        let _ = affinity.map(|cpus| sched_setaffinity(None, &cpus));
        if process::getppid() != Some(parent) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        match &self.stdin {
            Some(file) => stdio::dup2_stdin(file)?,
            // An earlier run may have read it.
            None => _ = INHERITANCE.stdin_offset.map(|offset| fs::seek(stdio::stdin(), SeekFrom::Start(offset))),
        }
        if self.stdout_to_stderr {
            stdio::dup2_stdout(stdio::stderr())?;
        }
        go.read_exact(&mut [0])
    }
}

fn exec(argv: &[*const c_char]) -> io::Error {
    // SAFETY: `argv` points to at least one C string, and ends with a null pointer.
    unsafe { libc::execvp(argv[0], argv.as_ptr()) };
    io::Error::last_os_error()
}

impl Held {
    /// Returns once the child has called exec, with the time of that.
    pub fn release(mut self) -> Result<Instant> {
        let mut report = Vec::new();
        // A child that was killed while held reports nothing, and its status tells the rest.
        let _ = self.go.write(&[1]);
        let _ = self.report.read_to_end(&mut report);
        let (time, errno) = report.split_first_chunk().map_or((None, &report[..]), |(time, rest)| (Some(*time), rest));
        match errno.try_into() {
            Ok(errno) => Err(self.refusal(io::Error::from_raw_os_error(i32::from_ne_bytes(errno)))),
            Err(_) => {
                Ok(time.map_or_else(Instant::now, |ns| self.forked + Duration::from_nanos(u64::from_ne_bytes(ns))))
            }
        }
    }

    fn refusal(&self, error: io::Error) -> Error {
        let (program, is_here) = (&self.program, Path::new(&self.program).is_file());
        if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) {
            return Error::new(Kind::CommandNotExecutable, format!("{program}: cannot execute: {error}"));
        }
        let missing = Error::new(Kind::CommandNotFound, format!("{program}: command not found"));
        match (is_here, program.contains('/')) {
            (true, true) => missing.with_fix("The file is there, but its interpreter is not: check its #! line."),
            (true, false) => missing.with_fix(format!("For the file in this folder, write ./{program}")),
            (false, _) => missing,
        }
    }
}
