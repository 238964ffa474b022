//! Finds the hot loops in an event's branch records, with their trips and cycles.
//!
//! A *back edge* is a jump backwards within a function, and its target is a loop's *head*. Each run
//! of code over the head is an iteration. It is also an entry, unless a jump from within the
//! loop began it:
//!
//! ```text
//! 0x10  mov                  run           seen   iteration   entry
//! 0x14  add   <-- head       0x10..0x1c      10   yes         yes
//! 0x1c  jne 0x14             0x14..0x1c     480   yes
//! 0x20  ret                  0x14..0x20      10   yes
//! ```
//!
//! That makes 500 iterations in 10 entries, or 50 trips. They are a ratio of sums over all samples,
//! so a loop may be far longer than one sample's records.

use super::{EventProfile, Report, branches::Pair};
use crate::{
    collect::{AddressId, BranchSums, Branches, ModuleId, Passage},
    symbols::is_call_or_return,
};
use rustc_hash::FxHashMap;
use shared::record::Loop;

/// So many of the most taken back edges are looked at.
const MOST_BACK_EDGES: usize = 64;
/// A back edge that was taken less often tells too little.
const LEAST_TAKEN: u64 = 20;
/// With fewer entries, the trips would be off by more than half.
const LEAST_ENTRIES: u64 = 5;
/// Cold code that lies behind its function jumps back too, but then has a single trip.
const LEAST_TRIPS: f64 = 1.5;
/// Where functions are unknown, addresses this close are taken to be in the same.
const NEAR_BYTES: u64 = 4096;

/// A passage with its sums, after the module and the offset at which its run ends.
type Run<'b> = ((ModuleId, u64), &'b Passage, &'b BranchSums);

impl Report<'_> {
    /// The hot loops, by the back edge that closes each most often. `pairs` has the most taken
    /// first.
    pub(super) fn hot_loops(
        &self,
        profile: &EventProfile,
        pairs: &[(Pair, BranchSums)],
    ) -> FxHashMap<Pair, Loop> {
        // Between filtered branches the code need not have run straight on.
        if !profile.layout().records_every_branch() {
            return FxHashMap::default();
        }

        let branches = &profile.samples.branches;
        let back_edges: Vec<_> = pairs
            .iter()
            .take_while(|(_, sums)| sums.taken >= LEAST_TAKEN)
            .map(|&(pair, _)| pair)
            .filter(|&pair| self.is_back_edge(branches, pair))
            .take(MOST_BACK_EDGES)
            .collect();

        let runs = self.runs_by_end(branches);
        let mut loops = FxHashMap::default();
        for &(from, head) in &back_edges {
            let mut own = back_edges.iter().filter(|(_, to)| *to == head);
            if own.next() != Some(&(from, head)) {
                continue;
            }
            let end = own.fold(self.offset(from), |end, &(it, _)| end.max(self.offset(it)));
            if back_edges.iter().any(|&it| self.is_arm_of(it, head, end)) {
                continue;
            }
            if let Some(found) = self.measure_loop(branches, self.runs_from(&runs, head), head, end)
            {
                loops.insert((from, head), found);
            }
        }
        loops
    }

    /// The passages whose runs have a known end, by the module and the offset of that end.
    fn runs_by_end<'b>(&self, branches: &'b Branches) -> Vec<Run<'b>> {
        let mut runs = Vec::new();
        for (passage, sums) in &branches.by_passage {
            if let Some(next) = passage.next {
                runs.push((self.position(next), passage, sums));
            }
        }
        runs.sort_unstable_by_key(|(end, ..)| *end);
        runs
    }

    /// The runs that may end in the function of `head`, at or behind it.
    fn runs_from<'r, 'b>(&self, runs: &'r [Run<'b>], head: AddressId) -> &'r [Run<'b>] {
        let (module, start) = self.position(head);
        let range = &self.symbols.function_at(head).range;
        let reach = range.end.saturating_sub(range.start).max(NEAR_BYTES);
        let first = runs.partition_point(|(end, ..)| *end < (module, start));
        let count = runs[first..]
            .partition_point(|(end, ..)| *end <= (module, start.saturating_add(reach)));
        &runs[first..][..count]
    }

    /// Whether the code from `start` to the offset `end` begins before another back edge's loop
    /// and ends inside it. It is then a part of that loop, since two loops nest or lie apart.
    fn is_arm_of(&self, (from, head): Pair, start: AddressId, end: u64) -> bool {
        self.is_in_same_function(start, head)
            && self.offset(start) < self.offset(head)
            && (self.offset(head)..self.offset(from)).contains(&end)
    }

    fn is_back_edge(&self, branches: &Branches, (from, to): Pair) -> bool {
        if !self.is_in_same_function(from, to) || self.offset(to) > self.offset(from) {
            return false;
        }

        // Without functions a return looks the same, so only a branch that repeats itself is sure.
        if !self.has_known_function(from) {
            let next = Some(from);
            let repeat = Passage { from, to, next };
            return branches.by_passage.contains_key(&repeat);
        }

        // A function that calls itself also goes backwards, and so do its returns.
        let module = self.symbols.module(self.symbols.function_id(from).module);
        let address = self.symbols.resolved(from).address;
        !module
            .elf()
            .is_some_and(|elf| is_call_or_return(&elf, address))
    }

    /// Measures the loop from `head` to the offset `end`. Gives None if it hardly repeats.
    fn measure_loop(
        &self,
        branches: &Branches,
        runs: &[Run],
        head: AddressId,
        end: u64,
    ) -> Option<Loop> {
        let start = self.offset(head);
        let is_before = |it| self.is_in_same_function(it, head) && self.offset(it) < start;
        let is_behind = |it| self.is_in_same_function(it, head) && self.offset(it) >= start;

        let mut iterations = 0;
        let mut repeats = 0;
        let mut jumps_inside = 0;
        // The run that leaves the loop has the cycles of other code too, so its trip is not timed.
        let mut timed_trips = 0;
        let mut cycles = 0;
        for &(_, &Passage { from, to, next }, sums) in runs {
            let Some(next) = next.filter(|&next| is_behind(next)) else {
                continue;
            };
            if !self.is_in_same_function(to, head) || self.offset(to) > self.offset(next) {
                continue;
            }

            if self.offset(to) <= start {
                iterations += sums.taken;
            } else if self.offset(to) <= end && is_before(from) {
                // Compilers often enter a loop by a jump to the test at its end.
                jumps_inside += sums.taken;
            }
            // One arm of an `if` often lies before the head, and runs on into it.
            let is_arm = self.offset(to) < start && self.offset(from) < end;
            if is_behind(from) && (to == head || is_arm) {
                repeats += sums.taken;
            }
            if self.offset(next) <= end {
                cycles += sums.cycles_after;
                timed_trips += sums.taken * u64::from(self.offset(to) <= start);
            }
        }

        let entries = iterations - repeats + jumps_inside;
        let trips = iterations as f64 / entries.max(1) as f64;
        (trips >= LEAST_TRIPS && timed_trips > 0).then(|| Loop {
            iterations,
            entries,
            trips: (entries >= LEAST_ENTRIES).then_some(trips),
            cycles_per_trip: branches
                .has_cycles
                .then(|| cycles as f64 / timed_trips as f64),
        })
    }

    fn is_in_same_function(&self, a: AddressId, b: AddressId) -> bool {
        let (of_a, of_b) = (self.symbols.function_id(a), self.symbols.function_id(b));
        if of_a.module != of_b.module {
            false
        } else if self.has_known_function(b) {
            of_a == of_b
        } else {
            self.offset(a).abs_diff(self.offset(b)) <= NEAR_BYTES
        }
    }

    fn has_known_function(&self, address: AddressId) -> bool {
        let function = self.symbols.function_at(address);
        function.is_named || !function.range.is_empty()
    }

    fn position(&self, address: AddressId) -> (ModuleId, u64) {
        (
            self.symbols.function_id(address).module,
            self.offset(address),
        )
    }

    fn offset(&self, address: AddressId) -> u64 {
        self.samples.spaces.sites[address as usize].offset
    }
}
