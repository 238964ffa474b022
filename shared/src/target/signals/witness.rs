//! A process that only sits in our process group, to tell whether a signal was sent to us alone.
//!
//! It blocks all signals, so the kernel keeps them for it. We ask it for one by its number, and it
//! takes that signal and answers whether it was there. It exits when we have gone.

use super::os;
use libc::{SIGCONT, SIGKILL, c_int};
use rustix::{
    fs::{Mode, OFlags},
    io::{pwrite, read},
    process::{self, Pid, WaitId, WaitIdOptions},
};
use std::{
    ffi::{CStr, OsString},
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    time::Duration,
};

/// What `ps` shows. `pkill tdstat` means the tool alone, so this is not the tool's name.
const NAME: &CStr = c"witness";
/// A witness that takes longer than this to answer is given up.
const ANSWER_WITHIN: Duration = Duration::from_secs(5);

/// The witness process, which is ended when this is dropped.
pub struct Witness {
    pid: Pid,
    socket: UnixStream,
}

impl Witness {
    /// Starts the process. `command` is the words with which our command line ends.
    pub fn spawn(command: &[OsString]) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(ANSWER_WITHIN))?;
        let title = title(command);

        let pid = os::fork(|| {
            os::close_in_fork(&socket);
            let _ = rustix::thread::set_name(NAME);
            overwrite_command_line(&title);
            let _ = answer(&theirs);
            0
        })?;
        Ok(Self { pid, socket })
    }

    /// Whether the witness has had this signal too. Each time that it had it counts once.
    pub fn also_received(&mut self, signal: c_int) -> io::Result<bool> {
        // SIGSTOP to the group may have been followed by SIGCONT to us alone.
        let stopped = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
        if process::waitid(WaitId::Pid(self.pid), stopped)?.is_some() {
            os::send(self.pid.as_raw_pid(), SIGCONT);
            self.ask(SIGCONT)?;
        }
        self.ask(signal)
    }

    fn ask(&mut self, signal: c_int) -> io::Result<bool> {
        let mut answer = [0];
        self.socket.write_all(&[signal as u8])?;
        self.socket.read_exact(&mut answer)?;
        Ok(answer == [1])
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // If it has been collected already, its pid may be another's.
        let exited = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
        if let Ok(None) = process::waitid(WaitId::Pid(self.pid), exited) {
            os::send(self.pid.as_raw_pid(), SIGKILL);
            let _ = process::waitid(WaitId::Pid(self.pid), WaitIdOptions::EXITED);
        }
    }
}

fn answer(mut socket: &UnixStream) -> io::Result<()> {
    loop {
        let mut signal = [0];
        socket.read_exact(&mut signal)?;
        socket.write_all(&[os::take_pending(signal[0].into()).into()])?;
    }
}

/// The text that takes the place of the tool's own words in the witness's command line.
///
/// The command's words stay, so `pkill -f` finds the witness exactly when it finds the command.
fn title(command: &[OsString]) -> Vec<u8> {
    let own_words = std::env::args_os().rev().skip(command.len());
    let length: usize = own_words.map(|word| word.len() + 1).sum();

    let mut title = NAME.to_bytes().to_vec();
    title.resize(length.saturating_sub(1), b' ');
    title
}

/// Writes over the start of this process's command line, if /proc allows it.
fn overwrite_command_line(text: &[u8]) -> Option<usize> {
    /// The place of `arg_start` among the fields that follow the name; see proc_pid_stat(5).
    const ARG_START: usize = 48 - 3;

    let mut stat = [0; 2048];
    let file = rustix::fs::open(c"/proc/self/stat", OFlags::RDONLY, Mode::empty()).ok()?;
    let length = read(file, &mut stat).ok()?;
    let (_, fields) = str::from_utf8(&stat[..length]).ok()?.rsplit_once(") ")?;
    let address = fields.split(' ').nth(ARG_START)?.parse().ok()?;

    let memory = rustix::fs::open(c"/proc/self/mem", OFlags::WRONLY, Mode::empty()).ok()?;
    pwrite(memory, text, address).ok()
}
