//! How long a slice lasts, from what a step between slices is measured to cost.

use std::time::Duration;

/// A slice lasts this many times the cost of a switch. The workload bears about a quarter of that
/// cost.
const SWITCH_BUDGET: u32 = 35;
/// The budget is larger where groups are only read, which serves the error bars and not the values.
const READ_BUDGET: u32 = 250;
/// A workload that keeps every CPU busy bears all of the cost, so the budgets are larger then.
const CROWDED_SWITCH_BUDGET: u32 = 300;
const CROWDED_READ_BUDGET: u32 = 800;
/// Slices grow to those budgets only as this fraction of the run so far. After a sudden rise, most
/// turns would have seen nothing but the program's start, and their errors would not show it.
const RUN_FRACTION: u32 = 80;
/// Interrupting the workload costs it something, however cheap the step is for us.
const SHORTEST: Duration = Duration::from_micros(2600);
/// The hardware's topdown fractions lose precision if they are read less often.
const LONGEST: Duration = Duration::from_secs(1);
/// Below this length, our slices are about as short as the kernel's, and shuffled too.
const KERNEL_SLICES: Duration = Duration::from_millis(10);
const LONGEST_ROUND: Duration = Duration::from_millis(400);
const FIRST_GUESS_PER_TARGET: Duration = Duration::from_micros(10);
const STEPS_KEPT: usize = 9;

/// What the steps between slices do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StepKind {
    /// They read the groups and switch turns.
    Switch,
    /// They only read the groups.
    Read,
}

/// Whether the tool's own work finds a CPU that the workload leaves idle.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CpuRoom {
    /// It does, or that is not known.
    #[default]
    Spare,
    /// The workload keeps every CPU busy, and waits while the tool works.
    Crowded,
}

/// Chooses the length of each slice, so that the steps cost a small part of the time.
pub struct SliceTimer {
    /// The costs of the latest steps.
    costs: [Duration; STEPS_KEPT],
    steps: usize,
    /// Whether the steps take their time from the workload.
    pub room: CpuRoom,
    /// How long the run has lasted.
    pub elapsed: Duration,
    jitter: fastrand::Rng,
}

impl SliceTimer {
    /// Starts with a guess, from the number of threads or CPUs that a step has to visit.
    pub fn new(targets: usize, jitter: fastrand::Rng) -> Self {
        let guess = FIRST_GUESS_PER_TARGET * targets as u32;
        Self {
            costs: [guess; STEPS_KEPT],
            steps: 0,
            room: CpuRoom::Spare,
            elapsed: Duration::ZERO,
            jitter,
        }
    }

    /// Takes in the CPU time that a step cost, with the sleep and the wake-up before it.
    pub fn record_step(&mut self, cost: Duration) {
        self.costs[self.steps % STEPS_KEPT] = cost;
        self.steps += 1;
    }

    /// The length of the next slice. It varies, so that slices keep step with nothing.
    pub fn next_length(&mut self, kind: StepKind) -> Duration {
        self.mean_length(kind)
            .mul_f64(0.75 + 0.5 * self.jitter.f64())
    }

    /// Whether a round of so many turns takes too long. The kernel rotates groups on each CPU by
    /// itself, so its cost does not grow with the CPUs and threads.
    pub fn kernel_does_better(&self, turns: usize, interval: Option<Duration>) -> bool {
        let slice = self.mean_length(StepKind::Switch);
        let longest_round = interval.unwrap_or(LONGEST_ROUND).min(LONGEST_ROUND);
        slice > KERNEL_SLICES && slice * turns as u32 > longest_round
    }

    fn mean_length(&self, kind: StepKind) -> Duration {
        let (budget, crowded_budget) = match kind {
            StepKind::Switch => (SWITCH_BUDGET, CROWDED_SWITCH_BUDGET),
            StepKind::Read => (READ_BUDGET, CROWDED_READ_BUDGET),
        };

        // The lower quartile ignores steps that were interrupted, or that did other work too.
        let mut costs = self.costs;
        costs.sort_unstable();
        let cost = costs[STEPS_KEPT / 4];

        let mut length = cost * budget;
        if self.room == CpuRoom::Crowded {
            length = (self.elapsed / RUN_FRACTION).clamp(length, cost * crowded_budget);
        }
        length.clamp(SHORTEST, LONGEST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_grow_with_the_run_while_every_cpu_is_busy() {
        let mut timer = SliceTimer::new(1, fastrand::Rng::with_seed(1));
        timer.room = CpuRoom::Crowded;
        for _ in 0..STEPS_KEPT {
            timer.record_step(Duration::from_micros(100));
        }
        let mut length_after = |ms| {
            timer.elapsed = Duration::from_millis(ms);
            timer.mean_length(StepKind::Switch)
        };

        assert_eq!(length_after(200), Duration::from_micros(3500));
        assert_eq!(length_after(800), Duration::from_millis(10));
        assert_eq!(length_after(9000), Duration::from_millis(30));
    }
}
