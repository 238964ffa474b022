//! Records gathered into the shape that a person reads: scopes, trees and profiles.

use super::outline::{Branch, outline};
use crate::record::{
    Annotation, Cacheline, Change, Count, Finding, Hotspot, Mode, Node, Note, NoteCode, Profile,
    Record, Run, Stack, Value, Verdict,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Enough for any run that is worth reading; it keeps a flood of them from growing without end.
const MAX_NOTES: usize = 200;
/// The events of the kernel's accounts that add up to the CPU time.
const CPU_TIMES: [&str; 2] = ["user_time", "system_time"];

#[derive(Default)]
pub(super) struct Report {
    pub runs: Vec<Run>,
    /// Of the whole run.
    pub results: Results,
    /// Of the interval under way, until the renderer takes it.
    pub interval: Results,
    pub changes: Vec<Change>,
    pub profiles: Vec<Sampled>,
    pub cachelines: Vec<Cacheline>,
    pub notes: Vec<Note>,
    /// The notes that state a result, such as a gate's.
    pub conclusions: Vec<Note>,
    /// Machines, PMUs, events, metrics and groups.
    pub listing: Vec<Record>,
}

/// What was counted in one interval, or in the whole run.
#[derive(Default)]
pub(super) struct Results {
    pub time_s: Option<f64>,
    pub scopes: Vec<Scope>,
    index: FxHashMap<String, usize>,
}

#[derive(Default)]
pub(super) struct Scope {
    pub name: String,
    pub counts: Vec<Count>,
    pub trees: Vec<Tree>,
    pub values: Vec<Value>,
}

#[derive(Default)]
pub(super) struct Tree {
    pub pmu: String,
    pub nodes: Vec<Node>,
    pub findings: Vec<Finding>,
}

/// One sampled event.
#[derive(Default)]
pub(super) struct Sampled {
    pub profile: Profile,
    pub hotspots: Vec<Hotspot>,
    pub stacks: Vec<Stack>,
    pub annotations: Vec<Annotation>,
}

impl Report {
    pub fn add(&mut self, record: Record) {
        match record {
            Record::Run(run) => self.runs.push(run),
            Record::Note(note) => {
                let is_result = matches!(
                    note.code,
                    NoteCode::Explanation | NoteCode::Gate | NoteCode::Outlier
                );
                let notes = if is_result {
                    &mut self.conclusions
                } else {
                    &mut self.notes
                };
                if notes.len() < MAX_NOTES && !notes.contains(&note) {
                    notes.push(note);
                }
            }
            Record::Change(change) => self.changes.push(change),
            Record::Profile(profile) => {
                self.sampled(&profile.event, &profile.pmu).profile = profile.clone()
            }
            Record::Hotspot(hotspot) => self
                .sampled(&hotspot.event, &hotspot.pmu)
                .hotspots
                .push(hotspot),
            Record::Stack(stack) => self.sampled(&stack.event, &stack.pmu).stacks.push(stack),
            Record::Annotation(code) => self.sampled(&code.event, &code.pmu).annotations.push(code),
            Record::Cacheline(line) => self.cachelines.push(line),
            Record::Unknown => {}
            _ => match record.origin() {
                Some(origin) if origin.time_s.is_some() => self.interval.add(record),
                Some(_) => self.results.add(record),
                None => self.listing.push(record),
            },
        }
    }

    fn sampled(&mut self, event: &str, pmu: &str) -> &mut Sampled {
        let is_it =
            |sampled: &Sampled| sampled.profile.event == event && sampled.profile.pmu == pmu;
        find_or_add(&mut self.profiles, is_it, || Sampled {
            profile: Profile {
                event: event.into(),
                pmu: pmu.into(),
                ..Profile::default()
            },
            ..Sampled::default()
        })
    }
}

impl Results {
    pub fn add(&mut self, record: Record) {
        let Some(origin) = record.origin() else {
            return;
        };
        self.time_s = origin.time_s;
        let position = self.index.get(&origin.scope).copied().unwrap_or_else(|| {
            self.index.insert(origin.scope.clone(), self.scopes.len());
            self.scopes.push(Scope {
                name: origin.scope.clone(),
                ..Scope::default()
            });
            self.scopes.len() - 1
        });
        let scope = &mut self.scopes[position];
        match record {
            Record::Count(count) => scope.counts.push(count),
            Record::Node(node) => scope.tree(&node.origin.pmu).nodes.push(node),
            Record::Value(value) => scope.values.push(value),
            Record::Finding(finding) => scope.tree(&finding.origin.pmu).findings.push(finding),
            _ => {}
        }
    }

    pub fn trees(&self) -> impl Iterator<Item = (&Scope, &Tree)> + Clone {
        self.scopes
            .iter()
            .flat_map(|scope| scope.trees.iter().map(move |tree| (scope, tree)))
    }

    /// Whether the trees come from more than one core type.
    pub fn is_hybrid(&self) -> bool {
        self.trees()
            .zip(self.trees().skip(1))
            .any(|((_, one), (_, other))| one.pmu != other.pmu)
    }

    /// The tree that did the most work, among those with a finding: an idle CPU's bottleneck matters little.
    pub fn busiest(&self) -> Option<(&Scope, &Tree)> {
        let work = |&(scope, tree): &(&Scope, &Tree)| {
            // A tree of seconds is as large for a thread that sleeps, so the CPU time comes first.
            let times = scope
                .counts
                .iter()
                .filter(|count| CPU_TIMES.contains(&&*count.event));
            let cpu_time: f64 = times.filter_map(|count| count.value).sum();
            (
                cpu_time,
                scope.trees.iter().map(Tree::size).sum::<f64>() * tree.residency().unwrap_or(1.0),
            )
        };
        let with_finding = self.trees().filter(|(_, tree)| !tree.findings.is_empty());
        with_finding.reduce(|most, other| {
            if work(&other) > work(&most) {
                other
            } else {
                most
            }
        })
    }
}

impl Scope {
    fn tree(&mut self, pmu: &str) -> &mut Tree {
        find_or_add(
            &mut self.trees,
            |tree| tree.pmu == pmu,
            || Tree {
                pmu: pmu.into(),
                ..Tree::default()
            },
        )
    }

    /// The `cycles`, `instructions` or `slots` on a PMU, in this mode or else in the widest that any of them has.
    pub fn total(&self, pmu: &str, role: &str, mode: Option<Mode>) -> Option<f64> {
        let fits =
            |count: &&Count| count.origin.pmu == pmu && mode.is_none_or(|mode| count.mode == mode);
        let counts = Count::principals(self.counts.iter().filter(fits));
        counts
            .into_iter()
            .find(|count| count.has_role(role))?
            .unscaled()
            .value
    }

    pub fn ipc(&self, pmu: &str, mode: Option<Mode>) -> Option<f64> {
        let ipc = self.total(pmu, "instructions", mode)? / self.total(pmu, "cycles", mode)?;
        ipc.is_finite().then_some(ipc)
    }

    pub fn asked_counts(&self) -> impl Iterator<Item = &Count> + Clone {
        self.counts.iter().filter(|count| !count.supporting)
    }

    /// The name and PMU of each count and metric that is shown.
    pub fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        let counts = self
            .asked_counts()
            .map(|count| (&*count.event, &*count.origin.pmu));
        counts.chain(
            self.values
                .iter()
                .map(|value| (&*value.name, &*value.origin.pmu)),
        )
    }
}

impl Tree {
    pub fn residency(&self) -> Option<f64> {
        self.findings.first()?.residency
    }

    /// What its first node is a share of.
    pub fn size(&self) -> f64 {
        self.nodes
            .first()
            .and_then(|node| node.whole(&self.nodes))
            .unwrap_or(1.0)
    }

    /// The strongest finding, and those that tie with it.
    pub fn leaders(&self) -> &[Finding] {
        let tied = self
            .findings
            .iter()
            .take_while(|finding| finding.verdict == Verdict::Tie)
            .count();
        self.findings.get(..tied.max(1)).unwrap_or_default()
    }

    /// Whether the node is a leading bottleneck, or above one.
    pub fn leads_through(&self, path: &[String]) -> bool {
        self.leaders()
            .iter()
            .any(|finding| finding.path.starts_with(path))
    }

    pub fn is_bottleneck(&self, node: &Node) -> bool {
        self.leaders()
            .iter()
            .any(|leader| leader.path == node.path && leader.verdict != Verdict::TooLittleData)
    }

    /// Its roots are level 1, and any deeper node whose parent is missing.
    pub fn outline(&self) -> Vec<Branch<'_, Node>> {
        outline(&self.nodes, |node| &node.path)
    }

    /// The nodes and, without values, the ancestors that they lack, so that each is drawn at its own level.
    pub fn rooted(&self) -> Vec<Node> {
        let mut known: FxHashSet<_> = self.nodes.iter().map(|node| &node.path[..]).collect();
        let mut nodes = Vec::new();
        for node in &self.nodes {
            for (level, name) in
                (1..=u8::MAX).zip(node.path.split_last().map_or(&[][..], |(_, above)| above))
            {
                let path = &node.path[..level.into()];
                if known.insert(path) {
                    let (name, unit) = (name.clone(), node.unit.clone());
                    nodes.push(Node {
                        name,
                        path: path.to_vec(),
                        level,
                        unit,
                        ..Node::default()
                    });
                }
            }
            nodes.push(node.clone());
        }
        nodes
    }
}

fn find_or_add<T>(
    items: &mut Vec<T>,
    is_it: impl Fn(&T) -> bool,
    new: impl FnOnce() -> T,
) -> &mut T {
    let position = items.iter().position(is_it).unwrap_or_else(|| {
        items.push(new());
        items.len() - 1
    });
    &mut items[position]
}

/// The pairs of a name and a PMU whose name is also on another PMU.
pub(super) fn on_several_pmus<'a>(
    pairs: impl Iterator<Item = (&'a str, &'a str)>,
) -> FxHashSet<(&'a str, &'a str)> {
    let (mut seen, mut shared) = (FxHashMap::default(), FxHashSet::default());
    for (name, pmu) in pairs {
        if let Some(other) = seen.insert(name, pmu).filter(|other| *other != pmu) {
            shared.extend([(name, other), (name, pmu)]);
        }
    }
    shared
}
