//! The names and sentences that the formats share.

use super::{
    number::{grouped, human, plus_minus, quantity},
    printable,
    report::{Report, Results, Scope, Tree},
};
use crate::record::{ALL, Cacheline, Change, Finding, Mark, Profile, Run, Verdict};
use std::borrow::Cow;

impl Mark {
    pub(super) fn name(self) -> &'static str {
        self.words().0
    }

    /// Its name in records, its sign beside a number, and what it means.
    pub(super) fn words(self) -> (&'static str, char, &'static str) {
        match self {
            Self::OutOfRange => {
                ("out-of-range", '!', "outside 0 to 100%, by no more than noise or the formula explains")
            }
            Self::Impossible => ("impossible", '?', "impossible, so it takes no part in the verdict"),
            Self::SmtEstimate => ("smt-estimate", '~', "defined for a whole core, and estimated for one thread of it"),
            Self::DefaultLatency => ("default-latency", '^', "uses the vendor's default latency, not a measured one"),
            Self::Substituted => ("substituted", '*', "uses stand-ins for events that are missing"),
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
        let model = if name == source || source.is_empty() { String::new() } else { format!(" ({source})") };
        let facts = [
            Some(self.cpu.clone()),
            (!name.is_empty()).then(|| format!("{name} model{model}")),
            self.elapsed_s.map(|elapsed| quantity(elapsed, "seconds")),
            (self.runs > 1).then(|| format!("{} runs{}", self.runs, self.range().unwrap_or_default())),
        ];
        facts.into_iter().flatten().filter(|fact| !fact.is_empty()).collect()
    }

    fn range(&self) -> Option<String> {
        let times = self.repeats.iter().map(|repeat| repeat.elapsed_s);
        let (least, most) = (times.clone().reduce(f64::min)?, times.reduce(f64::max)?);
        Some(format!(", from {} to {}", quantity(least, "seconds"), quantity(most, "seconds")))
    }

    pub(super) fn mishap(&self) -> Option<String> {
        match self.exit_code {
            _ if self.interrupted && !self.command.is_empty() => Some("Interrupted: this is the result so far.".into()),
            None | Some(0) => None,
            Some(code) => Some(format!("The workload failed with status {code}.")),
        }
    }
}

impl Results {
    /// What sets a tree apart from the others; empty if it is the only one.
    pub(super) fn label(scope: &Scope, tree: &Tree, hybrid: bool) -> String {
        // One CPU is of one type all the time, which goes without saying.
        let residency = tree.residency().filter(|share| *share < 1.0 || scope.name == ALL || scope.trees.len() > 1);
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
        let total = |role| Some(format!("{} {role}", human(self.total(pmu, role)?)));
        let totals = ["slots", "cycles", "instructions"].into_iter().filter_map(total);
        totals.chain(self.ipc(pmu).map(|ipc| format!("IPC {ipc:.2}"))).collect()
    }
}

impl Tree {
    /// A finding in two parts: what kind of thing it says, and the rest.
    pub(super) fn headline(&self, finding: &Finding) -> (&'static str, String) {
        if finding.verdict == Verdict::TooLittleData {
            let needs = finding.needs_s.filter(|_| finding.advice.is_empty());
            let needs = needs.map(|needs| format!("; a run of about {} would do", quantity(needs, "seconds")));
            return ("Too little data", format!("no bottleneck can be named{}.", needs.unwrap_or_default()));
        }
        if finding.path.is_empty() {
            return ("No bottleneck", "no node is over its threshold.".into());
        }
        let unit = self.nodes.iter().find(|node| node.path == finding.path).map(|node| share_of(&node.unit));
        let share = finding
            .value
            .map(|value| format!(", {value:.1}%{}", unit.map(|unit| format!(" of {unit}")).unwrap_or_default()));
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
    format!("{} sample{}", grouped(count as f64), if count == 1 { "" } else { "s" })
}

/// `std::map<…>::find`
pub(super) fn without_generics(name: &str) -> String {
    let (mut plain, mut depth) = (String::new(), 0);
    for c in name.chars() {
        let opens = c == '<' && (depth > 0 || plain.ends_with(|last: char| last.is_alphanumeric() || last == '_'));
        match c {
            _ if opens && !plain.ends_with("operator") => {
                plain += if depth == 0 { "<…>" } else { "" };
                depth += 1;
            }
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => plain.push(c),
            _ => {}
        }
    }
    plain
}

/// `name.c:12`, or nothing.
pub(super) fn place(file: &Option<String>, line: Option<u32>) -> String {
    file.as_ref().zip(line).map(|(file, line)| format!("{}:{line}", file_name(file))).unwrap_or_default()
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
    let known = ["Frontend_Bound", "Bad_Speculation", "Backend_Bound", "Retiring", "SMT_Contention"];
    known.iter().position(|name| *name == root).unwrap_or([3, 2, 1, 0, 4][position % 5])
}

/// A rise of this many percent reads better as a factor.
const TENFOLD: f64 = 900.0;

impl Change {
    /// In absolute terms, where a node has those.
    pub(super) fn amounts(&self) -> (Option<f64>, Option<f64>) {
        if self.path.is_empty() { (self.before, self.after) } else { (self.amount_before, self.amount_after) }
    }

    /// Whether more of it is worse.
    pub(super) fn is_cost(&self) -> bool {
        !self.path.is_empty()
            || ["seconds", "s", "cycles", "slots"].contains(&self.unit.as_str())
            || self.name == "cycles"
    }

    pub(super) fn rose(&self) -> bool {
        match self.amounts() {
            (Some(before), Some(after)) => after > before,
            _ => self.after > self.before,
        }
    }

    /// Significant, in a node large enough to matter.
    pub(super) fn is_notable(&self) -> bool {
        self.significant && (self.before > Some(3.0) || self.after > Some(3.0))
    }

    pub(super) fn difference(&self) -> String {
        match self.relative() {
            Some((percent @ TENFOLD.., _)) => format!("×{}", human(percent / 100.0 + 1.0)),
            Some((percent, _)) => format!("{percent:+.1}%"),
            None => String::new(),
        }
    }

    /// Half the 95% interval of `difference`.
    pub(super) fn uncertainty(&self) -> String {
        plus_minus(self.relative().filter(|(percent, _)| *percent < TENFOLD).and_then(|(_, error)| error))
    }

    pub(super) fn arrow(&self) -> &'static str {
        match (self.significant, self.rose()) {
            (false, _) => "",
            (true, true) => "▲",
            (true, false) => "▼",
        }
    }

    /// The absolute difference and its error, in percent of the baseline.
    fn relative(&self) -> Option<(f64, Option<f64>)> {
        let (Some(before), Some(after)) = self.amounts() else { return None };
        let percent = |amount: f64| amount / before.abs() * 100.0;
        (before != 0.0).then(|| (percent(after - before), self.error.map(percent)))
    }
}

/// How the names start of the PMUs that take a precise level and ignore it.
const NEVER_PRECISE: [&str; 3] = ["software", "tracepoint", "armv"];

impl Profile {
    pub(super) fn facts(&self) -> Vec<String> {
        let is_precise = self.precise_ip > 0 && !NEVER_PRECISE.iter().any(|start| self.pmu.starts_with(start));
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
            self.mean_latency.map(|mean| format!("{mean:.0} cycles on average")),
        ];
        facts.into_iter().flatten().collect()
    }
}

impl Report {
    /// What to run next, and what for.
    pub(super) fn next_steps(&self) -> Vec<(&'static str, String)> {
        let (Some((_, tree)), [run]) = (self.results.busiest(), self.runs.as_slice()) else { return Vec::new() };
        let leaders = tree.leaders().iter().filter(|finding| finding.verdict != Verdict::TooLittleData);
        let leaders: Vec<_> = leaders.filter(|finding| !finding.path.is_empty()).collect();
        let mut events: Vec<_> = leaders.iter().flat_map(|finding| finding.sample_events.iter().cloned()).collect();
        events.dedup();
        let target = target_options(run);
        let mut steps = Vec::new();
        if !events.is_empty() {
            steps.push(("find the lines", format!("tdsample -e {} {target}", quoted(&[events.join(",")]))));
        }
        let shallow = tree.nodes.iter().all(|node| node.level <= 2);
        if !leaders.is_empty() && shallow && run.tool == "tdstat" && run.model.source != "software" {
            steps.push(("go deeper", format!("tddrill {target}")));
        }
        if self.profiles.is_empty() && run.mishap().is_none() { steps } else { Vec::new() }
    }
}

/// The options that observe what this run observed.
fn target_options(run: &Run) -> String {
    const OPTIONS: [(&str, &str); 4] = [("process ", "-p"), ("thread ", "-t"), ("CPU ", "-C"), ("cgroup ", "-G")];
    let target = match run.target.as_deref().unwrap_or_default() {
        "all CPUs" => Some("-a".into()),
        target => OPTIONS.iter().find_map(|(kind, option)| {
            let list = target.strip_prefix(kind)?.replace(&format!(", {kind}"), ",");
            Some(format!("{option} {}", quoted(&[list])))
        }),
    };
    match target {
        Some(target) if run.command.is_empty() => format!("{target} --timeout 5000"),
        Some(target) => format!("{target} -- {}", quoted(&run.command)),
        None if run.command.is_empty() => "-- COMMAND".into(),
        None => format!("-- {}", quoted(&run.command)),
    }
}

/// As a shell needs it.
fn quoted(words: &[impl AsRef<str>]) -> String {
    let quote = |word: &str| match printable(word) {
        // Only a NUL cannot be quoted, and no command has one.
        Cow::Borrowed(_) => shlex::try_quote(word).unwrap_or_default().into_owned(),
        // In this form, bash reads the escapes that keep the word from steering a terminal.
        Cow::Owned(_) => format!("$'{}'", word.as_bytes().escape_ascii()),
    };
    words.iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}
