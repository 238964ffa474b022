//! Decides who switches the turns, and when the next step comes.

use super::{CountingRun, ForkWatch, Shared, is_watched};
use crate::{
    measure::StepKind,
    probe::{Context, accounting::CpuRoom},
};
use std::time::{Duration, Instant};

const FIRST_READ: Duration = Duration::from_millis(50);
/// Each change between our switching and the kernel's costs a call for each turn, so a target counts
/// as wanting every CPU for this long after it did.
const CROWDED_AFTERWARDS: Duration = Duration::from_millis(500);

impl CountingRun {
    /// Sets the time of the next step.
    pub(super) fn plan_next_step(&mut self, shared: &Shared, context: &Context) {
        self.choose_who_switches(shared, context);
        if !self.pmus.iter().any(|pmu| is_watched(pmu, shared.setup)) {
            return;
        }

        let room = context.accounting.room();
        let now = shared.now();
        // A program that forks all the time has few turns left, so short slices would only cost it
        // more loans to the sampler.
        let mut length = if self.forks.as_ref().is_some_and(ForkWatch::forks_constantly) {
            self.timer.next_cheap_length(self.step_kind())
        } else {
            self.timer
                .next_length(self.step_kind(), room, now - self.started)
        };
        // However dear a read is, a short run needs a few for its error bars. Intervals bring their
        // own.
        if self.interval.is_none() {
            length = length.min((now - self.started).max(FIRST_READ));
        }
        if let Some(rest) = self.rest_of_loan(now) {
            length = length.min(rest);
        }
        self.deadlines.step = Some(now + length);
    }

    /// Leaves each PMU's turns to the kernel's rotation for as long as that does better. It does
    /// while the target wants every CPU, since it needs neither a wake-up nor a call to another CPU.
    /// A drill keeps its turns even then, for its sampler's loans.
    fn choose_who_switches(&mut self, shared: &Shared, context: &Context) {
        let now = shared.now();
        if context.accounting.room() == CpuRoom::Crowded && !shared.options.beside_sampler {
            self.crowded_until = now + CROWDED_AFTERWARDS;
        }

        for pmu in &mut self.pmus {
            let turns = pmu.own_turns().unwrap_or(pmu.planned_turns());
            if now < self.crowded_until
                || self.timer.kernel_does_better(turns, self.opening.interval)
            {
                let opener = shared.opener(context.target, &[]);
                pmu.leave_turns_to_kernel(&opener, shared.environment.clock);
            } else {
                pmu.take_turns_back();
            }
        }
    }

    /// What is left of the present loan. No loan ends during a pause, so none is waited for then.
    pub(super) fn rest_of_loan(&self, now: Instant) -> Option<Duration> {
        self.on_since?;
        self.lending.rest_of_loan(now)
    }

    pub(super) fn step_kind(&self) -> StepKind {
        if self.is_switching() {
            StepKind::Switch
        } else {
            StepKind::Read
        }
    }

    pub(super) fn is_switching(&self) -> bool {
        self.pmus.iter().any(|pmu| pmu.own_turns().is_some())
    }
}
