//! The marks by which the command makes a region of each of its phases.

use super::{Workload, state::State};
use shared::probe::regions::MARKS_VARIABLE;
use std::{
    fs::{self, File},
    io::Write,
    thread,
    time::Duration,
};

/// Writes the marks for the command's stand-in, at virtual times.
pub struct Marker {
    file: File,
    tid: u32,
    /// When the next phase begins, from the workload's start.
    next: Duration,
}

impl Marker {
    /// Finds the stand-in among the observed tasks, and the file in its environment.
    pub fn new(state: &State) -> Self {
        let mut observed = state.groups.values().filter_map(|group| group.tid);
        let tid = observed
            .find(|&tid| tid != 0)
            .expect("the command is observed");

        // The environment is empty until the exec has come far enough.
        let variables = loop {
            match fs::read(format!("/proc/{tid}/environ")).unwrap() {
                bytes if bytes.is_empty() => thread::yield_now(),
                bytes => break String::from_utf8_lossy(&bytes).into_owned(),
            }
        };
        let prefix = format!("{MARKS_VARIABLE}=");
        let path = variables
            .split('\0')
            .find_map(|it| it.strip_prefix(&prefix));
        Self {
            file: File::options().append(true).open(path.unwrap()).unwrap(),
            tid,
            next: Duration::ZERO,
        }
    }

    /// Marks the changes of phase up to `now`, of a workload that began at `started`.
    pub fn mark_until(&mut self, now: Duration, started: Duration, workload: &Workload) {
        while started + self.next <= now {
            let head = format!("{} {}", (started + self.next).as_nanos(), self.tid);
            let (bottleneck, length) = workload.phase_at(self.next);
            if !self.next.is_zero() {
                writeln!(self.file, "{head} -").unwrap();
            }
            if self.next < workload.duration() {
                writeln!(self.file, "{head} +{}", bottleneck.culprit()).unwrap();
            }
            self.next += length;
        }
    }
}
