//! The trees of many CPUs or threads, side by side: which are alike, and which stand out.

use super::{
    glossary::Glossary,
    prose,
    rows::{self, Row},
    tree::{key, stacked_bar, unfolded},
};
use crate::{
    record::{Node, Verdict},
    render::{
        number::percent,
        report::{Results, Scope, Tree},
    },
};
use maud::{Markup, html};
use std::collections::BTreeMap;

/// More trees than this are folded to a row each.
const FEW_TREES: usize = 2;
/// A part stands out if a node of level 1 is this many points from the median of its PMU.
const ODD_POINTS: f64 = 15.0;
/// A part is called the busiest only if it did this many times the median's work.
const BUSIER: f64 = 1.25;

/// The trees of a run that has many. Those that stand out come first, and then the busier ones.
pub struct Parts<'a>(Vec<Part<'a>>);

struct Part<'a> {
    label: String,
    scope: &'a Scope,
    tree: &'a Tree,
    /// The part's percent of the work of all.
    work: f64,
    stands_out: bool,
}

impl<'a> Parts<'a> {
    /// The parts, unless there are few enough to show each in full.
    pub fn of(results: &'a Results) -> Option<Self> {
        results.trees().nth(FEW_TREES)?;

        let has_times = results
            .trees()
            .any(|(scope, tree)| scope.work(tree).0 > 0.0);
        let work = |scope: &Scope, tree: &Tree| match scope.work(tree) {
            (cpu_time, _) if has_times => cpu_time * tree.residency().unwrap_or(1.0),
            (_, size) => size,
        };
        let total: f64 = results.trees().map(|(scope, tree)| work(scope, tree)).sum();

        let norm = Norm::of(results);
        let mut parts = Vec::new();
        for (label, scope, tree) in results.labelled_trees() {
            let share = 100.0 * work(scope, tree) / total;
            parts.push(Part {
                label,
                scope,
                tree,
                work: if share.is_finite() { share } else { 0.0 },
                stands_out: norm.is_broken_by(tree),
            });
        }

        // Parts whose work differs by little keep the order of their names.
        let usual_work = median(parts.iter().map(|part| part.work).collect());
        let step = |part: &Part| (part.work / usual_work).log(BUSIER).round() as i64;
        parts.sort_by_key(|part| (!part.stands_out, std::cmp::Reverse(step(part))));
        Some(Self(parts))
    }

    /// The tree that stands for all in the top card, with a sentence that says why it does.
    pub fn spokesman(&self) -> Option<(String, &'a Tree)> {
        let judged: Vec<_> = self
            .0
            .iter()
            .filter(|it| !it.tree.findings.is_empty())
            .collect();
        let busiest = *judged
            .iter()
            .rev()
            .max_by(|a, b| a.work.total_cmp(&b.work))?;
        let is_busier = busiest.work > BUSIER * median(judged.iter().map(|it| it.work).collect());
        let usual = judged
            .iter()
            .find(|it| !it.stands_out && bottleneck(it.tree).is_some());
        let part = usual.copied().filter(|_| !is_busier).unwrap_or(busiest);

        let (label, count) = (&part.label, self.0.len());
        let is_alike = |other: &&Part| bottleneck(other.tree) == bottleneck(part.tree);
        let alike = match self.0.iter().filter(is_alike).count() {
            alike if alike == count => format!("All {count}"),
            alike => format!("{alike} of {count}"),
        };
        let sentence = if is_busier {
            format!("The busiest is {label}. {alike} have this verdict.")
        } else {
            format!("{alike} have this verdict. The figures are those of {label}.")
        };
        Some((sentence, part.tree))
    }

    /// A row for each part, which unfolds to its tree.
    pub fn rows(&self, glossary: &Glossary) -> Markup {
        let names = self.0.iter().take(1).flat_map(|part| level_1(part.tree));
        let rows = html! { @for part in &self.0 { (part.row(glossary)) } };
        html! {
            (key(names.map(|node| node.name.as_str())))
            (rows::sortable("Name", "Work", rows))
        }
    }
}

impl Part<'_> {
    fn row(&self, glossary: &Glossary) -> Markup {
        let finding = self.tree.findings.first();
        let nodes = level_1(self.tree).map(|node| (node.name.as_str(), node.value));
        let row = Row {
            name: html! { (self.label) },
            depth: 0,
            amount: percent(Some(self.work)),
            size: self.work,
            bar: stacked_bar(nodes),
            gist: html! {
                @if let Some(finding) = finding {
                    (finding.gist())
                    @if finding.value.is_some() { " " (percent(finding.value)) }
                }
                @if self.stands_out { " " b.badge { "differs" } }
            },
        };

        row.unfolding_to(html! {
            (unfolded(self.scope, self.tree, glossary))
            @if let Some(finding) = finding { p { (prose(&finding.advice)) } }
        })
    }
}

/// What is usual among the trees of each PMU.
#[derive(Default)]
struct Norm<'a> {
    /// The bottleneck of each PMU on which most trees agree.
    bottlenecks: BTreeMap<&'a str, &'a [String]>,
    /// The median of each node of level 1, by its PMU and its name.
    medians: BTreeMap<(&'a str, &'a str), f64>,
}

impl<'a> Norm<'a> {
    fn of(results: &'a Results) -> Self {
        let mut paths = BTreeMap::<_, Vec<_>>::new();
        let mut values = BTreeMap::<_, Vec<_>>::new();
        for (_, tree) in results.trees() {
            let Some(path) = bottleneck(tree) else {
                continue;
            };
            paths.entry(&*tree.pmu).or_default().push(path);
            for node in level_1(tree) {
                let name = (&*tree.pmu, &*node.name);
                values.entry(name).or_default().extend(node.value);
            }
        }

        let mut norm = Self::default();
        for (pmu, mut paths) in paths {
            paths.sort();
            let mut groups = paths.chunk_by(|one, other| one == other);
            if let Some(most) = groups.find(|group| 2 * group.len() > paths.len()) {
                norm.bottlenecks.insert(pmu, most[0]);
            }
        }
        for (name, values) in values {
            norm.medians.insert(name, median(values));
        }
        norm
    }

    /// Whether a tree has another bottleneck than most, or a level 1 far from theirs.
    fn is_broken_by(&self, tree: &Tree) -> bool {
        let (Some(own), Some(usual)) = (bottleneck(tree), self.bottlenecks.get(&*tree.pmu)) else {
            return false;
        };
        let is_far = |node: &Node| {
            let median = self.medians.get(&(&*tree.pmu, &*node.name));
            median
                .zip(node.value)
                .is_some_and(|(median, value)| (value - median).abs() > ODD_POINTS)
        };
        own != *usual || level_1(tree).any(is_far)
    }
}

/// The path of a tree's strongest finding, if there was enough data for one.
fn bottleneck(tree: &Tree) -> Option<&[String]> {
    let finding = tree.findings.first()?;
    (finding.verdict != Verdict::TooLittleData).then_some(&finding.path)
}

fn level_1(tree: &Tree) -> impl Iterator<Item = &Node> {
    tree.nodes.iter().filter(|node| node.level == 1)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}
