//! Flame graphs of nested boxes. Each frame is a radio button, so CSS alone zooms, by mouse or by arrow keys.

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
const LEAST: f64 = 0.001;

pub fn graphs(profiles: &[Sampled]) -> Markup {
    let graphs = html! {
        @for (group, sampled) in profiles.iter().enumerate().filter(|(_, sampled)| !sampled.stacks.is_empty()) {
            h3 { (sampled.profile.event) " " span.muted { (sampled.profile.pmu) } }
            div.flame { (graph(group, &sampled.stacks)) }
        }
    };
    html! {
        @if !graphs.0.is_empty() {
            p.muted { "Callers are above their callees. Choose a frame, by a click or the arrow keys, to zoom." }
            (graphs)
        }
    }
}

fn graph(group: usize, stacks: &[Stack]) -> Markup {
    let by_share = stacks.iter().any(|stack| stack.share > 0.0);
    let weighed = stacks.iter().map(|stack| {
        (
            stack.frames.as_slice(),
            if by_share {
                stack.share
            } else {
                stack.samples as f64
            },
        )
    });
    let mut stacks: Vec<_> = weighed.collect();
    stacks.sort_unstable_by_key(|(frames, _)| *frames);
    let graph = Graph {
        group,
        total: weight(&stacks).max(f64::MIN_POSITIVE),
    };
    graph.frame("all", &stacks, 0, graph.total)
}

type Weighed<'a> = (&'a [String], f64);

fn weight(stacks: &[Weighed]) -> f64 {
    stacks.iter().map(|(_, weight)| weight).sum()
}

struct Graph {
    group: usize,
    total: f64,
}

impl Graph {
    /// `stacks` are sorted, and share their first `depth` frames.
    fn frame(&self, name: &str, stacks: &[Weighed], depth: usize, parent_weight: f64) -> Markup {
        let own = weight(stacks);
        let callees = stacks.chunk_by(|(one, _), (other, _)| one.get(depth) == other.get(depth));
        let callees =
            callees.filter(|stacks| depth < MAX_DEPTH && weight(stacks) >= LEAST * self.total);
        html! {
            div style=(width(own / parent_weight * 100.0)) {
                label title={ (name) ": " (percent(Some(own / self.total * 100.0))) }
                    style={ "--hue:" (rustc_hash::FxBuildHasher.hash_one(name) % 48) } {
                    input type="radio" name={ "flame" (self.group) } checked[depth == 0];
                    (name)
                }
                @for stacks in callees {
                    @if let Some(callee) = stacks[0].0.get(depth) { (self.frame(callee, stacks, depth + 1, own)) }
                }
            }
        }
    }
}
