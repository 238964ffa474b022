//! Switches the counting on while some thread is in the region of `--region`.
//!
//! A sample has a thread and a time, so it is sorted into its region exactly. A count has neither.
//! The counters can only follow the marks as we read them, a little late, and for all threads:
//!
//! ```text
//! in the region   ......########......########....
//! counting        .......########......########...
//! mismatch              ^       ^     ^       ^
//! ```
//!
//! The mismatch is measured. If it is large, the counts are not the region's, and have no value. Nor
//! are they if all threads used much more CPU time than those in the region were awake for.

use super::{NestId, Transition};
use crate::{
    kernel::Switch,
    record::{Note, NoteCode},
};
use rustc_hash::FxHashSet;

/// The mismatch that gets a note, and the most that counts can bear, as shares of the region's time.
const NOTEWORTHY_MISMATCH: f64 = 0.02;
const MOST_MISMATCH: f64 = 0.2;
/// After so many stays with too large a mismatch, the gate stays open, which disturbs less.
const STAYS_TO_JUDGE: u64 = 64;
/// Other threads may use this share of the region's CPU time, and the kernel's accounts be off by this.
const MOST_FOREIGN_SHARE: f64 = 0.25;
const ACCOUNTS_SLACK_S: f64 = 0.02;

pub(super) struct Gate {
    name: String,
    /// The threads that are in the region.
    inside: FxHashSet<u32>,
    state: Switch,
    /// The time up to which the sums go.
    booked_ns: u64,
    /// The time in which some thread was in the region.
    inside_ns: u64,
    mismatch_ns: u64,
    /// How often the first thread has come in.
    stays: u64,
    has_given_up: bool,
    /// The looks at a thread in the region, and those that found it asleep. Each counts once for
    /// each thread that was in the region then.
    looks: usize,
    looks_asleep: usize,
}

impl Gate {
    pub fn new(name: String) -> Self {
        Self {
            name,
            inside: FxHashSet::default(),
            state: Switch::Off,
            booked_ns: 0,
            inside_ns: 0,
            mismatch_ns: 0,
            stays: 0,
            has_given_up: false,
            looks: 0,
            looks_asleep: 0,
        }
    }

    pub fn follow(&mut self, transition: Transition) {
        self.book(transition.time_ns);
        if transition.nest == NestId::OUTSIDE {
            self.inside.remove(&transition.tid);
        } else {
            self.stays += u64::from(self.inside.is_empty());
            self.inside.insert(transition.tid);
        }
    }

    /// Gives the state that the counting must have from now on.
    pub fn state_from(&mut self, now_ns: u64) -> Switch {
        self.book(now_ns);
        self.has_given_up |= self.stays >= STAYS_TO_JUDGE && self.mismatch() > MOST_MISMATCH;
        self.state = if self.has_given_up || !self.inside.is_empty() {
            Switch::On
        } else {
            Switch::Off
        };
        self.state
    }

    /// Looks whether one of the threads in the region is asleep. They take turns, so a look costs
    /// the same however many there are.
    pub fn look(&mut self, is_asleep: impl FnOnce(u32) -> bool) {
        let threads = self.inside.len();
        let turn = self.looks.checked_div(threads).map(|looks| looks % threads);
        let Some(&tid) = turn.and_then(|turn| self.inside.iter().nth(turn)) else {
            return;
        };

        self.looks += threads;
        if is_asleep(tid) {
            self.looks_asleep += threads;
        }
    }

    /// Whether it is still worth reading the marks at once.
    pub fn is_following(&self) -> bool {
        !self.has_given_up
    }

    /// The time in which some thread was in the region.
    pub fn inside_s(&self) -> f64 {
        self.inside_ns as f64 / 1e9
    }

    /// Judges the counts of a run in which the threads spent `region_s` in the region together, and
    /// all threads used `cpu_s` while the gate was open. Gives a note, or why the counts are void.
    pub fn judge(&self, region_s: f64, cpu_s: f64) -> Result<Option<Note>, String> {
        let name = &self.name;
        if self.stays == 0 {
            return Err(format!("the program never entered the region `{name}`"));
        }
        if self.has_given_up || self.mismatch() > MOST_MISMATCH {
            return Err(format!(
                "the calls of `{name}` are too short for counters to follow"
            ));
        }
        let awake_s = region_s * (1.0 - self.looks_asleep as f64 / self.looks.max(1) as f64);
        if cpu_s > (1.0 + MOST_FOREIGN_SHARE) * awake_s + ACCOUNTS_SLACK_S {
            return Err(format!(
                "other threads ran beside those in `{name}`, and counters see all"
            ));
        }

        let message = format!(
            "The counters follow the marks a little late, so what they saw differs from `{name}` by \
             {:.0}% of its time.",
            100.0 * self.mismatch()
        );
        let is_noteworthy = self.mismatch() > NOTEWORTHY_MISMATCH;
        Ok(is_noteworthy.then(|| Note::new(NoteCode::RegionBlurred, message)))
    }

    fn book(&mut self, until_ns: u64) {
        let length_ns = until_ns.saturating_sub(self.booked_ns);
        self.booked_ns += length_ns;

        let is_inside = !self.inside.is_empty();
        if is_inside {
            self.inside_ns += length_ns;
        }
        if is_inside != (self.state == Switch::On) {
            self.mismatch_ns += length_ns;
        }
    }

    fn mismatch(&self) -> f64 {
        self.mismatch_ns as f64 / self.inside_ns.max(1) as f64
    }
}
