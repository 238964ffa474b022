//! Flame graphs of nested boxes. Each frame is a radio button, so CSS alone zooms, by mouse or by
//! arrow keys.

use super::width;
use crate::{
    record::Stack,
    render::{number::percent, report::Sampled},
};
use maud::{Markup, html};
use std::hash::BuildHasher;

/// Browsers flatten elements that nest a few hundred deep.
const MAX_DEPTH: usize = 200;
/// A frame with less of the whole than this has no box.
const LEAST_FRACTION: f64 = 0.001;

const HELP: &str =
    "Callers are above their callees. Choose a frame, by a click or the arrow keys, to zoom.";

pub fn graphs(profiles: &[Sampled]) -> Markup {
    html! {
        @if profiles.iter().any(|sampled| !sampled.stacks.is_empty()) { p.muted { (HELP) } }
        @for (group, sampled) in profiles.iter().enumerate() {
            @if !sampled.stacks.is_empty() {
                h3 { (sampled.profile.event) " " span.muted { (sampled.profile.pmu) } }
                div.flame { (graph(group, &sampled.stacks)) }
            }
        }
    }
}

fn graph(group: usize, stacks: &[Stack]) -> Markup {
    // Another program's records may give only the numbers of samples.
    let has_shares = stacks.iter().any(|stack| stack.share > 0.0);
    let mut weighted: Vec<WeightedStack> = Vec::new();
    for stack in stacks {
        let weight = if has_shares {
            stack.share
        } else {
            stack.samples as f64
        };
        weighted.push((&stack.frames, weight));
    }
    of_weights(group, weighted)
}

/// Draws the graph of stacks with these weights. Each graph of a page needs a `group` of its own.
pub fn of_weights(group: usize, mut weighted: Vec<WeightedStack>) -> Markup {
    weighted.sort_unstable_by_key(|(frames, _)| *frames);

    let graph = Graph {
        group,
        total: weight(&weighted).max(f64::MIN_POSITIVE),
    };
    graph.frame("all", &weighted, 0, graph.total)
}

/// The frames of a stack, and its weight.
pub type WeightedStack<'a> = (&'a [String], f64);

fn weight(stacks: &[WeightedStack]) -> f64 {
    stacks.iter().map(|(_, weight)| weight).sum()
}

struct Graph {
    /// The number of the graph's group of radio buttons.
    group: usize,
    total: f64,
}

impl Graph {
    /// Draws a frame and its callees. `stacks` are sorted, and share their first `depth` frames.
    fn frame(
        &self,
        name: &str,
        stacks: &[WeightedStack],
        depth: usize,
        parent_weight: f64,
    ) -> Markup {
        let own = weight(stacks);
        let share = percent(Some(own / self.total * 100.0));
        let hue = rustc_hash::FxBuildHasher.hash_one(name) % 48;
        let callees = stacks
            .chunk_by(|(one, _), (other, _)| one.get(depth) == other.get(depth))
            .filter(|stacks| depth < MAX_DEPTH && weight(stacks) >= LEAST_FRACTION * self.total);

        html! {
            div style=(width(own / parent_weight * 100.0)) {
                label title={ (name) ": " (share) } style={ "--hue:" (hue) } {
                    input type="radio" name={ "flame" (self.group) } checked[depth == 0];
                    (name)
                }
                @for stacks in callees {
                    @if let Some(callee) = stacks[0].0.get(depth) {
                        (self.frame(callee, stacks, depth + 1, own))
                    }
                }
            }
        }
    }
}
