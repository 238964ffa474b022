//! Notices a turn that is enabled and does not run, and times the retries of the planned turns.
//!
//! One slice proves little: the kernel may be rotating the turn with another user's groups. So a
//! turn that starved once is kept on, until it runs or has starved for long enough to act on.

use std::time::{Duration, Instant};

/// A turn starves in a slice in which it ran for less than this share of the time.
const STARVED_SHARE: f64 = 0.25;
/// A retry shows that the rival has left if the turn ran for this share of the time.
const FREE_SHARE: f64 = 0.9;
/// The planned turns are retried this often at first. Each return to them doubles the pause, since
/// a rival that takes turns itself only seems to leave.
const FIRST_RETRY: Duration = Duration::from_millis(200);
const RAREST_RETRY: Duration = Duration::from_secs(60);

/// The times of the turn that was on in a slice, summed over all scopes.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct TurnTimes {
    /// How long it would have run on a PMU of its own.
    pub due_ns: f64,
    pub running_ns: f64,
}

impl TurnTimes {
    pub fn ran_freely(self) -> bool {
        self.due_ns > 0.0 && self.running_ns >= FREE_SHARE * self.due_ns
    }
}

/// A turn that has not run in its latest slices.
#[derive(Debug, Clone, Copy)]
pub(super) struct Suspect {
    pub turn: usize,
    slices: usize,
    starved_ns: f64,
}

impl Suspect {
    /// Gives the suspect after a slice of `turn` that lasted `elapsed_ns`.
    pub fn after(
        before: Option<Self>,
        turn: usize,
        times: TurnTimes,
        elapsed_ns: f64,
    ) -> Option<Self> {
        if times.due_ns <= 0.0 || before.is_some_and(|suspect| suspect.turn != turn) {
            return before;
        }
        if times.running_ns >= STARVED_SHARE * times.due_ns {
            return None;
        }

        let (slices, starved_ns) = before.map_or((0, 0.0), |it| (it.slices, it.starved_ns));
        Some(Self {
            turn,
            slices: slices + 1,
            starved_ns: starved_ns + times.due_ns.min(elapsed_ns),
        })
    }

    /// Whether it has starved for so long, and in more than one slice.
    pub fn has_starved_for(self, patience: Duration) -> bool {
        self.slices > 1 && self.starved_ns >= patience.as_nanos() as f64
    }
}

/// When the planned turn that starved is next given a slice, to see whether the rival has left.
pub(super) struct Retry {
    pub turn: usize,
    due: Instant,
    pause: Duration,
}

impl Retry {
    /// Plans the retries of a turn that starved just now, after the `earlier` ones if any.
    pub fn new(turn: usize, now: Instant, earlier: Option<&Self>) -> Self {
        let pause = earlier.map_or(FIRST_RETRY, |it| (2 * it.pause).min(RAREST_RETRY));
        Self {
            turn,
            due: now + pause,
            pause,
        }
    }

    /// Tells whether a retry is due, and if so plans the next.
    pub fn take_due(&mut self, now: Instant) -> bool {
        let is_due = self.due <= now;
        if is_due {
            self.due = now + self.pause;
        }
        is_due
    }
}
