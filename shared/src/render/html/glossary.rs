//! What the nodes and the signs of a tree mean. Each description is on the page once, as a popover,
//! which a browser opens by mouse, keyboard or touch without a script.

use super::prose;
use crate::{
    catalog::builtin_description,
    record::SampledTree,
    render::report::{Report, Results},
};
use maud::{Markup, html};
use std::collections::{BTreeMap, BTreeSet};

const TERMS: [(&str, &str); 5] = [
    (
        "Slots",
        "A core can start several operations in each cycle, and a slot is the room for one. \
         Level 1 divides all slots by what became of them: Retiring is useful work, and the rest \
         is lost. Without counters, the tree divides the time instead.",
    ),
    (
        "±",
        "Half the 95% interval, in points, which the line across a bar also shows. Events take \
         turns on the counters, so most values are estimates.",
    ),
    (
        "Grey rows",
        "These nodes are under their threshold, so they are seldom worth attention.",
    ),
    (
        "Bold rows",
        "These nodes lead to the bottleneck. A row with a triangle unfolds to its children, and \
         its question mark tells what it means.",
    ),
    (
        "A child larger than its parent",
        "Deep nodes are estimates, often in cycles and not in slots, and they can overlap. \
         Compare a node with its siblings, and only under a parent that is large.",
    ),
];

/// The descriptions of a page's nodes by their PMU and name, each with the number in its id.
pub struct Glossary<'a>(BTreeMap<(&'a str, &'a str), (usize, Option<&'a str>)>);

impl<'a> Glossary<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut glossary = Self(BTreeMap::new());
        let nodes = report.results.trees().flat_map(|(_, tree)| &tree.nodes);
        for node in nodes.clone().filter(|node| !node.description.is_empty()) {
            glossary.add(&node.origin.pmu, &node.name, || Some(&node.description));
        }

        // Older files have no descriptions, and neither have the trees of samples.
        for node in nodes {
            let builtin = || builtin_description(&node.name, &node.unit);
            glossary.add(&node.origin.pmu, &node.name, builtin);
        }
        for function in report.functions.iter().flat_map(|trees| &trees.functions) {
            glossary.add_sampled(&function.pmu, &function.tree);
        }
        for region in &report.regions {
            for own in region.tree.iter().chain(&region.other_trees) {
                glossary.add_sampled(&own.pmu, &own.tree);
            }
        }
        glossary
    }

    fn add_sampled(&mut self, pmu: &'a str, tree: &'a SampledTree) {
        for node in &tree.nodes {
            self.add(pmu, &node.name, || builtin_description(&node.name, "slots"));
        }
    }

    fn add(&mut self, pmu: &'a str, name: &'a str, describe: impl FnOnce() -> Option<&'a str>) {
        let number = self.0.len();
        self.0
            .entry((pmu, name))
            .or_insert_with(|| (number, describe()));
    }

    /// The button that opens a node's description, if it has one.
    pub fn button(&self, pmu: &str, name: &str) -> Markup {
        html! {
            @if let Some((number, Some(_))) = self.0.get(&(pmu, name)) {
                button.about popovertarget={ "about" (number) } aria-label={ "About " (name) } { "?" }
            }
        }
    }

    /// The descriptions that the buttons open.
    pub fn popovers(&self) -> Markup {
        html! {
            @for ((_, name), (number, description)) in &self.0 {
                @if let Some(description) = description {
                    div id={ "about" (number) } popover { b { (name) } p { (prose(description)) } }
                }
            }
        }
    }
}

/// Explains the terms of a tree, and the marks that these trees have.
pub fn legend(results: &Results) -> Markup {
    let nodes = results.trees().flat_map(|(_, tree)| &tree.nodes);
    let marks: BTreeSet<_> = nodes.flat_map(|node| &node.marks).collect();

    html! {
        details.legend {
            summary { "How to read the tree" }
            dl {
                @for (term, meaning) in TERMS { dt { (term) } dd { (meaning) } }
                @for mark in marks { dt { abbr { (mark.name()) } } dd { (mark.meaning()) } }
            }
        }
    }
}
