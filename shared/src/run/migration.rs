//! Spreads the tool's own work over the CPUs, while the target wants all of them.
//!
//! Without an idle CPU, the kernel wakes the tool where it ran last. One thread of the target would
//! then bear all of its work, and a program is done only when its slowest thread is.

use crate::probe::accounting::CpuRoom;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use std::time::Duration;

/// The tool moves on after this much work on one CPU.
const WORK_PER_CPU: Duration = Duration::from_millis(3);

#[derive(Default)]
pub(super) struct Migration {
    /// The tool's CPU time when it last moved, or last had a CPU to itself.
    since: Duration,
}

impl Migration {
    /// Moves the calling thread to the next CPU, if it has taken enough from this one.
    pub fn poll(&mut self, room: CpuRoom, cpu_time: Duration) {
        if room == CpuRoom::Spare {
            self.since = cpu_time;
        } else if cpu_time >= self.since + WORK_PER_CPU {
            self.since = cpu_time;
            if let Err(error) = move_to_next_cpu() {
                log::debug!("cannot move to another CPU: {error}");
            }
        }
    }
}

/// The thread may run on all its CPUs again afterwards.
fn move_to_next_cpu() -> rustix::io::Result<()> {
    let allowed = sched_getaffinity(None)?;
    let current = sched_getcpu();
    let mut others = (current + 1..CpuSet::MAX_CPU).chain(0..current.min(CpuSet::MAX_CPU));
    let Some(next) = others.find(|&cpu| allowed.is_set(cpu)) else {
        return Ok(());
    };

    let mut only_next = CpuSet::new();
    only_next.set(next);
    sched_setaffinity(None, &only_next)?;
    sched_setaffinity(None, &allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_move_leaves_the_thread_all_its_cpus() {
        let before = sched_getaffinity(None).unwrap();
        Migration::default().poll(CpuRoom::Crowded, WORK_PER_CPU);
        assert_eq!(sched_getaffinity(None).unwrap(), before);
    }
}
