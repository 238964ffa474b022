//! The values of the `tool` PMU's events.

use super::{ResourceUsage, faults, tool_event};
use std::{ops::Add, time::Duration};

/// With more than this share of the kernel time inferred, too little is known of it to say that
/// page faults took all of it.
const MOSTLY_MEASURED: f64 = 0.1;

/// What a scope has used. Times are in nanoseconds, and NaN is what the kernel does not tell.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    duration: f64,
    /// The estimated time of the page faults, which may come out above the kernel time.
    fault_time: f64,
    resources: ResourceUsage,
}

impl Usage {
    pub(super) fn new(resources: ResourceUsage, duration: Duration) -> Self {
        Self {
            duration: duration.as_nanos() as f64,
            fault_time: faults::time(&resources),
            resources,
        }
    }

    /// The value of the `tool` event with this config, if it is known.
    pub fn get(&self, config: u64) -> Option<f64> {
        let used = &self.resources;
        let value = match config {
            tool_event::DURATION => self.duration,
            // Where a revision has made user or system time negative, their sum still holds.
            tool_event::USER_TIME => used.user + used.system.min(0.0),
            tool_event::SYSTEM_TIME => used.system + used.user.min(0.0),
            tool_event::RUNQUEUE_TIME => used.runqueue,
            tool_event::BLOCKED_TIME => used.blocked,
            tool_event::FAULT_TIME => self.known_fault_time()?,
            tool_event::FAULTS => used.faults,
            tool_event::VOLUNTARY_SWITCHES => used.voluntary,
            tool_event::INVOLUNTARY_SWITCHES => used.involuntary,
            _ => return None,
        };
        (!value.is_nan()).then(|| value.max(0.0).round())
    }

    /// How far the split into user and kernel time may be off, because of short processes.
    pub fn split_doubt(&self) -> f64 {
        self.resources.split_doubt.max(0.0)
    }

    /// The kernel time that was inferred for short processes.
    pub(super) fn inferred_system(&self) -> f64 {
        self.resources.inferred_system.max(0.0)
    }

    /// The time for which the scope was stopped by a signal.
    pub(super) fn stopped(&self) -> f64 {
        self.resources.stopped.max(0.0)
    }

    /// The mean number of CPUs that the scope wanted while it wanted any, if that was followed.
    pub(super) fn parallelism(&self) -> Option<f64> {
        let used = &self.resources;
        let active = self.duration - used.blocked - used.stopped;
        (used.wanted > 0.0 && active > 0.0).then(|| (used.wanted / active).max(1.0))
    }

    /// An estimate that fills the kernel time is right for a program that only faults. It is wrong
    /// for one that starts many processes, whose kernel time then stays unsplit.
    fn known_fault_time(&self) -> Option<f64> {
        let system = self.get(tool_event::SYSTEM_TIME)?;
        if self.fault_time.is_nan() || self.fault_time < system {
            return Some(self.fault_time);
        }
        (self.inferred_system() <= MOSTLY_MEASURED * system).then_some(system)
    }

    /// The change from an earlier reading. A later reading may revise an estimate downwards, and
    /// the change keeps its sign, so that changes add up.
    pub fn since(&self, earlier: &Self) -> Self {
        self.combine(earlier, |later, earlier| later - earlier)
    }

    fn combine(&self, other: &Self, with: fn(f64, f64) -> f64) -> Self {
        Self {
            duration: with(self.duration, other.duration),
            fault_time: with(self.fault_time, other.fault_time),
            resources: self.resources.combine(other.resources, with),
        }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(&other, f64::add)
    }
}
