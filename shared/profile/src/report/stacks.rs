//! Stacks of sites into stacks of names, with inlined functions as frames.

use super::{Sampled, Symbolized};
use crate::collect::{AddressId, NodeId, SampleWeight, Samples, Tree};
use rustc_hash::FxHashMap;
use shared::record::Stack;
use std::cmp::Reverse;

pub struct Stacks<'a> {
    /// Its frames are indexes into `names`.
    pub tree: Tree,
    pub names: Vec<&'a str>,
    /// For each stack of sites.
    named: Vec<NodeId>,
}

impl<'a> Stacks<'a> {
    pub fn new(samples: &Samples, resolved: &'a Symbolized) -> Self {
        let (mut names, mut ids) = (Vec::new(), FxHashMap::default());
        let mut intern = |name: &'a str| {
            *ids.entry(name).or_insert_with(|| {
                names.push(name);
                names.len() as u32 - 1
            })
        };
        let frames_of = |site: AddressId| {
            let inlined = resolved
                .frames(site)
                .iter()
                .rev()
                .filter_map(|frame| frame.inlined.as_deref());
            [resolved.function(resolved.function_of(site)).name.as_str()]
                .into_iter()
                .chain(inlined)
        };
        let sites = if samples.tree.nodes.is_empty() {
            0
        } else {
            resolved.prefetch_all_frames();
            samples.spaces.sites.len() as AddressId
        };
        let by_site: Vec<Vec<_>> = (0..sites)
            .map(|site| frames_of(site).map(&mut intern).collect())
            .collect();
        let (mut tree, mut named) = (
            Tree::default(),
            Vec::with_capacity(samples.tree.nodes.len()),
        );
        for &(parent, site) in &samples.tree.nodes {
            let base = named.get(parent as usize).copied().unwrap_or(Tree::ROOT);
            named.push(tree.extend(base, by_site[site as usize].iter().copied()));
        }
        tree.seal();
        Self { tree, names, named }
    }

    pub fn of_sites(&self, stack: NodeId) -> NodeId {
        self.named[stack as usize]
    }

    /// The hottest first.
    pub fn ranked<'e>(
        &self,
        events: impl IntoIterator<Item = &'e Sampled<'e>>,
    ) -> Vec<(NodeId, SampleWeight)> {
        let mut tallies = FxHashMap::<_, SampleWeight>::default();
        for (&stack, &tally) in events.into_iter().flat_map(|event| &event.samples.by_stack) {
            tallies.entry(self.of_sites(stack)).or_default().add(tally);
        }
        let mut tallies: Vec<_> = tallies.into_iter().collect();
        tallies.sort_unstable_by_key(|&(stack, tally)| (Reverse(tally), stack));
        tallies
    }

    /// Indexes into `names`, the outermost first.
    pub fn frames(&self, stack: NodeId) -> impl Iterator<Item = usize> + use<> {
        self.tree
            .frames(stack)
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .map(|name| name as usize)
    }

    pub(super) fn records(&self, event: &Sampled) -> impl Iterator<Item = Stack> {
        self.ranked([event])
            .into_iter()
            .map(|(stack, tally)| Stack {
                event: event.source.name.clone(),
                pmu: event.source.pmu.clone(),
                frames: self
                    .frames(stack)
                    .map(|name| self.names[name].into())
                    .collect(),
                samples: tally.samples,
                share: tally.percent_of(event.samples.total),
            })
    }
}
