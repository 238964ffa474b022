//! The order of the turns: rounds that each hold a turn at most once, shuffled so that no period of the workload
//! can lock onto them.

pub(super) struct Deck {
    /// For each turn, the share of rounds that it is in.
    shares: Vec<f64>,
    credits: Vec<f64>,
    /// What is left of this round, from the back.
    round: Vec<usize>,
    shuffle: fastrand::Rng,
}

impl Deck {
    /// The first round is in the plan's order, so that a very short run sees the top of the tree.
    pub fn new(turns: usize) -> Self {
        let mut shuffle = fastrand::Rng::new();
        let credits = (0..turns).map(|_| shuffle.f64()).collect();
        Self { shares: vec![1.0; turns], credits, round: (1..turns).rev().collect(), shuffle }
    }

    pub fn shares(&self) -> &[f64] {
        &self.shares
    }

    /// The shares must be positive.
    pub fn set_shares(&mut self, shares: Vec<f64>) {
        let most = shares.iter().copied().fold(0.0, f64::max);
        self.shares = shares.into_iter().map(|share| share / most).collect();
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
    fn turns_come_as_often_as_their_shares_say() {
        let mut deck = super::Deck::new(3);
        deck.set_shares(vec![4.0, 2.0, 1.0]);
        let mut drawn = [0i32; 3];
        (0..702).for_each(|_| drawn[deck.draw()] += 1);
        assert!(drawn.iter().zip([400, 200, 100]).all(|(drawn, due)| (drawn - due).abs() <= 3), "{drawn:?}");
    }
}
