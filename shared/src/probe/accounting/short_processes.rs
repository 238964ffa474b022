//! The kernel time of processes that end before their first tick.
//!
//! The kernel knows a process's CPU time exactly, but splits it by where the ticks fell, and with
//! no tick it calls all of it user time. 6,000 subshells of 0.1 ms thus seem to be user code,
//! though they are little else than `fork` and `exit`.
//!
//! The ticks of the whole machine have no such bias. The target cannot have had more user time
//! than the machine, nor more kernel time. On a quiet machine these bounds meet. On a busy one the
//! estimate between them is the usual cost of starting and ending that many processes.

use super::{ResourceUsage, at_least_zero, system::cpu_usage};
use crate::target::{procfs, sys::tick};
use ::procfs::{FromReadSI, KernelStats};

/// The share of a short process's time that is usually the kernel's.
const KERNEL_SHARE: f64 = 0.9;
/// The most kernel time that is assumed for the life of a process, and for each of its faults.
const NS_PER_PROCESS: f64 = 600_000.0;
const NS_PER_FAULT: f64 = 15_000.0;
/// Less unseen CPU time than this is not worth a reading of the machine's ticks.
const LEAST_NS: f64 = 20e6;

/// The readings that a correction is measured from.
pub struct ShortProcesses {
    machine: MachineTotals,
    /// The target's CPU time before those readings.
    head_start: f64,
}

/// The totals of all CPUs. Times are in nanoseconds.
#[derive(Clone, Copy)]
struct MachineTotals {
    user: f64,
    system: f64,
    forks: f64,
}

impl MachineTotals {
    fn read() -> Option<Self> {
        let text = procfs::read("/proc/stat")?;
        let stats =
            KernelStats::from_read(text.as_bytes(), ::procfs::current_system_info()).ok()?;
        let usage = cpu_usage(&stats.total);
        Some(Self {
            user: usage.user,
            system: usage.system,
            forks: stats.processes as f64,
        })
    }
}

impl ShortProcesses {
    /// Reads the machine's totals, at a time when the target has used `so_far`.
    pub fn start(so_far: ResourceUsage) -> Option<Self> {
        Some(Self {
            machine: MachineTotals::read()?,
            head_start: so_far.cpu(),
        })
    }

    /// Moves the time that was wrongly booked as user time. `unseen` is the part of `total` that
    /// belongs to no process that a look has found.
    pub fn correct(&self, total: &mut ResourceUsage, unseen: &ResourceUsage) {
        if unseen.cpu() < LEAST_NS {
            return;
        }
        let Some(now) = MachineTotals::read() else {
            return;
        };
        let machine = MachineTotals {
            user: now.user - self.machine.user + self.head_start,
            system: now.system - self.machine.system + self.head_start,
            forks: now.forks - self.machine.forks,
        };
        move_to_kernel(total, unseen, machine, tick().as_nanos() as f64);
    }
}

fn move_to_kernel(
    total: &mut ResourceUsage,
    unseen: &ResourceUsage,
    machine: MachineTotals,
    tick: f64,
) {
    // A process meets a tick with the chance of its length in ticks.
    let mean_length = unseen.cpu() / machine.forks.max(1.0);
    let tickless = (unseen.cpu() * at_least_zero(1.0 - mean_length / tick)).min(total.user);
    let usual = (KERNEL_SHARE * tickless)
        .min(machine.forks * NS_PER_PROCESS)
        .min(unseen.faults * NS_PER_FAULT);

    let noise = (total.cpu() * tick).sqrt();
    let most = at_least_zero(machine.system + noise - total.system).min(tickless);
    let least = at_least_zero(total.user - machine.user - noise).min(most);
    let moved = usual.max(least).min(most);

    total.user -= moved;
    total.system += moved;
    total.inferred_system = moved;
    total.split_doubt = ((most - least) / 2.0).min(moved / 4.0);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The kernel time in ms of a second that was all booked as user time, and that no look saw.
    fn kernel_ms(forks: f64, machine_user_ms: f64, machine_system_ms: f64) -> f64 {
        let unseen = ResourceUsage {
            user: 1e9,
            faults: 30.0 * forks,
            ..ResourceUsage::default()
        };
        let machine = MachineTotals {
            user: machine_user_ms * 1e6,
            system: machine_system_ms * 1e6,
            forks,
        };
        let mut total = unseen;
        move_to_kernel(&mut total, &unseen, machine, 4e6);
        assert!((total.cpu() - 1e9).abs() < 1.0);
        (total.system / 1e6).round()
    }

    #[test]
    fn the_machines_ticks_bound_the_estimate() {
        assert_eq!(kernel_ms(10_000.0, 500.0, 500.0), 563.0);
        assert_eq!(kernel_ms(10_000.0, 9_000.0, 9_000.0), 878.0);
    }

    #[test]
    fn processes_that_outlive_a_tick_are_left_alone() {
        assert_eq!(kernel_ms(50.0, 9_000.0, 9_000.0), 0.0);
    }
}
