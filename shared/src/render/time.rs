//! The words for where the time went.

use super::number::quantity;
use crate::record::{Finding, Time};

impl Time {
    /// The four shares of the time, or else the CPU times, as far as they are known.
    pub(super) fn shares(&self) -> Vec<String> {
        let parts = [
            ("user", self.user_s),
            ("kernel", self.kernel_s),
            ("waiting for a CPU", self.cpu_wait_s),
            ("blocked", self.blocked_s),
        ];

        let mut shares = Vec::new();
        for (name, seconds) in parts {
            match (seconds, self.whole_s()) {
                (Some(seconds), Some(whole)) if whole > 0.0 => {
                    shares.push(format!("{name} {:.0}%", 100.0 * seconds / whole));
                }
                (Some(seconds), None) => {
                    shares.push(format!("{name} {}", quantity(seconds, "seconds")))
                }
                _ => {}
            }
        }
        shares
    }

    /// How many CPUs were busy of how many, and with how many threads.
    pub(super) fn parallelism(&self) -> Vec<String> {
        let mut facts = Vec::new();
        match (self.cpus_busy, self.cpus_allowed) {
            (Some(busy), Some(1)) => facts.push(format!("{busy:.1} of 1 CPU busy")),
            (Some(busy), Some(allowed)) => facts.push(format!("{busy:.1} of {allowed} CPUs busy")),
            (Some(busy), None) => facts.push(format!("{busy:.1} CPUs busy")),
            (None, _) => {}
        }
        if let Some(threads @ 2..) = self.threads {
            facts.push(format!("{threads} threads"));
        }
        facts
    }
}

impl Finding {
    /// The headline of a finding about the time, which has no tree to take its unit from.
    pub(super) fn headline_of_time(&self) -> String {
        let path = self.path.join(" > ");
        match self.value {
            Some(value) => format!("{path}, {value:.1}% of {}", self.whole_time()),
            None => path,
        }
    }

    /// The time that the finding's value is a share of. Threads that wait while others run are
    /// weighed against the time of all threads.
    pub(super) fn whole_time(&self) -> &'static str {
        let is_of_run = |root: &String| root == "Blocked" || root == "Imbalance";
        if self.is_about_blocking() && !self.path.first().is_some_and(is_of_run) {
            "the threads' time"
        } else {
            "time"
        }
    }
}
