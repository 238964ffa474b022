//! Tells whether the tool's own work finds a CPU that the target leaves idle.
//!
//! On an idle CPU that work costs the target next to nothing. Once the target's threads want every
//! CPU, one of them waits for as long as the tool runs, so each probe then does its chores seldom.

use std::{thread, time::Duration};

/// The kernel books a running thread's time at its ticks, so a shorter window would be mostly noise.
const SHORTEST_WINDOW: Duration = Duration::from_millis(20);

/// Whether the tool's own work finds an idle CPU.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CpuRoom {
    /// It does, or that is not known.
    #[default]
    Spare,
    /// The target keeps every CPU busy, and waits while the tool works.
    Crowded,
}

/// Follows how many CPUs the target wants.
#[derive(Default)]
pub struct RoomWatch {
    /// The room in the last whole window.
    pub room: CpuRoom,
    /// The CPUs that the tool may use. They are asked for late, which spares the shortest runs.
    cpus: Option<usize>,
    /// The start of the present window, and the time for which threads had wanted a CPU by then.
    window_start: Duration,
    wanted_ns: f64,
}

impl RoomWatch {
    /// Takes in for how long the target's threads have run or waited to, all together. Threads
    /// that are kept to some CPUs want no others.
    pub fn observe(&mut self, elapsed: Duration, wanted_ns: f64, cpus_allowed: Option<u32>) {
        let window = elapsed.saturating_sub(self.window_start);
        if window < SHORTEST_WINDOW {
            return;
        }

        let count_cpus = || thread::available_parallelism().map_or(1, usize::from);
        let cpus = *self.cpus.get_or_insert_with(count_cpus) as f64;
        let cpus_wanted = (wanted_ns - self.wanted_ns) / window.as_nanos() as f64;
        let cpus_wanted = cpus_wanted.min(cpus_allowed.map_or(cpus, f64::from));
        let room = if cpus_wanted > cpus - 0.5 {
            CpuRoom::Crowded
        } else {
            CpuRoom::Spare
        };

        if room != self.room {
            log::debug!("the target wants {cpus_wanted:.1} of {cpus} CPUs");
        }
        self.room = room;
        self.window_start = elapsed;
        self.wanted_ns = wanted_ns;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_room_follows_the_cpus_that_the_last_window_wanted() {
        let mut watch = RoomWatch {
            cpus: Some(4),
            ..RoomWatch::default()
        };
        let mut room_at = |elapsed_ms, wanted_ms: f64, allowed| {
            watch.observe(
                Duration::from_millis(elapsed_ms),
                wanted_ms * 1e6,
                Some(allowed),
            );
            watch.room
        };

        assert_eq!(room_at(5, 40.0, 4), CpuRoom::Spare);
        assert_eq!(room_at(100, 300.0, 4), CpuRoom::Spare);
        assert_eq!(room_at(200, 690.0, 4), CpuRoom::Crowded);
        assert_eq!(room_at(300, 790.0, 4), CpuRoom::Spare);
        assert_eq!(room_at(400, 1590.0, 1), CpuRoom::Spare);
    }
}
