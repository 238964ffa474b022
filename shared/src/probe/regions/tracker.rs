//! Follows each thread through its regions, and adds up their calls and times.
//!
//! A *nest* is a list of regions, each within the one before. Samples and waits are labelled with
//! the nest that their thread was in, and count for every region of it:
//!
//! ```text
//! mark            the thread's nest     added to the sums
//! 100 7 +load     load
//! 120 7 +parse    load > parse
//! 150 7 -         load                  parse: 1 call, 30 ns
//! 200 7 -         none                  load: 1 call, 100 ns, 70 of them its own
//! ```
//!
//! A region that is entered within itself makes no new nest, and its time counts once.

use super::{
    faults::{Fault, Faults},
    marks::{Action, LONGEST_NAME, Lines, Mark},
    tally::{NameId, NestId, RegionTotals},
};
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;

/// The most regions that a thread can be in at once.
pub(super) const DEEPEST: usize = 64;
/// The most threads that can be in regions at once.
pub(super) const MOST_THREADS: usize = 16_384;

/// From this time on, a thread is in this nest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Transition {
    /// The time, by the monotonic clock.
    pub time_ns: u64,
    /// The thread.
    pub tid: u32,
    /// Its nest.
    pub nest: NestId,
}

/// A call of a region that has not ended.
struct Call {
    entered_ns: u64,
    /// It is None for a call that is not counted, which is kept so that its end is recognised.
    name: Option<NameId>,
    /// The thread's nest during the call.
    nest: NestId,
    /// The time in the counted calls right within it.
    inner_ns: u64,
}

/// A thread that is within some region.
#[derive(Default)]
struct Stack {
    calls: Vec<Call>,
    /// How many calls beyond the deepest have not ended.
    too_deep: u64,
    /// The latest time at which the thread is known to have lived, and whether it has gone since.
    seen_ns: u64,
    is_gone: bool,
}

impl Stack {
    fn nest(&self) -> NestId {
        self.calls.last().map_or(NestId::OUTSIDE, |call| call.nest)
    }
}

/// Turns the text of marks into transitions and totals.
#[derive(Default)]
pub struct Tracker {
    /// The only region that counts, with those within it.
    selected: Option<String>,
    /// The times of the run so far. A call with only one end in them has the times of two clocks.
    pub(super) run: Option<RangeInclusive<u64>>,
    lines: Lines,
    stacks: FxHashMap<u32, Stack>,
    totals: RegionTotals,
    faults: Faults,
}

impl Tracker {
    /// Makes a tracker of all regions, or only of the `selected` one and those within it.
    pub fn new(selected: Option<String>) -> Self {
        Self {
            selected,
            ..Self::default()
        }
    }

    /// Takes the next piece of the file, and adds the transitions of its marks.
    pub fn read(&mut self, piece: &[u8], transitions: &mut Vec<Transition>) {
        let mut lines = std::mem::take(&mut self.lines);
        lines.split(piece, |line| match Mark::parse(line) {
            Some(mark) => transitions.extend(self.follow(mark, line)),
            None => self.faults.add(Fault::Malformed, line),
        });
        self.lines = lines;
    }

    /// The nest that a thread is in, after the marks so far.
    pub fn nest_of(&self, tid: u32) -> NestId {
        self.stacks.get(&tid).map_or(NestId::OUTSIDE, Stack::nest)
    }

    /// Learns which threads within regions still live, for the calls that they may never end.
    pub(super) fn look_at_threads(&mut self, now_ns: u64, lives: impl Fn(u32) -> bool) {
        for (&tid, stack) in &mut self.stacks {
            stack.is_gone = stack.is_gone || !lives(tid);
            if !stack.is_gone {
                stack.seen_ns = now_ns;
            }
        }
    }

    /// Ends the calls that are still open, with their thread or with the `run`.
    pub fn finish(mut self, run: RangeInclusive<u64>) -> RegionTotals {
        if !self.lines.unfinished.is_empty() {
            self.faults.add(Fault::Malformed, &self.lines.unfinished);
        }

        let mut stacks = Vec::from_iter(self.stacks.drain());
        stacks.sort_unstable_by_key(|(tid, _)| *tid);
        for (tid, mut stack) in stacks {
            let end_ns = if stack.is_gone {
                stack.seen_ns.min(*run.end())
            } else {
                *run.end()
            };
            while let Some(call) = stack.calls.pop() {
                let Some(name) = call.name else { continue };
                self.faults
                    .add(Fault::NeverLeft, self.totals.name(name).as_bytes());

                // A time of another clock has no distance to ours.
                if run.contains(&call.entered_ns) {
                    self.totals.add_unfinished(name);
                    let length_ns = end_ns.saturating_sub(call.entered_ns);
                    end_call(&mut self.totals, tid, &mut stack, &call, length_ns);
                }
            }
        }

        self.totals.notes = self.faults.notes();
        self.totals
    }

    /// Applies one mark. Gives a transition if it has changed its thread's nest.
    fn follow(&mut self, mark: Mark, line: &[u8]) -> Option<Transition> {
        let before = self.nest_of(mark.tid);
        let outcome = match mark.action {
            Action::Enter(name) => self.enter(mark, name),
            Action::Leave => self.leave(mark),
        };
        if let Err(fault) = outcome {
            self.faults.add(fault, line);
        }

        let nest = self.nest_of(mark.tid);
        (nest != before).then_some(Transition {
            time_ns: mark.time_ns,
            tid: mark.tid,
            nest,
        })
    }

    fn enter(&mut self, mark: Mark, name: &[u8]) -> Result<(), Fault> {
        if self.stacks.len() == MOST_THREADS && !self.stacks.contains_key(&mark.tid) {
            return Err(Fault::TooManyThreads);
        }
        let stack = self.stacks.entry(mark.tid).or_default();
        stack.seen_ns = stack.seen_ns.max(mark.time_ns);
        if stack.calls.len() == DEEPEST {
            stack.too_deep += 1;
            return Err(Fault::TooDeep);
        }

        let outer = stack.nest();
        let is_selected = |selected: &String| selected.as_bytes() == name;
        let counted = if name.is_empty() {
            Err(Fault::Malformed)
        } else if name.len() > LONGEST_NAME {
            Err(Fault::NameTooLong)
        } else if outer != NestId::OUTSIDE || self.selected.as_ref().is_none_or(is_selected) {
            self.totals.enter(outer, name).map(Some)
        } else {
            Ok(None)
        };

        let (name, nest) = counted.unwrap_or(None).unzip();
        stack.calls.push(Call {
            entered_ns: mark.time_ns,
            name,
            nest: nest.unwrap_or(outer),
            inner_ns: 0,
        });
        counted.map(drop)
    }

    fn leave(&mut self, mark: Mark) -> Result<(), Fault> {
        let stack = self
            .stacks
            .get_mut(&mark.tid)
            .ok_or(Fault::NothingToLeave)?;
        stack.seen_ns = stack.seen_ns.max(mark.time_ns);
        if stack.too_deep > 0 {
            stack.too_deep -= 1;
            return Ok(());
        }

        let call = stack.calls.pop().ok_or(Fault::NothingToLeave)?;
        let is_in_run = |time_ns| self.run.as_ref().is_some_and(|run| run.contains(&time_ns));
        let has_one_clock = is_in_run(call.entered_ns) == is_in_run(mark.time_ns);
        let length_ns = mark.time_ns.checked_sub(call.entered_ns);
        let length_ns = length_ns.filter(|_| has_one_clock);
        if let Some(length_ns) = length_ns {
            end_call(&mut self.totals, mark.tid, stack, &call, length_ns);
        }
        if stack.calls.is_empty() {
            self.stacks.remove(&mark.tid);
        }
        length_ns.map(drop).ok_or(Fault::WrongTimes)
    }
}

/// Adds a call that has been taken off its thread's stack.
fn end_call(totals: &mut RegionTotals, tid: u32, stack: &mut Stack, call: &Call, length_ns: u64) {
    let mut counted_ns = call.inner_ns;
    if let Some(name) = call.name {
        let own_ns = length_ns.saturating_sub(call.inner_ns);
        if call.nest == stack.nest() {
            totals.add_call_within_itself(name, tid, own_ns);
        } else {
            totals.add_call(call.nest, tid, length_ns, own_ns);
        }
        counted_ns = length_ns;
    }

    if let Some(outer) = stack.calls.last_mut() {
        outer.inner_ns = outer.inner_ns.saturating_add(counted_ns);
    }
}
