//! Records gathered into the shape that a person reads: scopes, trees and profiles.

use crate::record::{
    ALL, Annotation, Cacheline, Change, Count, Finding, Hotspot, Mode, Node, Note, Profile, Record, Run, Stack, Value,
    Verdict,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Enough for any run that is worth reading; it keeps a flood of them from growing without end.
const MAX_NOTES: usize = 200;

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
                let is_result = matches!(note.code.as_str(), "explanation" | "gate" | "outlier");
                let notes = if is_result { &mut self.conclusions } else { &mut self.notes };
                if notes.len() < MAX_NOTES && !notes.contains(&note) {
                    notes.push(note);
                }
            }
            Record::Change(change) => self.changes.push(change),
            Record::Profile(profile) => self.sampled(&profile.event, &profile.pmu).profile = profile.clone(),
            Record::Hotspot(hotspot) => self.sampled(&hotspot.event, &hotspot.pmu).hotspots.push(hotspot),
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
        let is_it = |sampled: &Sampled| sampled.profile.event == event && sampled.profile.pmu == pmu;
        find_or_add(&mut self.profiles, is_it, || Sampled {
            profile: Profile { event: event.into(), pmu: pmu.into(), ..Profile::default() },
            ..Sampled::default()
        })
    }
}

impl Results {
    pub fn add(&mut self, record: Record) {
        let Some(origin) = record.origin() else { return };
        self.time_s = origin.time_s;
        let position = self.index.get(&origin.scope).copied().unwrap_or_else(|| {
            self.index.insert(origin.scope.clone(), self.scopes.len());
            self.scopes.push(Scope { name: origin.scope.clone(), ..Scope::default() });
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
        self.scopes.iter().flat_map(|scope| scope.trees.iter().map(move |tree| (scope, tree)))
    }

    /// Whether the trees come from more than one core type.
    pub fn is_hybrid(&self) -> bool {
        self.trees().zip(self.trees().skip(1)).any(|((_, one), (_, other))| one.pmu != other.pmu)
    }

    /// The tree that did the most work, among those with a finding: an idle CPU's bottleneck matters little.
    pub fn busiest(&self) -> Option<(&Scope, &Tree)> {
        let work = |&(scope, tree): &(&Scope, &Tree)| {
            let roots = scope.trees.iter().flat_map(|tree| &tree.nodes).filter(|node| node.level == 1);
            // Sleep is no work.
            roots.filter(|node| node.name != "Blocked").map(|node| node.amount.unwrap_or(1.0)).sum::<f64>()
                * tree.residency().unwrap_or(1.0)
        };
        let with_finding = self.trees().filter(|(_, tree)| !tree.findings.is_empty());
        with_finding.min_by(|one, other| work(other).total_cmp(&work(one)))
    }
}

impl Scope {
    fn tree(&mut self, pmu: &str) -> &mut Tree {
        find_or_add(&mut self.trees, |tree| tree.pmu == pmu, || Tree { pmu: pmu.into(), ..Tree::default() })
    }

    /// The count of `cycles`, `instructions` or `slots`, in the widest mode that any of them has.
    pub fn total(&self, pmu: &str, role: &str) -> Option<f64> {
        self.total_in(pmu, role, self.with_roles(pmu).map(|count| count.mode).min()?)
    }

    fn total_in(&self, pmu: &str, role: &str, mode: Mode) -> Option<f64> {
        self.with_roles(pmu).find(|count| count.role.as_deref() == Some(role) && count.mode == mode)?.value
    }

    fn with_roles(&self, pmu: &str) -> impl Iterator<Item = &Count> {
        self.counts.iter().filter(move |count| count.origin.pmu == pmu && count.role.is_some() && count.value.is_some())
    }

    pub fn ipc(&self, pmu: &str) -> Option<f64> {
        Some(self.total(pmu, "instructions")? / self.total(pmu, "cycles")?).filter(|ipc| ipc.is_finite())
    }

    /// Of a count of instructions, over the cycles of its own mode.
    pub fn ipc_of(&self, count: &Count) -> Option<f64> {
        let instructions = count.value.filter(|_| count.role.as_deref() == Some("instructions"))?;
        Some(instructions / self.total_in(&count.origin.pmu, "cycles", count.mode)?).filter(|ipc| ipc.is_finite())
    }

    pub fn asked_counts(&self) -> impl Iterator<Item = &Count> + Clone {
        self.counts.iter().filter(|count| !count.supporting)
    }

    /// The name and PMU of each count and metric that is shown.
    pub fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        let counts = self.asked_counts().map(|count| (&*count.event, &*count.origin.pmu));
        counts.chain(self.values.iter().map(|value| (&*value.name, &*value.origin.pmu)))
    }
}

impl Tree {
    pub fn residency(&self) -> Option<f64> {
        self.findings.first()?.residency
    }

    /// The strongest finding, and those that tie with it.
    pub fn leaders(&self) -> &[Finding] {
        let tied = self.findings.iter().take_while(|finding| finding.verdict == Verdict::Tie).count();
        self.findings.get(..tied.max(1)).unwrap_or_default()
    }

    /// Whether the node is a leading bottleneck, or above one.
    pub fn leads_through(&self, path: &[String]) -> bool {
        self.leaders().iter().any(|finding| finding.path.starts_with(path))
    }

    pub fn is_bottleneck(&self, node: &Node) -> bool {
        self.leaders().iter().any(|leader| leader.path == node.path && leader.verdict != Verdict::TooLittleData)
    }

    pub fn outline(&self) -> Vec<Branch<'_, Node>> {
        outline(&self.nodes, |node| &node.path)
    }

    /// The nodes and, without values, the ancestors that they lack, so that each is drawn at its own level.
    pub fn rooted(&self) -> Vec<Node> {
        let mut known: FxHashSet<_> = self.nodes.iter().map(|node| &node.path[..]).collect();
        let mut nodes = Vec::new();
        for node in &self.nodes {
            for (level, name) in (1..=u8::MAX).zip(node.path.split_last().map_or(&[][..], |(_, above)| above)) {
                let path = &node.path[..level.into()];
                if known.insert(path) {
                    let (name, unit) = (name.clone(), node.unit.clone());
                    nodes.push(Node { name, path: path.to_vec(), level, unit, ..Node::default() });
                }
            }
            nodes.push(node.clone());
        }
        nodes
    }
}

fn find_or_add<T>(items: &mut Vec<T>, is_it: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> &mut T {
    let position = items.iter().position(is_it).unwrap_or_else(|| {
        items.push(new());
        items.len() - 1
    });
    &mut items[position]
}

pub(super) struct Branch<'a, T> {
    pub item: &'a T,
    pub children: Vec<Self>,
}

/// Nests items by their paths. One whose parent is missing, as after `--nodes` or jq, is a root.
pub(super) fn outline<'a, T>(
    items: impl IntoIterator<Item = &'a T>,
    path: impl Fn(&'a T) -> &'a [String],
) -> Vec<Branch<'a, T>> {
    let items: Vec<_> = items.into_iter().collect();
    let mut children: FxHashMap<_, Vec<_>> = items.iter().map(|item| (path(item), Vec::new())).collect();
    let mut roots = Vec::new();
    for item in items {
        let siblings = path(item).split_last().and_then(|(_, parent)| children.get_mut(parent));
        siblings.unwrap_or(&mut roots).push((path(item), item));
    }
    nest(roots, &mut children)
}

type Placed<'a, T> = Vec<(&'a [String], &'a T)>;

fn nest<'a, T>(level: Placed<'a, T>, children: &mut FxHashMap<&'a [String], Placed<'a, T>>) -> Vec<Branch<'a, T>> {
    let branch = |(path, item)| Branch { item, children: nest(children.remove(path).unwrap_or_default(), children) };
    level.into_iter().map(branch).collect()
}

/// The pairs of a name and a PMU whose name is also on another PMU.
pub(super) fn on_several_pmus<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> FxHashSet<(&'a str, &'a str)> {
    let (mut seen, mut shared) = (FxHashMap::default(), FxHashSet::default());
    for (name, pmu) in pairs {
        if let Some(other) = seen.insert(name, pmu).filter(|other| *other != pmu) {
            shared.extend([(name, other), (name, pmu)]);
        }
    }
    shared
}

/// The changes of the whole run, then those of each tree, with a label where there are several.
pub(super) fn comparisons(changes: &[Change]) -> Vec<(String, &[Change])> {
    let shared = on_several_pmus(changes.iter().map(|change| (&*change.name, &*change.origin.pmu)));
    let shared: FxHashSet<_> = shared.into_iter().map(|(_, pmu)| pmu).collect();
    let label = |Change { origin, .. }: &Change| {
        let parts = [(origin.scope != ALL, origin.scope.as_str()), (shared.contains(origin.pmu.as_str()), &origin.pmu)];
        parts
            .iter()
            .filter(|(shown, part)| *shown && !part.is_empty())
            .map(|(_, part)| *part)
            .collect::<Vec<_>>()
            .join(" · ")
    };
    let groups =
        changes.chunk_by(|one, other| one.path.is_empty() == other.path.is_empty() && label(one) == label(other));
    groups.map(|group| (label(&group[0]), group)).collect()
}
