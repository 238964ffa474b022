//! Virtual time. It passes only in system calls and in waits, and a wait takes no real time.
//!
//! The command that a tool starts is a real process, but only a stand-in: it reads one line from a
//! FIFO and exits. The clock writes that line when the workload's last phase ends, and stands still
//! until the process has gone. So a run lasts exactly as long on any host.

use super::{marks::Marker, state::State};
use rustix::{
    event::{PollFd, Timespec, poll},
    fs::{CWD, Mode, mkfifoat},
    io::retry_on_intr,
    process::{WaitId, WaitIdOptions, waitid},
};
use shared::kernel::Clock;
use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Write},
    path::Path,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

pub struct SimClock {
    state: Arc<Mutex<State>>,
    /// The instant that stands for the kernel's time 0.
    origin: Instant,
    /// The FIFO that the command's stand-in reads. Without it, the workload never ends.
    command: Option<File>,
    controller: Option<Controller>,
    marker: Mutex<Option<Marker>>,
}

/// Writes to a `--control` FIFO at set times.
struct Controller {
    fifo: File,
    /// The commands that are still to come, each with its time since the workload's start.
    commands: Mutex<VecDeque<(Duration, &'static str)>>,
}

impl SimClock {
    pub fn new(state: Arc<Mutex<State>>) -> Self {
        Self {
            state,
            origin: Instant::now(),
            command: None,
            controller: None,
            marker: Mutex::default(),
        }
    }

    /// Makes a FIFO, which gets a line each time that the workload ends.
    pub fn end_command_through(&mut self, fifo: &Path) {
        self.command = Some(new_fifo(fifo));
    }

    /// Makes a FIFO, which gets each command so many milliseconds after the workload's start.
    pub fn control_through(&mut self, fifo: &Path, commands: &[(u64, &'static str)]) {
        let timed = commands
            .iter()
            .map(|&(ms, command)| (Duration::from_millis(ms), command));
        self.controller = Some(Controller {
            fifo: new_fifo(fifo),
            commands: Mutex::new(timed.collect()),
        });
    }
}

impl Clock for SimClock {
    fn now(&self) -> Instant {
        self.origin + self.state.lock().unwrap().now
    }

    fn monotonic_ns(&self) -> u64 {
        self.state.lock().unwrap().now.as_nanos() as u64
    }

    fn cpu_time(&self) -> Duration {
        self.state.lock().unwrap().cpu_time
    }

    fn poll(&self, fds: &mut [PollFd], timeout: Option<Duration>) -> io::Result<()> {
        // A tool first waits when it has let its command exec.
        let mut state = self.state.lock().unwrap();
        let started = state.start_workload();
        if any_ready(fds)? {
            return Ok(());
        }

        let end = started + state.workload.duration();
        let mut wake_ups = Vec::from_iter(timeout.map(|timeout| state.now + timeout));
        if self.command.is_some() {
            wake_ups.push(end);
        }
        if let Some(next) = self.controller.as_ref().and_then(Controller::next_time) {
            wake_ups.push(started + next);
        }
        let first = wake_ups.into_iter().min().expect("the wait has an end");
        state.now = state.now.max(first);

        if state.settings.marks_phases {
            let mut marker = self.marker.lock().unwrap();
            let marker = marker.get_or_insert_with(|| Marker::new(&state));
            marker.mark_until(state.now.min(end), started, &state.workload);
        }
        if let Some(controller) = &self.controller {
            controller.send_due(state.now - started)?;
        }
        if let Some(fifo) = &self.command
            && state.now >= end
        {
            end_command(fifo)?;
            state.stop_workload();
        }
        any_ready(fds)?;
        Ok(())
    }
}

impl Controller {
    fn next_time(&self) -> Option<Duration> {
        Some(self.commands.lock().unwrap().front()?.0)
    }

    fn send_due(&self, elapsed: Duration) -> io::Result<()> {
        let mut commands = self.commands.lock().unwrap();
        while let Some(&(time, command)) = commands.front()
            && time <= elapsed
        {
            writeln!(&self.fifo, "{command}")?;
            commands.pop_front();
        }
        Ok(())
    }
}

/// Open for reading too, it keeps what is written until its reader comes.
fn new_fifo(path: &Path) -> File {
    mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR).unwrap();
    File::options().read(true).write(true).open(path).unwrap()
}

/// Lets the stand-in exit, and waits for that. The tool is left to collect it.
fn end_command(mut fifo: &File) -> io::Result<()> {
    fifo.write_all(b"\n")?;

    // Other tests have children too, on their own threads.
    let of_this_thread = WaitIdOptions::from_bits_retain(libc::__WNOTHREAD as u32);
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT | of_this_thread;
    retry_on_intr(|| waitid(WaitId::All, options))?;
    Ok(())
}

fn any_ready(fds: &mut [PollFd]) -> io::Result<bool> {
    Ok(retry_on_intr(|| poll(fds, Some(&Timespec::default())))? > 0)
}
