//! What stacks add to the hotspots: each function's total with its callees, and its caller.

use super::{
    EventProfile, Report,
    callers::{CallSite, FrameId},
    groups::{Groups, by_weight, group_by, ranked},
    ownership::Owner,
    symbolized::FunctionId,
};
use crate::collect::SampleWeight;
use rustc_hash::FxHashMap;

/// A function of the program without samples of its own is listed from this percent in total.
const LEAST_TOTAL: f64 = 1.0;

/// The totals and the callers of one event's functions.
pub struct Totals<'a> {
    /// The addresses through which the stacks pass in each function. A stack counts once for a
    /// function, however often that recurs in it.
    inclusive: Groups<FunctionId>,
    /// The caller that most of each function's own samples have.
    callers: FxHashMap<FunctionId, CallSite<'a>>,
    /// The large functions of the program that have no samples of their own, the largest first.
    pub without_samples: Vec<FunctionId>,
}

impl<'a> Totals<'a> {
    pub fn total(&self, function: FunctionId) -> SampleWeight {
        let group = self.inclusive.get(&function);
        group.map_or_else(SampleWeight::default, |group| group.total)
    }

    pub fn caller(&self, function: FunctionId) -> Option<CallSite<'a>> {
        self.callers.get(&function).copied()
    }
}

impl Report<'_> {
    /// The totals of an event, if it has stacks.
    pub(super) fn totals(&self, profile: &EventProfile) -> Option<Totals<'_>> {
        if !self.has_stacks(profile) {
            return None;
        }

        let inclusive = self.inclusive_weights(profile);
        let mut callers = self.dominant_callers(profile);
        let sampled = self.symbols.by_function(profile.samples);

        let mut without_samples = FxHashMap::default();
        for (&function, group) in &inclusive {
            let is_large = group.total.percent_of(profile.samples.total) >= LEAST_TOTAL;
            if !is_large || sampled.contains_key(&function) {
                continue;
            }

            let by_line = group.split_by(|address| {
                let best = self.callers().of_address(address);
                (best.owner == Owner::Program).then(|| self.site_of(best.frame))
            });
            if let Some(&(line, _)) = ranked(by_line).first() {
                callers.insert(function, line);
                without_samples.insert(function, group.total);
            }
        }

        let without_samples = by_weight(without_samples).into_iter();
        Some(Totals {
            inclusive,
            callers,
            without_samples: without_samples.map(|(function, _)| function).collect(),
        })
    }

    fn inclusive_weights(&self, profile: &EventProfile) -> Groups<FunctionId> {
        // Functions are numbered, since hashing each frame of each stack would take too long.
        let mut numbers = FxHashMap::default();
        let mut number_by_address = Vec::new();
        for address in self.symbols.addresses() {
            let next = numbers.len();
            let function = self.symbols.function_id(address);
            number_by_address.push(*numbers.entry(function).or_insert(next));
        }

        let mut last_stack_by_number = vec![None; numbers.len()];
        let mut by_address = vec![SampleWeight::default(); number_by_address.len()];
        for (&stack, &weight) in &profile.samples.by_stack {
            for address in self.samples.tree.frames(stack) {
                let last_stack = &mut last_stack_by_number[number_by_address[address as usize]];
                if last_stack.replace(stack) != Some(stack) {
                    by_address[address as usize].add(weight);
                }
            }
        }

        let passed = (0..).zip(by_address).filter(|(_, it)| it.samples > 0);
        group_by(passed, |address| Some(self.symbols.function_id(address)))
    }

    fn dominant_callers(&self, profile: &EventProfile) -> FxHashMap<FunctionId, CallSite<'_>> {
        let mut by_frame = FxHashMap::<(FunctionId, FrameId), SampleWeight>::default();
        for (&stack, &weight) in &profile.samples.by_stack {
            if let Some(sampled) = self.samples.tree.frames(stack).next()
                && let Some(caller) = self.callers().of_stack(stack)
            {
                let key = (self.symbols.function_id(sampled), caller);
                by_frame.entry(key).or_default().add(weight);
            }
        }

        let mut by_site = FxHashMap::<_, SampleWeight>::default();
        for ((function, caller), weight) in by_frame {
            let key = (function, self.site_of(caller));
            by_site.entry(key).or_default().add(weight);
        }

        let mut callers = FxHashMap::default();
        for ((function, site), _) in by_weight(by_site) {
            callers.entry(function).or_insert(site);
        }
        callers
    }
}
