//! The order of the turns: rounds that each hold a turn at most once, shuffled so that no period of the workload
//! can lock onto them.

use crate::plan::metric_set::EventId;

/// This much of the time is shared evenly: an event that has been idle so far may matter in the next phase.
const EVEN: f64 = 0.4;

pub(super) struct TurnScheduler {
    /// For each turn, the share of rounds that it is in.
    shares: Vec<f64>,
    credits: Vec<f64>,
    /// What is left of this round, from the back.
    round: Vec<usize>,
    shuffle: fastrand::Rng,
}

impl TurnScheduler {
    /// The first round is in the plan's order, so that a very short run sees the top of the tree.
    pub fn new(turns: usize) -> Self {
        let mut shuffle = fastrand::Rng::new();
        let credits = (0..turns).map(|_| shuffle.f64()).collect();
        Self {
            shares: vec![1.0; turns],
            credits,
            round: (1..turns).rev().collect(),
            shuffle,
        }
    }

    /// Shares out the rounds so that the sum of the errors is least. Gives each event's weight from now on: the
    /// inverse of its time, relative to an even deck's.
    pub fn favour(&mut self, turns: &[Vec<EventId>], influence: &[f64]) -> Vec<f64> {
        let by_event = |shares: &[f64]| {
            let mut sums = vec![0.0; influence.len()];
            turns
                .iter()
                .zip(shares)
                .for_each(|(turn, share)| turn.iter().for_each(|&id| sums[id] += share));
            sums
        };
        let copies = by_event(&vec![1.0; turns.len()]);
        // An error falls with the square root of the time, which gives both powers.
        let need = |turn: &Vec<EventId>| {
            turn.iter()
                .map(|&id| influence[id] / copies[id].powf(1.5))
                .sum::<f64>()
        };
        let needs = Vec::from_iter(
            turns
                .iter()
                .map(|turn| need(turn).powf(2.0 / 3.0) + f64::EPSILON),
        );
        let mean = needs.iter().sum::<f64>() / needs.len() as f64;
        let shares = Vec::from_iter(needs.iter().map(|need| EVEN + (1.0 - EVEN) * need / mean));
        let most = shares.iter().copied().fold(0.0, f64::max);
        self.shares = shares.iter().map(|share| share / most).collect();
        copies
            .iter()
            .zip(by_event(&shares))
            .map(|(copies, time)| if time > 0.0 { copies / time } else { 1.0 })
            .collect()
    }

    pub fn draw(&mut self) -> usize {
        if self.round.is_empty() {
            for (turn, (credit, share)) in self.credits.iter_mut().zip(&self.shares).enumerate() {
                *credit += share;
                if *credit >= 1.0 {
                    *credit -= 1.0;
                    self.round.push(turn);
                }
            }
            self.shuffle.shuffle(&mut self.round);
        }
        self.round.pop().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_turn_comes_as_much_more_often_as_its_events_weigh_less() {
        let mut deck = super::TurnScheduler::new(3);
        let weights = deck.favour(&[vec![0], vec![1], vec![2]], &[80.0, 10.0, 0.0]);
        let mut drawn = [0.0; 3];
        (0..3000).for_each(|_| drawn[deck.draw()] += 1.0);
        assert!(
            drawn[0] > drawn[1] && drawn[1] > drawn[2] && drawn[2] > 390.0,
            "{drawn:?}"
        );
        assert!(
            drawn
                .iter()
                .zip(weights)
                .all(|(drawn, weight)| (drawn * weight - 1000.0).abs() < 10.0),
            "{drawn:?}"
        );
    }
}
