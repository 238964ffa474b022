//! Running totals, whatever their source.

use super::procfs::{Stat, ticks_to_ns};
use std::ops::{Add, Sub};

/// What some tasks or CPUs have used. Times are in nanoseconds. NaN is what the kernel does not
/// tell, and spreads to whatever is made from it.
#[derive(Debug, Clone, Copy, Default)]
pub struct ResourceUsage {
    /// The CPU time in user mode.
    pub user: f64,
    /// The CPU time in the kernel.
    pub system: f64,
    /// The part of `system` that the kernel booked as user time, for lack of a tick.
    pub inferred_system: f64,
    /// Half the width of the range that the true `inferred_system` is in.
    pub split_doubt: f64,
    /// The time spent ready to run, but without a CPU.
    pub runqueue: f64,
    /// The CPU time that would have been used if no other program had wanted the CPUs meanwhile.
    pub wanted: f64,
    /// The time spent neither running nor ready to.
    pub blocked: f64,
    /// The time spent stopped by a signal, which is no part of `blocked`.
    pub stopped: f64,
    /// The page faults, minor and major.
    pub faults: f64,
    /// The faults that filled a huge page.
    pub huge_faults: f64,
    /// The context switches in which a task went to sleep.
    pub voluntary: f64,
    /// The context switches in which a task was preempted.
    pub involuntary: f64,
}

impl ResourceUsage {
    /// The usage of which nothing is known.
    pub const UNKNOWN: Self = Self {
        user: f64::NAN,
        system: f64::NAN,
        inferred_system: 0.0,
        split_doubt: 0.0,
        stopped: 0.0,
        runqueue: f64::NAN,
        wanted: f64::NAN,
        blocked: f64::NAN,
        faults: f64::NAN,
        huge_faults: f64::NAN,
        voluntary: f64::NAN,
        involuntary: f64::NAN,
    };

    /// What the task with this `stat` file has used itself.
    pub fn own(stat: &Stat) -> Self {
        Self {
            user: ticks_to_ns(stat.utime as f64),
            system: ticks_to_ns(stat.stime as f64),
            faults: (stat.minflt + stat.majflt) as f64,
            ..Self::default()
        }
    }

    /// What the children that a process has waited for used, with theirs.
    pub fn of_children(stat: &Stat) -> Self {
        Self {
            user: ticks_to_ns(stat.cutime as f64),
            system: ticks_to_ns(stat.cstime as f64),
            faults: (stat.cminflt + stat.cmajflt) as f64,
            ..Self::default()
        }
    }

    /// The CPU time in both modes.
    pub fn cpu(&self) -> f64 {
        self.user + self.system
    }

    /// Shares out an exact CPU time as the ticks fell. With no tick yet it is user time, as in the
    /// kernel.
    pub fn with_cpu(self, cpu: f64) -> Self {
        let system = if self.cpu() == 0.0 {
            0.0
        } else {
            cpu * (self.system / self.cpu())
        };
        Self {
            user: cpu - system,
            system,
            ..self
        }
    }

    /// Keeps what was known before, where a later reading has missed a part or all of it.
    pub fn at_least(self, earlier: Self) -> Self {
        let later = self.combine(earlier, f64::max);
        let Self { user, system, .. } = if self.cpu() >= earlier.cpu() || earlier.cpu().is_nan() {
            self
        } else {
            earlier
        };
        Self {
            user,
            system,
            ..later
        }
    }

    /// Applies an operation to each pair of fields.
    pub fn combine(self, other: Self, with: fn(f64, f64) -> f64) -> Self {
        Self {
            user: with(self.user, other.user),
            system: with(self.system, other.system),
            inferred_system: with(self.inferred_system, other.inferred_system),
            split_doubt: with(self.split_doubt, other.split_doubt),
            stopped: with(self.stopped, other.stopped),
            runqueue: with(self.runqueue, other.runqueue),
            wanted: with(self.wanted, other.wanted),
            blocked: with(self.blocked, other.blocked),
            faults: with(self.faults, other.faults),
            huge_faults: with(self.huge_faults, other.huge_faults),
            voluntary: with(self.voluntary, other.voluntary),
            involuntary: with(self.involuntary, other.involuntary),
        }
    }
}

impl Add for ResourceUsage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, f64::add)
    }
}

impl Sub for ResourceUsage {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        // A new tick can move time from user to system, or back, but their sum is exact.
        let cpu = at_least_zero(self.cpu() - earlier.cpu());
        self.combine(earlier, |later, earlier| at_least_zero(later - earlier))
            .with_cpu(cpu)
    }
}

impl From<&libc::rusage> for ResourceUsage {
    fn from(usage: &libc::rusage) -> Self {
        let ns = |time: libc::timeval| time.tv_sec as f64 * 1e9 + time.tv_usec as f64 * 1e3;
        Self {
            user: ns(usage.ru_utime),
            system: ns(usage.ru_stime),
            faults: (usage.ru_minflt + usage.ru_majflt) as f64,
            voluntary: usage.ru_nvcsw as f64,
            involuntary: usage.ru_nivcsw as f64,
            ..Self::default()
        }
    }
}

/// Raises a negative value to 0. Unlike `max`, it keeps NaN.
pub fn at_least_zero(value: f64) -> f64 {
    if value < 0.0 { 0.0 } else { value }
}

#[cfg(test)]
mod tests {
    use super::ResourceUsage;

    #[test]
    fn a_first_tick_in_the_kernel_adds_no_time() {
        let ticks = |user, system| ResourceUsage {
            user,
            system,
            ..ResourceUsage::default()
        };
        let totals = ticks(30.0, 10.0).with_cpu(38.0) - ticks(30.0, 0.0).with_cpu(35.0);
        assert_eq!((totals.user, totals.system), (0.0, 3.0));
    }
}
