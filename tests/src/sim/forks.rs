//! The short tasks that the command starts. Their number follows virtual time.
//!
//! A tool asks /proc whose the newest task is, so that one is real: a child of the tool, as the
//! command's orphans are. It lives until the tool asks again.

use super::groups::OpenGroup;
use shared::kernel::Forks;
use std::{
    mem,
    process::{Child, Command, Stdio},
    time::Duration,
};

/// A time in which tasks come and go.
#[derive(Debug, Clone, Copy)]
pub struct Storm {
    /// How many start in each millisecond.
    pub per_ms: f64,
    /// It lasts from and until so many milliseconds after the workload's start.
    pub stay_ms: (u64, u64),
    /// They are the command's, and not another program's.
    pub is_own: bool,
}

#[derive(Default)]
pub struct ShortTasks {
    started: f64,
    /// The events that they have inherited, all together.
    inherited: f64,
    /// The command has started some since the last look.
    has_news: bool,
    newest: Option<Child>,
}

impl ShortTasks {
    /// Books a stretch of time that begins at `elapsed`, and in which these groups are open.
    pub fn run<'a>(
        &mut self,
        storm: Storm,
        elapsed: Duration,
        length: Duration,
        groups: impl Iterator<Item = &'a OpenGroup>,
    ) {
        if !(storm.stay_ms.0..storm.stay_ms.1).contains(&(elapsed.as_millis() as u64)) {
            return;
        }
        let tasks = storm.per_ms * length.as_secs_f64() * 1e3;
        let inherited = groups.filter(|group| group.is_inherited);
        self.started += tasks;
        self.inherited += tasks * inherited.map(|it| it.events.len() as f64).sum::<f64>();
        self.has_news = storm.is_own;
    }

    pub fn look(&mut self) -> Forks {
        self.end_newest();
        if mem::take(&mut self.has_news) {
            let mut cat = Command::new("cat");
            cat.stdin(Stdio::piped()).stdout(Stdio::null());
            self.newest = Some(cat.spawn().expect("cat runs"));
        }
        Forks {
            total: self.started as u64,
            // The tool's own process is no part of its target.
            newest: self.newest.as_ref().map_or(std::process::id(), Child::id),
        }
    }

    pub fn mean_inherited(&self) -> f64 {
        self.inherited / self.started
    }

    fn end_newest(&mut self) {
        if let Some(mut child) = self.newest.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl Drop for ShortTasks {
    fn drop(&mut self) {
        self.end_newest();
    }
}
