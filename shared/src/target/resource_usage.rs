//! Running totals, whatever their source.

use super::procfs::Totals;
use std::ops::{Add, Sub};

/// Times are in nanoseconds. NaN is what the kernel does not tell, and spreads to whatever is made from it.
#[derive(Debug, Clone, Copy, Default)]
pub struct ResourceUsage {
    pub user: f64,
    pub system: f64,
    pub runqueue: f64,
    pub blocked: f64,
    pub faults: f64,
    /// Those of the faults that filled a huge page.
    pub huge_faults: f64,
    pub voluntary: f64,
    pub involuntary: f64,
}

impl ResourceUsage {
    pub const UNKNOWN: Self = Self {
        user: f64::NAN,
        system: f64::NAN,
        runqueue: f64::NAN,
        blocked: f64::NAN,
        faults: f64::NAN,
        huge_faults: f64::NAN,
        voluntary: f64::NAN,
        involuntary: f64::NAN,
    };

    pub fn cpu(&self) -> f64 {
        self.user + self.system
    }

    /// Shares out an exact CPU time as the ticks fell. With no tick yet it is user time, as in the kernel.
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

    fn combine(self, other: Self, with: fn(f64, f64) -> f64) -> Self {
        Self {
            user: with(self.user, other.user),
            system: with(self.system, other.system),
            runqueue: with(self.runqueue, other.runqueue),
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

impl From<&Totals> for ResourceUsage {
    fn from(totals: &Totals) -> Self {
        Self {
            user: totals.user,
            system: totals.system,
            faults: totals.faults,
            ..Self::default()
        }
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
