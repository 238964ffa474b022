//! The names and sentences that the formats share.

use super::{
    command::quoted,
    number::{grouped, human, quantity},
    report::{Results, Scope, Tree},
};
use crate::record::{ALL, Cacheline, Finding, Mark, Profile, Run, Verdict};

impl Mark {
    pub(super) fn name(self) -> &'static str {
        self.words().0
    }

    /// Its name in records, its sign beside a number, and what it means.
    pub(super) fn words(self) -> (&'static str, char, &'static str) {
        match self {
            Self::OutOfRange => (
                "out-of-range",
                '!',
                "outside 0 to 100%, by no more than noise or the formula explains",
            ),
            Self::Impossible => (
                "impossible",
                '?',
                "impossible, so it takes no part in the verdict",
            ),
            Self::SmtEstimate => (
                "smt-estimate",
                '~',
                "defined for a whole core, and estimated for one thread of it",
            ),
            Self::DefaultLatency => (
                "default-latency",
                '^',
                "uses the vendor's default latency, not a measured one",
            ),
            Self::Substituted => (
                "substituted",
                '*',
                "uses stand-ins for events that are missing",
            ),
            Self::Split => ("split", '/', "its events were counted at different times"),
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
        match &self.target {
            Some(target) if self.command.is_empty() => target.clone(),
            Some(target) => format!("{} ({target})", quoted(&self.command)),
            None => quoted(&self.command),
        }
    }

    /// Where, by which formulas, and for how long.
    pub(super) fn facts(&self) -> Vec<String> {
        let (name, source) = (&self.model.name, &self.model.source);
        let model = if name == source || source.is_empty() {
            String::new()
        } else {
            format!(" ({source})")
        };
        let facts = [
            Some(self.cpu.clone()),
            (!name.is_empty()).then(|| format!("{name} model{model}")),
            self.elapsed_s.map(|elapsed| quantity(elapsed, "seconds")),
            (self.runs > 1)
                .then(|| format!("{} runs{}", self.runs, self.range().unwrap_or_default())),
        ];
        facts
            .into_iter()
            .flatten()
            .filter(|fact| !fact.is_empty())
            .collect()
    }

    fn range(&self) -> Option<String> {
        let times = self.repeats.iter().map(|repeat| repeat.elapsed_s);
        let (least, most) = (times.clone().reduce(f64::min)?, times.reduce(f64::max)?);
        Some(format!(
            ", from {} to {}",
            quantity(least, "seconds"),
            quantity(most, "seconds")
        ))
    }

    pub(super) fn mishap(&self) -> Option<String> {
        match self.exit_code {
            _ if self.interrupted && !self.command.is_empty() => {
                Some("Interrupted: this is the result so far.".into())
            }
            None | Some(0) => None,
            Some(code) => Some(format!("The workload failed with status {code}.")),
        }
    }
}

impl Results {
    /// What sets a tree apart from the others; empty if it is the only one.
    pub(super) fn label(scope: &Scope, tree: &Tree, hybrid: bool) -> String {
        // One CPU is of one type all the time, which goes without saying.
        let residency = tree
            .residency()
            .filter(|share| *share < 1.0 || scope.name == ALL || scope.trees.len() > 1);
        let parts = [
            (scope.name != ALL && !scope.name.is_empty()).then(|| scope.name.clone()),
            (hybrid || tree.residency().is_some()).then(|| tree.pmu.clone()),
            residency.map(|share| format!("{:.0}% of the CPU time", share * 100.0)),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}

impl Scope {
    /// The absolute amounts behind a tree's shares.
    pub(super) fn totals(&self, pmu: &str) -> Vec<String> {
        let total = |role| Some(format!("{} {role}", human(self.total(pmu, role, None)?)));
        let totals = ["slots", "cycles", "instructions"]
            .into_iter()
            .filter_map(total);
        totals
            .chain(self.ipc(pmu, None).map(|ipc| format!("IPC {ipc:.2}")))
            .collect()
    }
}

impl Tree {
    /// A finding in two parts: what kind of thing it says, and the rest.
    pub(super) fn headline(&self, finding: &Finding) -> (&'static str, String) {
        if finding.verdict == Verdict::TooLittleData {
            let needs = finding.needs_s.filter(|_| finding.advice.is_empty());
            let needs = needs
                .map(|needs| format!("; a run of about {} would do", quantity(needs, "seconds")));
            return (
                "Too little data",
                format!("no bottleneck can be named{}.", needs.unwrap_or_default()),
            );
        }
        if finding.path.is_empty() {
            return ("No bottleneck", "no node is over its threshold.".into());
        }
        let unit = self
            .nodes
            .iter()
            .find(|node| node.path == finding.path)
            .map(|node| share_of(&node.unit));
        let share = finding.value.map(|value| {
            format!(
                ", {value:.1}%{}",
                unit.map(|unit| format!(" of {unit}")).unwrap_or_default()
            )
        });
        let kind = match finding.verdict {
            _ if !self.leaders().contains(finding) => "Also",
            Verdict::Tie => "Tied bottleneck",
            _ => "Bottleneck",
        };
        (kind, finding.path.join(" > ") + &share.unwrap_or_default())
    }
}

impl Finding {
    /// For a narrow column.
    pub(super) fn gist(&self) -> String {
        match (self.verdict, self.path.last()) {
            (Verdict::TooLittleData, _) => "(too little data)".into(),
            (_, None) => "(none)".into(),
            (Verdict::Tie, Some(name)) => format!("{name} (tie)"),
            (Verdict::Clear, Some(name)) => name.clone(),
        }
    }
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(super) fn samples(count: u64) -> String {
    format!(
        "{} sample{}",
        grouped(count as f64),
        if count == 1 { "" } else { "s" }
    )
}

/// `std::map<…>::find`
pub(super) fn without_generics(name: &str) -> String {
    let (mut plain, mut depth) = (String::new(), 0);
    for (at, c) in name.char_indices() {
        // It follows a name, which may be an operator's, and is no part of one.
        let follows_name = || match plain
            .rsplit("::")
            .next()
            .and_then(|last| last.strip_prefix("operator"))
        {
            Some(sign) => !matches!(sign, "" | "<"),
            None => {
                plain.ends_with(|last: char| last.is_alphanumeric() || matches!(last, '_' | ']'))
            }
        };
        match c {
            '<' if depth > 0 || follows_name() => {
                plain += if depth == 0 { "<…>" } else { "" };
                depth += 1;
            }
            '>' if depth > 0 && !name[..at].ends_with('-') => depth -= 1,
            _ if depth == 0 => plain.push(c),
            _ => {}
        }
    }
    plain
}

/// `name.c:12`, or nothing.
pub(super) fn place(file: &Option<String>, line: Option<u32>) -> String {
    file.as_ref()
        .zip(line)
        .map(|(file, line)| format!("{}:{line}", file_name(file)))
        .unwrap_or_default()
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

/// Which of the colours a level-1 node and all below it have. `position` is its place among its siblings.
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

impl Profile {
    pub(super) fn facts(&self) -> Vec<String> {
        let is_precise = self.precise_ip > 0 && !self.inexact;
        let facts = [
            Some(samples(self.samples)),
            is_precise.then(|| "precise".into()),
            (self.lost > 0).then(|| format!("{} lost", self.lost)),
            (self.throttled > 0).then(|| format!("throttled {} times", self.throttled)),
        ];
        facts.into_iter().flatten().collect()
    }
}

impl Cacheline {
    pub(super) fn facts(&self) -> Vec<String> {
        let facts = [
            Some(format!("{} threads", self.threads)),
            (self.hitm > 0).then(|| format!("{} loads from another core", self.hitm)),
            (self.stores > 0).then(|| format!("{} stores", self.stores)),
            self.mean_latency
                .map(|mean| format!("{mean:.0} cycles on average")),
        ];
        facts.into_iter().flatten().collect()
    }
}
