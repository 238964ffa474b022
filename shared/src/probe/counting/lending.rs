//! When the counters are lent to a sampler.
//!
//! Sampled events need counters too, and the turns fill them all. So the turns pause for an eighth
//! of the time. That makes their rounds longer and less even, so errors grow by about an eighth too.
//!
//! Each slice of counting earns the sampler credit, and each lent slice spends it. With cheap
//! hand-overs, about every eighth slice is lent. A sampler has an event on each CPU, so on a large
//! machine a hand-over may cost 2 ms. The credit is then saved up for a loan of 40 ms, every 320 ms.

use crate::probe::CounterUse;
use std::time::{Duration, Instant};

/// The part of the time for which the counters are lent.
const SHARE: f64 = 0.125;
/// A loan lasts at least this many times its cost, which thus stays within 1% of all the time.
const COST_BUDGET: u32 = 20;
/// Longer loans would each see a single phase of the program. The kernel then shares the counters
/// better than we can.
const LONGEST_LOAN: Duration = Duration::from_millis(100);
/// A loan lasts a whole slice, and slices are no shorter than about this.
const SHORTEST_LOAN: Duration = Duration::from_millis(2);

pub(super) struct Lending {
    pub user: CounterUse,
    /// The time that the sampler is owed, in seconds.
    credit_s: f64,
    last_step: Instant,
    /// What the hand-overs of the latest two loans cost, the present one last.
    costs: [Duration; 2],
}

impl Lending {
    pub fn new(user: CounterUse, now: Instant) -> Self {
        Self {
            user,
            credit_s: 0.0,
            last_step: now,
            costs: [Duration::ZERO; 2],
        }
    }

    /// Books the slice that ends now, and says who should have the counters in the next.
    pub fn next_user(&mut self, now: Instant) -> CounterUse {
        let slice_s = (now - self.last_step).as_secs_f64();
        self.last_step = now;

        // One dear loan may have been interrupted, so it takes two in a row to count.
        let cost = self.costs[0].min(self.costs[1]);
        let loan = (cost * COST_BUDGET).max(SHORTEST_LOAN);
        match self.user {
            CounterUse::Shared => CounterUse::Shared,
            CounterUse::Counting if loan > LONGEST_LOAN => CounterUse::Shared,
            CounterUse::Counting => {
                self.credit_s += slice_s * SHARE;
                if self.credit_s < loan.as_secs_f64() * (1.0 - SHARE) {
                    return CounterUse::Counting;
                }
                self.costs.rotate_left(1);
                self.costs[1] = Duration::ZERO;
                CounterUse::Sampling
            }
            CounterUse::Sampling => {
                self.credit_s -= slice_s * (1.0 - SHARE);
                if self.credit_s > 0.0 {
                    CounterUse::Sampling
                } else {
                    CounterUse::Counting
                }
            }
        }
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

    /// The share of 3 ms slices that are lent, and the number of loans, if each costs so much.
    fn lend(cost: Duration) -> (f64, usize, CounterUse) {
        let mut now = Instant::now();
        let mut lending = Lending::new(CounterUse::Counting, now);
        let mut lent = 0.0;
        let mut loans = 0;
        for _ in 0..1000 {
            now += Duration::from_millis(3);
            let user = lending.next_user(now);
            if user == CounterUse::Sampling {
                lent += 0.001;
                if lending.user != user {
                    loans += 1;
                    lending.add_cost(cost);
                }
            }
            lending.user = user;
        }
        (lent, loans, lending.user)
    }

    #[test]
    fn an_eighth_of_the_time_is_lent_in_loans_that_grow_with_their_cost() {
        let (cheap_share, cheap_loans, _) = lend(Duration::from_micros(20));
        let (dear_share, dear_loans, _) = lend(Duration::from_millis(2));

        assert!((cheap_share - 0.125).abs() < 0.01, "{cheap_share}");
        assert!((dear_share - 0.125).abs() < 0.02, "{dear_share}");
        assert!(
            cheap_loans > 120 && dear_loans < 20,
            "{cheap_loans} {dear_loans}"
        );
        assert_eq!(lend(Duration::from_millis(6)).2, CounterUse::Shared);
    }
}
