//! How long a slice lasts, from what a step between slices is measured to cost.

use crate::target::own_cpu_time;
use std::time::Duration;

/// A slice lasts this many times the cost of a switch. The workload bears about a quarter of that cost.
const SWITCH_BUDGET: u32 = 35;
/// The same where groups are only read, which serves the error bars and not the values.
const READ_BUDGET: u32 = 250;
/// Interrupting the workload costs it something, however cheap the step is for us.
const SHORTEST: Duration = Duration::from_micros(2600);
/// The hardware's topdown fractions lose precision if they are read less often.
const LONGEST: Duration = Duration::from_secs(1);
/// Below this, our slices are about as short as the kernel's, and shuffled too.
const KERNEL_SLICES: Duration = Duration::from_millis(10);
const LONGEST_ROUND: Duration = Duration::from_millis(400);
const FIRST_GUESS_PER_PLACE: Duration = Duration::from_micros(10);

pub struct SliceTimer {
    /// The latest costs; their lower quartile ignores steps that were interrupted, or did other work.
    costs: [Duration; 9],
    steps: usize,
    cpu_time: Duration,
    jitter: fastrand::Rng,
}

impl SliceTimer {
    pub fn new(places: usize) -> Self {
        let guess = FIRST_GUESS_PER_PLACE * places as u32;
        Self {
            costs: [guess; 9],
            steps: 0,
            cpu_time: own_cpu_time(),
            jitter: fastrand::Rng::new(),
        }
    }

    /// Call it once for each step. All the CPU time since the last call is that step's cost, the wake-up included.
    pub fn step(&mut self) {
        let before = std::mem::replace(&mut self.cpu_time, own_cpu_time());
        self.costs[self.steps % self.costs.len()] = self.cpu_time.saturating_sub(before);
        self.steps += 1;
    }

    /// The length varies, so that slices keep step with nothing.
    pub fn next_slice(&mut self, is_switching: bool) -> Duration {
        self.slice(if is_switching {
            SWITCH_BUDGET
        } else {
            READ_BUDGET
        })
        .mul_f64(0.75 + 0.5 * self.jitter.f64())
    }

    /// The kernel rotates groups on each CPU by itself, so its cost does not grow with the CPUs and threads.
    pub fn kernel_does_better(&self, turns: usize, interval: Option<Duration>) -> bool {
        let slice = self.slice(SWITCH_BUDGET);
        slice > KERNEL_SLICES
            && slice * turns as u32 > interval.unwrap_or(LONGEST_ROUND).min(LONGEST_ROUND)
    }

    fn slice(&self, budget: u32) -> Duration {
        let mut costs = self.costs;
        costs.sort_unstable();
        (costs[costs.len() / 4] * budget).clamp(SHORTEST, LONGEST)
    }
}
