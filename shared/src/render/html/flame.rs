//! Flame graphs of nested boxes. Each frame is a radio button, so CSS alone zooms. The script adds
//! the search and the keys.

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

const HELP: &str = "Callers are above their callees. A click or the arrow keys zoom to a frame and \
    add up its function's callers. Escape goes back.";

pub fn graphs(profiles: &[Sampled]) -> Markup {
    html! {
        @if profiles.iter().any(|sampled| !sampled.stacks.is_empty()) { p.muted { (HELP) } }
        @for (group, sampled) in profiles.iter().enumerate() {
            @if !sampled.stacks.is_empty() {
                h3 { (sampled.profile.event) " " span.muted { (sampled.profile.pmu) } }
                (graph(&graph_id(group), &sampled.stacks))
            }
        }
    }
}

/// The id of the graph of the profile with this index.
pub fn graph_id(profile: usize) -> String {
    format!("flame{profile}")
}

fn graph(id: &str, stacks: &[Stack]) -> Markup {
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
    of_weights(id, weighted)
}

/// Draws the graph of stacks with these weights. Each graph of a page needs an `id` of its own.
pub fn of_weights(id: &str, mut weighted: Vec<WeightedStack>) -> Markup {
    weighted.sort_unstable_by_key(|(frames, _)| *frames);

    let mut graph = Graph {
        id,
        rows: 0,
        total: weight(&weighted).max(f64::MIN_POSITIVE),
    };
    let frames = graph.frame("all", &weighted, 0, graph.total);

    html! {
        div.graph id=(id) {
            div.tools {
                input type="search" placeholder="Find a function" aria-label="Find a function";
                button { "Reset" }
            }
            div.flame style={ "--rows:" (graph.rows) } { (frames) }
            output {}
        }
    }
}

/// The frames of a stack, and its weight.
pub type WeightedStack<'a> = (&'a [String], f64);

fn weight(stacks: &[WeightedStack]) -> f64 {
    stacks.iter().map(|(_, weight)| weight).sum()
}

struct Graph<'a> {
    id: &'a str,
    /// The rows that the frames drawn so far take.
    rows: usize,
    total: f64,
}

impl Graph<'_> {
    /// Draws a frame and its callees. `stacks` are sorted, and share their first `depth` frames.
    fn frame(
        &mut self,
        name: &str,
        stacks: &[WeightedStack],
        depth: usize,
        parent_weight: f64,
    ) -> Markup {
        let own = weight(stacks);
        let share = percent(Some(own / self.total * 100.0));
        let hue = rustc_hash::FxBuildHasher.hash_one(name) % 48;
        // Rounding down keeps the callees within their caller.
        let width = f64::from((own / parent_weight * 1e6) as u32) / 1e4;
        let least = LEAST_FRACTION * self.total;
        self.rows = self.rows.max(depth + 1);

        let callees = stacks
            .chunk_by(|(one, _), (other, _)| one.get(depth) == other.get(depth))
            .filter(|stacks| depth < MAX_DEPTH && weight(stacks) >= least);

        html! {
            div style={ "width:" (width) "%" } {
                label title={ (name) ": " (share) } style={ "--hue:" (hue) } {
                    input type="radio" name=(self.id) checked[depth == 0];
                    (name) small { (share) }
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
