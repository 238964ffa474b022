//! A child that waits for our word to exec, so that counters can be opened on it first.
//!
//! Until then it runs in our memory, as that of `posix_spawn` does: to copy the memory would take most of our time for a run.
#![allow(unsafe_code)]

use super::{ChildStdio, TargetArgs, environment::Environment, signals};
use crate::{Error, Result, error::Kind};
use libc::{CLONE_VM, SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM, c_char, c_int, c_void};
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
    os::{
        fd::{AsRawFd, BorrowedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
    ptr,
    rc::Rc,
    sync::{LazyLock, Mutex},
    time::{Duration, Instant},
};

/// What we were started with and may change, but the command gets unchanged.
struct InheritedState {
    ignored: [(c_int, bool); 5],
    descriptors: Rlimit,
    blocked: libc::sigset_t,
    affinity: Option<CpuSet>,
    /// Where stdin stood, if it is a file.
    stdin_offset: Option<u64>,
}

static INHERITED: LazyLock<InheritedState> = LazyLock::new(|| InheritedState {
    ignored: [SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGPIPE]
        .map(|signal| (signal, signals::action(signal) == libc::SIG_IGN)),
    descriptors: process::getrlimit(Resource::Nofile),
    blocked: signals::blocked(),
    affinity: sched_getaffinity(None).ok(),
    stdin_offset: fs::tell(stdio::stdin()).ok(),
});

/// Runs before Rust's runtime, which ignores SIGPIPE and forgets what was there.
#[used]
#[unsafe(link_section = ".init_array")]
static SAVE_INHERITED: extern "C" fn() = {
    extern "C" fn note() {
        LazyLock::force(&INHERITED);
    }
    note
};

/// Whether the command starts out ignoring a signal.
pub fn inherits_ignored(signal: c_int) -> bool {
    INHERITED.ignored.contains(&(signal, true))
}

/// Another thread's held child would keep our child's pipe open, and so hide its exec.
static FORKING: Mutex<()> = Mutex::new(());

/// For `execvp`, which also copies the arguments of a script to the stack.
const STACK_BYTES: usize = 128 << 10;

/// All that the child needs, made beforehand: it may not allocate.
pub struct CommandSpec {
    words: Vec<CString>,
    environment: Environment,
    stdin: Option<File>,
    stdout_to_stderr: bool,
}

impl CommandSpec {
    /// None without a command.
    pub fn new(args: &TargetArgs, stdio: ChildStdio) -> Result<Option<Self>> {
        if args.command.is_empty() {
            return Ok(None);
        }
        let words = args
            .command
            .iter()
            .map(|word| CString::new(word.as_bytes()))
            .collect::<Result<_, _>>();
        let words = words.map_err(|_| Error::usage("the command contains a NUL byte"))?;
        let stdin = args
            .stdin
            .as_deref()
            .or(stdio.stdin_taken.then_some(Path::new("/dev/null")));
        let open = |path: &Path| {
            let file = if path.is_dir() {
                Err(io::ErrorKind::IsADirectory.into())
            } else {
                File::open(path)
            };
            file.map_err(|error| Error::io(path.display(), error))
        };
        Ok(Some(Self {
            words,
            environment: Environment::with(&args.variables),
            stdin: stdin.map(open).transpose()?,
            stdout_to_stderr: stdio.stdout_to_stderr,
        }))
    }

    pub fn spawn_suspended(self) -> io::Result<SuspendedChild> {
        let argv: Vec<_> = self
            .words
            .iter()
            .map(|word| word.as_ptr())
            .chain([ptr::null()])
            .collect();
        let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>() + argv.len());
        let affinity = INHERITED
            .affinity
            .filter(|original| sched_getaffinity(None).as_ref() != Ok(original));
        let _alone = FORKING.lock();
        let ((wait, go), (report, child_report)) = (io::pipe()?, io::pipe()?);
        let (parent, began) = (process::getpid(), Instant::now());
        let ends = (go.as_raw_fd(), child_report.as_raw_fd());
        let script = Rc::new(ExecPlan {
            launch: self,
            argv,
            affinity,
            parent,
            began,
            wait,
            go: ends.0,
            report: ends.1,
        });
        let (top, argument) = (
            stack.spare_capacity_mut().as_mut_ptr_range().end,
            Rc::as_ptr(&script),
        );
        // SAFETY: `SuspendedChild` keeps the stack and the script until the child has left our memory. See `child` for the rest.
        let start = |flags| unsafe {
            libc::clone(
                child,
                top.cast(),
                flags | SIGCHLD,
                argument.cast_mut().cast(),
            )
        };
        // An emulator shares memory only among threads.
        let pid = signals::deferring(|| {
            [CLONE_VM, 0]
                .into_iter()
                .find_map(|flags| Pid::from_raw(start(flags).max(0)))
        });
        Ok(SuspendedChild {
            pid: pid.ok_or_else(io::Error::last_os_error)?,
            go: Some(go),
            report,
            script,
            _stack: stack,
        })
    }
}

/// What the child reads of our memory.
struct ExecPlan {
    launch: CommandSpec,
    argv: Vec<*const c_char>,
    affinity: Option<CpuSet>,
    parent: Pid,
    began: Instant,
    wait: PipeReader,
    /// The child's copies of these descriptors.
    go: c_int,
    report: c_int,
}

/// It shares `errno` with our thread. So until our word, after which the thread waits, it makes no call that can fail.
extern "C" fn child(script: *mut c_void) -> c_int {
    // SAFETY: the script outlives the child's stay in our memory, and its descriptors are open.
    let (script, report) = unsafe {
        let script = &*script.cast::<ExecPlan>();
        libc::close(script.go);
        (script, BorrowedFd::borrow_raw(script.report))
    };
    if rustix::io::read(&script.wait, &mut [0]) == Ok(1) {
        let error = script.prepare().err().unwrap_or_else(|| {
            let _ = rustix::io::write(
                report,
                &(script.began.elapsed().as_nanos() as u64).to_ne_bytes(),
            );
            let envp = script.launch.environment.as_ptr();
            // SAFETY: `argv` points to at least one C string. Both lists end with a null pointer.
            unsafe { libc::execvpe(script.argv[0], script.argv.as_ptr(), envp) };
            io::Error::last_os_error()
        });
        let _ = rustix::io::write(
            report,
            &error.raw_os_error().unwrap_or(libc::EIO).to_ne_bytes(),
        );
    }
    127
}

impl ExecPlan {
    /// Makes the child what the command should start as.
    fn prepare(&self) -> io::Result<()> {
        for (signal, ignored) in INHERITED.ignored {
            signals::set_ignored(signal, ignored);
        }
        signals::block_only(&INHERITED.blocked);
        // A sandbox may refuse these, and the command can run without them.
        let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
        let _ = process::setrlimit(Resource::Nofile, INHERITED.descriptors);
        let _ = self.affinity.map(|cpus| sched_setaffinity(None, &cpus));
        if process::getppid() != Some(self.parent) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        match &self.launch.stdin {
            Some(file) => stdio::dup2_stdin(file)?,
            // An earlier run may have read it.
            None => {
                _ = INHERITED
                    .stdin_offset
                    .map(|offset| fs::seek(stdio::stdin(), SeekFrom::Start(offset)))
            }
        }
        if self.launch.stdout_to_stderr {
            stdio::dup2_stdout(stdio::stderr())?;
        }
        Ok(())
    }
}

pub struct SuspendedChild {
    pub pid: Pid,
    go: Option<PipeWriter>,
    /// Gives the time of the exec, then its errno if it fails. It ends when the child has left our memory.
    report: PipeReader,
    script: Rc<ExecPlan>,
    _stack: Vec<u128>,
}

/// A child that never got our word exits.
impl Drop for SuspendedChild {
    fn drop(&mut self) {
        if self.go.is_some() {
            self.await_leaving();
        }
    }
}

impl SuspendedChild {
    /// Returns once the child has called exec, with the time of that.
    pub fn release(mut self) -> Result<Instant> {
        // A child that was killed while held reports nothing, and its status tells the rest.
        let _ = self.go.as_mut().map(|go| go.write(&[1]));
        let report = self.await_leaving();
        let (time, errno) = report
            .split_first_chunk()
            .map_or((None, &report[..]), |(time, rest)| (Some(*time), rest));
        let exec_time = |ns| self.script.began + Duration::from_nanos(u64::from_ne_bytes(ns));
        match errno.try_into() {
            Ok(errno) => Err(self.refusal(io::Error::from_raw_os_error(i32::from_ne_bytes(errno)))),
            Err(_) => Ok(time.map_or_else(Instant::now, exec_time)),
        }
    }

    fn await_leaving(&mut self) -> Vec<u8> {
        let mut report = Vec::with_capacity(16);
        self.go = None;
        let _ = self.report.read_to_end(&mut report);
        report
    }

    fn refusal(&self, error: io::Error) -> Error {
        let program = self.script.launch.words[0].to_string_lossy();
        let is_here = Path::new(&*program).is_file();
        if !matches!(
            error.kind(),
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
        ) {
            return Error::new(
                Kind::CommandNotExecutable,
                format!("{program}: cannot execute: {error}"),
            );
        }
        let missing = Error::new(
            Kind::CommandNotFound,
            format!("{program}: command not found"),
        );
        match (is_here, program.contains('/')) {
            (true, true) => missing
                .with_fix("The file is there, but its interpreter is not: check its #! line."),
            (true, false) => {
                missing.with_fix(format!("For the file in this folder, write ./{program}"))
            }
            (false, _) => missing,
        }
    }
}
