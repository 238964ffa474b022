//! Records gathered into the shape that a person reads: scopes, trees and profiles.

use super::{
    functions::FunctionTrees,
    outline::{Subtree, outline},
    stack_summary::StackSummary,
};
use crate::catalog::SOFTWARE;
use crate::record::{
    ALL, Annotation, Branch, Cacheline, Callsite, Change, Count, Finding, Hotspot, Mark, Mode,
    Node, Note, NoteCode, Phase, Profile, Record, Region, Run, Share, Stack, Syscall, Task, Time,
    Value, Verdict, Wait, WaitKind, without_modifiers,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// The most notes that are kept, so that a flood of them cannot grow without end.
const MAX_NOTES: usize = 200;
/// The events of the kernel's accounts that add up to the CPU time.
const CPU_TIMES: [&str; 2] = ["user_time", "system_time"];

/// All the records of an output, sorted by what they tell.
#[derive(Default)]
pub(super) struct Report {
    pub runs: Vec<Run>,
    pub time: Option<Time>,
    pub tasks: Vec<Task>,
    pub waits: Vec<Wait>,
    pub regions: Vec<Region>,
    /// The findings about the time that outrank a hardware tree, the strongest first.
    pub time_findings: Vec<Finding>,
    /// The results of the whole run.
    pub results: Results,
    /// The results of the interval under way, until the renderer takes them.
    pub interval: Results,
    pub changes: Vec<Change>,
    pub functions: Vec<FunctionTrees>,
    pub profiles: Vec<Sampled>,
    pub syscalls: Vec<Syscall>,
    pub cachelines: Vec<Cacheline>,
    pub branches: Vec<Branch>,
    pub notes: Vec<Note>,
    /// The notes that state a result, such as a gate's.
    pub conclusions: Vec<Note>,
    /// The records of machines, PMUs, events, metrics and groups.
    pub listing: Vec<Record>,
}

/// What was counted in one interval, or in the whole run.
#[derive(Default)]
pub(super) struct Results {
    pub time_s: Option<f64>,
    pub scopes: Vec<Scope>,
    /// The position in `scopes` of each scope's name.
    index: FxHashMap<String, usize>,
}

/// The results of one part of the target, such as a CPU, or of all of it.
#[derive(Default)]
pub(super) struct Scope {
    pub name: String,
    pub counts: Vec<Count>,
    pub trees: Vec<Tree>,
    pub values: Vec<Value>,
}

/// The top-down tree of one PMU in one scope.
#[derive(Default)]
pub(super) struct Tree {
    pub pmu: String,
    pub nodes: Vec<Node>,
    pub findings: Vec<Finding>,
    pub phases: Vec<Phase>,
}

/// The profile of one sampled event, with all the records that belong to it.
#[derive(Default)]
pub(super) struct Sampled {
    pub profile: Profile,
    pub hotspots: Vec<Hotspot>,
    pub shares: Vec<Share>,
    pub call_sites: Vec<Callsite>,
    pub stacks: Vec<Stack>,
    /// The stacks of a renderer that keeps only their summary.
    pub folded_stacks: StackSummary,
    pub annotations: Vec<Annotation>,
}

impl Report {
    pub fn add(&mut self, record: Record) {
        match record {
            Record::Run(run) => self.runs.push(run),
            // A second run that only samples does not replace the time of the tree's run.
            Record::Time(time) => _ = self.time.get_or_insert(time),
            Record::Wait(wait) => self.waits.push(wait),
            Record::Finding(finding) if self.outranks_trees(&finding) => {
                self.time_findings.push(finding)
            }
            Record::Region(region) => self.regions.push(region),
            Record::Task(task) => self.tasks.push(task),
            Record::Note(note) => self.add_note(note),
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
            Record::Share(part) => self.sampled(&part.event, &part.pmu).shares.push(part),
            Record::Callsite(site) => self.sampled(&site.event, &site.pmu).call_sites.push(site),
            Record::Function(function) => self.functions_on(&function.pmu).functions.push(function),
            Record::Unattributed(rest) => self.functions_on(&rest.pmu).rest = Some(rest.clone()),
            Record::Syscall(call) => self.syscalls.push(call),
            Record::Branch(branch) => self.branches.push(branch),
            Record::Cacheline(line) => self.cachelines.push(line),
            Record::Start(_) | Record::Unknown => {}
            _ => match record.origin() {
                Some(origin) if origin.time_s.is_some() => self.interval.add(record),
                Some(_) => self.results.add(record),
                None => self.listing.push(record),
            },
        }
    }

    /// Whether a finding is the software model's, without that model's tree.
    fn outranks_trees(&self, finding: &Finding) -> bool {
        finding.origin.pmu == SOFTWARE && finding.origin.scope == ALL && !self.has_software_tree()
    }

    pub fn has_software_tree(&self) -> bool {
        self.results.trees().any(|(_, tree)| tree.pmu == SOFTWARE)
    }

    /// The facts for the line above the tree. The software model's tree has the shares itself.
    pub fn time_facts(&self) -> Vec<String> {
        let Some(time) = &self.time else {
            return Vec::new();
        };
        if self.results.trees().next().is_none() {
            Vec::new()
        } else if self.has_software_tree() {
            time.parallelism()
        } else {
            [time.shares(), time.parallelism()].concat()
        }
    }

    /// Adds a stack to its event's summary, and does not keep it.
    pub fn fold_stack(&mut self, stack: &Stack) {
        let sampled = self.sampled(&stack.event, &stack.pmu);
        sampled.folded_stacks.add(stack);
    }

    /// The name of the bottleneck that a profile's event locates, if it is a finding's own event.
    pub fn bottleneck_located_by(&self, profile: &Profile) -> Option<&str> {
        // On a hybrid CPU, each core type has its own bottleneck. An event of another PMU, such as
        // AMD's IBS or the CPU clock, may serve any tree.
        let has_own_tree = self
            .results
            .trees()
            .any(|(_, tree)| tree.pmu == profile.pmu);
        let event = without_modifiers(&profile.event);

        let finding = self
            .results
            .trees()
            .filter(|(_, tree)| !has_own_tree || tree.pmu == profile.pmu)
            .flat_map(|(_, tree)| tree.leaders_on_cpu())
            .filter(|finding| finding.verdict != Verdict::TooLittleData)
            .find(|finding| {
                let mut events = finding.sample_events.iter();
                events.any(|advised| without_modifiers(advised) == event)
            })?;
        finding.path.last().map(String::as_str)
    }

    /// Whether a reader is after the waits: a finding is about them, or the last run sampled nothing
    /// else.
    pub fn is_about_waiting(&self) -> bool {
        let mut names = WaitKind::ALL
            .into_iter()
            .filter_map(WaitKind::finding_name)
            .chain(["Blocked"]);
        self.runs
            .last()
            .is_some_and(|run| run.tool == "tdsample" && run.mode.is_none())
            || names.any(|name| self.has_finding_named(name))
    }

    /// Whether the path of some finding ends in this name.
    pub fn has_finding_named(&self, name: &str) -> bool {
        let mut findings = self.results.trees().flat_map(|(_, tree)| &tree.findings);
        findings.any(|finding| finding.path.last().is_some_and(|last| last == name))
    }

    fn add_note(&mut self, note: Note) {
        let notes = match note.code {
            NoteCode::Explanation | NoteCode::Gate | NoteCode::Outlier => &mut self.conclusions,
            _ => &mut self.notes,
        };
        if notes.len() < MAX_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }

    fn functions_on(&mut self, pmu: &str) -> &mut FunctionTrees {
        find_or_add(
            &mut self.functions,
            |trees| trees.pmu == pmu,
            || FunctionTrees {
                pmu: pmu.into(),
                ..FunctionTrees::default()
            },
        )
    }

    fn sampled(&mut self, event: &str, pmu: &str) -> &mut Sampled {
        let is_wanted =
            |sampled: &Sampled| sampled.profile.event == event && sampled.profile.pmu == pmu;
        find_or_add(&mut self.profiles, is_wanted, || Sampled {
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

        let scope = self.scope(&origin.scope);
        match record {
            Record::Count(count) => scope.counts.push(count),
            Record::Node(node) => scope.tree(&node.origin.pmu).nodes.push(node),
            Record::Phase(phase) => scope.tree(&phase.origin.pmu).phases.push(phase),
            Record::Value(value) => scope.values.push(value),
            Record::Finding(finding) => scope.tree(&finding.origin.pmu).findings.push(finding),
            _ => {}
        }
    }

    fn scope(&mut self, name: &str) -> &mut Scope {
        if let Some(&position) = self.index.get(name) {
            return &mut self.scopes[position];
        }

        let position = self.scopes.len();
        self.index.insert(name.into(), position);
        self.scopes.push(Scope {
            name: name.into(),
            ..Scope::default()
        });
        &mut self.scopes[position]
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

    /// The tree that did the most work, among those with a finding. The bottleneck of an idle CPU
    /// matters little.
    pub fn busiest(&self) -> Option<(&Scope, &Tree)> {
        self.trees()
            .filter(|(_, tree)| !tree.findings.is_empty())
            .map(|(scope, tree)| (scope.work(tree), (scope, tree)))
            .reduce(|most, other| if other.0 > most.0 { other } else { most })
            .map(|(_, busiest)| busiest)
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

    /// A key that orders trees by their work. The CPU time comes first, since a tree of seconds is
    /// as large for a thread that sleeps.
    pub fn work(&self, tree: &Tree) -> (f64, f64) {
        let cpu_time = self
            .counts
            .iter()
            .filter(|count| CPU_TIMES.contains(&&*count.event))
            .filter_map(|count| count.value)
            .sum();
        let size: f64 = self.trees.iter().map(Tree::size).sum();
        (cpu_time, size * tree.residency().unwrap_or(1.0))
    }

    /// The `cycles`, `instructions` or `slots` on a PMU, in `mode` or else in the widest mode that
    /// any of them has.
    pub fn total(&self, pmu: &str, role: &str, mode: Option<Mode>) -> Option<f64> {
        let candidates = self
            .counts
            .iter()
            .filter(|count| count.origin.pmu == pmu && mode.is_none_or(|mode| count.mode == mode));
        let principals = Count::principals(candidates);
        let count = principals.iter().find(|count| count.has_role(role))?;
        count.unscaled().value
    }

    pub fn ipc(&self, pmu: &str, mode: Option<Mode>) -> Option<f64> {
        let ipc = self.total(pmu, "instructions", mode)? / self.total(pmu, "cycles", mode)?;
        ipc.is_finite().then_some(ipc)
    }

    /// The counts that the user asked for, and not those that only feed a formula.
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
    /// The share of the CPU time that was spent on the tree's PMU, on a hybrid CPU.
    pub fn residency(&self) -> Option<f64> {
        self.findings.first()?.residency
    }

    /// The absolute amount that the first node is a share of.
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

    /// The findings that samples locate: the leaders that are about time on a CPU, or else the
    /// strongest finding that is.
    fn leaders_on_cpu(&self) -> Vec<&Finding> {
        let is_on_cpu = |it: &&Finding| !it.is_about_blocking() && !it.is_about_cpu_wait();
        let mut leaders: Vec<_> = self.leaders().iter().filter(is_on_cpu).collect();
        if leaders.is_empty() {
            leaders.extend(self.findings.iter().find(is_on_cpu));
        }
        leaders
    }

    /// The largest node of a level that is over its threshold.
    pub fn largest_notable(&self, level: u8) -> Option<&Node> {
        self.nodes
            .iter()
            .filter(|node| node.level == level && node.over_threshold)
            .filter(|node| !node.marks.contains(&Mark::Impossible))
            .reduce(|most, node| if node.value > most.value { node } else { most })
    }

    /// Whether the node at `path` is a leading bottleneck, or above one.
    pub fn leads_through(&self, path: &[String]) -> bool {
        self.leaders()
            .iter()
            .any(|finding| finding.path.starts_with(path))
    }

    /// Whether a leading finding ends at this node, or goes on from it to a name that is no node.
    pub fn is_bottleneck(&self, node: &Node) -> bool {
        let is_node = |path: &[String]| self.nodes.iter().any(|other| other.path == path);
        self.leaders().iter().any(|leader| {
            let ends_here = leader.path == node.path
                || (leader
                    .path
                    .split_last()
                    .is_some_and(|(_, parent)| parent == node.path)
                    && !is_node(&leader.path));
            ends_here && leader.verdict != Verdict::TooLittleData
        })
    }

    /// The nodes, nested. The roots are those of level 1, and any whose parent is missing.
    pub fn outline(&self) -> Vec<Subtree<'_, Node>> {
        outline(&self.nodes, |node| &node.path)
    }

    /// The nodes, and empty ones for their missing ancestors, so that each is drawn at its level.
    pub fn with_ancestors(&self) -> Vec<Node> {
        let mut known: FxHashSet<_> = self.nodes.iter().map(|node| &node.path[..]).collect();
        let mut nodes = Vec::new();

        for node in &self.nodes {
            let ancestors = &node.path[..node.path.len().saturating_sub(1)];
            for (level, name) in (1..=u8::MAX).zip(ancestors) {
                let path = &node.path[..level.into()];
                if known.insert(path) {
                    nodes.push(Node {
                        name: name.clone(),
                        path: path.to_vec(),
                        level,
                        unit: node.unit.clone(),
                        ..Node::default()
                    });
                }
            }
            nodes.push(node.clone());
        }
        nodes
    }
}

impl Node {
    /// The length of the node's bar, in percent. An impossible value has no bar.
    pub(super) fn drawn_value(&self) -> Option<f64> {
        if self.marks.contains(&Mark::Impossible) {
            None
        } else {
            self.value
        }
    }
}

fn find_or_add<T>(
    items: &mut Vec<T>,
    is_wanted: impl Fn(&T) -> bool,
    new: impl FnOnce() -> T,
) -> &mut T {
    let position = items.iter().position(is_wanted).unwrap_or_else(|| {
        items.push(new());
        items.len() - 1
    });
    &mut items[position]
}

/// The pairs of a name and a PMU whose name is also on another PMU.
pub(super) fn on_several_pmus<'a>(
    pairs: impl Iterator<Item = (&'a str, &'a str)>,
) -> FxHashSet<(&'a str, &'a str)> {
    let mut seen = FxHashMap::default();
    let mut shared = FxHashSet::default();
    for (name, pmu) in pairs {
        if let Some(other) = seen.insert(name, pmu).filter(|other| *other != pmu) {
            shared.extend([(name, other), (name, pmu)]);
        }
    }
    shared
}
