//! The names and sentences that the formats share.

use super::{
    command::quoted,
    number::{grouped, human, quantity},
    report::{Report, Results, Scope, Tree},
};
use crate::{
    catalog::{SOFTWARE, title_of_midr},
    record::{
        ALL, Cacheline, Finding, Mark, Model, Profile, Run, RunTarget, TaskId, Verdict, WaitKind,
    },
};

impl Mark {
    /// The mark as records spell it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::OutOfRange => "out-of-range",
            Self::Impossible => "impossible",
            Self::SmtEstimate => "smt-estimate",
            Self::DefaultLatency => "default-latency",
            Self::Substituted => "substituted",
            Self::Split => "split",
        }
    }

    pub(super) fn meaning(self) -> &'static str {
        match self {
            Self::OutOfRange => "outside 0 to 100%, by no more than noise or the formula explains",
            Self::Impossible => "impossible, so it takes no part in the verdict",
            Self::SmtEstimate => "defined for a whole core, and estimated for one thread of it",
            Self::DefaultLatency => "uses the vendor's default latency, not a measured one",
            Self::Substituted => "uses stand-ins for events that are missing",
            Self::Split => "its events were counted at different times",
        }
    }
}

impl Verdict {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Clear => "clear",
            Self::Tie => "tie",
            Self::TooLittleData => "too-little-data",
        }
    }
}

impl Run {
    /// What was measured.
    pub(super) fn title(&self) -> String {
        match self.several_processes().or(self.target.clone()) {
            Some(target) if self.command.is_empty() => target,
            Some(target) => format!("{} ({target})", quoted(&self.command)),
            None => quoted(&self.command),
        }
    }

    /// A target of several processes, without the word before each id.
    fn several_processes(&self) -> Option<String> {
        let RunTarget::Tasks(tasks) = self.typed_target()? else {
            return None;
        };
        let mut pids = Vec::new();
        for task in tasks {
            let TaskId::Process(pid) = task else {
                return None;
            };
            pids.push(pid.to_string());
        }
        (pids.len() > 1).then(|| format!("processes {}", pids.join(", ")))
    }

    /// The CPU, the model and the length of the run, for the line under the title.
    pub(super) fn facts(&self) -> Vec<String> {
        let mut facts = Vec::new();
        if !self.cpu.is_empty() {
            facts.push(title_of_midr(&self.cpu).unwrap_or_else(|| self.cpu.clone()));
        }

        let Model { name, source, .. } = &self.model;
        if !name.is_empty() {
            if name == SOFTWARE {
                facts.push("by the kernel's accounts".into());
            } else if name == source || source.is_empty() {
                facts.push(format!("{name} model"));
            } else {
                facts.push(format!("{name} model ({source})"));
            }
        }

        if let Some(elapsed) = self.elapsed_s {
            facts.push(quantity(elapsed, "seconds"));
        }
        if self.runs > 1 {
            let range = self.elapsed_range().unwrap_or_default();
            facts.push(format!("{} runs{range}", self.runs));
        }
        facts
    }

    fn elapsed_range(&self) -> Option<String> {
        let times = self.repeats.iter().map(|repeat| repeat.elapsed_s);
        let shortest = quantity(times.clone().reduce(f64::min)?, "seconds");
        let longest = quantity(times.reduce(f64::max)?, "seconds");
        (shortest != longest).then(|| format!(", from {shortest} to {longest}"))
    }

    /// A sentence that tells that the workload failed or was interrupted.
    pub(super) fn failure(&self) -> Option<String> {
        if self.interrupted && !self.command.is_empty() {
            return Some("Interrupted: this is the result so far.".into());
        }
        let code = self.exit_code.filter(|&code| code != 0)?;
        Some(format!("The workload failed with status {code}."))
    }
}

impl Results {
    /// Each tree, with the label that sets it apart from the others.
    pub(super) fn labelled_trees(&self) -> impl Iterator<Item = (String, &Scope, &Tree)> {
        let naming = self.pmu_naming();
        self.trees()
            .map(move |(scope, tree)| (tree_label(scope, tree, naming), scope, tree))
    }

    /// Whether the labels of these trees must name their PMUs.
    pub(super) fn pmu_naming(&self) -> PmuNaming {
        if self.is_hybrid() {
            PmuNaming::Always
        } else {
            PmuNaming::WithResidency
        }
    }
}

/// When a tree's label names its PMU.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PmuNaming {
    Always,
    /// Only if the tree tells how much of the CPU time was spent there.
    WithResidency,
}

/// What sets a tree apart from the others. It is empty for the only tree.
pub(super) fn tree_label(scope: &Scope, tree: &Tree, naming: PmuNaming) -> String {
    let mut parts = Vec::new();
    if scope.name != ALL && !scope.name.is_empty() {
        parts.push(scope.name.clone());
    }
    if naming == PmuNaming::Always || tree.residency().is_some() {
        parts.push(tree.pmu.clone());
    }

    // One CPU is of one type all the time, which goes without saying.
    if let Some(share) = tree.residency()
        && (share < 1.0 || scope.name == ALL || scope.trees.len() > 1)
    {
        parts.push(format!("{:.0}% of the CPU time", share * 100.0));
    }
    parts.join(" · ")
}

impl Scope {
    /// The absolute amounts behind a tree's shares.
    pub(super) fn totals(&self, pmu: &str) -> Vec<String> {
        let mut totals = Vec::new();
        for role in ["slots", "cycles", "instructions"] {
            if let Some(total) = self.total(pmu, role, None) {
                totals.push(format!("{} {role}", human(total)));
            }
        }
        if let Some(ipc) = self.ipc(pmu, None) {
            totals.push(format!("IPC {ipc:.2}"));
        }
        totals
    }
}

impl Tree {
    /// A finding in two parts: what kind of thing it says, and the rest.
    pub(super) fn headline(&self, finding: &Finding) -> (&'static str, String) {
        if finding.verdict == Verdict::TooLittleData {
            let mut text = String::from("no bottleneck can be named");
            if let Some(needs) = finding.needs_s
                && finding.advice.is_empty()
            {
                text += &format!("; a run of about {} would do", quantity(needs, "seconds"));
            }
            return ("Too little data", text + ".");
        }
        if finding.path.is_empty() {
            return ("No bottleneck", "no node is over its threshold.".into());
        }

        let mut text = finding.path.join(" > ");
        if let Some(value) = finding.value {
            text += &format!(", {value:.1}%");
            if let Some(node) = self.nodes.iter().find(|node| node.path == finding.path) {
                text += &format!(" of {}", share_of(&node.unit));
            } else if finding.origin.pmu == SOFTWARE {
                text += &format!(" of {}", finding.whole_time());
            }
        }

        let kind = if !self.leaders().contains(finding) {
            "Also"
        } else if finding.verdict == Verdict::Tie {
            "Tied bottleneck"
        } else {
            "Bottleneck"
        };
        (kind, text)
    }
}

impl Finding {
    /// Whether the finding is about time in which threads are blocked, which no sample can locate.
    pub(super) fn is_about_blocking(&self) -> bool {
        let mut kinds = WaitKind::ALL.into_iter().filter_map(WaitKind::finding_name);
        self.path
            .first()
            .is_some_and(|root| root == "Blocked" || kinds.any(|kind| kind == root))
    }

    /// Whether the finding is about time in which threads are ready to run, and have no CPU.
    pub(super) fn is_about_cpu_wait(&self) -> bool {
        self.path == ["CPU_Wait"]
    }

    /// The finding in a word or two, for a narrow column.
    pub(super) fn gist(&self) -> String {
        gist(self.verdict, &self.path)
    }
}

/// A path and its verdict in a word or two.
pub(super) fn gist(verdict: Verdict, path: &[String]) -> String {
    match (verdict, path.last()) {
        (Verdict::TooLittleData, _) => "(too little data)".into(),
        (_, None) => "(none)".into(),
        (Verdict::Tie, Some(name)) => format!("{name} (tie)"),
        (Verdict::Clear, Some(name)) => name.clone(),
    }
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(super) fn samples(count: u64) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} sample{plural}", grouped(count as f64))
}

/// Elides the generic arguments of a C++ or Rust name: `std::map<…>::find`.
pub(super) fn without_generics(name: &str) -> String {
    let mut plain = String::new();
    let mut depth = 0;
    for (offset, c) in name.char_indices() {
        match c {
            '<' if depth > 0 => depth += 1,
            '<' if ends_with_name(&plain) => {
                plain += "<…>";
                depth = 1;
            }
            '>' if depth > 0 && !name[..offset].ends_with('-') => depth -= 1,
            _ if depth == 0 => plain.push(c),
            _ => {}
        }
    }
    plain
}

/// Leaves only the file of a path that follows a function's name, as in `py::main:/srv/app.py`.
pub(super) fn without_folders(name: &str) -> String {
    match (name.find(":/").or(name.find(" /")), name.rfind('/')) {
        (Some(before), Some(last)) => format!("{}{}", &name[..=before], &name[last + 1..]),
        _ => name.into(),
    }
}

/// Whether a `<` after `text` opens generic arguments, and is no part of `operator<<`.
fn ends_with_name(text: &str) -> bool {
    let last_segment = text.rsplit("::").next().unwrap_or(text);
    match last_segment.strip_prefix("operator") {
        Some(sign) => !matches!(sign, "" | "<"),
        None => text.ends_with(|last: char| last.is_alphanumeric() || matches!(last, '_' | ']')),
    }
}

/// Spells a place in the source as `name.c:12`, or as nothing if it is not known.
pub(super) fn source_location(file: &Option<String>, line: Option<u32>) -> String {
    match (file, line) {
        (Some(file), Some(line)) => format!("{}:{line}", file_name(file)),
        _ => String::new(),
    }
}

/// What a node in this unit is a share of.
pub(super) fn share_of(unit: &str) -> &str {
    if unit == "seconds" { "time" } else { unit }
}

/// A level-1 node's name, for a narrow column.
pub(super) fn abbreviation(name: &str) -> &str {
    match name {
        "Frontend_Bound" => "Front",
        "Bad_Speculation" => "BadSpec",
        "Backend_Bound" => "Back",
        "Retiring" => "Retire",
        "SMT_Contention" => "SMT",
        _ => name,
    }
}

/// The index of the colour of a level-1 node and of all below it. A node that is not one of the
/// usual five gets its colour by its `position` among its siblings.
pub(super) fn hue(root: &str, position: usize) -> usize {
    let known = [
        "Frontend_Bound",
        "Bad_Speculation",
        "Backend_Bound",
        "Retiring",
        "SMT_Contention",
    ];
    known
        .iter()
        .position(|name| *name == root)
        .unwrap_or([3, 2, 1, 0, 4][position % 5])
}

impl Report {
    /// The facts of a profile, led by the bottleneck that it was sampled for.
    pub(super) fn profile_facts(&self, profile: &Profile) -> Vec<String> {
        let mut facts = profile.facts();
        if let Some(bottleneck) = self.bottleneck_located_by(profile) {
            facts.insert(0, format!("for {bottleneck}"));
        }
        facts
    }
}

impl Profile {
    /// The number and the quality of the samples, for the event's heading.
    fn facts(&self) -> Vec<String> {
        let mut facts = vec![samples(self.samples)];
        if self.precise_ip > 0 && !self.inexact {
            facts.push("precise".into());
        }
        if let Some(idle) = self.idle_share {
            facts.push(format!("{idle:.1}% idle, which the shares leave out"));
        }
        if self.lost > 0 {
            facts.push(format!("{} lost", self.lost));
        }
        if self.throttled > 0 {
            facts.push(format!("throttled {} times", self.throttled));
        }
        facts
    }
}

impl Cacheline {
    /// How contended the line is, for its heading.
    pub(super) fn facts(&self) -> Vec<String> {
        let mut facts = vec![format!("{} threads", self.threads)];
        if self.hitm > 0 {
            facts.push(format!("{} loads from another core", self.hitm));
        }
        if self.stores > 0 {
            facts.push(format!("{} stores", self.stores));
        }
        if let Some(mean) = self.mean_latency {
            facts.push(format!("{mean:.0} cycles on average"));
        }
        facts
    }
}
