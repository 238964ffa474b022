//! How long a slice lasts, from what a step between slices is measured to cost.

use crate::probe::accounting::CpuRoom;
use std::time::Duration;

/// A slice lasts this many times what the calls of a switch cost, of which the workload bears a part.
const CALLS_BUDGET: u32 = 35;
/// It lasts this many times the whole switch, the rest of which only takes from a spare CPU.
const SWITCH_BUDGET: u32 = 12;
/// The budget is larger where groups are only read, which serves the error bars and not the values.
const READ_BUDGET: u32 = 250;
/// A workload that keeps every CPU busy bears all of the cost, so the budgets are larger then.
const CROWDED_SWITCH_BUDGET: u32 = 300;
const CROWDED_READ_BUDGET: u32 = 4000;
/// Only a read shows that a rival has come, so reads do not wait for longer than this for that budget.
const LONGEST_CROWDED_READ: Duration = Duration::from_millis(250);
/// Switched slices grow to that budget only as this fraction of the run so far. After a sudden rise, most
/// turns would have seen nothing but the program's start, and their errors would not show it.
const RUN_FRACTION: u32 = 80;
/// Interrupting the workload costs it something, however cheap the step is for us.
const SHORTEST: Duration = Duration::from_micros(2600);
/// Where that makes a round longer than this, each turn sees too little of a short run. Slices may
/// then be as short as a quarter of it.
const SHORT_ROUND: Duration = Duration::from_millis(50);
/// The hardware's topdown fractions lose precision if they are read less often.
const LONGEST: Duration = Duration::from_secs(1);
/// Below this length our slices do better than the kernel's, which no read tells apart by phase.
const KERNEL_SLICES: Duration = Duration::from_millis(20);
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

/// The CPU time of one step.
#[derive(Debug, Clone, Copy)]
pub struct StepCost {
    /// That of reading and switching the groups, each call of which interrupts the workload.
    pub calls: Duration,
    /// That, with the sleep and the wake-up before it. In a guest those may be half of it.
    pub whole: Duration,
}

/// The costs of the latest steps of one kind.
#[derive(Clone, Copy)]
struct LatestCosts {
    costs: [StepCost; STEPS_KEPT],
    steps: usize,
}

impl LatestCosts {
    fn add(&mut self, cost: StepCost) {
        self.costs[self.steps % STEPS_KEPT] = cost;
        self.steps += 1;
    }

    /// The lower quartile of a part of the costs. It ignores steps that were interrupted, or that
    /// did other work too.
    fn typical(&self, part: impl Fn(StepCost) -> Duration) -> Duration {
        let mut costs = self.costs.map(part);
        costs.sort_unstable();
        costs[STEPS_KEPT / 4]
    }
}

/// Chooses the length of each slice, so that the steps cost a small part of the time.
pub struct SliceTimer {
    switches: LatestCosts,
    reads: LatestCosts,
    /// The least length of a slice, for a plan with this many turns.
    shortest: Duration,
    jitter: fastrand::Rng,
}

impl SliceTimer {
    /// Starts with a guess, from the number of threads or CPUs that a step has to visit. The
    /// plan has so many `turns`.
    pub fn new(targets: usize, turns: usize, jitter: fastrand::Rng) -> Self {
        let guess = FIRST_GUESS_PER_TARGET * targets as u32;
        let cost = StepCost {
            calls: guess,
            whole: guess,
        };
        let costs = LatestCosts {
            costs: [cost; STEPS_KEPT],
            steps: 0,
        };
        Self {
            switches: costs,
            reads: costs,
            shortest: (SHORT_ROUND / turns.max(1) as u32).clamp(SHORTEST / 4, SHORTEST),
            jitter,
        }
    }

    /// Takes in what a step cost.
    pub fn record_step(&mut self, kind: StepKind, cost: StepCost) {
        // A switch reads too, so it tells what reads would cost at least.
        self.reads.add(cost);
        if kind == StepKind::Switch {
            self.switches.add(cost);
        }
    }

    /// The length of the next slice of a run that has lasted for `elapsed`. It varies, so that
    /// slices keep step with nothing.
    pub fn next_length(&mut self, kind: StepKind, room: CpuRoom, elapsed: Duration) -> Duration {
        let mean = match room {
            CpuRoom::Spare => self.usual_length(kind),
            CpuRoom::Crowded => self.crowded_length(kind, elapsed),
        };
        mean.mul_f64(0.75 + 0.5 * self.jitter.f64())
    }

    /// The length of the next slice, where its turn hardly matters and only its cost does.
    pub fn next_cheap_length(&mut self, kind: StepKind) -> Duration {
        self.next_length(kind, CpuRoom::Crowded, Duration::MAX)
    }

    /// Whether a round of so many turns takes too long. The kernel rotates groups on each CPU by
    /// itself, so its cost does not grow with the CPUs and threads.
    pub fn kernel_does_better(&self, turns: usize, interval: Option<Duration>) -> bool {
        let slice = self.usual_length(StepKind::Switch);
        let longest_round = interval.unwrap_or(LONGEST_ROUND).min(LONGEST_ROUND);
        slice > KERNEL_SLICES && slice * turns as u32 > longest_round
    }

    fn usual_length(&self, kind: StepKind) -> Duration {
        let length = match kind {
            StepKind::Switch => {
                let for_calls = self.switches.typical(|cost| cost.calls) * CALLS_BUDGET;
                for_calls.max(self.switches.typical(|cost| cost.whole) * SWITCH_BUDGET)
            }
            StepKind::Read => self.reads.typical(|cost| cost.whole) * READ_BUDGET,
        };
        length.clamp(self.shortest, LONGEST)
    }

    fn crowded_length(&self, kind: StepKind, elapsed: Duration) -> Duration {
        let length = match kind {
            StepKind::Switch => {
                let affordable = self.switches.typical(|cost| cost.whole) * CROWDED_SWITCH_BUDGET;
                affordable.min(elapsed / RUN_FRACTION)
            }
            StepKind::Read => {
                let affordable = self.reads.typical(|cost| cost.whole) * CROWDED_READ_BUDGET;
                affordable.min(LONGEST_CROWDED_READ)
            }
        };
        length.clamp(self.usual_length(kind), LONGEST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timer_after_steps(calls_us: u64, whole_us: u64) -> SliceTimer {
        let mut timer = SliceTimer::new(1, 1, fastrand::Rng::with_seed(1));
        for _ in 0..STEPS_KEPT {
            timer.record_step(
                StepKind::Switch,
                StepCost {
                    calls: Duration::from_micros(calls_us),
                    whole: Duration::from_micros(whole_us),
                },
            );
        }
        timer
    }

    #[test]
    fn slices_grow_with_the_run_while_every_cpu_is_busy() {
        let timer = timer_after_steps(100, 100);
        let length_after = |ms| timer.crowded_length(StepKind::Switch, Duration::from_millis(ms));

        assert_eq!(length_after(200), Duration::from_micros(3500));
        assert_eq!(length_after(800), Duration::from_millis(10));
        assert_eq!(length_after(9000), Duration::from_millis(30));
    }

    #[test]
    fn dear_wake_ups_on_a_spare_cpu_leave_the_turns_with_us() {
        let dear_wake_ups = timer_after_steps(100, 400);
        let length = dear_wake_ups.usual_length(StepKind::Switch);
        assert_eq!(length, Duration::from_micros(4800));
        assert!(!dear_wake_ups.kernel_does_better(46, None));

        assert!(timer_after_steps(600, 700).kernel_does_better(46, None));
    }
}
