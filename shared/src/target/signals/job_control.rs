//! A shell sees only us, so we stop when the command stops, and go on when it does.

use super::{RunningCommand, os};
use crate::target::{procfs::process_path, sys};
use libc::{SIGCONT, SIGKILL, SIGTTOU, c_int};
use rustix::{
    process::{self, Pid, Signal, WaitId, WaitIdOptions},
    termios::{tcgetpgrp, tcsetpgrp},
};
use std::{fs::File, io, os::unix::fs::FileExt, thread, time::Duration};

/// How often the waker looks whether the command still is stopped.
const WAKER_PERIOD: Duration = Duration::from_millis(20);

/// What is known of the stopping and continuing of our job.
#[derive(Default)]
pub struct JobControl {
    /// Whether a signal has asked us to stop, and no SIGCONT has come since.
    pub was_asked_to_stop: bool,
    /// The latest waker, whose SIGCONT is not for the command.
    pub waker: Option<Pid>,
}

impl JobControl {
    /// If the command has stopped and somebody may be watching us for that, stops for as long.
    pub fn follow_stop(&mut self, command: RunningCommand) {
        if !self.was_asked_to_stop && (command.has_timeout || !is_shell_job()) {
            return;
        }
        let Some(signal) = take_stop(command.pid) else {
            return;
        };
        log::debug!("the command was stopped by signal {signal}, so we stop too");

        let terminal = File::open("/dev/tty").ok();
        let command_had_terminal = terminal
            .as_ref()
            .is_some_and(|terminal| tcgetpgrp(terminal) == Ok(command.pid));

        self.waker = spawn_waker(command.pid).ok();
        os::take_default_action(signal);
        if let Some(waker) = self.waker {
            os::send(waker.as_raw_pid(), SIGKILL);
            let _ = process::waitid(WaitId::Pid(waker), WaitIdOptions::EXITED);
        }

        // `fg` gives the terminal to our group, and an interactive shell has one of its own.
        if let Some(terminal) = terminal
            && command_had_terminal
            && sys::is_in_foreground(&terminal)
        {
            let _ = tcsetpgrp(&terminal, command.pid);
        }
    }
}

/// Lets this thread write to the terminal from the background, even after `stty tostop`. Else our
/// write would stop the whole group, and so the command.
pub fn allow_background_writes() {
    os::block(SIGTTOU);
}

/// Whether the command has left our process group only because we lead it.
///
/// An interactive shell and `timeout` make themselves leaders of a group. Without us they would
/// lead the job's group already, and so would go on getting its signals.
pub fn has_split_our_group(command: Pid) -> bool {
    sys::leads_our_group(process::getpid())
        && sys::group_of(Some(command)) == Some(command.as_raw_pid())
        && sys::session_of(Some(command)) == sys::session_of(None)
}

/// Whether our parent has put us in another group of its session, as a shell with jobs does.
fn is_shell_job() -> bool {
    let Some(parent) = process::getppid() else {
        return false;
    };
    sys::session_of(Some(parent)) == sys::session_of(None)
        && sys::group_of(Some(parent)) != sys::group_of(None)
}

/// The signal that has stopped the command. Each stop is given once.
fn take_stop(command: Pid) -> Option<c_int> {
    let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
    process::waitid(WaitId::Pid(command), options)
        .ok()??
        .stopping_signal()
}

/// Starts a process that continues us if the command alone is continued or killed.
fn spawn_waker(command: Pid) -> io::Result<Pid> {
    let path = process_path(command.as_raw_pid() as u32, "stat");
    let stat = File::open(path.ok_or(io::ErrorKind::NotFound)?)?;
    let tool = process::getpid();
    os::fork(|| {
        let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
        while process::getppid() == Some(tool) {
            thread::sleep(WAKER_PERIOD);
            if !is_stopped(&stat) {
                os::send(tool.as_raw_pid(), SIGCONT);
            }
        }
        0
    })
}

/// Whether a process's `stat` file gives its state, which follows its name, as stopped.
fn is_stopped(stat: &File) -> bool {
    let mut text = [0; 64];
    let length = stat.read_at(&mut text, 0).unwrap_or(0);
    let after_name = text[..length].rsplit(|&byte| byte == b')').next();
    matches!(after_name, Some([b' ', b'T' | b't', ..]))
}
