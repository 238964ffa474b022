//! When the trees' events sample, and for how long each turn stays on.

use shared::probe::accounting::CpuRoom;
use std::{
    ops::Range,
    time::{Duration, Instant},
};

/// A turn lasts at least this many times what it costs us to switch to it.
const SWITCH_BUDGET: u32 = 7;
/// It lasts longer while the program wants every CPU, and so bears all of that cost.
const CROWDED_SWITCH_BUDGET: u32 = 50;
const SHORTEST_TURN: Duration = Duration::from_micros(300);
/// A burst that paces itself is followed by a pause of about this many times its length.
const PAUSE: f64 = 6.0;

pub(super) struct Bursts {
    /// The present burst, or the next.
    burst: Option<Range<Instant>>,
    /// When the present turn ends, while one is on.
    turn_end: Option<Instant>,
    is_self_paced: bool,
    /// What the latest two switches cost. One dear switch may have been interrupted.
    costs: [Duration; 2],
    room: CpuRoom,
    random: fastrand::Rng,
}

impl Bursts {
    pub fn new(seed: u64) -> Self {
        Self {
            burst: None,
            turn_end: None,
            is_self_paced: false,
            costs: [Duration::ZERO; 2],
            room: CpuRoom::Spare,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn offer(&mut self, burst: Option<Range<Instant>>) {
        self.burst = burst;
        self.turn_end = None;
    }

    pub fn pace_itself(&mut self, now: Instant) {
        self.is_self_paced = true;
        self.end(now);
    }

    /// Whether a turn should be on. A burst of our own pace still comes if we woke up late for it.
    pub fn is_due(&self, now: Instant) -> bool {
        let is_owed = self.is_self_paced && self.turn_end.is_none();
        let burst = self.burst.as_ref();
        burst.is_some_and(|burst| burst.start <= now && (now < burst.end || is_owed))
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.turn_end.or(Some(self.burst.as_ref()?.start))
    }

    /// Takes in that a turn has been switched on, at this cost.
    pub fn begin_turn(&mut self, now: Instant, cost: Duration, room: CpuRoom) {
        self.room = room;
        self.costs = [self.costs[1], cost];
        let length = self.turn_length();
        let Some(burst) = &mut self.burst else {
            return;
        };
        if self.is_self_paced {
            burst.end = now + length;
        }

        // The last turn of a burst takes what would be too short for another.
        let is_last = now + 2 * length > burst.end;
        self.turn_end = Some(if is_last { burst.end } else { now + length });
    }

    /// Ends the present burst. The pause is random, so that bursts keep step with no loop.
    pub fn end(&mut self, now: Instant) {
        let pause = self
            .turn_length()
            .mul_f64(PAUSE * (0.5 + self.random.f64()));
        self.offer(self.is_self_paced.then(|| now + pause..now + pause));
    }

    fn turn_length(&self) -> Duration {
        let budget = match self.room {
            CpuRoom::Spare => SWITCH_BUDGET,
            CpuRoom::Crowded => CROWDED_SWITCH_BUDGET,
        };
        SHORTEST_TURN.max(self.costs[0].min(self.costs[1]) * budget)
    }
}
