//! Keeps the memory of a long run flat, by merging its rare stacks.
//!
//! A large program has new stacks for as long as it runs, and most come only once. So whenever the
//! tree of stacks has doubled, the rare ones are sorted by their callers and cut into runs. One stack
//! of each run, drawn by weight, takes the weight of all. With runs of at least 3 samples:
//!
//! ```text
//! main > parse > lex+0x10     1  \
//! main > parse > lex+0x48     1   >   main > parse > lex+0x48     4
//! main > parse > push+0x04    2  /
//! main > solve+0x20          90       main > solve+0x20          90
//! ```
//!
//! Each stack keeps its weight on average. The stacks under one caller lie side by side, so their
//! sum hardly moves. The sums by address are apart from this, and stay exact.

use super::{NodeId, SampleWeight, Samples, Tree};
use std::mem;

/// An event, or a nest of regions, keeps about this many stacks at most.
const KEPT_STACKS: usize = 4096;
/// A smaller tree is left as it is.
const LEAST_NODES: usize = 4 * KEPT_STACKS;

pub(super) struct Thinning {
    /// The size of the tree from which it is thinned next.
    next_nodes: usize,
    random: fastrand::Rng,
}

impl Thinning {
    pub fn new() -> Self {
        Self {
            next_nodes: LEAST_NODES,
            random: fastrand::Rng::with_seed(0),
        }
    }

    pub fn is_due(&self, tree: &Tree) -> bool {
        tree.nodes.len() >= self.next_nodes
    }

    /// Merges the rare stacks, and makes a new tree of the others. Their ids change.
    pub fn thin(&mut self, samples: &mut Samples) {
        let old_tree = mem::take(&mut samples.tree);
        let frames_of = |stack: NodeId| {
            let mut frames: Vec<_> = old_tree.frames(stack).collect();
            frames.reverse();
            frames
        };
        let tree = &mut samples.tree;
        let mut renumbered = |stack: NodeId| tree.extend(Tree::ROOT, frames_of(stack));

        for event in &mut samples.events {
            let mut stacks: Vec<_> = event.by_stack.drain().collect();
            stacks.sort_by_cached_key(|&(stack, _)| frames_of(stack));
            for (stack, weight) in self.merge_rare(&stacks) {
                event.by_stack.insert(renumbered(stack), weight);
            }

            let mut sites: Vec<_> = event.by_nest.drain().collect();
            sites.sort_by_cached_key(|(site, _)| (site.nest.0, site.stack.map(frames_of)));
            for of_nest in sites.chunk_by(|(first, _), (second, _)| first.nest == second.nest) {
                for (mut site, weight) in self.merge_rare(of_nest) {
                    site.stack = site.stack.map(&mut renumbered);
                    event.by_nest.insert(site, weight);
                }
            }
        }
        samples.thread_traces.renumber(renumbered);

        self.next_nodes = LEAST_NODES.max(2 * samples.tree.nodes.len());
        log::debug!(
            "rare stacks are merged, which leaves {} nodes of {}",
            samples.tree.nodes.len(),
            old_tree.nodes.len()
        );
    }

    /// Leaves one of each run of light entries, with the weight of that run.
    fn merge_rare<K: Copy>(&mut self, entries: &[(K, SampleWeight)]) -> Vec<(K, SampleWeight)> {
        if entries.len() <= KEPT_STACKS {
            return entries.to_vec();
        }
        let total: f64 = entries.iter().map(|(_, weight)| weight.period as f64).sum();
        let least_period = (total / KEPT_STACKS as f64) as u64;

        let mut kept = Vec::new();
        let mut run: Option<(K, SampleWeight)> = None;
        for &(key, weight) in entries {
            if weight.period >= least_period {
                kept.push((key, weight));
                continue;
            }

            let (drawn, sum) = run.get_or_insert((key, SampleWeight::default()));
            sum.add(weight);
            if self.random.f64() * (sum.period as f64) < weight.period as f64 {
                *drawn = key;
            }
            kept.extend(run.take_if(|(_, sum)| sum.period >= least_period));
        }
        kept.extend(run);
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collect::{EventSamples, Origin};

    const ONE: SampleWeight = SampleWeight {
        period: 1000,
        samples: 1,
    };

    /// The samples of the stacks that have a frame.
    fn samples_with(samples: &Samples, frame: u32) -> u64 {
        let mut sum = 0;
        for (&stack, weight) in &samples.events[0].by_stack {
            if samples.tree.frames(stack).any(|it| it == frame) {
                sum += weight.samples;
            }
        }
        sum
    }

    #[test]
    fn ever_new_stacks_take_flat_memory_and_keep_their_shares() {
        const ALL: u32 = 300_000;
        let mut samples = Samples::new(Origin::live());
        samples.events.push(EventSamples::default());
        let mut thinning = Thinning::new();
        let mut random = fastrand::Rng::with_seed(1);
        let mut most_nodes = 0;

        // Frame 1 is the caller in the first third, and 2 later. One stack in ten ends in frame 3,
        // whatever its callers, and one in ten is the same stack through frame 4.
        for index in 0..ALL {
            let caller = if index < ALL / 3 { 1 } else { 2 };
            let frames = match index % 10 {
                0 => [0, caller, random.u32(100..), 3],
                1 => [0, caller, 4, 5],
                _ => [0, caller, random.u32(100..), 6],
            };
            let stack = samples.tree.extend(Tree::ROOT, frames);
            let weight = samples.events[0].by_stack.entry(stack).or_default();
            weight.add(ONE);

            most_nodes = most_nodes.max(samples.tree.nodes.len());
            if thinning.is_due(&samples.tree) {
                thinning.thin(&mut samples);
            }
        }

        assert!(most_nodes < LEAST_NODES + 10, "{most_nodes}");
        assert_eq!(samples_with(&samples, 0), u64::from(ALL));
        assert_eq!(samples_with(&samples, 4), u64::from(ALL / 10));

        let percent = |frame| 100.0 * samples_with(&samples, frame) as f64 / f64::from(ALL);
        assert!((percent(1) - 100.0 / 3.0).abs() < 0.1, "{}", percent(1));
        assert!((percent(3) - 10.0).abs() < 1.5, "{}", percent(3));
    }
}
