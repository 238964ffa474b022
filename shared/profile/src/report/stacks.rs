//! Turns stacks of addresses into stacks of names, with inlined functions as frames of their own.
//!
//! Stacks that differ only in the addresses inside their functions become one.

use super::{EventProfile, Report, Symbolized, callers::CallSite};
use crate::collect::{NodeId, SampleWeight, Samples, Tree};
use rustc_hash::FxHashMap;
use shared::record::Stack;
use std::{cmp::Reverse, rc::Rc};

/// All sampled stacks, by the names of their functions.
pub struct NamedStacks<'a> {
    /// The stacks, whose frames are indexes into `names`.
    tree: Tree,
    /// The name of each function, once.
    pub names: Vec<&'a str>,
    /// The node of `tree` for each stack of addresses.
    by_address_stack: Vec<NodeId>,
}

impl<'a> NamedStacks<'a> {
    pub fn new(samples: &Samples, symbols: &'a Symbolized) -> Self {
        let mut names = NameTable::default();
        let frames_by_address = frames_by_address(samples, symbols, &mut names);

        // A node comes after its parent, so the parent's stack of names is already known.
        let mut tree = Tree::default();
        let mut by_address_stack = Vec::with_capacity(samples.tree.nodes.len());
        for &(parent, address) in &samples.tree.nodes {
            let callers = by_address_stack.get(parent as usize).copied();
            let frames = frames_by_address[address as usize].iter().copied();
            by_address_stack.push(tree.extend(callers.unwrap_or(Tree::ROOT), frames));
        }
        tree.seal();

        Self {
            tree,
            names: names.names,
            by_address_stack,
        }
    }

    /// The stack of names for a stack of addresses.
    pub fn named(&self, address_stack: NodeId) -> NodeId {
        self.by_address_stack[address_stack as usize]
    }

    /// The stacks of these events together, the hottest first.
    pub fn ranked(&self, profiles: &[&EventProfile]) -> Vec<(NodeId, SampleWeight)> {
        let mut weights = FxHashMap::<_, SampleWeight>::default();
        for profile in profiles {
            for (&stack, &weight) in &profile.samples.by_stack {
                weights.entry(self.named(stack)).or_default().add(weight);
            }
        }

        let mut stacks: Vec<_> = weights.into_iter().collect();
        stacks.sort_unstable_by_key(|&(stack, weight)| (Reverse(weight), stack));
        stacks
    }

    /// The frames of a stack as indexes into `names`, the outermost first.
    pub fn frames(&self, stack: NodeId) -> impl Iterator<Item = usize> + use<> {
        let innermost_first: Vec<_> = self.tree.frames(stack).collect();
        innermost_first.into_iter().rev().map(|name| name as usize)
    }

    /// The `stack` records of an event, the hottest first. They are made one by one, since together
    /// they can be far larger than the tree.
    pub(super) fn records(
        self: Rc<Self>,
        report: &'a Report,
        profile: &'a EventProfile<'a>,
    ) -> impl Iterator<Item = Stack> {
        let callers = self.callers(report, profile);
        let stacks = self.ranked(&[profile]).into_iter();
        stacks.map(move |(stack, weight)| Stack {
            event: profile.event.name.clone(),
            pmu: profile.event.pmu.clone(),
            frames: self.frames(stack).map(|it| self.names[it].into()).collect(),
            samples: weight.samples,
            share: weight.percent_of(profile.samples.total),
            caller: callers.get(&stack).map(|&(site, _)| report.place(site)),
            callee: callers
                .get(&stack)
                .and_then(|&(_, callee)| callee)
                .map(String::from),
        })
    }

    /// The caller and its callee for each stack of names. A caller has no line if the stacks of
    /// addresses that have these names differ in it.
    fn callers(
        &self,
        report: &'a Report,
        profile: &EventProfile,
    ) -> FxHashMap<NodeId, (CallSite<'a>, Option<&'a str>)> {
        let mut callers = FxHashMap::default();
        if !report.has_stacks(profile) {
            return callers;
        }

        for &stack in profile.samples.by_stack.keys() {
            let Some(site) = report.call_site(stack) else {
                continue;
            };
            let entry = callers.entry(self.named(stack));
            let (first, _) = entry.or_insert_with(|| (site, report.callee(stack)));
            if first.source != site.source {
                first.source = None;
            }
        }
        callers
    }
}

/// The frames that each address adds to a stack, as indexes of names, the outermost first.
fn frames_by_address<'a>(
    samples: &Samples,
    symbols: &'a Symbolized,
    names: &mut NameTable<'a>,
) -> Vec<Vec<u32>> {
    if samples.tree.nodes.is_empty() {
        return Vec::new();
    }

    // A recording without callers gives a plain list of its functions.
    let has_callers = samples.tree.has_callers();
    if has_callers {
        symbols.prefetch_all_frames();
    }

    let mut frames_by_address = Vec::new();
    for address in symbols.addresses() {
        let mut frames = vec![names.index_of(&symbols.function_at(address).name)];
        if has_callers {
            for frame in symbols.frames(address).iter().rev() {
                frames.extend(frame.inlined.as_deref().map(|name| names.index_of(name)));
            }
        }
        frames_by_address.push(frames);
    }
    frames_by_address
}

/// Gives each distinct name an index.
#[derive(Default)]
struct NameTable<'a> {
    names: Vec<&'a str>,
    indexes: FxHashMap<&'a str, u32>,
}

impl<'a> NameTable<'a> {
    fn index_of(&mut self, name: &'a str) -> u32 {
        *self.indexes.entry(name).or_insert_with(|| {
            self.names.push(name);
            self.names.len() as u32 - 1
        })
    }
}
