//! The order of the turns: shuffled rounds, each of which holds a turn at most once.
//!
//! Each turn has a share of the rounds, from 0 to 1, and earns that much credit in each. It takes
//! part when its credit reaches 1. With shares of 1, 0.5 and 0.25, four rounds hold turn 0 four
//! times, turn 1 twice and turn 2 once, at even distances. Chance would leave long gaps.
//!
//! Within a round, the turns that have seldom met the program's present phase go first. One that has
//! never met a lasting phase does not even wait for its round, since the phase may not come again.

use super::phase_visits::PhaseVisits;
use crate::plan::metric_set::EventId;

/// This much of the time is shared evenly: an event that has been idle so far may matter in the
/// next phase.
const EVEN: f64 = 0.4;

pub(super) struct TurnScheduler {
    /// For each turn, the share of rounds that it is in.
    shares: Vec<f64>,
    credits: Vec<f64>,
    /// The turns that are left of this round, from the back.
    round: Vec<usize>,
    /// The turn that was chosen last. Its visit is booked only after the next choice.
    latest: usize,
    pub phase_visits: PhaseVisits,
    random: fastrand::Rng,
}

impl TurnScheduler {
    /// The first round is in the plan's order, so that a very short run sees the top of the tree.
    /// It lacks turn 0, with which the run starts.
    pub fn new(turns: usize, mut random: fastrand::Rng) -> Self {
        Self {
            shares: vec![1.0; turns],
            credits: (0..turns).map(|_| random.f64()).collect(),
            round: (1..turns).rev().collect(),
            latest: 0,
            phase_visits: PhaseVisits::default(),
            random,
        }
    }

    /// Shares out the rounds so that the sum of the errors is least, from each event's `influence`
    /// on them. Gives each event's weight from now on: the inverse of its time, relative to that
    /// under even shares.
    pub fn favour(&mut self, turns: &[Vec<EventId>], influence: &[f64]) -> Vec<f64> {
        let copies = time_by_event(turns, &vec![1.0; turns.len()], influence.len());

        // An error falls with the square root of the time, which gives both powers.
        let mut needs = Vec::new();
        for turn in turns {
            let need: f64 = turn
                .iter()
                .map(|&id| influence[id] / copies[id].powf(1.5))
                .sum();
            needs.push(need.powf(2.0 / 3.0) + f64::EPSILON);
        }

        let mean_need = needs.iter().sum::<f64>() / needs.len() as f64;
        let times: Vec<_> = needs
            .iter()
            .map(|need| EVEN + (1.0 - EVEN) * need / mean_need)
            .collect();
        let most = times.iter().copied().fold(0.0, f64::max);
        self.shares = times.iter().map(|time| time / most).collect();

        let mut weights = Vec::new();
        for (copies, time) in copies
            .iter()
            .zip(time_by_event(turns, &times, influence.len()))
        {
            weights.push(if time > 0.0 { copies / time } else { 1.0 });
        }
        weights
    }

    pub fn next_turn(&mut self) -> usize {
        self.latest = self.choose();
        self.latest
    }

    fn choose(&mut self) -> usize {
        if self.round.is_empty() {
            self.begin_round();
        }
        let visits = |turn: usize| self.phase_visits.in_latest_phase(turn);
        let places = (0..self.round.len()).rev();
        let Some(place) = places.min_by_key(|&place| visits(self.round[place])) else {
            return 0;
        };

        if self.phase_visits.is_lasting() && visits(self.round[place]) > 0 {
            let is_due = |&turn: &usize| visits(turn) == 0 && turn != self.latest;
            let unmet = Vec::from_iter((0..self.shares.len()).filter(is_due));
            if let Some(turn) = self.random.choice(unmet) {
                return turn;
            }
        }
        self.round.remove(place)
    }

    fn begin_round(&mut self) {
        for (turn, (credit, share)) in self.credits.iter_mut().zip(&self.shares).enumerate() {
            *credit += share;
            if *credit >= 1.0 {
                *credit -= 1.0;
                self.round.push(turn);
            }
        }
        self.random.shuffle(&mut self.round);
    }
}

/// Adds up, for each event, the times of the turns that count it.
fn time_by_event(turns: &[Vec<EventId>], times: &[f64], events: usize) -> Vec<f64> {
    let mut sums = vec![0.0; events];
    for (turn, time) in turns.iter().zip(times) {
        for &id in turn {
            sums[id] += time;
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_phase_that_lasts_for_a_round_in_all_meets_most_turns() {
        const TURNS: usize = 40;
        let mut met = 0;
        for seed in 0..20 {
            let mut scheduler = super::TurnScheduler::new(TURNS, fastrand::Rng::with_seed(seed));
            let mut has_met = [false; TURNS];
            for slice in 0..8 * TURNS {
                let turn = scheduler.next_turn();
                let is_rare = slice % 80 < 10;
                has_met[turn] |= is_rare;
                let count = if is_rare { 9.0 } else { 1.0 };
                scheduler.phase_visits.add(turn, 10.0, &[count]);
            }
            met += has_met.iter().filter(|&&it| it).count();
        }

        // By chance it would meet 68% of them.
        assert!(met > 20 * TURNS * 85 / 100, "{met}");
    }

    #[test]
    fn a_turn_comes_as_much_more_often_as_its_events_weigh_less() {
        let mut scheduler = super::TurnScheduler::new(3, fastrand::Rng::with_seed(1));
        let weights = scheduler.favour(&[vec![0], vec![1], vec![2]], &[80.0, 10.0, 0.0]);

        let mut drawn = [0.0; 3];
        for _ in 0..3000 {
            drawn[scheduler.next_turn()] += 1.0;
        }

        assert!(
            drawn[0] > drawn[1] && drawn[1] > drawn[2] && drawn[2] > 390.0,
            "{drawn:?}"
        );
        for (drawn, weight) in drawn.iter().zip(weights) {
            assert!((drawn * weight - 1000.0).abs() < 10.0, "{drawn} {weight}");
        }
    }
}
