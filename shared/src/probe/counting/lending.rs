//! When the counters are lent to a sampler.
//!
//! Sampled events need counters too, and the turns fill them all. So the turns pause for a sixth
//! of the time. That makes their rounds longer, so errors grow a little too.
//!
//! The samples of one loan all see the same phase of the program, so a profile is only as good as
//! its loans are many and unrelated to those phases. Each slice of counting earns the sampler
//! credit, and a loan begins when the credit passes a random part of the loan's length. That
//! spreads the loans evenly over the run, and keeps them out of step with any loop:
//!
//! ```text
//! counting   ---- --------- -- ---------- ----
//! sampling       -         -  -          -
//! ```
//!
//! Loans are shortest at first, so that half a second has about a hundred. A sampler has an event
//! on each CPU, so on a large machine a hand-over may cost 2 ms. A loan then lasts 40 ms.

use crate::probe::{CounterUse, accounting::CpuRoom};
use std::time::{Duration, Instant};

/// The part of the time for which the counters are lent.
const SHARE: f64 = 1.0 / 6.0;
/// Less is lent while the program wants every CPU. It then waits for all our work on the samples, and
/// several CPUs give enough of them.
const CROWDED_SHARE: f64 = 1.0 / 12.0;
/// A loan lasts at least this many times its cost, which thus stays within 1% of all the time.
const COST_BUDGET: u32 = 20;
/// Longer loans would each see a single phase of the program. The kernel then shares the counters
/// better than we can.
const LONGEST_LOAN: Duration = Duration::from_millis(100);
/// The length of a cheap loan at the start of a run, and once the run has had enough of them.
const EARLY_LOAN: Duration = Duration::from_micros(650);
const LATE_LOAN: Duration = Duration::from_micros(2600);
/// Between those lengths, a loan is this fraction of the run so far.
const RUN_FRACTION: u32 = 2000;

pub(super) struct Lending {
    pub user: CounterUse,
    /// The time that the sampler is owed, in seconds. It is negative after an early loan.
    credit_s: f64,
    /// The part of its length that the next loan must have earned before it begins.
    earned_first: f64,
    /// When the present loan ends.
    loan_end: Instant,
    last_step: Instant,
    /// The time that has been booked, to either user.
    booked: Duration,
    /// What the hand-overs of the latest two loans cost, the present one last.
    costs: [Duration; 2],
    random: fastrand::Rng,
}

impl Lending {
    pub fn new(user: CounterUse, now: Instant, mut random: fastrand::Rng) -> Self {
        Self {
            user,
            credit_s: 0.0,
            earned_first: random.f64(),
            loan_end: now,
            last_step: now,
            booked: Duration::ZERO,
            costs: [Duration::ZERO; 2],
            random,
        }
    }

    /// Books the slice that ends now, and says who should have the counters in the next.
    pub fn next_user(&mut self, now: Instant, room: CpuRoom) -> CounterUse {
        let share = match room {
            CpuRoom::Spare => SHARE,
            CpuRoom::Crowded => CROWDED_SHARE,
        };
        let slice = now - self.last_step;
        self.last_step = now;
        self.booked += slice;

        match self.user {
            CounterUse::Shared => CounterUse::Shared,
            CounterUse::Counting => {
                self.credit_s += slice.as_secs_f64() * share;
                self.lend_if_earned(now, share)
            }
            CounterUse::Sampling => {
                self.credit_s -= slice.as_secs_f64() * (1.0 - share);
                if now < self.loan_end {
                    CounterUse::Sampling
                } else {
                    CounterUse::Counting
                }
            }
        }
    }

    fn lend_if_earned(&mut self, now: Instant, share: f64) -> CounterUse {
        // One dear loan may have been interrupted, so it takes two in a row to count.
        let cost = self.costs[0].min(self.costs[1]);
        let cheap_loan = (self.booked / RUN_FRACTION).clamp(EARLY_LOAN, LATE_LOAN);
        let loan = cheap_loan.max(cost * COST_BUDGET);
        if loan > LONGEST_LOAN {
            return CounterUse::Shared;
        }

        let affordable_s = self.credit_s / (1.0 - share);
        if affordable_s < loan.as_secs_f64() * self.earned_first {
            return CounterUse::Counting;
        }

        // After a long slice, more may be owed than one loan.
        self.loan_end = now + loan.max(Duration::from_secs_f64(affordable_s));
        self.earned_first = self.random.f64();
        self.costs = [self.costs[1], Duration::ZERO];
        CounterUse::Sampling
    }

    /// When the present loan ends, if the counters are lent.
    pub fn loan_end(&self) -> Option<Instant> {
        (self.user == CounterUse::Sampling).then_some(self.loan_end)
    }

    /// What is left of the present loan, if the counters are lent.
    pub fn rest_of_loan(&self, now: Instant) -> Option<Duration> {
        Some(self.loan_end()?.saturating_duration_since(now))
    }

    /// Adds the CPU time that the sampler took to start or stop its events.
    pub fn add_cost(&mut self, cost: Duration) {
        self.costs[1] += cost;
    }

    /// Leaves the time up to now out of the books, as that of a pause.
    pub fn skip_to(&mut self, now: Instant) {
        self.last_step = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ops::Range;

    const SLICE: Duration = Duration::from_micros(2500);

    /// The loans of a run, in milliseconds from its start, and who has the counters at its end.
    fn lend(run_ms: u64, cost: Duration, seed: u64) -> (Vec<Range<f64>>, CounterUse) {
        lend_with(CpuRoom::Spare, run_ms, cost, seed)
    }

    fn lend_with(
        room: CpuRoom,
        run_ms: u64,
        cost: Duration,
        seed: u64,
    ) -> (Vec<Range<f64>>, CounterUse) {
        let start = Instant::now();
        let ms = |time: Instant| (time - start).as_secs_f64() * 1e3;
        let mut lending = Lending::new(CounterUse::Counting, start, fastrand::Rng::with_seed(seed));

        let mut now = start;
        let mut loans = Vec::new();
        while ms(now) < run_ms as f64 {
            let rest = lending.rest_of_loan(now);
            if let Some(rest) = rest {
                loans.push(ms(now)..ms(now + rest));
                lending.add_cost(cost);
            }
            // Slices vary in length, as the timer's do.
            now += rest.unwrap_or(SLICE.mul_f64(0.75 + 0.5 * lending.random.f64()));
            lending.user = lending.next_user(now, room);
        }
        (loans, lending.user)
    }

    fn total_ms<'a>(loans: impl IntoIterator<Item = &'a Range<f64>>) -> f64 {
        loans.into_iter().map(|loan| loan.end - loan.start).sum()
    }

    #[test]
    fn a_sixth_of_the_time_is_lent_in_loans_that_grow_with_their_cost() {
        let (cheap, _) = lend(3000, Duration::from_micros(20), 1);
        let (dear, _) = lend(3000, Duration::from_millis(2), 1);

        assert!((total_ms(&cheap) - 500.0).abs() < 5.0, "{cheap:?}");
        assert!((total_ms(&dear) - 500.0).abs() < 45.0, "{dear:?}");
        assert!(cheap.len() > 400 && dear.len() < 20, "{cheap:?} {dear:?}");
        assert_eq!(
            lend(3000, Duration::from_millis(6), 1).1,
            CounterUse::Shared
        );
    }

    #[test]
    fn a_program_that_wants_every_cpu_lends_half_as_much() {
        let (loans, _) = lend_with(CpuRoom::Crowded, 3000, Duration::from_micros(20), 1);
        assert!((total_ms(&loans) - 250.0).abs() < 5.0, "{loans:?}");
    }

    #[test]
    fn half_a_second_of_loans_sees_both_halves_of_a_loop_of_any_period() {
        for period_ms in 2..100 {
            let (loans, _) = lend(500, Duration::from_micros(20), period_ms);
            let period_ms = period_ms as f64;
            let in_first_half = loans
                .iter()
                .filter(|loan| loan.start % period_ms < period_ms / 2.0);

            let share = total_ms(in_first_half) / total_ms(&loans);
            assert!((share - 0.5).abs() < 0.15, "{period_ms} ms: {share}");
        }
    }
}
